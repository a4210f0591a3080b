package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
)

func handleCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:               "handle LETTER...",
		Short:             "Mark letters as handled, without answering them",
		Example:           "  fleet handle 3f2a\n  fleet handle 3f2a 91c0\n  fleet handle -- -odd-name.md",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.completeArgs(offerWaiting),
		RunE: onMachine(a, func(ctx context.Context, m *fleet.Machine, args []string) (fleet.Handling, error) {
			return m.Mail.Handle(ctx, args...)
		}, func(c *console, h fleet.Handling) { c.out.text(h.Output) }),
	}
}
