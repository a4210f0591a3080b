package cli

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/watcher"
)

// jobPrinter prints the job document.
type jobPrinter struct {
	*console
	job   fleet.Job
	steps []event.Event
	// waited says that --wait was given.
	waited bool
}

func printJob(c *console, job fleet.Job) { jobPrinter{console: c, job: job}.print() }

// report is where Fleetpost's own messages about the job go. In a pipe, stdout is kept for what a program printed.
func (p jobPrinter) report() screen {
	if !p.out.terminal && !p.job.IsGroup() && (runsCommand(p.job) || p.job.Kind == "logs" || p.job.Kind == "follow-logs") {
		return p.errOut
	}
	return p.out
}

func (p jobPrinter) print() {
	job, report := p.job, p.report()
	if job.IsGroup() {
		p.printGroup()
		return
	}
	if job.LateFailure != "" { // This comes first, because the steps and the result still show a success.
		p.headline()
	}
	report.table("", rows(p.steps, func(e event.Event) []string { return []string{clock(e.Time), e.Step, e.Message} }))
	p.result()
	if job.From == job.To && job.State == fleet.JobSucceeded && job.Kind != "action" && len(job.Later)+len(job.Warnings)+len(job.Files) == 0 {
		return // The result needs no headline.
	}
	if job.LateFailure == "" {
		p.headline()
	}
	report.text(job.Why)
	for _, try := range job.Tries {
		if try.Machine != job.Machine && (try.Error != nil || try.CancelAsked) {
			report.line("It was offered to %s too: %s", try.Machine, cmp.Or(messageOf(try.Error), "it has not answered, and was sent a cancel"))
		}
	}
	report.text(job.Note)
	report.warn(job.LeftOutLines()...)
	report.warn(job.Warnings...)
	for _, ev := range job.Later {
		report.line("Later, %s: %s", clock(ev.Time), ev.Message)
	}
	p.nextStep(strings.Join(job.Files, ", "))
}

// nextStep names what was saved, or else how to get the files that were made, and how to wait.
func (p jobPrinter) nextStep(made string) {
	job, report := p.job, p.report()
	for _, path := range job.Saved {
		report.line("Saved %s", path)
	}
	if made != "" && len(job.Saved) == 0 {
		report.line("It made %s. Get that with `fleet job %s --save DIR`.", made, job.ID)
	}
	switch {
	case !job.State.Final() && p.waited && !job.CancelAsked:
		report.line("The wait ended before the job did. Follow it with `fleet job %s --wait 10m`.", job.ID)
	case !job.State.Final():
		report.line("Follow it with `fleet job %s --wait 10m`.", job.ID)
	}
}

func (p jobPrinter) headline() {
	job, report, st := p.job, p.report(), bold
	if job.Unsuccessful() {
		st = red
	}
	report.styled(st, "Job %s on %s: %s (%s)", job.ID, cmp.Or(job.To, "this machine"), job.Headline(), job.Topic)
	if job.Error != nil {
		report.text(job.Error.Message)
		report.text(job.Error.Hint)
	}
}

func (p jobPrinter) result() {
	switch c, job := p.console, p.job; job.Kind {
	case "action", "exec":
		printAs(job, func(result fleet.ActionResult) {
			if job.Followed {
				return
			}
			c.out.output(result.Output)
			printOmitted(p.report(), job, result)
		})
	case "selfdev":
		printAs(job, func(result fleet.ChangeResult) {
			printGateWarnings(c, result)
			printChange(c, result)
			if result.Bundled {
				c.out.line("`fleet selfdev review %s` shows the diff and the evidence.", job.ID)
			}
		})
	case "validate":
		if job.State == fleet.JobSucceeded { // Otherwise its error lists the problems.
			printAs(job, func(v watcher.Validation) { printValidation(c, v) })
		}
	case "plan":
		printAs(job, func(plan watcher.Plan) { printPlan(c, plan, job) })
	case "deploy", "rollback":
		printAs(job, func(result watcher.Result) { printDeployed(c, result, job) })
	case "service":
		printAs(job, func(s descriptors.Service) {
			c.out.line("%s: %s", s.Name, cmp.Or(s.Last, string(s.State)))
			printServiceProblem(c, s, job.To)
		})
	case "logs", "follow-logs":
		if !job.Followed {
			printAs(job, func(logs fleet.Logs) { printLogs(c.out, p.report(), logs) })
		}
	}
}

// runsCommand reports whether the job's result is a program's exit code and output.
func runsCommand(job fleet.Job) bool { return job.Kind == "action" || job.Kind == "exec" }

func printOmitted(s screen, job fleet.Job, result fleet.ActionResult) {
	fix := "Have the action write long results to $FLEET_OUT."
	if job.Kind == "exec" {
		fix = "Have the command write long results to one of the service's data directories."
	}
	if result.OmittedBytes > 0 {
		s.styled(yellow, "%d bytes in the middle of the output were left out. %s", result.OmittedBytes, fix)
	}
}

func messageOf(err *fault.Error) string {
	if err == nil {
		return ""
	}
	return err.Message
}

// resultAs is nil for a job that has no result.
func resultAs[T any](job fleet.Job) (result *T) {
	if json.Unmarshal(job.Result, &result) != nil {
		return nil
	}
	return result
}

// printAs prints a job's result if it has one.
func printAs[T any](job fleet.Job, print func(T)) {
	if result := resultAs[T](job); result != nil {
		print(*result)
	}
}
