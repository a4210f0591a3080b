package fleet_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
)

// This shows that the tests below plant their entries where they would be found.
func TestAnAdminsEntriesCountWhoeverCarriesThem(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	box, f := c.join("box"), c.laptop.forger(c.laptop)
	f.seat(box)
	c.offer(box, f.lines...)
	c.obeys(box, true)

	revoking := c.desktop.forger(box)
	revoking.revoke(c.desktop)
	c.offer(box, slices.Concat(f.lines, revoking.lines)...)
	c.laptop.sync()
	c.laptop.listing().hasMembers("laptop!", "box+ops!")
}

func TestFalseEntriesGiveNothing(t *testing.T) {
	t.Parallel()
	for name, entries := range map[string]func(c *crew, box *machine) []string{
		"signed by a stranger": func(c *crew, box *machine) []string {
			f := c.laptop.forger(box)
			f.seat(box)
			return f.lines
		},
		"signed by a plain member": func(c *crew, box *machine) []string {
			f := c.laptop.forger(c.desktop)
			f.seat(box)
			f.write(roster.Entry{Act: roster.Tag, Machine: "desktop", Key: c.desktop.id().Fingerprint, Tags: []string{"ops"}})
			f.revoke(c.laptop)
			return f.lines
		},
		"forged in an admin's name": func(c *crew, box *machine) []string {
			// Every entry and id is as the admin would write it, and only the signatures are another's.
			genuine, own := c.laptop.forger(c.laptop), c.laptop.forger(box)
			genuine.seat(box)
			own.seat(box)
			for _, i := range []int{0, 2} {
				entry, _, _ := strings.Cut(genuine.lines[i], `,"signature"`)
				_, signature, _ := strings.Cut(own.lines[i], `,"signature"`)
				genuine.lines[i] = entry + `,"signature"` + signature
			}
			return genuine.lines
		},
		"altered": func(c *crew, box *machine) []string {
			token := parseToken(c.t, c.laptop.admin().invite("bot", asOps, asAdmin))
			c.laptop.admin().retag("desktop", "+lab")
			c.laptop.admin().retag("desktop", "-lab")
			f := c.laptop.forger(box)
			for _, e := range f.Log.Entries() {
				altered, err := roster.NewLog("").Load(strings.NewReplacer(`"bot"`, `"box"`, `"lab"`, `"ops"`).Replace(e.Line))
				testkit.Must(c.t, err)
				if altered.ID != e.ID {
					f.lines = append(f.lines, altered.Line)
				}
				if e.ID == token.Invite {
					token.Invite = altered.ID
				}
			}
			equal(c.t, "altered entries", len(f.lines), 3)
			f.join(token, box)
			return f.lines
		},
		"from another fleet with the same admin": func(c *crew, box *machine) []string {
			found, err := roster.Sign(roster.Entry{Act: roster.Found, Machine: "laptop", Recovery: box.id().Fingerprint}, c.laptop.signingKey(), nil)
			testkit.Must(c.t, err)
			log := roster.NewLog(found.ID)
			log.Add(found)
			f := &forger{Writer: log.Writer(c.laptop.signingKey(), time.Now()), t: c.t, lines: []string{found.Line}}
			f.After = nil // So they wait for nothing that this fleet lacks.
			f.seat(box)
			return f.lines
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCrew(t)
			box := c.join("box")
			c.keepsOut(box, entries(c, box), "laptop!", "desktop")
		})
	}
}

func TestAPlainMemberCannotTagItself(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	box := c.laptop.admin().admit("box")
	_, err := box.Roster.Tag(t.Context(), fleet.TagRequest{Machines: []string{"box"}, Add: []string{"ops"}})
	refused(t, err, fault.Refused, "not an admin", "Run this on laptop")
	_, err = box.Roster.Invite(t.Context(), fleet.InviteRequest{Machines: []string{"friend"}})
	refused(t, err, fault.Refused, "not an admin")
	_, err = box.Roster.Revoke(t.Context(), fleet.RevokeRequest{Machine: "desktop"})
	refused(t, err, fault.Refused, "not an admin")

	f := box.forger(box)
	f.write(roster.Entry{Act: roster.Tag, Machine: "box", Key: box.id().Fingerprint, Tags: []string{"ops"}})
	f.revoke(c.desktop)
	c.offer(box, f.lines...)
	c.laptop.sync()
	c.obeys(box, false)
	c.desktop.listing().hasMembers("laptop!", "desktop", "box")
}

func TestARevokedAdminCannotWriteAsIfBeforeItsRevocation(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	stolen, box := c.laptop.admin().admit("stolen", asAdmin, asOps), c.join("box")
	token := stolen.admin().invite("box", asOps)
	f := stolen.forger(stolen)
	f.Now = f.Now.Add(-time.Hour)
	c.laptop.admin().revoke("stolen")
	c.cannotJoin(fleet.JoinRequest{Token: token}, fault.Cancelled)

	invite := parseToken(t, token)
	join := f.join(invite, box)
	f.write(roster.Entry{Act: roster.Close, Machine: "box", Invite: invite.Invite, Join: join, After: []roster.ID{invite.Invite, join}})
	f.seat(box)
	f.revoke(c.desktop)
	c.keepsOut(box, f.lines, "laptop!", "desktop")
	c.obeys(stolen, false)
}

func TestAStolenAdminCannotStrikeBack(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	stolen := c.laptop.admin().admit("stolen", asAdmin, asOps)
	_, err := stolen.Roster.Revoke(t.Context(), fleet.RevokeRequest{Machine: "laptop"})
	refused(t, err, fault.Refused, "an admin that this machine did not make")
	f := stolen.forger(stolen)
	f.revoke(c.laptop)
	c.offer(stolen, f.lines...)
	c.desktop.sync() // The thief is heard first.
	c.laptop.admin().revoke("stolen")
	c.keepsOut(stolen, f.lines, "laptop!", "desktop")
	c.obeys(c.laptop, true)
}

func TestAdminsOfOneRankCannotRevokeEachOther(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	left, right := c.laptop.admin().admit("left", asAdmin, asOps), c.laptop.admin().admit("right", asAdmin, asOps)
	for signer, other := range map[*machine]*machine{left: right, right: left} {
		_, err := signer.Roster.Revoke(t.Context(), fleet.RevokeRequest{Machine: other.name})
		refused(t, err, fault.Refused, "did not make", "recovery key")
		f := signer.forger(signer)
		f.revoke(other)
		c.offer(signer, f.lines...)
	}
	c.desktop.sync()
	c.desktop.listing().hasMembers("laptop!", "desktop", "left+ops!", "right+ops!")

	c.laptop.admin().revoke("right")
	c.keepsOut(right, nil, "laptop!", "desktop", "left+ops!")
	c.obeys(left, true)
}

func TestABadRosterFileUndoesNothingAndIsWrittenAgain(t *testing.T) {
	t.Parallel()
	const file = "laptop/" + mailbox.RosterFile
	for name, spoil := range map[string]func(c *crew, earlier string){
		"deleted":      func(c *crew, _ string) { c.remove(file) },
		"rolled back":  func(c *crew, earlier string) { c.put(file, earlier) },
		"100 MiB long": func(c *crew, _ string) { testkit.Must(c.t, os.Truncate(c.onDisk(file), 100<<20)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCrew(t)
			stolen, sleeper := c.laptop.admin().admit("stolen", asOps), c.laptop.admin().admit("sleeper")
			earlier := c.get(file)
			c.laptop.admin().revoke("stolen")
			c.desktop.sync()
			c.laptop.admin().outgrowDescriptor()
			whole := c.get(file)
			spoil(c, earlier)

			c.obeys(stolen, false)
			for range 2 {
				mentions(t, strings.Join(sleeper.sync().Status.Warnings, "\n"), "roster.jsonl of laptop cannot be used", "revocation")
			}
			c.keepsOut(stolen, nil, "laptop!", "desktop", "sleeper")
			equal(t, "the file is as it was", c.get(file) == whole, true)
			holds(t, "warnings", sleeper.sync().Status.Warnings)
			sleeper.listing().hasRevoked("stolen")
		})
	}
}

func TestAnAdminsFolderThatIsRolledBackUndoesNothing(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	stolen := c.laptop.admin().admit("stolen", asOps)
	file, descriptor := c.get("laptop/roster.jsonl"), c.get("laptop/machine.json")
	c.laptop.admin().revoke("stolen")
	c.desktop.sync()
	c.put("laptop/roster.jsonl", file)
	c.publishAs("laptop", descriptor, c.get("laptop/capabilities.md"))
	c.keepsOut(stolen, nil, "laptop!", "desktop")
	c.laptop.admin().admit("newcomer").listing().hasRevoked("stolen")
}

func TestASecondFleetInTheFolderGainsNothing(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	rival, bystander := c.join("rival"), c.join("bystander")
	_, err := rival.Roster.Invite(t.Context(), fleet.InviteRequest{Machines: []string{"box"}})
	refused(t, err, fault.Exists, "already has a roster")
	for _, name := range []string{"laptop", "desktop"} {
		_, err := rival.Peers.Retire(t.Context(), name)
		testkit.Must(t, err)
	}
	box := rival.admin().admit("box", asOps, asAdmin)
	box.listing().hasMembers("rival!", "box+ops!")
	c.obeys(box, false)
	bystander.sync()
	equal(t, "the fleet of a machine that has joined neither", bystander.listing().Fleet, "")

	_, err = c.desktop.tryJoin(fleet.JoinRequest{Token: rival.admin().invite("desktop")})
	refused(t, err, fault.Exists, "another fleet", "fleet leave")
	c.keepsOut(box, rival.forger(rival).Log.Counting(), "laptop!", "desktop")
	equal(t, "the desktop's fleet", c.desktop.listing().Fleet, c.fleetID)
}

func TestARevokedMachineGainsNothingByANewName(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		setUp  func(c *crew, stolen *machine) *machine
		labels []mail.Label
	}{
		"with its key": {func(c *crew, stolen *machine) *machine {
			renamed := c.unused("fresh")
			testkit.WriteFile(c.t, renamed.local("keys/id_ed25519"), testkit.ReadFile(c.t, stolen.local("keys/id_ed25519")))
			testkit.Must(c.t, os.Chmod(renamed.local("keys/id_ed25519"), 0o600))
			_, err := renamed.init(fleet.Setup{})
			testkit.Must(c.t, err)
			_, err = c.desktop.Peers.TrustAdd(c.t.Context(), "fresh", renamed.id().Fingerprint, []string{"action:work"})
			refused(c.t, err, fault.Refused, "revoked")
			return renamed
		}, []mail.Label{mail.Revoked}},
		"with a new key": {func(c *crew, _ *machine) *machine { return c.join("fresh") }, []mail.Label{mail.Verified, mail.NotMember}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCrew(t)
			token := c.laptop.admin().invite("stolen", asOps, asAdmin)
			stolen := c.unused("stolen").enter(token)
			c.laptop.sync()
			c.desktop.allow("stolen", "action:work")
			c.laptop.admin().revoke("stolen")
			fresh := test.setUp(c, stolen)
			sent := fresh.send("desktop", "I am new here")
			f := c.laptop.forger(stolen)
			f.seat(fresh)
			c.keepsOut(fresh, slices.Concat(f.lines, c.forcedJoin(token, fresh, time.Now())), "laptop!", "desktop")
			holds(t, "labels", c.desktop.read(sent.ID).Labels, test.labels...)
			equal(t, "it wakes an agent", c.desktop.wakes(), false)
			equal(t, "all", c.laptop.send("all", "Everyone").SentTo, "desktop")
		})
	}
}

func TestADescriptorOlderThanItsJoinIsNotBelieved(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	box := c.join("box")
	descriptor, page := c.get("box/machine.json"), c.get("box/capabilities.md")
	testkit.WriteFile(t, box.local("self/capabilities.md"), "The truth.")
	box.enter(c.laptop.admin().invite("box"))
	c.laptop.sync()

	c.publishAs("box", descriptor, page)
	mentions(t, strings.Join(c.desktop.sync().Status.Warnings, "\n"), "older than its join")
	equal(t, "the old page was taken", exists(c.desktop.local("fleet/box/capabilities.md")), false)
	box.sync()
	holds(t, "warnings", c.desktop.sync().Status.Warnings)
	equal(t, "its page", testkit.ReadFile(t, c.desktop.local("fleet/box/capabilities.md")), "The truth.")
}

func TestALetterThatNamesAWithheldEntrySaysSo(t *testing.T) {
	t.Parallel()
	const warning = "laptop knows of a change to the roster that has not arrived here"
	c := newCrew(t)
	c.laptop.admin().admit("stolen", asOps)
	c.desktop.sync()
	file, descriptor := c.get("laptop/roster.jsonl"), c.get("laptop/machine.json")
	c.laptop.admin().revoke("stolen")
	sent := c.laptop.send("desktop", "After the revocation")
	c.put("laptop/roster.jsonl", file)
	c.publishAs("laptop", descriptor, c.get("laptop/capabilities.md"))

	c.desktop.sync()
	c.desktop.listing().hasRevoked()
	mentions(t, c.desktop.read(sent.ID).Warning, warning)
	mentions(t, c.desktop.warnings(), warning)

	syncEach(c.laptop, c.desktop)
	c.desktop.listing().hasRevoked("stolen")
	equal(t, "its warning now", c.desktop.read(sent.ID).Warning, "")
	equal(t, "warnings now", c.desktop.warnings(), "")
}

func TestAnAdminThatHasLeftCannotChangeWhatItDid(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	sold, stolen := c.laptop.admin().admit("sold", asAdmin), c.laptop.admin().admit("stolen", asOps)
	early := sold.forger(sold)
	sold.admin().revoke("stolen")
	backup := sold.clone()
	_, err := sold.Roster.Leave(t.Context())
	testkit.Must(t, err)
	syncEach(c.laptop, c.desktop)
	c.desktop.listing().hasRevoked("sold", "stolen")

	box, late := c.join("box"), c.laptop.forger(backup)
	late.seat(box)
	late.revoke(backup)
	c.keepsOut(box, late.lines, "laptop!", "desktop")

	early.revoke(backup) // A second leave, which names none of its acts.
	c.keepsOut(stolen, early.lines, "laptop!", "desktop")
}

func TestRevokingAnAdminThatHasLeftKeepsWhatItDidBeforeAndNoMore(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	sold := c.laptop.admin().admit("sold", asAdmin)
	sold.admin().admit("honest")
	backup, box := sold.clone(), c.join("box")
	early := sold.forger(backup)
	early.After = []string{c.fleetID}
	_, err := sold.Roster.Leave(t.Context())
	testkit.Must(t, err)
	syncEach(c.laptop, c.desktop)
	early.seat(box)
	early.write(roster.Entry{Act: roster.Revoke, Machine: "sold", Key: backup.signingKey().Fingerprint(), Keep: []roster.ID{}})
	c.offer(box, early.lines...)
	c.obeys(box, false)
	c.laptop.sync()
	equal(t, "honest is a member after the second leave", strings.Contains(fmt.Sprint(c.laptop.listing().Members), "honest"), false)

	c.laptop.admin().revoke("sold")
	mentions(t, fmt.Sprint(c.laptop.listing().Members), "honest")
	c.obeys(box, false)
}
