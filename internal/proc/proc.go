// Package proc runs programs so that they end whole, or outlive their parent.
package proc

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

const (
	runVariable = "FLEETPOST_RUN"
	// InstanceVariable marks the processes of a service, as [Run] marks those of a command.
	InstanceVariable = "FLEETPOST_INSTANCE"
	// pipeWait is how long output is still read after a program has exited.
	pipeWait = time.Second
)

// Run runs cmd, and ends its whole process tree when it exits or ctx ends. It then returns ctx's cause.
// Only what the tree started with [Detach] lives on.
//
// A mark, if given, goes into the tree's environment. That finds processes which left
// their parents and their group, and lets [KillMarked] clear up after a crash.
func Run(ctx context.Context, cmd *exec.Cmd, mark string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if mark != "" {
		cmd.Env = append(cmd.Environ(), runVariable+"="+mark)
		defer KillMarked(mark)
	}
	cmd.WaitDelay = pipeWait
	killGroup, err := startGroup(cmd)
	if err != nil {
		return WhyNotStarted(cmd, err)
	}
	defer killGroup()
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case err := <-exited:
		if errors.Is(err, exec.ErrWaitDelay) {
			return nil // It succeeded, and left behind a process that is about to be ended.
		}
		return err
	case <-ctx.Done():
		killWithDescendants(func(p *process.Process) bool { return int(p.Pid) == cmd.Process.Pid })
		killGroup()
		<-exited
		return context.Cause(ctx)
	}
}

// KillMarked ends whatever is left of the tree that [Run] started with that mark.
func KillMarked(mark string) {
	marked := func(p *process.Process) bool { return hasVariable(p, runVariable, mark) }
	// A process may fork while the others are being ended.
	for range 10 {
		if killWithDescendants(marked) == 0 {
			return
		}
	}
}

// killWithDescendants ends the chosen processes and those under them, and counts them.
func killWithDescendants(chosen func(*process.Process) bool) int {
	pids, _ := process.Pids() // Where they cannot be listed, the group is all that can be ended.
	var targets, rest []*process.Process
	for _, pid := range pids {
		if p := (&process.Process{Pid: pid}); int(pid) != os.Getpid() && chosen(p) {
			targets = append(targets, p)
		} else {
			rest = append(rest, p)
		}
	}
	if len(targets) == 0 {
		return 0
	}
	targets = withDescendants(targets, rest)
	for _, p := range targets {
		_ = p.Kill() // It may have ended by itself.
	}
	return len(targets)
}

func hasVariable(p *process.Process, name, value string) bool {
	environment, _ := p.Environ() // Another user's cannot be read, and is not ours.
	return slices.Contains(environment, name+"="+value)
}

// Detach starts cmd so that it outlives this process, its terminal, its signals, and the action
// or service that this process may be part of. It inherits no lock and no pipe: its output must
// be a file, or nil. The channel closes when it has exited.
func Detach(cmd *exec.Cmd) (exited <-chan struct{}, err error) {
	if cmd.Dir == "" && slices.ContainsFunc(os.Environ(), isMark) {
		// The folder that we were started in is deleted after the run.
		cmd.Dir, _ = os.UserHomeDir() // With no home, it stays in ours.
	}
	cmd.Env = slices.DeleteFunc(cmd.Environ(), isMark)
	if err := startDetached(cmd); err != nil {
		return nil, err
	}
	done := make(chan struct{})
	go func() {
		_ = cmd.Wait() // It reports through its own files.
		close(done)
	}()
	return done, nil
}

func isMark(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return name == runVariable || name == InstanceVariable
}
