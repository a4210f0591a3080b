package peers

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/safeguard"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// pin is one machine's entry in state/trust.json.
type pin struct {
	Fingerprint string    `json:"fingerprint"`
	State       KeyState  `json:"state"`
	Since       time.Time `json:"since"`
	Grants      []string  `json:"grants,omitempty"`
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

// namedGrant matches a grant such as action:sign.
var namedGrant = lazyregexp.New(`^([a-z]+):[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

func (p *Peers) checkGrants(grants ...string) error {
	for _, grant := range grants {
		if !slices.Contains(p.KnownGrants, namedGrant.ReplaceAllString(grant, "$1:NAME")) {
			return fault.New(fault.BadInput, "%q is not a grant", grant).Fix("The grants are: %s.", strings.Join(p.KnownGrants, ", "))
		}
	}
	return nil
}

// allows reports whether the key with that fingerprint holds a grant.
func (p pin) allows(signer, grant string) bool {
	return p.Fingerprint == signer && p.State == Confirmed &&
		(slices.Contains(p.Grants, grant) || grant == "inspect" && slices.Contains(p.Grants, "deploy"))
}

// CheckGrant fails unless signer is the confirmed key of the machine from, and holds the grant.
func (known View) CheckGrant(from, signer, grant string) error {
	if known.pins[from].allows(signer, grant) || safeguard.Removed(safeguard.GrantCheck) {
		return nil
	}
	if known.peers.checkGrants(grant) != nil {
		return fault.New(fault.NoGrant, "no grant allows that job").Fix("Send jobs with `fleet`.")
	}
	return fault.New(fault.NoGrant, "%s has not granted %s to %s", known.Self.Name, grant, from).
		Fix("Its owner can compare the fingerprint with `fleet id` on %s, and then run on %s: fleet trust add %s --fingerprint %s --allow %s", from, known.Self.Name, from, signer, grant)
}
