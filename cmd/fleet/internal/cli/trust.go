package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
)

func trustCommand(a *app) *cobra.Command {
	list := onMachine(a, func(_ context.Context, m *fleet.Machine, _ []string) (fleet.TrustList, error) {
		return m.Peers.TrustList()
	}, printTrustList)
	cmd := &cobra.Command{
		Use:     "trust",
		Short:   "Confirm other machines' keys, and say what they may do here",
		Example: "  fleet trust list\n  fleet trust add laptop --fingerprint SHA256:…",
		RunE:    list,
	}
	cmd.AddCommand(&cobra.Command{Use: "list", Short: "List the pinned keys and their grants", Example: "  fleet trust list", RunE: list})
	cmd.AddCommand(trustAddCommand(a), trustRemoveCommand(a), &cobra.Command{
		Use:     "confirm",
		Short:   "Let jobs run again after this machine was restored from a backup",
		Long:    "It confirms every grant in `fleet trust list`. First remove any that was taken away after the backup was made.",
		Example: "  fleet trust list\n  fleet trust remove old-laptop\n  fleet trust confirm",
		RunE: onMachine(a, func(ctx context.Context, m *fleet.Machine, _ []string) (fleet.TrustList, error) {
			return m.Peers.TrustConfirm(ctx)
		}, printTrustList),
	})
	return cmd
}

func trustAddCommand(a *app) *cobra.Command {
	var fingerprint string
	var grants []string
	cmd := &cobra.Command{
		Use:   "add MACHINE|tag:TAG",
		Short: "Give grants to a machine or a tag, or confirm a machine's key",
		Long: `A member of the roster needs no fingerprint. For any other machine, take it from ` + "`fleet id`" + ` on that machine,
not from the shared folder. On the machine that invited it, a fingerprint also settles a join that is in doubt.`,
		Example: `  fleet trust add laptop --allow inspect,action:sign
  fleet trust add tag:ops --allow 'action:*'
  fleet trust add laptop --fingerprint SHA256:…`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeArgs(offerMachines),
		RunE: onMachine(a, func(ctx context.Context, m *fleet.Machine, args []string) (fleet.Trust, error) {
			return m.Peers.TrustAdd(ctx, args[0], fingerprint, grants)
		}, printTrust),
	}
	cmd.Flags().StringVar(&fingerprint, "fingerprint", "", "the `fingerprint` that \"fleet id\" prints on that machine")
	cmd.Flags().StringSliceVar(&grants, "allow", nil, "`grants` to add: inspect, deploy, selfdev, action:NAME, action:*")
	cmd.MarkFlagsOneRequired("fingerprint", "allow")
	return cmd
}

func trustRemoveCommand(a *app) *cobra.Command {
	var grants []string
	cmd := &cobra.Command{
		Use:               "remove MACHINE|tag:TAG",
		Short:             "Take a machine's grants and confirmation away; its key stays pinned",
		Example:           "  fleet trust remove laptop\n  fleet trust remove laptop --allow deploy    # only that grant",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeArgs(offerMachines),
		RunE: onMachine(a, func(ctx context.Context, m *fleet.Machine, args []string) (fleet.Trust, error) {
			return m.Peers.TrustRemove(ctx, args[0], grants)
		}, printTrust),
	}
	cmd.Flags().StringSliceVar(&grants, "allow", nil, "remove only these `grants`")
	return cmd
}

func printTrust(c *console, t fleet.Trust) {
	printTrustList(c, fleet.TrustList{Machines: []fleet.Trust{t}})
}

func printTrustList(c *console, list fleet.TrustList) {
	if len(list.Machines)+len(list.Tags) == 0 {
		c.out.line("No key is pinned yet. A cycle pins those of the machines that it finds.")
	}
	var rows [][]string
	for _, t := range slices.Concat(list.Machines, list.Tags) {
		grants := strings.Join(t.Grants, ",")
		if len(t.TagGrants) > 0 {
			grants = strings.TrimSpace(grants + " by tag: " + strings.Join(t.TagGrants, ","))
		}
		rows = append(rows, []string{t.Machine, t.Fingerprint, string(t.State), cmp.Or(grants, "no grants")})
		if len(t.UnconfirmedGrants) > 0 {
			rows = append(rows, []string{t.Machine, t.Fingerprint, "unconfirmed", strings.Join(t.UnconfirmedGrants, ",") + " (not used until `fleet trust confirm`)"})
		}
		if t.NewFingerprint != "" {
			rows = append(rows, []string{t.Machine, t.NewFingerprint, "changed", "not used until accepted with `fleet trust add`"})
		}
	}
	c.out.table("", rows)
}

func idCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "id",
		Short:   "Print this machine's name and the fingerprint of its key",
		Example: "  fleet id\n  fleet id --json    # with the public key",
		RunE: onMachine(a, func(_ context.Context, m *fleet.Machine, _ []string) (fleet.Identity, error) {
			return m.ID()
		}, func(c *console, id fleet.Identity) { c.out.line("%s %s", id.Machine, id.Fingerprint) }),
	}
}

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
