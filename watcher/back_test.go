//go:build unix

package watcher_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/watcher"
)

// twoServices is a rig whose commits have the services api and web.
type twoServices struct {
	*rig
	api string
}

func newTwoServices(t *testing.T) twoServices {
	return twoServices{newRig(t), testkit.FreeAddress(t)}
}

func (s twoServices) ship(api, web string) watcher.Result {
	s.t.Helper()
	s.pair(s.api, api, web)
	return s.deployedHead()
}

func (s twoServices) answers() string { return get(s.api, "/") + " " + s.answer() }

func (r *rig) tryGoingBack(request watcher.RollbackRequest) (watcher.Result, error) {
	return r.watcher.Rollback(event.WithProgress(r.t.Context(), at("build", func() { r.t.Error("a rollback has built") })), request)
}

// goBack names the services that it has switched.
func (r *rig) goBack(request watcher.RollbackRequest) string {
	r.t.Helper()
	result, err := r.tryGoingBack(request)
	testkit.Must(r.t, err)
	var names []string
	for _, release := range result.Releases {
		names = append(names, release.Service)
	}
	return strings.Join(names, " ")
}

func TestARollbackToACommitPutsEachServiceAsThatHasIt(t *testing.T) {
	t.Parallel()
	s := newTwoServices(t)
	first := s.ship("a1", "v1").Commit
	second := s.ship("a1", "v2").Commit
	undeployed := s.repo.Commit("Change no service", map[string]string{"README": "Read me"})
	s.repo.Git("tag", "v2")
	third := s.ship("a3", "v3").Commit
	for _, c := range []struct {
		request           watcher.RollbackRequest
		switched, answers string
	}{
		{watcher.RollbackRequest{Ref: third}, "", "a3 v3"},
		{watcher.RollbackRequest{Ref: second}, "api web", "a1 v2"},
		{watcher.RollbackRequest{Ref: second}, "", "a1 v2"},
		{watcher.RollbackRequest{Ref: undeployed}, "", "a1 v2"},
		{watcher.RollbackRequest{Ref: first[:7]}, "web", "a1 v1"},
		{watcher.RollbackRequest{Ref: "main", Service: "api"}, "api", "a3 v1"},
		{watcher.RollbackRequest{Ref: "v2", Except: []string{"api"}}, "web", "a3 v2"},
	} {
		before := s.status().LastRollback
		if switched := s.goBack(c.request); switched != c.switched || s.answers() != c.answers {
			t.Fatalf("%+v switched %q, and the services say %s", c.request, switched, s.answers())
		}
		// One that changes nothing must not make other senders' requests stale.
		testkit.Equal(t, s.status().LastRollback > before, c.switched != "")
	}
}

func TestARollbackToACommitWithNoKeptReleaseChangesNothing(t *testing.T) {
	t.Parallel()
	s := newTwoServices(t)
	s.ship("a1", "v1")
	s.pair(s.api, "a1", "v2 exits")
	failed := s.repo.Git("rev-parse", "HEAD")
	testkit.Equal(t, s.tryDeploy(nil) != nil, true)
	s.pair(s.api, "a1", "v3")
	skipped := s.repo.Git("rev-parse", "HEAD")
	s.ship("a4", "v4")
	for ref, says := range map[string]string{
		failed: "keeps no release of web", skipped: "keeps no release of web", strings.Repeat("a", 40): "keeps no release of api",
		"abcdef01": "names no one commit", "no-such-tag": "names no one commit",
	} {
		_, err := s.tryGoingBack(watcher.RollbackRequest{Ref: ref})
		fails(t, err, fault.NotFound, says)
	}
	for _, request := range []watcher.RollbackRequest{{Ref: "--all"}, {Ref: "main", Release: 1}, {Ref: "main", Service: "../web"}} {
		_, err := s.tryGoingBack(request)
		fails(t, err, fault.BadInput)
	}
	testkit.Equal(t, fmt.Sprint(s.answers(), " ", s.status().LastRollback), "a4 v4 0")
	testkit.Equal(t, s.goBack(watcher.RollbackRequest{Ref: skipped, Service: "api"}), "api")
}

func TestARollbackToACommitWhoseReleaseWasPruned(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	first := r.ship("v1", proven)
	for i := 2; i <= 6; i++ {
		r.ship(fmt.Sprint("v", i), proven)
	}
	_, err := r.tryGoingBack(watcher.RollbackRequest{Ref: first})
	fails(t, err, fault.NotFound, "keeps no release of web")
	contains(t, fault.From(err).Hint, "fleet deploy --ref "+first)
	testkit.Equal(t, r.answer(), "v6")
}

func TestARollbackToACommitNeedsNoRepository(t *testing.T) {
	t.Parallel()
	s := newTwoServices(t)
	first := s.ship("a1", "v1").Commit
	second := s.ship("a2", "v2").Commit
	testkit.Must(t, os.RemoveAll(s.repo.Dir))
	testkit.Equal(t, s.goBack(watcher.RollbackRequest{Ref: first}), "api web")
	testkit.Must(t, os.RemoveAll(s.file("repo")))
	testkit.Equal(t, s.goBack(watcher.RollbackRequest{Ref: second[:8]}), "api web")
	testkit.Equal(t, s.answers(), "a2 v2")
}

func TestARollbackToACommitSwitchesAllOrNone(t *testing.T) {
	t.Parallel()
	s := newTwoServices(t)
	first := s.ship("a1", "v1").Commit
	s.ship("a2", "v2")
	parts, err := filepath.Glob(s.file("checkouts/web-*/web/part"))
	testkit.Must(t, err)
	i := slices.IndexFunc(parts, func(path string) bool { return testkit.ReadFile(t, path) == "v1" })
	testkit.Equal(t, i >= 0, true)
	testkit.WriteFile(t, parts[i], "v1 exits")

	undone := false
	_, err = s.watcher.Rollback(event.WithProgress(t.Context(), at("undo api", func() { undone = true })), watcher.RollbackRequest{Ref: first})
	testkit.Equal(t, err != nil && undone, true)
	testkit.Equal(t, fmt.Sprint(s.answers(), " ", s.status().LastRollback), "a2 v2 0")
}

func TestADeploySaysHowToTakeItBack(t *testing.T) {
	t.Parallel()
	s := newTwoServices(t)
	s.repo.Commit("Ship", map[string]string{"web/part": "v1", "fleet_manifest.yaml": manifestOf(s.entry("web", s.address, proven))})
	first := s.deployedHead()
	testkit.DeepEqual(t, first.Back, []watcher.Back{{Service: "web"}})
	second := s.ship("a2", "v2")
	testkit.DeepEqual(t, second.Back, []watcher.Back{{Service: "api"}, {Service: "web", Commit: first.Commit}})
	third := s.ship("a2", "v3")
	testkit.DeepEqual(t, third.Back, []watcher.Back{{Commit: second.Commit}})
	testkit.DeepEqual(t, s.deployedHead().Back, third.Back) // It has the commit already, and would leave it for the same.

	// The third commit describes both services, though the release of api is of the second.
	fourth := s.ship("a4", "v4")
	testkit.DeepEqual(t, fourth.Back, []watcher.Back{{Commit: third.Commit}})

	// No one commit describes what is live once a single service has gone back.
	s.goBack(watcher.RollbackRequest{Ref: third.Commit, Service: "web"})
	fifth := s.ship("a5", "v5")
	testkit.DeepEqual(t, fifth.Back, []watcher.Back{{Service: "api", Commit: fourth.Commit}, {Service: "web", Commit: third.Commit}})
	for _, step := range fifth.Back {
		s.goBack(watcher.RollbackRequest{Service: step.Service, Ref: step.Commit})
	}
	testkit.Equal(t, s.answers(), "a4 v3")
}

func TestTheWayBackPassesOverAReleaseThatWasNeverProven(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	ship := func(part, health string) watcher.Result {
		r.repo.Commit("Ship", map[string]string{"web/part": part, "fleet_manifest.yaml": manifestOf(r.entry("web", r.address, health))})
		return r.deployedHead()
	}
	first := ship("v1", proven)
	ship("v2", onTrial)
	testkit.DeepEqual(t, ship("v3", onTrial).Back, []watcher.Back{{Commit: first.Commit}})
}
