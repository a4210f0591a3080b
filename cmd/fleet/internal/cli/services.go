package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/watcher"
)

// maxInFull is how many watchers are shown one by one, unless --all is given.
const maxInFull = 8

func servicesCommand(a *app) *cobra.Command {
	var selector string
	var all bool
	cmd := &cobra.Command{
		Use:     "services",
		Short:   "Show what every watcher runs, and where machines differ in commit or secrets",
		Long:    "Reads local files only, and shows what each watcher last published.",
		Example: "  fleet services\n  fleet services --to tag:web --all\n  fleet services --to edge --json",
		RunE: onMachine(a, func(_ context.Context, m *fleet.Machine, _ []string) (fleet.Services, error) {
			return m.Deploys.Services(selector)
		}, func(c *console, list fleet.Services) {
			if len(list.Watchers) > maxInFull && !all {
				printFoldedWatchers(c, list)
			} else {
				printServices(c, list)
			}
			printServiceSummary(c, list)
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "show each watcher in full, however many there are")
	watchersFlag(a, cmd, &selector)
	return cmd
}

// watchersFlag is --to for a command that only reads what watchers have published.
func watchersFlag(a *app, cmd *cobra.Command, selector *string) {
	var to []string
	cmd.Flags().StringArrayVar(&to, "to", nil, "only these `machines`: names, tag:NAME, a pattern or all; may be repeated (default: every watcher)")
	a.completeFlag(cmd, "to", offerTargets)
	cmd.PreRun = func(*cobra.Command, []string) { *selector = strings.Join(to, ",") }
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

func releasesCommand(a *app) *cobra.Command {
	var selector string
	var count int
	cmd := &cobra.Command{
		Use:     "releases",
		Short:   "List every watcher's releases, newest first",
		Long:    "Reads local files only.",
		Example: "  fleet releases\n  fleet releases --to edge --count 5",
		RunE: onMachine(a, func(_ context.Context, m *fleet.Machine, _ []string) (fleet.Releases, error) {
			return m.Deploys.Releases(selector, count)
		}, func(c *console, list fleet.Releases) {
			c.out.line("Releases: %d of %d.", len(list.Releases), list.Total)
			c.out.table("  ", rows(list.Releases, releaseRow))
		}),
	}
	cmd.Flags().IntVar(&count, "count", fleet.UsualReleases, "show this many, 0 for all")
	watchersFlag(a, cmd, &selector)
	return cmd
}

func releaseRow(r fleet.Release) []string {
	state := string(r.State)
	if r.Live {
		state += ", live"
	}
	return []string{r.Machine, fmt.Sprint(r.Number), r.Service, fmt.Sprintf("%.12s", r.Commit), state, "as of " + ago(&r.AsOf), cmp.Or(r.Reason, r.Subject)}
}

func serviceCommand(a *app) *cobra.Command {
	var request fleet.ServiceRequest
	cmd := &cobra.Command{
		Use:   "service stop|restart|remove SERVICE",
		Short: "Stop, restart or remove a service",
		Long: "A stopped service stays stopped across reboots and new commits, until a restart, a rollback, or a deploy that changes it.\n" +
			"Removing forgets the service's releases, and keeps its data and logs.",
		Example: "  fleet service restart web\n  fleet service stop worker --to edge",
		Args:    cobra.ExactArgs(2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return []cobra.Completion{"stop", "restart", "remove"}, cobra.ShellCompDirectiveNoFileComp
			}
			return a.completeArgs(offerServices)(cmd, args, typed)
		},
		RunE: onJob(a, &request.Dispatch, func(ctx context.Context, m *fleet.Machine, args []string) (fleet.Job, error) {
			request.Verb, request.Service = watcher.Verb(args[0]), args[1]
			return m.Deploys.Control(ctx, request)
		}),
	}
	dispatchFlags(a, cmd, &request.Dispatch)
	return cmd
}
