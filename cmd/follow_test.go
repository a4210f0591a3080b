package cmd_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

// followScript lasts while the file "hold" is there.
const followScript = `echo "$FLEET_JOB" >> "$HOME/runs"
printf 'first \033[2J\007\n'
while [ -e "$HOME/hold" ]; do sleep 0.1; done
echo last`

const followFirst, followAll = "first \ufffd[2J\ufffd\n", followFirst + "last\n"

// followTalker defines the action "talk", with more keys in its entry, and holds up its runs.
func followTalker(m *machine, top, more string) {
	m.t.Helper()
	testkit.Need(m.t, "sh")
	m.put("actions.yaml", fmt.Sprintf("version: 1\n%s\nactions:\n  talk: {command: [sh, -c, %q], %s}\n", top, followScript, more))
	m.set("ACTIONS_FILE", "~/actions.yaml")
	m.put("hold", "")
	m.t.Cleanup(func() {
		followRelease(m)
		m.shutDown()
	})
}

func followRelease(m *machine) { testkit.Must(m.t, os.RemoveAll(filepath.Join(m.home, "hold"))) }

// followPair is a laptop, and a desktop that has granted it "talk".
func followPair(t *testing.T, remote *loopback.Remote, top, more string) (laptop, desktop *machine) {
	t.Helper()
	laptop, desktop = join(t, remote, "laptop"), join(t, remote, "desktop")
	followTalker(desktop, top, more)
	desktop.grant(laptop, "action:talk")
	desktop.sync()
	laptop.sync()
	return laptop, desktop
}

// followedRun is a run whose stdout can be read while it lasts.
type followedRun struct {
	*run
	m *machine
}

func followStart(m *machine, args ...string) followedRun {
	m.t.Helper()
	stdout, err := os.Create(filepath.Join(m.home, "stdout"))
	testkit.Must(m.t, err)
	defer stdout.Close()
	r := &run{t: m.t, cmd: m.command("fleet", args...)}
	r.cmd.Stdout, r.cmd.Stderr = stdout, &r.stderr
	testkit.Must(m.t, r.cmd.Start())
	return followedRun{r, m}
}

func (r followedRun) printed() string { return r.m.get("stdout") }

// begins runs the targets' cycles until the first line is shown.
func (r followedRun) begins(targets ...*machine) followedRun {
	r.t.Helper()
	for _, target := range targets {
		testkit.Eventually(r.t, "the job to arrive", func() bool { return strings.Contains(target.sync().Log, "(run talk)") })
	}
	testkit.Eventually(r.t, "the first line", func() bool { return strings.Contains(r.printed(), followFirst) })
	return r
}

func (r followedRun) interrupt() {
	r.t.Helper()
	testkit.Must(r.t, r.cmd.Process.Signal(os.Interrupt))
	r.wait()
}

func followNeedsSignals(t *testing.T) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no signals to send")
	}
}

func TestFollowPrintsTheOutputOnceAndLittleElse(t *testing.T) {
	t.Parallel()
	laptop, desktop := followPair(t, loopback.S3(t), "", "")
	r := followStart(laptop, "run", "talk", "--to", "desktop", "--follow").begins(desktop)
	followRelease(desktop)
	r.wait().exits(0)
	testkit.Equal(t, r.printed(), followAll)
	if !regexp.MustCompile(`^(Job \w+ is \w+\..*\n|running talk\n)*Job \w+ on desktop: succeeded \(run talk\)\n$`).Match(r.stderr.Bytes()) {
		t.Errorf("stderr has:\n%s", &r.stderr)
	}
	testkit.Equal(t, laptop.fleet("job", laptop.lastJob().ID, "--follow").exits(0).stdout.String(), followAll)
}

func TestFollowWithJSONKeepsStdoutForTheDocument(t *testing.T) {
	t.Parallel()
	desktop := join(t, loopback.Local(t), "desktop")
	followTalker(desktop, "", "")
	r, says := desktop.follow("run", "talk", "--follow", "--json")
	says(`"step":"output"`)
	followRelease(desktop)
	says(`"message":"last\n"`)
	const raw = "first \x1b[2J\a\nlast\n"
	testkit.Equal(t, resultOf[fleet.ActionResult](t, document[fleet.Job](r.wait().exits(0))).Output, raw)
	var output string
	for line := range strings.Lines(r.stderr.String()) {
		if e := decode[event.Event](t, []byte(line)); e.Step == "output" {
			output += e.Message
		}
	}
	testkit.Equal(t, output, raw)
}

func TestFollowInterrupted(t *testing.T) {
	t.Parallel()
	followNeedsSignals(t)
	laptop, desktop := followPair(t, loopback.Local(t), "", "")

	here := followStart(desktop, "run", "talk", "--follow").begins()
	here.interrupt()
	testkit.Equal(t, here.printed(), followFirst)
	wantJob(t, desktop.lastJob(), fleet.JobCancelled, fault.Cancelled)

	sent := followStart(laptop, "run", "talk", "--to", "desktop", "--follow").begins(desktop)
	job := laptop.lastJob()
	onTarget := followStart(desktop, "job", job.ID, "--follow").begins()
	onTarget.interrupt()
	testkit.Equal(t, desktop.jobNow(job).CancelAsked, false)

	sent.interrupt()
	testkit.Equal(t, sent.printed(), followFirst)
	desktop.work()
	wantJob(t, desktop.jobNow(job), fleet.JobCancelled, fault.Cancelled)
}

func TestFollowEndsWithItsWaitAndCancelsNothing(t *testing.T) {
	t.Parallel()
	laptop, desktop := followPair(t, loopback.Local(t), "", "")
	laptop.fleet("run", "talk", "--to", "desktop", "--follow", "--wait", "1s").exits(exitError).says("The wait ended before the job did")
	r := followStart(laptop, "job", laptop.lastJob().ID, "--follow", "--wait", "1h").begins(desktop)
	followRelease(desktop)
	r.wait().exits(0)
	testkit.Equal(t, r.printed(), followAll)
}

func TestFollowOfAJobThatIsCutOff(t *testing.T) {
	t.Parallel()
	laptop, desktop := followPair(t, loopback.Local(t), "", "")
	r := followStart(laptop, "run", "talk", "--to", "desktop", "--follow").begins(desktop)
	desktop.killWorker()
	desktop.work()
	r.wait().exits(exitError).says("cut off")
	testkit.Equal(t, r.printed(), followFirst)
}

func TestFollowWithTheFirstRelease(t *testing.T) {
	t.Parallel()
	remote := loopback.Local(t)
	laptop, desktop := followPair(t, remote, "", "")
	older := newMachine(t, "older")
	older.bin = buildFirstRelease(t)
	older.init(remote)
	followTalker(older, "", "")
	followRelease(older)
	older.grant(laptop, "action:talk")
	older.sync()
	laptop.sync()

	laptop.fleet("run", "talk", "--to", "older", "--follow").exits(exitError).says("older runs an older release", "Upgrade Fleetpost on older")
	r := followStart(laptop, "run", "talk", "--to", "desktop,older", "--follow").begins(desktop)
	followRelease(desktop)
	desktop.work()
	testkit.Eventually(t, "the older machine to run it", func() bool { older.work(); return older.has("runs") })
	laptop.sync()
	r.wait().exits(0).says("The output of older comes only at the end")
	for _, want := range []string{"desktop | " + followFirst, "desktop | last\n", "  | last\n"} {
		testkit.Equal(t, strings.Count(r.printed(), want), 1)
	}
	wantWaiting(t, older.status())
}

func TestParallelJobsOfAKilledWorkerAreCutOff(t *testing.T) {
	t.Parallel()
	remote := loopback.Local(t)
	laptop, desktop := followPair(t, remote, "parallel: 2", "")
	var jobs []fleet.Job
	for range 3 {
		jobs = append(jobs, laptop.job(0, "run", "talk", "--to", "desktop"))
	}
	desktop.sync()
	isBusy := func() bool {
		_, err := os.Stat(shared(remote, ".pulse", "desktop.busy-actions"))
		return err == nil
	}
	testkit.Eventually(t, "two jobs and the flag", func() bool { return desktop.runsOf(jobs[0])+desktop.runsOf(jobs[1]) == 2 && isBusy() })
	desktop.killWorker()
	testkit.Equal(t, isBusy(), true)
	testkit.Equal(t, desktop.runsOf(jobs[2]), 0)

	desktop.sync()
	testkit.Eventually(t, "the third job", func() bool { return desktop.runsOf(jobs[2]) == 1 })
	testkit.Eventually(t, "the flag to go, with a slot free", func() bool { return !isBusy() })
	followRelease(desktop)
	desktop.work()
	laptop.sync()
	for i, job := range jobs {
		testkit.Equal(t, desktop.runsOf(job), 1)
		if i < 2 {
			wantJob(t, laptop.jobNow(job), fleet.JobFailed, fault.CutOff)
		}
	}
	wantJob(t, laptop.jobNow(jobs[2]), fleet.JobSucceeded, "")
}

func TestScheduledRunThatAShutdownStopsHasFailed(t *testing.T) {
	t.Parallel()
	followNeedsSignals(t)
	laptop, desktop := followPair(t, loopback.Local(t), "", `schedule: "@every 1h", notify: laptop`)
	state := desktop.local("state", "schedule.json")
	since := fmt.Sprintf(`"since":%q`, time.Now().Add(-2*time.Hour).Format(time.RFC3339))
	testkit.WriteFile(t, state, regexp.MustCompile(`"since":"[^"]*"`).ReplaceAllString(testkit.ReadFile(t, state), since))
	desktop.sync()
	testkit.Eventually(t, "the run", func() bool { return desktop.has("runs") })
	desktop.shutDown()

	desktop.work()
	job := desktop.lastJob()
	wantJob(t, job, fleet.JobFailed, fault.CutOff)
	testkit.Equal(t, desktop.runsOf(job), 1)
	testkit.Equal(t, laptop.sync().Status.PendingCount, 1)
}
