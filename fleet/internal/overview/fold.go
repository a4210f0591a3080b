package overview

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/lists"
)

// Row is one machine, or several in the same state, as a line of a table.
type Row struct {
	// Name is as in "web-001 +39" for several.
	Name  string
	State State
	// Tags are those that all of them have, and LastCycle is the oldest.
	Tags      []string
	LastCycle *time.Time
	Version   string
	Jobs      JobCounts
	Services  string
}

// folding is how far the machines in one state are put together.
type folding int

const (
	apart folding = iota
	// alike puts together those with the same tags, version and services.
	alike
	together
)

// Rows folds the machines until they take at most limit rows, and those in trouble last.
// This machine and each state always keep a row. A limit of zero folds nothing.
func (o Overview) Rows(limit int) []Row {
	steps := []struct {
		state State
		to    folding
	}{
		{OK, alike}, {Quiet, alike}, {Busy, alike}, {Overdue, alike}, {Quiet, together}, {Busy, together},
		{Failing, alike}, {Overdue, together}, {OK, together}, {Failing, together},
	}
	foldings := map[State]folding{}
	sets := o.fold(foldings)
	for _, step := range steps {
		if limit == 0 || len(sets) <= limit {
			break
		}
		foldings[step.state] = step.to
		sets = o.fold(foldings)
	}
	rows := make([]Row, len(sets))
	for i, set := range sets {
		rows[i] = rowOf(set)
	}
	return rows
}

func (o Overview) fold(foldings map[State]folding) [][]Machine {
	type key struct {
		state                            State
		machine, tags, version, services string
	}
	return lists.GroupBy(o.Machines, func(m Machine) key {
		switch {
		case m.Machine == o.Machine || foldings[m.State] == apart:
			return key{machine: m.Machine}
		case foldings[m.State] == alike:
			return key{state: m.State, tags: strings.Join(m.Tags, " "), version: m.Version, services: servicesOf(m)}
		}
		return key{state: m.State}
	})
}

func rowOf(machines []Machine) Row {
	first := machines[0]
	row := Row{Name: first.Machine, State: first.State, Tags: slices.Clone(first.Tags), LastCycle: first.LastCycle, Version: first.Version, Services: servicesOf(machines...)}
	var versions []string
	for _, m := range machines {
		row.Tags = slices.DeleteFunc(row.Tags, func(tag string) bool { return !slices.Contains(m.Tags, tag) })
		if local.TimeOf(m.LastCycle).Before(local.TimeOf(row.LastCycle)) {
			row.LastCycle = m.LastCycle
		}
		row.Jobs, versions = row.Jobs.Plus(m.Jobs), append(versions, m.Version)
	}
	if len(machines) > 1 {
		row.Name += fmt.Sprintf(" +%d", len(machines)-1)
	}
	if len(distinct(versions)) > 1 {
		row.Version = "mixed"
	}
	return row
}

// servicesOf names each service once for each condition that it is in, the failing ones first.
func servicesOf(machines ...Machine) string {
	var failing, rest []string
	for _, m := range machines {
		for _, s := range m.Services {
			if s.IsFailing() {
				failing = append(failing, s.String())
			} else {
				rest = append(rest, s.String())
			}
		}
	}
	return strings.Join(append(distinct(failing), distinct(rest)...), ", ")
}
