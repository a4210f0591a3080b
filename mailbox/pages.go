package mailbox

import (
	"context"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/machinename"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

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

// ReadOf fetches a file of at most limit bytes from a machine's folder, without a listing. It fails
// with [remote.ErrNotFound] if there is none.
func (v *Visit) ReadOf(ctx context.Context, machine, name string, limit int64) ([]byte, error) {
	if machinename.Check(machine) != nil || !fs.ValidPath(name) || name == "." || strings.Contains(name, `\`) {
		return nil, remote.ErrNotFound // The names may come from a letter, and must not lead out of that folder.
	}
	return v.folder.ReadNamed(ctx, path.Join(machine, name), limit)
}

// ReadsByName reports whether [Visit.ReadOf] takes one request. Otherwise it takes two, and several files cost less after a listing.
func (v *Visit) ReadsByName() bool { return v.folder.ReadsByName() }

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
	return p.ReadUpTo(ctx, name, MaxPage)
}

// ReadUpTo is [Pages.Read] for a file with a limit of its own.
func (p Pages) ReadUpTo(ctx context.Context, name string, limit int64) ([]byte, error) {
	file, found := p.File(name)
	if !found {
		return nil, remote.ErrNotFound
	}
	return p.folder.Read(ctx, file, limit)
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

// ListOwn lists this machine's folder afresh.
func (v *Visit) ListOwn(ctx context.Context) (Pages, error) { return v.PagesOf(ctx, v.me) }

// WriteOwn puts a new file in this machine's folder.
func (v *Visit) WriteOwn(ctx context.Context, page Page) error {
	return v.folder.Write(ctx, path.Join(v.me, page.Name), page.Data)
}

// Names gives the names of the files.
func (p Pages) Names() []string {
	names := make([]string, len(p.listing.Files))
	for i, file := range p.listing.Files {
		names[i] = file.Name
	}
	return names
}

// Remove deletes the chosen files. Only this machine's own may be.
func (p Pages) Remove(ctx context.Context, chosen func(name string) bool) error {
	return parallel.Each(p.folder.Parallel(), p.listing.Files, func(_ int, file remote.File) error {
		if !chosen(file.Name) {
			return nil
		}
		return p.folder.Remove(ctx, file)
	})
}
