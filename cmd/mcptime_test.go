package cmd_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/selfdev"
	"github.com/fleetpost/fleetpost/watcher"
)

// connectWith is connect for a client with handlers of its own.
func (m *machine) connectWith(options *mcp.ClientOptions, args ...string) agent {
	m.t.Helper()
	transport := &mcp.CommandTransport{Command: m.command("fleetpost-mcp", args...), TerminateDuration: testkit.Timeout}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, options).Connect(m.t.Context(), transport, nil)
	testkit.Must(m.t, err)
	m.t.Cleanup(func() { testkit.Must(m.t, session.Close()) })
	return agent{session, m.t}
}

// outcome asks about a job until it has ended.
func (a agent) outcome(job fleet.Job) fleet.Job {
	a.t.Helper()
	testkit.Eventually(a.t, "the job to end", func() bool {
		text, _ := a.try("fleet_job", arguments{"id": job.ID, "timeout_seconds": 5})
		job = decode[fleet.Job](a.t, text)
		return job.State.Final()
	})
	return job
}

// slowCall is what a call that has not ended gives.
type slowCall struct {
	StillRunning bool   `json:"still_running"`
	ID           string `json:"result_id"`
}

// finish gives the text of a call, for which it asks again as long as it is told to.
func (a agent) finish(tool string, args arguments) []byte {
	a.t.Helper()
	for {
		text, failed := a.try(tool, args)
		if failed {
			a.t.Fatalf("%s: %s", tool, text)
		}
		if !strings.Contains(string(text), `"still_running":true`) {
			return text
		}
		tool, args = "fleet_result", arguments{"id": decode[slowCall](a.t, text).ID}
	}
}

// outlast makes a call that cannot end before release is called, and gives its text.
func (a agent) outlast(tool string, args arguments, release func()) []byte {
	a.t.Helper()
	text, _ := a.try(tool, args)
	slow := decode[slowCall](a.t, text)
	if !slow.StillRunning {
		a.t.Fatalf("%s was not held up: %s", tool, text)
	}
	if again := call[slowCall](a, "fleet_result", arguments{"id": slow.ID}); again != slow {
		a.t.Fatalf("%s gave %+v, and then %+v", tool, slow, again)
	}
	release()
	return a.finish("fleet_result", arguments{"id": slow.ID})
}

func (m *machine) remove(name string) {
	m.t.Helper()
	testkit.Must(m.t, os.Remove(filepath.Join(m.home, name)))
}

func TestSlowSetUpTestsAndSubmitAreCollectedLater(t *testing.T) {
	t.Parallel()
	origin, holds := gittest.New(t), newMachine(t, "holds")
	origin.Commit("Begin", map[string]string{"app.txt": "broken\n"})
	held := func(name string) string {
		holds.put(name, "")
		return fmt.Sprintf("echo run >> %[1]q.runs; while [ -e %[1]q ]; do sleep 0.1; done", filepath.Join(holds.home, name))
	}
	m := selfDevOn(t, origin, held("tests"))
	m.env = append(m.env, "SELF_DEV_SETUP_COMMAND="+held("setup"))
	a := m.connect(newerProtocol, "--tools", "selfdev", "--call-timeout", "1s")
	a.finish("start_issue", arguments{"issue": "fix"})
	text := a.outlast("run_tests", nil, func() {
		holds.remove("setup")
		holds.remove("tests")
	})
	if !strings.Contains(string(text), "the tests passed") {
		t.Errorf("run_tests gave %s", text)
	}

	a.finish("write_file", arguments{"path": "app.txt", "content": "fixed\n"})
	holds.put("tests", "")
	d := decode[selfdev.Delivery](t, a.outlast("submit_pr", arguments{"title": "Fix"}, func() { holds.remove("tests") }))
	if runs := holds.get("tests.runs"); d.Commit != origin.Git("rev-parse", "selfdev/fix") || runs != "run\nrun\n" {
		t.Errorf("delivered %+v after the runs %q", d, runs)
	}

	// A server that ends does not wait for them.
	holds.put("tests", "")
	if slow := call[slowCall](a, "run_tests", nil); !slow.StillRunning {
		t.Errorf("got %+v", slow)
	}
	testkit.Must(t, a.Close())
}

func TestSlowTransfersAreCollectedLater(t *testing.T) {
	t.Parallel()
	remote := loopback.WebDAV(t)
	laptop, desktop := pair(t, remote)
	holdParcels := func(method string) (release func()) {
		released := make(chan struct{})
		remote.Intercept(func(req *http.Request, _ func() int) int {
			if req.Method == method && strings.Contains(req.URL.Path, "/parcels/") {
				<-released
			}
			return 0
		})
		release = sync.OnceFunc(func() { close(released) })
		t.Cleanup(release)
		return release
	}
	laptop.put("release", "1.0")
	request := requestTo("desktop", "Sign", "Sign this")
	request["attach"] = []string{"release"}
	sender := laptop.connect(newerProtocol, "--files", "~", "--call-timeout", "1s")
	sent := decode[fleet.Receipt](t, sender.outlast("fleet_send_request", request, holdParcels(http.MethodPut)))
	if sent.State != "pending" {
		t.Fatalf("the receipt is %+v", sent)
	}

	recipient := desktop.connect(newerProtocol, "--files", "~", "--call-timeout", "1s")
	synced := recipient.outlast("fleet_sync", nil, holdParcels(http.MethodGet))
	wantWaiting(t, decode[fleet.SyncResult](t, synced).Status, sent.ID)
	recipient.finish("fleet_save", arguments{"name": sent.ID, "dir": "in"})
	if got := desktop.get("in/release"); got != "1.0" {
		t.Errorf("saved %q", got)
	}
	recipient.wantRefusal(fault.NotFound, "fleet_result", arguments{"id": "nothing"})
}

func TestALocalPlanKeepsToTheWait(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	s.edge.put("hold-build", "")
	a := s.edge.connect(newerProtocol, "--tools", "deploy", "--allow-apply")
	job := call[fleet.Job](a, "plan", arguments{"timeout_seconds": 0.1})
	wantJob(t, job, fleet.JobRunning, "")
	s.edge.remove("hold-build")
	deploy := arguments{"fingerprint": resultOf[watcher.Plan](t, a.outcome(job)).Fingerprint}
	wantJob(t, a.outcome(call[fleet.Job](a, "deploy", deploy)), fleet.JobSucceeded, "")
	s.serves("one")
}

func TestALocalActionKeepsToTheWaitAndOutlastsItsServer(t *testing.T) {
	t.Parallel()
	s := newSigners(t, loopback.Local(t))
	s.desktop.put("hold", "")
	s.desktop.put("release", "2.0")
	flags := []string{"--allow-jobs", "--files", "~"}
	a := s.desktop.connect(newerProtocol, flags...)
	sign := func(file string) arguments {
		return arguments{"action": "sign", "args": arguments{"channel": "beta"}, "attach": []string{file}, "timeout_seconds": 0.1}
	}
	a.wantRefusal(fault.Refused, "fleet_run_action", sign(filepath.Join(s.laptop.home, "release")))
	job := call[fleet.Job](a, "fleet_run_action", sign("release"))
	wantJob(t, job, fleet.JobRunning, "")
	testkit.Must(t, a.Close())

	s.desktop.remove("hold")
	a = s.desktop.connect(newerProtocol, flags...)
	wantJob(t, a.outcome(job), fleet.JobSucceeded, "")
	call[fleet.Job](a, "fleet_job", arguments{"id": job.ID, "save_to": "out"})
	if got := s.desktop.get("out/signature"); got != "signed for beta: 2.0\n" || s.runsOf(job) != 1 {
		t.Errorf("%d runs made %q", s.runsOf(job), got)
	}
}

func TestCancellingALocalActionsCallStopsIt(t *testing.T) {
	t.Parallel()
	s := newSigners(t, loopback.Local(t))
	s.desktop.put("hold", "")
	a := s.desktop.connect(newerProtocol, "--allow-jobs")
	cancel := a.begin("fleet_run_action", arguments{"action": "sign", "args": arguments{"channel": "beta"}})
	testkit.Eventually(t, "the action to start", func() bool { return s.desktop.has("runs") })
	cancel()
	wantJob(t, a.outcome(s.desktop.lastJob()), fleet.JobCancelled, fault.Cancelled)
}
