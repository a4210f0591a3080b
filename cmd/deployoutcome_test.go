package cmd_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/watcher"
)

// These are what scripts match on.
const (
	codeRolledBack fault.Code = "rolled_back"
	codeDegraded   fault.Code = "degraded"
)

// wantFailedLater checks every place where a machine shows a job whose release failed after the switch.
func (m *machine) wantFailedLater(job fleet.Job, code fault.Code, headline, hint string) {
	m.t.Helper()
	wantJob(m.t, m.job(exitError, "job", job.ID), fleet.JobFailed, code, "web: release", hint)
	top, _, _ := strings.Cut(m.fleet("job", job.ID).exits(exitError).stdout.String(), "\n")
	if !strings.Contains(top, job.ID+" on edge: "+headline) {
		m.t.Errorf("the job begins with %q", top)
	}
	rows := strings.Split(m.fleet("jobs").exits(0).stdout.String(), "\n")
	if !slices.ContainsFunc(rows, func(row string) bool { return strings.Contains(row, job.ID) && strings.Contains(row, headline) }) {
		m.t.Errorf("no row says %s: %q", headline, rows)
	}
	listed := document[fleet.JobList](m.fleet("jobs", "--json").exits(0)).Jobs
	i := slices.IndexFunc(listed, func(j fleet.JobSummary) bool { return j.ID == job.ID })
	wantJob(m.t, fleet.Job{Summary: listed[i]}, fleet.JobFailed, code)
	for _, send := range m.status().OutstandingSends {
		if send.ID == job.ID && send.JobState != string(fleet.JobFailed) {
			m.t.Errorf("status calls the job %s", send.JobState)
		}
	}

	text, failed := m.connect(newerProtocol, "--tools", "deploy").try("fleet_job", arguments{"id": job.ID})
	told := decode[fleet.Job](m.t, text)
	wantJob(m.t, told, fleet.JobFailed, code, hint)
	if !failed || len(decode[watcher.Result](m.t, told.Result).Releases) != 1 {
		m.t.Errorf("fleet_job gave, with isError %t: %s", failed, text)
	}
}

func (m *machine) awaitReleases(want string) {
	m.t.Helper()
	testkit.Eventually(m.t, want, func() bool { return m.releases() == want })
}

func TestMailedJobThatWasRolledBackSaysSo(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	first := s.ask("deploy", "--ref", "main")
	s.later(first, "proven")
	s.commit("two", "1h")
	for _, command := range []string{"deploy --ref main", "rollback --release 2"} {
		job := s.learn(s.ask(strings.Fields(command)...))
		wantJob(t, job, fleet.JobSucceeded, "")
		s.crash("two")
		s.later(job, "rolled-back")
		s.laptop.wantFailedLater(job, codeRolledBack, "rolled-back", "`fleet logs --service web --to edge`")
		s.edge.wantFailedLater(job, codeRolledBack, "rolled-back", "`fleet logs --service web`")
	}

	// What befalls a proven release is no longer its deploy's doing.
	s.serves("one")
	s.crash("one")
	s.later(first, "degraded")
	wantJob(t, s.laptop.job(0, "job", first.ID), fleet.JobSucceeded, "")
}

func TestLocalDeployThatWasRolledBackSaysSoWithNoCycle(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	s.edge.env = append(s.edge.env, "REPO_REMOTE="+s.repo.Path) // So no keeper has its news passed on.
	s.edge.job(0, "deploy", "--ref", "main")
	s.edge.awaitReleases("1 proven*")
	s.commit("two", "1h")
	job := s.edge.job(0, "deploy", "--ref", "main")
	s.crash("two")
	s.edge.awaitReleases("2 rolled-back, 1 proven*")
	s.edge.wantFailedLater(job, codeRolledBack, "rolled-back", "`fleet logs --service web`")
	s.edge.work()
	job = s.edge.job(exitError, "job", job.ID)
	if len(job.Later) != 1 {
		t.Errorf("after a cycle: %+v", job.Later)
	}
}

func TestDeployThatAPersonRolledBackInProbationSaysSo(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	first := s.ask("deploy", "--ref", "main")
	s.later(first, "proven")
	s.commit("two", "1h")
	second := s.learn(s.ask("deploy", "--ref", "main"))
	wantJob(t, s.learn(s.ask("rollback")), fleet.JobSucceeded, "")
	s.later(second, "rolled-back")
	s.laptop.wantFailedLater(second, codeRolledBack, "rolled-back", "on request")
	wantJob(t, s.laptop.jobNow(first), fleet.JobSucceeded, "")
	if status := s.laptop.status(); status.SignalRaised {
		t.Errorf("its own rollback is no news to the laptop: %+v", status.PendingRequests)
	}

	third := s.learn(s.ask("deploy", "--ref", "main"))
	s.edge.job(0, "rollback")
	s.later(third, "rolled-back")
	s.laptop.wantFailedLater(third, codeRolledBack, "rolled-back", "on request from edge")
	if !s.laptop.status().SignalRaised {
		t.Error("another machine's rollback raised no signal")
	}
}

func TestDeployIsDegradedUntilItsReleaseIsProven(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	// Its first check passes, and then none until it is cured.
	s.repo.Commit("Sicken", map[string]string{
		"web/check": fmt.Sprintf("cd %q && { mkdir checked || test -e cured; }", s.edge.home),
		"fleet_manifest.yaml": `version: 1
services:
  web:
    path: web
    process: {run: [sleep, "600"]}
    health: {command: [sh, check], interval: 100ms, timeout: 30s, passes: 1, start_within: 3m, probation: 1s}
`,
	})
	job := s.ask("deploy", "--ref", "main")
	s.later(job, "degraded")
	s.laptop.wantFailedLater(job, codeDegraded, "degraded", "`fleet logs --service web --to edge`")
	s.edge.put("cured", "")
	a := s.laptop.connect(newerProtocol, "--tools", "deploy")
	testkit.Eventually(t, "fleet_job to fetch the good news", func() bool {
		_, failed := a.try("fleet_job", arguments{"id": job.ID})
		return !failed
	})
	wantJob(t, s.laptop.job(0, "job", job.ID), fleet.JobSucceeded, "")
}

func TestHintsOfAMailedJobWorkOnItsSender(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	s.edge.job(0, "deploy", "--ref", "main")
	s.repo.Commit("Exit", map[string]string{"web/run": "echo 'try `fleet plan`'; exit 1"})
	exits := s.learn(s.ask("deploy", "--ref", "main"))
	wantJob(t, exits, fleet.JobFailed, fault.Failed, "try `fleet plan`", "`fleet logs --service web --to edge`")
	wantJob(t, s.edge.jobNow(exits), fleet.JobFailed, fault.Failed, "`fleet logs --service web`")
	status := s.laptop.status().PendingRequests[0]
	if letter := s.laptop.fleet("read", status.ID).exits(0).stdout.String(); strings.Contains(letter, "--service web`") {
		t.Errorf("the status reads:\n%s", letter)
	}
	hinted := strings.Fields(strings.Split(exits.Error.Hint, "`")[1])
	if logs := s.learn(s.laptop.job(0, hinted[1:]...)); !strings.Contains(string(logs.Result), "try `fleet plan`") {
		t.Errorf("the hinted command gave %+v", logs)
	}

	wantJob(t, s.learn(s.ask("rollback", "--release", "1")), fleet.JobRefused, fault.Exists, "`fleet service restart web --to edge`")
	s.edge.job(0, "service", "stop", "web")
	plan := s.learn(s.ask("plan", "--ref", "main~1"))
	if !strings.Contains(string(plan.Result), "`fleet service restart web --to edge`") {
		t.Errorf("the plan says %s", plan.Result)
	}
}

func TestRefusalInAMailedPlanIsAimedAtTheWatcher(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	manifest := strings.Replace(s.repo.Git("show", "main:fleet_manifest.yaml"), "path: web", "path: web\n    data: [db]", 1)
	s.repo.Commit("Keep data", map[string]string{"fleet_manifest.yaml": manifest, "web/db/rows": "one"})
	s.edge.job(0, "deploy", "--ref", "main")
	s.repo.Commit("Rename the service", map[string]string{"fleet_manifest.yaml": strings.Replace(manifest, "  web:", "  shop:", 1)})

	for hint, job := range map[string]fleet.Job{
		"`fleet service remove web`":           s.edge.job(0, "plan"),
		"`fleet service remove web --to edge`": s.learn(s.ask("plan", "--ref", "main")),
	} {
		if !slices.ContainsFunc(resultOf[watcher.Plan](t, job).Services, func(c watcher.Change) bool {
			return c.Refusal != nil && strings.Contains(c.Refusal.Hint, hint)
		}) {
			t.Errorf("no refusal says %s: %s", hint, job.Result)
		}
	}
}

func TestCommitThatIsNotPushedGetsAWarningAtOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	clone := gittest.New(t)
	clone.Git("remote", "add", "origin", filepath.ToSlash(s.repo.Path))
	clone.Git("pull", "--quiet", "origin", "main")
	s.repo.Git("config", "receive.denyCurrentBranch", "updateInstead")
	wantWarning := func(want bool, command string) {
		t.Helper()
		job := s.laptop.job(0, append(strings.Fields(command), "--to", "edge", "-C", clone.Path)...)
		said := strings.Join(job.Warnings, "\n")
		if warned := strings.Contains(said, "push it") && strings.Contains(said, "--bundle"); warned != want || !want && said != "" {
			t.Errorf("%s warns %q", command, said)
		}
	}
	wantWarning(false, "plan --ref HEAD")
	commit := clone.Commit("Not pushed", nil)
	for _, command := range []string{"deploy --ref HEAD", "plan --ref main", "validate --ref " + commit} {
		wantWarning(true, command)
	}
	for _, command := range []string{"plan", "plan --ref HEAD --bundle", "plan --ref HEAD~1", "plan --ref " + strings.Repeat("1", 40)} {
		wantWarning(false, command)
	}
	waiting := s.laptop.fleet("plan", "--ref", "HEAD", "--to", "edge", "-C", clone.Path, "--wait", "1s").exits(exitError)
	if first, _, _ := strings.Cut(waiting.stderr.String(), "\n"); !strings.Contains(first, "push it") {
		t.Errorf("before the wait: %s", &waiting.stderr)
	}

	clone.Git("push", "--quiet", "origin", "HEAD:refs/heads/topic")
	wantWarning(true, "plan --ref HEAD")
	clone.Git("push", "--quiet", "origin", "main")
	wantWarning(false, "plan --ref HEAD")
}
