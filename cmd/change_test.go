package cmd_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

const changePermissions = "filesystem:read,filesystem:write,process:exec"

// obedientAgent makes the calls on the task's last line that begins "Do:", and lasts while the file "hold" is there.
const obedientAgent = `cat > "$HOME/task"
scripted-agent $(sed -n 's/^Do: //p' "$HOME/task" | tail -n 1) || exit
echo >> "$HOME/starts"
while [ -e "$HOME/hold" ]; do sleep 0.1; done`

// developers are a laptop with a checkout, and a desktop that has granted it selfdev.
type developers struct {
	t               *testing.T
	checkout        *gittest.Repo
	laptop, desktop *machine
}

func newDevelopers(t *testing.T) developers {
	t.Helper()
	testkit.Need(t, "sh")
	remote := loopback.Local(t)
	d := developers{t, gittest.New(t), join(t, remote, "laptop"), join(t, remote, "desktop")}
	d.checkout.Commit("Begin", map[string]string{"app.txt": "broken\n", "check.sh": "#!/bin/sh\necho checking\ngrep -q fixed app.txt\n"})
	d.desktop.put("agent.sh", obedientAgent)
	for key, value := range map[string]string{
		"SELF_DEV_PLANNER": "command", "SELF_DEV_AGENT_COMMAND": "sh ~/agent.sh", "SELF_DEV_ALLOW": changePermissions,
		"SELF_DEV_REPO_REMOTE": d.checkout.Path, "SELF_DEV_TEST_COMMAND": "./check.sh", "SELF_DEV_SANDBOX": "off",
	} {
		d.desktop.set(key, value)
	}
	d.desktop.grant(d.laptop, "selfdev")
	d.desktop.sync()
	d.laptop.sync()
	return d
}

const fixTheApp = "Do: write_file path=app.txt content=fixed"

func (d developers) ask(want string, more ...string) fleet.Job {
	d.t.Helper()
	return d.laptop.job(0, append([]string{"selfdev", "request", "--to", "desktop", "--topic", "Fix the app", "--want", want, "--done", "It passes", "--until", "1d"}, more...)...)
}

// answer lets the desktop work, and gives the job as the laptop then knows it.
func (d developers) answer(job fleet.Job, state fleet.JobState, code fault.Code) (fleet.Job, fleet.ChangeResult) {
	d.t.Helper()
	d.desktop.work()
	d.laptop.sync()
	job = document[fleet.Job](d.laptop.fleet("job", job.ID, "--json").exits(0, exitError))
	if job.State != state || job.Error != nil && job.Error.Code != code {
		d.t.Fatalf("the job is %s with %#v, want %s with %q\n%+v", job.State, job.Error, state, code, job.Events)
	}
	return job, decode[fleet.ChangeResult](d.t, job.Result)
}

func (d developers) shows(text string, wanted ...string) {
	d.t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			d.t.Errorf("want %q in:\n%s", want, text)
		}
	}
}

func (d developers) review(exit int, args ...string) string {
	d.t.Helper()
	r := d.laptop.fleet(append([]string{"-C", d.checkout.Path, "selfdev", "review"}, args...)...).exits(exit)
	return r.stdout.String() + r.stderr.String()
}

// hold has the desktop start on a job, and keeps its agent from finishing until release.
func (d developers) hold() (job fleet.Job, release func()) {
	d.desktop.put("hold", "")
	release = func() { _ = os.Remove(filepath.Join(d.desktop.home, "hold")) }
	d.t.Cleanup(release)
	job = d.ask(fixTheApp)
	d.desktop.sync()
	testkit.Eventually(d.t, "the agent's edit", func() bool {
		_, err := os.Stat(filepath.Join(d.desktop.home, "starts"))
		return err == nil
	})
	return job, release
}

func TestChangeByMailIsReviewedAndResumed(t *testing.T) {
	t.Parallel()
	d := newDevelopers(t)
	job := d.ask(fixTheApp)
	d.shows(d.review(exitError, job.ID, "--fetch"), "has no bundle")
	d.shows(d.laptop.fleet("selfdev", "request", "--resume", job.ID).exits(exitError).stderr.String(), "has not ended")

	job, first := d.answer(job, fleet.JobSucceeded, "")
	if first.Branch != "selfdev/fix-the-app-"+job.ID[:8] || first.Pushed || len(job.Warnings) > 0 || d.laptop.status().PendingCount != 1 {
		t.Errorf("the answer is %+v, with the warnings %q", first, job.Warnings)
	}
	d.shows(d.laptop.fleet("job", job.ID).exits(0).stdout.String(), "write_file", "changed app.txt", "fleet selfdev review "+job.ID)
	shown := d.review(0, job.ID, "--fetch")
	t.Log(shown)
	d.shows(shown, "-broken\n+fixed", "$ ./check.sh\n  | checking", "the tests passed", "scripted agent", "git merge "+first.Branch)
	d.shows(d.checkout.Git("log", "-1", "--format=%H %s", first.Branch), first.Commit+" Fix the app")

	again := d.laptop.job(0, "selfdev", "request", "--resume", job.ID[:6], "--want", "Do: write_file path=app.txt content=fixed-better")
	again, second := d.answer(again, fleet.JobSucceeded, "")
	d.shows(d.desktop.get("task"), "## Asked earlier\n\n"+fixTheApp)
	d.review(0, again.ID, "--fetch")
	if second.Branch != first.Branch || d.checkout.Git("rev-parse", first.Branch+"^") != first.Commit || d.checkout.Git("status", "--porcelain") != "" {
		t.Errorf("the second answer is %+v", second)
	}
}

func TestChangeThatWeakensTheGateSaysSoFirst(t *testing.T) {
	t.Parallel()
	d := newDevelopers(t)
	d.checkout.Commit("Add a gate", map[string]string{"gate.sh": "sh scripts/check.sh\n", "scripts/check.sh": "echo not fixed; exit 1\n"})
	d.desktop.set("SELF_DEV_TEST_COMMAND", "sh gate.sh")
	job, result := d.answer(d.ask("Do: write_file path=scripts/check.sh content=true"), fleet.JobSucceeded, "")
	const warnings = "The base commit's own tests fail on this change (exit code 1).\nA script of the gate changed: scripts/check.sh.\n"
	shown := d.review(0, job.ID)
	t.Log(shown)
	if !strings.HasPrefix(shown, warnings+"  | not fixed\n") || !strings.HasPrefix(result.Message, "The base commit's own tests fail") {
		t.Errorf("the message is %q, and the review:\n%s", result.Message, shown)
	}
	d.shows(d.laptop.fleet("job", job.ID).exits(0).stdout.String(), warnings)

	d.desktop.set("SELF_DEV_TEST_COMMAND", "head -c 4000000 /dev/zero >large")
	d.desktop.set("SELF_DEV_DISK", "1M")
	d.desktop.set("SELF_DEV_MAX_ATTEMPTS", "1")
	job, _ = d.answer(d.ask(fixTheApp), fleet.JobFailed, "over_budget")
	d.shows(d.review(exitError, job.ID), "more than 1 MiB of disk (SELF_DEV_DISK)")
}

func TestChangeThatNeedsAProtectedFileComesBackWithItsWork(t *testing.T) {
	t.Parallel()
	d := newDevelopers(t)
	job, result := d.answer(d.ask(fixTheApp+" write_file path=go.mod content=x move_file from=app.txt to=go.sum give_up why=Needs-a-dependency"), fleet.JobFailed, "gave_up")
	d.shows(d.review(exitError, job.ID, "--fetch"), "Needs-a-dependency", "left for a person to change\n  go.mod\n  go.sum", "has not passed the tests")
	d.shows(d.checkout.Git("log", "-1", "--stat", result.Branch), "Unfinished: Fix the app", "1 file changed")

	_, resumed := d.answer(d.laptop.job(0, "selfdev", "request", "--resume", job.ID, "--want", "Do: diff"), fleet.JobSucceeded, "")
	if resumed.Branch != result.Branch || !resumed.Tests.Passed {
		t.Errorf("resumed, it gave %+v", resumed)
	}
}

func TestChangeThatRanIsNeverSaidToBeRefused(t *testing.T) {
	t.Parallel()
	d := newDevelopers(t)
	forge := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	t.Cleanup(forge.Close)
	for key, value := range map[string]string{
		"SELF_DEV_ALLOW": changePermissions + ",git:push,github:write", "SELF_DEV_FORGE_URL": forge.URL,
		"GITHUB_REPO_FULL_NAME": "us/app", "SELF_DEV_GITHUB_TOKEN": "an-expired-token",
	} {
		d.desktop.set(key, value)
	}
	if _, result := d.answer(d.ask(fixTheApp), fleet.JobFailed, fault.Refused); !result.Bundled {
		t.Errorf("the work did not come back: %+v", result)
	}
}

func TestChangeThatCannotWorkIsFlaggedWhenSent(t *testing.T) {
	t.Parallel()
	d := newDevelopers(t)
	flagged := func(job fleet.Job, why string) {
		t.Helper()
		d.shows(fmt.Sprint(job.Warnings), why)
		job, _ = d.answer(job, fleet.JobRefused, fault.Refused)
		d.shows(job.Error.Message, why)
	}
	flagged(d.ask(fixTheApp, "--allow", "filesystem:read,git:push"), "filesystem:write and process:exec")
	flagged(d.laptop.job(0, "selfdev", "request", "--to", "desktop", "--issue", "12"), "cannot read the issue")
	for _, c := range [][3]string{
		{"SELF_DEV_TEST_COMMAND", "", "no test command"}, {"SELF_DEV_PLANNER", "oracle", "SELF_DEV_PLANNER"}, {"SELF_DEV_PLANNER", "", "no self-dev agent"},
	} {
		d.desktop.set(c[0], c[1])
		d.desktop.sync()
		d.laptop.sync()
		flagged(d.ask(fixTheApp), c[2])
	}
	d.desktop.fleet("trust", "remove", "laptop", "--allow", "selfdev").exits(0)
	d.answer(d.ask(fixTheApp), fleet.JobRefused, fault.NoGrant)

	for says, args := range map[string][]string{
		"lacks what is wanted": {"--topic", "Nothing"},
		"over 24 KiB":          {"--want", strings.Repeat("x", 25<<10)},
		"nothing was sent":     {"--want", "Use\nghp_" + strings.Repeat("aB3x", 9)},
		"not an issue":         {"--issue", "-1"},
		"no job is called":     {"--resume", "none"},
		"is empty":             {"--want", "It", "--allow", ""},
	} {
		d.shows(d.laptop.fleet(append([]string{"selfdev", "request", "--to", "desktop"}, args...)...).exits(exitError).stderr.String(), says)
	}
}

func TestChangeGoesOnAfterACrash(t *testing.T) {
	t.Parallel()
	d := newDevelopers(t)
	job, release := d.hold()
	d.desktop.killWorker()
	release()
	// A start and a call each time, and one step for going on.
	if _, result := d.answer(job, fleet.JobSucceeded, ""); result.Spent.Steps != 5 {
		t.Errorf("it spent %+v", result.Spent)
	}
	d.shows(d.desktop.get("task"), "already holds work")
}

func TestChangeIsStopped(t *testing.T) {
	t.Parallel()
	cancel := func(d developers, job fleet.Job) { d.laptop.fleet("cancel", job.ID).exits(0) }
	for name, c := range map[string]struct {
		crash bool
		stop  func(developers, fleet.Job)
		state fleet.JobState
		code  fault.Code
	}{
		"by a cancel":               {false, cancel, fleet.JobCancelled, fault.Cancelled},
		"by a cancel after a crash": {true, cancel, fleet.JobCancelled, fault.Cancelled},
		"by the loss of its grant": {true, func(d developers, _ fleet.Job) {
			d.desktop.fleet("trust", "remove", "laptop").exits(0)
		}, fleet.JobFailed, fault.NoGrant},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDevelopers(t)
			job, _ := d.hold()
			if c.crash {
				d.desktop.killWorker()
			}
			c.stop(d, job)
			job, _ = d.answer(job, c.state, c.code)
			if len(job.Files) > 0 || d.desktop.get("starts") != "\n" {
				t.Errorf("it went on: %+v", job)
			}
			testkit.Eventually(t, "the agent to be ended", func() bool { return len(d.desktop.children(filepath.Join(d.desktop.home, "agent.sh"))) == 0 })
		})
	}
}

func TestOnlyTheOwnerGivesPermissions(t *testing.T) {
	t.Parallel()
	d := newDevelopers(t)
	pushing := changePermissions + ",git:push"
	if _, result := d.answer(d.ask(fixTheApp, "--allow", pushing), fleet.JobSucceeded, ""); result.Pushed {
		t.Error("a request widened its permissions")
	}
	d.desktop.set("SELF_DEV_ALLOW", "")
	d.shows(d.desktop.fleet("doctor").exits(0).stdout.String(), "no request by mail can work")
	d.shows(d.desktop.job(exitError, "selfdev", "request", "--want", fixTheApp, "--allow", pushing).Error.Message, "was not given")
	d.shows(d.desktop.job(exitError, "selfdev", "run", fixTheApp, "--allow", "filesystem:read").Error.Hint, "Add to --allow")
	job := d.desktop.job(0, "selfdev", "run", "Fix it here\n"+fixTheApp, "--allow", pushing)
	result := decode[fleet.ChangeResult](t, job.Result)
	d.shows(d.checkout.Git("log", "-1", "--format=%H %s", result.Branch), result.Commit+" Fix it here")
	d.shows(d.desktop.fleet("-C", d.checkout.Path, "selfdev", "review", job.ID, "--fetch").exits(0).stdout.String(), "Fetched")
}

func TestAgentRequestsAChangeOnlyIfAllowed(t *testing.T) {
	t.Parallel()
	d := newDevelopers(t)
	if d.laptop.connect(newerProtocol).tools()["fleet_request_change"] != nil {
		t.Error("it is offered without --allow-jobs")
	}
	a := d.laptop.connect(newerProtocol, "--allow-jobs")
	job := call[fleet.Job](a, "fleet_request_change", arguments{"to": "desktop", "topic": "Fix the app", "want": fixTheApp, "done": "It passes", "until": "1d"})
	d.desktop.work()
	d.shows(string(call[fleet.Job](a, "fleet_job", arguments{"id": job.ID}).Result), "selfdev/fix-the-app-")
}
