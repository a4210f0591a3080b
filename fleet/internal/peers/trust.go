package peers

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/safeguard"
)

// KeyState is how far a machine's key is believed.
type KeyState string

// A pinned key makes letters verified, unless it is revoked. Only a confirmed one can hold grants, and a member's is confirmed.
const (
	FirstSeen KeyState = "first-seen"
	Confirmed KeyState = "confirmed"
	Revoked   KeyState = "revoked"
)

// Trust is what this machine believes of another's key, and lets it do.
type Trust struct {
	Machine     string   `json:"machine"`
	Fingerprint string   `json:"fingerprint"`
	State       KeyState `json:"state"`
	Grants      []string `json:"grants"`
	// TagGrants are those that it holds by its tags.
	TagGrants []string `json:"tag_grants,omitempty"`
	// UnconfirmedGrants may have come back with a backup. They are not used.
	UnconfirmedGrants []string `json:"unconfirmed_grants,omitempty"`
	// NewFingerprint is a different key that the machine now publishes. It is not used.
	NewFingerprint string `json:"new_fingerprint,omitempty"`
}

// TrustList is every pinned key, and every tag that has grants.
type TrustList struct {
	Machines []Trust `json:"machines"`
	// Tags has "tag:NAME" as each one's machine, and no fingerprint.
	Tags []Trust `json:"tags,omitempty"`
}

// TrustList gives the pinned keys and the members' by machine name.
func (p *Peers) TrustList() (TrustList, error) {
	known, err := p.View()
	list := TrustList{Machines: []Trust{}}
	for _, name := range sortedSet(slices.AppendSeq(slices.Collect(maps.Keys(known.pins)), maps.Keys(known.Roster.Members))) {
		if strings.HasPrefix(name, tagPrefix) {
			list.Tags = append(list.Tags, known.Trust(name))
		} else if name != p.self.Name {
			list.Machines = append(list.Machines, known.Trust(name))
		}
	}
	return list, err
}

// TrustAdd adds grants for a machine or a tag. With a fingerprint it confirms the machine's key, or accepts the new key of one
// that was reinstalled. A member needs none. A new key inherits no grants. It looks at the remote only for a key that it has not seen.
func (p *Peers) TrustAdd(ctx context.Context, name, fingerprint string, grants []string) (Trust, error) {
	if err := p.CheckGrants(grants...); err != nil {
		return Trust{}, err
	}
	var holder pin
	var err error
	switch {
	case strings.HasPrefix(name, tagPrefix):
		holder, err = p.tagHolder(ctx, name, fingerprint, grants)
	case strings.TrimSpace(fingerprint) == "":
		holder, err = p.memberHolder(ctx, name)
	default:
		holder, err = p.typedHolder(ctx, name, fingerprint)
	}
	if err != nil {
		return Trust{}, err
	}
	replaced := false
	err = p.updatePins(func(pins map[string]pin) error {
		pinned, found := pins[name]
		if pinned.Fingerprint != holder.Fingerprint {
			replaced = found
			if found {
				holder.Earlier = append(slices.Clip(pinned.Earlier), pinned.Fingerprint)
			}
			holder.Since = time.Now().UTC()
			pinned = holder
		}
		if holder.State == Confirmed {
			pinned.State = Confirmed
		}
		pinned.Grants = sortedSet(slices.Concat(pinned.Grants, grants))
		pins[name] = pinned
		return nil
	})
	if err == nil && len(grants) > 0 {
		err = p.marks.Update(func(r *serial.Record) { r.Confirm(holder.grants(grants)...) })
	}
	if err != nil {
		return Trust{}, err
	}
	if replaced {
		p.publishRemoval(ctx)
		event.Tell(ctx, "notice", "If %s publishes a sealing key, the next cycle here seals its waiting letters to that: `fleet sync`.", name)
	}
	p.Granted(ctx, grants)
	known, err := p.View()
	if known.differsFromRoster(name) {
		event.Tell(ctx, "notice", "The roster gives %[1]s another key, which the other machines use. If that one is wrong, run `fleet revoke %[1]s` on an admin.", name)
	}
	return known.Trust(name), err
}

// TrustConfirm lets every listed grant count again, and jobs run, after this machine was restored or copied.
func (p *Peers) TrustConfirm(ctx context.Context) (TrustList, error) {
	_ = p.marks.PublishChangesNow(ctx) // It notices a restore that no cycle has yet. If it cannot look, the next cycle asks again.
	grants, grantsErr := p.storedGrants()
	stored, rosterErr := p.summary()
	if err := fault.Join(grantsErr, rosterErr); err != nil {
		return TrustList{}, err
	}
	if err := p.marks.Update(func(r *serial.Record) {
		// The owner was asked only about the grants, so the end of a pause settles nothing else.
		if !r.Paused {
			r.RosterHeads, r.Suspended = stored.Roster.Heads, nil
		}
		r.Confirm(grants...)
	}); err != nil {
		return TrustList{}, err
	}
	known, _ := p.View() // The list has the error.
	for _, warning := range known.RosterWarnings() {
		event.Tell(ctx, "notice", "%s", warning)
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

// TrustRemove takes the given grants from a machine or a tag; with none given, all of them and the
// confirmation too. The key stays pinned, or the next cycle would believe whichever it found.
func (p *Peers) TrustRemove(ctx context.Context, name string, grants []string) (Trust, error) {
	known, err := p.View()
	if err := fault.Join(p.CheckGrants(grants...), err); err != nil {
		return Trust{}, err
	}
	err = p.updatePins(func(pins map[string]pin) error {
		pinned, found := pins[name]
		if !found && !known.IsMember(name) {
			return fault.New(fault.UnknownMachine, "no key is pinned for %q, and it has no grant", name).Fix("`fleet trust list` shows the pinned keys and the tags.")
		}
		for _, grant := range grants {
			if !slices.Contains(pinned.Grants, grant) {
				return fault.New(fault.NotFound, "%s does not have the grant %s", name, grant).Fix("`fleet trust list` shows the grants. Remove one under the name or tag that it was given to.")
			}
		}
		pinned.Grants = slices.DeleteFunc(slices.Clone(pinned.Grants), func(grant string) bool { return slices.Contains(grants, grant) })
		if len(grants) == 0 {
			pinned.State, pinned.Grants = FirstSeen, nil
		}
		pins[name] = pinned
		if !found || strings.HasPrefix(name, tagPrefix) && len(pinned.Grants) == 0 {
			delete(pins, name)
		}
		return nil
	})
	if err != nil {
		return Trust{}, err
	}
	p.publishRemoval(ctx)
	known, err = p.View()
	trust := known.Trust(name)
	if len(trust.TagGrants) > 0 {
		event.Tell(ctx, "notice", "%s still holds %s by its tags. `fleet retire %[1]s` takes those away too, here.", name, strings.Join(trust.TagGrants, ", "))
	}
	return trust, err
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
	if err == nil && !slices.Contains(known.Retired, name) && !known.IsRevoked(name) {
		err = known.CheckOther(name)
	}
	if err != nil {
		return Retirement{}, err
	}
	grants := slices.Concat(known.pins[name].Grants, known.pins[name].unconfirmed)
	holdsGrants := len(grants)+len(known.tagGrants(name)) > 0
	if holdsGrants {
		err = fault.Join(p.updatePins(func(pins map[string]pin) error {
			if pinned, found := pins[name]; found {
				pinned.Grants = nil
				pins[name] = pinned
			}
			return nil
		}), p.marks.Update(func(r *serial.Record) { r.Withhold() }))
	}
	if err != nil {
		return Retirement{}, err
	}
	err = damage.Update(p.self.Damage, retiredFile, retiredFormat, func(names *[]string) error {
		*names = sortedSet(append(*names, name))
		return nil
	})
	if holdsGrants {
		p.publishRemoval(ctx)
	}
	return Retirement{name, true, grants}, err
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
