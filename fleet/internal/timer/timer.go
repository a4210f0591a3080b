// Package timer has the operating system's scheduler run a machine's cycles.
package timer

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"unicode/utf8"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

// Scheduler is a service that starts programs on time. It is driven through its own command, found on PATH.
type Scheduler interface {
	// Render words a timer for this scheduler. It touches nothing, and works on any system.
	Render(Timer) (Definition, error)
	// Ready fails if the scheduler cannot be reached.
	Ready(context.Context) error
	// Install writes and starts a definition. It may be repeated.
	Install(context.Context, Definition) error
	// Remove undoes all or part of an Install, and may be repeated. What cycles have started keeps running.
	Remove(context.Context, Definition) error
	// Problems says what keeps an installed definition from running.
	Problems(context.Context, Definition) []*fault.Error
	// LoggedOut says whether runs go on while the user is logged out, also as a sentence.
	LoggedOut(context.Context) (runs bool, sentence string)
}

// Named gives the scheduler of that name.
func Named(name string) (Scheduler, error) {
	switch name {
	case "systemd":
		return systemd{}, nil
	case "cron":
		return cron{}, nil
	case "launchd":
		return launchd{}, nil
	case "schtasks":
		return schtasks{}, nil
	}
	return nil, fault.New(fault.BadInput, "there is no scheduler called %q", plaintext.Cut(name, 60)).
		Fix("Give systemd, cron, launchd or schtasks.")
}

// defaultScheduler names this system's scheduler.
func defaultScheduler(ctx context.Context) string {
	switch {
	case runtime.GOOS == "windows":
		return "schtasks"
	case runtime.GOOS == "darwin":
		return "launchd"
	case systemd{}.Ready(ctx) == nil:
		return "systemd"
	}
	return "cron"
}

// Timer is what should run, when and for whom. Its paths are absolute.
type Timer struct {
	Machine  string
	Program  string
	Config   string
	Env      []Variable
	Schedule Schedule

	User       string
	Home       string
	ConfigHome string // $XDG_CONFIG_HOME or its default
	StateDir   string // for files that have no place with the scheduler
}

// Variable is one entry of a run's environment.
type Variable struct{ Name, Value string }

// Command is what each run executes.
func (t Timer) Command() []string { return []string{t.Program, "--config", t.Config, "sync"} }

var unfitForName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// name is legal in every scheduler. The hash parts machines that share a name in two fleets.
func (t Timer) name() string {
	hash := sha256.Sum256([]byte(t.Config))
	return fmt.Sprintf("fleetpost-%s-%x", unfitForName.ReplaceAllString(t.Machine, "_"), hash[:4])
}

func (t Timer) description() string { return "Fleetpost cycle of " + t.Machine }

// check refuses what no scheduler's format can hold.
func (t Timer) check() error {
	texts := append([]Variable{{"the program's path", t.Program}, {"the settings' path", t.Config}, {"LOCAL_ROOT", t.StateDir}}, t.Env...)
	for _, text := range texts {
		if !utf8.ValidString(text.Value) || strings.ContainsFunc(text.Value, plaintext.Steers) {
			return fault.New(fault.BadInput, "%s holds a control character or is not UTF-8, so it cannot be written into a timer", text.Name).
				Fix("Rename that file or folder, or correct the variable.")
		}
	}
	return t.Schedule.check()
}

// stopped is the problem of a timer that a new install would mend.
func stopped(format string, args ...any) []*fault.Error {
	return []*fault.Error{fault.New(fault.NotFound, format, args...).Fix("Run `fleet timer install` again, or `fleet timer remove` to do without.")}
}
