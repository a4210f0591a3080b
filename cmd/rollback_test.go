package cmd_test

import (
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/watcher"
)

// switched names the services that each job of a group has made live.
func switched(t *testing.T, group fleet.Job) (services []string) {
	t.Helper()
	for _, job := range group.Jobs {
		var names []string
		for _, release := range resultOf[watcher.Result](t, job).Releases {
			names = append(names, release.Service)
		}
		services = append(services, strings.Join(names, " "))
	}
	return services
}

func TestRollbackToACommitIsSafeToRepeatAndToSendToATag(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "w0", "w1", "w2")
	f.hosts = f.hosts[1:]
	w1, w2 := f.hosts[0], f.hosts[1]
	f.probation = "0s"
	first := f.begin("api-1", "web-1")
	// No release of api has this commit, since it leaves api unchanged.
	f.begin("api-1", "web-2")
	f.repo.Git("tag", "--annotate", "--message", "The second", "v2")
	third := f.commit("api-3", "web-3")
	w1.fleet("deploy", "--ref", "main").exits(0)

	back := f.send("rollback --ref v2 --to tag:web")
	turns(w1, w2)
	// The laptop has not learnt of its first rollback.
	again := f.send("rollback --ref v2 --to w1")
	turns(w1)
	testkit.DeepEqual(t, switched(t, f.learn(back)), []string{"api web", ""})
	testkit.Equal(t, len(resultOf[watcher.Result](t, f.laptop.jobNow(again)).Releases), 0)
	f.wantServing("api-1 web-2", "api-1 web-2")
	f.wantNoSignal()

	// These run outside the checkout.
	short := f.laptop.job(0, "rollback", "--ref", first[:8], "--to", "tag:web")
	turns(w1, w2)
	testkit.DeepEqual(t, switched(t, f.learn(short)), []string{"web", "web"})
	f.laptop.fleet("rollback", "--ref", "v2", "--to", "w1").exits(exitError)
	f.wantServing("api-1 web-1", "api-1 web-1")

	// Only w1 keeps a release of the third commit.
	forward := f.send("rollback --ref %s --to tag:web", third)
	turns(w1, w2)
	forward = f.learn(forward)
	wantJobs(t, forward, "w1 succeeded", "w2 refused not_found")
	wantJob(t, forward.Jobs[1], fleet.JobRefused, fault.NotFound, "w2 keeps no release", "fleet deploy --ref "+third)
	f.wantServing("api-3 web-3", "api-1 web-1")
	testkit.Equal(t, w2.built(), "")

	w2.fleet("rollback", "--ref", "v2").exits(0)
	w2.fleet("rollback", "--ref", "v2").exits(0).says("changes no service")
	w2.fleet("rollback", "--ref", "abcdef01").exits(exitError).says("abcdef01")
	w2.fleet("rollback", "--ref", "v2", "--release", "1").exits(exitError).says("not both")
	f.typed("rollback --release 1 --to tag:web").exits(exitError).says("--ref")
	testkit.Equal(t, w2.serving(), "api-1 web-2")
}

func TestALaterRequestSupersedesOnlyTheServicesThatItShares(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "edge")
	edge := f.hosts[0]
	f.probation = "0s"
	first := f.begin("api-1", "web-1")

	f.commit("api-2", "web-2")
	older := f.send("deploy --ref main --to edge")
	f.commit("api-3", "web-3")
	newer := f.send("deploy --ref main --to edge --only web")
	turns(edge)
	testkit.Equal(t, edge.built(), "api-2 web-3")
	f.wantServing("api-2 web-3")
	testkit.Equal(t, f.learn(newer).Verdict, fleet.Proven)
	testkit.DeepEqual(t, resultOf[watcher.Result](t, f.laptop.jobNow(older)).Superseded, []string{"web"})
	f.typed("job %s --proven --wait 1h", older.ID).exits(exitError).says("Left to a later request: web.")

	// Two later requests together leave it nothing.
	f.commit("api-4", "web-4")
	older = f.send("deploy --ref main --to edge")
	f.send("deploy --ref main~1 --to edge --only api")
	f.send("rollback --ref %s --to edge --service web", first)
	turns(edge)
	wantJob(t, f.learn(older), fleet.JobCancelled, fault.Superseded)
	f.wantServing("api-3 web-1")

	// A rollback stops a waiting deploy even where it has nothing to change.
	f.send("rollback --ref %s --to edge", first)
	turns(edge)
	older = f.send("deploy --ref main --to edge")
	newer = f.send("rollback --ref %s --to edge", first)
	turns(edge)
	wantJob(t, f.learn(older), fleet.JobCancelled, fault.Superseded, newer.ID)
	wantJob(t, f.laptop.jobNow(newer), fleet.JobSucceeded, "")
	f.wantServing("api-1 web-1")
	testkit.Equal(t, edge.built(), "api-2 web-3 api-3")
}

func TestARollbackToATagStopsARolloutUnderWay(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "canary", "w1")
	canary, w1 := f.hosts[0], f.hosts[1]
	first := f.begin("web-1")
	f.commit("web-2")
	rollout := f.send("deploy --ref main --to canary --then w1")
	canary.prove("web-2")
	back := f.send("rollback --ref %s --to all", first)
	turns(w1, canary)
	testkit.DeepEqual(t, switched(t, f.learn(back)), []string{"web", ""})
	wantJobs(t, f.laptop.jobNow(rollout), "canary succeeded proven", "w1 cancelled superseded")
	f.wantServing("web-1", "web-1")
	testkit.Equal(t, w1.built(), "")
}

func TestARolloutRightAfterItsSendersOwnRollback(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "canary", "w1", "w2")
	canary, w1, w2 := f.hosts[0], f.hosts[1], f.hosts[2]
	f.probation = "0s"
	first := f.begin("web-1")
	f.begin("web-2")
	f.send("rollback --ref %s --to tag:web", first)
	f.commit("web-3")
	rollout := f.send("deploy --ref main --to canary --then tag:web --batch 1")
	turns(w1, w2)
	f.wantServing("web-2", "web-1", "web-1")

	// Of this one the laptop could not know.
	w2.fleet("rollback", "--release", "2").exits(0)
	turns(canary, w1, w2)
	rollout = f.learn(rollout)
	wantJobs(t, rollout, "canary succeeded proven", "w1 succeeded proven", "w2 refused refused")
	wantJob(t, rollout.Jobs[2], fleet.JobRefused, fault.Refused, "a person has rolled web back")
	f.wantServing("web-3", "web-3", "web-2")
}

func TestARollbackStandsIfTheDeploySentAfterItFails(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "edge")
	edge := f.hosts[0]
	f.probation = "0s"
	first := f.begin("web-1")
	f.begin("web-2")
	back := f.send("rollback --ref %s --to edge", first)
	f.commit("web-3")
	fix := f.send("deploy --ref main --to edge")
	edge.put("unbuildable", "")
	turns(edge)
	testkit.Equal(t, f.learn(fix).State.Final(), true)
	testkit.Equal(t, edge.built(), "web-3")
	wantJob(t, f.laptop.jobNow(back), fleet.JobSucceeded, "")
	f.wantServing("web-1")
}
