package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
)

func retireCommand(a *app) *cobra.Command {
	var undo bool
	cmd := &cobra.Command{
		Use:     "retire MACHINE",
		Short:   "Take a machine out of this one's view of the fleet",
		Long:    `The machine is left out of status, capabilities and "--to all", and loses its grants here. No mail is deleted.`,
		Example: "  fleet retire old-laptop\n  fleet retire old-laptop --undo",
		Args:    cobra.ExactArgs(1),
		ValidArgsFunction: a.completeArgs(func(o *offer, m *fleet.Machine) {
			if !undo {
				offerMachines(o, m)
				return
			}
			for _, name := range statusOf(m).Retired {
				o.add(name, "retired")
			}
		}),
		RunE: onMachine(a, func(ctx context.Context, m *fleet.Machine, args []string) (fleet.Retirement, error) {
			if undo {
				return m.Peers.Unretire(args[0])
			}
			return m.Peers.Retire(ctx, args[0])
		}, func(c *console, r fleet.Retirement) {
			if undo {
				c.out.line("%s is back in view.", r.Machine)
				return
			}
			c.out.line("%s is retired on this machine. Its folder and its mail are kept.", r.Machine)
			if len(r.GrantsRemoved) > 0 {
				c.out.line("It lost its grants: %s.", strings.Join(r.GrantsRemoved, ", "))
			}
		}),
	}
	cmd.Flags().BoolVar(&undo, "undo", false, "bring a retired machine back")
	return cmd
}
