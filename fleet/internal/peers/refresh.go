package peers

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// refresh is one cycle's look at the other machines.
type refresh struct {
	*local.Cycle
	self  *local.Machine
	peers *Peers
}

// Refresh discovers machines, fetches the descriptors that changed, stores new entries of the roster and pins new keys.
// Where pulses have no time, it also reads the heartbeats of a few awaited machines, in turn. awaited is nil
// unless the caller goes on to follow up the open letters.
func (p *Peers) Refresh(ctx context.Context, c *local.Cycle, visit *mailbox.Visit, awaited map[string]bool) error {
	err := (&refresh{c, p.self, p}).all(ctx, visit, awaited)
	if awaited == nil {
		return fault.Join(err, visit.NotePulses(p.self.Box))
	}
	return err
}

// look is what a cycle learns of one machine.
type look struct {
	name string
	Peer
	// pages is its folder, once that is listed, and fetched its descriptor, if that has changed.
	pages   *mailbox.Pages
	fetched *Descriptor
	// earlierHeads are those that the descriptor before the fetched one named.
	earlierHeads []roster.ID
	// heartbeatDue is set if it is this machine's turn to have its heartbeat read.
	heartbeatDue bool
}

func (l *look) list(ctx context.Context, visit *mailbox.Visit) (mailbox.Pages, error) {
	if l.pages == nil {
		pages, err := visit.PagesOf(ctx, l.name)
		if err != nil {
			return pages, err
		}
		l.pages = &pages
	}
	return *l.pages, nil
}

// read takes one request where the backend can read by name. Elsewhere one listing serves all files.
func (l *look) read(ctx context.Context, visit *mailbox.Visit, name string, limit int64) ([]byte, error) {
	if visit.ReadsByName() {
		return visit.ReadOf(ctx, l.name, name, limit)
	}
	pages, err := l.list(ctx, visit)
	if err != nil {
		return nil, err
	}
	return pages.ReadUpTo(ctx, name, limit)
}

// takeTurns chooses a few of the awaited machines whose pulses have no time.
func takeTurns(visit *mailbox.Visit, looks []look, awaited map[string]bool) {
	var timeless []string
	last := make(mailbox.Looks)
	for _, l := range looks {
		if pulses := visit.Pulses(l.name); awaited[l.name] && len(pulses) > 0 && newestTime(pulses).IsZero() {
			timeless, last[l.name] = append(timeless, l.name), mailbox.Look{Turn: l.Turn}
		}
	}
	due := last.InTurn(timeless)
	next := last.After(visit, timeless, due)
	for i, l := range looks {
		looks[i].heartbeatDue = slices.Contains(due, l.name)
		if awaited != nil {
			looks[i].Turn = next[l.name].Turn
		}
	}
}

func newestTime(pulses []mailbox.Pulse) time.Time {
	return slices.MaxFunc(pulses, func(a, b mailbox.Pulse) int { return a.At.Compare(b.At) }).At
}

// all fetches the descriptors first, since the entries in them say whose keys to accept.
func (c *refresh) all(ctx context.Context, visit *mailbox.Visit, awaited map[string]bool) error {
	s, err := c.openRoster(ctx, visit)
	if err != nil {
		return err
	}
	known, err := c.peers.View()
	if err != nil {
		return err
	}
	peers := known.Peers
	var looks []look
	for _, name := range c.distinctFolders(visit, known) {
		// A machine that is hidden here may still join, or as an admin revoke a key.
		if !slices.Contains(known.Retired, name) || known.IsInvited(name) || known.Roster.Members[name].Admin {
			looks = append(looks, look{name: name, Peer: peers[name]})
		}
	}
	takeTurns(visit, looks, awaited)
	fetchErr := parallel.Each(visit.Parallel(), looks, func(i int, _ look) error {
		l := &looks[i]
		l.Stamps, l.Copies = maps.Clone(l.Stamps), maps.Clone(l.Copies) // The cache has them too.
		l.Busy = visit.Busy(l.name)
		if len(visit.Pulses(l.name)) == 0 {
			return c.refreshShellPeer(ctx, visit, l.name, &l.Peer, known.IsMember(l.name))
		}
		return c.WarnUnlessOutage(l.name, c.refreshPeer(ctx, visit, known, l))
	})
	rosterErr := c.learnEntries(ctx, visit, s, looks)
	known.summary, err = c.peers.summary()
	if err != nil {
		return err
	}
	acceptErr := parallel.Each(visit.Parallel(), looks, func(i int, _ look) error {
		return c.WarnUnlessOutage(looks[i].name, c.accept(ctx, visit, known, &looks[i]))
	})

	updated := make(map[string]Peer, len(looks))
	maps.Copy(updated, peers) // A machine is not forgotten because one listing lacks it.
	for _, l := range looks {
		if _, found := peers[l.name]; l.isCopy {
			delete(updated, l.name)
		} else if l.isMachine {
			updated[l.name] = l.Peer
			if !found {
				c.Say("found machine %s", l.name)
			}
		}
	}
	// Pins go first: a descriptor that is recorded as fetched is not fetched again.
	if err := c.peers.pinFirstSeen(updated, known.pins); err != nil {
		return err
	}
	return fault.Join(fetchErr, rosterErr, acceptErr, peersFormat.Save(c.self.Path(layout.Peers), updated))
}

// distinctFolders leaves out names that some disks could not tell from a machine's we already know.
func (c *refresh) distinctFolders(visit *mailbox.Visit, known View) []string {
	taken := make(map[string]string)
	for name := range known.Peers {
		taken[strings.ToLower(name)] = name
	}
	for name := range known.Roster.Members {
		taken[strings.ToLower(name)] = name
	}
	taken[strings.ToLower(c.self.Name)] = c.self.Name
	return slices.DeleteFunc(visit.Folders(), func(name string) bool {
		if first, found := taken[strings.ToLower(name)]; found && first != name {
			c.Warn("The folder %q is ignored, because it differs from machine %q only by case. Rename that machine.", name, first)
			return true
		}
		taken[strings.ToLower(name)] = name
		return name == c.self.Name
	})
}

// refreshPeer notes a machine's heartbeat, and fetches its descriptor if that has changed.
func (c *refresh) refreshPeer(ctx context.Context, visit *mailbox.Visit, known View, l *look) error {
	l.isMachine = true
	pulses, pinned := visit.Pulses(l.name), known.pin(l.name).Fingerprint
	newest := newestTime(pulses)
	whole := l.Descriptor == nil || c.self.Has(layout.PeerSealing(l.name)) &&
		c.hasCopy(l.name, mailbox.CapabilitiesFile, l.Descriptor.CapabilitiesSHA256) && c.hasCopy(l.name, mailbox.InventoryFile, l.Descriptor.InventorySHA256)
	seen := func(digest string) bool {
		return digest == l.Digest && whole && pinned != "" && (l.Offered == nil || len(pulses) > 1) ||
			l.Offered != nil && digest == l.Offered.Digest && l.Offered.Fingerprint != pinned
	}
	changed := slices.ContainsFunc(pulses, func(pulse mailbox.Pulse) bool { return pulse.At.Equal(newest) && !seen(pulse.Digest) })
	if err := c.noteHeartbeat(l.name, &l.Peer, newest); err != nil {
		return err
	}
	if l.heartbeatDue || changed && newest.IsZero() {
		pages, err := l.list(ctx, visit)
		if err != nil {
			return err
		}
		if err := c.fetchHeartbeat(ctx, pages, l.name, &l.Peer); err != nil {
			return err
		}
	}
	if !changed {
		return nil
	}
	file, err := l.read(ctx, visit, mailbox.DescriptorFile, mailbox.MaxPage)
	if err != nil {
		return err
	}
	digest := mailbox.Digest(file)
	if !slices.ContainsFunc(pulses, func(pulse mailbox.Pulse) bool { return pulse.Digest == digest }) {
		return local.ErrChanging
	}
	d, err := openDescriptorOf(l.name, file)
	if err != nil {
		return err
	}
	l.earlierHeads = l.Offers.heads()
	l.fetched, l.Offers = &d, offersOf(d.Roster, known.Roster.Fleet)
	return nil
}

// accept takes a fetched descriptor, with its pages, if it has the key that is believed.
func (c *refresh) accept(ctx context.Context, visit *mailbox.Visit, known View, l *look) error {
	pinned, member := known.pin(l.name).Fingerprint, known.member(l.name)
	if member.Key != "" && l.Descriptor != nil && !isOf(member, *l.Descriptor) {
		l.Descriptor, l.Digest, l.Updated = nil, "", time.Time{}
		if err := statefile.RemoveAll(c.self.PagePath(l.name, "")); err != nil {
			return err
		}
	}
	d := l.fetched
	switch {
	case d == nil:
		return nil
	case pinned != "" && d.Signer != pinned:
		l.Offered = &offer{d.Signer, mailbox.Digest(d.File)}
		return nil
	}
	if err := known.checkNotOlder(*d, l.Peer); err != nil {
		l.Digest = "" // Its entries were noted, so the right one must be fetched again when it is back.
		return err
	}
	// The key is good even if a page turns out not to be, and letters are waiting on it.
	l.signer, l.Offered = d.Signer, nil
	if _, err := c.peers.noteSealing(*d); err != nil {
		return err
	}
	if err := errors.Join(
		c.fetchPage(ctx, visit, l, mailbox.CapabilitiesFile, d.CapabilitiesSHA256),
		c.fetchPage(ctx, visit, l, mailbox.InventoryFile, d.InventorySHA256),
	); err != nil {
		return err
	}
	d.SealingKey = "" // Every cycle reads what is stored, so the long parts are left out.
	if d.Roster != nil {
		d.Roster = &descriptors.Roster{Fleet: d.Roster.Fleet, Revocations: d.Roster.Revocations, Out: d.Roster.Out}
	}
	l.Descriptor, l.Digest, l.Updated, l.Stamps, l.Copies = &d.Machine, mailbox.Digest(d.File), d.Published, nil, nil
	return nil
}

// checkNotOlder keeps a descriptor from being played back.
func (known View) checkNotOlder(d Descriptor, last Peer) error {
	const fix = "If `fleet sync` there does not mend that, delete the file and run it again."
	record := known.storedSealing(d.Name)
	switch {
	case d.Published.Before(known.member(d.Name).Published):
		return fault.New(fault.Damaged, "its machine.json is older than its join, and was ignored").Fix(fix)
	case last.Descriptor != nil && last.Descriptor.Key == d.Key && d.Published.Before(last.Descriptor.Published),
		record.Signer == d.Signer && d.Published.Before(record.Published):
		return fault.New(fault.Damaged, "its machine.json is older than one seen before, and was ignored").Fix(fix)
	}
	return nil
}

// isOf reports whether a descriptor has a member's key, and is no older than its join.
func isOf(member roster.Member, d descriptors.Machine) bool {
	key, _ := signing.Fingerprint(d.Key)
	return key == member.Key && !d.Published.Before(member.Published)
}

// hasCopy reports whether the local copy of a machine's page is whole.
func (c *refresh) hasCopy(machine, page, digest string) bool {
	have, err := statefile.ReadFile(c.self.Path(layout.PeerPage(machine, page)))
	return err == nil && mailbox.Digest(have) == digest
}

func (c *refresh) fetchPage(ctx context.Context, visit *mailbox.Visit, l *look, name, digest string) error {
	if c.hasCopy(l.name, name, digest) {
		return nil
	}
	data, err := l.read(ctx, visit, name, mailbox.MaxPage)
	if err != nil {
		return err
	}
	if mailbox.Digest(data) != digest {
		return local.ErrChanging
	}
	return statefile.Write(c.self.Path(layout.PeerPage(l.name, name)), data)
}

func (c *refresh) fetchHeartbeat(ctx context.Context, pages mailbox.Pages, name string, p *Peer) error {
	if file, _ := pages.File(mailbox.HeartbeatFile); !file.HasTime() {
		delete(p.Stamps, mailbox.HeartbeatFile) // Every heartbeat has the same size.
	}
	data, err := p.readIfChanged(ctx, pages, mailbox.HeartbeatFile)
	if err != nil {
		return err
	}
	return c.noteHeartbeat(name, p, mailbox.ParseHeartbeat(data))
}

func (c *refresh) noteHeartbeat(name string, p *Peer, at time.Time) error {
	at = at.Truncate(time.Second)
	if at.IsZero() || at.Equal(p.LastCycle) {
		return nil
	}
	p.LastCycle = at
	// Only a copy for people to read, so it is spared the cost of being durable. Nor is it
	// emptied first: some file systems would flush it, for every machine in every cycle.
	if err := os.MkdirAll(c.self.PagePath(name, ""), 0o700); err != nil {
		return err
	}
	file, err := statefile.OpenFile(c.self.Path(layout.PeerPage(name, mailbox.HeartbeatFile)), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	size, err := file.WriteString(at.Format(time.RFC3339) + "\n")
	return errors.Join(err, file.Truncate(int64(size)), file.Close())
}

// Discover is the part of a cycle that learns of machines and their keys.
func (p *Peers) Discover(ctx context.Context, timeout time.Duration) error {
	c, unlock, err := p.self.BeginCycle(ctx, &local.Journal{})
	if err != nil {
		return err
	}
	defer unlock()
	visit, err := p.self.Survey(ctx, timeout)
	if err == nil {
		err = visit.CheckHome()
	}
	if err != nil {
		return err
	}
	return p.Refresh(ctx, c, visit, nil)
}
