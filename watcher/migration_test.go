//go:build unix

package watcher_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/watcher"
)

const hasStore = "data: [store]"

// inContainers tells the two runs of [forEachRuntime] apart.
func (r *rig) inContainers() bool { return strings.HasSuffix(r.t.Name(), "/container") }

// migrates gives the key of a migration that adds its version to a file in the data, and then takes further steps of the actor's.
func (r *rig) migrates(steps ...string) string {
	program := actor
	if r.inContainers() {
		program = "/actor"
	}
	// It exits if another migration has the same directory.
	words, _ := json.Marshal(slices.Concat([]string{program, "do", "alone=store", "append=store/migrations"}, steps))
	return "migrate: " + string(words)
}

// migrated reads as "v1 v2".
func (r *rig) migrated() string {
	text, _ := os.ReadFile(r.file("data/web/store/migrations"))
	return strings.TrimSpace(string(text))
}

func (r *rig) logged() (text string) {
	logs, err := r.watcher.Logs(r.t.Context(), watcher.LogsRequest{Service: "web"})
	testkit.Must(r.t, err)
	for _, line := range logs.Lines {
		text += fmt.Sprintln(line.Release, line.Text)
	}
	return text
}

// migrations counts their processes, or their containers in that listing of the engine's.
func (r *rig) migrations(listing ...string) int {
	if r.inContainers() {
		return strings.Count(r.inEngine(listing...), "-once-")
	}
	return len(r.processes("do"))
}

func (r *rig) noMigrationIsLeft() {
	r.t.Helper()
	left, err := os.ReadDir(r.file("once"))
	testkit.Must(r.t, err)
	testkit.Equal(r.t, len(left)+r.migrations("ps", "--all")+len(r.processes("idle")), 0)
}

func TestAMigrationRunsOnceBeforeItsRelease(t *testing.T) {
	t.Parallel()
	forEachRuntime(t, func(r *rig, commit func(part, health string, keys ...string)) {
		t := r.t
		r.setKey("the-present-key")
		keys := []string{hasStore, needsKey, r.migrates("say=migrating with $API_KEY")}
		commit("v1", proven, keys...)
		plan := r.plan()
		contains(t, strings.Join(plan.Services[0].Why, "; "), "the deploy will run its migration", "append=store/migrations")
		testkit.Equal(t, r.migrated(), "")
		var told []string
		_, err := r.watcher.Deploy(event.WithProgress(t.Context(), func(e event.Event) {
			if e.Step == "migrate" || e.Step == "start" || e.Step == "output" && strings.HasPrefix(e.Message, "migrating") {
				told = append(told, e.Message)
			}
		}), watcher.DeployRequest{Fingerprint: plan.Fingerprint})
		testkit.Must(t, err)
		testkit.DeepEqual(t, told, []string{"web: running the migration of release 1", "migrating with [masked]", "web: starting release 1"})

		commit("v2", proven, keys...)
		r.follows("web")
		testkit.Equal(t, r.answer()+": "+r.get("/read?store/migrations"), "v2: v1 v2")
		contains(t, r.logged(), "1 migrating with [masked]", "0 running the migration of release 2", "2 migrating with [masked]")
		testkit.Equal(t, strings.Contains(testkit.ReadFile(t, r.file("services/web/output.log")), "the-present-key"), false)

		testkit.Must(t, r.tryDeploy(nil))
		r.do(watcher.Restart, "web")
		r.rollBack()
		testkit.Equal(t, r.answer(), "v1")
		_, err = r.watcher.Rollback(t.Context(), watcher.RollbackRequest{Release: 2})
		testkit.Must(t, err)
		r.killEverything()
		r.follows("")
		testkit.Equal(t, r.answer()+": "+r.migrated(), "v2: v1 v2")
	})
}

func TestAMigrationThatFails(t *testing.T) {
	t.Parallel()
	for _, strategy := range []string{"blue-green", "replace"} {
		t.Run(strategy, func(t *testing.T) {
			t.Parallel()
			r, api := newRig(t), testkit.FreeAddress(t)
			commit := func(part string, steps ...string) {
				r.repo.Commit("Ship "+part, map[string]string{"api/part": part, "web/part": part, "fleet_manifest.yaml": manifestOf(
					r.entry("web", r.address, proven, "after: [api]", "strategy: "+strategy, hasStore, r.migrates(steps...)), r.entry("api", api, proven))})
			}
			commit("v1", "get="+api)
			r.follows("api web")
			pid := r.get("/pid")

			commit("v2", "get="+api, "say=no such column", "exit=3")
			_, err := r.cycle()
			fails(t, err, fault.Failed, "the migration of web failed: it exited with code 3\n"+descriptors.Printed+"\ngot v2\nno such column")
			testkit.Equal(t, get(api, "/")+" "+r.answer()+" "+r.get("/pid"), "v1 v1 "+pid)
			testkit.Equal(t, r.releases(), "4 failed, 3 rolled-back, 2 proven live, 1 proven live")
			contains(t, r.status().Problem, "no such column")
			published, err := json.Marshal(r.status().WithoutOutput())
			testkit.Must(t, err)
			testkit.Equal(t, strings.Contains(string(published), "no such column"), false)
			r.follows("")
			testkit.Equal(t, r.migrated(), "v1 v2")

			commit("v3")
			r.follows("api web")
			testkit.Equal(t, r.answer()+": "+r.migrated()+r.status().Problem, "v3: v1 v2 v3")
		})
	}
}

func TestAFirstMigrationThatCannotStart(t *testing.T) {
	t.Parallel()
	forEachRuntime(t, func(r *rig, commit func(part, health string, keys ...string)) {
		commit("v1", proven, "migrate: [./manage]")
		fails(r.t, r.tryDeploy(nil), fault.Failed, "the migration of web failed", "./manage")
		testkit.Equal(r.t, r.health()+", "+r.releases(), string(descriptors.ServiceUndeployed)+", 1 failed")
		r.noMigrationIsLeft()
		commit("v2", proven)
		r.follows("web")
	})
}

func TestAMigrationThatHangs(t *testing.T) {
	t.Parallel()
	forEachRuntime(t, func(r *rig, commit func(part, health string, keys ...string)) {
		commit("v1", proven, hasStore)
		r.follows("web")
		commit("v2", proven, hasStore, r.migrates("stray", "hang"), "migrate_timeout: 2s")
		_, err := r.cycle()
		fails(r.t, err, fault.Failed, "the migration of web failed: it did not end within 2s, its migrate_timeout")
		r.noMigrationIsLeft()
		r.follows("")
		testkit.Equal(r.t, r.answer()+": "+r.releases(), "v1: 2 failed, 1 proven live")
	})
}

// waitsForAPerson checks that no cycle runs a migration that was cut off at v2, and that a deploy does.
func (r *rig) waitsForAPerson(commit func(part, health string, keys ...string)) {
	t := r.t
	t.Helper()
	r.noMigrationIsLeft()
	testkit.Equal(t, r.answer()+": "+r.releases(), "v1: 2 failed, 1 proven live")
	contains(t, r.status().Problem, "the migration of web was cut off", "fleet deploy")
	_, err := r.cycle()
	fails(t, err, fault.CutOff, "the migration of web was cut off")
	testkit.Equal(t, r.outcomes(), "proven 1, failed 0")

	commit("v3", proven, hasStore, r.migrates())
	testkit.Must(t, os.Remove(r.file("state.json")))
	_, err = r.cycle()
	fails(t, err, fault.CutOff)
	contains(t, r.why(), "its last migration was cut off")
	testkit.Equal(t, r.migrated(), "v2")

	testkit.Must(t, r.tryDeploy(nil))
	testkit.Equal(t, r.answer()+": "+r.migrated()+r.status().Problem, "v3: v2 v3")
	commit("v4", proven, hasStore, r.migrates())
	r.follows("web")
}

func TestAMigrationThatIsCutOff(t *testing.T) {
	t.Parallel()
	const begun = "output web begun"
	for name, cutOff := range map[string]func(*rig){
		"by a kill": func(r *rig) {
			r.deployAndDie(begun)
			testkit.Equal(r.t, r.migrations("ps"), 1)
			fails(r.t, r.settle(), fault.CutOff, "the migration of web was cut off, and may be half done")
		},
		"by a power cut": func(r *rig) {
			r.deployAndDie(begun)
			r.killEverything()
			r.restore()
		},
		"by Ctrl+C": func(r *rig) {
			ctx, cancel := context.WithCancel(r.t.Context())
			defer cancel()
			_, err := r.watcher.Deploy(event.WithProgress(ctx, at(begun, cancel)), watcher.DeployRequest{})
			fails(r.t, err, watcher.Interrupted, "the migration of web was cut off")
			testkit.Equal(r.t, errors.Is(err, context.Canceled), true)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			forEachRuntime(t, func(r *rig, commit func(part, health string, keys ...string)) {
				commit("v1", proven, hasStore)
				r.follows("web")
				commit("v2", proven, hasStore, r.migrates("stray", "say=begun", "hang"))
				early := watcher.DeployRequest{Intent: watcher.Intent{Written: time.Now()}}
				cutOff(r)
				_, err := r.watcher.Deploy(r.t.Context(), early)
				fails(r.t, err, fault.Refused, "was cut off, which the sender of this request did not know")
				r.waitsForAPerson(commit)
			})
		})
	}
}

func TestMigrationsNeverOverlap(t *testing.T) {
	t.Parallel()
	r, api := newRig(t), testkit.FreeAddress(t)
	commit := func(webSteps ...string) {
		const shares = "shared_data: {store: common}"
		r.repo.Commit("Ship", map[string]string{"api/part": "a1", "web/part": "v1", "fleet_manifest.yaml": manifestOf(
			r.entry("web", r.address, proven, shares, r.migrates(webSteps...)), r.entry("api", api, proven, shares, r.migrates()))})
	}
	deploy := func(service string, report func(event.Event)) error {
		_, err := r.watcher.Deploy(event.WithProgress(t.Context(), report), watcher.DeployRequest{PlanRequest: watcher.PlanRequest{Only: []string{service}}})
		return err
	}
	commit("say=begun", "await="+r.gate)
	second := make(chan error, 1)
	testkit.Must(t, deploy("web", at("output web begun", func() {
		go func() { second <- deploy("api", at("wait", func() { _ = os.WriteFile(r.gate, nil, 0o600) })) }()
	})))
	testkit.Must(t, testkit.Receive(t, second))
	testkit.Equal(t, r.get("/read?store/migrations"), "v1 a1")

	// Nor does one run beside another that a killed deploy left running.
	r.do(watcher.Remove, "api")
	commit("say=begun", "hang")
	r.deployAndDie("output web begun")
	testkit.Equal(t, len(r.processes("do")), 1)
	testkit.Must(t, deploy("api", func(event.Event) {}))
	testkit.Equal(t, r.get("/read?store/migrations"), "v1 a1 v1 a1")
	contains(t, r.status().Problem, "the migration of web was cut off")
	r.do(watcher.Remove, "web")
	testkit.Equal(t, r.status().Problem, "")
}

func TestAMigrationNeedsTheServicesThatItComesAfter(t *testing.T) {
	t.Parallel()
	r, api := newRig(t), testkit.FreeAddress(t)
	commit := func(part string) {
		r.repo.Commit("Ship "+part, map[string]string{"api/part": "a1", "web/part": part, "fleet_manifest.yaml": manifestOf(
			r.entry("web", r.address, proven, "after: [api]", hasStore, r.migrates("get="+api)), r.entry("api", api, proven))})
	}
	commit("v1")
	_, err := r.watcher.Deploy(t.Context(), watcher.DeployRequest{PlanRequest: watcher.PlanRequest{Only: []string{"web"}}})
	fails(t, err, fault.Refused, "the migration of web comes after api, which is not deployed")
	r.follows("api web")

	commit("v2")
	r.do(watcher.Stop, "api")
	_, err = r.cycle()
	fails(t, err, fault.Refused, "which is stopped")
	contains(t, r.plan().Services[1].Refusal.Hint, "fleet service restart api")
	r.do(watcher.Restart, "api")

	// After a reboot, and before any cycle, the deploy starts it.
	r.killEverything()
	testkit.Must(t, r.tryDeploy(nil))
	testkit.Equal(t, r.answer()+": "+r.migrated(), "v2: v1 v2")
}
