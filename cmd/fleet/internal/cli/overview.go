package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
)

const (
	// usualLines is the height of a terminal that does not tell its own.
	usualLines = 24
	// minMessage is the least width that a command must leave for its message.
	minMessage = 30
)

func overviewCommand(a *app) *cobra.Command {
	var file string
	var all bool
	cmd := &cobra.Command{
		Use:   "overview",
		Short: "Show the whole fleet on one screen, or write it as a web page",
		Long: "Reads local files only. What needs attention comes first, then the machines and the groups under way.\n" +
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

// rowLimits are how many rows each part of the overview may have.
type rowLimits struct{ attention, machines, groups int }

func printOverview(s screen, o fleet.Overview, all bool) {
	limits := rowLimits{len(o.Attention), len(o.Machines), len(o.Groups)}
	columns, lines := s.size()
	if s.terminal && !all {
		limits = shareLines(o, cmp.Or(lines, usualLines))
	}
	machines := o.Rows(limits.machines)

	s.grid(nil, [][]cell{{{o.Headline(), bold}}})
	printAttention(s, o.Attention[:limits.attention], columns)
	s.line("")
	s.grid(nil, [][]cell{{{o.Census(), bold}}})
	s.grid([]string{"MACHINE", "STATE", "TAGS", "LAST CYCLE", "VERSION", "JOBS", "SERVICES"}, cells(machines, machineCells))
	if limits.groups > 0 {
		s.line("")
		s.grid([]string{"GROUP UNDER WAY", "TOPIC", "TO", "PROGRESS"}, cells(o.Groups[:limits.groups], groupCells))
	}
	if left := leftOut(o, limits, len(machines)); left != "" {
		s.grid(nil, [][]cell{{{text: "Add --all to see " + left + "."}}})
	}
}

// shareLines deals out the lines of a screen in turns, so that no part crowds out another.
func shareLines(o fleet.Overview, lines int) rowLimits {
	// Two titles, a gap, the machines' headings, the last line and the shell's prompt. Groups need a gap and headings too.
	free := lines - 6 - 2*min(len(o.Groups), 1)
	limits := rowLimits{min(len(o.Attention), 1), len(o.Rows(1)), min(len(o.Groups), 1)}
	free -= limits.attention + limits.machines + limits.groups
	give := func(limit *int, wanted int) {
		if free > 0 && *limit < wanted {
			*limit++
			free--
		}
	}
	for range free {
		give(&limits.attention, len(o.Attention))
		give(&limits.attention, len(o.Attention))
		give(&limits.groups, len(o.Groups))
		give(&limits.machines, len(o.Machines))
	}
	// Folding goes in steps, and so may leave lines over.
	folded := len(o.Rows(limits.machines))
	free, limits.machines = free+limits.machines-folded, folded
	for range free {
		give(&limits.attention, len(o.Attention))
		give(&limits.groups, len(o.Groups))
	}
	return limits
}

func leftOut(o fleet.Overview, limits rowLimits, machineRows int) string {
	var parts []string
	if n := len(o.Attention) - limits.attention; n > 0 {
		parts = append(parts, fmt.Sprintf("%d more to attend to", n))
	}
	if machineRows < len(o.Machines) {
		parts = append(parts, "each machine")
	}
	if limits.groups < len(o.Groups) {
		parts = append(parts, fmt.Sprintf("all %d groups", len(o.Groups)))
	}
	return strings.Join(parts, ", ")
}

// printAttention cuts messages rather than commands, since half a command is of no use.
// On a screen too narrow for both, it leaves the commands out.
func printAttention(s screen, items []fleet.OverviewItem, columns int) {
	widest := 0
	for _, item := range items {
		widest = max(widest, widthOf(item.Command))
	}
	room := columns - widest - len("x") - 2*len(gridGap)
	s.grid(nil, cells(items, func(item fleet.OverviewItem) []cell {
		message := item.Message
		if item.Detail != "" {
			message += ": " + item.Detail
		}
		switch {
		case columns == 0:
			return []cell{levelSign(item), {text: message}, {text: item.Command}}
		case room < minMessage:
			return []cell{levelSign(item), {text: message}}
		}
		return []cell{levelSign(item), {text: shorten(message, room)}, {text: item.Command}}
	}))
}

func levelSign(item fleet.OverviewItem) cell {
	switch item.Level {
	case fleet.LevelError:
		return cell{"x", red}
	case fleet.LevelWarning:
		return cell{"!", yellow}
	}
	return cell{"*", bold}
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
