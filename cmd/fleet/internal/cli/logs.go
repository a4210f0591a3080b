package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
)

func logsCommand(a *app) *cobra.Command {
	var request fleet.LogsRequest
	cmd := &cobra.Command{
		Use:     "logs",
		Short:   "Show what services printed, across their releases",
		Example: "  fleet logs --service web --since 2h\n  fleet logs --to edge --lines 500 --wait 2h",
		Args:    cobra.NoArgs,
		RunE: onJob(a, &request.Dispatch, func(ctx context.Context, m *fleet.Machine, _ []string) (fleet.Job, error) {
			return m.Deploys.Logs(ctx, request)
		}),
	}
	cmd.Flags().StringVar(&request.Service, "service", "", "only this `service`")
	a.completeFlag(cmd, "service", offerServices)
	cmd.Flags().IntVar(&request.Lines, "lines", 100, "how many of the last lines")
	cmd.Flags().StringVar(&request.Since, "since", "", "only lines from this `time` on: a date, a timestamp, or a duration such as 2h")
	dispatchFlags(a, cmd, &request.Dispatch)
	return cmd
}

func printLogs(out, report screen, logs fleet.Logs) {
	if logs.Omitted > 0 {
		report.styled(yellow, "The oldest %d lines did not fit in the letter.", logs.Omitted)
	}
	for _, line := range logs.Lines {
		from := "keeper"
		if line.Release > 0 {
			from = fmt.Sprint(line.Release)
		}
		out.line("%s %s[%s] %s", line.Time.Local().Format(time.DateTime), line.Service, from, line.Text)
	}
}
