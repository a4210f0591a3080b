package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

// maxNamed is how many machines a heading or a reason lists.
const maxNamed = 12

// printGroup prints each different result once, and then the table, so that the outcome stays on the screen.
func (p jobPrinter) printGroup() {
	group, out := p.job, p.out
	results := fold(group.Jobs, resultOf)
	number := make(map[string]string)
	for i, same := range results {
		out.styled(bold, "Output %d, of %s:", i+1, listOf(rows(same, func(j fleet.Job) []string { return oneCell(j.Machine) })))
		p.printResult(same[0])
		out.line("")
		for _, job := range same {
			number[job.ID] = fmt.Sprint(i + 1)
		}
	}
	var table [][]cell
	made := 0
	for _, job := range group.Jobs {
		table = append(table, []cell{{text: job.Machine}, stateCell(job.Summary), {text: job.ID}, {text: tookOf(job.Summary)}, {text: number[job.ID]}, {text: detailOf(job)}})
		made += min(len(job.Files), 1)
	}
	out.grid([]string{"MACHINE", "STATE", "JOB", "TOOK", "OUTPUT", "NOTE"}, table)
	out.line("")
	printLeftOut(out, group.LeftOut)
	st := bold
	if group.Unsuccessful() {
		st = red
	}
	out.styled(st, "Group %s for %s: %s (%s). %s.", group.ID, group.To, group.Headline(), group.Topic, group.Tally())
	if !strings.Contains(group.Note, group.Tally()) {
		out.text(group.Note)
	}
	if group.Unsuccessful() {
		out.line("`fleet job JOB` shows one in full.")
	}
	out.warn(group.Warnings...)
	files := ""
	if made > 0 {
		files = fmt.Sprintf("files on %d of its machines", made)
	}
	p.nextStep(files)
}

// printResult indents an action's output, so that no line of it can pass for one of the table's.
func (p jobPrinter) printResult(job fleet.Job) {
	if job.Kind != "action" {
		jobPrinter{console: p.console, job: job}.result()
		return
	}
	for line := range strings.Lines(resultOf(job)) {
		p.out.line("  | %s", strings.TrimSuffix(line, "\n"))
	}
}

// resultOf is equal for jobs that would print the same, and empty if there is nothing to print.
func resultOf(job fleet.Job) string {
	var action fleet.ActionResult
	if job.Kind == "action" && json.Unmarshal(job.Result, &action) == nil {
		return action.Output
	}
	return strings.TrimPrefix(string(job.Result), "null")
}

// fold puts the items together that have the same text, most common first. It leaves out those with none.
func fold[T any](items []T, text func(T) string) (sets [][]T) {
	places := make(map[string]int)
	for _, item := range items {
		key := text(item)
		if key == "" {
			continue
		}
		if _, met := places[key]; !met {
			places[key], sets = len(sets), append(sets, nil)
		}
		sets[places[key]] = append(sets[places[key]], item)
	}
	slices.SortStableFunc(sets, func(a, b []T) int { return len(b) - len(a) })
	return sets
}

func listOf(names [][]string) string {
	all := slices.Concat(names...)
	if len(all) > maxNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(all[:maxNamed], ", "), len(all)-maxNamed)
	}
	return strings.Join(all, ", ")
}

func stateCell(job fleet.JobSummary) cell {
	switch {
	case job.State == fleet.JobSucceeded:
		return cell{job.Headline(), green}
	case job.Unsuccessful():
		return cell{job.Headline(), red}
	}
	return cell{job.Headline(), yellow}
}

func tookOf(job fleet.JobSummary) string {
	if job.Started == nil || job.Ended == nil {
		return ""
	}
	return job.Ended.Sub(*job.Started).Round(time.Second).String()
}

func detailOf(job fleet.Job) string {
	detail := cmp.Or(messageOf(job.Error), job.Note, strings.Join(job.Warnings, " "))
	if job.WaitingFor == fleet.Asleep {
		return "Asleep or offline. " + detail // A narrow table shows only the start.
	}
	return detail
}

// printLeftOut gives each reason once, for all the machines that it holds for.
func printLeftOut(s screen, leftOut []fleet.LeftOut) {
	for _, same := range fold(leftOut, func(l fleet.LeftOut) string { return strings.ReplaceAll(l.Reason, l.Machine, "") }) {
		names := rows(same, func(l fleet.LeftOut) []string { return oneCell(l.Machine) })
		s.styled(yellow, "Left out %s: %s", listOf(names), plaintext.Line(same[0].Reason))
	}
}

func printPreview(c *console, p fleet.Preview) {
	if p.Why == "" {
		c.out.line("The job would go to:")
	} else {
		c.out.line("The job would go to the first of these that takes it. %s", p.Why)
	}
	c.out.table("  ", rows(p.Machines, oneCell))
	printLeftOut(c.out, p.LeftOut)
	c.out.warn(p.Warnings...)
	c.out.line("Nothing was sent.")
}

// printOutput prints what a followed job has printed. With --json it is progress, since stdout has the one document.
func (c *console) printOutput(o fleet.Output) {
	if c.json {
		c.progress(event.Event{Time: time.Now().UTC(), Step: "output", Message: o.Labelled()})
		return
	}
	c.out.output(o.Labelled())
}
