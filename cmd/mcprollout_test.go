package cmd_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/watcher"
)

// toolFleet is a laptop and some watchers of one repository, whose service only sleeps.
type toolFleet struct {
	t        *testing.T
	remote   *loopback.Remote
	repo     *gittest.Repo
	laptop   *machine
	watchers []*machine
	first    string
}

func newToolFleet(t *testing.T, names ...string) *toolFleet {
	t.Helper()
	testkit.Need(t, "sh")
	f := &toolFleet{t: t, remote: loopback.Local(t), repo: gittest.New(t)}
	f.laptop, f.first = join(t, f.remote, "laptop"), f.commit("one", "1s")
	for _, name := range names {
		f.addWatcher(name)
	}
	f.laptop.sync()
	return f
}

func (f *toolFleet) addWatcher(name string) *machine {
	m := join(f.t, f.remote, name)
	f.t.Cleanup(m.shutDown)
	m.set("REPO_REMOTE", f.repo.Path)
	m.set("WATCHER_FOLLOW", "false")
	m.grant(f.laptop, "deploy")
	m.work()
	f.watchers = append(f.watchers, m)
	return m
}

func (f *toolFleet) commit(word, probation string) string {
	return f.repo.Commit("Say "+word, map[string]string{
		"run":                 "echo " + word + "; exec sleep 3600",
		"fleet_manifest.yaml": "version: 1\nservices:\n  app:\n    process: {run: [sh, run]}\n    health: {interval: 100ms, passes: 1, start_within: 3m, probation: " + probation + "}\n",
	})
}

func (f *toolFleet) agent(more ...string) agent {
	return f.laptop.connect(newerProtocol, append(more, "--tools", "deploy", "-C", f.repo.Path)...)
}

// until lets the machines take turns until the laptop knows the job to be so.
func (f *toolFleet) until(job fleet.Job, what string, isSo func(fleet.Job) bool) fleet.Job {
	f.t.Helper()
	testkit.Eventually(f.t, what, func() bool {
		for _, m := range f.watchers {
			m.work()
		}
		f.laptop.sync()
		job = f.laptop.jobNow(job)
		return isSo(job)
	})
	return job
}

func (f *toolFleet) wantJobs(count int) {
	f.t.Helper()
	testkit.Equal(f.t, document[fleet.JobList](f.laptop.fleet("jobs", "--json").exits(0)).Total, count)
}

// shownGroup is what plan gives for several machines.
type shownGroup struct {
	fleet.Preview
	Fingerprint string `json:"fingerprint"`
}

func (a agent) planGroup(args arguments) shownGroup {
	a.t.Helper()
	return recode[shownGroup](a.t, call[fleet.Job](a, "plan", args).Result)
}

// apply gives the arguments of a deploy that does not wait.
func (p shownGroup) apply() arguments {
	return arguments{"fingerprint": p.Fingerprint, "timeout_seconds": 0.1}
}

func (p shownGroup) waves() (waves []string) {
	for _, wave := range p.Waves {
		waves = append(waves, strings.Join(wave.Machines, " "))
	}
	return waves
}

func (a agent) wantRefusalSaying(code fault.Code, words, tool string, args arguments) {
	a.t.Helper()
	if refusal := a.refusal(tool, args); refusal.Code != code || !strings.Contains(refusal.Message+" "+refusal.Hint, words) {
		a.t.Errorf("%s %v: got %+v, want %s with %q", tool, args, refusal, code, words)
	}
}

func TestAnAgentSendsExactlyTheRolloutThatItWasShown(t *testing.T) {
	t.Parallel()
	f := newToolFleet(t, "canary", "web-1", "web-2")
	join(t, f.remote, "web-idle")
	e := f.laptop.listen("--tools", "deploy", "--allow-apply", "-C", f.repo.Path)
	a, other := e.client(), e.client()
	request := arguments{"env": "canary", "then": "web-*", "batch": 1, "ref": "main", "until": "2h"}
	plan := a.planGroup(request)
	testkit.DeepEqual(t, plan.waves(), []string{"canary", "web-1", "web-2"})
	testkit.DeepEqual(t, []string{plan.Commit, plan.LeftOut[0].Machine}, []string{f.first, "web-idle"})
	other.wantRefusalSaying(fault.Refused, "not been shown", "deploy", plan.apply())
	f.wantJobs(0)

	f.commit("two", "1s")
	if moved := other.planGroup(request); moved.Commit == plan.Commit || moved.Fingerprint == plan.Fingerprint {
		t.Fatalf("the branch has moved, and its plan is %+v", moved)
	}
	rollout := call[fleet.Job](a, "deploy", plan.apply())
	a.wantRefusalSaying(fault.Stale, rollout.ID, "deploy", plan.apply())
	request["ref"] = f.first
	if again := a.planGroup(request); !strings.Contains(strings.Join(again.Warnings, " "), rollout.ID) {
		t.Errorf("planning it again warns of %q", again.Warnings)
	}
	f.wantJobs(1)

	verdict := arguments{"id": rollout.ID, "proven": true, "timeout_seconds": 0.1}
	testkit.Equal(t, call[fleet.Job](a, "fleet_job", verdict).Verdict, fleet.InProbation)
	f.until(rollout, "the verdict", fleet.Job.IsSettled)
	rollout = call[fleet.Job](a, "fleet_job", verdict)
	testkit.Equal(t, rollout.Verdict, fleet.Proven)
	testkit.Equal(t, len(rollout.Jobs), 3)
	for _, job := range rollout.Jobs {
		testkit.DeepEqual(t, []string{job.Machine, resultOf[watcher.Result](t, job).Commit}, []string{plan.waves()[job.Wave-1], f.first})
	}
}

func TestARolloutWhoseMachinesHaveChangedIsStale(t *testing.T) {
	t.Parallel()
	f := newToolFleet(t, "canary", "web-1")
	a, request := f.agent("--allow-apply"), arguments{"env": "canary", "then": []string{"web-*"}}
	plan := a.planGroup(request)
	late := f.addWatcher("web-2")
	a.wantRefusal(fault.Stale, "deploy", plan.apply())

	plan = a.planGroup(request)
	testkit.DeepEqual(t, plan.waves(), []string{"canary", "web-1 web-2"})
	late.set("WATCHER_FOLLOW", "true")
	late.work()
	a.wantRefusalSaying(fault.Stale, "follows its branch", "deploy", plan.apply())
	f.wantJobs(0)
}

func TestARolloutIsStaleAfterAPersonsRollback(t *testing.T) {
	t.Parallel()
	f := newToolFleet(t, "canary", "web-1")
	canary, a := f.watchers[0], f.agent("--allow-apply")
	canary.job(0, "deploy", "--ref", f.first)
	second := f.commit("two", "1h")
	canary.job(0, "deploy", "--ref", second)
	plan := a.planGroup(arguments{"env": "canary", "then": "web-1", "ref": second})
	canary.job(0, "rollback", "--ref", f.first)
	canary.work()
	a.wantRefusal(fault.Stale, "deploy", plan.apply())
	f.wantJobs(0)
}

func TestAPlanWithNoRefTakesTheHeadOfItsFirstWave(t *testing.T) {
	t.Parallel()
	f := newToolFleet(t, "web-1", "web-2")
	a := f.laptop.connect(newerProtocol, "--tools", "deploy") // It has no checkout.
	f.addWatcher("last")
	testkit.Equal(t, a.planGroup(arguments{"env": "web-*", "then": "last"}).Commit, f.first)
	second := f.commit("two", "1s")
	f.watchers[0].work()
	testkit.Equal(t, a.planGroup(arguments{"env": "web-1", "then": "web-2"}).Commit, second)
	testkit.Equal(t, a.planGroup(arguments{"env": "web-2", "then": "web-1"}).Commit, f.first)
	a.wantRefusalSaying(fault.Refused, second[:12]+" (web-1), "+f.first[:12]+" (web-2)", "plan", arguments{"env": "web-*", "then": "last"})

	lost := join(t, f.remote, "lost")
	lost.set("REPO_REMOTE", lost.local("no-such-repository"))
	lost.fleet("sync", "--wait") // Its fetch fails.
	a.wantRefusalSaying(fault.Refused, "published by lost Give ref", "plan", arguments{"env": "lost", "then": "web-*"})
	f.wantJobs(0)
}

func TestPlanRefusesBadWavesAndOffersNoWayAroundReview(t *testing.T) {
	t.Parallel()
	f := newToolFleet(t, "canary", "web-1")
	a := f.agent()
	for _, args := range []arguments{
		{"then": "web-1"},
		{"env": "web-*", "batch": "25%"},
		{"env": "canary", "need": "80%"},
		{"env": "canary", "then": ""},
		{"env": "canary", "then": "canary"},
		{"env": "canary", "then": "web-1", "batch": -1},
		{"env": "canary", "then": "web-1", "need": "80"},
		{"env": "canary", "then": "web-1", "until": "29d"},
		{"env": "canary", "then": "web-1", "ref": "--all"},
		{"env": "canary", "bundle": true},
	} {
		a.wantRefusal(fault.BadInput, "plan", args)
	}
	f.wantJobs(0)
	for name, tool := range f.agent("--allow-apply").tools() {
		takes := slices.Collect(maps.Keys(recode[jsonschema.Schema](t, tool.InputSchema).Properties))
		if name == "exec" || slices.Contains(takes, "bundle") || slices.Contains(takes, "command") {
			t.Errorf("%s takes %v", name, takes)
		}
	}

	f.repo.Git("switch", "--create", "unreviewed")
	unreviewed := f.commit("two", "1s")
	ask := func(ref string) fleet.Job {
		job := call[fleet.Job](a, "plan", arguments{"env": "canary", "ref": ref, "timeout_seconds": 0.1})
		return f.until(job, "the plan", func(job fleet.Job) bool { return job.State.Final() })
	}
	if job := ask("unreviewed"); !job.Unsuccessful() || !strings.Contains(job.Error.Message, unreviewed[:12]) {
		t.Errorf("the plan of a commit that is not on the branch is %s: %+v", job.State, job.Error)
	}
	plan := ask("main")
	testkit.Equal(t, resultOf[watcher.Plan](t, plan).Commit, f.first)
	a.wantRefusal(fault.BadInput, "fleet_job", arguments{"id": plan.ID, "proven": true})
}

func TestAPlanForASelectorIsAGroupWhosePlansCanEachBeApplied(t *testing.T) {
	t.Parallel()
	f := newToolFleet(t, "web-1", "web-2")
	a := f.agent("--allow-apply")
	head := f.commit("two", "1s")
	isFinal := func(job fleet.Job) bool { return job.State.Final() }
	group := f.until(call[fleet.Job](a, "plan", arguments{"env": "web-*", "timeout_seconds": 0.1}), "the plans", isFinal)
	apply := arguments{"fingerprint": resultOf[watcher.Plan](t, group.Jobs[1]).Fingerprint, "timeout_seconds": 0.1}
	a.wantRefusal(fault.Refused, "deploy", apply)
	call[fleet.Job](a, "fleet_job", arguments{"id": group.ID})
	deployed := f.until(call[fleet.Job](a, "deploy", apply), "the deploy", isFinal)
	testkit.DeepEqual(t, []string{deployed.Machine, resultOf[watcher.Result](t, deployed).Commit}, []string{"web-2", head})
}

func TestAnAgentDeploysToASelectorAndTakesAHaltedRolloutBack(t *testing.T) {
	t.Parallel()
	f := newToolFleet(t, "web-1", "web-2")
	a := f.agent("--allow-apply")
	plan := a.planGroup(arguments{"env": "web-*", "ref": "main", "timeout_seconds": 0.1})
	testkit.DeepEqual(t, plan.Machines, []string{"web-1", "web-2"})
	group := f.until(call[fleet.Job](a, "deploy", plan.apply()), "the verdict", fleet.Job.IsSettled)
	testkit.DeepEqual(t, []string{group.Tally(), string(group.Verdict)}, []string{"2 succeeded", "proven"})
	for _, tool := range []string{"validate", "logs"} {
		testkit.Equal(t, call[fleet.Job](a, tool, arguments{"env": "web-*", "timeout_seconds": 0.1}).Tally(), "2 pending")
	}
	testkit.Equal(t, len(call[fleet.Services](a, "status", arguments{"env": "web-*"}).Services), 2)
	testkit.Equal(t, call[fleet.Releases](a, "releases", arguments{"env": "web-1,web-2"}).Total, 2)

	second := f.commit("two", "1h")
	rollout := call[fleet.Job](a, "deploy", a.planGroup(arguments{"env": "web-1", "then": "web-2", "ref": second}).apply())
	f.until(rollout, "the canary's switch", func(job fleet.Job) bool { return job.Jobs[0].State == fleet.JobSucceeded })
	f.watchers[0].job(0, "service", "stop", "app")
	f.until(rollout, "the halt", func(job fleet.Job) bool { return job.Halt != nil && job.State.Final() })
	f.wantOneHalt(rollout, "fleet rollback --ref "+f.first+" --to web-1")
	text, failed := a.try("fleet_job", arguments{"id": rollout.ID, "proven": true})
	if halted := decode[fleet.Job](t, text); !failed || halted.Halt.Machine != "web-1" || !strings.Contains(string(text), "Tell your user") {
		t.Errorf("the halted rollout is %s", text)
	}

	for _, ref := range []string{"main", "main~1", f.first[:4], f.commit("three", "1s")} {
		a.wantRefusalSaying(fault.Refused, "lists no such", "rollback", arguments{"env": "web-*", "ref": ref})
	}
	a.wantRefusal(fault.Refused, "rollback", arguments{"env": "web-2", "ref": second})
	a.wantRefusal(fault.Refused, "rollback", arguments{"env": "web-*", "ref": f.first, "service": "other"})
	for _, args := range []arguments{{"env": "web-*"}, {"env": "web-*", "release": 1}, {"env": "web-1", "release": 1, "ref": f.first}} {
		a.wantRefusal(fault.BadInput, "rollback", args)
	}
	f.repo.Git("branch", f.first[:12], second) // The id must win over a branch of that name.
	back := call[fleet.Job](a, "rollback", arguments{"env": "web-*", "ref": f.first[:12], "timeout_seconds": 0.1})
	testkit.Equal(t, f.until(back, "the rollback", func(job fleet.Job) bool { return job.State.Final() }).Tally(), "2 succeeded")
	for _, m := range f.watchers {
		testkit.Equal(t, document[fleet.Services](m.fleet("services", "--to", m.name, "--json").exits(0)).Services[0].Commit, f.first)
	}
	testkit.Equal(t, len(f.overview().Groups), 0)
}

func (f *toolFleet) overview() fleet.Overview {
	return document[fleet.Overview](f.laptop.fleet("overview", "--json").exits(0))
}

// wantOneHalt checks that the overview tells of a halt once, though status has both its letter and its warning.
func (f *toolFleet) wantOneHalt(rollout fleet.Job, undo string) {
	f.t.Helper()
	status := f.laptop.status()
	if status.PendingCount == 0 || !strings.Contains(strings.Join(status.Warnings, " "), rollout.ID) {
		f.t.Fatalf("status has %d letters, and warns of %q", status.PendingCount, status.Warnings)
	}
	items := f.overview().Attention
	if len(items) != 1 || items[0].Undo != undo || !strings.Contains(items[0].Detail, "stopped release 2") {
		f.t.Errorf("the overview has %s", recode[json.RawMessage](f.t, items))
	}
	f.laptop.fleet("overview").exits(0).says("has halted at web-1", undo+"\n", "1 halted")
}

func TestWaitingForAVerdictHoldsUpNoOtherTool(t *testing.T) {
	t.Parallel()
	f := newToolFleet(t, "web-1")
	f.commit("two", "1h")
	job := f.watchers[0].job(0, "deploy", "--ref", "main")
	a, waiting := f.watchers[0].connectForProgress("in probation", "--tools", "deploy", "--allow-apply", "--call-timeout", "1h")
	defer a.begin("fleet_job", arguments{"id": job.ID, "proven": true})()
	testkit.Eventually(t, "the wait to begin", waiting)
	testkit.Equal(t, len(call[fleet.Services](a, "status", nil).Services), 1)

	f.watchers[0].job(0, "service", "stop", "app")
	text, failed := a.try("fleet_job", arguments{"id": job.ID, "proven": true})
	if ended := decode[fleet.Job](t, text); !failed || ended.Verdict != "failed" {
		t.Errorf("a deploy that was stopped in probation is %s", text)
	}
}

func TestACanaryThatNeverComesUpIsOneItemOfTheOverview(t *testing.T) {
	t.Parallel()
	f := newToolFleet(t, "canary", "web-1")
	bad := f.repo.Commit("Break the build", map[string]string{
		"fleet_manifest.yaml": "version: 1\nservices:\n  app:\n    process: {build: [sh, -c, exit 1], run: [sh, run]}\n",
	})
	a := f.agent("--allow-apply")
	rollout := call[fleet.Job](a, "deploy", a.planGroup(arguments{"env": "canary", "then": "web-1", "ref": bad}).apply())
	f.until(rollout, "the halt, and the canary's problem", func(job fleet.Job) bool {
		return job.Halt != nil && call[fleet.Services](a, "status", arguments{"env": "canary"}).Watchers[0].Problem != ""
	})
	if items := f.overview().Attention; len(items) != 1 || items[0].Kind != fleet.ItemRollout || items[0].Undo != "" {
		t.Errorf("the overview has %s", recode[json.RawMessage](t, items))
	}
}
