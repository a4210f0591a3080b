package peers

import (
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/safeguard"
)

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
