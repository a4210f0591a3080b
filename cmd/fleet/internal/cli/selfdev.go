package cli

import (
	"context"
	"maps"
	"slices"
	"strconv"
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

func indexCommand(a *app) *cobra.Command {
	var query fleet.IndexQuery
	cmd := &cobra.Command{
		Use:     "index [DIR]",
		Short:   "Index a repository, and show the files that it would suggest to an agent",
		Example: `  fleet selfdev index --query "uploads are not retried"`,
		Args:    cobra.MaximumNArgs(1),
		RunE: onSelfDev(a, func(ctx context.Context, s *fleet.SelfDev, args []string) (fleet.Indexed, error) {
			if err := fromStdin(&query.Query); err != nil {
				return fleet.Indexed{}, err
			}
			query.Dir = strings.Join(args, "")
			return s.Index(ctx, query)
		}, func(c *console, x fleet.Indexed) {
			for _, result := range x.Results {
				c.out.styled(bold, "%s:%d", plaintext.Line(result.Path), max(result.Line, 1))
				quote(c, result.Excerpt)
			}
			if query.Query != "" && len(x.Results) == 0 {
				c.out.line("No file matches.")
			}
			c.out.line("Files: %d, of which newly indexed: %d. Skipped as binary, large or secret: %d.", x.Files, x.Indexed, x.Skipped)
		}),
	}
	cmd.Flags().StringVar(&query.Query, "query", "", "a task, or a few words of `text`")
	cmd.Flags().IntVar(&query.Limit, "limit", 10, "show at most this many files")
	return cmd
}
