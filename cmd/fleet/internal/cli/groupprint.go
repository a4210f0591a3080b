package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/lists"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/watcher"
)

// maxNamed is how many machines a heading or a reason lists.
const maxNamed = 12

// printGroup prints each different result once, and then the table, so that the outcome stays on the screen.
func (p jobPrinter) printGroup() {
	group, out := p.job, p.out
	numbers := p.printResults()
	var table [][]cell
	made := 0
	for _, job := range group.Jobs {
		table = append(table, []cell{{text: waveOf(job.Summary)}, {text: job.Machine}, stateCell(job.Summary), {text: job.ID}, {text: tookOf(job.Summary)}, {text: numbers[job.ID]}, {text: detailOf(job)}})
		made += min(len(job.Files), 1)
	}
	out.grid(withoutEmptyColumns([]string{"WAVE", "MACHINE", "STATE", "JOB", "TOOK", "OUTPUT", "NOTE"}, table))
	out.line("")
	out.warn(group.LeftOutLines()...)
	p.groupHeadline()
	out.warn(group.Warnings...)
	files := ""
	if made > 0 {
		files = fmt.Sprintf("files on %d of its machines", made)
	}
	p.nextStep(files)
}

// withoutEmptyColumns leaves more of a narrow screen to the notes.
func withoutEmptyColumns(headings []string, table [][]cell) ([]string, [][]cell) {
	for column := len(headings) - 1; column >= 0; column-- {
		if slices.ContainsFunc(table, func(row []cell) bool { return row[column].text != "" }) {
			continue
		}
		headings = slices.Delete(headings, column, column+1)
		for i, row := range table {
			table[i] = slices.Delete(row, column, column+1)
		}
	}
	return headings, table
}

func (p jobPrinter) groupHeadline() {
	group, out, st := p.job, p.out, bold
	if group.Unsuccessful() || group.Halt != nil {
		st = red
	}
	what := "Group"
	if group.Waves > 0 {
		what = "Rollout"
	}
	out.styled(st, "%s %s for %s: %s (%s). %s.", what, group.ID, shortSelector(group.To), group.Headline(), plaintext.Line(group.Topic), group.Tally())
	if !strings.Contains(group.Note, group.Tally()) {
		out.text(group.Note)
	}
	out.text(group.HaltLine())
	out.text(group.UndoAdvice)
	if slices.ContainsFunc(group.LeftOut, func(l fleet.LeftOut) bool { return l.Named }) {
		out.line("It cannot succeed, because a machine that was named is left out.")
	}
	if group.Counts[fleet.JobSucceeded] < len(group.Jobs) {
		out.line("`fleet job JOB` shows one in full.")
	}
}

// printResults gives the number under which each job's result was printed.
func (p jobPrinter) printResults() map[string]string {
	numbers := make(map[string]string)
	for i, same := range fold(p.job.Jobs, resultOf) {
		var machines []string
		for _, job := range same {
			numbers[job.ID], machines = fmt.Sprint(i+1), append(machines, job.Machine)
		}
		p.out.styled(bold, "Output %d, of %s:", i+1, lists.Some(machines, maxNamed))
		shown := same[0]
		if len(same) > 1 {
			shown.To = "MACHINE" // A suggested command is for each of them.
		}
		p.printResult(shown)
		p.out.line("")
	}
	return numbers
}

// printResult indents an action's output, so that no line of it can pass for one of the table's.
func (p jobPrinter) printResult(job fleet.Job) {
	if !runsCommand(job) {
		jobPrinter{console: p.console, job: job}.result()
		return
	}
	printAs(job, func(result fleet.ActionResult) {
		for line := range strings.Lines(result.Output) {
			p.out.line("  | %s", strings.TrimSuffix(line, "\n"))
		}
		printOmitted(p.out, job, result)
	})
}

// resultOf is equal for jobs that would print the same, and empty if there is nothing to print.
// It leaves out the times, which differ on every machine.
func resultOf(job fleet.Job) string {
	if job.Followed {
		return ""
	}
	switch job.Kind {
	case "action", "exec":
		return cmp.Or(resultAs[fleet.ActionResult](job), &fleet.ActionResult{}).Output
	case "deploy", "rollback":
		if result := resultAs[watcher.Result](job); result != nil {
			return fmt.Sprint(result.Commit, result.Superseded, rows(result.Releases, releaseWords), rows(result.Problems, serviceWords))
		}
	case "service":
		if service := resultAs[descriptors.Service](job); service != nil {
			return fmt.Sprint(serviceWords(*service))
		}
	case "logs":
		if logs := resultAs[fleet.Logs](job); logs == nil || len(logs.Lines) == 0 {
			return ""
		}
	case "validate":
		if job.State != fleet.JobSucceeded {
			return ""
		}
	}
	return strings.TrimPrefix(string(job.Result), "null")
}

func releaseWords(r descriptors.Release) []string {
	return []string{r.Service, fmt.Sprint(r.Number), string(r.State), r.Commit, r.Subject}
}

func serviceWords(s descriptors.Service) []string {
	return []string{s.Name, cmp.Or(s.Last, string(s.State)), s.Problem, s.Fix}
}

// fold puts the items together that have the same text, most common first. It leaves out those with none.
func fold[T any](items []T, text func(T) string) (sets [][]T) {
	sets = slices.DeleteFunc(lists.GroupBy(items, text), func(same []T) bool { return text(same[0]) == "" })
	slices.SortStableFunc(sets, func(a, b []T) int { return len(b) - len(a) })
	return sets
}

// shortSelector keeps a long list of names from widening every line of a table.
func shortSelector(selector string) string {
	const maxTerms = 3
	terms := strings.Split(plaintext.Line(selector), ",")
	if len(terms) > maxTerms {
		return fmt.Sprintf("%s and %d more", strings.Join(terms[:maxTerms], ","), len(terms)-maxTerms)
	}
	return strings.Join(terms, ",")
}

func stateCell(job fleet.JobSummary) cell {
	switch {
	case job.State == fleet.JobSucceeded && (job.Wave == 0 || job.Verdict == fleet.Proven):
		return cell{job.Headline(), green}
	case job.Unsuccessful():
		return cell{job.Headline(), red}
	}
	return cell{job.Headline(), yellow}
}

func waveOf(job fleet.JobSummary) string {
	if job.Wave == 0 {
		return ""
	}
	return fmt.Sprint(job.Wave)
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

func printPreview(c *console, p fleet.Preview) {
	table := rows(p.Machines, oneCell)
	switch {
	case len(p.Waves) > 0:
		c.out.line("Commit %.12s would go out in %d waves:", p.Commit, len(p.Waves))
		table = rows(p.Waves, func(w fleet.Wave) []string {
			return []string{fmt.Sprint("wave ", w.Number), "starts by " + w.Expires.Local().Format("Jan 2 15:04"), fmt.Sprintf("needs %d of %d", w.Need, len(w.Machines)), strings.Join(w.Machines, ", ")}
		})
	case p.Why == "":
		c.out.line("The job would go to:")
	default:
		c.out.line("The job would go to the first of these that takes it. %s", p.Why)
	}
	c.out.table("  ", table)
	c.out.warn(p.LeftOutLines()...)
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
