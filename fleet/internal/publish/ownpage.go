package publish

import (
	"context"
	"errors"
	"io/fs"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// maxOwnPage leaves room for the list of actions in what readers accept.
const maxOwnPage = mailbox.MaxPage / 2

const emptyInventory = "# Inventory\n\nThis machine lists nothing here. Set MEMORY_DIR, or edit self/inventory.md.\n"

// ownPage is one of the pages in self/.
type ownPage struct {
	name string
	// signed is the digest that this machine's last descriptor gave it, if there is one, and actions those that it listed then.
	signed  string
	actions []descriptors.Action
	starter func() string
}

// readOwn gives a page as it is to be published.
func (p *Publisher) readOwn(ctx context.Context, c *local.Cycle, visit *mailbox.Visit, page ownPage) (mailbox.Page, error) {
	path := p.self.Path(layout.OwnPage(page.name))
	data, err := local.ReadPage(path)
	text := plaintext.Decode(data)
	sawEnd := len(data) < mailbox.MaxPage
	damaged := strings.HasPrefix(text, "\x00") || sawEnd && strings.HasSuffix(text, "\x00\x00")
	if err == nil && !damaged {
		damaged, err = page.isCutShort(ctx, visit, text)
	}
	if damaged || errors.Is(err, fs.ErrNotExist) {
		text, err = p.replaceOwn(ctx, c, visit, page, damaged)
	}
	masked := p.self.Mask(text)
	if masked != text {
		c.Warn("%s holds a secret, which was masked before publishing. Remove it.", path)
	}
	if len(masked) > maxOwnPage {
		c.Warn("%s is over %d MiB, and only that much was published. Shorten it.", path, maxOwnPage>>20)
	}
	return mailbox.Page{Name: page.name, Data: []byte(plaintext.Cut(masked, maxOwnPage))}, err
}

// isCutShort reports whether text is the start of the page as it was signed, and stops in the middle
// of a line. An edit that drops the last lines ends with a line break.
func (p ownPage) isCutShort(ctx context.Context, visit *mailbox.Visit, text string) (bool, error) {
	if p.signed == "" || strings.HasSuffix(text, "\n") || mailbox.Digest([]byte(descriptors.WithActions(text, p.actions))) == p.signed {
		return false, nil
	}
	published, err := visit.Own().Read(ctx, p.name)
	if errors.Is(err, remote.ErrNotFound) || fault.Is(err, fault.TooLarge) {
		return false, nil
	}
	rest, isStart := strings.CutPrefix(descriptors.WithActions(string(published), nil), strings.TrimRight(text, "\ufffd"))
	return isStart && strings.TrimSpace(rest) != "" && mailbox.Digest(published) == p.signed, err
}

// replaceOwn makes a page anew that is missing or damaged. The published one comes back only if
// this machine signed it: anyone who can write to the folder could have put another there.
func (p *Publisher) replaceOwn(ctx context.Context, c *local.Cycle, visit *mailbox.Visit, page ownPage, damaged bool) (string, error) {
	published, err := visit.Own().Read(ctx, page.name)
	absent := errors.Is(err, remote.ErrNotFound)
	if err != nil && !absent && !fault.Is(err, fault.TooLarge) {
		return "", err
	}
	file := damage.File{Name: layout.OwnPage(page.name), Cost: "it is back as it was last published, without any later edit", Fix: "Look it over. If you had shortened it, do so again and end it with a line break."}
	text := descriptors.WithActions(string(published), nil)
	if err != nil || mailbox.Digest(published) != page.signed {
		text, file.Cost, file.Fix = page.starter(), "the starter page is published in its place", "Write it again."
		if !absent {
			kept := p.self.Path(layout.OwnPage("unsigned-" + page.name))
			if err := statefile.Write(kept, published); err != nil {
				return "", err
			}
			c.Warn("The %s in the shared folder is not one that this machine signed, so the starter page is published in its place. If it is yours, copy %s over %s.",
				page.name, kept, p.self.Damage.Path(file))
		}
	}
	if damaged {
		if err := p.self.Damage.SetAside(file); err != nil {
			return "", err
		}
	}
	return text, statefile.Write(p.self.Damage.Path(file), []byte(text))
}

func (p *Publisher) rebuildInventory(c *local.Cycle) {
	if p.self.Settings.MemoryDir == "" {
		return
	}
	inventory, err := descriptors.Inventory(p.self.Settings.MemoryDir)
	if err == nil {
		err = statefile.WriteIfChanged(p.self.Path(layout.OwnPage(mailbox.InventoryFile)), inventory)
	}
	if err != nil {
		c.Warn("The inventory was not rebuilt: %v", err)
	}
}
