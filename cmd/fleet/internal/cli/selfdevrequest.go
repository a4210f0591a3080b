package cli

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
)

func changeFlags(a *app, cmd *cobra.Command, request *fleet.ChangeRequest) {
	flags := cmd.Flags()
	flags.StringVar(&request.Topic, "topic", "", "one `line`, which becomes the commit's title")
	flags.StringVar(&request.Done, "done", "", "`text` that says how the agent will know it is done")
	flags.IntVar(&request.Issue, "issue", 0, "work on the forge's issue with this `number`")
	flags.StringVar(&request.Resume, "resume", "", "continue this earlier `job`, on its branch and with new budgets")
	a.completeFlag(cmd, "resume", offerJobs)
}

func requestCommand(a *app) *cobra.Command {
	var request fleet.ChangeRequest
	cmd := &cobra.Command{
		Use:   "request --to MACHINE --topic T --want W --done D --until U",
		Short: "Ask a machine's agent for a change, which comes back tested",
		Long:  "The machine must have given this one the selfdev grant. A text flag given as - is read from stdin.",
		Example: `  fleet selfdev request --to desktop --topic "Retry uploads" --want "Retry a 503 twice" \
    --done "A test covers it" --until 2d
  fleet selfdev request --to desktop --issue 12
  fleet selfdev request --resume 3f2a --want "Back off between the tries"`,
		Args: cobra.NoArgs,
		RunE: onJob(a, &request.Dispatch, func(ctx context.Context, m *fleet.Machine, _ []string) (fleet.Job, error) {
			if err := fromStdin(&request.Topic, &request.Want, &request.Done); err != nil {
				return fleet.Job{}, err
			}
			return m.SelfDev.Request(ctx, request)
		}),
	}
	cmd.Flags().StringVar(&request.Want, "want", "", "the change, or with --resume your feedback, as `text`")
	cmd.Flags().StringArrayVar(&request.Allow, "allow", nil, "use only these of the machine's `permissions`, separated by commas")
	cmd.Flags().BoolVar(&request.AllowSecrets, "allow-secrets", false, allowSecretsHelp)
	changeFlags(a, cmd, &request)
	dispatchFlags(a, cmd, &request.Dispatch)
	return cmd
}

func runChangeCommand(a *app) *cobra.Command {
	var request fleet.ChangeRequest
	cmd := &cobra.Command{
		Use:   "run TASK",
		Short: "Have this machine's agent make a change now",
		Long:  "TASK is the change in words, - for stdin, or an issue's number. With --resume it is your feedback.",
		Example: `  fleet selfdev run "Retry a 503 twice" --allow filesystem:read,filesystem:write,process:exec
  fleet selfdev run 12`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: onJob(a, &request.Dispatch, func(ctx context.Context, m *fleet.Machine, args []string) (fleet.Job, error) {
			request.Want = strings.Join(args, "")
			if issue, err := strconv.Atoi(strings.TrimPrefix(request.Want, "#")); err == nil && request.Issue == 0 {
				request.Want, request.Issue = "", issue
			}
			if err := fromStdin(&request.Topic, &request.Want, &request.Done); err != nil {
				return fleet.Job{}, err
			}
			return m.SelfDev.Run(ctx, request)
		}),
	}
	cmd.Flags().StringArrayVar(&request.Allow, "allow", nil, "give these `permissions` in place of SELF_DEV_ALLOW, separated by commas")
	changeFlags(a, cmd, &request)
	return cmd
}
