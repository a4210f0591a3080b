// Package peers knows the other machines: who exists, their keys and descriptors, the roster,
// how far each key is believed, and its grants.
package peers

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/machinename"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

const (
	peersFormat   statefile.Format[map[string]Peer] = 1
	trustFormat   statefile.Format[map[string]pin]  = 1
	retiredFormat statefile.Format[[]string]        = 1
)

var (
	peersFile = damage.File{Name: layout.Peers}
	trustFile = damage.File{
		Name: layout.Trust, Cost: "no key is confirmed and no machine has a grant",
		Fix: "Run `fleet trust add` again for each machine that needs it.",
	}
	retiredFile = damage.File{
		Name: layout.Retired, Cost: "the machines that were retired are back in view, without their grants",
		Fix: "Run `fleet retire` again for each.",
	}
)

// Files are this package's state files.
func Files() []damage.File { return []damage.File{trustFile, retiredFile, peersFile, rosterFile} }

// Peers is what this machine has stored about the others.
type Peers struct {
	self  *local.Machine
	marks *serial.Marks
	// KnownGrants are those that the kinds of job ask for. One that ends in ":NAME" stands for any name.
	KnownGrants []string
	// Granted is told of the grants that the owner has just given.
	Granted func(ctx context.Context, grants []string)
	// Settle lets the join of that key stand, if it is in doubt and this machine may say so.
	Settle func(ctx context.Context, name, fingerprint string) error
	// A cycle consults these at every step, and they grow with the fleet.
	membersCache statefile.Cache[summary]
	peersCache   statefile.Cache[map[string]Peer]
	pinsCache    statefile.Cache[map[string]pin]
}

// Open touches no file.
func Open(self *local.Machine, marks *serial.Marks) *Peers {
	p := &Peers{self: self, marks: marks}
	marks.Grants = p.storedGrants
	return p
}

// Peer is what we last learnt of another machine. Its pages are in fleet/<machine>/.
type Peer struct {
	// Descriptor is nil for shell Fleetpost.
	Descriptor *descriptors.Machine `json:"descriptor,omitempty"`
	Digest     string               `json:"digest,omitempty"`
	Updated    time.Time            `json:"updated,omitzero"`
	LastCycle  time.Time            `json:"last_cycle,omitzero"`
	// Busy has the roles in which it took no more work at the last cycle here.
	Busy []string `json:"busy,omitempty"`
	// Turn is that of the last look at its heartbeat, while it is awaited and its pulse has no time.
	Turn int `json:"turn,omitempty"`
	// Offered is a key that it published in place of the pinned one.
	Offered *offer `json:"offered,omitempty"`
	// Stamps are those of the files of a machine with no pulse, by name.
	Stamps map[string]string `json:"stamps,omitempty"`
	// Copies has the digests of that machine's pages, as they were fetched.
	Copies map[string]string `json:"copies,omitempty"`
	// Offers is what its last descriptor told of the roster's entries.
	Offers *offers `json:"offers,omitempty"`

	// signer is set when this cycle accepted a descriptor, for pinning.
	signer string
	// isCopy is set for a folder that a sync tool made of another machine's.
	isMachine, isCopy bool
}

type offer struct {
	Fingerprint string `json:"fingerprint"`
	Digest      string `json:"digest"`
}

func (p *Peers) load() (map[string]Peer, error) {
	peers, _, err := damage.Load(p.self.Damage, peersFile, p.peersCache.Loader(peersFormat, maps.Clone))
	return peers, err
}

// others names every other machine known from the settings, the roster, cycles, or shell Fleetpost's cycles.
func (p *Peers) others(peers map[string]Peer, members map[string]roster.Member) []string {
	names := slices.AppendSeq(slices.Clone(p.self.Settings.Fleet), maps.Keys(peers))
	for name := range members {
		if _, found := peers[name]; !found {
			names = append(names, name)
		}
	}
	if peers == nil {
		mirrored, _ := os.ReadDir(p.self.Path(layout.PeerPages))
		for _, entry := range mirrored {
			if entry.IsDir() && machinename.Check(entry.Name()) == nil {
				names = append(names, entry.Name())
			}
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == p.self.Name })
}

// Descriptor is a machine.json whose signature holds.
type Descriptor struct {
	descriptors.Machine
	// Signer is the key's fingerprint, and File the signed bytes.
	Signer string
	File   []byte
}

// OpenDescriptor checks a descriptor's signature against the key that it names.
func OpenDescriptor(file []byte) (d Descriptor, err error) {
	d.File = file
	d.Machine, err = descriptors.OpenMachine(file, func(key string, message, signature []byte) (err error) {
		d.Signer, err = signing.Verify(signing.Descriptors, message, signature)
		if err != nil {
			return err
		}
		if named, err := signing.Fingerprint(key); err != nil || named != d.Signer {
			return errors.New("it names another key")
		}
		return nil
	})
	if err != nil {
		return Descriptor{}, err
	}
	return d, nil
}

func openDescriptorOf(name string, file []byte) (Descriptor, error) {
	d, err := OpenDescriptor(file)
	if err == nil && d.Name != name {
		return Descriptor{}, fault.New(fault.Damaged, "its machine.json is that of another machine")
	}
	return d, err
}
