package deploy

import (
	"context"
	"encoding/json"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/watcher"
)

// Source says which commit a request is about.
type Source struct {
	// Ref is a commit, a tag or a branch. Empty is the head of the watched branch, or with Bundle the
	// checkout's HEAD. For another machine it is pinned to a commit of the checkout in the working directory.
	Ref string
	// Bundle sends along the commits that the target lacks, and needs the deploy grant.
	Bundle bool
}

// PlanRequest asks what deploying a commit would change. The job's result is a [watcher.Plan].
type PlanRequest struct {
	jobs.Dispatch
	Source
	// Only names services. Empty means all.
	Only []string
}

// Plan builds a commit on a watcher, and changes nothing that runs.
func (d *Deploys) Plan(ctx context.Context, r PlanRequest) (jobs.Job, error) {
	o := &planOrder{commitArgs: commitArgs(r.Source), Only: r.Only}
	return d.dispatchCommit(ctx, r.Dispatch, o, &o.commitArgs)
}

// DeployRequest names a plan by its Fingerprint, or else a Source to plan and apply in one step.
// The job's result is a [watcher.Result].
type DeployRequest struct {
	PlanRequest
	Fingerprint string
}

// Deploy ends when the new releases have the traffic. How their probation ends is in the job's Verdict and Later.
// If ctx ends first, what was live is live again. A program that deploys on its own machine must begin with fleet.RunChild.
func (d *Deploys) Deploy(ctx context.Context, r DeployRequest) (jobs.Job, error) {
	if r.Fingerprint != "" && r.IsForSeveral() {
		return jobs.Job{}, fault.New(fault.BadInput, "a plan is that of one machine").Fix("Give --to that machine, or deploy the commit to several with --ref.")
	}
	o := &deployOrder{planOrder: planOrder{commitArgs(r.Source), r.Only}, Plan: r.Fingerprint}
	return d.dispatchCommit(ctx, r.Dispatch, o, &o.commitArgs)
}

// RollbackRequest asks for an earlier release of one service, or for those of a commit. The job's result is a [watcher.Result].
type RollbackRequest struct {
	jobs.Dispatch
	// Service may be empty if Release or Ref is given, or only one service is deployed.
	Service string
	// Release is any that is kept. Zero means the last proven one.
	Release int
	// Ref names a commit in place of Release. For another machine it is pinned as in a [Source].
	Ref string
}

// Rollback makes an earlier release live again, without building.
func (d *Deploys) Rollback(ctx context.Context, r RollbackRequest) (jobs.Job, error) {
	if r.Release != 0 && r.IsForSeveral() {
		return jobs.Job{}, fault.New(fault.BadInput, "each machine numbers its releases itself").Fix("Give --to one machine, or name the commit with --ref.")
	}
	if r.Ref != "" && !d.self.Is(r.To) {
		commit, err := watcher.Pin(ctx, ".", r.Ref)
		switch {
		case err == nil:
			r.Ref = commit
		case !watcher.IsShortID(r.Ref): // A watcher knows its own releases by that, with no checkout here.
			return jobs.Job{}, err
		}
	}
	job, err := d.dispatchWatcher(ctx, r.Dispatch, &rollbackOrder{Service: r.Service, Release: r.Release, Ref: r.Ref})
	job.Warnings = append(job.Warnings, d.ongoingWarnings(job)...)
	return job, err
}

// ServiceRequest asks to stop, restart or remove a service. The job's result is a [descriptors.Service].
type ServiceRequest struct {
	jobs.Dispatch
	Verb    watcher.Verb
	Service string
}

// Control stops, restarts or removes a service.
func (d *Deploys) Control(ctx context.Context, r ServiceRequest) (jobs.Job, error) {
	return d.dispatchWatcher(ctx, r.Dispatch, &serviceOrder{Verb: r.Verb, Service: r.Service})
}

// ValidateRequest asks whether a commit could be deployed. The job's result is a [watcher.Validation].
type ValidateRequest struct {
	jobs.Dispatch
	Source
}

// Validate builds nothing. On this machine, if it is no watcher, it is [ValidateCheckout].
func (d *Deploys) Validate(ctx context.Context, r ValidateRequest) (jobs.Job, error) {
	if d.self.Is(r.To) && !d.isWatcher() && r.Source == (Source{}) && len(r.After) == 0 && !r.DryRun {
		s, _ := d.self.Settings.Watcher()
		return ValidateCheckout(ctx, d.self.Name, s.ManifestPath)
	}
	o := &validateOrder{commitArgs: commitArgs(r.Source)}
	return d.dispatchCommit(ctx, r.Dispatch, o, &o.commitArgs)
}

// ValidateCheckout checks the working copy that holds the working directory, and records no job.
func ValidateCheckout(ctx context.Context, machine, manifestPath string) (job jobs.Job, err error) {
	root := "."
	if repo, err := git.Discover(ctx, root); err == nil {
		root = repo.WorkTree
	}
	now := local.Timestamp(time.Now())
	job.Summary = jobs.Summary{
		ID: letter.NewID(), State: ledger.Succeeded, Kind: "validate", Topic: "validate the working copy", From: machine, To: machine, Created: now, Ended: now,
	}
	validation, problems := watcher.ValidateDir(root, manifestPath)
	if problems != nil {
		job.State, job.Error = ledger.Failed, fault.From(problems)
	}
	job.Result, err = json.Marshal(validation)
	return job, err
}
