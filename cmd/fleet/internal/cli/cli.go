// Package cli is the fleet command. It reads flags, calls package fleet, and prints text or JSON.
package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/cmd/internal/manpages"
	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/version"
)

const (
	exitError = 1
	exitNews  = 10
)

// app is one run of the program: its global flags, its output and its exit code.
type app struct {
	source settings.Source
	dir    string
	// agent is the flag --as.
	agent   string
	console *console
	exit    int
	// started is set once the command line has been parsed and checked.
	started bool
}

// Run carries out a command line and returns the exit code.
func Run(args []string) int {
	if exit, isChild := fleet.RunChild(args); isChild {
		return exit
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second Ctrl+C ends the program at once.

	c := &console{out: newScreen(os.Stdout), errOut: newScreen(os.Stderr)}
	a := &app{console: c}
	root := rootCommand(a)
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(event.WithProgress(ctx, c.progress))
	if err == nil {
		return a.exit
	}
	if !a.started {
		own := args[:slices.Index(append(slices.Clip(args), "--"), "--")] // The rest is another program's.
		c.json = c.json || slices.Contains(own, "--json")
		if !fault.Is(err, fault.BadInput) {
			err = fault.New(fault.BadInput, "%w", err).Fix("See `%s --help`.", cmd.CommandPath())
		}
	}
	c.fail(err)
	return exitError
}

func rootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "fleet",
		Short: "A mailbox for your machines, on any rclone remote",
		Example: `  fleet init --remote gdrive: --machine laptop
  fleet send --to desktop --topic "Build it" --want "Build main" --done "The log is attached" --until 3d
  fleet sync`,
		Version:           version.String(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: a.begin,
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.source.Config, "config", "", "settings `file` (default: $FLEETPOST_CONFIG, $CONFIG, ./config.env, ~/.fleetpost/config.env)")
	flags.StringVarP(&a.dir, "directory", "C", "", "run as if started in `dir`")
	flags.StringVar(&a.agent, "as", "", "the `agent` that speaks or listens (default: $FLEETPOST_AGENT, or the git checkout's folder)")
	flags.BoolVar(&a.console.json, "json", false, "print one JSON document")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	cobra.EnableCommandSorting = false
	group("Mail", syncCommand(a), statusCommand(a), overviewCommand(a), sendCommand(a), noteCommand(a), readCommand(a), replyCommand(a), handleCommand(a), cancelCommand(a),
		waitCommand(a), historyCommand(a), capabilitiesCommand(a))
	group("Jobs", runCommand(a), selfdevCommand(a), jobsCommand(a), jobCommand(a))
	group("Deploying", validateCommand(a), planCommand(a), deployCommand(a), rollbackCommand(a),
		servicesCommand(a), releasesCommand(a), logsCommand(a), execCommand(a), serviceCommand(a))
	group("Staying in touch", connectCommand(a), timerCommand(a), watchCommand(a), hookCommand(a))
	group("The roster", inviteCommand(a), joinCommand(a), rosterCommand(a), tagCommand(a), revokeCommand(a), leaveCommand(a))
	group("Set-up", initCommand(a), remoteCommand(a), idCommand(a), trustCommand(a), retireCommand(a), doctorCommand(a))
	root.AddCommand(manpages.Command())
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Example = "  source <(fleet completion bash)\n  fleet completion fish > ~/.config/fish/completions/fleet.fish"
		completion.RunE = showHelp // So that an unknown shell is an error.
	}
	checkStrictly(root)
	return root
}

func (a *app) begin(cmd *cobra.Command, _ []string) error {
	if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()); err != nil {
		return err
	}
	if err := checkRepeats(cmd); err != nil {
		return err
	}
	if err := fleet.CheckAgent(a.agent); err != nil {
		return err
	}
	a.started = true
	if a.dir == "" {
		return nil
	}
	if err := os.Chdir(a.dir); err != nil {
		return fault.New(fault.BadInput, "-C: %w", err).Fix("Name a folder that exists.")
	}
	return nil
}

// runFunc is the type of cobra's RunE.
type runFunc = func(cmd *cobra.Command, args []string) error

func showHelp(cmd *cobra.Command, _ []string) error { return cmd.Help() }

// operation calls package fleet with a command's flags and arguments.
type operation[T any] func(ctx context.Context, m *fleet.Machine, args []string) (T, error)

// onMachine runs an operation on this machine and shows its result.
func onMachine[T any](a *app, run operation[T], print func(*console, T)) runFunc {
	return a.withMachine(func(ctx context.Context, m *fleet.Machine, args []string) error {
		result, err := run(ctx, m, args)
		return show(a.console, result, err, print)
	})
}

// withMachine opens this machine for a command that shows its own result.
func (a *app) withMachine(run func(ctx context.Context, m *fleet.Machine, args []string) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		m, err := fleet.Open(a.source)
		if err != nil {
			return err
		}
		defer m.Close()
		m.Agents.Watched = a.console.out.terminal
		if err := m.Agents.SpeakAs(a.agent); err != nil {
			return err
		}
		m.DetachWorkers()
		tellNotices(cmd.Context(), m.Settings().Notices)
		return run(cmd.Context(), m, args)
	}
}

func tellNotices(ctx context.Context, notices []string) {
	for _, notice := range notices {
		event.Tell(ctx, "notice", "%s", notice)
	}
}
