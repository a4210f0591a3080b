package fleet_test

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestAProvisionalMemberHasMailButNoGrantByTag(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	box := c.unused("box").enter(c.laptop.admin().invite("box", asOps))
	job := box.askDesktop()
	holds(t, "labels", c.desktop.read(c.delivered(box, "desktop")).Labels, mail.Verified)
	ended(t, c.desktop.job(job.ID), fleet.JobRefused, fault.NoGrant, "until its inviter has run a cycle")
	equal(t, "its tag selects", c.desktop.send("tag:ops", "Hello").SentTo, "box")
	c.desktop.listing().hasMembers("laptop!", "desktop", "box+ops?")

	mentions(t, c.laptop.sync().Log, "box has joined")
	c.obeys(box, true)
}

func TestAProvisionalAdminsActsWait(t *testing.T) {
	t.Parallel()
	for name, settled := range map[string]bool{"and count once it is settled": true, "and never count if it is turned down": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCrew(t)
			box, victim := c.laptop.admin().admit("box"), c.laptop.admin().admit("victim", asOps)
			deputy := c.unused("deputy").enter(c.laptop.admin().invite("deputy", asAdmin))
			mentions(t, strings.Join(deputy.admin().retag("box", "+ops").Notes, "\n"), "provisional")
			deputy.admin().revoke("victim")
			token := deputy.admin().invite("friend")
			c.cannotJoin(fleet.JoinRequest{Token: token}, fault.NotFound, "deputy")
			f := deputy.forger(deputy)
			for _, e := range f.Log.Entries() {
				if e.By == deputy.id().Fingerprint {
					f.lines = append(f.lines, e.Line)
				}
			}
			c.offer(c.join("carrier"), f.lines...) // A changed program would not hold them back.
			c.obeys(box, false)
			c.obeys(victim, true)

			if !settled {
				c.laptop.admin().revoke("deputy")
			}
			syncEach(c.laptop, deputy)
			c.obeys(box, settled)
			c.obeys(victim, !settled)
			_, err := c.unused("friend").tryJoin(fleet.JoinRequest{Token: token})
			equal(t, "its token works", err == nil, settled)
		})
	}
}

// settles checks that a doubtful join of "box" alerts the inviter, and that one command there lets it stand.
func (c *crew) settles(box *machine, why string) {
	c.t.Helper()
	result := c.laptop.sync()
	equal(c.t, "news", result.SomethingNew, true)
	equal(c.t, "signal", result.Status.SignalRaised, true)
	equal(c.t, "doubtful joins", result.Status.Doubts, 1)
	mentions(c.t, testkit.ReadFile(c.t, c.laptop.local("SIGNAL.md")), why, "fleet trust add box --fingerprint")
	equal(c.t, "news again", c.laptop.sync().SomethingNew, false)
	c.obeys(box, false)
	holds(c.t, "labels in doubt", c.desktop.read(c.delivered(box, "desktop")).Labels, mail.Verified, mail.NotMember)
	_, err := c.laptop.Peers.TrustAdd(c.t.Context(), "box", "", nil)
	refused(c.t, err, fault.BadInput, "--fingerprint")

	mentions(c.t, noticesOf(c.t, func(ctx context.Context) error {
		_, err := c.laptop.Peers.TrustAdd(ctx, "box", box.id().Fingerprint, nil)
		return err
	}), "settled")
	equal(c.t, "signal once settled", c.laptop.status().SignalRaised, false)
	c.obeys(box, true)
	c.desktop.listing().hasMembers("laptop!", "desktop", "box+ops")
	equal(c.t, "its own warnings", strings.Join(box.sync().Status.Warnings, "\n"), "")
}

func TestALateJoinRaisesTheSignalUntilOneCommandSettlesIt(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	box, token := c.join("box"), c.laptop.admin().invite("box", asOps, briefly)
	// A real join could miss so short an invite. This one is published, and `fleet join` then finishes it.
	c.offer(box, c.forcedJoin(token, box, time.Now())...)
	box.enter(token)
	c.laptop.admin().awaitExpiry("box")
	c.settles(box, "did not see it before the invite expired")
}

func TestTwoJoinsRaiseTheSignalUntilOneCommandSettlesThem(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	token := c.laptop.admin().invite("box", asOps)
	box, thief := c.unused("box").enter(token), c.blank("box")
	c.offer(c.join("carrier"), c.forcedJoin(token, thief, time.Now())...)
	c.settles(box, "2 keys have used its token")
	c.obeys(thief, false)
}

func TestASecondJoinTakesAProvisionalMembersGrantAndDoesNotInheritIt(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	token := c.laptop.admin().invite("box", asOps)
	thief := c.unused("box").enter(token)
	c.desktop.allow("box", "action:work")
	c.obeys(thief, true)
	testkit.Must(t, os.RemoveAll(c.onDisk("box")))
	for _, pulse := range c.files(".pulse") {
		if strings.HasPrefix(pulse, "box.") {
			c.remove(".pulse/" + pulse)
		}
	}
	box := c.unused("box").enter(token)
	c.obeys(thief, false)
	c.obeys(box, false)
	equal(t, "the invite", c.desktop.listing().inviteState("box"), roster.Doubtful)

	c.laptop.sync() // It learns of the first from the desktop.
	c.obeys(box, false)
	c.laptop.trust(box)
	c.obeys(thief, false)
	c.obeys(box, true)
	holds(t, "its grants by name", c.desktop.trustOf("box").Grants)
}

func TestOnlyAnAdminSettlesAJoin(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	box := c.unused("box").enter(c.laptop.admin().invite("box", asOps))
	c.desktop.trust(box)
	c.obeys(box, false)
	c.desktop.listing().hasMembers("laptop!", "desktop", "box+ops?")
}

func TestTheRecoveryKeyInvitesANewAdmin(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	closers := func() []string {
		return slices.DeleteFunc(c.desktop.localFiles(), func(name string) bool {
			return !strings.HasPrefix(name, "keys/closer-") || strings.HasSuffix(name, ".lock")
		})
	}
	token := c.desktop.admin().invite("laptop", c.byRecoveryKey, asAdmin, asOps, replacing)
	equal(t, "keys that can close the invite", len(closers()), 1)
	fresh := c.unused("laptop").enter(token)
	c.desktop.sync()
	holds(t, "keys that can close it afterwards", closers())
	c.obeys(c.laptop, false)
	c.obeys(fresh, true)
	_, err := c.desktop.Roster.Invite(t.Context(), fleet.InviteRequest{Machines: []string{"box"}})
	refused(t, err, fault.Refused, "not an admin")

	c.obeys(fresh.admin().admit("box", asOps), true)
	c.desktop.listing().hasMembers("laptop+ops!", "desktop", "box+ops")
}

func TestAFleetMovesOverOneMachineAtATime(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	laptop, desktop, last := w.laptop, w.desktop, w.join("last")
	desktop.trust(last, "action:work")
	last.trust(laptop, "inspect")
	waiting, handled := laptop.send("desktop", "Waiting"), laptop.send("desktop", "Handled")
	desktop.sync()
	desktop.handle(handled.ID)
	unfetched, key := last.send("desktop", "Not fetched yet"), desktop.id().Fingerprint

	c := foundCrew(w)
	equal(t, "the desktop's key", desktop.id().Fingerprint, key)
	c.obeys(laptop, true)
	c.obeys(last, true)
	holds(t, "its mail", desktop.waiting(), waiting.Filename, unfetched.Filename)
	equal(t, "its history", desktop.read(handled.ID).Verified, true)
	holds(t, "labels of a key that is confirmed here", desktop.read(unfetched.ID).Labels, mail.Verified)
	early := c.delivered(last, "laptop")
	holds(t, "labels of a key that was only seen", laptop.read(early).Labels, mail.Verified, mail.NotMember)
	sent := laptop.send("last", "Still heard")
	holds(t, "warnings outside the roster", last.sync().Status.Warnings)
	holds(t, "labels outside the roster", last.read(sent.ID).Labels, mail.Verified)
	equal(t, "its fleet", last.listing().Fleet, "")

	last.enter(laptop.admin().invite("last"))
	syncEach(laptop, last)
	c.obeys(last, true)
	holds(t, "labels once it has joined", laptop.read(early).Labels, mail.Verified)
	holds(t, "the grants that it gave", last.trustOf("laptop").Grants, "inspect")
	for _, m := range []*machine{laptop, desktop, last} {
		m.listing().hasMembers("laptop!", "desktop", "last")
		equal(t, "warnings of "+m.name, m.warnings(), "")
	}
}

// reinstalledOutside gives a "box" that only the desktop has seen, and one with a new key that has then joined.
func (c *crew) reinstalledOutside(see func(old *machine)) (old, member *machine) {
	c.t.Helper()
	old = c.join("box")
	see(old)
	member = c.unused("box")
	_, err := member.init(fleet.Setup{Adopt: true})
	testkit.Must(c.t, err)
	member.enter(c.laptop.admin().invite("box", asOps))
	c.laptop.sync()
	return old, member
}

func TestAMembersKeyReplacesOneThatWasFirstSeen(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	old, member := c.reinstalledOutside(func(old *machine) {
		c.desktop.sync()
		equal(t, "the key first seen", c.desktop.trustOf("box").Fingerprint, old.id().Fingerprint)
	})
	c.obeys(member, true)
	c.obeys(old, false)
	equal(t, "its key", c.desktop.trustOf("box").State, peers.Confirmed)
	equal(t, "warnings", c.desktop.warnings(), "")
}

func TestAMembersKeyThatDiffersFromAConfirmedOneIsReportedAndNotUsed(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	old, member := c.reinstalledOutside(func(old *machine) { c.desktop.trust(old, "inspect") })
	c.obeys(member, false)
	c.obeys(old, false) // Nor does the confirmed key get the member's tag.
	mentions(t, c.desktop.warnings(), "another key than the one confirmed here")
	equal(t, "the key in use", c.desktop.trustOf("box").Fingerprint, old.id().Fingerprint)
	holds(t, "labels", c.desktop.read(c.delivered(member, "desktop")).Labels, mail.ChangedKey, mail.NotMember)
	_, err := c.desktop.Peers.TrustAdd(t.Context(), "box", "", []string{"action:work"})
	refused(t, err, fault.BadInput, "--fingerprint")

	c.desktop.trust(member)
	c.obeys(member, true)
	holds(t, "grants that it inherits", c.desktop.trustOf("box").Grants)
	equal(t, "warnings", c.desktop.warnings(), "")
}

func TestANameThatTwoAdminsGiveIsNobodysUntilOneKeyIsRevoked(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	left, right := c.laptop.admin().admit("left", asAdmin), c.laptop.admin().admit("right", asAdmin)
	box, twin, f := left.admin().admit("box", asOps), c.blank("box"), right.forger(right)
	c.desktop.allow("box", "action:work")
	f.seat(twin)
	c.offer(right, f.lines...)
	c.obeys(box, false)
	c.obeys(twin, false)
	mentions(t, c.desktop.warnings(), "also claims the name box")

	_, err := c.laptop.Roster.Revoke(t.Context(), fleet.RevokeRequest{Machine: "box"})
	refused(t, err, fault.Ambiguous, twin.signingKey().Fingerprint())
	c.laptop.admin().revoke(twin.signingKey().Fingerprint())
	c.obeys(box, true)
	c.obeys(twin, false)
}

func TestAFleetWithNoRosterWritesNothingOfOne(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	succeeded(t, w.outcome(w.ask().ID))
	w.laptop.send("all", "Everyone")
	w.desktop.sync()
	_, err := w.laptop.Roster.Revoke(t.Context(), fleet.RevokeRequest{Machine: "desktop"})
	refused(t, err, fault.NotFound, "no roster")
	_, err = w.laptop.Roster.Tag(t.Context(), fleet.TagRequest{Machines: []string{"desktop"}, Add: []string{"ops"}})
	refused(t, err, fault.NotFound, "no roster")
	_, err = w.laptop.Peers.TrustAdd(t.Context(), "tag:ops", "", []string{"inspect"})
	refused(t, err, fault.NotFound, "no roster")
	notes, err := w.laptop.Roster.Leave(t.Context())
	testkit.Must(t, err)
	mentions(t, strings.Join(notes, "\n"), "fleet retire laptop")

	for _, m := range []*machine{w.laptop, w.desktop} {
		m.sync()
		equal(t, "its standing", m.status().Standing, "")
		for _, folder := range []*machine{m, {t: t, root: w.onDisk(m.name)}} {
			for _, name := range folder.localFiles() {
				text := name + "\n" + testkit.ReadFile(t, folder.local(name))
				for _, mark := range []string{"roster.json", "members.json", `"roster"`, `"offers"`, "\nroster:"} {
					equal(t, name+" has "+mark, strings.Contains(text, mark), false)
				}
			}
		}
	}
}

func TestAMemberThatIsReplacedInPlaceKeepsItsMailAndTheGrantsThatItGave(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	box, key := c.laptop.admin().admit("box", asOps), c.desktop.id().Fingerprint
	sent := c.laptop.send("desktop", "Kept")
	c.obeys(box, true)
	c.desktop.enter(c.laptop.admin().invite("desktop", replacing, asAdmin))
	equal(t, "it has its old key", c.desktop.id().Fingerprint == key, false)
	syncEach(c.laptop, box)
	succeeded(t, c.outcome(c.ask().ID))
	c.obeys(box, true)
	holds(t, "its mail", c.desktop.waiting(), sent.Filename)
	c.obeys(c.desktop.admin().admit("next", asOps), true)
	c.desktop.doctor().isWell()
}

func TestTheFounderGetsANewKeyWithTheRecoveryKey(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	box, old := c.laptop.admin().admit("box", asOps), c.laptop.clone()
	c.laptop.enter(c.laptop.admin().invite("laptop", c.byRecoveryKey, replacing, asAdmin, asOps))
	c.laptop.sync()
	c.obeys(c.laptop, true)
	c.obeys(old, false)
	c.laptop.admin().revoke("box")
	c.obeys(box, false)
	c.desktop.listing().hasMembers("laptop+ops!", "desktop")
}

func TestAnAdminThatHasLeftJoinsAgainAndItsMembersStay(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	deputy := c.laptop.admin().admit("deputy", asAdmin)
	box := deputy.admin().admit("box", asOps)
	_, err := deputy.Roster.Leave(t.Context())
	testkit.Must(t, err)
	deputy.syncFails(fault.Refused, "has left")
	c.obeys(box, true)

	deputy.enter(c.laptop.admin().invite("deputy", asOps))
	syncEach(c.laptop, deputy)
	c.obeys(deputy, true)
	c.desktop.listing().hasMembers("laptop!", "desktop", "deputy+ops", "box+ops")
	deputy.doctor().isWell()
}

func TestARetiredNameCanBeInvitedAgain(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	box := c.join("box")
	c.laptop.sync()
	_, err := c.laptop.Peers.Retire(t.Context(), "box")
	testkit.Must(t, err)
	invited, err := c.laptop.Roster.Invite(t.Context(), fleet.InviteRequest{Machines: []string{"box"}, Tags: []string{"ops"}})
	if err != nil {
		refused(t, err, fault.Refused, "--undo")
		return
	}
	box.enter(invited.Invites[0].Token)
	c.laptop.sync()
	c.obeys(box, true)
}
