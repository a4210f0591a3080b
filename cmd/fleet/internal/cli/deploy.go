package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/watcher"
)

func deployCommand(a *app) *cobra.Command {
	var request fleet.DeployRequest
	cmd := &cobra.Command{
		Use:   "deploy",
		Short: "Apply a plan, or plan and apply a commit",
		Long: "Ends when the new releases have the traffic and their probation begins. After a failure or Ctrl+C, the earlier releases stay live.\n" +
			"With --then it is a rollout: each wave starts once those before it are proven, and this machine may be off meanwhile.",
		Example: `  fleet deploy --plan 5f1c9a0e77b2d4c8a3e6f019
  fleet deploy --to edge --ref main --until 3d
  fleet deploy --to edge --ref HEAD --bundle    # for a machine that reaches no git server
  fleet deploy --ref v2.3 --to canary --then tag:web --batch 25%
  fleet deploy --ref v2.3 --to edge --wait 2h --proven`,
		RunE: onJob(a, &request.Dispatch, func(ctx context.Context, m *fleet.Machine, _ []string) (fleet.Job, error) {
			return m.Deploys.Deploy(ctx, request)
		}),
	}
	cmd.Flags().StringVar(&request.Fingerprint, "plan", "", "the `fingerprint` of the plan to apply; the deploy is refused if the plan has changed")
	cmd.Flags().StringArrayVar(&request.Then, "then", nil, "the `machines` of a further wave; may be repeated")
	cmd.Flags().StringVar(&request.Batch, "batch", "", "cut each --then into waves of this `size`, as 10 or 25%")
	cmd.Flags().StringVar(&request.Need, "need", "", "the `share` of each wave that must be proven; a failure halts it all the same (default 100%)")
	cmd.Flags().BoolVar(&request.Proven, "proven", false, provenHelp)
	a.completeFlag(cmd, "then", offerTargets)
	planFlags(a, cmd, &request.PlanRequest)
	dispatchFlags(a, cmd, &request.Dispatch)
	return cmd
}

func printDeployed(c *console, result watcher.Result, job fleet.Job) {
	if len(result.Releases) == 0 {
		c.out.line("Commit %.12s changes no service.", result.Commit)
	}
	if len(result.Superseded) > 0 {
		c.out.line("Left to a later request: %s.", strings.Join(result.Superseded, ", "))
	}
	for _, r := range result.Releases {
		c.out.line("%s: release %d went live (%s), from commit %.12s: %s", r.Service, r.Number, r.State, r.Commit, r.Subject)
	}
	for _, service := range result.Problems {
		printServiceProblem(c, service, job.To)
	}
}

func validateCommand(a *app) *cobra.Command {
	var request fleet.ValidateRequest
	validate := onJob(a, &request.Dispatch, func(ctx context.Context, m *fleet.Machine, _ []string) (fleet.Job, error) {
		return m.Deploys.Validate(ctx, request)
	})
	cmd := &cobra.Command{
		Use:     "validate",
		Short:   "Check the manifest, without building anything",
		Long:    "A watcher checks a commit, and that it has the secrets. Any other machine checks the working copy, and needs no settings for that.",
		Example: "  fleet validate\n  fleet validate --to edge --wait 2h",
		RunE: func(cmd *cobra.Command, args []string) error {
			err := validate(cmd, args)
			if fault.Is(err, fault.NoSettings) && request.To == "" && request.Source == (fleet.Source{}) && len(request.After) == 0 && !request.DryRun {
				job, err := fleet.ValidateCheckout(cmd.Context(), a.source)
				return a.showJob(jobPrinter{job: job}, err)
			}
			return err
		},
	}
	sourceFlags(cmd, &request.Source)
	dispatchFlags(a, cmd, &request.Dispatch)
	return cmd
}

func printValidation(c *console, v watcher.Validation) {
	checked := "the working copy"
	if v.Commit != "" {
		checked = fmt.Sprintf("commit %.12s", v.Commit)
	}
	c.out.line("No problem found in %s. Services: %s", checked, cmp.Or(strings.Join(v.Services, ", "), "none"))
}

func planCommand(a *app) *cobra.Command {
	var request fleet.PlanRequest
	cmd := &cobra.Command{
		Use:     "plan",
		Short:   "Build a commit and say what deploying it would change",
		Long:    "Running services are not touched. Without --ref it plans the head of the watched branch.",
		Example: "  fleet plan\n  fleet plan --to edge --ref v1.4 --only web --wait 2h",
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

func rollbackCommand(a *app) *cobra.Command {
	var request fleet.RollbackRequest
	cmd := &cobra.Command{
		Use:     "rollback",
		Short:   "Make an earlier release live again, without building",
		Long:    "A watcher that follows its branch keeps the rollback until that service's source changes.",
		Example: "  fleet rollback --service web\n  fleet rollback --to edge --release 12\n  fleet rollback --to tag:web --ref v2.2",
		RunE: onJob(a, &request.Dispatch, func(ctx context.Context, m *fleet.Machine, _ []string) (fleet.Job, error) {
			return m.Deploys.Rollback(ctx, request)
		}),
	}
	cmd.Flags().IntVar(&request.Release, "release", 0, "its `number` in the list of releases (default: the last proven one)")
	cmd.Flags().StringVar(&request.Ref, "ref", "", "put every service back as this `commit` has it; changes nothing where that is live")
	cmd.Flags().StringVar(&request.Service, "service", "", "which `service`, if there are several")
	a.completeFlag(cmd, "service", offerServices)
	dispatchFlags(a, cmd, &request.Dispatch)
	return cmd
}
