package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
)

const (
	cannotLook = "Fleetpost cannot look at its mail. See `fleet doctor`."
	// exitWake makes Claude Code and Codex hand a Stop hook's stderr to the agent.
	exitWake = 2
)

func (a *app) hookCommand() *cobra.Command {
	var wake bool
	timeout := duration{24 * time.Hour}
	cmd := &cobra.Command{
		Use:   "hook",
		Short: "For an agent's start-up: say what waits, or nothing",
		Long: `Reads local files only, prints no letter's body, and always exits 0.

With --wake it is for the end of an agent's turn: it runs cycles until a letter waits that has
woken no agent yet, then says so on stderr and exits 2. Otherwise it exits 0 in silence.`,
		Example: `  fleet hook
  fleet hook --wake --timeout 12h`,
		// Whatever an agent's host passes, and whatever is wrong, its start-up goes on.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		PersistentPreRun:   func(*cobra.Command, []string) {},
		Run: func(cmd *cobra.Command, _ []string) {
			if wake {
				a.wakeAgent(cmd, timeout.Duration)
			} else {
				a.briefAgent(cmd)
			}
		},
	}
	cmd.Flags().BoolVar(&wake, "wake", false, "wait for mail, and exit 2 when it comes")
	cmd.Flags().Var(&timeout, "timeout", "with --wake, give up after this long")
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		a.out.line("Fleetpost: the hook's command line is wrong: %v", err)
		return nil
	})
	return cmd
}

func (a *app) briefAgent(cmd *cobra.Command) {
	briefing, err := a.briefing(cmd, (*fleet.Machine).Briefing)
	// A machine that does not use Fleetpost may share the agent's settings with one that does.
	named := cmp.Or(a.source.Config, os.Getenv("FLEETPOST_CONFIG")) != ""
	if err != nil && (named || !fault.Is(err, fault.NoSettings)) {
		briefing.Text = cannotLook
	}
	_ = show(a, briefing, nil, func(b fleet.Briefing) { a.out.text(b.Text) })
}

// wakeAgent keeps quiet about failures, which would otherwise wake the agent after every turn.
func (a *app) wakeAgent(cmd *cobra.Command, timeout time.Duration) {
	briefing, _ := a.briefing(cmd, func(m *fleet.Machine) (fleet.Briefing, error) {
		return m.Wake(silently(cmd.Context()), hookSession(), timeout)
	})
	if briefing.Text != "" {
		a.exit = exitWake
	}
	_ = show(a, briefing, nil, func(b fleet.Briefing) { a.errOut.text(b.Text) })
}

// silently drops progress, which holds names and topics that no key vouches for.
func silently(ctx context.Context) context.Context {
	return event.WithProgress(ctx, func(event.Event) {})
}

// hookSession reads which of its sessions an agent's host is calling for. Callers that name none count as one.
func hookSession() string {
	if term.IsTerminal(int(os.Stdin.Fd())) {
		return ""
	}
	session := make(chan string, 1)
	go func() {
		var input struct {
			Session string `json:"session_id"`
		}
		_ = json.NewDecoder(os.Stdin).Decode(&input)
		session <- input.Session
	}()
	select {
	case id := <-session:
		return id
	case <-time.After(2 * time.Second): // A host writes at once; a shell may leave stdin open for good.
		return ""
	}
}

func (a *app) briefing(cmd *cobra.Command, get func(*fleet.Machine) (fleet.Briefing, error)) (briefing fleet.Briefing, err error) {
	defer fault.Recover(&err)
	if err := a.begin(cmd, nil); err != nil {
		return briefing, err
	}
	m, err := fleet.Open(a.source)
	if err != nil {
		return briefing, err
	}
	defer m.Close()
	m.DetachWorkers()
	return get(m)
}
