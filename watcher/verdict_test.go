//go:build unix

package watcher_test

import (
	"testing"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/watcher"
)

func (r *rig) deployed(request watcher.PlanRequest) watcher.Result {
	r.t.Helper()
	result, err := r.watcher.Deploy(r.t.Context(), watcher.DeployRequest{PlanRequest: request})
	testkit.Must(r.t, err)
	return result
}

func (r *rig) deployedHead() watcher.Result {
	r.t.Helper()
	return r.deployed(watcher.PlanRequest{})
}

// verdictOn is "pending", "proven" or the code of the failure.
func (r *rig) verdictOn(deployed watcher.Result) string {
	switch ended, failure := r.watcher.Verdict(deployed); {
	case !ended:
		return "pending"
	case failure != nil:
		return string(failure.Code)
	}
	return "proven"
}

func (r *rig) awaitFailedVerdict(deployed watcher.Result, code fault.Code, says string) {
	r.t.Helper()
	testkit.EventuallyEqual(r.t, string(code), func() string { return r.verdictOn(deployed) })
	_, failure := r.watcher.Verdict(deployed)
	contains(r.t, failure.Message, says)
}

func TestAnyEndOfAProbationButProvenIsAFailedVerdict(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		end  func(*rig)
		code fault.Code
		says string
	}{
		"a failed check": {func(r *rig) { r.get("/sicken") }, fault.RolledBack, "web: release 2 failed in probation, and was rolled back: a health check failed"},
		"a rollback":     {func(r *rig) { r.rollBack() }, fault.RolledBack, "a person rolled release 2 back"},
		"another deploy": {func(r *rig) { r.ship("v3", proven) }, fault.Superseded, "another deploy replaced release 2"},
		"a stop":         {func(r *rig) { r.do(watcher.Stop, "web") }, fault.Cancelled, "a person stopped release 2"},
		"a removal":      {func(r *rig) { r.do(watcher.Remove, "web") }, fault.Failed, "it was removed"},
		"a rollback and its undoing": {func(r *rig) {
			r.rollBack()
			_, err := r.watcher.Rollback(r.t.Context(), watcher.RollbackRequest{Release: 2})
			testkit.Must(r.t, err)
		}, fault.RolledBack, "a person rolled release 2 back"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.ship("v1", proven)
			r.commit("v2", onTrial)
			second := r.deployedHead()
			testkit.Equal(t, r.verdictOn(second), "pending")
			c.end(r)
			r.awaitFailedVerdict(second, c.code, c.says)
		})
	}
}

func TestAFirstReleaseThatFailsHasADegradedVerdict(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.commit("v1", onTrial)
	first := r.deployedHead()
	r.get("/sicken")
	r.awaitFailedVerdict(first, fault.Degraded, "web: release 1 is degraded")
}

func TestAVerdictOutlastsALaterDeployButNotAPersonsRollback(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.commit("v1", "probation: 100ms")
	first := r.deployedHead()
	testkit.EventuallyEqual(t, "proven", func() string { return r.verdictOn(first) })
	r.commit("v2", proven)
	second := r.deployedHead()
	testkit.Equal(t, r.verdictOn(first)+" "+r.verdictOn(second), "proven proven")
	r.rollBack()
	r.awaitFailedVerdict(second, fault.RolledBack, "a person")

	// A rollback that came before a deploy does not count against it.
	r.commit("v3", proven)
	testkit.Equal(t, r.verdictOn(r.deployedHead()), "proven")
}

func TestAVerdictCoversTheServicesThatADeployLeftUnchanged(t *testing.T) {
	t.Parallel()
	r, api := newRig(t), testkit.FreeAddress(t)
	commit := func(apiPart, apiHealth, webPart string) {
		r.repo.Commit("Ship", map[string]string{"api/part": apiPart, "web/part": webPart, "fleet_manifest.yaml": manifestOf(
			r.entry("api", api, apiHealth), r.entry("web", r.address, proven))})
	}
	commit("a1", proven, "v1")
	r.deployedHead()
	commit("a2", onTrial, "v1")
	r.deployedHead()
	commit("a2", onTrial, "v2")
	both := r.deployedHead()
	testkit.Equal(t, both.Releases[0].Service+" "+both.Unchanged[0].Service, "web api")
	testkit.Equal(t, r.verdictOn(both), "pending")
	onlyWeb := r.deployed(watcher.PlanRequest{Only: []string{"web"}})
	testkit.Equal(t, r.verdictOn(onlyWeb), "proven")

	get(api, "/sicken")
	r.awaitFailedVerdict(both, fault.RolledBack, "api: release 3")
	testkit.Equal(t, r.verdictOn(onlyWeb), "proven")
}

func TestASwitchThatIsTakenBackEndsNoEarlierProbation(t *testing.T) {
	t.Parallel()
	r, api := newRig(t), testkit.FreeAddress(t)
	commit := func(apiPart, webPart string) {
		r.repo.Commit("Ship", map[string]string{"api/part": apiPart, "web/part": webPart, "fleet_manifest.yaml": manifestOf(
			r.entry("api", api, onTrial), r.entry("web", r.address, proven, "after: [api]"))})
	}
	commit("a1", "v1")
	first := r.deployedHead()
	commit("a2", "v2 exits")
	var meanwhile string
	err := r.tryDeploy(func(e event.Event) {
		if e.Service == "web" && meanwhile == "" && get(api, "/") == "a2" {
			meanwhile = r.verdictOn(first)
		}
	})
	testkit.Equal(t, err != nil, true)
	testkit.Equal(t, meanwhile+" "+r.verdictOn(first)+" "+get(api, "/"), "pending pending a1")
}

func TestADeployThatLeavesAServiceToALaterRequestIsNotProven(t *testing.T) {
	t.Parallel()
	r, api := newRig(t), testkit.FreeAddress(t)
	r.pair(api, "a1", "v1")
	r.deployedHead()
	r.pair(api, "a2", "v2")
	_, err := r.watcher.Deploy(t.Context(), watcher.DeployRequest{PlanRequest: watcher.PlanRequest{Except: []string{"api", "web"}}})
	fails(t, err, fault.Superseded, "api, web")

	part := r.deployed(watcher.PlanRequest{Except: []string{"web", "other"}})
	testkit.DeepEqual(t, part.Superseded, []string{"web"})
	testkit.Equal(t, get(api, "/")+" "+r.answer(), "a2 v1")
	r.awaitFailedVerdict(part, fault.Superseded, "took web over")
}
