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
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			err := validate(cmd, args)
			if fault.Is(err, fault.NoSettings) && request.To == "" && request.Source == (fleet.Source{}) {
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
