package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
)

func waitCommand(a *app) *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "wait [LETTER]",
		Short: "Block until new mail arrives, or the answer to a letter",
		Long: `Runs cycles at growing intervals, and returns at once if another process fetches the mail.
Exits 0 when the mail has arrived, and 1 if the time ran out or the letter can no longer be answered.`,
		Example:           "  fleet wait\n  fleet wait 3f2a --timeout 10m",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeArgs(offerSent),
		RunE: onMachine(a, func(ctx context.Context, m *fleet.Machine, args []string) (fleet.Waited, error) {
			waited, err := m.Mail.Wait(ctx, append(args, "")[0], timeout)
			if waited.Outcome != fleet.NewMail && waited.Outcome != fleet.AnswerArrived {
				a.exit = exitError
			}
			return waited, err
		}, printWaited),
	}
	durationFlag(cmd, &timeout, "timeout", "give up after this long, such as 90s or 2h (default: never)")
	return cmd
}

func printWaited(c *console, w fleet.Waited) {
	switch w.Outcome {
	case fleet.NewMail:
		c.out.line("New mail. Read it with `fleet read ID`.")
	case fleet.AnswerArrived:
		c.out.line("The answer has come. Read it with `fleet read ID`.")
	case fleet.HandledSilent:
		c.out.line("The letter was handled without an answer.")
	case fleet.ExpiredWaiting:
		c.out.line("The letter expired without an answer.")
	case fleet.TakenBack:
		c.out.line("The letter was withdrawn before it left.")
	case fleet.TimedOut:
		c.out.line("Timed out. Letters that were already waiting: %d.", w.PendingCount)
	default:
		c.out.line("The letter is %s, so no answer can come. See `fleet status`.", w.Outcome)
	}
	if failure := w.LastFailure; failure != nil {
		c.out.styled(red, "The last cycle failed, so mail may be waiting: %s", failure.Message)
		c.out.text(failure.Hint)
	}
	c.out.table("  ", rows(w.Letters, letterRow))
}
