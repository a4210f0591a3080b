package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"os/signal"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/machinename"
)

func initCommand(a *app) *cobra.Command {
	var setup fleet.Setup
	var others []string
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Set this machine up, or finish an interrupted set-up",
		Long: `Writes the settings, makes this machine's key and its folder in the shared folder,
and publishes a first capabilities page. On a terminal it asks for what the flags leave out.`,
		Example: `  fleet init
  fleet init --remote gdrive: --machine laptop
  fleet init --remote gdrive: --machine laptop --adopt    # after a reinstall`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			setup.Fleet = strings.Fields(strings.ReplaceAll(strings.Join(others, ","), ",", " "))
			if cmd.Flags().Changed("machine") && setup.Machine == "" {
				return fault.New(fault.BadInput, "--machine is empty").Fix("%s", machinename.Rule)
			}
			if _, err := settings.Load(a.source); fault.Is(err, fault.NoSettings) && canAsk(a.console) {
				if err := askSetup(a.console, &setup); err != nil {
					return err
				}
			}
			installation, err := fleet.Init(cmd.Context(), a.source, setup)
			return show(a.console, installation, err, printInstallation)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&setup.Remote, "remote", "", "rclone `remote` or local folder that the machines share (default ~/.fleetpost/shared)")
	flags.StringVar(&setup.CoordDir, "coord-dir", "", "the shared `folder` inside the remote (default "+settings.DefaultCoordDir+")")
	flags.StringVar(&setup.Machine, "machine", "", "this machine's `name` (default: its host name)")
	flags.StringArrayVar(&others, "fleet", nil, "`names` of the other machines; they are also found in the shared folder")
	flags.StringVar(&setup.LocalRoot, "local-root", "", "`folder` for this machine's mail and key (default ~/.agent-coordination)")
	flags.BoolVar(&setup.Force, "force", false, "rewrite settings that are already there")
	flags.BoolVar(&setup.Adopt, "adopt", false, "take over the name after a reinstall, with its waiting mail")
	return cmd
}

func askSetup(c *console, setup *fleet.Setup) error {
	defaults, err := fleet.DefaultSetup()
	if err != nil {
		return err
	}
	signal.Reset(os.Interrupt) // Ctrl+C must end a question.
	answers := bufio.NewScanner(os.Stdin)
	ask := func(question, usual string) (string, error) {
		fmt.Fprintf(os.Stderr, "%s [%s]: ", question, usual)
		if !answers.Scan() {
			return "", fault.New(fault.BadInput, "no answer was given, and nothing was set up").Fix("Run `fleet init` again, or give it flags.")
		}
		return cmp.Or(strings.Trim(answers.Text(), " \t\"'"), usual), nil
	}
	if setup.Remote == "" {
		c.errOut.line("Machines share a folder: on an rclone remote such as gdrive: (`fleet remote` adds one), or a local or synced one.")
		setup.Remote, err = ask("Remote or folder", defaults.Remote)
		if err != nil {
			return err
		}
	}
	for setup.Machine == "" {
		name, err := ask("This machine's name", defaults.Machine)
		if err != nil {
			return err
		}
		if machinename.Check(name) == nil {
			setup.Machine = name
		} else {
			c.errOut.line("%s", machinename.Rule)
		}
	}
	return nil
}

func printInstallation(c *console, i fleet.Installation) {
	c.out.styled(bold, "%s is set up.", i.Machine)
	c.out.table("  ", [][]string{
		{"Shared folder", i.SharedFolder},
		{"Settings", i.Config},
		{"Key", i.Fingerprint},
		{"Other machines", cmp.Or(strings.Join(i.Others, " "), "none yet: `fleet invite NAME` gives the command that each joins with")},
	})
	c.out.line("Say what this machine can do in %s, then run `fleet sync`.", i.Capabilities)
	c.out.warn(i.Notes...)
}
