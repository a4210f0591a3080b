package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
)

func jobsCommand(a *app) *cobra.Command {
	page := fleet.Page{Limit: 50}
	cmd := &cobra.Command{
		Use:     "jobs",
		Short:   "List the jobs that this machine has asked for or been asked for",
		Example: "  fleet jobs\n  fleet jobs --json --limit 0",
		Args:    cobra.NoArgs,
		RunE: onMachine(a, func(_ context.Context, m *fleet.Machine, _ []string) (fleet.JobList, error) {
			return m.Jobs.List(page)
		}, func(c *console, list fleet.JobList) {
			c.out.line("Jobs: %d.", list.Total)
			c.out.table("  ", rows(list.Jobs, func(j fleet.JobSummary) []string {
				return []string{j.ID, ago(j.Created), j.From + " -> " + j.To, j.Headline(), cmp.Or(j.Topic, j.Kind)}
			}))
			c.out.more(list.More)
		}),
	}
	pageFlags(cmd, &page, "jobs")
	return cmd
}
