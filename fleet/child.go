package fleet

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/deploy"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/watcher"
)

// RunChild does the work of a process that Fleetpost started by running this program
// again, if the command line says that this is one.
func RunChild(args []string) (exitCode int, isChild bool) {
	var run func(context.Context) error
	switch {
	case len(args) == 3 && args[0] == jobs.WorkerCommand:
		run = onMachine(args[2], func(ctx context.Context, m *Machine) error { return m.workers.Work(ctx, args[1]) })
	case len(args) == 2 && args[0] == deploy.AnnounceCommand:
		run = onMachine(args[1], func(ctx context.Context, m *Machine) error { return m.Deploys.Announce(ctx) })
	case len(args) == 2 && args[0] == jobs.JobCommand:
		run = jobs.FailingToStdout(onMachine(args[1], func(ctx context.Context, m *Machine) error { return m.Jobs.RunFromStdin(ctx) }))
	case len(args) > 0 && args[0] == deploy.KeeperCommand:
		run = func(ctx context.Context) error { return watcher.RunKeeper(ctx, args[1:]) }
	default:
		return 0, false
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1, true
	}
	return 0, true
}

func onMachine(config string, work func(context.Context, *Machine) error) func(context.Context) error {
	return func(ctx context.Context) error {
		m, err := Open(settings.Source{Config: config})
		if err != nil {
			return err
		}
		defer m.Close()
		if err := work(ctx, m); err != nil {
			return m.self.Describe(err)
		}
		return nil
	}
}
