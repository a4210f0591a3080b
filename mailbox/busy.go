package mailbox

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// A busy flag lies among the pulses, so that others learn of it from a listing that they take anyway.
var busyName = lazyregexp.New(`^(.+)\.busy-([a-z]{1,32})$`)

// maxBusyRoles bounds what a reader stores of one machine.
const maxBusyRoles = 16

func readBusy(listing remote.Listing) map[string][]string {
	busy := make(map[string][]string)
	for _, file := range listing.Files {
		if name := busyName.FindStringSubmatch(file.Name); name != nil {
			busy[name[1]] = append(busy[name[1]], name[2])
		}
	}
	return busy
}

// Busy gives, sorted, the roles in which a machine takes no more work, as the survey found them.
// The flags are unsigned, and outlast a worker that was killed, so they are only a hint.
func (v *Visit) Busy(machine string) []string {
	roles := slices.Compact(slices.Sorted(slices.Values(v.busy[machine])))
	return roles[:min(len(roles), maxBusyRoles)]
}

// SetBusy raises or removes this machine's flag for a role. It may be repeated, and any visit will do.
func (v *Visit) SetBusy(ctx context.Context, role string, busy bool) error {
	name := v.me + ".busy-" + role
	if parts := busyName.FindStringSubmatch(name); parts == nil || parts[1] != v.me {
		return fmt.Errorf("the role %q is not 1 to 32 letters from a to z", role)
	}
	if err := v.CheckHome(); err != nil {
		return err
	}
	if busy {
		return v.folder.Write(ctx, path.Join(pulseDir, name), []byte("busy\n")) // Some backends take no empty file.
	}
	flag, err := v.folder.Stat(ctx, path.Join(pulseDir, name))
	if errors.Is(err, remote.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	return v.folder.Remove(ctx, flag)
}
