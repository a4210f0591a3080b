package watcher

import (
	"context"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/descriptors/manifest"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/watcher/internal/control"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
	"github.com/fleetpost/fleetpost/watcher/internal/runtimes"
)

// Verb is what [Watcher.Service] does.
type Verb string

const (
	// Stop holds across reboots and new commits, until a restart, a deploy or a rollback.
	Stop = Verb(control.Stop)
	// Restart starts the live release again with the secrets' present values, beside the old instance if its strategy allows.
	Restart = Verb(control.Restart)
	// Remove stops the service and forgets its releases. Its data and logs stay.
	Remove = Verb(control.Remove)
)

// ServiceRequest asks for something to be done to one service.
type ServiceRequest struct {
	Verb    Verb
	Service string
}

// Service stops, restarts or removes a service, and gives its state afterwards.
func (w *Watcher) Service(ctx context.Context, request ServiceRequest) (descriptors.Service, error) {
	name := request.Service
	if request.Verb != Stop && request.Verb != Restart && request.Verb != Remove {
		return descriptors.Service{}, fault.New(fault.BadInput, "%.40q cannot be done to a service", request.Verb).Fix("Use stop, restart or remove.")
	}
	if err := manifest.CheckName(name); err != nil {
		return descriptors.Service{}, err
	}
	defer w.takePriority(ctx)()
	return inTurn(ctx, w, func(t *turn) (none descriptors.Service, err error) {
		deployed, err := w.deployed(name)
		if err != nil {
			return none, err
		}
		switch {
		case request.Verb == Remove:
			t.Marks[name] = mark{Source: t.Sources[name]}
		case deployed[name].Lost:
			return none, fault.New(fault.NotFound, "%s has no release, since %s", name, recordLost).Fix("Deploy it again.")
		case deployed[name].Live == 0:
			return none, fault.New(fault.NotFound, "no release of %s has come up yet", name).Fix("Deploy it first.")
		}
		if err := t.save(); err != nil {
			return none, err
		}
		if err := context.Cause(ctx); err != nil {
			return none, err
		}
		// A keeper cannot take these back, so to report them as interrupted would be untrue.
		if err := t.orderWithRetry(context.WithoutCancel(ctx), name, control.Order{Verb: control.Verb(request.Verb)}); err != nil {
			return none, err
		}
		if request.Verb == Remove {
			t.unfinishedMigrations().remove(name)
			if err := runtimes.RemoveHomes(t.config.Dir, name); err != nil {
				return none, err
			}
		}
		service, err := record.Load(t.config.Dir, name)
		return t.describeService(name, service), err
	})
}
