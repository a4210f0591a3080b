package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/event"
)

func (a *app) watchCommand() *cobra.Command {
	every := duration{30 * time.Second}
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Keep running cycles, within seconds of anything to do",
		Long: `Runs until interrupted. A cycle starts when a letter is queued, when this machine's pages
change, and when a local or change-reporting remote has new mail. It also polls.`,
		Example: "  fleet watch\n  fleet watch --every 10s",
		Args:    cobra.NoArgs,
		RunE: a.onMachine(func(ctx context.Context, m *fleet.Machine, _ []string) error {
			watched, err := m.Watch(event.WithProgress(ctx, a.timedEvent), every.Duration)
			return show(a, watched, err, func(w fleet.Watched) { a.out.line("Stopped. Cycles run: %d.", w.Cycles) })
		}),
	}
	cmd.Flags().Var(&every, "every", "how often to poll")
	return cmd
}

// timedEvent is for a log that may be read days later.
func (a *app) timedEvent(e event.Event) {
	if !a.json && e.Total == 0 {
		e.Message = e.Time.Local().Format(time.DateTime) + "  " + e.Message
	}
	a.event(e)
}
