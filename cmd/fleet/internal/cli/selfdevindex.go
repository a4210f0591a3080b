package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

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
