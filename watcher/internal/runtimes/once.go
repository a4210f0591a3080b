package runtimes

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/scratch"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

// A command that runs once has an owner and a folder of its own, so no keeper takes it for an instance.
// Its caller holds a lock in that folder, by which [EndAbandoned] tells whether anyone still waits for it.

const specFormat statefile.Format[Spec] = 1

func (s site) onceDir() string { return filepath.Join(s.root, "once", s.once) }

func (s site) onceLock() string { return filepath.Join(s.onceDir(), "lock") }

func (s site) onceSpec() string { return filepath.Join(s.onceDir(), "spec.json") }

// listLock keeps [EndAbandoned] from seeing a folder that is being made or removed.
func (s site) listLock() string { return filepath.Join(s.root, "once") }

// runOnce records a command before run starts it, and afterwards ends all that is left of it.
func (s site) runOnce(ctx context.Context, argv []string, run func(site) (int, error)) (exitCode int, err error) {
	if len(argv) == 0 || argv[0] == "" {
		return 0, fault.New(fault.BadInput, "there is no command to run")
	}
	if err := context.Cause(ctx); err != nil {
		return 0, err
	}
	s.once = strings.ToLower(rand.Text()[:12])
	var unlock func()
	err = statefile.Locked(s.listLock(), func() (err error) {
		unlock, err = statefile.Lock(ctx, s.onceLock())
		return err
	})
	if err != nil {
		return 0, err
	}
	defer unlock()
	if err := specFormat.Save(s.onceSpec(), s.Spec); err != nil {
		return 0, err
	}
	exitCode, err = run(s)
	if failure := s.endOnce(context.WithoutCancel(ctx)); err != nil {
		return 0, errors.Join(err, failure)
	}
	return exitCode, nil // What could not be cleared away keeps its folder, for [EndAbandoned].
}

// endOnce ends a command's container and processes, and then forgets it.
func (s site) endOnce(ctx context.Context) error {
	if s.Settings.Container != nil {
		if err := (container{s}).Sweep(ctx); err != nil {
			return err
		}
	}
	if err := (process{s}).Sweep(ctx); err != nil {
		return err
	}
	return statefile.Locked(s.listLock(), func() error { return scratch.Remove(s.onceDir()) })
}

// EndAbandoned ends each command of [Runtime.Once] whose caller was killed. After an error, one may still run.
func EndAbandoned(ctx context.Context, root string) (failure error) {
	entries, _ := os.ReadDir(site{root: root}.onceDir()) // There is none before the first command.
	if len(entries) == 0 {
		return nil
	}
	// Callers take turns, or one would pass over a command that another has not finished ending.
	unlock, err := statefile.Lock(ctx, filepath.Join(root, "once-abandoned.lock"))
	if err != nil {
		return err
	}
	defer unlock()
	for _, entry := range entries {
		failure = errors.Join(failure, site{root: root, once: entry.Name()}.endIfAbandoned(ctx))
	}
	return failure
}

func (s site) endIfAbandoned(ctx context.Context) error {
	var unlock func()
	err := statefile.Locked(s.listLock(), func() (err error) {
		unlock, err = statefile.TryLock(s.onceLock())
		return err
	})
	if unlock == nil {
		return err
	}
	defer unlock()
	s.Spec, _, _ = specFormat.Load(s.onceSpec()) // It is missing if nothing was started, or damaged by a power cut, which ended all.
	return s.endOnce(ctx)
}

// await waits until the program exits or ctx ends.
func (c *child) await(ctx context.Context) error {
	select {
	case <-c.exited:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// exitCode gives a death by a signal as a shell does.
func (c *child) exitCode() int {
	if status, ok := c.state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal())
	}
	return c.state.ExitCode()
}

func (p process) Once(ctx context.Context, argv []string, secrets map[string]string, output io.Writer) (int, error) {
	return p.runOnce(ctx, argv, func(s site) (int, error) { return process{s}.runCommand(ctx, argv, secrets, output) })
}

func (p process) runCommand(ctx context.Context, argv []string, secrets map[string]string, output io.Writer) (int, error) {
	if err := p.makeData(ctx); err != nil {
		return 0, err
	}
	setting, err := p.instance("", secrets)
	if err != nil {
		return 0, err
	}
	cmd, err := setting.inside(argv)
	if err != nil {
		return 0, err
	}
	running, err := p.spawn(cmd, output)
	if err != nil {
		return 0, err
	}
	err = running.await(ctx)
	_ = running.end() // Its record goes with its folder.
	return running.exitCode(), err
}

func (c container) Once(ctx context.Context, argv []string, secrets map[string]string, output io.Writer) (int, error) {
	return c.runOnce(ctx, argv, func(s site) (int, error) { return container{s}.runCommand(ctx, argv, secrets, output) })
}

func (c container) runCommand(ctx context.Context, argv []string, secrets map[string]string, output io.Writer) (int, error) {
	// The image's entry point is left out, as for a health command. It may be the server itself.
	program := slices.Concat([]string{"--entrypoint=" + argv[0], c.image()}, argv[1:])
	id, err := c.create(ctx, c.namespace()+"-once-"+c.once, secrets, program)
	if err != nil {
		return 0, err
	}
	if err := context.Cause(ctx); err != nil {
		return 0, err
	}
	attached, err := c.attach(id, output)
	if err != nil {
		return 0, err
	}
	err = attached.await(ctx)
	ctx = context.WithoutCancel(ctx)
	if err != nil {
		_ = c.remove(ctx, id) // [site.endOnce] tries again, and reports it.
	}
	_ = attached.end() // Its record goes with its folder.
	if err != nil {
		return 0, err
	}
	return c.exitCode(ctx, id, argv[0])
}

// exitCode asks the engine, since the docker program gives its own failures as exit codes too.
func (c container) exitCode(ctx context.Context, id, program string) (int, error) {
	state, err := c.docker(ctx, "inspect", "--format", "{{.State.Status}} {{.State.ExitCode}}", id)
	if err != nil {
		return 0, err
	}
	switch status, code, _ := strings.Cut(state, " "); status {
	case "exited", "stopped":
		return strconv.Atoi(code)
	case "running":
		return 0, fmt.Errorf("the docker program ended while %s was running", program)
	}
	return 0, fmt.Errorf("the container engine could not start %s", program)
}
