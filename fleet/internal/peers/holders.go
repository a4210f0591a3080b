package peers

import (
	"context"
	"strings"

	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// The three ways to name who gets a grant: by a tag, as a member, or with a fingerprint. Each gives the pin to store.

// CutTag takes the tag out of "tag:NAME", and fails if it can be none.
func CutTag(word string) (tag string, isTag bool, err error) {
	tag, isTag = strings.CutPrefix(word, tagPrefix)
	if isTag {
		err = CheckTags(tag)
	}
	return tag, isTag, err
}

// CheckTags fails for a word that cannot be a tag.
func CheckTags(tags ...string) error {
	for _, tag := range tags {
		if !roster.IsTag(tag) {
			return fault.New(fault.BadInput, "%.60q cannot be a tag", tag).Fix("%s", roster.TagRule)
		}
	}
	return nil
}

// NoRosterError is the failure of what needs a roster.
func NoRosterError() *fault.Error {
	return fault.New(fault.NotFound, "this machine has no roster").Fix("`fleet invite NAME` founds one, and `fleet join TOKEN` joins one.")
}

func (p *Peers) tagHolder(ctx context.Context, name, fingerprint string, grants []string) (pin, error) {
	tag, _, tagErr := CutTag(name)
	known, err := p.View()
	switch err := fault.Join(tagErr, err); {
	case err != nil:
		return pin{}, err
	case !known.Roster.Exists():
		return pin{}, NoRosterError()
	case fingerprint != "" || len(grants) == 0:
		return pin{}, fault.New(fault.BadInput, "a tag takes grants, and no fingerprint").Fix("Run: fleet trust add %s --allow GRANTS", name)
	}
	event.Tell(ctx, "notice", "A grant to %s trusts every admin, who can give that tag to any key, and every open invite that has it. Members with it now: %d.", name, len(known.tagged(tag)))
	return pin{Fingerprint: name, State: Confirmed}, nil
}

// memberHolder binds the member's present key. The pin is not stored as confirmed, so its grants count only while that key is a member.
func (p *Peers) memberHolder(ctx context.Context, name string) (holder pin, err error) {
	err = p.checkOrLook(ctx, func(known View) error {
		if known.Roster.Exists() {
			if err := known.CheckOther(name); err != nil {
				return err
			}
		}
		holder = pin{Fingerprint: known.member(name).Key, State: FirstSeen}
		switch {
		case known.differsFromRoster(name):
			return fault.New(fault.BadInput, "%s needs --fingerprint", name).Fix("%s", known.ChangedKeyWarning(name))
		case holder.Fingerprint == "":
			return fault.New(fault.BadInput, "%s is no member of a roster, so it needs --fingerprint", name).Fix("Run `fleet id` on %s, and give the fingerprint that it prints.", name)
		}
		return nil
	})
	return holder, err
}

func (p *Peers) typedHolder(ctx context.Context, name, fingerprint string) (pin, error) {
	fingerprint = "SHA256:" + strings.TrimPrefix(strings.TrimSpace(fingerprint), "SHA256:")
	if !signing.IsFingerprint(fingerprint) {
		return pin{}, fault.New(fault.BadInput, "that is not a whole fingerprint").Fix("Run `fleet id` on %s and copy all of SHA256:….", name)
	}
	if err := p.Settle(ctx, name, fingerprint); err != nil {
		return pin{}, err
	}
	return pin{Fingerprint: fingerprint, State: Confirmed}, p.checkOrLook(ctx, func(known View) error { return known.checkPublishes(name, fingerprint) })
}

// checkOrLook looks at the remote if check fails, and then checks again.
func (p *Peers) checkOrLook(ctx context.Context, check func(View) error) error {
	known, err := p.View()
	if err != nil || check(known) == nil {
		return err
	}
	lookErr := p.Discover(ctx, local.CycleTimeout)
	known, err = p.View()
	if err == nil {
		err = check(known)
	}
	if err != nil && lookErr != nil {
		return p.self.Describe(lookErr).Fix("That key has not been seen here yet. Try again once `fleet sync` works.")
	}
	return err
}

// checkPublishes catches a fingerprint that was mistyped, or copied from another machine.
func (known View) checkPublishes(name, fingerprint string) error {
	if err := known.CheckOther(name); err != nil && !known.IsRevoked(name) {
		return err
	}
	switch trust := known.Trust(name); {
	case known.Roster.IsRevoked(fingerprint):
		return fault.New(fault.Refused, "that key is revoked").Fix("`fleet invite %s` on an admin lets that machine join again, with a new key.", name)
	case trust.Fingerprint == "":
		return fault.New(fault.NotFound, "%s publishes no key", name).Fix("Run `fleet sync` on %s. Shell Fleetpost has no key.", name)
	case fingerprint != trust.Fingerprint && fingerprint != trust.NewFingerprint:
		return fault.New(fault.BadInput, "that is not the key that %s publishes", name).
			Fix("Compare it with `fleet id` on %s. If it is right, someone else is publishing under that name: run `fleet init --adopt` there.", name)
	}
	return nil
}
