package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/until"
	"github.com/fleetpost/fleetpost/fleet/settings"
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
	Dispatch
	Source
	// Only names services. Empty means all.
	Only []string
}

// Plan builds a commit on a watcher, and changes nothing that runs.
func (m *Machine) Plan(ctx context.Context, r PlanRequest) (Job, error) {
	o := &planOrder{commitArgs: commitArgs(r.Source), Only: r.Only}
	return m.dispatchCommit(ctx, r.Dispatch, o, &o.commitArgs)
}

// DeployRequest names a plan by its Fingerprint, or else a Source to plan and apply in one step.
// The job's result is a [watcher.Result].
type DeployRequest struct {
	PlanRequest
	Fingerprint string
}

// Deploy ends when the new releases have the traffic. How their probation ends is in the job's Later.
// If ctx ends first, what was live is live again. A program that deploys on its own machine must begin with [RunChild].
func (m *Machine) Deploy(ctx context.Context, r DeployRequest) (Job, error) {
	o := &deployOrder{planOrder{commitArgs(r.Source), r.Only}, r.Fingerprint, m.knownDeployment(r.To).LastRollback}
	return m.dispatchCommit(ctx, r.Dispatch, o, &o.commitArgs)
}

// RollbackRequest asks for an earlier release of one service. The job's result is a [watcher.Result].
type RollbackRequest struct {
	Dispatch
	// Service may be empty if Release is given, or only one service is deployed.
	Service string
	// Release is any that is kept. Zero means the last proven one.
	Release int
}

// Rollback makes an earlier release live again, without building.
func (m *Machine) Rollback(ctx context.Context, r RollbackRequest) (Job, error) {
	return m.dispatchWatcher(ctx, r.Dispatch, &rollbackOrder{Service: r.Service, Release: r.Release, LastRollback: m.knownDeployment(r.To).LastRollback})
}

// ServiceRequest asks to stop, restart or remove a service. The job's result is a [descriptors.Service].
type ServiceRequest struct {
	Dispatch
	Verb    watcher.Verb
	Service string
}

// ControlService stops, restarts or removes a service.
func (m *Machine) ControlService(ctx context.Context, r ServiceRequest) (Job, error) {
	return m.dispatchWatcher(ctx, r.Dispatch, &serviceOrder{Verb: r.Verb, Service: r.Service})
}

// LogsRequest asks for the end of the services' output. The job's result is a [Logs].
type LogsRequest struct {
	Dispatch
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
func (m *Machine) Logs(ctx context.Context, r LogsRequest) (_ Job, err error) {
	o := &logsOrder{Service: r.Service, Lines: r.Lines}
	if r.Since != "" {
		if o.Since, err = until.ParseSince(r.Since, time.Now()); err != nil {
			return Job{}, err
		}
	}
	return m.dispatchWatcher(ctx, r.Dispatch, o)
}

// ValidateRequest asks whether a commit could be deployed. The job's result is a [watcher.Validation].
type ValidateRequest struct {
	Dispatch
	Source
}

// Validate builds nothing. On this machine, if it is no watcher, it is [ValidateCheckout].
func (m *Machine) Validate(ctx context.Context, r ValidateRequest) (Job, error) {
	if m.isSelf(r.To) && !m.isWatcher() && r.Source == (Source{}) {
		s, _ := m.settings.Watcher()
		return validateCheckout(ctx, m.name, s.ManifestPath)
	}
	o := &validateOrder{commitArgs: commitArgs(r.Source)}
	return m.dispatchCommit(ctx, r.Dispatch, o, &o.commitArgs)
}

// ValidateCheckout checks the working copy that holds the working directory. It needs no settings, and records no job.
func ValidateCheckout(ctx context.Context, source settings.Source) (Job, error) {
	return validateCheckout(ctx, "", settings.ManifestPath(source))
}

func validateCheckout(ctx context.Context, machine, manifestPath string) (job Job, err error) {
	root := "."
	if repo, err := git.Discover(ctx, root); err == nil {
		root = repo.WorkTree
	}
	now := orNull(time.Now())
	job.JobSummary = JobSummary{
		ID: letter.NewID(), State: JobSucceeded, Kind: "validate", Topic: "validate the working copy", From: machine, To: machine, Created: now, Ended: now,
	}
	validation, problems := watcher.ValidateDir(root, manifestPath)
	if problems != nil {
		job.State, job.Error = JobFailed, fault.From(problems)
	}
	job.Result, err = json.Marshal(validation)
	return job, err
}

// knownDeployment is what this machine knows of a watcher now. It is empty if it knows nothing.
func (m *Machine) knownDeployment(machine string) descriptors.Deployment {
	var known *descriptors.Deployment
	if m.isSelf(machine) {
		known = m.deployment()
	} else if peers, _ := m.peers(); peers[machine].Descriptor != nil { // Sending reports a file that cannot be read.
		known = peers[machine].Descriptor.Deployment
	}
	return *cmp.Or(known, &descriptors.Deployment{})
}

func (m *Machine) dispatchWatcher(ctx context.Context, d Dispatch, o watcherOrder, attach ...string) (Job, error) {
	if err := o.wellFormed(); err != nil {
		return Job{}, err
	}
	return m.dispatch(ctx, d, &watcherJob{o}, attach)
}

// unpushedWarning is no refusal, since the commit may be pushed before the job arrives, or have been from elsewhere.
func (m *Machine) unpushedWarning(ctx context.Context, to, commit string) []string {
	if m.isSelf(to) || commit == "" {
		return nil
	}
	target := m.knownDeployment(to)
	if !watcher.IsUnpushed(ctx, ".", commit, target) {
		return nil
	}
	if target.Branch == "" {
		return []string{fmt.Sprintf("%s will probably refuse commit %.12s, which it does not seem to have: send it with --bundle, or push it if %[1]s watches a branch.", to, commit)}
	}
	return []string{plaintext.Line(fmt.Sprintf("%s will probably refuse commit %.12s, which as far as this checkout knows is not on the remote's %s: push it there, or use --bundle.", to, commit, target.Branch))}
}

// dispatchCommit pins the order's commit, so that the letter means the same whenever it is read, and attaches its bundle.
func (m *Machine) dispatchCommit(ctx context.Context, d Dispatch, o watcherOrder, c *commitArgs) (_ Job, err error) {
	if err := o.wellFormed(); err != nil {
		return Job{}, err
	}
	if c.Bundle || c.Ref != "" && !m.isSelf(d.To) {
		if c.Ref, err = watcher.Pin(ctx, ".", c.Ref); err != nil {
			return Job{}, err
		}
	}
	if !c.Bundle {
		return m.dispatch(ctx, d, &watcherJob{o}, nil, m.unpushedWarning(ctx, d.To, c.Ref)...)
	}
	dir, err := os.MkdirTemp("", "fleetpost-bundle-")
	if err != nil {
		return Job{}, err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // It is only a temporary folder.
	file, err := os.Create(filepath.Join(dir, bundleName))
	if err != nil {
		return Job{}, err
	}
	commits, err := watcher.MakeBundle(ctx, ".", c.Ref, m.knownDeployment(d.To).Commits, file)
	if err = cmp.Or(err, file.Close()); err != nil {
		return Job{}, err
	}
	event.Tell(ctx, "bundle", "commits that %s lacks: %d", cmp.Or(d.To, m.name), commits)
	if commits == 0 {
		return m.dispatchWatcher(ctx, d, o)
	}
	return m.dispatchWatcher(ctx, d, o, file.Name())
}
