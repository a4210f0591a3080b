package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet"
)

func servicesCommand(a *app) *cobra.Command {
	var machine string
	cmd := &cobra.Command{
		Use:     "services",
		Short:   "Show what every watcher runs, as it last published",
		Long:    "Reads local files only.",
		Example: "  fleet services\n  fleet services --to edge --json",
		Args:    cobra.NoArgs,
		RunE: onMachine(a, func(_ context.Context, m *fleet.Machine, _ []string) (fleet.Services, error) {
			return m.Deploys.Services(machine)
		}, printServices),
	}
	cmd.Flags().StringVar(&machine, "to", "", "only this `machine` (default: every watcher)")
	a.completeFlag(cmd, "to", offerMachines)
	return cmd
}

func printServices(c *console, list fleet.Services) {
	if len(list.Watchers) == 0 {
		c.out.line("No watcher is known. REPO_REMOTE in a machine's settings makes it one.")
	}
	for _, w := range list.Watchers {
		c.out.styled(bold, "%s %s, as of %s", w.Machine, watching(w), ago(&w.AsOf))
		if w.Undeployed > 0 {
			c.out.line("  Commits not deployed: %d.", w.Undeployed)
		}
		if w.Rewritten != "" {
			c.out.styled(yellow, "  The branch was rewritten, and lost commit %.12s.", w.Rewritten)
		}
		for _, trouble := range []string{w.FetchError, w.Problem} {
			if trouble != "" {
				c.out.styled(red, "  %s", trouble)
			}
		}
		var table [][]string
		for _, s := range list.Services {
			if s.Machine == w.Machine {
				release := "no release"
				if s.Release != 0 {
					release = fmt.Sprintf("release %d", s.Release)
				}
				table = append(table, []string{s.Name, string(s.State), string(s.Health), release, fmt.Sprintf("%.12s", s.Commit), s.Listen, s.Last})
			}
		}
		c.out.table("  ", table)
		for _, s := range list.Services {
			if s.Machine != w.Machine {
				continue
			}
			if !s.KeeperRestarted.IsZero() {
				c.out.styled(yellow, "  %s: its keeper was killed, and came back %s.", s.Name, ago(&s.KeeperRestarted))
			}
			printServiceProblem(c, s.Service, s.Machine)
		}
	}
}

func printServiceProblem(c *console, s descriptors.Service, machine string) {
	if s.Problem != "" {
		c.out.styled(red, "  %s: %s. On %s, run `%s`.", s.Name, s.Problem, machine, s.Fix)
	}
}

func watching(w fleet.Watching) string {
	switch {
	case w.Branch == "" && w.Problem != "":
		return "has a problem" // With a typo in its settings, its branch is not known.
	case w.Branch == "":
		return "watches no branch"
	case w.Follow:
		return "follows " + w.Branch
	}
	return "deploys " + w.Branch + " when asked"
}
