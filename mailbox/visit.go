package mailbox

import (
	"context"
	"fmt"
	"path"
	"slices"
	"sync"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/machinename"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// Files of the shared folder.
const (
	StartFile        = "00-START-HERE.md"
	ProtocolFile     = "PROTOCOL-CHANGES.md"
	DescriptorFile   = "machine.json"
	CapabilitiesFile = "capabilities.md"
	InventoryFile    = "inventory.md"
	HeartbeatFile    = "last-sync.txt"
	RosterFile       = "roster.jsonl"

	pulseDir = ".pulse"
)

func inboxDir(machine string) string   { return path.Join(machine, "inbox") }
func handledDir(machine string) string { return path.Join(machine, "inbox", "handled") }

// Visit is one machine's look at the shared folder.
type Visit struct {
	folder *remote.Folder
	me     string

	root, own, inbox remote.Listing
	pulses           map[string][]Pulse
	busy             map[string][]string
	problems         problems
}

// ListRoot lists the top of the shared folder, which is enough for [Box.Deliver].
func ListRoot(ctx context.Context, folder *remote.Folder, me string) (*Visit, error) {
	v := &Visit{folder: folder, me: me}
	return v, v.list(ctx, "", &v.root)()
}

// Survey takes every listing that a quiet cycle needs, all at once.
func Survey(ctx context.Context, folder *remote.Folder, me string) (*Visit, error) {
	v := &Visit{folder: folder, me: me}
	var pulses remote.Listing
	err := parallel.All(
		v.list(ctx, "", &v.root),
		v.list(ctx, pulseDir, &pulses),
		v.list(ctx, me, &v.own),
		v.list(ctx, inboxDir(me), &v.inbox),
	)
	v.pulses, v.busy = readPulses(pulses), readBusy(pulses)
	return v, err
}

// LookAtInbox adds to a visit from [ListRoot] what [Box.FileHandled] needs.
func (v *Visit) LookAtInbox(ctx context.Context) error {
	return v.list(ctx, inboxDir(v.me), &v.inbox)()
}

// LookAtOwn adds to a visit from [ListRoot] what [Visit.Publish] needs.
func (v *Visit) LookAtOwn(ctx context.Context) error {
	var pulses remote.Listing
	err := parallel.All(v.list(ctx, pulseDir, &pulses), v.list(ctx, v.me, &v.own))
	if err == nil {
		v.pulses, v.busy = readPulses(pulses), readBusy(pulses)
	}
	return err
}

func (v *Visit) list(ctx context.Context, dir string, into *remote.Listing) func() error {
	return func() (err error) {
		*into, err = v.folder.List(ctx, dir)
		return err
	}
}

// Parallel is how many calls the remote takes at once.
func (v *Visit) Parallel() int { return v.folder.Parallel() }

// Has reports whether a machine's folder is there.
func (v *Visit) Has(machine string) bool { return slices.Contains(v.root.Folders, machine) }

// Folders lists the folders whose names a machine could have, this machine's included.
func (v *Visit) Folders() []string {
	names := slices.DeleteFunc(slices.Clone(v.root.Folders), func(name string) bool { return machinename.Check(name) != nil })
	slices.Sort(names)
	return slices.Compact(names)
}

// CheckHome fails unless this machine's folder is there. Without it, this is not
// the shared folder, however much it looks like an empty one.
func (v *Visit) CheckHome() error {
	if v.Has(v.me) {
		return nil
	}
	return fault.New(fault.NoFolder, "%s has no folder for machine %q, so nothing was sent or changed", v.folder, v.me).
		Fix("Mount the drive, or check RCLONE_REMOTE and COORD_DIR. If the place is right and this machine is new to it, run `fleet init`.")
}

// problems are the single files that a visit had to pass over.
type problems struct {
	mu   sync.Mutex
	errs []error
}

// passOver keeps the failure of one file from failing the work on the others. It returns only an outage.
func (v *Visit) passOver(err error, format string, args ...any) error {
	if err == nil || remote.IsOutage(err) {
		return err
	}
	v.problems.mu.Lock()
	defer v.problems.mu.Unlock()
	v.problems.errs = append(v.problems.errs, fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), err))
	return nil
}

// Problems names each file that the visit has passed over, with the cause. Later visits try them again.
func (v *Visit) Problems() []error {
	v.problems.mu.Lock()
	defer v.problems.mu.Unlock()
	return slices.Clone(v.problems.errs)
}
