package deploy

import (
	"context"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lists"
	"github.com/fleetpost/fleetpost/watcher"
)

// CheckWaiting implements [jobs.Staged].
func (*outgoing) CheckWaiting(machines []descriptors.Machine) error {
	var followers []string
	for _, m := range machines {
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
func (o *outgoing) Probation(ctx context.Context) time.Duration {
	s, _ := o.deploys.self.Settings.Watcher() // Only the manifest's path matters here.
	return watcher.LongestProbation(ctx, ".", o.commit.Ref, s.ManifestPath, o.watcherOrder.(*deployOrder).Only)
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
	case failure == nil && e.Order().Wave == 1 && len(result.Releases)+len(result.Unchanged) == 0:
		failure = fault.New(fault.Refused, "the commit has no service for %s, so it was not tried", d.self.Name).Fix("Put a machine into the first wave that runs its services.")
	case failure == nil:
		return &ledger.Verdict{State: ledger.Proven, Commit: result.Commit}
	}
	return &ledger.Verdict{State: ledger.Unproven, Commit: result.Commit, Error: failure}
}

