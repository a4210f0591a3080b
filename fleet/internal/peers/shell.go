package peers

import (
	"context"
	"errors"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// refreshShellPeer refreshes a folder with no pulse, whose pages are unsigned.
func (c *refresh) refreshShellPeer(ctx context.Context, visit *mailbox.Visit, name string, p *Peer, isMember bool) error {
	pages, err := visit.PagesOf(ctx, name)
	if err != nil || !pages.IsMachine() {
		return c.WarnUnlessOutage(name, err)
	}
	// Once a machine has signed its pages, deleting its pulse must not get unsigned ones accepted.
	unsigned := p.Descriptor == nil && !isMember
	if unsigned {
		original, err := copyOf(ctx, pages, name)
		if err != nil {
			return c.WarnUnlessOutage(name, err)
		}
		p.isCopy = original != ""
		if p.isCopy {
			c.Warn("The folder %q is not a machine but a copy of %s, which a sync tool may have made after a conflict. Move any mail in its inbox to that machine's, and delete it.", name, original)
			return nil
		}
	}
	p.isMachine = true
	if unsigned {
		if err := c.fetchShellPages(ctx, pages, name, p); err != nil {
			return c.WarnUnlessOutage(name, err)
		}
	}
	return c.WarnUnlessOutage(name, c.fetchHeartbeat(ctx, pages, name, p))
}

// copyOf names the machine whose descriptor lies in a folder of another name, or gives "".
func copyOf(ctx context.Context, pages mailbox.Pages, folder string) (string, error) {
	if original, _, conflict := strings.Cut(folder, ".sync-conflict-"); conflict {
		return original, nil // Syncthing's name shows a copy even if it has no descriptor.
	}
	file, err := pages.Read(ctx, mailbox.DescriptorFile)
	if err != nil && !errors.Is(err, remote.ErrNotFound) && !fault.Is(err, fault.TooLarge) {
		return "", err
	}
	if d, err := OpenDescriptor(file); err == nil && d.Name != folder {
		return plaintext.Cut(d.Name, 100), nil
	}
	return "", nil
}

func (c *refresh) fetchShellPages(ctx context.Context, pages mailbox.Pages, name string, p *Peer) error {
	if p.Copies == nil {
		p.Copies = make(map[string]string)
	}
	for _, page := range []string{mailbox.CapabilitiesFile, mailbox.InventoryFile} {
		if !c.hasCopy(name, page, p.Copies[page]) {
			delete(p.Stamps, page)
		}
		data, err := p.readIfChanged(ctx, pages, page)
		if data != nil {
			p.Copies[page], err = mailbox.Digest(data), statefile.Write(c.self.PagePath(name, page), data)
		}
		if err != nil {
			return err
		}
	}
	file, _ := pages.File(mailbox.CapabilitiesFile)
	p.Updated = file.Modified
	return nil
}

func (p *Peer) readIfChanged(ctx context.Context, pages mailbox.Pages, page string) (data []byte, err error) {
	if p.Stamps == nil {
		p.Stamps = make(map[string]string)
	}
	data, p.Stamps[page], err = pages.ReadIfChanged(ctx, page, p.Stamps[page])
	return data, err
}
