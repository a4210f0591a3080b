package cli

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
)

func rosterCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "roster",
		Short:   "Show the members, the open invites, and who has not learnt of a revocation",
		Long:    "Reads local files only.",
		Example: "  fleet sync\n  fleet roster",
		RunE: onMachine(a, func(_ context.Context, m *fleet.Machine, _ []string) (fleet.Roster, error) {
			return m.Roster.List()
		}, printRoster),
	}
}

func printRoster(c *console, r fleet.Roster) {
	if r.Fleet == "" {
		c.out.line("This machine has no roster. `fleet invite NAME` founds one, and `fleet join TOKEN` joins one.")
		return
	}
	c.out.line("Fleet %.16s", r.Fleet)
	c.out.warn(r.Warnings...)
	c.out.section(fmt.Sprintf("Members (%d)", len(r.Members)), rows(r.Members, rosterRow))
	c.out.section("Not members, since another key claims the name", rows(r.Contested, rosterRow))
	c.out.section(fmt.Sprintf("Invites (%d)", len(r.Invites)), rows(r.Invites, func(i fleet.OpenInvite) []string {
		return []string{i.Machine, string(i.State), "from " + i.InvitedBy, "until " + clock(i.Expires), role(i.Admin), tagList(i.Tags)}
	}))
	c.out.section(fmt.Sprintf("Revoked (%d)", len(r.Revoked)), rows(r.Revoked, revocationRow))
	for _, revoked := range r.Revoked {
		if len(revoked.RetireOn) > 0 {
			c.out.line("Not in the roster: %s. Run on each: fleet retire %s", strings.Join(revoked.RetireOn, ", "), revoked.Machine)
		}
	}
}

func rosterRow(m fleet.RosterMember) []string {
	standing := role(m.Admin)
	if m.Provisional {
		standing += " (provisional)"
	}
	return []string{m.Machine, m.Fingerprint, standing, tagList(m.Tags)}
}

func revocationRow(r fleet.Revocation) []string {
	how, known := "by "+r.By, "known to every member"
	if r.By == r.Machine {
		how = "left"
	}
	if len(r.NotYetKnownTo) > 0 {
		known = "not yet known to " + strings.Join(r.NotYetKnownTo, ", ")
	}
	return []string{r.Machine, how + " " + clock(r.At), known}
}

func role(admin bool) string {
	if admin {
		return "admin"
	}
	return "member"
}

// tagList writes tags as selectors take them.
func tagList(tags []string) string {
	if len(tags) == 0 {
		return ""
	}
	return "tag:" + strings.Join(tags, " tag:")
}

func tagCommand(a *app) *cobra.Command {
	var request fleet.TagRequest
	cmd := &cobra.Command{
		Use:               "tag MACHINE...",
		Short:             "Add or remove members' tags",
		Long:              "A tag selects machines, and carries the grants that other machines have given to it.",
		Example:           "  fleet tag gpu1 gpu2 --add gpu\n  fleet tag 'web-*' --add prod --remove canary",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: a.completeArgs(offerMachines, offerTags),
		RunE: onMachine(a, func(ctx context.Context, m *fleet.Machine, args []string) (fleet.Tagged, error) {
			if err := readRecoveryKey(&request.RecoveryKey); err != nil {
				return fleet.Tagged{}, err
			}
			request.Machines = args
			return m.Roster.Tag(ctx, request)
		}, func(c *console, t fleet.Tagged) {
			c.out.table("", rows(t.Members, rosterRow))
			c.out.warn(t.Notes...)
		}),
	}
	cmd.Flags().StringArrayVar(&request.Add, "add", nil, "a `tag` to add")
	cmd.Flags().StringArrayVar(&request.Remove, "remove", nil, "a `tag` to remove")
	recoveryKeyFlag(cmd, &request.RecoveryKey)
	return cmd
}

func revokeCommand(a *app) *cobra.Command {
	var request fleet.RevokeRequest
	var yes bool
	cmd := &cobra.Command{
		Use:   "revoke MACHINE",
		Short: "Put a machine out of the fleet, and cancel its invite",
		Long: `Every member takes that key's grants away in its next cycle. What it did as an admin still counts,
except from --since on. On a terminal this shows what it will do, and asks first.`,
		Example: `  fleet revoke gpu2
  fleet revoke desktop --since yesterday
  fleet revoke laptop --since 3d --recovery-key -`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeArgs(offerMachines),
		RunE: onMachine(a, func(ctx context.Context, m *fleet.Machine, args []string) (fleet.Revoked, error) {
			request.Machine = args[0]
			piped := request.RecoveryKey != ""
			err := readRecoveryKey(&request.RecoveryKey)
			if err == nil && !yes && !request.DryRun {
				err = confirmRevocation(ctx, a.console, m, request, piped)
			}
			if err != nil {
				return fleet.Revoked{}, err
			}
			return m.Roster.Revoke(ctx, request)
		}, func(c *console, r fleet.Revoked) {
			printRevoked(c, r)
			c.out.warn(r.Notes...)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&request.Since, "since", "", "also undo what it did as an admin from this `time` on: 2027-01-31, yesterday, 3d")
	flags.BoolVar(&request.DryRun, "dry-run", false, "show what would be kept and dropped, and change nothing")
	flags.BoolVar(&yes, "yes", false, "do not ask")
	recoveryKeyFlag(cmd, &request.RecoveryKey)
	return cmd
}

func confirmRevocation(ctx context.Context, c *console, m *fleet.Machine, request fleet.RevokeRequest, stdinUsed bool) error {
	keyboard := os.Stdin
	if !canAsk(c) {
		if c.json || !stdinUsed || !c.errOut.terminal {
			return nil
		}
		tty, err := os.Open(terminalDevice) // A password manager has piped the recovery key in.
		if err != nil {
			return nil // There is nobody to ask.
		}
		defer tty.Close()
		keyboard = tty
	}
	request.DryRun = true
	preview, err := m.Roster.Revoke(ctx, request)
	if err != nil {
		return err
	}
	printRevoked(c, preview)
	return confirm(keyboard, "This cannot be undone. Go on?")
}

func printRevoked(c *console, r fleet.Revoked) {
	is := "is"
	if r.DryRun {
		is = "would be"
	} else if r.Waits {
		is = "is NOT YET"
	}
	if r.Fingerprint != "" {
		c.out.styled(bold, "The key of %s %s revoked: %s", r.Machine, is, r.Fingerprint)
	}
	if r.InvitesCancelled > 0 {
		c.out.styled(bold, "The invite of %s %s cancelled.", r.Machine, is)
	}
	actRow := func(act fleet.AdminAct) []string { return []string{clock(act.At), act.What} }
	c.out.section("Its acts that still count", rows(r.Kept, actRow))
	c.out.section("Its acts that are undone", rows(r.Dropped, actRow))
	c.out.section("Also out of the fleet", rows(r.AlsoOut, oneCell))
}
