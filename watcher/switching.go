package watcher

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/watcher/internal/control"
	"github.com/fleetpost/fleetpost/watcher/internal/keeper"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
)

const keptEndings = 20

// switchover is a deploy or rollback that is switching services. It is stored first, so that the turn after
// a crash can see from the keepers' records how far it came.
type switchover struct {
	ID          string `json:"id,omitempty"`
	Operation   string `json:"operation"`
	Fingerprint string `json:"fingerprint,omitempty"`
	Commit      string `json:"commit"`
	Rollback    bool   `json:"rollback,omitempty"`
	// Services are to be switched, in order. Decided also has those that were wanted as they are.
	Services []string `json:"services"`
	Decided  []string `json:"decided"`
	// Unchanged, Superseded and Back are for its [Result].
	Unchanged  []string `json:"unchanged,omitempty"`
	Superseded []string `json:"superseded,omitempty"`
	Back       []Back   `json:"back,omitempty"`
	// Failure is set once it is being taken back.
	Failure *fault.Error `json:"failure,omitempty"`
}

// ending is how a switchover with an ID ended.
type ending struct {
	ID      string       `json:"id"`
	Result  Result       `json:"result"`
	Failure *fault.Error `json:"failure,omitempty"`
}

// switchOver has every order carried out, or takes them all back.
func (t *turn) switchOver(ctx context.Context, r *switchover, orders []control.Order) (Result, error) {
	r.Operation = rand.Text()
	for _, order := range orders {
		r.Services = append(r.Services, order.Release.Spec.Service)
	}
	t.Pending = r
	if err := t.save(); err != nil {
		t.Pending = nil
		return Result{}, err
	}
	for i, order := range orders {
		order.Operation, order.Release.Operation = r.Operation, r.Operation
		if err := t.switchService(ctx, order); err != nil {
			r.Failure = fault.From(t.explain(ctx, err))
			return Result{}, errors.Join(err, t.takeBack(ctx, r.Services[:i+1]))
		}
	}
	return t.conclude()
}

// switchService carries out one order. A new release first runs its migration, while the live one serves on.
func (t *turn) switchService(ctx context.Context, order control.Order) error {
	spec := order.Release.Spec
	if order.Verb == control.Deploy && spec.Settings.Migration != nil {
		if err := (migration{t.operation, order.Release}).run(ctx); err != nil {
			return err
		}
	}
	err := t.order(ctx, spec.Service, order)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if rejected, fromKeeper := errors.AsType[rejection](err); fromKeeper && !fault.Is(rejected, Stale) && !fault.Is(rejected, fault.Busy) {
		return sourceFailure{error: err, service: spec.Service}
	}
	return err
}

// conclude records that every service was switched.
func (t *turn) conclude() (Result, error) {
	r := t.Pending
	result := Result{Fingerprint: r.Fingerprint, Commit: r.Commit, Releases: []descriptors.Release{}, Superseded: r.Superseded, Back: r.Back}
	for _, name := range r.Services {
		service, err := record.Load(t.config.Dir, name)
		if err != nil {
			return Result{}, err
		}
		result.Releases = append(result.Releases, t.describeRelease(service, service.Release(service.Switch.To)))
		if described := t.describeService(name, service); described.Problem != "" {
			result.Problems = append(result.Problems, described)
		}
	}
	for _, name := range r.Unchanged {
		service, err := record.Load(t.config.Dir, name)
		if err != nil {
			return Result{}, err
		}
		// One whose record was lost meanwhile has no number, and so is never proven.
		result.Unchanged = append(result.Unchanged, descriptors.Release{Service: name})
		if live := service.Current(); live != nil {
			result.Unchanged[len(result.Unchanged)-1] = t.describeRelease(service, live)
		}
	}
	for _, name := range r.Decided {
		t.Marks[name] = mark{Source: t.Sources[name]}
		if !r.Rollback {
			t.unfinishedMigrations().remove(name) // Only a person deploys a service whose migration was cut off.
		}
	}
	switch {
	case r.Rollback && len(r.Services) > 0:
		t.LastRollback++
		for _, name := range r.Services {
			t.Rollbacks[name] = t.LastRollback
		}
	case !r.Rollback && !t.config.hasBranch():
		t.Head = r.Commit
	}
	result.LastRollback = t.LastRollback
	return result, t.end(ending{ID: r.ID, Result: result})
}

// takeBack restores what was live, even though ctx has ended.
func (t *turn) takeBack(ctx context.Context, services []string) (failure error) {
	r := t.Pending
	_ = t.save() // A full disk must not keep the failed releases live.
	for _, name := range slices.Backward(services) {
		if t.switched(name) {
			t.tell(ctx, "undo", name, "taking back the switch of %s", name)
		}
		undo := control.Order{Verb: control.Undo, Operation: r.Operation, Reason: t.brief(r.Failure.Message)}
		if err := t.orderWithRetry(context.WithoutCancel(ctx), name, undo); err != nil {
			failure = errors.Join(failure, fmt.Errorf("restoring %s: %w", name, err))
		}
	}
	if slices.ContainsFunc(services, t.switched) {
		return failure // The next turn tries again.
	}
	return errors.Join(failure, t.end(ending{ID: r.ID, Failure: r.Failure}))
}

func (t *turn) switched(name string) bool {
	service, err := record.Load(t.config.Dir, name)
	return err == nil && service.Switch.Operation == t.Pending.Operation
}

func (t *turn) end(e ending) error {
	services := t.Pending.Services
	t.Pending = nil
	if e.ID != "" {
		t.Endings = newest(append(t.Endings, e), keptEndings)
	}
	if err := t.save(); err != nil {
		return err
	}
	// Outcomes are held back during a switchover, so a keeper's own call may have found none.
	waiting, _ := t.watcher.Outcomes()
	if slices.ContainsFunc(waiting, func(o Outcome) bool { return slices.Contains(services, o.Service) }) {
		_ = keeper.RunHook(t.config.Dir) // The next cycle finds them too.
	}
	return nil
}

// settle ends a switchover that was cut off: as a success if every service was switched, and otherwise by taking it back.
func (t *turn) settle(ctx context.Context) (err error) {
	r := t.Pending
	if r == nil {
		return nil
	}
	behind := slices.IndexFunc(r.Services, func(name string) bool { return !t.switched(name) })
	if r.Failure == nil && behind < 0 {
		_, err = t.conclude()
		return err
	}
	if r.Failure == nil {
		r.Failure = t.settleMigration(ctx, r.Services[behind])
	}
	if r.Failure == nil {
		r.Failure = fault.New(Interrupted, "it was cut off before %s was switched, and what was live stays live", r.Services[behind]).Fix("Ask again.")
	}
	err = t.takeBack(ctx, r.Services)
	if t.Pending == nil {
		return nil // A release that does not come back is its keeper's to report.
	}
	return err
}

// Settle says how the deploy or rollback with that [Intent.ID] ended, for a caller that was cut off before it heard.
// It first completes or takes back what was left half done, and never starts the request again.
func (w *Watcher) Settle(ctx context.Context, id string) (Result, error) {
	return inTurn(ctx, w, func(t *turn) (Result, error) {
		for _, e := range slices.Backward(t.Endings) {
			switch {
			case e.ID != id:
			case e.Failure != nil:
				return Result{}, e.Failure
			default:
				return e.Result, nil
			}
		}
		return Result{}, fault.New(Interrupted, "it was cut off before anything was changed").Fix("Ask again.")
	})
}
