package watcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/logfile"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/watcher/internal/control"
	"github.com/fleetpost/fleetpost/watcher/internal/keeper"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
	"github.com/fleetpost/fleetpost/watcher/internal/runtimes"
)

// keeperTries allows for a keeper that ends, having nothing to run, just as an order arrives.
const keeperTries = 4

// rejection is a keeper's own answer, as opposed to a failure to get one.
type rejection struct{ error }

func (r rejection) Unwrap() error { return r.error }

// order has the service's keeper carry out an order, starting one if there is none.
func (o *operation) order(ctx context.Context, service string, order control.Order) error {
	dir := record.Dir(o.config.Dir, service)
	order.Secrets = o.presentSecrets(service, order.Release.Spec.Settings.Secrets)
	for try := 0; ; try++ {
		err := control.Send(ctx, dir, order, func(step, message string) { o.tell(ctx, step, service, "%s: %s", service, message) })
		switch _, answered := errors.AsType[*fault.Error](err); {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case answered && !fault.Is(err, fault.NewerFormat):
			return rejection{err}
		case !errors.Is(err, control.ErrNoKeeper):
			return err
		case try == keeperTries:
			said, _ := os.ReadFile(keeperLog(dir).Path)
			return fault.New(fault.Failed, "the keeper of %s does not start. %s %s", service, descriptors.Printed, o.brief(string(newest(said, 300)))).Fix("See keeper.log in %s.", dir)
		}
		if err := o.startKeeper(ctx, service); err != nil {
			return fmt.Errorf("starting the keeper of %s: %w", service, err)
		}
	}
}

// orderWithRetry sends an idempotent order again if its keeper is killed meanwhile.
func (o *operation) orderWithRetry(ctx context.Context, service string, order control.Order) (err error) {
	for range keeperTries {
		err = o.order(ctx, service, order)
		if !errors.Is(err, control.ErrLost) {
			break
		}
	}
	return err
}

// keeperLog holds the keepers' own output, such as a panic.
func keeperLog(dir string) logfile.Log {
	return logfile.Log{Path: filepath.Join(dir, "keeper.log"), Files: 2, FileBytes: 1 << 20}
}

// startKeeper returns when a keeper of this version listens, or the one started has ended.
func (o *operation) startKeeper(ctx context.Context, service string) error {
	dir := record.Dir(o.config.Dir, service)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	log, err := keeperLog(dir).Open()
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(o.config.Keeper[0], slices.Concat(o.config.Keeper[1:], []string{o.config.Dir, service})...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, runtimes.Host(), log, log
	exited, err := proc.Detach(cmd)
	for err == nil && control.Greet(dir).Version < control.Version {
		select {
		case <-exited:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(10 * time.Millisecond):
		}
	}
	return err
}

// keeperless gives the services that should have a keeper of this version, or whose keeper was killed before it had cleaned up.
func (w *Watcher) keeperless() (map[string]*record.Service, error) {
	records, err := w.records()
	maps.DeleteFunc(records, func(name string, service *record.Service) bool {
		dir := record.Dir(w.config.Dir, name)
		return service.Runs() && control.Alive(dir) && !control.Greet(dir).Outdated() || !service.Runs() && !control.Killed(dir)
	})
	return records, err
}

// hasUnfinishedTurn reports whether a turn is under way, or was cut off.
func (w *Watcher) hasUnfinishedTurn() bool {
	underWay := statefile.Exists(w.config.path(scratchDir))
	s, err := w.load()
	return underWay || err != nil || s.Pending != nil
}

// Due reports, from local files, whether [Watcher.Restore] or [Watcher.Follow] has anything to do.
// With a branch to fetch, that is always.
func (w *Watcher) Due() bool {
	lost, err := w.keeperless()
	return w.config.hasBranch() || err != nil || len(lost) > 0 || w.hasUnfinishedTurn()
}

// Restore starts the keepers that a reboot has ended, and replaces those of an earlier version, each after the services
// that it names. It also settles what was cut off. It needs no network, and does not wait for an operation that is under way.
func (w *Watcher) Restore(ctx context.Context) error {
	o := w.begin()
	failure := errors.Join(keeper.StoreCommands(w.config.Dir, w.config.Keeper[0], w.config.Hook), o.restoreKeepers(ctx))
	if w.hasUnfinishedTurn() {
		unlock, err := statefile.TryLock(w.config.path(turnLock))
		if unlock != nil {
			defer unlock()
			err = o.take(ctx, func(*turn) error { return nil })
		}
		failure = errors.Join(failure, err)
	}
	return o.explain(ctx, failure)
}

func (o *operation) restoreKeepers(ctx context.Context) error {
	lost, failure := o.watcher.keeperless()
	for len(lost) > 0 {
		names := unblocked(lost)
		failure = errors.Join(failure, parallel.Each(len(names), names, func(_ int, name string) error {
			o.tell(ctx, "restore", name, "starting the keeper of %s", name)
			return o.orderWithRetry(ctx, name, control.Order{Verb: control.Await})
		}))
		maps.DeleteFunc(lost, func(name string, _ *record.Service) bool { return slices.Contains(names, name) })
	}
	return failure
}

// Keepers keeps the services running while the watcher's settings are invalid.
type Keepers struct{ watcher *Watcher }

// KeepersOf needs only [Config.Dir] and [Config.Keeper] to be right.
func KeepersOf(config Config) Keepers { return Keepers{&Watcher{config}} }

// Due reports whether a keeper has ended.
func (k Keepers) Due() bool {
	lost, _ := k.watcher.keeperless() // A record that cannot be read starts no keeper.
	return len(lost) > 0
}

// Status gives the services and releases, as [Watcher.Status] does.
func (k Keepers) Status() descriptors.Deployment {
	status, _ := k.watcher.Status() // The caller reports the invalid settings instead.
	return status
}

// Restore starts them as [Watcher.Restore] does, and settles nothing.
func (k Keepers) Restore(ctx context.Context) error {
	o := k.watcher.begin()
	return o.explain(ctx, o.restoreKeepers(ctx))
}

// unblocked gives the services that wait for none of the others. Releases of different
// commits can name each other in a circle, and then all start together.
func unblocked(services map[string]*record.Service) []string {
	all := slices.Sorted(maps.Keys(services))
	free := slices.DeleteFunc(slices.Clone(all), func(name string) bool {
		after := cmp.Or(services[name].Current(), &record.Release{}).Spec.Settings.After
		return slices.ContainsFunc(after, func(other string) bool { return services[other] != nil })
	})
	if len(free) == 0 {
		return all
	}
	return free
}
