package peers

import (
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// tagPrefix makes a tag's name in selectors, and wherever a grant names its holder.
const tagPrefix = "tag:"

// pin is one machine's entry in state/trust.json. A tag that has grants has one too, with "tag:NAME" as its name and its fingerprint.
type pin struct {
	Fingerprint string `json:"fingerprint"`
	// State is confirmed only if the owner typed the fingerprint. See [View.pin] for what the roster makes of it.
	State  KeyState  `json:"state"`
	Since  time.Time `json:"since"`
	Grants []string  `json:"grants,omitempty"`
	// Earlier are the keys that this one replaced.
	Earlier []string `json:"earlier,omitempty"`

	// unconfirmed are the grants that [withhold] took out of Grants.
	unconfirmed []string
}

func (p pin) grants(names []string) (grants []serial.Grant) {
	for _, name := range names {
		grants = append(grants, serial.Grant{Fingerprint: p.Fingerprint, Name: name})
	}
	return grants
}

func grantsOf(pins map[string]pin) (grants []serial.Grant) {
	for _, name := range slices.Sorted(maps.Keys(pins)) {
		grants = append(grants, pins[name].grants(pins[name].Grants)...)
	}
	return grants
}

// storedPins reads the pinned keys, with the withheld grants still among the others.
func (p *Peers) storedPins() (map[string]pin, error) {
	pins, found, err := damage.Load(p.self.Damage, trustFile, p.pinsCache.Loader(trustFormat, maps.Clone))
	if found || err != nil {
		return pins, err
	}
	// The descriptors that were accepted have the same keys, so losing the file does not let another key be pinned.
	peers, err := p.load()
	pins = make(map[string]pin)
	for name, peer := range peers {
		if peer.Descriptor == nil {
			continue
		}
		if fingerprint, err := signing.Fingerprint(peer.Descriptor.Key); err == nil {
			pins[name] = pin{Fingerprint: fingerprint, State: FirstSeen, Since: peer.Updated}
		}
	}
	// These also cover a machine that only a send has seen, and the loss of both files.
	records, _ := os.ReadDir(p.self.Path(layout.Sealing)) // There is none before the first descriptor.
	for _, file := range records {
		name, isRecord := strings.CutSuffix(file.Name(), ".json")
		if record := p.storedSealing(name); isRecord && record.Signer != "" && pins[name].Fingerprint == "" {
			pins[name] = pin{Fingerprint: record.Signer, State: FirstSeen, Since: record.Published}
		}
	}
	return pins, err
}

func (p *Peers) storedGrants() ([]serial.Grant, error) {
	pins, err := p.storedPins()
	return grantsOf(pins), err
}

// withhold leaves only the grants that count.
func withhold(pins map[string]pin, record serial.Record) map[string]pin {
	for name, p := range pins {
		stored := p.grants(p.Grants)
		p.Grants = nil
		for _, grant := range stored {
			if slices.Contains(record.Withheld, grant) {
				p.unconfirmed = append(p.unconfirmed, grant.Name)
			} else {
				p.Grants = append(p.Grants, grant.Name)
			}
		}
		pins[name] = p
	}
	return pins
}

// updatePins first withholds each grant that the change takes away, so that an older trust.json cannot bring it back.
func (p *Peers) updatePins(change func(map[string]pin) error) error {
	path := p.self.Damage.Path(trustFile)
	return statefile.Locked(path, func() error {
		stored, err := p.storedPins()
		if err != nil {
			return err
		}
		pins := make(map[string]pin)
		maps.Copy(pins, stored)
		if err := change(pins); err != nil {
			return err
		}
		kept := grantsOf(pins)
		if removed := slices.DeleteFunc(grantsOf(stored), func(g serial.Grant) bool { return slices.Contains(kept, g) }); len(removed) > 0 {
			if err := p.marks.Update(func(r *serial.Record) { r.Withhold(removed...) }); err != nil {
				return err
			}
		}
		return trustFormat.Save(path, pins)
	})
}

func (p *Peers) pinFirstSeen(peers map[string]Peer, pinned map[string]pin) error {
	unpinned := maps.Clone(peers)
	maps.DeleteFunc(unpinned, func(name string, peer Peer) bool { return peer.signer == "" || pinned[name].Fingerprint != "" })
	if len(unpinned) == 0 && (len(pinned) == 0 || p.self.Has(layout.Trust)) {
		return nil
	}
	return p.updatePins(func(pins map[string]pin) error {
		for name, peer := range unpinned {
			if pins[name].Fingerprint == "" {
				pins[name] = pin{Fingerprint: peer.signer, State: FirstSeen, Since: time.Now().UTC()}
			}
		}
		return nil
	})
}
