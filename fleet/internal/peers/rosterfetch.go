package peers

import (
	"context"
	"errors"
	"slices"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// maxHeads bounds what is stored of a descriptor. There is one for each admin that acted at the same time, and for each machine that left since.
const maxHeads = 2000

// offers is what a machine's descriptor tells of the roster's entries. They carry their own
// signatures, so it does not matter whose descriptor it is.
type offers struct {
	// Entries are those that are not stored here, because they wait for others or do not count.
	Entries []string    `json:"entries,omitempty"`
	Heads   []roster.ID `json:"heads,omitempty"`
	// Tried is how many entries were stored when these were last tried. They are tried again when that changes.
	Tried int `json:"tried,omitempty"`
}

func offersOf(r *descriptors.Roster, fleet roster.ID) *offers {
	if r == nil || r.Fleet != fleet {
		return nil
	}
	return &offers{Entries: latest(r.Entries), Heads: r.Heads[:min(len(r.Heads), maxHeads)]}
}

func (o *offers) heads() []roster.ID {
	if o == nil {
		return nil
	}
	return o.Heads
}

func (o *offers) lacksHead(has func(roster.ID) bool) bool {
	return slices.ContainsFunc(o.Heads, func(id roster.ID) bool { return !has(id) })
}

func (o *offers) newEntries(has func(roster.ID) bool) []string {
	return slices.DeleteFunc(slices.Clone(o.Entries), func(line string) bool { return !roster.IsNew(line, has) })
}

func (o *offers) isDue(s summary) bool {
	return o != nil && (o.Tried == 0 || o.Tried != len(s.Stored)) && (len(o.Entries) > 0 || o.lacksHead(s.has))
}

// ownRoster is what this machine last published. After a restore, or the loss of a file, that is more than it has stored.
func (p *Peers) ownRoster(key string) *descriptors.Roster {
	file, _ := statefile.ReadFile(p.self.Path(layout.Published))
	if d, _ := OpenDescriptor(file); d.Signer == key {
		return d.Roster
	}
	return nil
}

// openRoster gives the roster as a cycle starts. It mends the local files first if they lack anything that this machine has published.
func (c *refresh) openRoster(ctx context.Context, visit *mailbox.Visit) (summary, error) {
	id, idErr := c.self.ID()
	s, summaryErr := c.peers.summary()
	own := c.peers.ownRoster(id.Fingerprint)
	if err := fault.Join(idErr, summaryErr); err != nil || own == nil && !s.Roster.Exists() {
		return s, err
	}
	if !s.Roster.Exists() {
		s.Roster.Fleet = own.Fleet
	}
	published := offersOf(own, s.Roster.Fleet)
	if published != nil && s.lacksAny(own.LastRevocations) {
		if err := c.peers.marks.Update(func(r *serial.Record) { r.RosterHeads = sortedSet(slices.Concat(r.RosterHeads, own.LastRevocations)) }); err != nil {
			return s, err
		}
	}
	behind := published != nil && (published.lacksHead(s.has) || len(published.newEntries(s.has)) > 0)
	if stamp := c.peers.rosterStamp(); stamp == "" || stamp != s.Stamp || s.Own.Key != id.Fingerprint || behind {
		if err := c.mendRoster(ctx, visit, s.Roster.Fleet, id.Fingerprint, published); err != nil {
			return s, err
		}
	}
	s, err := c.peers.summary()
	c.RosterRead = err == nil && !s.Roster.IsLost()
	return s, err
}

// mendRoster takes back what this machine has published, and has the others' descriptors fetched again for the rest.
func (c *refresh) mendRoster(ctx context.Context, visit *mailbox.Visit, fleet roster.ID, key string, published *offers) error {
	b, err := c.peers.Book()
	if err != nil {
		return err
	}
	if b == nil {
		b = NewBook(fleet, key)
	}
	b.Key = key // It is new after `fleet init --adopt`.
	if err := c.peers.ForgetDescriptors(); err != nil {
		return err
	}
	if published != nil {
		if err := c.readOwnEntries(ctx, visit, b, published); err != nil {
			return err
		}
	}
	return c.peers.SaveBook(b)
}

// readOwnEntries keeps a machine that was restored from overwriting what it did after the backup, such as a revocation.
func (c *refresh) readOwnEntries(ctx context.Context, visit *mailbox.Visit, b *Book, published *offers) error {
	b.Relays = b.Relays || len(published.Heads) > 0
	b.Merge(b.Read(published.Entries))
	if published.lacksHead(b.Has) {
		lines, err := ReadEntries(ctx, visit.Own())
		if remote.IsOutage(err) {
			return err
		}
		b.Merge(b.Read(lines))
	}
	if len(published.Heads) == 0 { // Its own join must be published again, even while it waits for its invite.
		for _, e := range b.Read(published.Entries) {
			b.Add(e)
		}
	}
	return nil
}

// ReadEntries fetches the lines of an admin's roster file.
func ReadEntries(ctx context.Context, pages mailbox.Pages) ([]string, error) {
	file, err := pages.ReadUpTo(ctx, mailbox.RosterFile, roster.MaxFile)
	return roster.Lines(file), err
}

// learnEntries stores the entries that the descriptors hold, and fetches a roster file only if some that they name are still missing.
func (c *refresh) learnEntries(ctx context.Context, visit *mailbox.Visit, s summary, looks []look) error {
	var due []*look
	for i := range looks {
		if looks[i].Offers.isDue(s) {
			due = append(due, &looks[i])
		}
	}
	if len(due) == 0 {
		return nil
	}
	b, err := c.peers.Book()
	if b == nil {
		return err
	}
	before := len(b.Entries())
	var inline []roster.Signed
	for _, l := range due {
		l.Offers = new(*l.Offers) // The cache has it too.
		inline = append(inline, b.Read(l.Offers.Entries)...)
	}
	b.merge(c.Cycle, inline)
	var errs []error
	for _, l := range due {
		l.Offers.Tried = len(b.Entries())
		if l.Offers.lacksHead(b.Has) {
			errs = append(errs, c.fetchEntries(ctx, visit, b, l, inline))
		}
	}
	for _, l := range due {
		l.Offers.Entries = l.Offers.newEntries(b.Has)
		if len(l.Offers.Entries)+len(l.Offers.Heads) == 0 {
			l.Offers = nil
		}
	}
	orphansChanged := b.noteOrphans(looks)
	if len(b.Entries()) > before {
		c.Say("the roster has changed")
	} else if !orphansChanged {
		return errors.Join(errs...)
	}
	return fault.Join(append(errs, c.peers.SaveBook(b))...)
}

// fetchEntries tries a member's file in every cycle until it is whole. Anyone else's costs one try for each change of the roster.
func (c *refresh) fetchEntries(ctx context.Context, visit *mailbox.Visit, b *Book, l *look, inline []roster.Signed) error {
	file, err := l.read(ctx, visit, mailbox.RosterFile, roster.MaxFile)
	fetched := b.Read(roster.Lines(file))
	b.merge(c.Cycle, slices.Concat(fetched, inline))
	l.Offers.Tried = len(b.Entries())

	inFile := make(map[roster.ID]bool)
	for _, e := range fetched {
		inFile[e.ID] = true
	}
	_, isMember := b.Verdict().Members[l.name]
	switch {
	case remote.IsOutage(err):
		l.Offers.Tried = 0
		return err
	case !l.Offers.lacksHead(func(id roster.ID) bool { return inFile[id] || b.Has(id) }) || !isMember && !b.Verdict().IsLost():
		return nil
	}
	l.Offers.Tried = 0
	why := "it lacks entries that its descriptor names"
	if err != nil {
		why = c.self.Describe(err).Message
	}
	c.Warn("The %s of %s cannot be used: %s. A change to the roster, such as a revocation, may not be known here. Run `fleet sync` on %[2]s, which writes it again.",
		mailbox.RosterFile, l.name, why)
	return nil
}
