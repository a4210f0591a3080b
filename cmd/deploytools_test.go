package cmd_test

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/watcher"
)

func TestDeployAndRollbackAreOfferedOnlyWithAllowApply(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "laptop")
	for flags, want := range map[string]string{
		"--tools deploy":               "fleet_job fleet_result logs plan releases status validate",
		"--tools deploy --allow-jobs":  "fleet_job fleet_result logs plan releases status validate",
		"--tools deploy --allow-apply": "deploy fleet_job fleet_result logs plan releases rollback status validate",
	} {
		if got := strings.Join(slices.Sorted(maps.Keys(m.connect(newerProtocol, strings.Fields(flags)...).tools())), " "); got != want {
			t.Errorf("%s offers %s", flags, got)
		}
	}
	if tools := m.connect(newerProtocol, "--allow-apply", "--allow-jobs").tools(); tools["deploy"] != nil {
		t.Error("the mail set offers deploy")
	}
}

func TestNobodyDeploysWhatNobodySaw(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	e := s.laptop.listen("--tools", "deploy", "--allow-apply")
	planner, other := e.client(), e.client()
	const brief = 0.1

	job := call[fleet.Job](planner, "plan", arguments{"env": "edge", "only": "web", "timeout_seconds": brief})
	wantJob(t, job, fleet.JobPending, "")
	deploy := arguments{"fingerprint": resultOf[watcher.Plan](t, s.learn(job)).Fingerprint, "timeout_seconds": brief}
	wantUnseen := func(a agent) {
		t.Helper()
		if refusal := a.refusal("deploy", deploy); refusal.Code != fault.Refused || !strings.Contains(refusal.Message, "not been shown") {
			t.Fatalf("%+v", refusal)
		}
	}
	wantUnseen(planner)
	call[fleet.Job](planner, "fleet_job", arguments{"id": job.ID})
	wantUnseen(other)
	resultOf[watcher.Result](t, s.learn(call[fleet.Job](planner, "deploy", deploy)))
	s.serves("one")

	if list := call[fleet.Services](other, "status", nil); len(list.Services) != 1 || list.Services[0].Machine != "edge" {
		t.Errorf("status: %+v", list)
	}
	if list := call[fleet.Releases](other, "releases", arguments{"env": "edge", "count": 1}); list.Releases[0].Number != 1 {
		t.Errorf("releases: %+v", list)
	}
	if refusal := other.refusal("rollback", arguments{"env": "edge", "release": 7}); refusal.Code != fault.Refused {
		t.Errorf("rollback to a release that is not listed: %+v", refusal)
	}
}

// begin calls a tool in the background, asking for progress. Its cancel returns once the call has.
func (a agent) begin(tool string, args arguments) (cancel func()) {
	ctx, stop := context.WithCancel(a.t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		params := &mcp.CallToolParams{Name: tool, Arguments: args}
		params.SetProgressToken(tool)
		_, _ = a.CallTool(ctx, params) // The test looks at what it did.
	}()
	return func() { stop(); <-ended }
}

// connectForProgress also gives a function that reports whether any call's progress has had those words.
func (m *machine) connectForProgress(words string, args ...string) (a agent, seen func() bool) {
	m.t.Helper()
	var said atomic.Bool
	return m.connectWith(&mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
			if strings.Contains(r.Params.Message, words) {
				said.Store(true)
			}
		},
	}, args...), said.Load
}

func (m *machine) lastJob() fleet.Job {
	m.t.Helper()
	return m.jobNow(fleet.Job{Summary: document[fleet.JobList](m.fleet("jobs", "--json").exits(0)).Jobs[0]})
}

func TestALocalDeployOutlastsItsCallAndItsServer(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	s.edge.job(0, "deploy", "--ref", "main")
	s.commit("two", "1h")
	a, started := s.edge.connectForProgress("release 2", "--tools", "deploy", "--allow-apply")
	plan := resultOf[watcher.Plan](t, call[fleet.Job](a, "plan", arguments{"only": []string{"web"}}))
	s.edge.put("hold-start", "")
	cancel := a.begin("deploy", arguments{"fingerprint": plan.Fingerprint})
	testkit.Eventually(t, "progress", started)

	cancel()
	testkit.Must(t, a.Close())
	s.serves("one")

	s.edge.remove("hold-start")
	next := s.edge.connect(newerProtocol, "--tools", "deploy")
	wantJob(t, next.outcome(s.edge.lastJob()), fleet.JobSucceeded, "")
	s.serves("two")
}

func TestCancellingAMailedDeploysCallLeavesItsJob(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	plan := s.learn(s.ask("plan"))
	a := s.laptop.connect(newerProtocol, "--tools", "deploy", "--allow-apply")
	call[fleet.Job](a, "fleet_job", arguments{"id": plan.ID})
	cancel := a.begin("deploy", arguments{"fingerprint": resultOf[watcher.Plan](t, plan).Fingerprint, "timeout_seconds": 280})
	testkit.Eventually(t, "the job to leave", func() bool {
		job := s.laptop.lastJob()
		return job.Kind == "deploy" && job.State == fleet.JobPending
	})
	cancel()
	testkit.Must(t, a.Close()) // The call has ended, and done whatever it does for a cancel.
	wantJob(t, s.learn(s.laptop.lastJob()), fleet.JobSucceeded, "")
	s.serves("one")
}

func TestCancellingAMailedCallCancelsItsJob(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	cancel := s.laptop.connect(newerProtocol, "--tools", "deploy").begin("plan", arguments{"env": "edge", "timeout_seconds": 280})
	testkit.Eventually(t, "the job to leave", func() bool {
		jobs := document[fleet.JobList](s.laptop.fleet("jobs", "--json").exits(0)).Jobs
		return len(jobs) == 1 && jobs[0].State == fleet.JobPending
	})
	cancel()
	testkit.Eventually(t, "the cancel to leave", func() bool { return s.laptop.lastJob().CancelAsked })
	wantJob(t, s.learn(s.laptop.lastJob()), fleet.JobCancelled, fault.Cancelled)
	s.wantNothingBuilt()
}

func TestLongLogsKeepTheirEnd(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	s.repo.Commit("Talk more", map[string]string{"web/run": `seq -f "line %0400g" 6000; echo "the end, with $TOKEN"; exec hello`})
	s.edge.job(0, "deploy", "--ref", "main")
	a := s.edge.connect(newerProtocol, "--tools", "deploy")
	text, failed := a.try("logs", arguments{"lines": 10_000})
	if got := string(text); failed || len(text) > clientCap || !strings.Contains(got, "the end, with") || strings.Contains(got, serviceSecret) {
		t.Errorf("%d bytes: %.300s", len(text), got)
	}
	if logs := resultOf[fleet.Logs](t, decode[fleet.Job](t, a.whole(text))); len(logs.Lines) < 6000 {
		t.Errorf("its parts hold %d lines", len(logs.Lines))
	}
	if logs := resultOf[fleet.Logs](t, s.learn(s.ask("logs", "--lines", "10000"))); logs.Omitted == 0 || len(logs.Lines) < 3000 {
		t.Errorf("by mail: %d lines, and %d omitted", len(logs.Lines), logs.Omitted)
	}
}

// client asks for the newest protocol, and takes what the server offers.
func (e endpoint) client() agent {
	e.t.Helper()
	transport := &mcp.StreamableClientTransport{Endpoint: e.url + "/mcp", HTTPClient: &http.Client{Transport: e}}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil).Connect(e.t.Context(), transport, nil)
	testkit.Must(e.t, err)
	e.t.Cleanup(func() { _ = session.Close() }) // The test's context has already cut its streams.
	return agent{session, e.t}
}
