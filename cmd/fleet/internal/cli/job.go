package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
)

const provenHelp = "with --wait, stay until a deploy's probation has ended, and exit 1 unless it is proven"

func jobCommand(a *app) *cobra.Command {
	var saveDir string
	var watch fleet.Watch
	cmd := &cobra.Command{
		Use:               "job ID",
		Short:             "Show a job or a group: its state, its steps and its result",
		Long:              "Reads local files only, unless --wait, --follow or --save is given. Exits 1 if the job ended without success, or the wait ran out.",
		Example:           "  fleet job 3f2a\n  fleet job 3f2a --follow\n  fleet job 3f2a --wait 10m --save signed/",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeArgs(offerJobs),
		RunE: a.withMachine(func(ctx context.Context, m *fleet.Machine, args []string) error {
			job, err := m.Jobs.Get(args[0])
			steps := job.Events
			if err == nil && watch.Waits() {
				steps = nil // The wait shows them as they come.
				job, err = m.Jobs.Wait(ctx, args[0], watch)
			}
			if err == nil && saveDir != "" && (job.State.Final() || job.IsGroup()) {
				job.Saved, err = m.Jobs.Save(ctx, args[0], saveDir)
			}
			return a.showWatched(jobPrinter{job: job, steps: steps}, watch, err)
		}),
	}
	durationFlag(cmd, &watch.Wait, "wait", "wait this long for it to end")
	cmd.Flags().BoolVar(&watch.Proven, "proven", false, provenHelp)
	followFlag(a, cmd, &watch)
	cmd.Flags().StringVar(&saveDir, "save", "", "once it has ended, save the files that it made in `dir`, a group's in a folder for each machine; never overwrites")
	return cmd
}

// showJob prints the job document, and sets exit code 1 if the job failed or the wait ran out.
func (a *app) showJob(p jobPrinter, err error) error {
	if p.job.Preview != nil {
		return show(a.console, *p.job.Preview, err, printPreview)
	}
	if p.job.Unsuccessful() || p.waited && !p.job.State.Final() {
		a.exit = exitError
	}
	p.console = a.console
	return show(a.console, p.job, err, func(*console, fleet.Job) { p.print() })
}

// showWatched is [app.showJob] for a command with the flags of a [fleet.Watch].
func (a *app) showWatched(p jobPrinter, watch fleet.Watch, err error) error {
	p.waited = watch.Waits()
	if job := &p.job; watch.Proven && job.Preview == nil && job.Verdict != fleet.Proven {
		a.exit = exitError
		switch {
		case job.State != fleet.JobSucceeded:
		case job.Verdict == fleet.InProbation:
			job.Warnings = append(job.Warnings, "It is not proven yet. `fleet job "+job.ID+" --proven --wait 1h` waits for that.")
		case job.Verdict == "":
			job.Warnings = append(job.Warnings, "It gets no verdict: only a deploy does, and only if both its machines run this release of Fleetpost or a later one.")
		}
	}
	return a.showJob(p, err)
}

// onJob is [onMachine] for a command that makes a job.
func onJob(a *app, d *fleet.Dispatch, run operation[fleet.Job]) runFunc {
	return a.withMachine(func(ctx context.Context, m *fleet.Machine, args []string) error {
		job, err := run(ctx, m, args)
		return a.showWatched(jobPrinter{job: job}, d.Watch, err)
	})
}

// dispatchFlags are the flags of a command whose job can be sent to other machines.
func dispatchFlags(a *app, cmd *cobra.Command, d *fleet.Dispatch) {
	var to []string
	cmd.Flags().StringArrayVar(&to, "to", nil, "the `machines` to ask by mail: names, tag:NAME, a pattern or all; may be repeated (default: run it on this machine now)")
	cmd.Flags().StringArrayVar(&d.After, "after", nil, "start only once this `job` or group has succeeded; may be repeated")
	cmd.Flags().StringVar(&d.Until, "until", "", "`when` the job may no longer start (default 24h)")
	cmd.Flags().BoolVar(&d.DryRun, "dry-run", false, "show which machines would get the job, and send nothing")
	durationFlag(cmd, &d.Wait, "wait", "wait this long for the result, and exit 1 if it has not come; Ctrl+C then cancels the job")
	a.completeFlag(cmd, "to", offerTargets)
	a.completeFlag(cmd, "after", offerJobs)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		d.To = strings.Join(slices.Compact(slices.Clone(to)), ",")
		return refuseBlanks(cmd)
	}
}

// followFlag makes a command print its job's output as it comes.
func followFlag(a *app, cmd *cobra.Command, watch *fleet.Watch) {
	var follow bool
	cmd.Flags().BoolVar(&follow, "follow", false, "show the output as it comes, until the job ends or --wait runs out")
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if follow {
			watch.Follow = a.console.printOutput
		}
		return run(cmd, args)
	}
}

// refuseBlanks keeps a script's unset variable from meaning this machine, every service or the whole branch.
func refuseBlanks(cmd *cobra.Command) error {
	for _, name := range []string{"to", "after", "only", "service", "ref", "then", "batch", "need"} {
		flag := cmd.Flags().Lookup(name)
		if flag == nil || !flag.Changed {
			continue
		}
		values := []string{flag.Value.String()}
		if list, isList := flag.Value.(pflag.SliceValue); isList {
			values = list.GetSlice()
		}
		if len(values) == 0 || slices.Contains(values, "") {
			return fault.New(fault.BadInput, "--%s is empty", name).Fix("Give it a value, or leave it out.")
		}
	}
	return nil
}

func jobsCommand(a *app) *cobra.Command {
	page := fleet.Page{Limit: 50}
	cmd := &cobra.Command{
		Use:     "jobs",
		Short:   "List the jobs that this machine has asked for or been asked for",
		Example: "  fleet jobs\n  fleet jobs --json --limit 0",
		RunE: onMachine(a, func(_ context.Context, m *fleet.Machine, _ []string) (fleet.JobList, error) {
			return m.Jobs.List(page)
		}, func(c *console, list fleet.JobList) {
			c.out.line("Jobs: %d.", list.Total)
			c.out.table("  ", rows(list.Jobs, func(j fleet.JobSummary) []string {
				return []string{j.ID, ago(j.Created), j.From + " -> " + shortSelector(j.To), stateInList(j), cmp.Or(j.Topic, j.Kind)}
			}))
			c.out.more(list.More)
		}),
	}
	pageFlags(cmd, &page, "jobs")
	return cmd
}

func stateInList(j fleet.JobSummary) string {
	if j.Waves > 0 {
		return j.Headline() + ": " + j.Tally()
	}
	return cmp.Or(j.Tally(), j.Headline())
}

func runCommand(a *app) *cobra.Command {
	request := fleet.ActionRequest{Args: map[string]string{}}
	var pairs []string
	cmd := &cobra.Command{
		Use:   "run ACTION",
		Short: "Run an action that a machine's owner has defined",
		Long:  "`fleet capabilities MACHINE` lists a machine's actions and their arguments.\nIn a pipe, stdout is the action's output alone, and the rest goes to stderr.",
		Example: `  fleet run sign --to builder --arg channel=stable --attach setup.exe --wait 2h
  fleet run sign --attach setup.exe    # on this machine
  fleet run test --to tag:ci --wait 1h
  fleet run train --to tag:gpu --any --follow
  fleet run publish --to edge --after 3f2a`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: onJob(a, &request.Dispatch, func(ctx context.Context, m *fleet.Machine, args []string) (fleet.Job, error) {
			request.Action = args[0]
			for _, pair := range pairs {
				name, value, isPair := strings.Cut(pair, "=")
				if _, twice := request.Args[name]; twice || !isPair {
					return fleet.Job{}, fault.New(fault.BadInput, "--arg %q is not NAME=VALUE, or repeats a name", name).Fix("Write each once, like --arg channel=stable.")
				}
				request.Args[name] = value
			}
			return m.Actions.Run(ctx, request)
		}),
	}
	cmd.Flags().StringArrayVar(&pairs, "arg", nil, "an argument, as `NAME=VALUE`; may be repeated")
	cmd.Flags().StringArrayVar(&request.Attach, "attach", nil, attachHelp)
	cmd.Flags().BoolVar(&request.AllowSecrets, "allow-secrets", false, allowSecretsHelp)
	cmd.Flags().BoolVar(&request.Any, "any", false, "run it on only one of the machines, which are all if --to is left out")
	dispatchFlags(a, cmd, &request.Dispatch)
	followFlag(a, cmd, &request.Watch)
	return cmd
}
