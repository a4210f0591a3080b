package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/watcher"
)

// dispatch is the flags of every command that makes a job.
type dispatch struct {
	fleet.Dispatch
	wait *duration
}

func (a *app) dispatchFlags(cmd *cobra.Command, d *dispatch) {
	flags := cmd.Flags()
	flags.StringVar(&d.To, "to", "", "the `machine` to ask by mail (default: do it here and now)")
	flags.StringVar(&d.Until, "until", "", "`when` the job may no longer start (default 24h)")
	d.wait = &a.wait
	flags.Var(d.wait, "wait", "wait this long for the result, and exit 1 if it has not come; Ctrl+C then cancels the job")
	complete(cmd, "to", a.machines)
	cmd.PreRunE = refuseBlanks
}

// refuseBlanks keeps a script's unset variable from meaning this machine, every service or the whole branch.
func refuseBlanks(cmd *cobra.Command, _ []string) error {
	for _, name := range []string{"to", "only", "service", "ref"} {
		if flag := cmd.Flags().Lookup(name); flag != nil && flag.Changed && strings.Trim(flag.Value.String(), "[]") == "" {
			return fault.New(fault.BadInput, "--%s is empty", name).Fix("Give it a value, or leave it out.")
		}
	}
	return nil
}

func (d *dispatch) get() fleet.Dispatch {
	d.Wait = d.wait.Duration
	return d.Dispatch
}

// showJob prints the job document, also of a job that did not succeed.
func (a *app) showJob(job fleet.Job, err error) error { return a.showJobWith(nil, job, err) }

// showJobWith also prints those of its steps.
func (a *app) showJobWith(steps []event.Event, job fleet.Job, err error) error {
	if job.Unsuccessful() || a.gaveUpOn(job) {
		a.exit = exitError
	}
	return show(a, job, err, func(job fleet.Job) { a.printJobWith(steps, job) })
}

// gaveUpOn reports whether a --wait ended before the job did.
func (a *app) gaveUpOn(job fleet.Job) bool { return a.wait.Duration > 0 && !job.State.Final() }

// reportOf is where Fleetpost's own words about a job go. In a pipe, stdout is kept for what a program printed.
func (a *app) reportOf(job fleet.Job) screen {
	if !a.out.terminal && (job.Kind == "action" || job.Kind == "logs") {
		return a.errOut
	}
	return a.out
}

func (a *app) printJob(job fleet.Job) { a.printJobWith(nil, job) }

func (a *app) printJobWith(steps []event.Event, job fleet.Job) {
	report := a.reportOf(job)
	if job.FailedLater() { // Its steps and its result tell of a success.
		a.printHeadline(job)
	}
	report.table("", rows(steps, func(e event.Event) []string { return []string{clock(e.Time), e.Step, e.Message} }))
	a.printResult(job)
	if job.From == job.To && job.State == fleet.JobSucceeded && job.Kind != "action" && len(job.Later)+len(job.Warnings)+len(job.Files) == 0 {
		return // The result says it all.
	}
	if !job.FailedLater() {
		a.printHeadline(job)
	}
	report.text(job.Note)
	for _, warning := range job.Warnings {
		report.styled(yellow, "%s", warning)
	}
	for _, ev := range job.Later {
		report.line("Later, %s: %s", clock(ev.Time), ev.Message)
	}
	for _, path := range job.Saved {
		report.line("Saved %s", path)
	}
	switch {
	case len(job.Files) > 0 && len(job.Saved) == 0:
		report.line("It made %s. Get that with `fleet job %s --save DIR`.", strings.Join(job.Files, ", "), job.ID)
	case a.gaveUpOn(job):
		report.line("The wait ended before the job did. Follow it with `fleet job %s --wait 10m`.", job.ID)
	case !job.State.Final():
		report.line("Follow it with `fleet job %s --wait 10m`.", job.ID)
	}
}

func (a *app) printHeadline(job fleet.Job) {
	report, st := a.reportOf(job), bold
	if job.Unsuccessful() {
		st = red
	}
	report.styled(st, "Job %s on %s: %s (%s)", job.ID, cmp.Or(job.To, "this machine"), job.Headline(), job.Topic)
	if job.Error != nil {
		report.text(job.Error.Message)
		report.text(job.Error.Hint)
	}
}

func (a *app) printResult(job fleet.Job) {
	switch job.Kind {
	case "action":
		printAs(job, func(result fleet.ActionResult) {
			a.out.output(result.Output)
			if result.OmittedBytes > 0 {
				a.reportOf(job).styled(yellow, "%d bytes in the middle of the output were left out. Have the action write long results to $FLEET_OUT.", result.OmittedBytes)
			}
		})
	case "selfdev":
		a.printChangeJob(job)
	case "validate":
		if job.State == fleet.JobSucceeded { // Otherwise its error lists the problems.
			printAs(job, a.printValidation)
		}
	case "plan":
		printAs(job, func(plan watcher.Plan) { a.printPlan(plan, job) })
	case "deploy", "rollback":
		printAs(job, func(result watcher.Result) { a.printDeployed(result, job) })
	case "service":
		printAs(job, func(s descriptors.Service) {
			a.out.line("%s: %s", s.Name, cmp.Or(s.Last, string(s.State)))
			a.printServiceProblem(s, job.To)
		})
	case "logs":
		printAs(job, func(logs fleet.Logs) { a.printLogs(logs, job) })
	}
}

// printAs prints a job's result if it has one.
func printAs[T any](job fleet.Job, print func(T)) {
	var result *T
	if json.Unmarshal(job.Result, &result) == nil && result != nil {
		print(*result)
	}
}

func (a *app) jobCommand() *cobra.Command {
	var saveDir string
	cmd := &cobra.Command{
		Use:               "job ID",
		Short:             "Show a job: its state, its steps and its result",
		Long:              "Reads local files, unless told to wait or to save. Exits 1 if the job ended without success, or the wait ran out.",
		Example:           "  fleet job 3f2a\n  fleet job 3f2a --wait 10m --save signed/",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.jobs,
		RunE: a.onMachine(func(ctx context.Context, m *fleet.Machine, args []string) error {
			job, err := m.Job(args[0])
			steps := job.Events
			if err == nil && a.wait.Duration > 0 {
				steps = nil // The wait shows them as they come.
				job, err = m.WaitForJob(ctx, args[0], a.wait.Duration)
			}
			if err == nil && saveDir != "" && job.State.Final() {
				job.Saved, err = m.SaveJob(ctx, args[0], saveDir)
			}
			return a.showJobWith(steps, job, err)
		}),
	}
	cmd.Flags().Var(&a.wait, "wait", "wait this long for it to end")
	cmd.Flags().StringVar(&saveDir, "save", "", "once it has ended, save the files that it made in `dir`; never overwrites")
	return cmd
}

func (a *app) jobsCommand() *cobra.Command {
	page := fleet.Page{Limit: 50}
	cmd := &cobra.Command{
		Use:     "jobs",
		Short:   "List the jobs that this machine has asked for or been asked for",
		Example: "  fleet jobs\n  fleet jobs --json --limit 0",
		Args:    cobra.NoArgs,
		RunE: a.onMachine(func(_ context.Context, m *fleet.Machine, _ []string) error {
			list, err := m.Jobs(page)
			return show(a, list, err, func(list fleet.JobList) {
				a.out.line("Jobs: %d.", list.Total)
				a.out.table("  ", rows(list.Jobs, func(j fleet.JobSummary) []string {
					return []string{j.ID, ago(j.Created), j.From + " -> " + j.To, j.Headline(), cmp.Or(j.Topic, j.Kind)}
				}))
				a.out.more(list.More)
			})
		}),
	}
	pageFlags(cmd, &page, "jobs")
	return cmd
}

func (a *app) cancelCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "cancel ID",
		Short:             "Stop a job, or keep it from starting",
		Long:              "A job on another machine is stopped by that machine's next cycle. Its final status says whether that was in time.",
		Example:           "  fleet cancel 3f2a",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.jobs,
		RunE: a.onMachine(func(ctx context.Context, m *fleet.Machine, args []string) error {
			job, err := m.Cancel(ctx, args[0])
			if job.State.Final() && job.State != fleet.JobCancelled {
				a.exit = exitError
			}
			return show(a, job, err, a.printJob)
		}),
	}
}

func (a *app) jobs(_ *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return a.fromMachine(typed, func(o *offer, m *fleet.Machine) {
		list, _ := m.Jobs(fleet.Page{Limit: 50})
		for _, job := range list.Jobs {
			o.add(job.ID, job.Headline()+": "+job.Topic)
		}
	})
}
