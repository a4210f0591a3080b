package watcher

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/watcher/internal/control"
	"github.com/fleetpost/fleetpost/watcher/internal/proxy"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
	"github.com/fleetpost/fleetpost/watcher/internal/runtimes"
)

var fingerprintShape = lazyregexp.New(`^[0-9a-f]{24}$`)

// Intent says who wants a change, and what they knew. All of it is optional.
type Intent struct {
	// ID is the caller's name for the request, by which [Watcher.Settle] finds it.
	ID string
	// Requester comes back in the release's outcomes.
	Requester string
	// LastRollback is [descriptors.Deployment.LastRollback] as the sender knew it. The request
	// is refused if a person has since rolled back a service that it would change.
	LastRollback *int
	// Written is when a request from another machine was. It runs no migration again that was cut off since.
	Written time.Time
}

// DeployRequest names a plan by its Fingerprint, or else asks to plan and apply in one step.
type DeployRequest struct {
	Intent
	Fingerprint string
	PlanRequest
}

// Result is what a deploy or a rollback made live.
type Result struct {
	Fingerprint string `json:"fingerprint,omitempty"`
	Commit      string `json:"commit"`
	// Releases is empty if there was nothing to change.
	Releases []descriptors.Release `json:"releases"`
	// Problems are those of the services that went live with one, such as an old value of a secret.
	Problems []descriptors.Service `json:"problems,omitempty"`
	// Unchanged has the live releases of the services that were already as the commit wants them.
	Unchanged []descriptors.Release `json:"unchanged,omitempty"`
	// Superseded names the services that were left to a later request.
	Superseded []string `json:"superseded,omitempty"`
	// Back says how to take a deploy back.
	Back []Back `json:"back,omitempty"`
	// LastRollback is [descriptors.Deployment.LastRollback] as the operation left it.
	LastRollback int `json:"last_rollback,omitempty"`
}

// Live gives the releases that it left live: the new ones, and the unchanged.
func (r Result) Live() []descriptors.Release { return slices.Concat(r.Releases, r.Unchanged) }

func (r DeployRequest) check() error {
	switch {
	case r.Fingerprint == "":
		return r.PlanRequest.check()
	case r.Ref != "" || r.Bundle != "" || len(r.Only) > 0:
		return fault.New(fault.BadInput, "a plan already says which commit and services to deploy").Fix("Give either --plan or --ref.")
	}
	return CheckFingerprint(r.Fingerprint)
}

// CheckFingerprint refuses what no plan could have as its fingerprint.
func CheckFingerprint(text string) error {
	if !fingerprintShape.MatchString(text) {
		return fault.New(fault.BadInput, "%.80q is not a plan's fingerprint", text).Fix("Give the 24 characters that `fleet plan` printed.")
	}
	return nil
}

// Deploy applies a plan, or nothing: if one service does not come up, those already switched go back.
// It returns when the releases have the traffic. How their probation ends is an [Outcome].
func (w *Watcher) Deploy(ctx context.Context, request DeployRequest) (Result, error) {
	if err := request.check(); err != nil {
		return Result{}, err
	}
	return inTurn(ctx, w, func(t *turn) (Result, error) {
		if request.Fingerprint != "" {
			plan, err := t.recall(ctx, request)
			if err != nil {
				return Result{}, err
			}
			return t.ship(ctx, plan, request.Intent)
		}
		plan, err := t.draft(ctx, request.PlanRequest)
		if err != nil {
			return Result{}, err
		}
		if err := t.checkIntent(request.Intent, plan.services()); err != nil {
			return Result{}, err
		}
		return t.ship(ctx, plan, request.Intent)
	})
}

// ship builds a plan that has no fingerprint yet, and applies it.
func (t *turn) ship(ctx context.Context, plan *storedPlan, intent Intent) (_ Result, err error) {
	defer func() { t.blame(plan, err) }()
	if err := t.unfinishedMigrations().checkKnown(intent, plan); err != nil {
		return Result{}, err
	}
	if plan.Fingerprint == "" {
		// This comes first, or following would build a blocked plan again at every cycle.
		if err := t.watcher.checkConflicts(ctx, plan); err != nil {
			return Result{}, err
		}
		if err := t.build(ctx, plan); err != nil {
			return Result{}, err
		}
	}
	return t.apply(ctx, plan, intent)
}

// checkConflicts fails if a plan would hide data files, would migrate without a service that comes first, or needs a port that another program holds.
func (w *Watcher) checkConflicts(ctx context.Context, plan *storedPlan) error {
	records, err := w.records()
	if err != nil {
		return err
	}
	portOf := func(r *record.Release) string {
		_, port, _ := net.SplitHostPort(r.Spec.Settings.Listen) // A worker has none.
		return port
	}
	passable := []string{""}
	for _, service := range records {
		if service.Runs() {
			passable = append(passable, portOf(service.Current()))
		}
	}
	for _, s := range plan.Steps {
		err := sharers{w.config.Dir, plan.Steps, records}.dataOf(s).check(ctx)
		if err == nil {
			err = plan.checkAfter(s, records)
		}
		if err == nil && !slices.Contains(passable, portOf(&s.Release)) {
			err = proxy.CheckFree(s.Release.Spec.Settings.Listen)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *storedPlan) services() (names []string) {
	for _, s := range p.Steps {
		names = append(names, s.service())
	}
	return names
}

func (t *turn) checkIntent(intent Intent, services []string) error {
	for _, service := range services {
		if intent.LastRollback != nil && t.Rollbacks[service] > *intent.LastRollback {
			return fault.New(fault.Refused, "a person has rolled %s back, which the sender of this request did not know", service).
				Fix("Run `fleet sync`, see `fleet releases`, and ask again if it is still wanted.")
		}
	}
	return nil
}

// recall gives a stored plan, if all that its fingerprint covers is as it was.
func (t *turn) recall(ctx context.Context, request DeployRequest) (*storedPlan, error) {
	i := slices.IndexFunc(t.Plans, func(p storedPlan) bool { return p.Fingerprint == request.Fingerprint })
	if i < 0 {
		return nil, fault.New(fault.NotFound, "%s has no plan %s", t.config.Machine, request.Fingerprint).
			Fix("Run `fleet plan` for that machine. It keeps its last %d plans.", keptPlans)
	}
	plan := t.Plans[i]
	if err := t.checkIntent(request.Intent, plan.services()); err != nil {
		return nil, err
	}
	if err := t.checkSigner(ctx, plan.Commit); err != nil {
		return nil, err
	}
	var moved []string
	_ = t.fetch(ctx, optionalFetchTimeout) // Without the server, the branch is as it was last seen.
	if !plan.OffBranch && t.config.hasBranch() && fault.Is(t.checkOnBranch(ctx, plan.Commit), fault.Refused) {
		moved = append(moved, fmt.Sprintf("commit %.12s is no longer on %s", plan.Commit, t.config.Branch))
	}
	for _, s := range plan.Steps {
		what, err := t.movedSince(ctx, s)
		if err != nil {
			return nil, err
		}
		if what != "" {
			moved = append(moved, what)
		}
	}
	if len(moved) > 0 {
		return nil, fault.New(Stale, "plan %s is stale: %s", plan.Fingerprint, strings.Join(moved, "; ")).Fix("Nothing was changed. Run `fleet plan` again.")
	}
	return &plan, nil
}

func (t *turn) movedSince(ctx context.Context, s step) (string, error) {
	service, err := record.Load(t.config.Dir, s.service())
	if err != nil {
		return "", err
	}
	if service.Live != s.Replaces {
		return fmt.Sprintf("the live release of %s was %s, and is now %s", s.service(), numberOrNone(s.Replaces), numberOrNone(service.Live)), nil
	}
	values, err := t.secretsOf(s.service(), s.Release.Spec.Settings.Secrets)
	if err != nil {
		return "", err
	}
	if t.digestSecrets(values) != s.Release.Secrets {
		return "the secrets of " + s.service() + " have changed", nil
	}
	runtime := runtimes.For(t.config.Dir, s.Release.Spec)
	if present, err := runtime.Present(ctx); !present {
		return "the build of " + s.service() + " is gone", err
	}
	if !s.Shared {
		if now, err := runtime.Digest(ctx); now != s.Release.Digest {
			return "the build of " + s.service() + " has been altered", err
		}
	}
	return "", nil
}

func numberOrNone(release int) string {
	if release == 0 {
		return "none"
	}
	return fmt.Sprint(release)
}

func (t *turn) apply(ctx context.Context, plan *storedPlan, intent Intent) (Result, error) {
	r := &switchover{ID: intent.ID, Fingerprint: plan.Fingerprint, Commit: plan.Commit, Superseded: plan.superseded, Back: t.wayBack(ctx, plan)}
	for _, change := range plan.Services {
		r.Decided = append(r.Decided, change.Service)
		if change.Action == Unchanged {
			r.Unchanged = append(r.Unchanged, change.Service)
		}
	}
	if err := t.watcher.checkConflicts(ctx, plan); err != nil {
		return Result{}, err
	}
	records, err := t.watcher.records()
	if err != nil {
		return Result{}, err
	}
	var orders []control.Order
	for _, s := range plan.Steps {
		review := sharers{t.config.Dir, plan.Steps, records}.dataOf(s)
		if err := review.arrange(ctx); err != nil {
			return Result{}, err
		}
		t.LastRelease++
		s.Release.Number, s.Release.Created = t.LastRelease, time.Now().UTC().Truncate(time.Second)
		orders = append(orders, control.Order{Verb: control.Deploy, Requester: intent.Requester, Release: s.Release, Replaces: s.Replaces})
	}
	return t.switchOver(ctx, r, orders)
}
