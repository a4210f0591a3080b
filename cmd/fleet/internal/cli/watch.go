package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/event"
)

func watchCommand(a *app) *cobra.Command {
	every := 30 * time.Second
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Keep running, and start a cycle whenever there is work",
		Long: `Runs until interrupted. A cycle starts when a letter is queued, when this machine's pages
change, and when a local or change-reporting remote has new mail. It also polls.`,
		Example: "  fleet watch\n  fleet watch --every 10s",
		Args:    cobra.NoArgs,
		RunE: onMachine(a, func(ctx context.Context, m *fleet.Machine, _ []string) (fleet.Watched, error) {
			// Each line gets its time, since the log may be read days later.
			ctx = event.WithProgress(ctx, func(e event.Event) {
				if !a.console.json && e.Total == 0 {
					e.Message = e.Time.Local().Format(time.DateTime) + "  " + e.Message
				}
				a.console.progress(e)
			})
			return m.Watch(ctx, every)
		}, func(c *console, w fleet.Watched) { c.out.line("Stopped. Cycles run: %d.", w.Cycles) }),
	}
	durationFlag(cmd, &every, "every", "how often to poll")
	return cmd
}
