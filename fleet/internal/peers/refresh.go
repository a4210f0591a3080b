package peers

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
)

// refresh is one cycle's look at the other machines.
type refresh struct {
	*local.Cycle
	self  *local.Machine
	peers *Peers
}

// Refresh discovers machines, fetches the descriptors that changed and pins new keys.
// It also reads the heartbeats of the awaited machines, where their pulses have no time.
func (p *Peers) Refresh(ctx context.Context, c *local.Cycle, visit *mailbox.Visit, awaited map[string]bool) error {
	return (&refresh{c, p.self, p}).all(ctx, visit, awaited)
}

func (c *refresh) all(ctx context.Context, visit *mailbox.Visit, awaited map[string]bool) error {
	peers, peersErr := c.peers.load()
	pins, pinsErr := c.peers.storedPins()
	retired, retiredErr := c.peers.retired()
	if err := errors.Join(peersErr, pinsErr, retiredErr); err != nil {
		return err
	}
	names := slices.DeleteFunc(c.distinctFolders(visit, peers), func(name string) bool { return slices.Contains(retired, name) })
	fresh := make([]Peer, len(names))
	fetchErr := parallel.Each(visit.Parallel(), names, func(i int, name string) (err error) {
		fresh[i] = peers[name]
		fresh[i].Stamps, fresh[i].Copies = maps.Clone(fresh[i].Stamps), maps.Clone(fresh[i].Copies) // The cache has them too.
		if len(visit.Pulses(name)) == 0 {
			return c.refreshShellPeer(ctx, visit, name, &fresh[i])
		}
		return c.refreshPeer(ctx, visit, name, &fresh[i], pins[name].Fingerprint, awaited[name])
	})

	updated := make(map[string]Peer, len(names))
	maps.Copy(updated, peers) // A machine is not forgotten because one listing lacks it.
	for i, name := range names {
		if _, known := peers[name]; fresh[i].isCopy {
			delete(updated, name)
		} else if fresh[i].isMachine {
			updated[name] = fresh[i]
			if !known {
				c.Say("found machine %s", name)
			}
		}
	}
	// Pins go first: a descriptor that is recorded as fetched is not fetched again.
	if err := c.peers.pinFirstSeen(updated, pins); err != nil {
		return err
	}
	return fault.Join(fetchErr, peersFormat.Save(c.self.Path(layout.Peers), updated))
}

// distinctFolders leaves out names that some disks could not tell from a machine's we already know.
func (c *refresh) distinctFolders(visit *mailbox.Visit, peers map[string]Peer) []string {
	taken := map[string]string{strings.ToLower(c.self.Name): c.self.Name}
	for name := range peers {
		taken[strings.ToLower(name)] = name
	}
	return slices.DeleteFunc(visit.Folders(), func(name string) bool {
		if first, found := taken[strings.ToLower(name)]; found && first != name {
			c.Warn("The folder %q is ignored, because it differs from machine %q only by case. Rename that machine.", name, first)
			return true
		}
		taken[strings.ToLower(name)] = name
		return name == c.self.Name
	})
}

func (c *refresh) refreshPeer(ctx context.Context, visit *mailbox.Visit, name string, p *Peer, pinned string, awaited bool) error {
	p.isMachine = true
	pulses := visit.Pulses(name)
	newest := slices.MaxFunc(pulses, func(a, b mailbox.Pulse) int { return a.At.Compare(b.At) }).At
	whole := p.Descriptor == nil ||
		c.hasCopy(name, mailbox.CapabilitiesFile, p.Descriptor.CapabilitiesSHA256) && c.hasCopy(name, mailbox.InventoryFile, p.Descriptor.InventorySHA256)
	known := func(digest string) bool {
		return digest == p.Digest && whole && pinned != "" && (p.Offered == nil || len(pulses) > 1) ||
			p.Offered != nil && digest == p.Offered.Digest && p.Offered.Fingerprint != pinned
	}
	changed := slices.ContainsFunc(pulses, func(pulse mailbox.Pulse) bool { return pulse.At.Equal(newest) && !known(pulse.Digest) })
	if err := c.noteHeartbeat(name, p, newest); err != nil || !changed && (!newest.IsZero() || !awaited) {
		return err
	}
	pages, err := visit.PagesOf(ctx, name)
	if err == nil && newest.IsZero() {
		err = c.fetchHeartbeat(ctx, pages, name, p)
	}
	if err == nil && changed {
		err = c.fetchDescriptor(ctx, pages, pulses, name, p, pinned)
	}
	return c.WarnUnlessOutage(name, err)
}

func (c *refresh) fetchDescriptor(ctx context.Context, pages mailbox.Pages, pulses []mailbox.Pulse, name string, p *Peer, pinned string) error {
	file, err := pages.Read(ctx, mailbox.DescriptorFile)
	if err != nil {
		return err
	}
	digest := mailbox.Digest(file)
	if !slices.ContainsFunc(pulses, func(pulse mailbox.Pulse) bool { return pulse.Digest == digest }) {
		return local.ErrChanging
	}
	d, err := OpenDescriptor(file)
	switch {
	case err != nil:
		return err
	case d.Name != name:
		return fault.New(fault.Damaged, "its machine.json is that of another machine")
	case pinned != "" && d.Signer != pinned:
		p.Offered = &offer{d.Signer, digest}
		return nil
	case p.Descriptor != nil && p.Descriptor.Key == d.Key && d.Published.Before(p.Descriptor.Published):
		return fault.New(fault.Damaged, "its machine.json is older than one seen before, and was ignored")
	}
	// The key is good even if a page turns out not to be, and letters are waiting on it.
	p.signer, p.Offered = d.Signer, nil
	if err := errors.Join(
		c.fetchPage(ctx, pages, name, mailbox.CapabilitiesFile, d.CapabilitiesSHA256),
		c.fetchPage(ctx, pages, name, mailbox.InventoryFile, d.InventorySHA256),
	); err != nil {
		return err
	}
	p.Descriptor, p.Digest, p.Updated, p.Stamps, p.Copies = &d.Machine, digest, d.Published, nil, nil
	return nil
}

// hasCopy reports whether the local copy of a machine's page is whole.
func (c *refresh) hasCopy(machine, page, digest string) bool {
	have, err := statefile.ReadFile(c.self.Path(layout.PeerPage(machine, page)))
	return err == nil && mailbox.Digest(have) == digest
}

func (c *refresh) fetchPage(ctx context.Context, pages mailbox.Pages, machine, name, digest string) error {
	if c.hasCopy(machine, name, digest) {
		return nil
	}
	data, err := pages.Read(ctx, name)
	if err != nil {
		return err
	}
	if mailbox.Digest(data) != digest {
		return local.ErrChanging
	}
	return statefile.Write(c.self.Path(layout.PeerPage(machine, name)), data)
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
