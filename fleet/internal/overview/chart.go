package overview

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/duration"
	"github.com/fleetpost/fleetpost/internal/lists"
)

// A chart has a bounded number of lanes and columns. Events that fall together share a mark,
// so the picture is as large for ten thousand jobs as for a hundred.
const (
	maxLanes = 14
	columns  = 96
	// laneHeight is in pixels, and is also in page.css.
	laneHeight = 26
)

// chart is the timeline over one span that ends now.
type chart struct {
	Name     string
	Selected bool
	Lanes    []string
	Ticks    []tick
	Marks    []mark
	span     time.Duration
	now      time.Time
}

type tick struct{ X, Label string }

// mark is the events of one lane that start in the same column and have the same outcome.
type mark struct {
	// Shape is "bar" for jobs, "line" for those that wait, "cross" for failures, or "diamond" for releases.
	Shape string
	Tone  tone
	// X and Width are percentages. Top, Middle and Height are pixels.
	X, Width            string
	Top, Middle, Height int
	Title               string
	// Words and Machines are for the filter.
	Words    string
	Machines []string
}

// Height is that of the lanes together.
func (c chart) Height() int { return len(c.Lanes) * laneHeight }

// Charts has one for each span. The day's is selected, unless the hours have everything or the day has nothing.
func (p page) Charts() []chart {
	charts := []chart{p.chart("2 hours", 2*time.Hour, 20*time.Minute), p.chart("24 hours", duration.Day, 4*time.Hour), p.chart("7 days", timelineSpan, duration.Day)}
	switch {
	case len(p.within(charts[0].span)) == len(p.Timeline):
		charts[0].Selected = true
	case len(charts[1].Marks) == 0:
		charts[2].Selected = true
	default:
		charts[1].Selected = true
	}
	return charts
}

func (p page) within(span time.Duration) []Event {
	return slices.DeleteFunc(slices.Clone(p.Timeline), func(e Event) bool { return e.End != nil && p.AsOf.Sub(*e.End) > span })
}

func (p page) chart(name string, span, step time.Duration) chart {
	c := chart{Name: name, span: span, now: p.AsOf}
	c.Ticks = c.ticks(step, p.zone)
	type place struct {
		column int
		shape  string
		tone   tone
	}
	for i, lane := range p.lanes(p.within(span)) {
		c.Lanes = append(c.Lanes, lane.name)
		for _, events := range lists.GroupBy(lane.events, func(e Event) place { return place{c.column(e.Start), e.shape(), e.tone()} }) {
			c.Marks = append(c.Marks, p.mark(c, i, events))
		}
	}
	slices.SortStableFunc(c.Marks, func(x, y mark) int { return x.layer() - y.layer() })
	return c
}

type lane struct {
	name   string
	events []Event
}

// lanes are machines if few have done anything, and otherwise topics and services.
func (p page) lanes(events []Event) (lanes []lane) {
	nameOf := func(e Event) string { return e.Machine }
	if len(lists.GroupBy(p.Timeline, nameOf)) > maxLanes {
		nameOf = Event.heading
	}
	for _, same := range lists.GroupBy(events, nameOf) {
		lanes = append(lanes, lane{nameOf(same[0]), same})
	}
	var rest []lane
	if len(lanes) > maxLanes {
		slices.SortStableFunc(lanes, func(x, y lane) int { return len(y.events) - len(x.events) })
		other := lane{name: number(len(lanes)-maxLanes+1) + " others"}
		for _, l := range lanes[maxLanes-1:] {
			other.events = append(other.events, l.events...)
		}
		lanes, rest = lanes[:maxLanes-1], []lane{other}
	}
	slices.SortFunc(lanes, func(x, y lane) int { return strings.Compare(x.name, y.name) })
	return append(lanes, rest...)
}

func (p page) mark(c chart, lane int, events []Event) mark {
	first := events[0]
	from, to := c.column(first.Start), 0
	var words []string
	m := mark{Shape: first.shape(), Tone: first.tone(), Middle: lane*laneHeight + laneHeight/2}
	for _, e := range events {
		to = max(to, from, c.column(*cmp.Or(e.End, &c.now)))
		words, m.Machines = append(words, e.heading(), e.State), append(m.Machines, e.Machine)
	}
	m.Words, m.Machines = strings.Join(distinct(words), " "), distinct(m.Machines)
	m.Title = p.Clock(first.Start) + ": " + listOf(distinct(mapped(events, Event.heading))) + " on " + someMachines(m.Machines) + ", " + statesOf(events)

	const gap = 0.2 // Of a column, between two bars.
	m.X, m.Width = percent((float64(from)+gap/2)/columns), percent((float64(to-from+1)-gap)/columns)
	if m.Shape == "cross" || m.Shape == "diamond" {
		m.X = percent((float64(from) + 0.5) / columns)
	}
	// A bar grows with the logarithm of its jobs, and fills its lane at about a hundred.
	m.Height = min(8+2*int(math.Log2(float64(len(events)))), laneHeight-6)
	if m.Shape == "line" {
		m.Height = 2
	}
	m.Top = m.Middle - m.Height/2
	return m
}

func (m mark) layer() int {
	if m.Shape == "diamond" {
		return 2*busy.layer() + 1
	}
	return 2 * m.Tone.layer()
}

func (e Event) shape() string {
	switch {
	case e.tone() == bad:
		return "cross"
	case e.Kind == ReleaseEvent:
		return "diamond"
	case e.End == nil && e.tone() == idle:
		return "line"
	}
	return "bar"
}

// column puts a time outside the span at the nearer edge, since another machine's clock may be wrong.
func (c chart) column(t time.Time) int { return int(min(max(c.fraction(t)*columns, 0), columns-1)) }

func (c chart) fraction(t time.Time) float64 { return 1 - float64(c.now.Sub(t))/float64(c.span) }

// ticks fall on round times of the local clock, also on a day on which that clock changes.
func (c chart) ticks(step time.Duration, zone *time.Location) (ticks []tick) {
	layout := "15:04"
	if step >= duration.Day {
		layout = "Mon 2"
	}
	year, month, day := c.now.Add(-c.span).In(zone).Date()
	for minutes := 0; ; minutes += int(step.Minutes()) {
		t := time.Date(year, month, day, 0, minutes, 0, 0, zone)
		// A label needs room at either edge.
		switch at := c.fraction(t); {
		case at > 0.93:
			return ticks
		case at > 0.03:
			ticks = append(ticks, tick{percent(at), t.Format(layout)})
		}
	}
}
