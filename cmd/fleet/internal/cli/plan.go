package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/watcher"
)

func planCommand(a *app) *cobra.Command {
	var request fleet.PlanRequest
	cmd := &cobra.Command{
		Use:     "plan",
		Short:   "Build a commit and say what deploying it would change",
		Long:    "Running services are not touched. Without --ref it plans the head of the watched branch.",
		Example: "  fleet plan\n  fleet plan --to edge --ref v1.4 --only web --wait 2h",
		Args:    cobra.NoArgs,
		RunE: onJob(a, &request.Dispatch, func(ctx context.Context, m *fleet.Machine, _ []string) (fleet.Job, error) {
			return m.Deploys.Plan(ctx, request)
		}),
	}
	planFlags(a, cmd, &request)
	dispatchFlags(a, cmd, &request.Dispatch)
	return cmd
}

func sourceFlags(cmd *cobra.Command, source *fleet.Source) {
	cmd.Flags().StringVar(&source.Ref, "ref", "", "the `commit`, tag or branch; with --to or --bundle, resolved in this checkout")
	cmd.Flags().BoolVar(&source.Bundle, "bundle", false, "send the commits from this checkout, merged or not; needs the deploy grant")
}

func planFlags(a *app, cmd *cobra.Command, r *fleet.PlanRequest) {
	sourceFlags(cmd, &r.Source)
	cmd.Flags().StringSliceVar(&r.Only, "only", nil, "only these `services`")
	a.completeFlag(cmd, "only", offerServices)
}

func printPlan(c *console, plan watcher.Plan, job fleet.Job) {
	c.out.styled(bold, "Plan %s, for commit %.12s: %s", plan.Fingerprint, plan.Commit, plan.Subject)
	var changes, refused bool
	for _, change := range plan.Services {
		changes = changes || change.Action == watcher.Create || change.Action == watcher.Update
		name := change.Service
		if change.Protected {
			name += " (protected)"
		}
		c.out.line("  %s: %s", name, strings.Join(append([]string{string(change.Action)}, change.Why...), "; "))
		c.out.table("    ", rows(change.Commits, oneCell))
		if change.Refusal != nil {
			refused = true
			c.out.styled(red, "    %s. %s", change.Refusal.Message, change.Refusal.Hint)
		}
	}
	switch {
	case refused:
		c.out.line("A deploy of this plan would be refused.")
	case !changes:
		c.out.line("There is nothing to deploy.")
	case job.From == job.To:
		c.out.line("Apply it with `fleet deploy --plan %s`.", plan.Fingerprint)
	default:
		c.out.line("Apply it with `fleet deploy --to %s --plan %s`.", job.To, plan.Fingerprint)
	}
}
