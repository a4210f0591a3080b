package overview

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/internal/duration"
	"github.com/fleetpost/fleetpost/internal/lists"
)

// maxEntries bounds the size of the page. The chart still has every event.
const maxEntries = 2000

// entry is a line of the list under the chart: a job, a whole group, or one commit's releases of a service.
type entry struct {
	Tone                  tone
	Start                 time.Time
	Title, Where, Outcome string
	ID, Detail            string
	Machines              []string
}

type entryList struct {
	Entries []entry
	Omitted int
}

// List is the timeline in words, newest first.
func (p page) List() entryList {
	type key struct{ id, service string }
	keyOf := func(e Event) key {
		if e.Kind == ReleaseEvent {
			return key{e.ID, e.Title}
		}
		return key{id: cmp.Or(e.Group, e.ID)}
	}
	var entries []entry
	for _, events := range lists.GroupBy(p.Timeline, keyOf) {
		entries = append(entries, entryOf(events))
	}
	slices.SortStableFunc(entries, func(x, y entry) int { return y.Start.Compare(x.Start) })
	return entryList{entries[:min(len(entries), maxEntries)], max(len(entries)-maxEntries, 0)}
}

func entryOf(events []Event) entry {
	worst := slices.MaxFunc(events, func(x, y Event) int { return x.urgency() - y.urgency() })
	e := entry{
		Tone: worst.tone(), Start: events[len(events)-1].Start, Title: worst.heading(), Outcome: statesOf(events), ID: worst.ID, Detail: worst.Detail,
		Machines: distinct(mapped(events, func(e Event) string { return e.Machine })),
	}
	e.Where = someMachines(e.Machines)
	switch {
	case worst.Kind == ReleaseEvent:
		e.ID = fmt.Sprintf("%.12s", worst.ID)
	case len(events) > 1:
		e.ID = cmp.Or(worst.Group, worst.ID)
	}
	return e
}

// urgency says which event speaks for several. A group in which a job still waits is not shown as a success.
func (e Event) urgency() int {
	if e.End == nil && e.tone() == idle {
		return 2*good.layer() + 1
	}
	return 2 * e.tone().layer()
}

func (e Event) heading() string {
	if e.Kind == ReleaseEvent {
		return "release " + e.Title
	}
	return e.Title
}

// statesOf is the state of one event, or the counts of several.
func statesOf(events []Event) string {
	if e := events[0]; len(events) == 1 {
		if e.tone() == good && e.End.After(e.Start) {
			return e.State + " in " + duration.Roughly(e.End.Sub(e.Start))
		}
		return e.State
	}
	byUrgency := slices.SortedStableFunc(slices.Values(events), func(x, y Event) int { return y.urgency() - x.urgency() })
	var counts []amount
	for _, same := range lists.GroupBy(byUrgency, func(e Event) string { return e.State }) {
		counts = append(counts, amount{len(same), same[0].State})
	}
	return amounts(counts...)
}

func mapped(events []Event, field func(Event) string) []string {
	values := make([]string, len(events))
	for i, e := range events {
		values[i] = field(e)
	}
	return values
}

// distinct sorts words in place, and drops those that repeat.
func distinct(words []string) []string {
	slices.Sort(words)
	return slices.Compact(words)
}
