package fleet_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/finding"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

func TestActionByMail(t *testing.T) {
	t.Parallel()
	loopback.Each(t, func(t *testing.T, on *loopback.Remote) {
		w := newWorkshop(newRig(t, on), `echo "$FLEET_ARG_CHANNEL for $FLEET_FROM"; echo aside >&2; tr a-z A-Z < "$FLEET_IN/in.txt" > "$FLEET_OUT/out.txt"`)
		testkit.WriteFile(t, w.path("in.txt"), "shout")
		job := w.ask(func(r *fleet.ActionRequest) {
			r.Args, r.Attach = map[string]string{"channel": "beta"}, []string{w.path("in.txt")}
		})
		equal(t, "state", job.State, fleet.JobPending)
		holds(t, "warnings", job.Warnings)

		job = succeeded(t, w.outcome(job.ID))
		equal(t, "result", resultOf[fleet.ActionResult](t, job), fleet.ActionResult{Output: "beta for laptop\naside\n"})
		saved, err := w.laptop.Jobs.Save(t.Context(), job.ID, t.TempDir())
		testkit.Must(t, err)
		equal(t, "the file that it made", testkit.ReadFile(t, saved[0]), "SHOUT")
		for _, m := range []*machine{w.laptop, w.desktop} {
			m.work()
			holds(t, "left in the inbox of "+m.name, w.files(m.name+"/inbox"))
			equal(t, "signal raised on "+m.name, exists(m.local("SIGNAL.md")), false)
		}
		equal(t, "runs", w.runs(), 1)
		equal(t, "statuses", len(w.statusesFor("laptop")), 1)
		equal(t, "answers to the status", len(w.statusesFor("desktop")), 0)
	})
}

func TestActionsAreListedInCapabilities(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	for _, m := range []*machine{w.laptop, w.desktop} {
		page, err := m.CapabilitiesOf("desktop", fleet.Page{})
		testkit.Must(t, err)
		mentions(t, *page.Capabilities, "Does the work", "fleet run work [--arg channel=<stable|beta>]")
		equal(t, "shows the command", strings.Contains(*page.Capabilities, "work.sh"), false)
	}
}

func TestActionOnThisMachineNeedsNoGrant(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), `ls -A; cp "$FLEET_IN/in.txt" "$FLEET_OUT"; touch litter`)
	testkit.WriteFile(t, w.path("in.txt"), "text")
	for range 2 {
		job, err := w.desktop.Actions.Run(t.Context(), fleet.ActionRequest{Action: "work", Attach: []string{w.path("in.txt")}})
		testkit.Must(t, err)
		equal(t, "found in its folder", resultOf[fleet.ActionResult](t, succeeded(t, job)).Output, "")
		saved, err := w.desktop.Jobs.Save(t.Context(), job.ID, t.TempDir())
		testkit.Must(t, err)
		equal(t, "the file that it made", testkit.ReadFile(t, saved[0]), "text")
	}
}

func TestFailedActionRaisesTheSignalWithItsOutput(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), `echo first; seq 200000; echo last; exit 3`)
	job := w.outcome(w.ask().ID)
	ended(t, job, fleet.JobFailed, fault.Failed, "exit status 3")
	result := resultOf[fleet.ActionResult](t, job)
	equal(t, "exit code", result.ExitCode, 3)
	mentions(t, result.Output, "first\n", "bytes left out", "last\n")
	equal(t, "output is bounded", len(result.Output) < 70_000, true)
	mentions(t, testkit.ReadFile(t, w.laptop.local("SIGNAL.md")), "failed: run work")
}

func alive(t *testing.T, pidFile string) bool {
	t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(testkit.ReadFile(t, pidFile)))
	testkit.Must(t, err)
	status, err := (&process.Process{Pid: int32(pid)}).Status()
	return err == nil && status[0] != process.Zombie
}

func TestTimeoutEndsTheWholeProcessTree(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), `
(set -m; sleep 600 & echo $! > "$DIR/orphan")
sleep 600 & echo $! > "$DIR/child"
wait`, "timeout: 3s")
	job := w.outcome(w.ask().ID)
	ended(t, job, fleet.JobFailed, fault.TimedOut, "3s")
	equal(t, "timed out", resultOf[fleet.ActionResult](t, job).TimedOut, true)
	testkit.Eventually(t, "its processes to end", func() bool { return !alive(t, w.path("child")) && !alive(t, w.path("orphan")) })
}

func TestActionGetsNoCredentialAndSendsNone(t *testing.T) {
	const token = "a-token-of-this-machine"
	t.Setenv("WATCHER_GITHUB_TOKEN", token)
	t.Setenv("AWS_SECRET_ACCESS_KEY", "inherited-by-nobody")
	w := newWorkshop(localRig(t), `env; cat "$DIR/found"; cd "$FLEET_OUT"; cp "$DIR/found" leak; mkdir fine
touch "$(cat "$DIR/found")" "fine/$(cat "$DIR/found")"; cp leak fine; chmod 555 fine
seq 300000 | cat - leak > long; tar cf binary leak`)
	testkit.WriteFile(t, w.path("found"), "it is "+token)
	job := succeeded(t, w.outcome(w.ask().ID))
	output := resultOf[fleet.ActionResult](t, job).Output
	mentions(t, output, "FLEET_IN=", "it is ")
	for _, hidden := range []string{token, "WATCHER_", "AWS_", "RCLONE_"} {
		equal(t, "the output has "+hidden, strings.Contains(output, hidden), false)
	}
	holds(t, "files", job.Files, "fine")
	mentions(t, strings.Join(job.Warnings, "\n"), `"leak" was not sent back`, `"fine/leak" was not`, `"long" was not`, `"binary" was not`,
		`"it is [masked]" was not sent back: its name holds`)
	w.nowhere(token)
}

func TestFilesThatCannotGoBackStayOnTheMachine(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), `cd "$FLEET_OUT"; for i in $(seq 101); do echo "result $i" > $i; done`)
	job := succeeded(t, w.outcome(w.ask().ID))
	_, where, _ := strings.Cut(strings.Join(job.Warnings, "\n"), "They stay on desktop, in ")
	where, _, _ = strings.Cut(where, ". Many")
	equal(t, "the last file", testkit.ReadFile(t, filepath.Join(where, "101")), "result 101\n")
}

func TestReadOnlyFoldersOfARunAreClearedAway(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), `pwd; mkdir cache; touch cache/file; chmod 555 cache`)
	job := succeeded(t, w.outcome(w.ask().ID))
	equal(t, "its folder is left", exists(strings.TrimSpace(resultOf[fleet.ActionResult](t, job).Output)), false)
}

func TestLinksInTheOutputSendNothingFromOutside(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"to a file":             `ln -s "$DIR/private/file" "$FLEET_OUT/link"`,
		"to a folder":           `ln -s "$DIR/private" "$FLEET_OUT/link"`,
		"inside a folder":       `mkdir "$FLEET_OUT/folder"; ln -s "$DIR/private/file" "$FLEET_OUT/folder/link"`,
		"hard":                  `ln "$DIR/private/file" "$FLEET_OUT/link"`,
		"in place of it":        `rmdir "$FLEET_OUT"; ln -s "$DIR/private" "$FLEET_OUT"`,
		"a pipe, not waited on": `mkfifo "$FLEET_OUT/pipe"`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorkshop(localRig(t), script)
			testkit.WriteFile(t, w.path("private/file"), "for this machine alone")
			job := succeeded(t, w.outcome(w.ask().ID))
			mentions(t, strings.Join(job.Warnings, "\n"), "sent back")
			w.nowhere("for this machine alone")
			equal(t, "the linked file", testkit.ReadFile(t, w.path("private/file")), "for this machine alone")
		})
	}
}

func TestArgumentsAreMatchedWhole(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	for _, args := range []map[string]string{
		{"colour": "red"}, {"channel": "stable\nbeta"}, {"channel": "stable\n"}, {"channel": "unstable"}, {"channel": "beta; touch x"},
		{"note": "$(touch x)"}, {"note": "`id`"}, {"note": strings.Repeat("a", 9000)}, {"CHANNEL": "beta"},
	} {
		job := w.ask(func(r *fleet.ActionRequest) { r.Args = args })
		mentions(t, strings.Join(job.Warnings, "\n"), "it cannot do this job")
		ended(t, w.outcome(job.ID), fleet.JobRefused, fault.Refused, "argument", "fleet run work")

		job, err := w.desktop.Actions.Run(t.Context(), fleet.ActionRequest{Action: "work", Args: args})
		testkit.Must(t, err)
		ended(t, job, fleet.JobRefused, fault.Refused, "argument")
	}
	equal(t, "runs", w.runs(), 0)
}

func TestBadActionsFileIsReportedAndStopsNoMail(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "", "comand: [typo]")
	w.laptop.send("desktop", "Lunch")
	job := w.ask()
	ended(t, w.outcome(job.ID), fleet.JobRefused, fault.Refused, "ACTIONS_FILE")
	mentions(t, strings.Join(w.desktop.status().Warnings, "\n"), "line 8", "unknown key comand")
	equal(t, "waiting", w.desktop.status().PendingCount, 1)
	_, err := w.desktop.Actions.Run(t.Context(), fleet.ActionRequest{Action: "work"})
	refused(t, err, fault.BadSettings, "line 8", "unknown key comand")
}

func TestServicesSecretsStayHomeDespiteASlipInTheWatchersSettings(t *testing.T) {
	t.Parallel()
	laptop, _ := localRig(t).pair()
	file := filepath.Join(t.TempDir(), "secrets.env")
	testkit.WriteFile(t, file, "TOKEN=correct-horse-battery\n")
	laptop.configure("REPO_REMOTE=bundle", "WATCHER_FOLLOW=sometimes", "WATCHER_SECRETS_FILE='"+file+"'")
	_, err := laptop.Mail.Send(t.Context(), request("desktop", "correct-horse-battery"))
	refused(t, err, fault.HoldsSecret)
}

func TestAScriptThatCannotStartIsToldWhy(t *testing.T) {
	t.Parallel()
	if runtime.GOOS == "windows" {
		t.Skip("Windows runs no script by its first line")
	}
	w := newWorkshop(localRig(t), "")
	testkit.WriteFile(t, w.path("actions.yaml"), "version: 1\nactions:\n  work:\n    description: Work\n    command: [./work.sh]\n")
	for cause, script := range map[string]string{
		"CRLF": "#!/bin/sh\r\n", "byte order mark": "\ufeff#!/bin/sh\n", "not installed": "#!/no/shell -e\n", "chmod +x": "#!/bin/sh\n",
	} {
		testkit.WriteFile(t, w.path("work.sh"), script)
		testkit.Must(t, os.Chmod(w.path("work.sh"), 0o700))
		if cause == "chmod +x" {
			testkit.Must(t, os.Chmod(w.path("work.sh"), 0o600))
		}
		job, err := w.desktop.Actions.Run(t.Context(), fleet.ActionRequest{Action: "work"})
		testkit.Must(t, err)
		ended(t, job, fleet.JobFailed, fault.Failed, cause)
		w.desktop.doctor().finds(finding.Warning, "actions", cause)
	}
}
