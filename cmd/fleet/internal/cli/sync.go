package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/event"
)

func syncCommand(a *app) *cobra.Command {
	var wait bool
	cmd := &cobra.Command{
		Use:     "sync",
		Short:   "Run one cycle: send what is queued and fetch what is new",
		Long:    "Exits 10 if something is new, 0 if nothing is, and 1 if the remote could not be reached.",
		Example: "  fleet sync\n  fleet sync --wait    # also wait for jobs to finish",
		Args:    cobra.NoArgs,
		RunE: onMachine(a, func(ctx context.Context, m *fleet.Machine, _ []string) (fleet.SyncResult, error) {
			sync := m.Sync
			if wait {
				sync = m.SyncAndWait
			}
			result, err := sync(ctx)
			if wait && !a.console.json {
				result.Log = "" // It was shown ahead of the workers' progress.
			}
			if err != nil && !wait && result.Log != "" {
				event.Tell(ctx, "cycle", "%s", result.Log)
			}
			if result.SomethingNew {
				a.exit = exitNews
			}
			return result, err
		}, printSync),
	}
	cmd.Flags().BoolVar(&wait, "wait", false, "wait until the workers have finished, showing their progress")
	return cmd
}

func printSync(c *console, result fleet.SyncResult) {
	c.out.text(result.Log)
	printWarnings(c, result.Status)
	if !result.SomethingNew {
		c.out.line("Nothing new. Waiting: %d.", result.Status.PendingCount)
	} else {
		c.out.styled(bold, "Waiting: %d. See `fleet status`.", result.Status.PendingCount)
	}
}
