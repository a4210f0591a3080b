package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
)

func runCommand(a *app) *cobra.Command {
	request := fleet.ActionRequest{Args: map[string]string{}}
	var pairs []string
	cmd := &cobra.Command{
		Use:   "run ACTION",
		Short: "Run an action that a machine's owner has defined",
		Long:  "`fleet capabilities MACHINE` lists a machine's actions and their arguments.\nIn a pipe, stdout is the action's output alone, and the rest goes to stderr.",
		Example: `  fleet run sign --to builder --arg channel=stable --attach setup.exe --wait 2h
  fleet run sign --attach setup.exe    # on this machine`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: onJob(a, &request.Dispatch, func(ctx context.Context, m *fleet.Machine, args []string) (fleet.Job, error) {
			request.Action = args[0]
			for _, pair := range pairs {
				name, value, isPair := strings.Cut(pair, "=")
				if _, twice := request.Args[name]; twice || !isPair {
					return fleet.Job{}, fault.New(fault.BadInput, "--arg %q is not NAME=VALUE, or repeats a name", name).Fix("Write each once, like --arg channel=stable.")
				}
				request.Args[name] = value
			}
			return m.Actions.Run(ctx, request)
		}),
	}
	cmd.Flags().StringArrayVar(&pairs, "arg", nil, "an argument, as `NAME=VALUE`; may be repeated")
	cmd.Flags().StringArrayVar(&request.Attach, "attach", nil, attachHelp)
	cmd.Flags().BoolVar(&request.AllowSecrets, "allow-secrets", false, allowSecretsHelp)
	dispatchFlags(a, cmd, &request.Dispatch)
	return cmd
}
