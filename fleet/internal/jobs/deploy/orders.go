package deploy

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/descriptors/manifest"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/watcher"
)

const bundleName = "commits.bundle"

// commitArgs is a [Source] in a job's letter.
type commitArgs struct {
	Ref    string `json:"ref,omitempty"`
	Bundle bool   `json:"bundle,omitempty"`
}

func (c commitArgs) wellFormed() error {
	if c.Ref == "" {
		return nil
	}
	return git.CheckRef(c.Ref)
}

// describe starts the profile of an order on a commit. Building commits of the requester's own runs their code.
func (c commitArgs) describe(kind string, services ...string) jobs.Profile {
	p := watcherProfile(kind, "inspect", strings.Join(services, ","), fmt.Sprintf("%.12s", c.Ref))
	if c.Bundle {
		p.Grant, p.Bare = "deploy", false
	}
	return p
}

func (c commitArgs) source(r run) watcher.Source {
	s := watcher.Source{Ref: c.Ref, OffBranch: c.Bundle}
	if path := filepath.Join(r.In(), bundleName); statefile.Exists(path) {
		s.Bundle = path
	}
	return s
}

func checkServices(names ...string) error {
	for _, name := range names {
		if err := manifest.CheckName(name); err != nil {
			return err
		}
	}
	return nil
}

func checkAnyService(name string) error {
	if name == "" {
		return nil
	}
	return checkServices(name)
}

type validateOrder struct{ commitArgs }

func (o *validateOrder) Profile() jobs.Profile { return o.describe("validate") }

func (o *validateOrder) do(ctx context.Context, w *watcher.Watcher, r run) (any, error) {
	validation, err := w.Validate(ctx, o.source(r))
	if err != nil && len(validation.Problems) == 0 {
		return nil, err
	}
	return validation, err
}

type planOrder struct {
	commitArgs
	Only []string `json:"only,omitempty"`
}

func (o *planOrder) Profile() jobs.Profile { return o.describe("plan", o.Only...) }

func (o *planOrder) wellFormed() error {
	return fault.Join(o.commitArgs.wellFormed(), checkServices(o.Only...))
}

func (o *planOrder) request(r run) watcher.PlanRequest {
	return watcher.PlanRequest{Source: o.source(r), Only: o.Only}
}

func (o *planOrder) do(ctx context.Context, w *watcher.Watcher, r run) (any, error) {
	plan, err := w.Plan(ctx, o.request(r))
	for _, change := range plan.Services {
		for i, why := range change.Why {
			change.Why[i] = r.ForSender(why)
		}
		if change.Refusal != nil {
			change.Refusal.Hint = r.ForSender(change.Refusal.Hint)
		}
	}
	return unlessFailed(plan, err)
}

type deployOrder struct {
	planOrder
	Plan         string `json:"plan,omitempty"`
	LastRollback int    `json:"last_rollback"`
}

func (o *deployOrder) Profile() jobs.Profile {
	p := o.describe("deploy", o.Only...)
	p.Grant, p.Provable = "deploy", true
	if o.Plan != "" {
		p.Summary = "deploy plan " + o.Plan
	}
	return p
}

func (o *deployOrder) wellFormed() error {
	if namesCommit := o.commitArgs != (commitArgs{}); o.Plan == "" && !namesCommit || o.Plan != "" && (namesCommit || len(o.Only) > 0) {
		return fault.New(fault.BadInput, "a deploy names either a plan or a commit").Fix("Give --plan alone, with what `fleet plan` printed, or else --ref.")
	}
	if o.Plan != "" {
		return watcher.CheckFingerprint(o.Plan)
	}
	return o.planOrder.wellFormed()
}

func (o *deployOrder) do(ctx context.Context, w *watcher.Watcher, r run) (any, error) {
	except, err := r.takenOver(w, o.scope(w), o.Plan == "")
	if err != nil {
		return nil, err
	}
	request := watcher.DeployRequest{Intent: r.intent(r.knownRollback(o.LastRollback)), Fingerprint: o.Plan, PlanRequest: o.request(r)}
	request.Except = except
	return unlessFailed(w.Deploy(ctx, request))
}

type rollbackOrder struct {
	Service      string `json:"service,omitempty"`
	Release      int    `json:"release,omitempty"`
	Ref          string `json:"ref,omitempty"`
	LastRollback int    `json:"last_rollback"`
}

func (o *rollbackOrder) Profile() jobs.Profile {
	if o.Ref != "" {
		p := watcherProfile("rollback", "deploy", o.Service, fmt.Sprintf("to %.12s", o.Ref))
		p.Needs = descriptors.Rollouts
		return p
	}
	if o.Release != 0 {
		return watcherProfile("rollback", "deploy", o.Service, fmt.Sprint("to release ", o.Release))
	}
	return watcherProfile("rollback", "deploy", o.Service)
}

func (o *rollbackOrder) request() watcher.RollbackRequest {
	return watcher.RollbackRequest{Service: o.Service, Release: o.Release, Ref: o.Ref}
}

func (o *rollbackOrder) wellFormed() error { return o.request().Check() }

func (o *rollbackOrder) do(ctx context.Context, w *watcher.Watcher, r run) (any, error) {
	except, err := r.takenOver(w, o.scope(w), true)
	if err != nil {
		return nil, err
	}
	known := o.LastRollback
	if o.Ref != "" { // Without a commit, the same request twice would go back twice.
		known = r.knownRollback(known)
	}
	request := o.request()
	request.Intent, request.Except = r.intent(known), except
	result, err := w.Rollback(ctx, request)
	if err == nil {
		r.announceUndone(context.WithoutCancel(ctx), result)
	}
	return unlessFailed(result, err)
}

type serviceOrder struct {
	Verb    watcher.Verb `json:"verb"`
	Service string       `json:"service"`
}

func (o *serviceOrder) Profile() jobs.Profile {
	return watcherProfile("service", "deploy", string(o.Verb), o.Service)
}

func (o *serviceOrder) wellFormed() error {
	if !slices.Contains([]watcher.Verb{watcher.Stop, watcher.Restart, watcher.Remove}, o.Verb) {
		return fault.New(fault.BadInput, "%.40q is not something to do to a service", o.Verb).Fix("Say stop, restart or remove, and then the service.")
	}
	return checkServices(o.Service)
}

func (o *serviceOrder) do(ctx context.Context, w *watcher.Watcher, r run) (any, error) {
	service, err := w.Service(ctx, watcher.ServiceRequest(*o))
	service.Last = r.ForSender(service.Last)
	return unlessFailed(service, err)
}

func unlessFailed[T any](result T, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	return result, nil
}
