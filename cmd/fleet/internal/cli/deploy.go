package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/watcher"
)

func deployCommand(a *app) *cobra.Command {
	var request fleet.DeployRequest
	cmd := &cobra.Command{
		Use:   "deploy",
		Short: "Apply a plan, or plan and apply a commit",
		Long:  "Ends when the new releases have the traffic and their probation begins. After a failure or Ctrl+C, the earlier releases stay live.",
		Example: `  fleet deploy --plan 5f1c9a0e77b2d4c8a3e6f019
  fleet deploy --to edge --ref main --until 3d
  fleet deploy --to edge --ref HEAD --bundle    # for a machine that reaches no git server`,
		Args: cobra.NoArgs,
		RunE: onJob(a, &request.Dispatch, func(ctx context.Context, m *fleet.Machine, _ []string) (fleet.Job, error) {
			return m.Deploys.Deploy(ctx, request)
		}),
	}
	cmd.Flags().StringVar(&request.Fingerprint, "plan", "", "the `fingerprint` of the plan to apply; the deploy is refused if the plan has changed")
	planFlags(a, cmd, &request.PlanRequest)
	dispatchFlags(a, cmd, &request.Dispatch)
	return cmd
}

func printDeployed(c *console, result watcher.Result, job fleet.Job) {
	if len(result.Releases) == 0 {
		c.out.line("Commit %.12s changes no service.", result.Commit)
	}
	for _, r := range result.Releases {
		c.out.line("%s: release %d went live (%s), from commit %.12s: %s", r.Service, r.Number, r.State, r.Commit, r.Subject)
	}
	for _, service := range result.Problems {
		printServiceProblem(c, service, job.To)
	}
}
