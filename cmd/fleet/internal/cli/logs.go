package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
)

func logsCommand(a *app) *cobra.Command {
	var request fleet.LogsRequest
	cmd := &cobra.Command{
		Use:     "logs",
		Short:   "Show what services printed, across their releases",
		Example: "  fleet logs --service web --since 2h\n  fleet logs --follow\n  fleet logs --to edge --lines 500 --wait 2h\n  fleet logs --to tag:web --service web --follow",
		RunE: a.withMachine(func(ctx context.Context, m *fleet.Machine, _ []string) error {
			if request.Follow != nil {
				return a.followLogs(ctx, m, request)
			}
			job, err := m.Deploys.Logs(ctx, request)
			return a.showJob(jobPrinter{job: job, waited: request.Waits()}, err)
		}),
	}
	cmd.Flags().StringVar(&request.Service, "service", "", "only this `service`")
	a.completeFlag(cmd, "service", offerServices)
	cmd.Flags().IntVar(&request.Lines, "lines", 100, "how many of the last lines")
	cmd.Flags().StringVar(&request.Since, "since", "", "only lines from this `time` on: a date, a timestamp, or a duration such as 2h")
	dispatchFlags(a, cmd, &request.Dispatch)
	followFlag(a, cmd, &request.Watch)
	cmd.Flags().Lookup("follow").Usage = "go on showing new lines, until Ctrl+C or the end of --wait"
	return cmd
}

// followLogs says nothing of a job that ended as its follower wished.
func (a *app) followLogs(ctx context.Context, m *fleet.Machine, request fleet.LogsRequest) error {
	job, well, err := m.Logs.Follow(ctx, request)
	if !well {
		if job.Preview == nil {
			a.exit = exitError
		}
		return a.showJob(jobPrinter{job: job}, err)
	}
	return show(a.console, job, err, func(c *console, job fleet.Job) {
		c.errOut.warn(job.Warnings...)
	})
}

func printLogs(out, report screen, logs fleet.Logs) {
	if logs.Omitted > 0 {
		report.styled(yellow, "The oldest %d lines did not fit in the letter.", logs.Omitted)
	}
	for _, line := range logs.Lines {
		out.line("%s %s", line.Time.Local().Format(time.DateTime), line.Labelled())
	}
}
