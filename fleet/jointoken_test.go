package fleet_test

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

// cannotJoin checks that a computer that is not set up is refused, and that nothing is written for it.
func (r *rig) cannotJoin(request fleet.JoinRequest, code fault.Code, parts ...string) {
	r.t.Helper()
	m, folders := r.blank("anyone"), entriesOf(r.t, r.onDisk(""))
	_, err := m.tryJoin(request)
	refused(r.t, err, code, parts...)
	equal(r.t, "it has settings or a key", exists(m.config) || exists(m.local("keys/id_ed25519")), false)
	holds(r.t, "the shared folder", entriesOf(r.t, r.onDisk("")), folders...)
}

// forcedJoin is the join that a changed program would write with a token that `fleet join` refuses.
func (c *crew) forcedJoin(token string, m *machine, dated time.Time) []string {
	f := c.laptop.forger(m)
	f.Now = dated
	f.join(parseToken(c.t, token), m)
	return f.lines
}

func TestAnExpiredTokenLetsNobodyIn(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		closed    bool
		datedBack time.Duration
	}{"still open": {}, "closed": {closed: true}, "still open, dated back": {datedBack: time.Hour}, "closed, dated back": {true, time.Hour}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCrew(t)
			token := c.laptop.admin().invite("box", asOps, asAdmin, briefly)
			c.laptop.admin().awaitExpiry("box")
			if test.closed {
				mentions(t, c.laptop.sync().Log, "the invite of box has expired")
			}
			c.cannotJoin(fleet.JoinRequest{Token: token}, fault.Expired, "fleet invite box")
			box := c.join("box")
			c.keepsOut(box, c.forcedJoin(token, box, time.Now().Add(-test.datedBack)), "laptop!", "desktop")
			equal(t, "the invite", c.laptop.listing().inviteState("box"), roster.Doubtful)
		})
	}
}

func TestACancelledTokenLetsNobodyIn(t *testing.T) {
	t.Parallel()
	for name, cancel := range map[string]func(*crew){
		"by revoke":       func(c *crew) { equal(c.t, "cancelled", c.laptop.admin().revoke("box").InvitesCancelled, 1) },
		"by a new invite": func(c *crew) { c.laptop.admin().invite("box") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCrew(t)
			token := c.laptop.admin().invite("box", asOps, asAdmin)
			cancel(c)
			c.cannotJoin(fleet.JoinRequest{Token: token}, fault.Cancelled, "was cancelled")
			box := c.join("box")
			c.keepsOut(box, c.forcedJoin(token, box, time.Now()), "laptop!", "desktop")
			equal(t, "doubtful joins", c.laptop.status().Doubts, 0)
		})
	}
}

func TestATokenWorksOnlyOnce(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	token := c.laptop.admin().invite("box", asOps, asAdmin)
	box := c.unused("box").enter(token)
	c.cannotJoin(fleet.JoinRequest{Token: token}, fault.Refused, "used already")
	c.laptop.sync()
	c.desktop.allow("box", "action:work")
	key := box.id().Fingerprint
	equal(t, "its key after the same join again", box.enter(token).id().Fingerprint, key)

	testkit.Must(t, os.RemoveAll(c.onDisk("box")))
	c.cannotJoin(fleet.JoinRequest{Token: token}, fault.Refused, "used already")
	thief := c.join("box")
	c.keepsOut(thief, c.forcedJoin(token, thief, time.Now().Add(-time.Hour)), "laptop!", "desktop", "box+ops!")
	c.obeys(box, true)
}

func TestATokenWorksForNoOtherName(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	token := c.laptop.admin().invite("box", asOps, asAdmin)
	renamed := parseToken(t, token)
	renamed.Machine = "other"
	c.cannotJoin(fleet.JoinRequest{Token: encodeToken(t, renamed)}, fault.BadInput, "which is for box")
	other := c.join("other")
	_, err := other.tryJoin(fleet.JoinRequest{Token: token})
	refused(t, err, fault.BadInput, "the token is for box, and this machine is other")
	equal(t, "its fleet", other.listing().Fleet, "")

	c.keepsOut(other, c.forcedJoin(token, other, time.Now()), "laptop!", "desktop")
	box := c.unused("box").enter(token)
	c.laptop.sync()
	c.obeys(box, true)
}

func TestATokenWorksInNoOtherFleet(t *testing.T) {
	t.Parallel()
	c, elsewhere := newCrew(t), localRig(t).join("laptop")
	token := elsewhere.admin().invite("box", asOps, asAdmin)
	c.laptop.admin().invite("box", asOps, asAdmin)
	c.cannotJoin(fleet.JoinRequest{Token: token, Remote: c.Path}, fault.NotFound, "another fleet's folder")
	box := c.join("box")
	_, err := box.tryJoin(fleet.JoinRequest{Token: token})
	refused(t, err, fault.NotFound, "another fleet's folder")

	theirs := elsewhere.forger(box)
	theirs.join(parseToken(t, token), box)
	c.keepsOut(box, slices.Concat(theirs.Log.Counting(), theirs.lines, c.forcedJoin(token, box, time.Now())), "laptop!", "desktop")
	equal(t, "this fleet's own invite", c.laptop.listing().inviteState("box"), roster.Open)
}

func TestABadJoinCommandWritesNothing(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	token := c.laptop.admin().invite("box")
	c.cannotJoin(fleet.JoinRequest{Token: token[:len(token)-5]}, fault.BadInput, "mistyped")
	c.cannotJoin(fleet.JoinRequest{Token: c.recoveryKey}, fault.BadInput, "not a token")
	c.cannotJoin(fleet.JoinRequest{Token: token, Grants: []string{"laptop"}}, fault.BadInput, "WHO=GRANTS")
	c.cannotJoin(fleet.JoinRequest{Token: token, Grants: []string{"laptop=everything"}}, fault.BadInput, "not a grant")
	c.cannotJoin(fleet.JoinRequest{Token: token, Grants: []string{"tag:Ops=inspect"}}, fault.BadInput, "cannot be a tag")
	c.cannotJoin(fleet.JoinRequest{Token: token, Grants: []string{"lapto=inspect"}}, fault.UnknownMachine, "lapto")

	c.unused("box").enter(" '"+token[:40]+"\r\n"+token[40:]+"'\n", "desktop=inspect").listing().hasMembers("laptop!", "desktop", "box?")
}
