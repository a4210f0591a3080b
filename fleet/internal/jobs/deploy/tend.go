package deploy

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/watcher"
)

// Due reports whether a service, the branch or an outcome needs the worker.
func (d *Deploys) Due() bool {
	w, err := d.watcher()
	if err != nil {
		return d.isWatcher() && d.keepers().Due()
	}
	outcomes, _ := w.Outcomes() // Status tells of a record that cannot be read.
	return w.Due() || len(outcomes) > 0
}

// Tend is the watcher's part of a cycle, around its jobs. What fails is in status, and holds up nothing else.
func (d *Deploys) Tend(ctx context.Context, runJobs func(), waiting func() []*ledger.Entry) {
	note := func(err error) {
		if err != nil {
			event.Tell(ctx, "failure", "%v", err)
		}
	}
	w, err := d.watcher()
	if err != nil {
		if d.isWatcher() {
			note(d.keepers().Restore(ctx))
		}
		runJobs() // They are refused with the reason.
		return
	}
	note(w.Restore(ctx))
	runJobs()
	note(follow(ctx, w, waiting))
	note(d.Announce(ctx))
}

// follow deploys the branch, but stops for a rollback or a stop that comes by mail. The watcher itself does so for one typed here.
func follow(ctx context.Context, w *watcher.Watcher, waiting func() []*ledger.Entry) error {
	urgent := func(e *ledger.Entry) bool {
		return e.State == ledger.Pending && (e.Letter.Job.Kind == "rollback" || e.Letter.Job.Kind == "service")
	}
	following, stop := context.WithCancelCause(ctx)
	var looking sync.WaitGroup
	defer looking.Wait()
	defer stop(nil)
	looking.Go(func() {
		for local.Sleep(following, jobs.PollEvery, nil) {
			if slices.ContainsFunc(waiting(), urgent) {
				stop(errors.New("following the branch was stopped for a person's request"))
			}
		}
	})
	_, err := w.Follow(following)
	return err
}
