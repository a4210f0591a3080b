package cmd_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/watcher"
)

// wantRows checks lines of what a command printed, however its columns are spaced.
func wantRows(r *run, patterns ...string) {
	r.t.Helper()
	printed := regexp.MustCompile(` +`).ReplaceAllString(r.stdout.String(), " ")
	for _, pattern := range patterns {
		if !regexp.MustCompile(`(?m)^ ?` + pattern).MatchString(printed) {
			r.t.Fatalf("no line is like %q in:\n%s", pattern, &r.stdout)
		}
	}
}

func TestARolloutKeepsItsCommitAndShowsWhomItWaitsFor(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "canary", "w1", "w2")
	canary, w1, w2 := f.hosts[0], f.hosts[1], f.hosts[2]
	f.begin("web-1")
	typed := f.commit("web-2")
	w1.fleet("deploy", "--ref", "main", "--proven", "--wait", "3m").exits(0)
	w1.put("builds", "")
	rollout := f.send("deploy --ref main --to canary --then w1 --then w2")
	f.commit("web-3")

	canary.hold("web-2")
	turns(canary)
	// A machine that has the commit proven gives no verdict before its turn.
	w1.wantHeld(rollout.Jobs[1], "no verdict has come from canary")
	testkit.Equal(t, len(f.receipts(w1.machine, "verdict")), 0)
	wantJobs(t, f.learn(rollout), "canary succeeded pending", "w1 pending", "w2 pending")
	wantRows(f.typed("job %s", rollout.ID).exits(0), `WAVE MACHINE STATE`, `1 canary probation `, `2 w1 pending .*waits for canary, in wave 1`, `3 w2 pending .*waits for canary`)
	f.typed("job %s --json", rollout.ID).exits(0).says(`"waves": 3`, `"wave": 2`, `"waits_for"`, `"verdict": "pending"`)

	canary.pass("web-2")
	turns(canary)
	w2.wantHeld(rollout.Jobs[2], "no verdict has come from w1")
	now := f.learn(rollout)
	testkit.Equal(t, fmt.Sprint(now.Jobs[1].WaitsFor, now.Jobs[2].WaitsFor), "[] [w1]")
	turns(w1)
	testkit.Equal(t, len(f.receipts(w1.machine, "verdict")), 1)
	testkit.Equal(t, w1.built(), "")
	w2.prove("web-2")

	rollout = f.learn(rollout)
	wantJobs(t, rollout, "canary succeeded proven", "w1 succeeded proven", "w2 succeeded proven")
	for _, job := range rollout.Jobs {
		testkit.Equal(t, resultOf[watcher.Result](t, job).Commit, typed)
	}
	wantRows(f.typed("job %s --proven --wait 1m", rollout.ID).exits(0), `3 w2 proven `, `Rollout \w+ for .*: proven`)
	f.wantNoSignal()
}

func TestARolloutThatNeedsHalfGoesPastASleeperButNotAFailure(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "a1", "a2", "w1")
	a1, a2, w1 := f.hosts[0], f.hosts[1], f.hosts[2]
	f.begin("web-1")
	f.commit("web-2")
	rollout := f.send("deploy --ref main --to a1,a2 --then w1 --need 50%%")
	w1.wantHeld(rollout.Jobs[2], "no verdict has come from a1, a2")
	f.typed("job %s", rollout.ID).exits(0).says("It waits for 1 more of a1, a2, in wave 1")
	a1.prove("web-2")
	w1.prove("web-2")
	wantJobs(t, f.learn(rollout), "a1 succeeded proven", "a2 pending", "w1 succeeded proven")
	a2.prove("web-2")
	testkit.Equal(t, f.learn(rollout).Verdict, fleet.Proven)
	f.wantNoSignal()

	f.commit("web-3")
	rollout = f.send("deploy --ref main --to a1,a2 --then w1 --need 50%%")
	a1.prove("web-3")
	a2.hold("web-3")
	turns(a2)
	a2.fail("web-3")
	turns(a2, w1)
	rollout = f.learn(rollout)
	wantJobs(t, rollout, "a1 succeeded proven", "a2 failed rolled_back", "w1 cancelled halted")
	wantHalt(t, rollout, "a2", 1, codeRolledBack)
	f.wantServing("web-3", "web-2", "web-2")
	f.wantOneSignal("at a2")
}

func TestCancelStopsWhatARolloutHasNotStarted(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "canary", "w1", "w2")
	canary, w1, w2 := f.hosts[0], f.hosts[1], f.hosts[2]
	f.begin("web-1")
	f.commit("web-2")
	rollout := f.send("deploy --ref main --to canary --then tag:web --batch 1")
	canary.hold("web-2")
	turns(canary, w1)
	f.learn(rollout)
	f.typed("cancel %s", rollout.ID).exits(0)

	// The verdict that they waited for is there by the time they hear of the cancel.
	canary.pass("web-2")
	turns(canary, w1, w2)
	rollout = f.learn(rollout)
	wantJobs(t, rollout, "canary succeeded proven", "w1 cancelled cancelled", "w2 cancelled cancelled")
	wantJob(t, rollout, fleet.JobCancelled, fault.Cancelled)
	f.wantServing("web-2", "web-1", "web-1")
	f.wantNoSignal()
}

func TestTwoRolloutsThatCrossEndOnTheNewerCommit(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "east", "west")
	east, west := f.hosts[0], f.hosts[1]
	f.begin("web-1")
	f.commit("web-2")
	older := f.send("deploy --ref main --to east --then west")
	f.commit("web-3")
	newer := f.send("deploy --ref main --to west --then east")

	// While the newer one waits on east, it supersedes nothing there.
	east.prove("web-2")
	west.prove("web-3")
	east.prove("web-3")
	testkit.Equal(t, west.built(), "web-3")
	wantJobs(t, f.learn(newer), "west succeeded proven", "east succeeded proven")
	older = f.learn(older)
	wantJobs(t, older, "east succeeded proven", "west cancelled superseded")
	wantHalt(t, older, "west", 2, fault.Superseded)
	// To take the older one back would undo the newer.
	testkit.Equal(t, older.Undo+f.wantOneSignal(older.ID, "A later request has taken over."), "")
	f.wantServing("web-3", "web-3")
}

func TestARolloutWithABundleUploadsItOnce(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.S3(t), "canary", "w1", "w2")
	for _, h := range f.hosts {
		h.env = append(h.env, "REPO_REMOTE=bundle")
	}
	turns(f.hosts...)
	f.laptop.sync()
	f.commit("web-1")
	f.remote.Requests()
	rollout := f.send("deploy --ref main --bundle --to canary --then tag:web --batch 1 --until 10d")
	kept := chainLetter(f.laptop, rollout.Jobs[2].ID).LastDayKept()
	for i, h := range f.hosts {
		left := time.Until(*rollout.Jobs[i].Expires).Round(24 * time.Hour)
		testkit.Equal(t, left, time.Duration(i+1)*10*24*time.Hour)
		turns(h)
		f.learn(rollout) // The upload must outlast the sender's tidying up after each wave.
	}
	wantJobs(t, f.laptop.jobNow(rollout), "canary succeeded proven", "w1 succeeded proven", "w2 succeeded proven")
	f.wantServing("web-1", "web-1", "web-1")

	uploads := slices.DeleteFunc(f.remote.Requests(), func(request string) bool {
		return !strings.HasPrefix(request, "PUT ") || !strings.Contains(request, "/laptop/parcels/")
	})
	// Its name says until when it is kept, which must do for the last wave.
	if len(uploads) != 1 || !strings.Contains(uploads[0], kept) {
		t.Fatalf("the uploads are %q, want one that is kept until %s", uploads, kept)
	}
}

func TestARolloutInAChain(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "canary", "w1")
	canary, w1 := f.hosts[0], f.hosts[1]
	ci := chainWorker(f.remote, f.laptop, "ci", "check", `[ ! -e "$HOME/fail" ]`)
	f.begin("web-1")
	chain := func(version string) (before, rollout, after fleet.Job) {
		f.commit(version)
		before = f.send("run check --to ci")
		rollout = f.send("deploy --ref main --to canary --then w1 --after %s", before.ID)
		return before, rollout, f.send("run check --to ci --after %s", rollout.ID)
	}

	before, rollout, after := chain("web-2")
	canary.wantHeld(rollout.Jobs[0], "no receipt has come from ci")
	ci.work()
	canary.prove("web-2")
	ci.work()
	testkit.DeepEqual(t, []int{ci.runsOf(before), ci.runsOf(after)}, []int{1, 0})
	w1.prove("web-2")
	ci.work()
	wantJob(t, f.learn(after), fleet.JobSucceeded, "")
	f.wantNoSignal()

	ci.put("fail", "")
	before, rollout, after = chain("web-3")
	ci.work()
	turns(canary, w1)
	ci.work()
	wantJobs(t, f.learn(rollout), "canary cancelled halted", "w1 cancelled halted")
	wantJob(t, f.learn(after), fleet.JobCancelled, fault.Halted)
	testkit.DeepEqual(t, []int{ci.runsOf(before), ci.runsOf(after)}, []int{1, 0})
	f.wantServing("web-2", "web-2")
	f.wantOneSignal()
}
