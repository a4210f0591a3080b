package deploy

import (
	"context"
	"fmt"
	"slices"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/ledger"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/watcher"
)

// Announce publishes the services' status, and mails what became of releases while nobody was waiting.
// What cannot leave now stays queued for the next cycle.
func (d *Deploys) Announce(ctx context.Context) error {
	w, err := d.watcher()
	if err != nil {
		return err
	}
	// Listed first, so that what is published is no older than what is mailed.
	outcomes, unreadable := w.Outcomes()
	d.changed(ctx)
	visit := d.self.BriefVisit(ctx)
	for _, outcome := range outcomes {
		event.Tell(ctx, string(outcome.Kind), "%s", outcome.Message)
		sent, err := d.queueOutcome(ctx, outcome, outcome.Kind != watcher.Proven)
		if err == nil {
			err = w.Acknowledge(outcome.ID)
		}
		if err != nil {
			return err
		}
		if sent != nil {
			d.mail.TrySending(ctx, visit, *sent)
		}
	}
	return unreadable
}

// announceUndone tells the job whose probation this rollback has cut short. No keeper reports a rollback that a person asked for.
// The rollback stands even if that fails.
func (r run) announceUndone(ctx context.Context, result watcher.Result) {
	for _, live := range result.Releases {
		job, left := r.deploys.lastSwitch(live.Service)
		ended := slices.ContainsFunc(probations([]descriptors.Release{left}, r.deploys.later(job, r.deploys.unannounced)), func(e event.Event) bool {
			return e.Service == left.Service && e.Step != string(watcher.Degraded)
		})
		rolledBack := slices.ContainsFunc(r.deploys.knownDeployment("").Releases, func(now descriptors.Release) bool {
			return now.Number == left.Number && now.State == descriptors.ReleaseRolledBack
		})
		if ended || !rolledBack {
			continue
		}
		by := r.Entry.Letter.From
		sent, err := r.deploys.queueOutcome(ctx, watcher.Outcome{
			ID: "undone-by-" + r.Entry.Key, Kind: watcher.RolledBack, Time: r.Entry.Started, Service: left.Service, Requester: job.Key,
			Message: fmt.Sprintf("%s: release %d was rolled back in probation, on request from %s, so release %d is live again", left.Service, left.Number, by, live.Number),
		}, by != job.Letter.From)
		if err != nil {
			event.Tell(ctx, "warning", "job %s could not be told of this rollback: %v", job.Letter.ID, err)
		} else if sent != nil {
			r.deploys.mail.TrySending(ctx, r.deploys.self.BriefVisit(ctx), *sent)
		}
	}
}

// lastSwitch gives the last job that made a release of that service live here, and the release. Both are zero if there is none.
func (d *Deploys) lastSwitch(service string) (ledger.Entry, descriptors.Release) {
	book, _, _ := d.jobs.Ledger.Read() // The job that asks has just been recorded in it.
	switches := slices.DeleteFunc(book.Jobs, func(e *ledger.Entry) bool { return e.Side == ledger.Sent || !hasSwitched(*e) })
	slices.SortStableFunc(switches, func(a, b *ledger.Entry) int { return a.Ended.Compare(b.Ended) })
	for _, e := range slices.Backward(switches) {
		for _, release := range d.releasesOf(*e) {
			if release.Service == service {
				return *e, release
			}
		}
	}
	return ledger.Entry{}, descriptors.Release{}
}

func eventOf(outcome watcher.Outcome) event.Event {
	return event.Event{Time: outcome.Time, Step: string(outcome.Kind), Service: outcome.Service, Message: outcome.Message}
}

func (d *Deploys) queueOutcome(ctx context.Context, outcome watcher.Outcome, attention bool) (*mailbox.Sent, error) {
	s, _ := d.self.Settings.Watcher()
	return d.jobs.QueueNews(ctx, jobs.News{Event: eventOf(outcome), ID: outcome.ID, Job: outcome.Requester, To: s.Notify, Attention: attention})
}
