package mailbox

import (
	"context"
	"path"
	"slices"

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
	problems         problems
}

// Glance lists the top of the shared folder, which is enough for [Box.Deliver].
func Glance(ctx context.Context, folder *remote.Folder, me string) (*Visit, error) {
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
	v.pulses = readPulses(pulses)
	return v, err
}

// LookAtInbox adds to a glance what [Box.FileHandled] needs.
func (v *Visit) LookAtInbox(ctx context.Context) error {
	return v.list(ctx, inboxDir(v.me), &v.inbox)()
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

// Pages is the top level of the shared folder or of one machine's.
type Pages struct {
	folder  *remote.Folder
	listing remote.Listing
}

// Shared gives the files at the top of the shared folder.
func (v *Visit) Shared() Pages { return Pages{v.folder, v.root} }

// Own gives the files in this machine's folder, as a survey found them.
func (v *Visit) Own() Pages { return Pages{v.folder, v.own} }

// PagesOf lists another machine's folder.
func (v *Visit) PagesOf(ctx context.Context, machine string) (Pages, error) {
	listing, err := v.folder.List(ctx, machine)
	return Pages{v.folder, listing}, err
}

// IsMachine tells a machine's folder from one that people made for something else.
func (p Pages) IsMachine() bool {
	return slices.Contains(p.listing.Folders, "inbox") || slices.ContainsFunc(p.listing.Files, func(f remote.File) bool {
		return slices.Contains([]string{DescriptorFile, CapabilitiesFile, InventoryFile, HeartbeatFile}, f.Name)
	})
}

// File looks a page up in the listing.
func (p Pages) File(name string) (remote.File, bool) { return p.listing.File(name) }

// Twice reports whether the listing has more than one page of that name.
func (p Pages) Twice(name string) bool { return len(p.listing.Named(name)) > 1 }

// MaxPage is the size limit of descriptors, capabilities, inventories and protocol notices.
const MaxPage = 4 << 20

// Read fetches a page, or fails with [remote.ErrNotFound].
func (p Pages) Read(ctx context.Context, name string) ([]byte, error) {
	file, found := p.File(name)
	if !found {
		return nil, remote.ErrNotFound
	}
	return p.folder.Read(ctx, file, MaxPage)
}

// ReadIfChanged fetches a page unless it still has the given stamp, and gives its
// stamp. The data is nil if the page is unchanged or absent.
func (p Pages) ReadIfChanged(ctx context.Context, name, stamp string) (data []byte, newStamp string, err error) {
	file, found := p.File(name)
	if !found || file.Stamp() == stamp {
		return nil, stamp, nil
	}
	if err := outwaitStamp(ctx, file); err != nil {
		return nil, stamp, err
	}
	data, err = p.folder.Read(ctx, file, MaxPage)
	if err != nil {
		return nil, stamp, err
	}
	return data, file.Stamp(), nil
}
