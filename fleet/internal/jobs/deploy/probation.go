package deploy

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/watcher"
)

// A deploy ends at the switch, and the ledger and its status keep that end. If a release then fails
// its probation, the job is shown as failed. That is worked out from its Later each time, since
// statuses come in any order and a degraded release may yet be proven.

func isSwitch(kind string) bool { return kind == "deploy" || kind == "rollback" }

func hasSwitched(e ledger.Entry) bool {
	return e.State == ledger.Succeeded && e.Letter.Job != nil && isSwitch(e.Letter.Job.Kind)
}

// Revisions shows a job as failed if one of its releases did not get through probation.
func (d *Deploys) Revisions() func(ledger.Entry, *jobs.Job) {
	unannounced := sync.OnceValue(d.unannounced)
	return func(e ledger.Entry, job *jobs.Job) {
		if hasSwitched(e) {
			job.Later, job.MayHaveNews = d.later(e, unannounced), e.Side != ledger.Local
			d.markFailure(e, job)
		}
	}
}

// unannounced gives the outcomes that no cycle has passed on yet.
func (d *Deploys) unannounced() (outcomes []watcher.Outcome) {
	if w, err := d.watcher(); err == nil {
		outcomes, _ = w.Outcomes()
	}
	return outcomes
}

// later gives what became of the releases that a job made live, oldest first.
func (d *Deploys) later(e ledger.Entry, unannounced func() []watcher.Outcome) []event.Event {
	var fresh []event.Event
	if e.Side != ledger.Sent {
		for _, outcome := range unannounced() { // First, since an outcome is recorded with its job before it leaves this list.
			if outcome.Requester == e.Key {
				fresh = append(fresh, eventOf(outcome))
			}
		}
	}
	return jobs.MergeEvents(d.jobs.Later(e), fresh)
}

func (d *Deploys) markFailure(e ledger.Entry, job *jobs.Job) {
	isProven := func(news event.Event) bool { return news.Step == string(watcher.Proven) }
	if e.IsProven() || len(slices.DeleteFunc(slices.Clone(job.Later), isProven)) == 0 {
		return // This usual case needs no look at the report.
	}
	failures := slices.DeleteFunc(probations(d.resultOf(e).Releases, job.Later), isProven)
	if len(failures) == 0 {
		return
	}
	var messages []string
	var worst event.Event
	code := fault.Degraded
	for _, failure := range failures {
		messages = append(messages, failure.Message)
		if code != fault.RolledBack {
			worst = failure
		}
		if failure.Step == string(watcher.RolledBack) {
			code = fault.RolledBack
		}
	}
	hint := "See `fleet releases`."
	if checkServices(worst.Service) == nil { // The name comes from another machine, and goes into a command.
		hint = "See `fleet logs --service " + worst.Service + "`."
	}
	if e.Side == ledger.Sent {
		hint = jobs.AimAt(e.Letter.To[0], hint)
	}
	job.State, job.LateFailure = ledger.Failed, worst.Step
	job.Error = fault.New(code, "%s", strings.Join(messages, "\n")).Fix("%s", hint)
}

// probations gives, for each service of which there is news, the event that says how its probation stands.
// What happens to a release after it is proven does not count against its job.
func probations(releases []descriptors.Release, later []event.Event) (standing []event.Event) {
	for _, release := range releases {
		if release.State == descriptors.ReleaseProven {
			standing = append(standing, event.Event{Step: string(watcher.Proven), Service: release.Service})
		}
	}
	for _, e := range later {
		if !slices.Contains([]watcher.OutcomeKind{watcher.Proven, watcher.RolledBack, watcher.Degraded}, watcher.OutcomeKind(e.Step)) {
			continue
		}
		switch i := slices.IndexFunc(standing, func(s event.Event) bool { return s.Service == e.Service }); {
		case i < 0:
			standing = append(standing, e)
		case standing[i].Step == string(watcher.Degraded):
			standing[i] = e
		}
	}
	return standing
}

// resultOf gives what a finished deploy or rollback made live, as it stood then.
func (d *Deploys) resultOf(e ledger.Entry) (result watcher.Result) {
	saved, _ := d.jobs.Result(e)
	_ = json.Unmarshal(saved, &result) // A job without a result made nothing live.
	return result
}

// Announce publishes the services' status, and mails what became of releases while nobody was waiting.
// What cannot leave now stays queued for the next cycle.
func (d *Deploys) Announce(ctx context.Context) error {
	w, err := d.watcher()
	if err != nil {
		return err
	}
	// Listed first, so that what is published is no older than what is mailed.
	outcomes, unreadable := w.Outcomes()
	visit := d.self.BriefVisit(ctx)
	// Left before the pulse moves, which is when later waves look for them.
	verdicts, verdictErr := d.jobs.Receipts.GiveVerdicts(ctx, visit)
	d.changed(ctx)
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
	for _, sent := range verdicts {
		d.mail.TrySending(ctx, visit, sent)
	}
	return fault.Join(unreadable, verdictErr)
}

// announceUndone tells the job whose probation this rollback has cut short. No keeper reports a rollback that a person asked for.
// The rollback stands even if that fails.
func (r run) announceUndone(ctx context.Context, result watcher.Result) {
	for _, live := range result.Releases {
		job, left := r.deploys.lastSwitch(live.Service)
		ended := slices.ContainsFunc(probations([]descriptors.Release{left}, r.deploys.later(job, r.deploys.unannounced)), func(e event.Event) bool {
			return e.Service == left.Service && e.Step != string(watcher.Degraded)
		})
		rolledBack := slices.ContainsFunc(cmp.Or(r.deploys.deployment(), &descriptors.Deployment{}).Releases, func(now descriptors.Release) bool {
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
		for _, release := range d.resultOf(*e).Releases {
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
