package overview

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/lists"
)

// The terminal and the page say things in the same words, which are in this file.

// namesInList is how many machines a sentence names before it counts the rest.
const namesInList = 4

// Headline says how much needs attention.
func (o Overview) Headline() string {
	switch len(o.Attention) {
	case 0:
		return "Nothing needs attention"
	case 1:
		return "1 thing needs attention"
	}
	return number(len(o.Attention)) + " things need attention"
}

// Census counts the machines, as in "12 machines: 1 failing, 11 ok".
func (o Overview) Census() string {
	var parts []amount
	for _, state := range States() {
		parts = append(parts, amount{o.count(state), string(state)})
	}
	return plural(len(o.Machines), "machine") + ": " + amounts(parts...)
}

func (o Overview) count(state State) (n int) {
	for _, m := range o.Machines {
		if m.State == state {
			n++
		}
	}
	return n
}

// Jobs sums up a group's counts.
func (g Group) Jobs() (sum JobCounts) {
	if !g.IsRollout() {
		return tally(g.Counts)
	}
	for _, p := range g.Places {
		sum = sum.Plus(p.count())
	}
	return sum
}

// Progress is as in "17 of 20 done".
func (g Group) Progress() string {
	c := g.Jobs()
	if g.IsRollout() {
		return number(c.Succeeded) + " of " + number(c.Total()) + " proven"
	}
	return number(c.Total()-c.Running-c.Waiting) + " of " + number(c.Total()) + " done"
}

// Remainder tells of the jobs that have not succeeded, as in "1 failed, 2 waiting (2 asleep)". Of a rollout it gives the wave.
func (g Group) Remainder() string {
	if g.IsRollout() {
		return g.stage()
	}
	c := g.Jobs()
	waiting := "waiting"
	if g.Note != "" {
		waiting += " (" + g.Note + ")"
	}
	return amounts(amount{c.Failed, "failed"}, amount{c.Cancelled, "cancelled"}, amount{c.Running, "running"}, amount{c.Waiting, waiting})
}

// Plus adds two counts.
func (c JobCounts) Plus(d JobCounts) JobCounts {
	return JobCounts{c.Running + d.Running, c.Waiting + d.Waiting, c.Succeeded + d.Succeeded, c.Failed + d.Failed, c.Cancelled + d.Cancelled}
}

// Total counts the jobs in every state.
func (c JobCounts) Total() int { return c.Running + c.Waiting + c.Succeeded + c.Failed + c.Cancelled }

// String has the worst first, since the end may be cut off. It is empty if there are no jobs.
func (c JobCounts) String() string {
	return amounts(amount{c.Failed, "failed"}, amount{c.Running, "running"}, amount{c.Waiting, "waiting"}, amount{c.Succeeded, "ok"}, amount{c.Cancelled, "cancelled"})
}

func countOf(state ledger.State, n int) JobCounts {
	switch {
	case state == ledger.Running:
		return JobCounts{Running: n}
	case !state.Final():
		return JobCounts{Waiting: n}
	case state == ledger.Succeeded:
		return JobCounts{Succeeded: n}
	case state == ledger.Cancelled:
		return JobCounts{Cancelled: n}
	}
	return JobCounts{Failed: n}
}

func tally(counts map[ledger.State]int) (sum JobCounts) {
	for state, n := range counts {
		sum = sum.Plus(countOf(state, n))
	}
	return sum
}

// IsFailing reports whether a service needs a person. One that a person has stopped does not.
func (s Service) IsFailing() bool {
	return s.Alert || s.State == descriptors.ServiceDown || s.State == descriptors.ServiceDegraded || s.Health == descriptors.Unhealthy
}

// Condition is a service's state, or the reason why one that runs is failing.
func (s Service) Condition() string {
	switch {
	case s.State != descriptors.ServiceRunning:
		return string(s.State)
	case s.Health == descriptors.Unhealthy:
		return string(s.Health)
	case s.Alert:
		return "alerting"
	}
	return string(s.State)
}

// String is a service's name, with its condition unless it simply runs.
func (s Service) String() string {
	if s.Condition() == string(descriptors.ServiceRunning) {
		return s.Name
	}
	return s.Name + " " + s.Condition()
}

func whyPending(group []jobs.Summary) string {
	n := map[jobs.Cause]int{}
	for _, job := range group {
		n[job.WaitingFor]++
	}
	return amounts(
		amount{n[jobs.Asleep], "asleep"}, amount{n[jobs.Busy], "busy"}, amount{n[jobs.UnknownKey], "without this machine's key"},
		amount{n[jobs.EarlierJobs], "after earlier jobs"}, amount{n[jobs.NextCycle], "at the next cycle"},
	)
}

type amount struct {
	n    int
	what string
}

// amounts lists those that are not zero.
func amounts(all ...amount) string {
	var parts []string
	for _, a := range all {
		if a.n > 0 {
			parts = append(parts, number(a.n)+" "+a.what)
		}
	}
	return strings.Join(parts, ", ")
}

// number has commas between thousands.
func number(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", number(n/1000), n%1000)
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return number(n) + " " + noun + "s"
}

// someMachines names one machine, and counts several.
func someMachines(names []string) string {
	if len(names) == 1 {
		return names[0]
	}
	return plural(len(names), "machine")
}

func listOf(names []string) string { return lists.Some(names, namesInList) }
