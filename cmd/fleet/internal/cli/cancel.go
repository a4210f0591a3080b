package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
)

func cancelCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:               "cancel ID",
		Short:             "Stop a job, or keep it from starting",
		Long:              "A job on another machine is stopped by that machine's next cycle. Its final status says whether it was stopped in time.",
		Example:           "  fleet cancel 3f2a",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeArgs(offerJobs),
		RunE: onMachine(a, func(ctx context.Context, m *fleet.Machine, args []string) (fleet.Job, error) {
			job, err := m.Jobs.Cancel(ctx, args[0])
			if job.State.Final() && job.State != fleet.JobCancelled {
				a.exit = exitError
			}
			return job, err
		}, printJob),
	}
}
