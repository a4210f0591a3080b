package overview

import (
	"cmp"
	"slices"

	"github.com/fleetpost/fleetpost/fleet/internal/local"
)

// timeline has the jobs that are under way, and the jobs and releases of the last days.
func (b builder) timeline() []Event {
	events := []Event{}
	for _, job := range b.Jobs {
		event := Event{
			Kind: JobEvent, Machine: name(job.Machine), ID: name(job.ID), Title: b.topic(job), Group: name(job.Group),
			State: string(job.State), Start: local.TimeOf(cmp.Or(job.Started, job.Created)), Detail: b.errorOf(job),
		}
		if job.State.Final() {
			event.End = new(b.endOf(job))
		}
		events = append(events, event)
	}
	for _, m := range b.members {
		for _, r := range m.deployment().Releases {
			events = append(events, Event{
				Kind: ReleaseEvent, Machine: name(m.Name), ID: b.word(r.Commit), Title: b.word(r.Service),
				State: name(string(r.State)), Start: local.TimeOf(local.Timestamp(r.Created)), End: local.Timestamp(r.Created), Detail: b.text(cmp.Or(r.Reason, r.Subject)),
			})
		}
	}
	events = slices.DeleteFunc(events, func(e Event) bool {
		return e.Start.IsZero() || e.End != nil && b.Now.Sub(*e.End) > timelineSpan
	})
	slices.SortStableFunc(events, func(x, y Event) int { return y.Start.Compare(x.Start) })
	return events
}
