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
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/signing"
	"github.com/fleetpost/fleetpost/watcher"
)

func (s *site) wantNothingBuilt() {
	s.t.Helper()
	if s.edge.has("builds") {
		s.t.Errorf("built %q", s.edge.get("builds"))
	}
	s.edge.wantReleases("")
}

func TestInspectChangesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	s.edge.fleet("trust", "remove", "laptop").exits(0)
	s.edge.grant(s.laptop, "inspect")
	s.repo.Git("switch", "--quiet", "--create", "selfdev/issue-1")
	s.commit("unmerged", "1h")
	var jobs []fleet.Job
	for _, command := range []string{"deploy --ref main", "plan --bundle", "validate --bundle", "rollback", "service stop web"} {
		jobs = append(jobs, s.ask(strings.Fields(command)...))
	}
	wantJob(t, s.learn(s.ask("plan", "--ref", "selfdev/issue-1")), fleet.JobRefused, fault.Refused, "is not on main")
	for _, job := range jobs {
		wantJob(t, s.laptop.jobNow(job), fleet.JobRefused, fault.NoGrant, "--allow deploy")
	}
	s.wantNothingBuilt()
	resultOf[watcher.Plan](t, s.learn(s.ask("plan", "--ref", "main")))
}

func TestStalePlanIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	plan := resultOf[watcher.Plan](t, s.learn(s.ask("plan")))
	s.edge.put("secrets.env", "TOKEN=another-secret-altogether\n")
	wantJob(t, s.learn(s.ask("deploy", "--plan", plan.Fingerprint)), fleet.JobRefused, watcher.Stale, "secrets of web")
	s.edge.wantReleases("")
}

func TestBundleThatLacksItsPrerequisites(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	s.commit("two", "1h")
	job := s.ask("deploy", "--bundle")
	testkit.Must(t, os.RemoveAll(s.edge.local("watcher")))
	s.edge.set("REPO_REMOTE", "bundle")
	job = s.learn(job)
	if !job.Unsuccessful() || !strings.Contains(job.Error.Message, "bundle") {
		t.Errorf("%+v: %v", job, job.Error)
	}
	s.wantNothingBuilt()
}

func TestNamesThatLookLikeOptionsOrPaths(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	for _, command := range []string{
		"plan --ref=--upload-pack=id", "deploy --ref=../../etc", "plan --only=../web", "logs --service=/etc/passwd",
		"rollback --service=--all", "service stop ..", "service delete web", "deploy", "deploy --plan=abc --ref=main",
		"deploy --plan=5f1c9a0e", "rollback --release=-1", "logs --lines=10001", "deploy --ref=main --only=", "plan --ref=", "rollback --service=",
	} {
		run := s.laptop.fleet(append(strings.Fields(command), "--to", "edge", "--json")...).exits(exitError)
		if failure := document[fault.Document](run).Error; failure.Code != fault.BadInput || failure.Hint == "" {
			t.Errorf("%s: %+v", command, failure)
		}
	}

	// Another client may not check them.
	key, err := signing.LoadOrCreate(s.laptop.local("keys", "id_ed25519"))
	testkit.Must(t, err)
	edgeKey := document[fleet.Identity](s.edge.fleet("id", "--json").exits(0)).Fingerprint
	var jobs []fleet.Job
	for kind, args := range map[string]string{
		"plan": `{"ref":"--upload-pack=id"}`, "deploy": `{"ref":"main","only":["../web"]}`, "logs": `{"service":"../../keys"}`,
		"service": `{"verb":"remove","service":".."}`, "rollback": `{"service":"-x"}`, "validate": `{"ref":"main","off_branch":true}`,
	} {
		id := letter.NewID()
		sealed, err := letter.Sign(letter.Header{
			ID: id, Thread: id, Kind: letter.Job, From: "laptop", To: []string{"edge"}, Topic: kind, Created: time.Now(), Expires: time.Now().Add(time.Hour),
			Job: &letter.Order{Kind: kind, ToKey: edgeKey, Args: letter.Arguments{RawMessage: []byte(args)}},
		}, "", key)
		testkit.Must(t, err)
		testkit.Must(t, os.WriteFile(filepath.Join(inbox(s.remote, "edge"), id+".md"), sealed, 0o600))
		jobs = append(jobs, fleet.Job{Summary: fleet.JobSummary{ID: id}})
	}
	s.edge.work()
	for _, job := range jobs {
		job = s.edge.jobNow(job)
		if job.State != fleet.JobRefused || job.Started != nil {
			t.Errorf("%+v", job)
		}
	}
	s.wantNothingBuilt()
}

func TestBlankTargetIsNotThisMachine(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	run := s.edge.fleet("deploy", "--ref", "main", "--to", "", "--json").exits(exitError)
	if failure := document[fault.Document](run).Error; failure.Message != "--to is empty" {
		t.Errorf("%+v", failure)
	}
	s.wantNothingBuilt()
}

func TestSavingAJobUnderWayPrintsItsDocument(t *testing.T) {
	t.Parallel()
	laptop, _ := pair(t, loopback.Local(t))
	job := laptop.job(0, "run", "sign", "--to", "desktop")
	wantJob(t, laptop.job(0, "job", job.ID, "--save", "signed"), fleet.JobPending, "")
}

func TestMachineWithNoWatcherSaysSo(t *testing.T) {
	t.Parallel()
	laptop, desktop := pair(t, loopback.Local(t))
	desktop.grant(laptop, "deploy")
	job := laptop.job(0, "plan", "--to", "desktop")
	if !strings.Contains(strings.Join(job.Warnings, ""), "desktop has no deploy watcher") {
		t.Errorf("warnings: %q", job.Warnings)
	}
	desktop.work()
	laptop.sync()
	wantJob(t, laptop.jobNow(job), fleet.JobRefused, fault.Refused, "no deploy watcher", "REPO_REMOTE")
	wantJob(t, desktop.job(exitError, "rollback"), fleet.JobRefused, fault.Refused, "no deploy watcher")
	laptop.fleet("services", "--to", "desktop").exits(exitError)

	desktop.set("REPO_REMOTE", "bundle")
	desktop.set("WATCHER_FOLLOW", "sometimes")
	laptop.send("desktop", "Lunch", "At noon")
	if status := desktop.sync().Status; status.PendingCount != 1 || !strings.Contains(status.Deployed.Watchers[0].Problem, "WATCHER_FOLLOW") {
		t.Errorf("with a typo in the watcher's settings: %+v", status)
	}
}

func TestValidateAWorkingCopyWithNoSettings(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "laptop")
	m.put("fleet_manifest.yaml", "version: 1\nservices:\n  web:\n    runtime: {run: [web]}\n    strategy: canary\n")
	wantJob(t, m.job(exitError, "validate"), fleet.JobFailed, fault.BadInput, "line 4", "line 5")
	m.put("fleet_manifest.yaml", "version: 1\nservices:\n  web:\n    process: {run: [web]}\n")
	if got := resultOf[watcher.Validation](t, m.job(0, "validate")); len(got.Services) != 1 {
		t.Errorf("%+v", got)
	}
}
