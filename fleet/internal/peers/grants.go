package peers

import (
	"regexp"
	"slices"

	"github.com/fleetpost/fleetpost/internal/fault"
)

var grantShape = regexp.MustCompile(`^(inspect|deploy|selfdev|action:[A-Za-z0-9][A-Za-z0-9_-]{0,63})$`)

func checkGrants(grants []string) error {
	for _, grant := range grants {
		if !grantShape.MatchString(grant) {
			return fault.New(fault.BadInput, "%q is not a grant", grant).Fix("The grants are inspect, deploy, selfdev and action:NAME.")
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
func (k View) CheckGrant(from, signer, grant string) error {
	if k.pins[from].allows(signer, grant) {
		return nil
	}
	if checkGrants([]string{grant}) != nil {
		return fault.New(fault.NoGrant, "no grant allows that job").Fix("Send jobs with `fleet`.")
	}
	return fault.New(fault.NoGrant, "%s has not granted %s to %s", k.Self.Name, grant, from).
		Fix("Its owner can compare the fingerprint with `fleet id` on %s, and then run on %s: fleet trust add %s --fingerprint %s --allow %s", from, k.Self.Name, from, signer, grant)
}
