package cmd_test

import (
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

func TestAFleetChangesItsCodeAndAPersonMerges(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "bwrap")
	s := newSite(t, loopback.S3(t), "WATCHER_FOLLOW", "true")
	testkit.Eventually(t, "the first release to be proven", func() bool { return s.edge.releases() == "1 proven*" })
	builder := join(t, s.remote, "builder")
	builder.set("SELF_DEV_PLANNER", "command")
	builder.set("SELF_DEV_AGENT_COMMAND", "scripted-agent write_file path=web/greeting content=changed")
	builder.set("SELF_DEV_ALLOW", changePermissions)
	builder.set("SELF_DEV_REPO_REMOTE", s.repo.Path)
	builder.set("SELF_DEV_TEST_COMMAND", "grep -q changed web/greeting")
	builder.grant(s.laptop, "selfdev")
	builder.sync()
	s.laptop.sync()

	job := s.laptop.job(0, "selfdev", "request", "--to", "builder", "--topic", "Greet", "--want", "Say changed", "--done", "It does", "--until", "1d")
	builder.work()
	s.laptop.sync()
	change := resultOf[fleet.ChangeResult](t, s.laptop.jobNow(job))
	if branches := s.repo.Git("branch", "--list", "selfdev/*"); branches != "" {
		t.Fatalf("without git:push, it pushed %s", branches)
	}
	s.laptop.fleet("selfdev", "review", job.ID, "--fetch", "-C", s.repo.Path).exits(0)
	s.edge.work()
	s.serves("one")

	s.repo.Git("merge", "--no-ff", "--no-edit", change.Branch)
	s.edge.work()
	s.serves("changed")
	testkit.Eventually(t, "the laptop to see the release proven", func() bool {
		s.laptop.sync()
		return s.laptop.releases() == "2 proven*, 1 proven"
	})
}
