package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/selfdev"
)

func reviewCommand(a *app) *cobra.Command {
	var fetch bool
	cmd := &cobra.Command{
		Use:               "review ID",
		Short:             "Show the change that a request came back with, and its test evidence",
		Long:              "Exits 1 if the job ended without success. Its work so far is still shown and fetched.",
		Example:           "  fleet selfdev review 3f2a\n  fleet selfdev review 3f2a --fetch    # in your checkout",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeArgs(offerJobs),
		RunE: onMachine(a, func(ctx context.Context, m *fleet.Machine, args []string) (fleet.Review, error) {
			var checkout string
			if fetch {
				checkout = "."
			}
			review, err := m.SelfDev.Review(ctx, args[0], checkout)
			if review.Unsuccessful() {
				a.exit = exitError
			}
			return review, err
		}, printReview),
	}
	cmd.Flags().BoolVar(&fetch, "fetch", false, "make its branch in this checkout, without checking it out")
	return cmd
}

func printReview(c *console, review fleet.Review) {
	var branch string
	printAs(review.Job, func(result fleet.ChangeResult) {
		branch = plaintext.Line(result.Branch)
		printGateWarnings(c, result)
		c.out.text(result.Patch)
		if result.PatchTruncated {
			c.out.styled(yellow, "The middle of the diff is left out. With --fetch, git shows all of it.")
		}
		if tests := result.Tests; tests != nil {
			c.out.line("")
			c.out.styled(bold, "$ %s", plaintext.Line(tests.Command))
			quote(c, tests.Output)
		}
		printChange(c, result)
	})
	// The rest of the job document, without what has just been shown.
	job := review.Job
	job.Result, job.Files = nil, nil
	printJob(c, job)
	if review.Fetched != "" {
		c.out.line("Fetched %s at %.12s. To take it: git merge %[1]s", branch, review.Fetched)
	} else if len(review.Files) > 0 {
		c.out.line("In your checkout, `fleet selfdev review %s --fetch` makes the branch.", review.ID)
	}
}

// printGateWarnings comes before all that the agent wrote.
func printGateWarnings(c *console, r fleet.ChangeResult) {
	for _, warning := range r.Warnings {
		c.out.styled(red, "%s", plaintext.Line(warning))
	}
	if base := r.BaseTests; base != nil && !base.Passed {
		quote(c, base.Output)
		c.out.section("Files restored from the base commit for that run", rows(base.Restored, oneCell))
	}
	if len(r.Warnings) > 0 {
		c.out.line("")
	}
}

func printChange(c *console, r fleet.ChangeResult) {
	if r.Summary != "" {
		c.out.line("")
		c.out.styled(bold, "The agent says")
		quote(c, r.Summary)
	}
	c.out.section("Changed on "+r.Branch, rows(r.Files, func(f selfdev.FileChange) []string {
		if slices.Contains(r.GateScripts, f.Path) {
			return []string{f.Status, f.Path, "a script of the gate: it can decide whether the tests pass"}
		}
		if f.Test && f.Status != "added" {
			return []string{f.Status, f.Path, "an existing test: check that it still tests what it did"}
		}
		return []string{f.Status, f.Path}
	}))
	c.out.section("Protected, and left for a person to change", rows(r.Protected, oneCell))
	c.out.line("")
	if tests := r.Tests; tests != nil {
		c.out.line("On tree %.12s %s (sandbox: %s).", plaintext.Line(tests.Tree), plaintext.Line(tests.Summary()), plaintext.Line(tests.Sandbox))
	}
	if base := r.BaseTests; base != nil && base.Passed {
		c.out.line("The base commit's own tests pass on the new code too.")
	}
	// The message begins with the warnings, which have been printed already.
	c.out.text(strings.TrimSpace(strings.TrimPrefix(r.Message, strings.Join(r.Warnings, " "))))
	c.out.line("Spent by %s: steps %d, tokens %d, time %s.", plaintext.Line(r.Planner), r.Spent.Steps,
		r.Spent.InputTokens+r.Spent.OutputTokens, time.Duration(r.Spent.Seconds)*time.Second)
}

// quote marks every line, so that what an agent or its code printed cannot pass for the evidence.
func quote(c *console, text string) {
	for line := range strings.Lines(text) {
		c.out.line("  | %s", strings.TrimSuffix(line, "\n"))
	}
}
