package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/selfdev/audit"
)

func selfdevCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "selfdev",
		Short:   "Have an agent change a repository, and see what it did",
		Example: "  fleet selfdev audit --refused",
		Args:    cobra.NoArgs,
		RunE:    showHelp,
	}
	cmd.AddCommand(requestCommand(a), runChangeCommand(a), reviewCommand(a), indexCommand(a), auditCommand(a), renewCommand(a))
	return cmd
}

// onSelfDev is [onMachine] for a command that needs no mailbox.
func onSelfDev[T any](a *app, run func(ctx context.Context, s *fleet.SelfDev, args []string) (T, error), print func(*console, T)) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		s, err := fleet.OpenSelfDev(a.source)
		if err != nil {
			return err
		}
		tellNotices(cmd.Context(), s.Settings().Notices)
		result, err := run(cmd.Context(), s, args)
		return show(a.console, result, err, print)
	}
}

func auditCommand(a *app) *cobra.Command {
	var query fleet.AuditQuery
	cmd := &cobra.Command{
		Use:     "audit",
		Short:   "Show every call that agents made on this machine, and every refusal",
		Example: "  fleet selfdev audit\n  fleet selfdev audit --task 12 --refused --since 2d",
		Args:    cobra.NoArgs,
		RunE: onSelfDev(a, func(_ context.Context, s *fleet.SelfDev, _ []string) (audit.Excerpt, error) {
			return s.Audit(query)
		}, printAudit),
	}
	flags := cmd.Flags()
	flags.StringVar(&query.Task, "task", "", "only the calls of this `issue` or short name")
	flags.StringVar(&query.Since, "since", "", "only calls from this `time` on: 2027-01-31, yesterday, 3d")
	flags.BoolVar(&query.RefusedOnly, "refused", false, "only refusals")
	flags.IntVar(&query.Last, "limit", 100, "show at most this many of the newest, 0 for all")
	return cmd
}

func printAudit(c *console, logged audit.Excerpt) {
	if logged.Earlier > 0 {
		c.out.line("Earlier calls: %d. --limit 0 shows all.", logged.Earlier)
	}
	if len(logged.Entries) == 0 {
		c.out.line("No calls.")
	}
	c.out.table("", rows(logged.Entries, func(e audit.Entry) []string {
		details := []string{e.Message}
		for _, name := range slices.Sorted(maps.Keys(e.Arguments)) {
			details = append(details, name+"="+plaintext.Cut(e.Arguments[name], 60))
		}
		return []string{clock(e.Time), e.Actor, e.Task, e.Tool, string(e.Outcome), strings.TrimSpace(strings.Join(details, " "))}
	}))
	if logged.Damaged > 0 {
		c.out.styled(yellow, "Lines of the log that cannot be read: %d.", logged.Damaged)
	}
}

func renewCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:               "renew TASK",
		Short:             "Reset a task's count of attempts",
		Long:              "TASK is an issue's number or a short name. Run it in the checkout, unless SELF_DEV_REPO_REMOTE is set.",
		Example:           "  fleet selfdev renew 12",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: onSelfDev(a, func(ctx context.Context, s *fleet.SelfDev, args []string) (fleet.Renewal, error) {
			return s.Renew(ctx, args[0])
		}, func(c *console, r fleet.Renewal) { c.out.line("%s has %d attempts again.", r.Task, r.Attempts) }),
	}
}
