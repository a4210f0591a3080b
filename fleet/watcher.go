package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/ledger"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/watcher"
)

func noWatcher(machine string) error {
	return fault.New(fault.Refused, "%s has no deploy watcher", machine).Fix("Set REPO_REMOTE in its settings, or name a machine that has one.")
}

func (m *Machine) isWatcher() bool {
	s, _ := m.settings.Watcher()
	return s.Remote != ""
}

func (m *Machine) watcher() (*watcher.Watcher, error) {
	s, err := m.settings.Watcher()
	if err != nil {
		return nil, err
	}
	if s.Remote == "" {
		return nil, noWatcher(m.name)
	}
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	config := watcher.Config{
		Dir: m.path("watcher"), Machine: m.name, Remote: s.Remote, Branch: s.Branch, Follow: s.Follow, Token: s.Token,
		Manifest: s.ManifestPath, SecretsFile: s.SecretsFile, AllowedSigners: s.AllowedSigners, BuildTimeout: s.BuildTimeout,
		Mask: m.secrets(), Keeper: []string{program, keeperCommand},
	}
	// A keeper passes on no environment, so its hook must find the same machine from the file alone.
	fromEnvironment := slices.ContainsFunc(m.settings.Origins(), func(o settings.Origin) bool { return o.From == "environment" })
	if !m.settings.MailOnly && !fromEnvironment && os.Getenv("REPO_REMOTE") == "" {
		config.Hook = []string{program, announceCommand, m.settings.Path}
	}
	return watcher.New(config)
}

// keepers works also for a watcher that [Machine.watcher] refuses.
func (m *Machine) keepers() watcher.Keepers {
	s, _ := m.settings.Watcher()
	program, _ := os.Executable() // Without it, starting a keeper fails and says so.
	return watcher.KeepersOf(watcher.Config{Dir: m.path("watcher"), SecretsFile: s.SecretsFile, Mask: m.settings.Secrets(), Keeper: []string{program, keeperCommand}})
}

// deployment is what this machine publishes of its services, or nil if it is no watcher.
func (m *Machine) deployment() *descriptors.Deployment {
	if !m.isWatcher() {
		return nil
	}
	w, err := m.watcher()
	if err != nil {
		status := m.keepers().Status()
		status.Problem = m.describe(err).Message
		return &status
	}
	status, _ := w.Status() // The error is its Problem.
	return &status
}

// serviceAlerts gives a line for each service here that needs a person.
func (m *Machine) serviceAlerts() (lines []string) {
	for _, service := range cmp.Or(m.deployment(), &descriptors.Deployment{}).Services {
		if service.Alert {
			lines = append(lines, fmt.Sprintf("%s: %s. Run `%s`.", service.Name, service.Problem, service.Fix))
		}
	}
	return lines
}

func relayWatcher(ctx context.Context) watcher.Report {
	return func(e event.Event) { event.Emit(ctx, e) }
}

func (m *Machine) watcherDue() bool {
	w, err := m.watcher()
	if err != nil {
		return m.isWatcher() && m.keepers().Due()
	}
	outcomes, _ := w.Outcomes() // Status tells of a record that cannot be read.
	return w.Due() || len(outcomes) > 0
}

// tendServices is the watcher's part of a cycle, around its jobs. What fails is in status, and holds up nothing else.
func (m *Machine) tendServices(ctx context.Context, runJobs func(), waiting func() []*ledger.Entry) {
	note := func(err error) {
		if err != nil {
			event.Tell(ctx, "failure", "%v", err)
		}
	}
	w, err := m.watcher()
	if err != nil {
		if m.isWatcher() {
			note(m.keepers().Restore(ctx, relayWatcher(ctx)))
		}
		runJobs() // They are refused with the reason.
		return
	}
	note(w.Restore(ctx, relayWatcher(ctx)))
	runJobs()
	note(follow(ctx, w, waiting))
	note(m.announce(ctx))
}

// follow gives way to a rollback or a stop that comes by mail, as the watcher itself does to one typed here.
func follow(ctx context.Context, w *watcher.Watcher, waiting func() []*ledger.Entry) error {
	urgent := func(e *ledger.Entry) bool {
		return e.State == ledger.Pending && (e.Letter.Job.Kind == "rollback" || e.Letter.Job.Kind == "service")
	}
	following, stop := context.WithCancelCause(ctx)
	var looking sync.WaitGroup
	defer looking.Wait()
	defer stop(nil)
	looking.Go(func() {
		for sleep(following, cancelPoll, nil) {
			if slices.ContainsFunc(waiting(), urgent) {
				stop(errors.New("following gave way to a person's request"))
			}
		}
	})
	_, err := w.Follow(following, relayWatcher(ctx))
	return err
}
