// Package cli is the fleet command: flags in, text or JSON out, and nothing else.
package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/fleetpost/fleetpost/cmd/internal/flagonce"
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

// app is one run of the program.
type app struct {
	source settings.Source
	dir    string
	json   bool
	// wait is the --wait of a command that makes or shows a job.
	wait   duration
	out    screen
	errOut screen
	exit   int
	// barLength is that of the progress bar on the screen.
	barLength int
	// started is set once the command line has been understood.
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

	a := &app{out: newScreen(os.Stdout), errOut: newScreen(os.Stderr)}
	root := a.root()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(event.WithProgress(ctx, a.event))
	if err == nil {
		return a.exit
	}
	if !a.started {
		a.json = a.json || slices.Contains(args, "--json")
		if !fault.Is(err, fault.BadInput) {
			err = fault.New(fault.BadInput, "%w", err).Fix("See `%s --help`.", cmd.CommandPath())
		}
	}
	a.fail(err)
	return exitError
}

func (a *app) root() *cobra.Command {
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
	flags.BoolVar(&a.json, "json", false, "print one JSON document")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	cobra.EnableCommandSorting = false
	group("Mail", a.syncCommand(), a.statusCommand(), a.sendCommand(), a.readCommand(), a.replyCommand(), a.handleCommand(),
		a.waitCommand(), a.historyCommand(), a.capabilitiesCommand())
	group("Jobs", a.runCommand(), a.selfdevCommand(), a.jobsCommand(), a.jobCommand(), a.cancelCommand())
	group("Deploying", a.validateCommand(), a.planCommand(), a.deployCommand(), a.rollbackCommand(),
		a.servicesCommand(), a.releasesCommand(), a.logsCommand(), a.serviceCommand())
	group("Staying in touch", a.timerCommand(), a.watchCommand(), a.hookCommand())
	group("Set-up", a.initCommand(), a.remoteCommand(), a.idCommand(), a.trustCommand(), a.retireCommand(), a.doctorCommand())
	root.AddCommand(manpages.Command())
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Example = "  source <(fleet completion bash)\n  fleet completion fish > ~/.config/fish/completions/fleet.fish"
		completion.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() } // So that an unknown shell is an error.
	}
	explainArguments(root)
	flagonce.Watch(root)
	return root
}

func (a *app) begin(cmd *cobra.Command, _ []string) error {
	if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()); err != nil {
		return err
	}
	if err := flagonce.Check(cmd); err != nil {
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

// operation is the body of a command that works on this machine.
type operation func(ctx context.Context, m *fleet.Machine, args []string) error

func (a *app) onMachine(run operation) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		m, err := fleet.Open(a.source)
		if err != nil {
			return err
		}
		defer m.Close()
		m.DetachWorkers()
		for _, notice := range m.Settings().Notices {
			a.progress("notice", notice)
		}
		return run(cmd.Context(), m, args)
	}
}

func pageFlags(cmd *cobra.Command, page *fleet.Page, unit string) {
	cmd.Flags().IntVar(&page.Offset, "offset", 0, "skip this many "+unit)
	cmd.Flags().IntVar(&page.Limit, "limit", page.Limit, "show at most this many "+unit+", 0 for all")
}

func require(cmd *cobra.Command, flags ...string) {
	for _, flag := range flags {
		cobra.CheckErr(cmd.MarkFlagRequired(flag))
	}
}
