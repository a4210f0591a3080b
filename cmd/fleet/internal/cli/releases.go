package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
)

func releasesCommand(a *app) *cobra.Command {
	var machine string
	var count int
	cmd := &cobra.Command{
		Use:     "releases",
		Short:   "List every watcher's releases, newest first",
		Long:    "Reads local files only.",
		Example: "  fleet releases\n  fleet releases --to edge --count 5",
		Args:    cobra.NoArgs,
		RunE: onMachine(a, func(_ context.Context, m *fleet.Machine, _ []string) (fleet.Releases, error) {
			return m.Deploys.Releases(machine, count)
		}, func(c *console, list fleet.Releases) {
			c.out.line("Releases: %d of %d.", len(list.Releases), list.Total)
			c.out.table("  ", rows(list.Releases, releaseRow))
		}),
	}
	cmd.Flags().IntVar(&count, "count", fleet.UsualReleases, "show this many, 0 for all")
	cmd.Flags().StringVar(&machine, "to", "", "only this `machine` (default: every watcher)")
	a.completeFlag(cmd, "to", offerMachines)
	return cmd
}

func releaseRow(r fleet.Release) []string {
	state := string(r.State)
	if r.Live {
		state += ", live"
	}
	return []string{r.Machine, fmt.Sprint(r.Number), r.Service, fmt.Sprintf("%.12s", r.Commit), state, "as of " + ago(&r.AsOf), cmp.Or(r.Reason, r.Subject)}
}
