package keeper

import (
	"os/exec"
	"path/filepath"

	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/watcher/internal/runtimes"
)

// HookFormat is the format of [HookFile].
const HookFormat statefile.Format[[]string] = 1

// HookFile holds the command that is started after each outcome. It is read each time, since a keeper outlives settings.
func HookFile(root string) string { return filepath.Join(root, "hook.json") }

// RunHook starts that command, if there is one, and does not wait for it.
func RunHook(root string) error {
	argv, _, err := HookFormat.Load(HookFile(root))
	if len(argv) == 0 {
		return err
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = root, runtimes.Host()
	_, err = proc.Detach(cmd)
	return err
}
