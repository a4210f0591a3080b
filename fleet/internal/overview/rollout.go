package overview

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/lists"
)

// Place is where one machine stands in a rollout.
type Place struct {
	Machine string `json:"machine"`
	Wave    int    `json:"wave"`
	// State is the word that `fleet job` has for it, such as "probation", "proven" or "halted".
	State      string     `json:"state"`
	WaitingFor jobs.Cause `json:"waiting_for,omitempty"`
	// WaitsFor names the first few machines of an earlier wave whose verdicts are missing.
	WaitsFor []string `json:"waits_for,omitempty"`
}

// placesOf is in the order of waves, and then of names.
func placesOf(rollout []jobs.Summary) (places []Place) {
	for _, job := range rollout {
		place := Place{Machine: name(job.Machine), Wave: job.Wave, State: name(job.Headline()), WaitingFor: job.WaitingFor}
		for _, machine := range job.WaitsFor {
			place.WaitsFor = append(place.WaitsFor, name(machine))
		}
		places = append(places, place)
	}
	slices.SortFunc(places, func(x, y Place) int { return cmp.Or(x.Wave-y.Wave, cmp.Compare(x.Machine, y.Machine)) })
	return places
}

// count takes a release in probation as still running, since the next wave waits for it.
func (p Place) count() JobCounts {
	switch p.State {
	case "proven":
		return JobCounts{Succeeded: 1}
	case "probation":
		return JobCounts{Running: 1}
	case "halted":
		return JobCounts{Cancelled: 1}
	case string(ledger.Queued), string(ledger.Pending), string(ledger.Running), string(ledger.Succeeded), string(ledger.Cancelled):
		return countOf(ledger.State(p.State), 1)
	}
	return JobCounts{Failed: 1}
}

// IsRollout reports whether the group goes in waves.
func (g Group) IsRollout() bool { return g.Waves > 0 }

// stage is as in "wave 2 of 5", which is the last that has begun or may begin.
func (g Group) stage() string {
	if g.HaltedIn > 0 {
		return fmt.Sprintf("halted in wave %d of %d", g.HaltedIn, g.Waves)
	}
	wave := 1
	for _, p := range g.Places {
		if c := p.count(); c.Running+c.Succeeded > 0 || p.WaitingFor != "" && p.WaitingFor != jobs.EarlierJobs {
			wave = p.Wave
		}
	}
	return fmt.Sprintf("at wave %d of %d", wave, g.Waves)
}

// WaveRow is the machines of a rollout that stand alike, as a line of a table.
type WaveRow struct {
	// Waves is as in "2", or "3-5".
	Waves, State string
	// WaitsFor is in words, and empty for those that do not wait.
	WaitsFor string
	Machines []string
	Jobs     JobCounts
}

// Tally is as in "250 pending".
func (r WaveRow) Tally() string { return number(len(r.Machines)) + " " + r.State }

// Some names the first few machines.
func (r WaveRow) Some() string { return listOf(r.Machines) }

// IsLong reports whether [WaveRow.Some] leaves a machine out.
func (r WaveRow) IsLong() bool { return len(r.Machines) > namesInList+1 }

// ByWave has a row for each wave and state.
func (g Group) ByWave() []WaveRow { return g.waveRows(func(p Place) int { return p.Wave }) }

// ByState puts the waves together, for a small screen.
func (g Group) ByState() []WaveRow { return g.waveRows(func(Place) int { return 0 }) }

func (g Group) waveRows(waveOf func(Place) int) (rows []WaveRow) {
	type key struct {
		wave  int
		state string
		cause jobs.Cause
	}
	for _, same := range lists.GroupBy(g.Places, func(p Place) key { return key{waveOf(p), p.State, p.WaitingFor} }) {
		first, last := same[0], same[len(same)-1]
		row := WaveRow{Waves: strconv.Itoa(first.Wave), State: first.State, WaitsFor: g.waitOf(first)}
		if last.Wave != first.Wave {
			row.Waves += "-" + strconv.Itoa(last.Wave)
		}
		for _, p := range same {
			row.Machines, row.Jobs = append(row.Machines, p.Machine), row.Jobs.Plus(p.count())
		}
		rows = append(rows, row)
	}
	return rows
}

func (g Group) waitOf(p Place) string {
	switch p.WaitingFor {
	case jobs.NextCycle:
		return "its next cycle"
	case jobs.Asleep:
		return "a cycle (asleep)"
	case jobs.Busy:
		return "another job"
	case jobs.UnknownKey:
		return "this machine's key"
	case jobs.EarlierJobs:
		return g.awaitedBy(p)
	}
	return ""
}

// awaitedBy counts from the rollout, since a place names only the first few.
func (g Group) awaitedBy(p Place) string {
	first := slices.IndexFunc(g.Places, func(other Place) bool { return slices.Contains(p.WaitsFor, other.Machine) })
	switch {
	case first < 0 && g.HaltedIn > 0:
		return "news of the halt"
	case first < 0:
		return "earlier jobs"
	}
	wave := g.Places[first].Wave
	var unproven []string
	for _, other := range g.Places {
		if other.Wave == wave && other.count().Succeeded == 0 {
			unproven = append(unproven, other.Machine)
		}
	}
	if len(unproven) > maxAwaited {
		return fmt.Sprintf("%s of wave %d", number(len(unproven)), wave)
	}
	return listOf(unproven)
}

// maxAwaited is how many awaited machines a row names. Their own rows name more.
const maxAwaited = 3
