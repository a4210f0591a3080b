package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/ledger"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/watcher"
)

// announce publishes the services' status, and mails what became of releases while nobody was waiting.
// What cannot leave now stays queued for the next cycle.
func (m *Machine) announce(ctx context.Context) error {
	w, err := m.watcher()
	if err != nil {
		return err
	}
	// Listed first, so that what is published is no older than what is mailed.
	outcomes, unreadable := w.Outcomes()
	m.republish(ctx)
	visit := m.errand(ctx)
	for _, outcome := range outcomes {
		event.Tell(ctx, string(outcome.Kind), "%s", outcome.Message)
		sent, err := m.queueOutcome(ctx, outcome, outcome.Kind != watcher.Proven)
		if err == nil {
			err = w.Acknowledge(outcome.ID)
		}
		if err != nil {
			return err
		}
		if sent != nil {
			m.trySending(ctx, visit, *sent)
		}
	}
	return unreadable
}

// announceUndone tells the job whose probation this rollback has cut short. No keeper reports what a person asked for.
// The rollback stands even if that fails.
func (r *jobRun) announceUndone(ctx context.Context, result watcher.Result) {
	for _, live := range result.Releases {
		job, left := r.lastSwitch(live.Service)
		ended := slices.ContainsFunc(probations([]descriptors.Release{left}, r.hindsight().later(job)), func(e event.Event) bool {
			return e.Service == left.Service && e.Step != string(watcher.Degraded)
		})
		rolledBack := slices.ContainsFunc(r.knownDeployment("").Releases, func(now descriptors.Release) bool {
			return now.Number == left.Number && now.State == descriptors.ReleaseRolledBack
		})
		if ended || !rolledBack {
			continue
		}
		by := r.entry.Letter.From
		sent, err := r.queueOutcome(ctx, watcher.Outcome{
			ID: "undone-by-" + r.entry.Key, Kind: watcher.RolledBack, Time: r.entry.Started, Service: left.Service, Requester: job.Key,
			Message: fmt.Sprintf("%s: release %d was rolled back in probation, on request from %s, so release %d is live again", left.Service, left.Number, by, live.Number),
		}, by != job.Letter.From)
		if err != nil {
			event.Tell(ctx, "warning", "job %s could not be told of this rollback: %v", job.Letter.ID, err)
		} else if sent != nil {
			r.trySending(ctx, r.errand(ctx), *sent)
		}
	}
}

// lastSwitch gives the last job that made a release of that service live here, and the release. Both are zero if there is none.
func (m *Machine) lastSwitch(service string) (ledger.Entry, descriptors.Release) {
	book, _, _ := m.ledger.Read() // The job that asks has just been recorded in it.
	jobs := slices.DeleteFunc(book.Jobs, func(e *ledger.Entry) bool { return e.Side == ledger.Sent || !hasSwitched(*e) })
	slices.SortStableFunc(jobs, func(a, b *ledger.Entry) int { return a.Ended.Compare(b.Ended) })
	for _, e := range slices.Backward(jobs) {
		for _, release := range m.releasesOf(*e) {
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

// queueOutcome may be repeated after a crash, or by two processes: the letter's id comes from the outcome.
func (m *Machine) queueOutcome(ctx context.Context, outcome watcher.Outcome, attention bool) (*mailbox.Sent, error) {
	news := report{Later: []event.Event{eventOf(outcome)}}
	s, _ := m.settings.Watcher()
	h := m.newHeader(letter.Status, plaintext.Cut(plaintext.Line(aimAt(m.name, outcome.Message)), 200), m.answerExpiry())
	h.ID = mailbox.Digest(fmt.Append(nil, m.name, outcome.ID, outcome.Time.UnixNano()))[:len(h.ID)]
	h.To, h.Thread, h.Attention = s.Notify, h.ID, attention

	if job, err := m.ledger.Get(outcome.Requester); err == nil {
		if err := damage.Update(m.damage, laterFile(job.Key), laterFormat, func(later *[]event.Event) error {
			*later = mergeEvents(*later, news.Later)
			return nil
		}); err != nil {
			return nil, err
		}
		if job.Side == ledger.Received {
			h.To, h.Thread, h.InReplyTo = []string{job.Letter.From}, cmp.Or(job.Letter.Thread, h.ID), job.Letter.ID
		}
	}
	if len(h.To) == 0 {
		return nil, nil
	}
	sent, err := m.queueStatus(ctx, h, news, "")
	return &sent, err
}
