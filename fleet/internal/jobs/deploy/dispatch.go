package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/watcher"
)

// outgoing is a watcher's job that is about to be sent. It implements [jobs.Tailored] and [jobs.Staged].
type outgoing struct {
	*watcherJob
	commit commitArgs
	// dir takes the bundle.
	dir string
	// known is what this machine knows of each target's watcher, which may be nothing.
	known map[string]descriptors.Deployment
	// waiting has the machines after a rollout's first wave.
	waiting []string
}

func (d *Deploys) dispatchWatcher(ctx context.Context, to jobs.Dispatch, o watcherOrder) (jobs.Job, error) {
	return d.dispatchCommit(ctx, to, o, &commitArgs{})
}

// dispatchCommit pins the order's commit, so that the letter means the same whenever it is read.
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
	job := &outgoing{watcherJob: &watcherJob{o, d}, commit: *c}
	if c.Bundle {
		job.dir, err = os.MkdirTemp("", "fleetpost-bundle-")
		if err != nil {
			return jobs.Job{}, err
		}
		defer os.RemoveAll(job.dir) //nolint:errcheck // It is only a temporary folder.
	}
	submitted, err := d.jobs.Submit(ctx, to, job, nil)
	if submitted.Preview != nil {
		submitted.Preview.Commit = c.Ref
	}
	return submitted, err
}

func (o *outgoing) Prepare(ctx context.Context, machines []string) (attach, warnings []string, err error) {
	view, _ := o.deploys.peers.View() // Sending reports a file that cannot be read.
	o.known = make(map[string]descriptors.Deployment)
	for _, machine := range machines {
		var known *descriptors.Deployment
		if o.deploys.self.Is(machine) {
			known = o.deploys.deployment()
		} else if d := view.Peers[machine].Descriptor; d != nil {
			known = d.Deployment
		}
		o.known[machine] = *cmp.Or(known, &descriptors.Deployment{})
	}
	if o.commit.Bundle {
		attach, err = o.bundle(ctx, machines)
		return attach, o.untriedWarnings(ctx, machines), err
	}
	return nil, slices.Concat(o.unpushedWarnings(ctx, machines), o.untriedWarnings(ctx, machines)), nil
}

// For says which of that machine's rollbacks the sender knew of.
func (o *outgoing) For(machine string) jobs.Order {
	order := o.watcherOrder
	switch shared := order.(type) {
	case *deployOrder:
		own := *shared
		own.LastRollback, order = o.known[machine].LastRollback, &own
	case *rollbackOrder:
		own := *shared
		own.LastRollback, order = o.known[machine].LastRollback, &own
	}
	return &watcherJob{order, o.deploys}
}

// bundle makes one for all the machines, so it leaves out only what each of them has.
func (o *outgoing) bundle(ctx context.Context, machines []string) (attach []string, err error) {
	shared, who := slices.Clone(o.known[machines[0]].Commits), machines[0]+" lacks"
	for _, machine := range machines[1:] {
		shared, who = slices.DeleteFunc(shared, func(commit string) bool { return !slices.Contains(o.known[machine].Commits, commit) }), "some of them lack"
	}
	file, err := os.Create(filepath.Join(o.dir, bundleName))
	if err != nil {
		return nil, err
	}
	commits, err := watcher.MakeBundle(ctx, ".", o.commit.Ref, shared, file)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	event.Tell(ctx, "bundle", "commits that %s: %d", who, commits)
	if commits == 0 {
		return nil, nil
	}
	return []string{file.Name()}, nil
}

// unpushedWarnings only warn, since the commit may be pushed before the job arrives, or may have been pushed from elsewhere.
func (o *outgoing) unpushedWarnings(ctx context.Context, machines []string) (warnings []string) {
	commit := o.commit.Ref
	unpushed := make(map[string]bool) // Most machines know the same commits, and each answer takes a run of git.
	for _, machine := range machines {
		if commit == "" || o.deploys.self.Is(machine) {
			continue
		}
		target := o.known[machine]
		knows := fmt.Sprint(target.Branch, target.Head, target.Commits)
		if _, asked := unpushed[knows]; !asked {
			unpushed[knows] = watcher.IsUnpushed(ctx, ".", commit, target)
		}
		switch {
		case !unpushed[knows]:
		case target.Branch == "":
			warnings = append(warnings, fmt.Sprintf("%s will probably refuse commit %.12s, which it does not seem to have: send it with --bundle, or push it if %[1]s watches a branch.", machine, commit))
		default:
			warnings = append(warnings, plaintext.Line(fmt.Sprintf("%s will probably refuse commit %.12s, which as far as this checkout knows is not on the remote's %s: push it there, or use --bundle.", machine, commit, target.Branch)))
		}
	}
	return local.FirstWarnings(warnings)
}
