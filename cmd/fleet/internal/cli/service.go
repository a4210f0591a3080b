package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/watcher"
)

func serviceCommand(a *app) *cobra.Command {
	var request fleet.ServiceRequest
	cmd := &cobra.Command{
		Use:   "service stop|restart|remove SERVICE",
		Short: "Stop, restart or remove a service",
		Long: "A stopped service stays stopped across reboots and new commits, until a restart, a rollback, or a deploy that changes it.\n" +
			"Removing forgets the service's releases, and keeps its data and logs.",
		Example: "  fleet service restart web\n  fleet service stop worker --to edge",
		Args:    cobra.ExactArgs(2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return []cobra.Completion{"stop", "restart", "remove"}, cobra.ShellCompDirectiveNoFileComp
			}
			return a.completeArgs(offerServices)(cmd, args, typed)
		},
		RunE: onJob(a, &request.Dispatch, func(ctx context.Context, m *fleet.Machine, args []string) (fleet.Job, error) {
			request.Verb, request.Service = watcher.Verb(args[0]), args[1]
			return m.Deploys.Control(ctx, request)
		}),
	}
	dispatchFlags(a, cmd, &request.Dispatch)
	return cmd
}
