package cmd_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/watcher"
)

func TestDeployOnThisMachine(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	resultOf[watcher.Validation](t, s.edge.job(0, "validate"))
	planning := s.edge.fleet("plan", "--json").exits(0)
	plan := resultOf[watcher.Plan](t, document[fleet.Job](planning))
	deploying := s.edge.fleet("deploy", "--plan", plan.Fingerprint, "--json").exits(0)
	s.serves("one")
	var steps []string
	for line := range strings.Lines(planning.stderr.String() + deploying.stderr.String()) {
		steps = append(steps, decode[event.Event](t, []byte(line)).Step)
	}
	for _, step := range []string{"fetch", "build", "start", "check", "switch"} {
		if !slices.Contains(steps, step) {
			t.Errorf("no %s among the events %v", step, steps)
		}
	}
	testkit.Eventually(t, "the release to be proven", func() bool { return s.edge.releases() == "1 proven*" })

	s.commit("two", "1h")
	s.edge.work()
	if status := s.edge.fleet("status").exits(0).stdout.String(); !strings.Contains(status, "Commits not deployed: 1") {
		t.Errorf("status: %s", status)
	}
	s.edge.job(0, "deploy", "--ref", "main")
	s.serves("two")
	s.edge.job(0, "rollback")
	s.serves("one")
	s.edge.wantReleases("2 rolled-back, 1 proven*")
	if logs := s.edge.fleet("logs", "--service", "web").exits(0).stdout.String(); !strings.Contains(logs, `web[2] saying "two"`) {
		t.Errorf("logs: %s", logs)
	}

	s.edge.shutDown()
	testkit.Must(t, os.Rename(s.repo.Path, s.repo.Path+".away"))
	testkit.Must(t, os.Rename(s.remote.Dir, s.remote.Dir+".away"))
	s.edge.fleet("sync", "--wait").exits(exitError)
	s.serves("one")
	s.edge.job(0, "service", "stop", "web")
	if state := s.edge.serviceState(); state != descriptors.ServiceStopped {
		t.Errorf("after a stop: %s", state)
	}
}

func TestSlipInTheSettingsKeepsNoServiceDown(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	s.edge.job(0, "deploy", "--ref", "main")
	for key, typo := range map[string]string{"WATCHER_BUILD_TIMEOUT": "soon", "WATCHER_BRANCH": "no..branch", "WATCHER_FOLLOW": "flase"} {
		s.edge.shutDown()
		s.edge.set(key, typo)
		s.edge.work()
		s.serves("one")
		s.edge.job(exitError, "plan")
		s.edge.fleet("services").exits(0).says("edge has a problem", "web", "running")
		s.edge.fleet("releases").exits(0).says("1 of 1")
		s.edge.set(key, "")
	}

	s.edge.shutDown()
	testkit.Must(t, os.WriteFile(s.edge.local("state", "cycle.json"), []byte(`{"format":2}`), 0o600))
	s.edge.fleet("sync", "--wait").exits(exitError)
	s.serves("one")
}

func TestFollowingGivesWayToAStopByMail(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t), "WATCHER_FOLLOW", "true")
	s.serves("one")
	s.edge.put("hold-build", "")
	s.commit("two", "1h")
	s.edge.sync()
	testkit.Eventually(t, "the build to start", func() bool { return strings.Contains(s.edge.get("builds"), "two") })
	stop := s.ask("service", "stop", "web")
	s.edge.work()
	wantJob(t, s.edge.jobNow(stop), fleet.JobSucceeded, "")
}

func TestABuildsOutputIsMailedWithoutRclonesSecretsAndNotPublished(t *testing.T) {
	t.Parallel()
	const password = "the-remotes-own-secret"
	s := newSite(t, loopback.Local(t), "RCLONE_CONFIG", "~/rclone.conf", "WATCHER_NOTIFY", "laptop")
	s.edge.put("rclone.conf", "[box]\ntype = s3\nsecret_access_key = "+password+"\n")
	s.repo.Commit("Break it", map[string]string{"web/build": fmt.Sprintf("grep secret_ %q; exit 1", filepath.Join(s.edge.home, "rclone.conf"))})
	s.edge.set("WATCHER_FOLLOW", "true")
	s.edge.work()
	var published []byte
	testkit.Must(t, filepath.WalkDir(s.remote.Dir, func(path string, _ fs.DirEntry, err error) error {
		data, _ := os.ReadFile(path) // A folder has only its name.
		published = slices.Concat(published, []byte(path), data)
		return err
	}))
	if bytes.Contains(published, []byte("secret_access_key")) || bytes.Contains(published, []byte(password)) {
		t.Errorf("the shared folder holds:\n%s", published)
	}
	news := s.laptop.sync().Status.PendingRequests
	testkit.Equal(t, len(news), 1)
	for _, told := range []*run{s.laptop.fleet("read", news[0].ID), s.edge.fleet("services")} {
		if text := told.stdout.String(); !strings.Contains(text, "secret_access_key") || strings.Contains(text, password) {
			t.Errorf("%v printed:\n%s", told.cmd.Args, text)
		}
	}
}

func TestValidateAndPlanInWords(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t), "WATCHER_SECRETS_FILE", "")
	says := func(m *machine, exit int, command, want string) string {
		t.Helper()
		said := m.fleet(strings.Fields(command)...).exits(exit).stdout.String()
		if !strings.Contains(said, want) {
			t.Errorf("%s does not say %q:\n%s", command, want, said)
		}
		return said
	}
	if said := says(s.laptop, exitError, "validate", "there is no fleet_manifest.yaml"); strings.Contains(said, "No problem") {
		t.Errorf("with no manifest:\n%s", said)
	}
	says(s.edge, exitError, "validate", "name that file as WATCHER_SECRETS_FILE")

	const services = `version: 1
services:
  db: {path: db, protected: true, process: {run: [sleep, "600"]}, health: {interval: 100ms, passes: 1}}
  web: {path: web, after: [db], process: {run: [sleep, "600"]}}
`
	commit := s.repo.Commit("Add db", map[string]string{"db/schema": "1", "fleet_manifest.yaml": services})
	says(s.edge, 0, "validate", "No problem found in commit "+commit[:12])
	says(s.edge, 0, "plan", "  db (protected): create; it has no live release\n  web: create; it has no live release\n")
	says(s.edge, 0, "plan --only web", "it comes after db, which does not run")
	s.edge.job(0, "deploy", "--ref", "main", "--only", "db")
	says(s.edge, 0, "plan --only web", "web: create; it has no live release\n")
	s.edge.job(0, "service", "stop", "db")
	says(s.edge, 0, "plan --only db", "unchanged; it is stopped, and stays so until `fleet service restart db`")
	s.repo.Commit("Migrate", map[string]string{"db/schema": "2"})
	says(s.edge, 0, "plan --only db", "update; its source changed; it is stopped, and this starts it")
}

func TestCtrlCLeavesThePreviousReleaseServing(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	s.edge.job(0, "deploy", "--ref", "main")
	s.commit("two", "1h")
	s.edge.put("hold-start", "")
	deploying := s.edge.start("deploy", "--ref", "main", "--json")
	testkit.Eventually(t, "the candidate to start", func() bool { return s.edge.has("two.pid") })
	testkit.Must(t, deploying.cmd.Process.Signal(os.Interrupt))
	wantJob(t, document[fleet.Job](deploying.wait().exits(exitError)), fleet.JobCancelled, fault.Cancelled)
	s.serves("one")
}

func TestFollowingTellsOfACommitThatIsRolledBack(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t), "WATCHER_FOLLOW", "true", "WATCHER_NOTIFY", "laptop")
	s.serves("one")
	testkit.Eventually(t, "the release to be proven", func() bool { return s.edge.releases() == "1 proven*" })
	s.commit("two", "1h")
	s.edge.work()
	s.serves("two")
	s.crash("two")
	// No cycle runs on edge: its keeper has the news sent.
	testkit.Eventually(t, "the laptop to hear", func() bool { return s.laptop.sync().Status.PendingCount > 0 })
	s.serves("one")
	s.edge.work()
	if waiting := s.laptop.sync().Status.PendingRequests; len(waiting) != 1 || !waiting[0].Verified || !strings.Contains(waiting[0].Topic, "release 2") {
		t.Errorf("waiting: %+v", waiting)
	}
	s.laptop.wantReleases("2 rolled-back, 1 proven*")
}

func TestDeployByMail(t *testing.T) {
	t.Parallel()
	deployByMail(t, newSite(t, loopback.S3(t)))
}

func deployByMail(t *testing.T, s *site) {
	plan := resultOf[watcher.Plan](t, s.learn(s.ask("plan")))
	first := s.ask("deploy", "--plan", plan.Fingerprint)
	resultOf[watcher.Result](t, s.learn(first))
	s.serves("one")
	s.later(first, "proven")
	s.laptop.wantReleases("1 proven*")

	two := s.commit("two", "1h")
	second := s.ask("deploy", "--ref", "main")
	s.commit("three", "1h")
	if result := resultOf[watcher.Result](t, s.learn(second)); result.Commit != two {
		t.Fatalf("main was %s when the letter was written, and %s was deployed", two, result.Commit)
	}
	s.laptop.wantReleases("2 probation*, 1 proven")
	s.crash("two")
	s.later(second, "rolled-back")
	s.serves("one")
	if status := s.laptop.status(); status.PendingCount != 1 || !status.SignalRaised {
		t.Errorf("only the failure should wait for a person: %+v", status.PendingRequests)
	}

	resultOf[watcher.Result](t, s.learn(s.ask("deploy", "--ref", "main")))
	s.serves("three")
	resultOf[watcher.Result](t, s.learn(s.ask("rollback", "--release", "1")))
	s.serves("one")
	logs := s.learn(s.ask("logs", "--since", "1h"))
	if resultOf[fleet.Logs](t, logs); !strings.Contains(string(logs.Result), "the token is ") {
		t.Errorf("logs: %s", logs.Result)
	}
	resultOf[descriptors.Service](t, s.learn(s.ask("service", "stop", "web")))
	offline(s.remote, func() {
		s.laptop.wantReleases("3 rolled-back, 2 rolled-back, 1 proven*")
		if state := s.laptop.serviceState(); state != descriptors.ServiceStopped {
			t.Errorf("after a stop: %s", state)
		}
	})
	s.edge.fleet(sendArgs("laptop", "Token", "It is "+serviceSecret)...).exits(exitError)
	testkit.Must(t, filepath.WalkDir(s.remote.Dir, func(path string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); strings.Contains(string(data), serviceSecret) {
			t.Errorf("%s holds the service's secret", path)
		}
		return err
	}))
}

func TestDeployByBundle(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.S3(t), "REPO_REMOTE", "bundle")
	wantJob(t, s.learn(s.ask("deploy", "--ref", "main")), fleet.JobRefused, fault.NotFound, "--bundle")
	bundle := func(want string, args ...string) fleet.Job {
		t.Helper()
		sending := s.laptop.fleet(append(args, "--bundle", "--to", "edge", "-C", s.repo.Path, "--json")...).exits(0)
		if !strings.Contains(sending.stderr.String(), "commits that edge lacks: "+want) {
			t.Fatalf("want %s commits in the bundle: %s", want, &sending.stderr)
		}
		return document[fleet.Job](sending)
	}
	s.commit("two", "1s")
	first := bundle("2", "deploy", "--ref", "main")
	s.later(first, "proven")
	s.serves("two")

	s.commit("three", "1h")
	plan := resultOf[watcher.Plan](t, s.learn(bundle("1", "plan")))
	second := s.ask("deploy", "--plan", plan.Fingerprint)
	resultOf[watcher.Result](t, s.learn(second))
	s.serves("three")
	s.crash("three")
	s.later(second, "rolled-back")
	s.serves("two")
	resultOf[watcher.Result](t, s.learn(bundle("0", "deploy", "--ref", "main~2")))
	s.serves("one")
}

func TestOnlyTheNewestIntentRuns(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	late := s.ask("deploy", "--ref", "main")
	letters, err := filepath.Glob(filepath.Join(inbox(s.remote, "edge"), "*.md"))
	testkit.Must(t, err)
	heldUp := filepath.Join(s.laptop.home, "held-up")
	testkit.Must(t, os.Rename(letters[0], heldUp))
	s.commit("two", "1h")
	older := s.ask("deploy", "--ref", "main")
	s.commit("three", "1h")
	newest := s.ask("deploy", "--ref", "main")
	invented := s.ask("deploy", "--plan", strings.Repeat("0", 24))

	s.edge.work()
	testkit.Must(t, os.Rename(heldUp, letters[0]))
	wantJob(t, s.learn(late), fleet.JobCancelled, fault.Superseded, newest.ID)
	wantJob(t, s.laptop.jobNow(older), fleet.JobCancelled, fault.Superseded, newest.ID)
	wantJob(t, s.laptop.jobNow(invented), fleet.JobRefused, fault.NotFound)
	s.serves("three")
	if builds := s.edge.get("builds"); builds != "three" {
		t.Errorf("built %q", builds)
	}
}

func TestIntentThatCrossesARollbackIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	s.edge.job(0, "deploy", "--ref", "main")
	s.commit("two", "1h")
	s.edge.job(0, "deploy", "--ref", "main")
	s.edge.job(0, "rollback", "--release", "1")
	wantJob(t, s.learn(s.ask("deploy", "--ref", "main")), fleet.JobRefused, fault.Refused, "rolled web back")
	s.serves("one")
	resultOf[watcher.Result](t, s.learn(s.ask("deploy", "--ref", "main")))
	s.serves("two")
}

func TestMailedDeployIsSettledAfterItsWorkerDies(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	s.edge.job(0, "deploy", "--ref", "main")
	s.commit("two", "1h")
	s.edge.put("hold-start", "")
	job := s.ask("deploy", "--ref", "main")
	s.edge.sync()
	testkit.Eventually(t, "the candidate to start", func() bool { return s.edge.has("two.pid") })
	s.edge.killWorker()
	wantJob(t, s.learn(job), fleet.JobFailed, fault.CutOff)
	s.serves("one")
}

func TestQuietCycleOfAWatcherStaysInBudget(t *testing.T) {
	t.Parallel()
	for kind, start := range map[string]func(testing.TB) *loopback.Remote{"s3": loopback.S3, "webdav": loopback.WebDAV} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, start(t), "WATCHER_FOLLOW", "true")
			testkit.Eventually(t, "the release to be proven and announced", func() bool {
				return s.edge.releases() == "1 proven*" && len(s.edge.children("__announce")) == 0
			})
			s.edge.work()
			s.remote.Requests()
			s.edge.work()
			if requests := s.remote.Requests(); len(requests) > 12 {
				t.Errorf("%d requests:\n%s", len(requests), strings.Join(requests, "\n"))
			}
		})
	}
}
