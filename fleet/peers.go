package fleet

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/machinename"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// peer is what we last learnt of another machine. Its pages are in fleet/<machine>/.
type peer struct {
	// Descriptor is nil for shell Fleetpost.
	Descriptor *descriptors.Machine `json:"descriptor,omitempty"`
	Digest     string               `json:"digest,omitempty"`
	Updated    time.Time            `json:"updated,omitzero"`
	LastCycle  time.Time            `json:"last_cycle,omitzero"`
	// Offered is a key that it published in place of the pinned one.
	Offered *offer `json:"offered,omitempty"`
	// Stamps are those of the files of a machine with no pulse, by name.
	Stamps map[string]string `json:"stamps,omitempty"`
	// Copies has the digests of that machine's pages, as they were fetched.
	Copies map[string]string `json:"copies,omitempty"`

	// signer is set when this cycle accepted a descriptor, for pinning.
	signer string
	// isCopy is set for a folder that a sync tool made of another machine's.
	isMachine, isCopy bool
}

type offer struct {
	Fingerprint string `json:"fingerprint"`
	Digest      string `json:"digest"`
}

func (m *Machine) peersPath() string { return m.damage.Path(peersFile) }

func (m *Machine) peers() (map[string]peer, error) {
	peers, _, err := damage.Load(m.damage, peersFile, m.peersCache.Loader(peersFormat, maps.Clone))
	return peers, err
}

// others names every other machine known from the settings, from cycles, or from shell Fleetpost's cycles.
func (m *Machine) others(peers map[string]peer) []string {
	names := slices.Concat(m.settings.Fleet, slices.Collect(maps.Keys(peers)))
	if peers == nil {
		mirrored, _ := os.ReadDir(m.path("fleet"))
		for _, entry := range mirrored {
			if entry.IsDir() && machinename.Check(entry.Name()) == nil {
				names = append(names, entry.Name())
			}
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == m.name })
}

// refreshPeers discovers machines, fetches the descriptors that changed and pins new keys.
func (c *cycle) refreshPeers(ctx context.Context, visit *mailbox.Visit) error {
	peers, peersErr := c.peers()
	pins, pinsErr := c.pins()
	contents, boxErr := c.box.Contents()
	retired, retiredErr := c.retired()
	if err := errors.Join(peersErr, pinsErr, boxErr, retiredErr); err != nil {
		return err
	}
	awaited := make(map[string]bool)
	for _, sent := range contents.Sent {
		for _, d := range sent.Deliveries {
			awaited[d.To] = awaited[d.To] || d.State.Open()
		}
	}
	names := slices.DeleteFunc(c.distinctFolders(visit, peers), func(name string) bool { return slices.Contains(retired, name) })
	fresh := make([]peer, len(names))
	fetchErr := parallel.Each(visit.Parallel(), names, func(i int, name string) (err error) {
		fresh[i] = peers[name]
		fresh[i].Stamps, fresh[i].Copies = maps.Clone(fresh[i].Stamps), maps.Clone(fresh[i].Copies) // The cache has them too.
		if len(visit.Pulses(name)) == 0 {
			return c.refreshShellPeer(ctx, visit, name, &fresh[i])
		}
		return c.refreshPeer(ctx, visit, name, &fresh[i], pins[name].Fingerprint, awaited[name])
	})

	updated := make(map[string]peer, len(names))
	maps.Copy(updated, peers) // One listing that lacks a machine does not make us forget it.
	for i, name := range names {
		if _, known := peers[name]; fresh[i].isCopy {
			delete(updated, name)
		} else if fresh[i].isMachine {
			updated[name] = fresh[i]
			if !known {
				c.say("found machine %s", name)
			}
		}
	}
	// Pins go first: a descriptor that is recorded as fetched is not fetched again.
	if err := c.pinFirstSeen(updated, pins); err != nil {
		return err
	}
	return fault.Join(fetchErr, peersFormat.Save(c.peersPath(), updated))
}

// distinctFolders leaves out names that some disks could not tell from a machine's we already know.
func (c *cycle) distinctFolders(visit *mailbox.Visit, peers map[string]peer) []string {
	taken := map[string]string{strings.ToLower(c.name): c.name}
	for name := range peers {
		taken[strings.ToLower(name)] = name
	}
	return slices.DeleteFunc(visit.Folders(), func(name string) bool {
		if first, found := taken[strings.ToLower(name)]; found && first != name {
			c.warn("The folder %q is ignored, because it differs from machine %q only by case. Rename that machine.", name, first)
			return true
		}
		taken[strings.ToLower(name)] = name
		return name == c.name
	})
}

func (c *cycle) refreshPeer(ctx context.Context, visit *mailbox.Visit, name string, p *peer, pinned string, awaited bool) error {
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
	return c.unlessTheirFault(name, err)
}

// errInFlux means that a machine's files do not match each other, as while it is publishing.
var errInFlux = errors.New("its files are changing; the next cycle looks again")

// unlessTheirFault keeps what is wrong with another machine's files from failing our cycle.
func (c *cycle) unlessTheirFault(name string, err error) error {
	switch {
	case errors.Is(err, errInFlux) || errors.Is(err, remote.ErrNotFound):
		c.say("%s: %v", name, errInFlux)
	case err == nil || remote.IsOutage(err):
		return err
	default:
		c.warn("%s: %s", name, c.explain(err))
	}
	return nil
}

func (c *cycle) fetchDescriptor(ctx context.Context, pages mailbox.Pages, pulses []mailbox.Pulse, name string, p *peer, pinned string) error {
	file, err := pages.Read(ctx, mailbox.DescriptorFile)
	if err != nil {
		return err
	}
	digest := mailbox.Digest(file)
	if !slices.ContainsFunc(pulses, func(pulse mailbox.Pulse) bool { return pulse.Digest == digest }) {
		return errInFlux
	}
	d, err := openDescriptor(file)
	switch {
	case err != nil:
		return err
	case d.Name != name:
		return fault.New(fault.Damaged, "its machine.json is that of another machine")
	case pinned != "" && d.signer != pinned:
		p.Offered = &offer{d.signer, digest}
		return nil
	case p.Descriptor != nil && p.Descriptor.Key == d.Key && d.Published.Before(p.Descriptor.Published):
		return fault.New(fault.Damaged, "its machine.json is older than one seen before, and was ignored")
	}
	// The key is good even if a page turns out not to be, and letters are waiting on it.
	p.signer, p.Offered = d.signer, nil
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
func (c *cycle) hasCopy(machine, page, digest string) bool {
	have, err := statefile.ReadFile(c.path("fleet", machine, page))
	return err == nil && mailbox.Digest(have) == digest
}

func (c *cycle) fetchPage(ctx context.Context, pages mailbox.Pages, machine, name, digest string) error {
	if c.hasCopy(machine, name, digest) {
		return nil
	}
	data, err := pages.Read(ctx, name)
	if err != nil {
		return err
	}
	if mailbox.Digest(data) != digest {
		return errInFlux
	}
	return statefile.Write(c.path("fleet", machine, name), data)
}

func (c *cycle) fetchHeartbeat(ctx context.Context, pages mailbox.Pages, name string, p *peer) error {
	if file, _ := pages.File(mailbox.HeartbeatFile); !file.HasTime() {
		delete(p.Stamps, mailbox.HeartbeatFile) // Every heartbeat has the same size.
	}
	data, err := p.readIfChanged(ctx, pages, mailbox.HeartbeatFile)
	if err != nil {
		return err
	}
	return c.noteHeartbeat(name, p, mailbox.ParseHeartbeat(data))
}

func (c *cycle) noteHeartbeat(name string, p *peer, at time.Time) error {
	if at = at.Truncate(time.Second); at.IsZero() || at.Equal(p.LastCycle) {
		return nil
	}
	p.LastCycle = at
	// Only a copy for people to read, so it is spared the cost of being durable. Nor is it
	// emptied first: some file systems would flush it, for every machine in every cycle.
	if err := os.MkdirAll(c.path("fleet", name), 0o700); err != nil {
		return err
	}
	file, err := statefile.OpenFile(c.path("fleet", name, mailbox.HeartbeatFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	size, err := file.WriteString(at.Format(time.RFC3339) + "\n")
	return errors.Join(err, file.Truncate(int64(size)), file.Close())
}

// discover is the part of a cycle that learns of machines and their keys.
func (m *Machine) discover(ctx context.Context, patience time.Duration) error {
	c, unlock, err := m.beginCycle(ctx, &journal{})
	if err != nil {
		return err
	}
	defer unlock()
	visit, err := m.surveyWithin(ctx, patience)
	if err == nil {
		err = visit.CheckHome()
	}
	if err != nil {
		return err
	}
	return c.refreshPeers(ctx, visit)
}
