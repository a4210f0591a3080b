package cmd_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

const liveInProbation = "is live, and in probation"

// announces moves a watcher's settings into its file, so that its keepers send their news without a cycle.
func (h *farmHost) announces() {
	h.env = slices.DeleteFunc(h.env, func(variable string) bool {
		key, value, _ := strings.Cut(variable, "=")
		isSetting := key == "REPO_REMOTE" || key == "WATCHER_FOLLOW"
		if isSetting {
			h.set(key, value)
		}
		return isSetting
	})
}

// provenEnds has a held version end its probation either way, and gives the exit code that a wait for it must have.
func (h *farmHost) provenEnds(version string, well bool) int {
	h.t.Helper()
	if well {
		h.pass(version)
		return 0
	}
	h.fail(version)
	return exitError
}

func TestProvenOnThisMachine(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "edge")
	edge := f.hosts[0]
	edge.announces()
	f.begin("web-1")
	for _, c := range []struct {
		version string
		well    bool
	}{{"web-2", true}, {"web-3", false}} {
		f.commit(c.version)
		edge.hold(c.version)
		deploy, says := edge.follow("deploy", "--ref", "main", "--proven", "--wait", "1h", "--json")
		says(liveInProbation)
		exit := edge.provenEnds(c.version, c.well)
		job := document[fleet.Job](deploy.wait().exits(exit))
		testkit.Equal(t, job.Verdict == fleet.Proven, c.well)
		edge.fleet("job", job.ID, "--proven", "--wait", "1h").exits(exit)
	}

	f.commit("web-4")
	edge.hold("web-4")
	late := edge.fleet("deploy", "--ref", "main", "--proven", "--wait", "1ms", "--json").exits(exitError)
	late.says("It is not proven yet")
	job := document[fleet.Job](late)
	edge.fleet("job", job.ID, "--wait", "1h").exits(0)
	edge.fleet("job", job.ID, "--proven").exits(exitError)
	edge.pass("web-4")
	edge.fleet("job", job.ID, "--proven", "--wait", "1h").exits(0)

	plan := edge.job(0, "plan")
	edge.fleet("job", plan.ID, "--proven", "--wait", "1h").exits(exitError).says("is no deploy")
}

func TestProvenOnAnotherMachine(t *testing.T) {
	t.Parallel()
	for name, well := range map[string]bool{"proven": true, "rolled back": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFarm(t, loopback.Local(t), "edge")
			edge := f.hosts[0]
			edge.announces()
			f.begin("web-1")
			edge.hold("web-2")
			deploy, says := f.laptop.follow("deploy", "--ref", f.commit("web-2"), "--to", "edge", "--proven", "--wait", "1h", "--json")
			says("is pending")
			turns(edge)
			says(liveInProbation)

			// The verdict comes from the keeper, with no further cycle there.
			exit := edge.provenEnds("web-2", well)
			job := document[fleet.Job](deploy.wait().exits(exit))
			testkit.Equal(t, job.Verdict == fleet.Proven, well)
			f.typed("job %s --proven --wait 1h", job.ID).exits(exit)
		})
	}
}

func TestProvenEndsAtARolloutsHalt(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.Local(t), "canary", "w1")
	canary := f.hosts[0]
	canary.announces()
	f.begin("web-1")
	canary.hold("web-2")
	deploy, says := f.laptop.follow("deploy", "--ref", f.commit("web-2"), "--to", "canary", "--then", "w1", "--proven", "--wait", "1h", "--json")
	says("is pending")
	turns(canary)
	canary.fail("web-2")

	// It does not wait for w1, which sleeps.
	rollout := document[fleet.Job](deploy.wait().exits(exitError))
	wantHalt(t, rollout, "canary", 1, codeRolledBack)
	testkit.Equal(t, rollout.Jobs[1].State, fleet.JobPending)
}
