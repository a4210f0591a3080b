//go:build unix

package watcher_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/actortest"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
	"github.com/fleetpost/fleetpost/watcher"
)

const hasInputs = "inputs: [libs/shared, VERSION]"

// followsItsInputs takes a service whose folder lies beside libs and VERSION, as in the repository.
func (r *rig) followsItsInputs(commit func()) {
	t := r.t
	seen := func() string {
		return r.get("/read?../libs/shared/code") + " " + r.get("/read?../VERSION") + " " + r.get("/read?../libs/other/code")
	}
	r.repo.Write(map[string]string{"libs/shared/code": "one", "libs/other/code": "other", "VERSION": "1.0"})
	commit()
	r.follows("web")
	testkit.Equal(t, seen(), "one 1.0 ")
	r.repo.Commit("Change another library", map[string]string{"libs/other/code": "changed"})
	r.follows("")

	r.configure(func(c *watcher.Config) { c.Follow = false })
	library := r.repo.Commit("Change the library", map[string]string{"libs/shared/code": "two"})
	version := r.repo.Commit("Change the version", map[string]string{"VERSION": "2.0"})
	r.follows("")
	testkit.Equal(t, r.status().Undeployed, 2)
	testkit.DeepEqual(t, r.plan().Services[0].Commits, []string{version[:12] + " Change the version", library[:12] + " Change the library"})
	testkit.Must(t, r.tryDeploy(nil))
	testkit.Equal(t, seen(), "two 2.0 ")
	r.rollBack()
	testkit.Equal(t, seen(), "one 1.0 ")

	// Without its marks, following still tells a change to an input from source that was rolled back.
	r.configure(func(c *watcher.Config) { c.Follow = true })
	r.repo.Commit("Change the library again", map[string]string{"libs/shared/code": "three"})
	testkit.Must(t, os.Remove(r.file("state.json")))
	r.follows("web")
	testkit.Equal(t, seen(), "three 2.0 ")
}

func TestTheInputsOfAProcess(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.followsItsInputs(func() { r.commit("v1", proven, hasInputs) })
}

func TestTheInputsOfAContainer(t *testing.T) {
	t.Parallel()
	image := actortest.Image(t, actor, "web")
	r := newRig(t)
	r.removesContainers()
	r.followsItsInputs(func() {
		entry := fmt.Sprintf("  web: {path: web, %s, listen: %q, container: {port: 8080}, health: {path: /health, interval: 100ms, timeout: 30s, %s}}\n", hasInputs, r.address, proven)
		r.repo.Commit("Ship", map[string]string{
			"fleet_manifest.yaml": manifestOf(entry), "web/part": "v1", "web/notes": "private", "web/Dockerfile": "FROM " + image + "\nCOPY . /app\nWORKDIR /app/web\n",
		})
	})
	testkit.Equal(t, r.get("/read?notes"), "private")
	r.repo.Commit("Ignore the notes", map[string]string{".dockerignore": "web/notes\n"})
	r.follows("web")
	testkit.Equal(t, r.answer()+r.get("/read?notes"), "v1")
}

func TestInputsThatAreLinkedOrWholeRepositories(t *testing.T) {
	t.Parallel()
	r, library := newRig(t), gittest.New(t)
	r.repo.Write(map[string]string{"libs/shared/code": "one", "common/table": "first"})
	testkit.Must(t, os.Symlink("../../common/table", filepath.Join(r.repo.Path, "libs/shared/table")))
	r.repo.Pin("libs/vendored", library.Path, library.Commit("Begin", map[string]string{"code": "pinned"}))
	r.ship("v1", proven, "inputs: [libs/shared, libs/vendored]")
	r.repo.Commit("Change what a link leads to", map[string]string{"common/table": "second"})
	r.follows("web")
	testkit.Equal(t, r.get("/read?../libs/shared/table")+" "+r.get("/read?../libs/vendored/code"), "second pinned")

	r.commit("v1", proven, "inputs: [libs/vendored/code]")
	fails(t, r.tryDeploy(nil), fault.BadInput, "lies in the submodule libs/vendored")

	r.ship("v1", proven, "inputs: [.]")
	r.repo.Commit("Change anything", map[string]string{"docs/deep/page": "new"})
	r.follows("web")
	testkit.Equal(t, r.get("/read?../docs/deep/page"), "new")
}

func TestAnInputThatLeavesTheRepositoryOrIsMissing(t *testing.T) {
	t.Parallel()
	r, outside := newRig(t), t.TempDir()
	testkit.WriteFile(t, filepath.Join(outside, "key"), "private")
	r.ship("v1", proven)
	testkit.Must(t, os.Symlink(outside, filepath.Join(r.repo.Path, "away")))
	for input, want := range map[string]string{
		"../outside": "leads outside the repository. Write it from the repository's root",
		outside:      "leads outside the repository",
		"away":       "leads through the symbolic link away",
		"away/key":   "leads through the symbolic link away",
		"libs/*":     "is not in the repository",
		"web/part/x": "is not in the repository",
	} {
		r.commit("v2", proven, fmt.Sprintf("inputs: [%q]", input))
		built, err := r.cycle()
		fails(t, err, fault.BadInput, want)
		testkit.Equal(t, fault.From(err).Hint != "" && built == "", true)
		_, err = r.watcher.Validate(t.Context(), watcher.Source{})
		fails(t, err, fault.BadInput, "line ", want)
		_, err = watcher.ValidateDir(r.repo.Path, "")
		fails(t, err, fault.BadInput, "line ", want)
	}
	testkit.Equal(t, r.answer(), "v1")
}

// A change to this digest makes every watcher redeploy every service when it is upgraded.
func TestASourceWithoutLaterKeysKeepsItsIdentity(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(c *watcher.Config) { c.Follow = false })
	r.repo.Commit("Begin", map[string]string{"web/run": "text", "fleet_manifest.yaml": manifestOf(
		"  web: {path: web, listen: ':80', process: {run: [./run]}, data: [store], env: {A: b}}\n")})
	r.follows("")
	contains(t, strings.Join(strings.Fields(testkit.ReadFile(t, r.file("state.json"))), ""), `"sources":{"web":"ceca3d49ce6a7aba8766bf7f"}`)
}
