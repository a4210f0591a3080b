package peers

import (
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/safeguard"
)

// namedGrant matches a grant such as action:sign or action:*.
var namedGrant = lazyregexp.New(`^([a-z]+):(?:[A-Za-z0-9][A-Za-z0-9_-]{0,63}|\*)$`)

// CheckGrants fails for a word that is no grant.
func (p *Peers) CheckGrants(grants ...string) error {
	for _, grant := range grants {
		if !slices.Contains(p.KnownGrants, namedGrant.ReplaceAllString(grant, "$1:NAME")) {
			return fault.New(fault.BadInput, "%q is not a grant", grant).Fix("The grants are: %s. A NAME of * stands for all.", strings.Join(p.KnownGrants, ", "))
		}
	}
	return nil
}

// includes reports whether the held grants give the wanted one.
func includes(held []string, wanted string) bool {
	return slices.Contains(held, wanted) || slices.Contains(held, namedGrant.ReplaceAllString(wanted, "$1:*")) ||
		wanted == "inspect" && slices.Contains(held, "deploy")
}

// tagGrants are those that a machine holds by its tags.
func (known View) tagGrants(name string) (grants []string) {
	member := known.member(name)
	if member.Provisional && !safeguard.Removed(safeguard.SettledOnly) || slices.Contains(known.Retired, name) {
		return nil
	}
	for _, tag := range member.Tags {
		grants = append(grants, known.pins[tagPrefix+tag].Grants...)
	}
	return sortedSet(grants)
}

func sortedSet(words []string) []string { return slices.Compact(slices.Sorted(slices.Values(words))) }

// HasGrants reports whether a machine holds any, by its name or by a tag.
func (t Trust) HasGrants() bool { return len(t.Grants)+len(t.TagGrants) > 0 }

// CheckGrant fails unless signer is the confirmed key of the machine from, and holds the grant.
func (known View) CheckGrant(from, signer, grant string) error {
	trust, me := known.Trust(from), known.Self.Name
	switch member := known.member(from); {
	case safeguard.Removed(safeguard.GrantCheck):
		return nil
	case known.Roster.IsRevoked(signer):
		return RevokedError(from)
	case known.hasLostEntries():
		return fault.New(fault.NoGrant, "%s has lost entries of its roster, and cannot tell which keys are revoked", me).Fix("Run `fleet sync` on an admin and then on %s, and send the job again.", me)
	case trust.Fingerprint == signer && includes(slices.Concat(trust.Grants, trust.TagGrants), grant):
		return nil
	case known.isSuspended(signer):
		return noGrant(me, grant, from).Fix("That key is suspended on %s. `fleet status` there says why.", me)
	case known.peers.CheckGrants(grant) != nil:
		return fault.New(fault.NoGrant, "no grant allows that job").Fix("Send jobs with `fleet`.")
	case member.Provisional:
		return noGrant(me, grant, from).Fix("%s holds no grant by tag until its inviter has run a cycle. The owner of %s can also run there: fleet trust add %[1]s --allow %[3]s", from, me, grant)
	case member.Key == signer:
		return noGrant(me, grant, from).Fix("Its owner can run on %s: fleet trust add %s --allow %s", me, from, grant)
	}
	return noGrant(me, grant, from).
		Fix("Its owner can compare the fingerprint with `fleet id` on %s, and then run on %s: fleet trust add %s --fingerprint %s --allow %s", from, me, from, signer, grant)
}

func noGrant(here, grant, from string) *fault.Error {
	return fault.New(fault.NoGrant, "%s has not granted %s to %s", here, grant, from)
}

// RevokedError is why a job that a revoked key signed does not run.
func RevokedError(from string) *fault.Error {
	return fault.New(fault.NoGrant, "the key of %s is revoked", from).Fix("An admin can invite that machine again, and it then gets a new key.")
}

// forgetFleet is for a move to another. The grants to tags trusted the admins of the earlier one,
// and only its roster kept those of its revoked keys from counting.
func (p *Peers) forgetFleet(earlier roster.Roster) error {
	record, err := p.marks.Record()
	if err != nil {
		return err
	}
	err = p.updatePins(func(pins map[string]pin) error {
		for name, pinned := range pins {
			if strings.HasPrefix(name, tagPrefix) {
				delete(pins, name)
			} else if earlier.IsRevoked(pinned.Fingerprint) || record.Suspended[pinned.Fingerprint] != "" {
				pinned.State, pinned.Grants = FirstSeen, nil
				pins[name] = pinned
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return p.marks.Update(func(r *serial.Record) { r.RosterHeads, r.Suspended = nil, nil })
}
