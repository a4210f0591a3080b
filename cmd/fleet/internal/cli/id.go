package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
)

func idCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "id",
		Short:   "Print this machine's name and the fingerprint of its key",
		Example: "  fleet id\n  fleet id --json    # with the public key",
		Args:    cobra.NoArgs,
		RunE: onMachine(a, func(_ context.Context, m *fleet.Machine, _ []string) (fleet.Identity, error) {
			return m.ID()
		}, func(c *console, id fleet.Identity) { c.out.line("%s %s", id.Machine, id.Fingerprint) }),
	}
}
