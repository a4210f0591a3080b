package keeper

import (
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/watcher/internal/runtimes"
)

const hookFormat statefile.Format[[]string] = 1

// hookFile holds the command that is started after each outcome. It is read each time.
func hookFile(root string) string { return filepath.Join(root, "hook.json") }

// programFile holds the path of the program that last ran a cycle, for a guard whose own an upgrade has removed.
func programFile(root string) string { return filepath.Join(root, "program") }

// StoreCommands tells the keepers, which outlive settings and upgrades, what to start.
func StoreCommands(root, program string, hook []string) error {
	if err := statefile.WriteIfChanged(programFile(root), []byte(program+"\n")); err != nil {
		return err
	}
	if stored, _, err := hookFormat.Load(hookFile(root)); err == nil && slices.Equal(stored, hook) {
		return nil
	}
	return hookFormat.Save(hookFile(root), hook)
}

// RunHook starts the hook, if there is one, and does not wait for it.
func RunHook(root string) error {
	argv, _, err := hookFormat.Load(hookFile(root))
	if len(argv) == 0 {
		return err
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = root, runtimes.Host()
	_, err = proc.Detach(cmd)
	return err
}
