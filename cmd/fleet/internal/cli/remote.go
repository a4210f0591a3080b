package cli

import (
	"os"
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

func remoteCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remote",
		Short: "Add or edit an rclone remote, with rclone's own dialogue",
		Long: `No rclone program is needed. On a machine with no browser, answer No to the web browser
question. Where rclone then says to run "rclone authorize ARGS" on a machine that has one,
"fleet remote authorize ARGS" does the same.`,
		Example: "  fleet remote\n  fleet remote reconnect gdrive",
		RunE:    dialogue(a, func(cmd *cobra.Command, _ []string) error { return remote.Configure(cmd.Context()) }),
	}
	cmd.AddCommand(&cobra.Command{
		Use:     "reconnect NAME",
		Short:   "Log in to a remote again",
		Example: "  fleet remote reconnect gdrive",
		Args:    cobra.ExactArgs(1),
		RunE:    dialogue(a, func(cmd *cobra.Command, args []string) error { return remote.Reconnect(cmd.Context(), args[0]) }),
	}, &cobra.Command{
		Use:     "authorize BACKEND [OPTIONS | CLIENT_ID CLIENT_SECRET]",
		Short:   "Log in with this machine's browser, for a machine that has none",
		Example: `  fleet remote authorize drive eyJzY29wZSI6ImRyaXZlIn0`,
		Args:    cobra.RangeArgs(1, 3),
		RunE:    dialogue(a, func(cmd *cobra.Command, args []string) error { return remote.Authorize(cmd.Context(), args) }),
	})
	return cmd
}

// dialogue hands the terminal to rclone. It needs no settings, but any that exist may name rclone's file.
func dialogue(a *app, run runFunc) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		if a.console.json {
			return fault.New(fault.BadInput, "`%s` is a dialogue, and has no JSON form", cmd.CommandPath()).Fix("Run it without --json.")
		}
		if loaded, err := settings.Load(a.source); err == nil {
			if err := remote.Setenv(loaded.RcloneEnv); err != nil {
				return err
			}
		}
		signal.Reset(os.Interrupt)
		return run(cmd, args)
	}
}
