// Package sandbox runs the owner's commands on code that nobody has reviewed.
//
// A command sees the system's programs, the machine's toolchains and its own folders. It has
// no network but its own loopback, no home directory, and nothing of this process's environment
// that could be a credential. The sandbox is bubblewrap on Linux and sandbox-exec on macOS.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/scratch"
	"github.com/fleetpost/fleetpost/internal/userpath"
)

// Kind names the program that isolates a command.
type Kind string

// With [Off] there is no isolation, only the cleaned environment and the limits.
const (
	Bubblewrap Kind = "bubblewrap"
	Seatbelt   Kind = "sandbox-exec"
	Off        Kind = "off"
)

const offHint = "SELF_DEV_SANDBOX=off runs tests without one, within reach of everything that you can read."

// Policy is what the owner has decided.
type Policy struct {
	Off bool
	// ReadOnly lists further paths to show.
	ReadOnly []string
	// Hidden lists paths that are never shown, even inside one that is.
	Hidden []string
	// Checkout is the user's own. Like the home directory, it is hidden but for the shown paths that lie in it.
	Checkout string
	// Secrets are masked in the output.
	Secrets []string
}

// Sandbox runs commands under one policy.
type Sandbox struct {
	Kind Kind

	policy     Policy
	program    string
	toolchains func() toolchains
}

// New finds this system's sandbox, and runs nothing yet.
func New(policy Policy) (*Sandbox, error) {
	s := &Sandbox{policy: policy, toolchains: sync.OnceValue(findToolchains)}
	var err error
	switch {
	case policy.Off:
		s.Kind = Off
		return s, nil
	case runtime.GOOS == "darwin":
		s.Kind, s.program = Seatbelt, "/usr/bin/sandbox-exec"
	case runtime.GOOS == "linux":
		s.Kind = Bubblewrap
		s.program, err = exec.LookPath("bwrap")
		if err != nil {
			return nil, fault.New(fault.Refused, "tests need a sandbox, and bubblewrap (bwrap) is not installed").
				Fix("Install the package bubblewrap. %s", offHint)
		}
	default:
		return nil, fault.New(fault.Refused, "tests need a sandbox, and Fleetpost has none for %s", runtime.GOOS).
			Fix("Run self-dev on Linux (WSL 2 will do) or macOS. %s", offHint)
	}
	return s, policy.check()
}

func (p Policy) check() error {
	home, _ := os.UserHomeDir() // With none there is none to give away.
	for _, path := range p.ReadOnly {
		if _, err := os.Stat(path); err != nil {
			return fault.New(fault.BadSettings, "a read-only path for the sandbox cannot be used: %w", err).Fix("Correct it, or take it off SELF_DEV_SANDBOX_PATHS.")
		}
		if p.hides(path) {
			return fault.New(fault.BadSettings, "the read-only path %s is among this machine's own state and secrets", path).Fix("Take it off SELF_DEV_SANDBOX_PATHS.")
		}
		if home != "" && userpath.Within(resolved(home), resolved(path)) {
			return fault.New(fault.BadSettings, "the read-only path %s would show the whole home directory to the sandbox", path).
				Fix("Name the folders that the tests need.")
		}
	}
	return nil
}

func (p Policy) hides(path string) bool {
	return slices.ContainsFunc(p.Hidden, func(hidden string) bool { return userpath.Within(resolved(path), resolved(hidden)) })
}

// Check runs an empty command, to find out whether the system lets the sandbox start.
func (s *Sandbox) Check(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "fleetpost-sandbox-")
	if err != nil {
		return err
	}
	bare := *s
	bare.toolchains = func() toolchains { return toolchains{} }
	outcome, err := bare.Run(ctx, Job{
		Command: "exit 0", Limits: Limits{Time: time.Minute},
		Folders: Folders{Run: filepath.Join(dir, "run"), Cache: filepath.Join(dir, "cache"), Dependencies: filepath.Join(dir, "dependencies")},
	})
	if err == nil && !outcome.Passed() {
		err = fault.New(fault.Refused, "the sandbox (%s) does not start here: %s", s.Kind, cmp.Or(outcome.Stopped, strings.TrimSpace(outcome.Output))).
			Fix("It needs unprivileged user namespaces. On Ubuntu use the system's bwrap, which AppArmor allows; in a container, let it make namespaces. %s", offHint)
	}
	return errors.Join(err, scratch.Remove(dir))
}

// resolved is path with its symbolic links followed, as far as it exists.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return filepath.Clean(path)
}
