package deploy

import (
	"context"
	"fmt"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/descriptors/manifest"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lists"
	"github.com/fleetpost/fleetpost/watcher"
)

// Package jobs finds these only at run time.
var (
	_ jobs.Judge  = (*Deploys)(nil)
	_ jobs.Staged = (*outgoing)(nil)
)

// CheckWaiting implements [jobs.Staged].
func (o *outgoing) CheckWaiting(machines []descriptors.Machine) error {
	var followers []string
	for _, m := range machines {
		o.waiting = append(o.waiting, m.Name)
		if m.Deployment.Follow {
			followers = append(followers, m.Name)
		}
	}
	if len(followers) == 0 {
		return nil
	}
	return fault.New(fault.Refused, "a watcher that follows its branch would not wait for its wave, and nothing was sent: %s", lists.Some(followers, 10)).
		Fix("Set WATCHER_FOLLOW=false there and run `fleet sync` there, or put it into the first wave.")
}

// Probation implements [jobs.Staged].
func (o *outgoing) Probation(ctx context.Context) (longest time.Duration) {
	for _, service := range o.manifest(ctx).Services {
		longest = max(longest, service.Health.Probation)
	}
	return longest
}

func (o *outgoing) manifest(ctx context.Context) *manifest.Manifest {
	s, _ := o.deploys.self.Settings.Watcher() // Only the manifest's path matters here.
	return watcher.ServicesAt(ctx, ".", o.commit.Ref, s.ManifestPath, o.watcherOrder.(*deployOrder).Only)
}

// untriedWarnings name the services of a rollout that no canary runs. Those may rightly live on other machines.
func (o *outgoing) untriedWarnings(ctx context.Context, machines []string) (warnings []string) {
	if len(o.waiting) == 0 {
		return nil
	}
	m, tried := o.manifest(ctx), make(map[string]bool)
	for i, machine := range machines {
		for _, service := range m.For(machine) {
			if !tried[service.Name] && i >= len(machines)-len(o.waiting) {
				warnings = append(warnings, fmt.Sprintf("No machine of the first wave runs %s, so the wave of %s is the first to try it.", service.Name, machine))
			}
			tried[service.Name] = true
		}
	}
	return local.FirstWarnings(warnings)
}

// Verdict implements [jobs.Judge].
func (d *Deploys) Verdict(e ledger.Entry) *ledger.Verdict {
	w, err := d.watcher()
	if err != nil {
		return nil // Its keepers go on, and the verdict comes once the settings are put right.
	}
	result := d.resultOf(e)
	ended, failure := w.Verdict(result)
	switch {
	case result.Commit == "":
		failure = fault.New(fault.Damaged, "the record of what it deployed was lost")
	case !ended:
		return nil
	case failure == nil && e.Order().Wave == 1 && len(result.Live()) == 0:
		failure = fault.New(fault.Refused, "the commit has no service for %s, so it was not tried", d.self.Name).Fix("Put a machine into the first wave that runs its services.")
	case failure == nil:
		return &ledger.Verdict{State: ledger.Proven, Commit: result.Commit}
	}
	return &ledger.Verdict{State: ledger.Unproven, Commit: result.Commit, Error: failure}
}
