package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
)

// usualLines is the height of a terminal that does not tell its own.
const usualLines = 24

func overviewCommand(a *app) *cobra.Command {
	var file string
	var all bool
	cmd := &cobra.Command{
		Use:   "overview",
		Short: "Show the whole fleet on one screen, or write it as a web page",
		Long: "Reads local files only. What needs attention comes first, then the machines, rollouts and groups.\n" +
			"On a terminal, machines that are alike share a row if the screen is too small. A pipe gets them all.",
		Example: "  fleet overview\n  fleet overview --html fleet.html",
	}
	cmd.RunE = a.withMachine(func(_ context.Context, m *fleet.Machine, _ []string) error {
		overview, err := m.Overview()
		if err != nil || !cmd.Flags().Changed("html") {
			return show(a.console, overview, err, func(c *console, o fleet.Overview) { printOverview(c.out, o, all) })
		}
		return show(a.console, overview, overview.SavePage(file), func(c *console, o fleet.Overview) {
			c.out.line("Wrote %s. %s.", file, o.Headline())
		})
	})
	cmd.Flags().StringVar(&file, "html", "", "write a page with a timeline and a filter to this `file`")
	cmd.Flags().BoolVar(&all, "all", false, "show every row, even if that takes more than one screen")
	return cmd
}

// overviewParts is what the overview shows of each part.
type overviewParts struct {
	attention []fleet.OverviewItem
	// machines is how many rows they may have.
	machines int
	rollouts []shownRollout
	groups   []fleet.OverviewGroup
}

// shownRollout has no rows if there is room for its title alone.
type shownRollout struct {
	fleet.OverviewGroup
	rows []fleet.OverviewWaveRow
}

func printOverview(s screen, o fleet.Overview, all bool) {
	whole := overviewParts{attention: o.Attention, machines: len(o.Machines)}
	for _, g := range o.Groups {
		if g.IsRollout() {
			whole.rollouts = append(whole.rollouts, shownRollout{g, g.ByWave()})
		} else {
			whole.groups = append(whole.groups, g)
		}
	}
	shown, fits := whole, s.terminal && !all
	columns, lines := s.size()
	if fits {
		shown = shareLines(o, whole, columns, cmp.Or(lines, usualLines))
	}
	machines := o.Rows(shown.machines)

	s.grid(nil, [][]cell{{{o.Headline(), bold}}})
	printAttention(s, shown.attention, columns, fits)
	s.line("")
	s.grid(nil, [][]cell{{{o.Census(), bold}}})
	s.grid([]string{"MACHINE", "STATE", "TAGS", "LAST CYCLE", "VERSION", "JOBS", "SERVICES"}, cells(machines, machineCells))
	for _, rollout := range shown.rollouts {
		printRollout(s, rollout, all)
	}
	if len(shown.groups) > 0 {
		s.line("")
		s.grid([]string{"GROUP UNDER WAY", "TOPIC", "TO", "PROGRESS"}, cells(shown.groups, groupCells))
	}
	if left := leftOut(whole, shown); fits && left != "" {
		s.grid(nil, [][]cell{{{text: "Add --all to see " + left + "."}}})
	}
}

// shareLines deals out the lines of a screen in turns, so that no part crowds out another.
func shareLines(o fleet.Overview, whole overviewParts, columns, lines int) overviewParts {
	attention, machines, groups := 0, len(o.Rows(1)), min(len(whole.groups), 1)
	// Two titles, a gap, the machines' headings, the last line and the shell's prompt. Groups need a gap and headings too.
	free := lines - 6 - machines - 3*groups
	giveAttention := func() {
		if attention == len(whole.attention) {
			return
		}
		if needs := itemHeight(whole.attention[attention], columns); needs <= free || attention == 0 {
			attention, free = attention+1, free-needs
		}
	}
	give := func(limit *int, wanted int) {
		if free > 0 && *limit < wanted {
			*limit++
			free--
		}
	}
	giveAttention()
	rollouts, taken := fitRollouts(whole.rollouts, free-free/4)
	free -= taken
	for range free {
		giveAttention()
		giveAttention()
		give(&groups, len(whole.groups))
		give(&machines, whole.machines)
	}
	// Folding goes in steps, and so may leave lines over.
	folded := len(o.Rows(machines))
	free, machines = free+machines-folded, folded
	for range free {
		giveAttention()
		give(&groups, len(whole.groups))
	}
	return overviewParts{whole.attention[:attention], machines, rollouts, whole.groups[:groups]}
}

// fitRollouts gives the newest the most detail.
func fitRollouts(all []shownRollout, lines int) (shown []shownRollout, taken int) {
	for _, rollout := range all {
		for _, rows := range [][]fleet.OverviewWaveRow{rollout.rows, rollout.ByState(), nil} {
			// A gap, a title, and headings if there are rows.
			if needs := 2 + min(len(rows), 1) + len(rows); taken+needs <= lines {
				shown, taken = append(shown, shownRollout{rollout.OverviewGroup, rows}), taken+needs
				break
			}
		}
	}
	return shown, taken
}

func leftOut(whole, shown overviewParts) string {
	var parts []string
	if n := len(whole.attention) - len(shown.attention); n > 0 {
		parts = append(parts, fmt.Sprintf("%d more to attend to", n))
	}
	if shown.machines < whole.machines {
		parts = append(parts, "each machine")
	}
	if !slices.EqualFunc(whole.rollouts, shown.rollouts, func(a, b shownRollout) bool { return len(a.rows) == len(b.rows) }) {
		parts = append(parts, "each wave")
	}
	if len(shown.groups) < len(whole.groups) {
		parts = append(parts, fmt.Sprintf("all %d groups", len(whole.groups)))
	}
	return strings.Join(parts, ", ")
}

// printRollout names every machine in a pipe. With all, each has a row, since a terminal would cut the list.
func printRollout(s screen, r shownRollout, all bool) {
	s.line("")
	s.grid(nil, [][]cell{{{fmt.Sprintf("Rollout %s: %s, %s (%s)", r.ID, r.Progress(), r.Remainder(), r.Topic), bold}}})
	var table [][]cell
	for _, row := range r.rows {
		add := func(state, machines string) {
			table = append(table, []cell{{text: row.Waves}, {state, waveStyle(row)}, {text: cmp.Or(row.WaitsFor, "-")}, {text: machines}})
		}
		switch {
		case all:
			for _, machine := range row.Machines {
				add(row.State, machine)
			}
		case s.terminal:
			add(row.Tally(), row.Some())
		default:
			add(row.Tally(), strings.Join(row.Machines, ", "))
		}
	}
	s.grid([]string{"WAVE", "STATE", "WAITS FOR", "MACHINES"}, table)
}

func waveStyle(row fleet.OverviewWaveRow) style {
	switch {
	case row.Jobs.Failed > 0:
		return red
	case row.Jobs.Succeeded > 0:
		return green
	}
	return yellow
}

func machineCells(row fleet.OverviewRow) []cell {
	state := cell{text: string(row.State)}
	switch row.State {
	case fleet.MachineFailing:
		state.style = red
	case fleet.MachineOverdue:
		state.style = yellow
	case fleet.MachineOK, fleet.MachineBusy:
		state.style = green
	}
	orDash := func(text string) cell { return cell{text: cmp.Or(text, "-")} }
	return []cell{
		{text: row.Name}, state, orDash(strings.Join(row.Tags, ",")), {text: ago(row.LastCycle)},
		orDash(row.Version), orDash(row.Jobs.String()), orDash(row.Services),
	}
}

func groupCells(g fleet.OverviewGroup) []cell {
	return []cell{{text: g.ID}, {text: g.Topic}, {text: g.To}, {text: g.Progress() + ", " + g.Remainder()}}
}

func cells[T any](items []T, row func(T) []cell) [][]cell {
	table := make([][]cell, len(items))
	for i, item := range items {
		table[i] = row(item)
	}
	return table
}
