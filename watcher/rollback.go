package watcher

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/descriptors/manifest"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/watcher/internal/control"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
)

// RollbackRequest asks for an earlier release of one service, or for those of a commit.
type RollbackRequest struct {
	Intent
	// Service may be empty if Release or Ref is given, or only one service is deployed.
	Service string
	// Release is any that is kept. Zero means the last proven one before the live one.
	Release int
	// Ref names a commit in place of Release. The services that already are as it wants them stay as they are.
	Ref string
	// Except names services that a later request has taken over. It counts only with Ref.
	Except []string
}

// Check refuses a request that no watcher could carry out.
func (r RollbackRequest) Check() error {
	switch {
	case r.Release < 0:
		return fault.New(fault.BadInput, "%d is not a release's number", r.Release).Fix("`fleet releases` lists them.")
	case r.Ref == "":
		return checkOptionalName(r.Service)
	case r.Release != 0:
		return fault.New(fault.BadInput, "a rollback goes to either a release or a commit").Fix("Give --release or --ref, and not both.")
	}
	return fault.Join(checkOptionalName(r.Service), git.CheckRef(r.Ref))
}

// target is a release that a service is to go back to.
type target struct {
	service *record.Service
	release *record.Release
}

func (t target) isLive() bool { return t.release.Number == t.service.Live }

// Rollback makes earlier releases live again, all or none, without building. Following does not undo it until
// a service's source changes. A deploy by [Watcher.Follow] that is under way is taken back to make room.
func (w *Watcher) Rollback(ctx context.Context, request RollbackRequest) (Result, error) {
	if err := request.Check(); err != nil {
		return Result{}, err
	}
	defer w.takePriority(ctx)()
	return inTurn(ctx, w, func(t *turn) (Result, error) {
		commit, targets, err := t.targetsOf(ctx, request)
		if err != nil {
			return Result{}, err
		}
		r := &switchover{ID: request.ID, Commit: commit, Rollback: true}
		var orders []control.Order
		for _, to := range targets {
			switch name := to.release.Spec.Service; {
			case request.Ref != "" && slices.Contains(request.Except, name):
				r.Superseded = append(r.Superseded, name)
			case to.isLive():
				r.Unchanged = append(r.Unchanged, name)
			default:
				r.Decided = append(r.Decided, name)
				orders = append(orders, control.Order{Verb: control.Rollback, Requester: request.Requester, Release: *to.release, Replaces: to.service.Live, LastRollback: t.LastRollback + 1})
			}
		}
		if err := t.checkIntent(request.Intent, r.Decided); err != nil {
			return Result{}, err
		}
		return t.switchOver(ctx, r, orders)
	})
}

func (t *turn) targetsOf(ctx context.Context, request RollbackRequest) (commit string, targets []target, err error) {
	if request.Ref != "" {
		return t.targetsAt(ctx, request.Ref, request.Service)
	}
	service, release, err := t.watcher.rollbackTarget(request)
	if err != nil {
		return "", nil, err
	}
	return release.Commit, []target{{service, release}}, nil
}

func checkOptionalName(service string) error {
	if service == "" {
		return nil
	}
	return manifest.CheckName(service)
}

func (w *Watcher) rollbackTarget(request RollbackRequest) (*record.Service, *record.Release, error) {
	deployed, err := w.deployed(request.Service)
	if err != nil {
		return nil, nil, err
	}
	names := slices.Sorted(maps.Keys(deployed))
	if request.Release == 0 {
		if len(names) > 1 {
			return nil, nil, fault.New(fault.Ambiguous, "%s runs %s", w.config.Machine, strings.Join(names, ", ")).Fix("Say which with --service, or give --release.")
		}
		if service := deployed[names[0]]; service.Fallback() != nil {
			return service, service.Fallback(), nil
		}
		return nil, nil, fault.New(fault.NotFound, "%s has no other proven release to go back to", names[0]).Fix("Choose one from `fleet releases`, and give it as --release.")
	}
	for _, service := range deployed {
		switch target := service.Release(request.Release); {
		case target == nil:
		case target.Number == service.Live:
			return nil, nil, fault.New(fault.Exists, "release %d is the live one", target.Number).Fix("To restart it, run `fleet service restart %s`.", target.Spec.Service)
		case target.Pruned || target.State == descriptors.ReleaseFailed:
			return nil, nil, fault.New(fault.NotFound, "the build of release %d is not kept", target.Number).Fix("Build it again with `fleet deploy --ref %.12s`.", target.Commit)
		default:
			return service, target, nil
		}
	}
	return nil, nil, fault.New(fault.NotFound, "%s has no release %d", cmp.Or(request.Service, w.config.Machine), request.Release).Fix("`fleet releases` lists them.")
}

// deployed gives the service of that name, or with none all of them. There is at least one.
func (w *Watcher) deployed(name string) (map[string]*record.Service, error) {
	records, err := w.records()
	maps.DeleteFunc(records, func(other string, service *record.Service) bool {
		return len(service.Releases) == 0 && !service.Lost || name != "" && other != name
	})
	switch {
	case len(records) > 0 && name != "":
		return records, nil
	case len(records) > 0 || err != nil:
		return records, err
	}
	return nil, w.notDeployed(name)
}

func (w *Watcher) notDeployed(name string) error {
	return fault.New(fault.NotFound, "%s has deployed no %s", w.config.Machine, strings.TrimSpace("service "+name)).Fix("`fleet services` lists what is deployed.")
}
