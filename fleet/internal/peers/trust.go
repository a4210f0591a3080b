package peers

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/safeguard"
)

// KeyState is how far a machine's key is believed.
type KeyState string

// A pinned key makes letters verified. Only a confirmed one can hold grants.
const (
	FirstSeen KeyState = "first-seen"
	Confirmed KeyState = "confirmed"
)

// Trust is what this machine believes of another's key, and lets it do.
type Trust struct {
	Machine     string   `json:"machine"`
	Fingerprint string   `json:"fingerprint"`
	State       KeyState `json:"state"`
	Grants      []string `json:"grants"`
	// UnconfirmedGrants may have come back with a backup. They are not used.
	UnconfirmedGrants []string `json:"unconfirmed_grants,omitempty"`
	// NewFingerprint is a different key that the machine now publishes. It is not used.
	NewFingerprint string `json:"new_fingerprint,omitempty"`
}

// TrustList is every pinned key.
type TrustList struct {
	Machines []Trust `json:"machines"`
}

// TrustList gives the pinned keys by machine name.
func (p *Peers) TrustList() (TrustList, error) {
	known, err := p.View()
	list := TrustList{Machines: []Trust{}}
	for _, name := range slices.Sorted(maps.Keys(known.pins)) {
		list.Machines = append(list.Machines, known.Trust(name))
	}
	return list, err
}

var fingerprintShape = lazyregexp.New(`^SHA256:[A-Za-z0-9+/]{43}$`)

// TrustAdd confirms a machine's key, or accepts the new key of one that was reinstalled,
// and adds grants. A new key inherits none. It looks at the remote only for a key that it has not seen.
func (p *Peers) TrustAdd(ctx context.Context, name, fingerprint string, grants []string) (Trust, error) {
	fingerprint = "SHA256:" + strings.TrimPrefix(strings.TrimSpace(fingerprint), "SHA256:")
	if !fingerprintShape.MatchString(fingerprint) {
		return Trust{}, fault.New(fault.BadInput, "that is not a whole fingerprint").
			Fix("Run `fleet id` on %s and copy all of SHA256:….", name)
	}
	if err := p.checkGrants(grants...); err != nil {
		return Trust{}, err
	}
	if err := p.checkPublishes(name, fingerprint); err != nil {
		lookErr := p.Discover(ctx, local.CycleTimeout)
		if err := p.checkPublishes(name, fingerprint); err != nil {
			if lookErr != nil {
				return Trust{}, p.self.Describe(lookErr).Fix("That key has not been seen here yet. Try again once `fleet sync` works.")
			}
			return Trust{}, err
		}
	}
	replaced := false
	err := p.updatePins(func(pins map[string]pin) error {
		pinned := pins[name]
		replaced = pinned.Fingerprint != fingerprint
		if replaced {
			pinned = pin{Fingerprint: fingerprint, Since: time.Now().UTC(), Earlier: append(pinned.Earlier, pinned.Fingerprint)}
		}
		pinned.State, pinned.Grants = Confirmed, slices.Compact(slices.Sorted(slices.Values(slices.Concat(pinned.Grants, grants))))
		pins[name] = pinned
		return nil
	})
	if err == nil && len(grants) > 0 {
		err = p.marks.Update(func(r *serial.Record) { r.Confirm(pin{Fingerprint: fingerprint}.grants(grants)...) })
	}
	if err != nil {
		return Trust{}, err
	}
	if replaced {
		p.publishRemoval(ctx)
	}
	p.Granted(ctx, grants)
	known, err := p.View()
	return known.Trust(name), err
}

// TrustConfirm lets every listed grant count again, and jobs run, after this machine was restored or copied.
func (p *Peers) TrustConfirm(ctx context.Context) (TrustList, error) {
	_ = p.marks.PublishChangesNow(ctx) // It notices a restore that no cycle has yet. If it cannot look, the next cycle asks again.
	grants, err := p.storedGrants()
	if err != nil {
		return TrustList{}, err
	}
	if err := p.marks.Update(func(r *serial.Record) { r.Confirm(grants...) }); err != nil {
		return TrustList{}, err
	}
	return p.TrustList()
}

// publishRemoval makes sure at once that no backup brings a removed grant back.
func (p *Peers) publishRemoval(ctx context.Context) {
	if safeguard.Removed(safeguard.PublishRemoval) {
		return
	}
	if err := p.marks.PublishChangesNow(ctx); err != nil {
		event.Tell(ctx, "notice", "%s", p.self.LeftToCycle("The change is in force on this machine", "", err))
	}
}

// checkPublishes catches a fingerprint that was mistyped, or copied from another machine.
func (p *Peers) checkPublishes(name, fingerprint string) error {
	known, err := p.View()
	if err != nil {
		return err
	}
	if err := known.CheckOther(name); err != nil {
		return err
	}
	switch trust := known.Trust(name); {
	case trust.Fingerprint == "":
		return fault.New(fault.NotFound, "%s publishes no key", name).Fix("Run `fleet sync` on %s. Shell Fleetpost has no key.", name)
	case fingerprint != trust.Fingerprint && fingerprint != trust.NewFingerprint:
		return fault.New(fault.BadInput, "that is not the key that %s publishes", name).
			Fix("Compare it with `fleet id` on %s. If it is right, someone else is publishing under that name: run `fleet init --adopt` there.", name)
	}
	return nil
}

// TrustRemove takes the given grants from a machine; with none given, all of them and the
// confirmation too. The key stays pinned, or the next cycle would believe whichever it found.
func (p *Peers) TrustRemove(ctx context.Context, name string, grants []string) (Trust, error) {
	if err := p.checkGrants(grants...); err != nil {
		return Trust{}, err
	}
	err := p.updatePins(func(pins map[string]pin) error {
		pinned, found := pins[name]
		if !found {
			return fault.New(fault.UnknownMachine, "no key is pinned for %q", name).Fix("`fleet trust list` shows the pinned keys.")
		}
		for _, grant := range grants {
			if !slices.Contains(pinned.Grants, grant) {
				return fault.New(fault.NotFound, "%s does not have the grant %s", name, grant).Fix("`fleet trust list` shows the grants.")
			}
		}
		pinned.Grants = slices.DeleteFunc(slices.Clone(pinned.Grants), func(grant string) bool { return slices.Contains(grants, grant) })
		if len(grants) == 0 {
			pinned.State, pinned.Grants = FirstSeen, nil
		}
		pins[name] = pinned
		return nil
	})
	if err != nil {
		return Trust{}, err
	}
	p.publishRemoval(ctx)
	known, err := p.View()
	return known.Trust(name), err
}

// Retirement is the outcome of [Peers.Retire] or [Peers.Unretire].
type Retirement struct {
	Machine string `json:"machine"`
	Retired bool   `json:"retired"`
	// GrantsRemoved are those that it had here. They do not come back with it.
	GrantsRemoved []string `json:"grants_removed,omitempty"`
}

func (p *Peers) retired() ([]string, error) {
	names, _, err := damage.Load(p.self.Damage, retiredFile, retiredFormat.Load)
	return names, err
}

// Retire takes a machine out of this one's lists and out of "all", and takes its grants away.
// Its folder, its mail and its pinned key stay.
func (p *Peers) Retire(ctx context.Context, name string) (Retirement, error) {
	known, err := p.View()
	if err == nil && !slices.Contains(known.Retired, name) {
		err = known.CheckOther(name)
	}
	grants := slices.Concat(known.pins[name].Grants, known.pins[name].unconfirmed)
	if err == nil && len(grants) > 0 {
		_, err = p.TrustRemove(ctx, name, grants)
	}
	if err != nil {
		return Retirement{}, err
	}
	return Retirement{name, true, grants}, damage.Update(p.self.Damage, retiredFile, retiredFormat, func(names *[]string) error {
		*names = slices.Compact(slices.Sorted(slices.Values(append(*names, name))))
		return nil
	})
}

// Unretire brings a retired machine back into view.
func (p *Peers) Unretire(name string) (Retirement, error) {
	return Retirement{Machine: name}, damage.Update(p.self.Damage, retiredFile, retiredFormat, func(names *[]string) error {
		if !slices.Contains(*names, name) {
			return fault.New(fault.NotFound, "%q is not retired", name).Fix("`fleet status --json` lists those that are, under \"retired\".")
		}
		*names = slices.DeleteFunc(*names, func(retired string) bool { return retired == name })
		return nil
	})
}
