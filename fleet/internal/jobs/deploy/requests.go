package deploy

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/until"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/plaintext"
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

// Deploy ends when the new releases have the traffic. How their probation ends is in the job's Later.
// If ctx ends first, what was live is live again. A program that deploys on its own machine must begin with fleet.RunChild.
func (d *Deploys) Deploy(ctx context.Context, r DeployRequest) (jobs.Job, error) {
	o := &deployOrder{planOrder{commitArgs(r.Source), r.Only}, r.Fingerprint, d.knownDeployment(r.To).LastRollback}
	return d.dispatchCommit(ctx, r.Dispatch, o, &o.commitArgs)
}

// RollbackRequest asks for an earlier release of one service. The job's result is a [watcher.Result].
type RollbackRequest struct {
	jobs.Dispatch
	// Service may be empty if Release is given, or only one service is deployed.
	Service string
	// Release is any that is kept. Zero means the last proven one.
	Release int
}

// Rollback makes an earlier release live again, without building.
func (d *Deploys) Rollback(ctx context.Context, r RollbackRequest) (jobs.Job, error) {
	return d.dispatchWatcher(ctx, r.Dispatch, &rollbackOrder{Service: r.Service, Release: r.Release, LastRollback: d.knownDeployment(r.To).LastRollback})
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

// LogsRequest asks for the end of the services' output. The job's result is a [Logs].
type LogsRequest struct {
	jobs.Dispatch
	Service string
	// Lines is 100 if zero.
	Lines int
	// Since is a date, a timestamp, or a duration back from now.
	Since string
}

// Logs is what services printed, masked, oldest first.
type Logs struct {
	watcher.Logs
	// Omitted counts the oldest lines, which were left out to fit a letter.
	Omitted int `json:"omitted,omitempty"`
}

// Logs reads what a watcher's services printed, across their releases.
func (d *Deploys) Logs(ctx context.Context, r LogsRequest) (jobs.Job, error) {
	since, err := until.ParseAnySince(r.Since, time.Now())
	if err != nil {
		return jobs.Job{}, err
	}
	return d.dispatchWatcher(ctx, r.Dispatch, &logsOrder{Service: r.Service, Lines: r.Lines, Since: since})
}

// ValidateRequest asks whether a commit could be deployed. The job's result is a [watcher.Validation].
type ValidateRequest struct {
	jobs.Dispatch
	Source
}

// Validate builds nothing. On this machine, if it is no watcher, it is [ValidateCheckout].
func (d *Deploys) Validate(ctx context.Context, r ValidateRequest) (jobs.Job, error) {
	if d.self.Is(r.To) && !d.isWatcher() && r.Source == (Source{}) {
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

// knownDeployment is what this machine knows of a watcher now. It is empty if it knows nothing.
func (d *Deploys) knownDeployment(machine string) descriptors.Deployment {
	var known *descriptors.Deployment
	if d.self.Is(machine) {
		known = d.deployment()
	} else if view, _ := d.peers.View(); view.Peers[machine].Descriptor != nil { // Sending reports a file that cannot be read.
		known = view.Peers[machine].Descriptor.Deployment
	}
	return *cmp.Or(known, &descriptors.Deployment{})
}

func (d *Deploys) dispatchWatcher(ctx context.Context, to jobs.Dispatch, o watcherOrder, attach ...string) (jobs.Job, error) {
	if err := o.wellFormed(); err != nil {
		return jobs.Job{}, err
	}
	return d.jobs.Submit(ctx, to, &watcherJob{o, d}, attach)
}

// unpushedWarning only warns, since the commit may be pushed before the job arrives, or may have been pushed from elsewhere.
func (d *Deploys) unpushedWarning(ctx context.Context, to, commit string) []string {
	if d.self.Is(to) || commit == "" {
		return nil
	}
	target := d.knownDeployment(to)
	if !watcher.IsUnpushed(ctx, ".", commit, target) {
		return nil
	}
	if target.Branch == "" {
		return []string{fmt.Sprintf("%s will probably refuse commit %.12s, which it does not seem to have: send it with --bundle, or push it if %[1]s watches a branch.", to, commit)}
	}
	return []string{plaintext.Line(fmt.Sprintf("%s will probably refuse commit %.12s, which as far as this checkout knows is not on the remote's %s: push it there, or use --bundle.", to, commit, target.Branch))}
}

// dispatchCommit pins the order's commit, so that the letter means the same whenever it is read, and attaches its bundle.
func (d *Deploys) dispatchCommit(ctx context.Context, to jobs.Dispatch, o watcherOrder, c *commitArgs) (_ jobs.Job, err error) {
	if err := o.wellFormed(); err != nil {
		return jobs.Job{}, err
	}
	if c.Bundle || c.Ref != "" && !d.self.Is(to.To) {
		c.Ref, err = watcher.Pin(ctx, ".", c.Ref)
		if err != nil {
			return jobs.Job{}, err
		}
	}
	if !c.Bundle {
		return d.jobs.Submit(ctx, to, &watcherJob{o, d}, nil, d.unpushedWarning(ctx, to.To, c.Ref)...)
	}
	dir, err := os.MkdirTemp("", "fleetpost-bundle-")
	if err != nil {
		return jobs.Job{}, err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // It is only a temporary folder.
	file, err := os.Create(filepath.Join(dir, bundleName))
	if err != nil {
		return jobs.Job{}, err
	}
	commits, err := watcher.MakeBundle(ctx, ".", c.Ref, d.knownDeployment(to.To).Commits, file)
	if err := errors.Join(err, file.Close()); err != nil {
		return jobs.Job{}, err
	}
	event.Tell(ctx, "bundle", "commits that %s lacks: %d", cmp.Or(to.To, d.self.Name), commits)
	if commits == 0 {
		return d.dispatchWatcher(ctx, to, o)
	}
	return d.dispatchWatcher(ctx, to, o, file.Name())
}
