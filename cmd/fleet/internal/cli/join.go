package cli

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
)

func inviteCommand(a *app) *cobra.Command {
	var request fleet.InviteRequest
	cmd := &cobra.Command{
		Use:   "invite NAME...",
		Short: "Make a token with which a machine joins the fleet",
		Long: `The first invite founds the roster, with this machine as its admin, and shows the recovery key once.
This machine can then be shut, but must run a cycle after each join and before the invite expires.`,
		Example: `  fleet invite gpu1 gpu2 --tag gpu
  fleet invite desktop --admin --with-remote
  fleet invite gpu1 --replace --tag gpu    # after a reinstall`,
		Args: cobra.MinimumNArgs(1),
		RunE: a.withMachine(func(ctx context.Context, m *fleet.Machine, args []string) error {
			if err := readRecoveryKey(&request.RecoveryKey); err != nil {
				return err
			}
			request.Machines = args
			invited, err := m.Roster.Invite(ctx, request)
			err = show(a.console, invited, err, printInvited)
			if err != nil && invited.RecoveryKey != "" { // It is stored nowhere.
				a.console.errOut.line("The roster is founded. Keep its recovery key: %s", invited.RecoveryKey)
			}
			return err
		}),
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&request.Tags, "tag", nil, "a `tag` for those machines")
	flags.BoolVar(&request.Admin, "admin", false, "let them invite, tag and revoke too")
	flags.StringVar(&request.Until, "until", "", "`when` the invites expire (default 7d)")
	flags.BoolVar(&request.WithRemote, "with-remote", false, "put the remote's rclone settings, with its login, in the tokens")
	flags.BoolVar(&request.Replace, "replace", false, "revoke the keys that those machines had")
	recoveryKeyFlag(cmd, &request.RecoveryKey)
	return cmd
}

func printInvited(c *console, i fleet.Invited) {
	if i.RecoveryKey != "" {
		c.out.styled(bold, "The roster is founded. Keep its recovery key somewhere safe, away from these machines:")
		c.out.line("\n  %s\n", i.RecoveryKey)
		c.out.line("It outranks every admin, and is the only way to revoke this machine if it is stolen. It is not stored, and is not shown again.\n")
	}
	for _, invite := range i.Invites {
		c.out.styled(bold, "On %s, run:", invite.Machine)
		c.out.line("\n  fleet join %s\n", invite.Token)
	}
	c.out.warn(i.Notes...)
}

func joinCommand(a *app) *cobra.Command {
	var request fleet.JoinRequest
	cmd := &cobra.Command{
		Use:   "join TOKEN",
		Short: "Set this machine up as a member of a fleet",
		Long: `Does all that "fleet init" does, under the name that the token gives. A machine that is set up keeps its key,
mail and grants. A TOKEN of - is read from stdin, which keeps it out of the shell's history.`,
		Example: `  fleet join fleetpost-invite-…
  fleet join - --grant laptop='action:*' --grant tag:ops=inspect,deploy`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			request.Token = strings.Join(args, " ") // A shell cuts it at the spaces that a paste has added.
			if request.Token == "-" {
				request.Token, err = readSecret("Token")
				if err != nil {
					return err
				}
			}
			joined, err := fleet.Join(cmd.Context(), a.source, request)
			return show(a.console, joined, err, printJoined)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&request.Remote, "remote", "", "rclone `remote` or local folder, if it is not called here what the token says")
	flags.StringVar(&request.LocalRoot, "local-root", "", "`folder` for this machine's mail and key (default ~/.agent-coordination)")
	flags.StringArrayVar(&request.Grants, "grant", nil, "what a member or a tag may do here, as `WHO=GRANTS`")
	flags.BoolVar(&request.Force, "force", false, "rewrite settings that are already there")
	return cmd
}

func printJoined(c *console, j fleet.Joined) {
	c.out.styled(bold, "%s has joined the fleet.", j.Machine)
	table := [][]string{{"Shared folder", j.SharedFolder}, {"Settings", j.Config}, {"Key", j.Fingerprint}, {"Other machines", strings.Join(j.Others, " ")}}
	if len(j.Tags) > 0 {
		table = append(table, []string{"Tags", strings.Join(j.Tags, " ")})
	}
	for _, trust := range j.Granted {
		table = append(table, []string{"Grants of " + trust.Machine, strings.Join(trust.Grants, ",")})
	}
	c.out.table("  ", table)
	c.out.line("Say what this machine can do in %s. `fleet timer install` keeps it in touch.", j.Capabilities)
	c.out.warn(j.Notes...)
}

func leaveCommand(a *app) *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:     "leave",
		Short:   "Revoke this machine's key, and remove its timer",
		Long:    "It deletes no mail and stops no service, and says what it has left on disk.",
		Example: "  fleet leave",
		RunE: onMachine(a, func(ctx context.Context, m *fleet.Machine, _ []string) (fleet.Departure, error) {
			if !yes && canAsk(a.console) {
				if err := confirm(os.Stdin, "Take "+m.Settings().Machine+" out of its fleet for good?"); err != nil {
					return fleet.Departure{}, err
				}
			}
			return m.Leave(ctx)
		}, printDeparture),
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "do not ask")
	return cmd
}

func printDeparture(c *console, d fleet.Departure) {
	timer := "It had no timer."
	if d.TimerRemoved {
		timer = "Its timer is removed."
	}
	c.out.styled(bold, "%s has left. %s", d.Machine, timer)
	var left [][]string
	for _, l := range d.Left {
		left = append(left, []string{l.Path, l.What})
	}
	c.out.section("Still there", left)
	c.out.warn(d.Notes...)
}
