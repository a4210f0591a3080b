package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
)

func execCommand(a *app) *cobra.Command {
	var request fleet.ExecRequest
	cmd := &cobra.Command{
		Use:   "exec SERVICE [flags] -- COMMAND...",
		Short: "Run a command once with a service's live build, environment, secrets and data",
		Long: "No shell reads the words, and the command gets no stdin. On another machine it needs the deploy grant.\n" +
			"In a pipe, stdout is the command's output alone, and the rest goes to stderr.",
		Example: `  fleet exec web -- ./manage check
  fleet exec web --to edge --follow -- ./manage reindex
  fleet exec web --to tag:web --wait 1h -- sh -c 'du -sh uploads/*'`,
		Args: cobra.MinimumNArgs(1),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return a.completeArgs(offerServices)(cmd, args, typed)
		},
	}
	cmd.RunE = onJob(a, &request.Dispatch, func(ctx context.Context, m *fleet.Machine, args []string) (fleet.Job, error) {
		// Without the dashes, a flag that is meant for the command would be taken for one of ours.
		if dash := cmd.ArgsLenAtDash(); dash != 1 && (dash == 0 || len(args) > 1) {
			return fleet.Job{}, fault.New(fault.BadInput, "`fleet exec` takes a service, then --, and then the command").Fix("Write it like `fleet exec web -- ls -l`.")
		}
		request.Service, request.Command = args[0], args[1:]
		return m.Execs.Run(ctx, request)
	})
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fault.New(fault.BadInput, "%w", err).Fix("The command and its own flags go after --, as in `fleet exec web -- ls -l`. See `fleet exec --help`.")
	})
	cmd.Flags().BoolVar(&request.AllowSecrets, "allow-secrets", false, allowSecretsHelp)
	dispatchFlags(a, cmd, &request.Dispatch)
	followFlag(a, cmd, &request.Watch)
	return cmd
}
