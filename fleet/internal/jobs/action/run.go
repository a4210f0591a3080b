package action

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors/actionfile"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/internal/userpath"
)

// invocation is one use of an action.
type invocation struct {
	// Args are as [descriptors.Action.Choose] gave them.
	Args map[string]string
	// In holds the attachments, Out takes the files to send back, and Work is the working directory.
	In, Out, Work string
	From, JobID   string
	// Mark finds the run's processes after a crash: see [proc.KillMarked].
	Mark    string
	Secrets []string
	// Followers gets the output as it comes.
	Followers io.Writer
}

// inherited is what a program needs to find its tools and its owner's files. Everything
// else stays behind, so no credential of Fleetpost's can come along under any name.
func inherited() []string {
	return proc.Inherit(
		"PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR",
		"XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR",
		"SystemRoot", "SystemDrive", "windir", "ComSpec", "PATHEXT", "TEMP", "TMP", "USERNAME", "USERPROFILE",
		"APPDATA", "LOCALAPPDATA", "ProgramData", "ProgramFiles", "ProgramFiles(x86)", "PSModulePath",
	)
}

// secrets are those in the action's env and command.
func (a definition) secrets() (values []string) {
	for name, value := range a.Env {
		values = append(values, secrets.InSetting(name, value)...)
	}
	for _, word := range a.Command {
		values = append(values, secrets.InSetting("", word)...)
	}
	return values
}

// run runs the command until it exits, times out or ctx ends, and leaves no process of it behind.
func (a definition) run(ctx context.Context, run invocation) (jobs.CommandResult, error) {
	output := jobs.NewCapture(run.Followers, slices.Concat(run.Secrets, a.secrets()))
	cmd := exec.Command(a.program(), a.Command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = run.Work, output, output
	cmd.Env = append(inherited(), "FLEET_IN="+run.In, "FLEET_OUT="+run.Out, "FLEET_FROM="+run.From, "FLEET_JOB="+run.JobID)
	cmd.Env = append(cmd.Env, actionfile.Environment(a.Env, run.Args)...)

	timedOut := fault.New(fault.TimedOut, "the action %s was ended after its timeout of %s", a.Name, a.Timeout).Fix("Its owner can raise the timeout in ACTIONS_FILE.")
	ctx, cancel := context.WithTimeoutCause(ctx, a.Timeout, timedOut)
	defer cancel()
	err := proc.Run(ctx, cmd, run.Mark)
	result := output.Finish(cmd.ProcessState.ExitCode())
	result.TimedOut = errors.Is(err, timedOut)
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		return result, fault.New(fault.Failed, "the action %s failed: %w", a.Name, err).Fix("Its output is in the result.")
	}
	if err != nil && cmd.Process == nil && ctx.Err() == nil {
		failure := fault.New(fault.Failed, "the action %s could not start: %w", a.Name, err)
		if errors.Is(err, exec.ErrNotFound) {
			return result, failure.Fix("Its owner must correct its command, or the PATH that the timer recorded.")
		}
		return result, failure.Fix("Its owner must correct that. `fleet doctor` there checks each action.")
	}
	return result, err
}

// program never resolves against the working directory or the attachments, which are the requester's.
func (a definition) program() string {
	name := a.Command[0]
	if strings.ContainsAny(name, "/"+string(os.PathSeparator)) {
		return userpath.Absolute(name, a.dir)
	}
	if _, err := exec.LookPath(name); err != nil {
		if beside, err := exec.LookPath(filepath.Join(a.dir, name)); err == nil {
			return beside
		}
	}
	return name
}

// checkProgram fails if a run could not start its program.
func (a definition) checkProgram() error {
	path, err := exec.LookPath(a.program())
	if filepath.IsAbs(a.program()) {
		path = a.program()
	}
	if err := proc.CheckScript(path); err != nil {
		return err
	}
	return err
}
