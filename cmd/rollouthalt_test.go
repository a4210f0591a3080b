package cmd_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

func TestAHaltRaisesOneSignalWhoseCommandTakesAllBack(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, after, left string }{
		"one service":               {"web-1", "web-2", "web-1"},
		"two services, one failing": {"api-1 web-1", "api-2 web-2", "api-2 web-1"},
		"a new service":             {"web-1", "api-2 web-2", "api-2 web-1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFarm(t, loopback.Local(t), "canary", "w1", "w2", "w3")
			canary, w1, w2, w3 := f.hosts[0], f.hosts[1], f.hosts[2], f.hosts[3]
			f.begin(strings.Fields(c.before)...)
			f.commit(strings.Fields(c.after)...)
			rollout := f.send("deploy --ref main --to canary --then tag:web --batch 2")
			turns(canary)
			for version := range strings.FieldsSeq(c.after) {
				canary.pass(version)
			}
			w1.hold("web-2")
			w2.hold("web-2")
			turns(canary, w1, w2)
			f.learn(rollout)
			f.wantNoSignal()

			w1.fail("web-2")
			turns(w1)
			rollout = f.learn(rollout)
			wantHalt(t, rollout, "w1", 2, codeRolledBack)
			undo := f.wantOneSignal(rollout.ID, "at w1, in wave 2", "web: release", "health check failed")
			testkit.Equal(t, undo, rollout.Undo)
			if signal := testkit.ReadFile(t, f.laptop.local("SIGNAL.md")); !strings.Contains(signal, undo) {
				t.Fatalf("the signal lacks %s:\n%s", undo, signal)
			}
			f.typed("job %s", rollout.ID).exits(0, exitError).says("It has halted at w1", undo)
			f.wantServing(c.after, c.left, c.after, c.before)

			// The halt of the last wave, and the end of the probation on w2, are no further news.
			turns(w3)
			f.learn(rollout)
			f.paste(undo)
			turns(canary, w1, w2)
			f.wantServing(c.before, c.before, c.before, c.before)
			rollout = f.learn(rollout)
			wantJobs(t, rollout, "canary succeeded proven", "w1 failed rolled_back", "w2 failed rolled_back", "w3 cancelled halted")
			wantJob(t, rollout, fleet.JobFailed, fault.Halted, "at w1")
			f.wantOneSignal()
		})
	}
}

func TestACanaryThatCannotBuildStopsItsOwnWaveToo(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "a1", "a2", "w1")
	f.begin("web-1")
	f.commit("web-2")
	f.hosts[0].put("unbuildable", "")
	rollout := f.send("deploy --ref main --to a1,a2 --then w1")
	turns(f.hosts[0])
	testkit.Equal(t, f.hosts[0].built(), "web-2")
	testkit.Equal(t, f.learn(rollout).Halt.Machine, "a1")
	turns(f.hosts[1:]...)
	rollout = f.learn(rollout)
	wantJob(t, rollout.Jobs[1], fleet.JobCancelled, fault.Halted, "halted at a1")
	wantJob(t, rollout.Jobs[2], fleet.JobCancelled, fault.Halted, "on a1 ended as failed")
	testkit.Equal(t, f.wantOneSignal("at a1, in wave 1", "build", "No machine is known to have switched"), "")
	f.wantServing("web-1", "web-1", "web-1")
}

func TestACanaryThatNeverWakes(t *testing.T) {
	t.Parallel()
	var f *farm
	var rollout fleet.Job
	// On a busy computer, so short a life can be over before the letters have left.
	for seconds := 2; rollout.Counts[fleet.JobPending] < 3; seconds *= 3 {
		f = newFarm(t, loopback.Local(t), "canary", "w1", "w2")
		f.begin("web-1")
		f.commit("web-2")
		rollout = document[fleet.Job](f.typed("deploy --ref main --to canary --then tag:web --batch 1 --until %ds --json", seconds).exits(0, exitError))
	}
	canary, w1, w2 := f.hosts[0], f.hosts[1], f.hosts[2]
	testkit.Eventually(t, "the second wave to expire", func() bool { return time.Now().After(*rollout.Jobs[1].Expires) })
	turns(w1)
	wantJob(t, w1.jobNow(rollout.Jobs[1]), fleet.JobExpired, fault.Expired)
	wantHalt(t, f.learn(rollout), "canary", 1, fault.Expired)

	turns(w2, canary)
	rollout = f.learn(rollout)
	wantJob(t, rollout, fleet.JobFailed, fault.Halted, "at canary")
	testkit.Equal(t, canary.built()+w1.built()+w2.built(), "")
	testkit.Equal(t, f.wantOneSignal("at canary, in wave 1", "expired"), "")
}

func TestACanaryThatIsRevokedHalfWay(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "canary", "w1", "w2")
	canary, w1, w2 := f.hosts[0], f.hosts[1], f.hosts[2]
	f.begin("web-1")
	f.commit("web-2")
	rollout := f.send("deploy --ref main --to canary --then tag:web --batch 1")
	canary.prove("web-2")
	w1.hold("web-2")
	turns(w1)
	w2.wantHeld(rollout.Jobs[2], "no verdict has come from w1") // It has accepted the canary's.
	f.learn(rollout)

	f.typed("revoke canary").exits(0)
	w1.pass("web-2")
	turns(w1)
	w2.wantHeld(rollout.Jobs[2], "its key is revoked")
	wantHalt(t, f.learn(rollout), "canary", 1, fault.Refused)
	f.paste(f.wantOneSignal("at canary", "revoked"))
	turns(w1, w2)
	wantJob(t, f.learn(rollout).Jobs[2], fleet.JobCancelled, fault.Halted, "revoked")
	f.wantServing("web-2", "web-1", "web-1")
	f.wantOneSignal()
}

func TestACanaryThatAPersonRollsBack(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "canary", "w1")
	canary, w1 := f.hosts[0], f.hosts[1]
	f.begin("web-1")
	f.commit("web-2")
	rollout := f.send("deploy --ref main --to canary --then w1")
	canary.hold("web-2")
	turns(canary)
	testkit.Equal(t, canary.serving(), "web-2")
	canary.fleet("rollback").exits(0)

	// The canary runs no further cycle.
	turns(w1)
	wantJob(t, w1.jobNow(rollout.Jobs[1]), fleet.JobCancelled, fault.Halted, "a person rolled release 2 back")
	wantHalt(t, f.learn(rollout), "canary", 1, codeRolledBack)
	f.paste(f.wantOneSignal("at canary"))
	turns(canary)
	f.learn(rollout)
	f.wantOneSignal()
	f.wantServing("web-1", "web-1")
}

func TestACanaryThatRunsNoneOfTheServicesProvesNothing(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "canary", "w1")
	f.commit("web-1")
	manifest, _, _ := strings.Cut(testkit.ReadFile(t, filepath.Join(f.repo.Path, "fleet_manifest.yaml")), "overrides:")
	f.repo.Commit("Run it on w1 only", map[string]string{"fleet_manifest.yaml": manifest + "machines: [w1]\n"})
	turns(f.hosts...)
	rollout := f.send("deploy --ref main --to canary --then w1")
	testkit.DeepEqual(t, rollout.Warnings, []string{"No machine of the first wave runs web, so the wave of w1 is the first to try it."})
	turns(f.hosts...)
	rollout = f.learn(rollout)
	wantHalt(t, rollout, "canary", 1, fault.Refused)
	wantJob(t, rollout.Jobs[1], fleet.JobCancelled, fault.Halted, "no service for canary")
}

func TestAMachineThatSwitchesAfterTheHaltIsTakenBackToo(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "a1", "a2", "w1")
	a1, a2 := f.hosts[0], f.hosts[1]
	f.begin("web-1")
	f.commit("web-2")
	rollout := f.send("deploy --ref main --to a1,a2 --then w1")
	a2.put("hold-build", "")
	a2.hold("web-2")
	building := a2.start("sync", "--wait")
	testkit.EventuallyEqual(t, "web-2", a2.built)
	a1.put("unbuildable", "")
	turns(a1)
	testkit.Equal(t, f.learn(rollout).Halt.Machine, "a1")

	a2.remove("hold-build")
	building.wait().exits(0, exitNews)
	testkit.Equal(t, a2.serving(), "web-2")
	f.learn(rollout)
	alerts := f.alerts()
	if len(alerts) != 2 || !strings.Contains(alerts[0], "may still go live on a2") || !strings.Contains(alerts[1], "since it halted") {
		t.Fatalf("the alerts are %q", alerts)
	}
	f.paste(undoIn(alerts[1]))
	turns(f.hosts...)
	f.wantServing("web-1", "web-1", "web-1")
}

func TestTheWayBackCoversARolloutSentAgainAndSparesLaterDeploys(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "canary", "w1")
	canary, w1 := f.hosts[0], f.hosts[1]
	good := f.begin("api-1", "web-1")
	haltsAtW1 := func() fleet.Job {
		rollout := f.send("deploy --ref main --to canary --then w1")
		canary.prove("web-2")
		testkit.Must(t, os.RemoveAll(filepath.Join(w1.home, "sick-web-2")))
		w1.hold("web-2")
		turns(w1)
		w1.fail("web-2")
		turns(w1)
		rollout = f.learn(rollout)
		testkit.Equal(t, rollout.Undo, "fleet rollback --ref "+good+" --to canary,w1")
		return rollout
	}
	f.commit("api-1", "web-2")
	first, again := haltsAtW1(), haltsAtW1()
	testkit.Equal(t, f.learn(first).Undo, "")

	f.commit("api-2", "web-2")
	f.send("deploy --ref main --only api --to canary")
	canary.prove("api-2")
	f.paste(f.learn(again).Undo)
	turns(canary, w1)
	f.wantServing("api-2 web-1", "api-1 web-1")
}

func TestAProvenCanaryThatIsRolledBackHaltsInTheSendersCycle(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "canary", "w1")
	canary, w1 := f.hosts[0], f.hosts[1]
	f.begin("web-1")
	f.commit("web-2")
	rollout := f.send("deploy --ref main --to canary --then w1")
	canary.prove("web-2")
	wantJobs(t, f.learn(rollout), "canary succeeded proven", "w1 pending")
	f.typed("rollback --to canary").exits(0).says("`fleet cancel " + rollout.ID + "` stops it now")
	turns(canary)
	wantHalt(t, f.learn(rollout), "canary", 1, fault.Cancelled)
	turns(w1)
	wantJobs(t, f.learn(rollout), "canary succeeded proven", "w1 cancelled halted")
	f.wantServing("web-1", "web-1")
	f.wantOneSignal("a person has rolled it back")
}
