package cmd_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

// teamSite is two watchers that reach no git server, and a laptop with a checkout.
type teamSite struct {
	*team
	repo *gittest.Repo
}

func newTeamSite(t *testing.T) teamSite {
	s := teamSite{newTeam(t, loopback.Local(t)), gittest.New(t)}
	for _, name := range []string{"edge-1", "edge-2"} {
		m := newMachine(t, name)
		t.Cleanup(m.shutDown)
		m.env = append(m.env, "REPO_REMOTE=bundle", "WATCHER_FOLLOW=false")
		s.enlist(m, "deploy").work()
	}
	join(t, s.remote, "edge-idle")
	return s
}

// commit makes a release of a service that listens nowhere, so that both watchers can run it on one computer.
func (s teamSite) commit(greeting string) {
	s.repo.Commit("Say "+greeting, map[string]string{
		"worker/run": fmt.Sprintf("echo %s; exec sleep 3600", greeting),
		"fleet_manifest.yaml": `version: 1
services:
  worker:
    path: worker
    process: {run: [sh, run]}
    health: {command: ["true"], interval: 100ms, timeout: 30s, passes: 1, start_within: 3m, probation: 100ms}
`,
	})
}

func (s teamSite) ask(args ...string) fleet.Job {
	s.t.Helper()
	group := s.laptop.job(0, append(args, "--to", "edge-*", "-C", s.repo.Path)...)
	testkit.DeepEqual(s.t, []int{len(group.Jobs), len(group.LeftOut)}, []int{2, 1})
	return group
}

// do sends a job to both, which must succeed, and gives what `fleet job` prints of it.
func (s teamSite) do(args ...string) *run {
	s.t.Helper()
	group := s.collect(s.ask(args...), s.members...)
	for _, job := range group.Jobs {
		wantJob(s.t, job, fleet.JobSucceeded, "")
	}
	return s.laptop.fleet("job", group.ID).exits(0)
}

func (s teamSite) awaitProven() {
	s.t.Helper()
	for _, m := range s.members {
		testkit.Eventually(s.t, "the release on "+m.name+" to be proven", func() bool { return strings.Contains(m.releases(), "proven*") })
	}
}

func TestAGroupOfEachJobForWatchers(t *testing.T) {
	t.Parallel()
	s := newTeamSite(t)
	const folded = "Output 1, of edge-1, edge-2:\n"
	s.commit("one")
	s.laptop.fleet("deploy", "--to", "edge-*", "--plan", "5f1c9a0e77b2d4c8a3e6f019").exits(exitError).says("a plan is that of one machine")
	s.laptop.fleet("rollback", "--to", "edge-*", "--release", "1").exits(exitError).says("each machine numbers its releases")
	for _, args := range [][]string{{"validate"}, {"plan"}, {"deploy", "--bundle"}, {"rollback"}, {"service", "stop", "worker"}, {"logs"}} {
		s.laptop.fleet(append(args, "--to", "edge-*", "--dry-run", "-C", s.repo.Path)...).exits(0).says("  edge-1\n  edge-2\n", "Left out edge-idle", "Nothing was sent.")
	}
	s.laptop.fleet("jobs").exits(0).says("Jobs: 0.")

	s.do("validate", "--bundle").says(folded)
	folders, _ := filepath.Glob(shared(s.remote, "laptop", "parcels", "*"))
	testkit.Equal(t, len(folders), 1)
	s.do("plan", "--bundle").says("worker: create", "Apply it with")
	s.do("deploy", "--bundle").says(folded + "worker: release 1 went live")
	s.awaitProven()
	s.commit("two")
	s.do("deploy", "--bundle").says(folded + "worker: release 2 went live")
	s.awaitProven()
	testkit.Eventually(t, "the services' output", func() bool { return strings.Count(s.do("logs").stdout.String(), "worker[2] two\n") == 2 })

	// The laptop knows of the first one's rollback, but not of the second one's.
	s.commit("three")
	s.members[0].fleet("rollback").exits(0)
	s.members[0].work()
	group := s.ask("deploy", "--bundle")
	s.members[1].fleet("rollback").exits(0)
	group = s.collect(group, s.members...)
	wantJob(t, group.Jobs[0], fleet.JobSucceeded, "")
	testkit.Equal(t, group.Jobs[1].State, fleet.JobRefused)

	s.do("deploy", "--bundle")
	s.awaitProven()
	s.do("rollback").says("went live")
	s.do("service", "stop", "worker").says("worker: ")
	for _, m := range s.members {
		testkit.Equal(t, string(m.serviceState()), "stopped")
	}
}

func TestAGroupOfSelfDevJobs(t *testing.T) {
	t.Parallel()
	g, checkout := newTeam(t, loopback.Local(t)), gittest.New(t)
	checkout.Commit("Begin", map[string]string{"app.txt": "broken\n", "check.sh": "#!/bin/sh\ngrep -q fixed app.txt\n"})
	for _, name := range []string{"dev-1", "dev-2"} {
		m := newMachine(t, name)
		m.put("agent.sh", obedientAgent)
		m.env = append(m.env, "SELF_DEV_PLANNER=command", "SELF_DEV_AGENT_COMMAND=sh ~/agent.sh", "SELF_DEV_ALLOW="+changePermissions,
			"SELF_DEV_REPO_REMOTE="+checkout.Path, "SELF_DEV_TEST_COMMAND=./check.sh", "SELF_DEV_SANDBOX=off")
		g.enlist(m, "selfdev").sync()
	}
	join(t, g.remote, "dev-idle")
	request := []string{"selfdev", "request", "--to", "dev-*", "--topic", "Fix the app", "--want", fixTheApp, "--done", "It passes", "--until", "1d"}
	g.laptop.fleet(append(request, "--dry-run")...).exits(0).says("  dev-1\n  dev-2\n", "dev-idle has no self-dev agent")

	group := g.collect(g.laptop.job(0, request...), g.members...)
	wantJob(t, group, fleet.JobSucceeded, "")
	testkit.Equal(t, g.laptop.status().PendingCount, 1)
	g.laptop.fleet("job", group.ID).exits(0).says("fleet selfdev review "+group.Jobs[0].ID, "fleet selfdev review "+group.Jobs[1].ID)
	refusal := document[fault.Document](g.laptop.fleet("selfdev", "review", group.ID, "--json").exits(exitError)).Error
	testkit.Equal(t, refusal.Message, group.ID+" is a group")
}
