package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
)

func rollbackCommand(a *app) *cobra.Command {
	var request fleet.RollbackRequest
	cmd := &cobra.Command{
		Use:     "rollback",
		Short:   "Make an earlier release live again, without building",
		Long:    "A watcher that follows its branch keeps the rollback until that service's source changes.",
		Example: "  fleet rollback --service web\n  fleet rollback --to edge --release 12",
		Args:    cobra.NoArgs,
		RunE: onJob(a, &request.Dispatch, func(ctx context.Context, m *fleet.Machine, _ []string) (fleet.Job, error) {
			return m.Deploys.Rollback(ctx, request)
		}),
	}
	cmd.Flags().IntVar(&request.Release, "release", 0, "its `number` in the list of releases (default: the last proven one)")
	cmd.Flags().StringVar(&request.Service, "service", "", "which `service`, if there are several")
	a.completeFlag(cmd, "service", offerServices)
	dispatchFlags(a, cmd, &request.Dispatch)
	return cmd
}
