package fleet_test

import (
	"os"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

// eachRosterDamage runs a test for each way in which the roster's local files can go bad, alone and together.
func eachRosterDamage(t *testing.T, test func(t *testing.T, damage func(*machine))) {
	for _, files := range []string{"roster.json", "members.json", "roster.json and members.json"} {
		for way, damage := range damages() {
			t.Run(files+"/"+way, func(t *testing.T) {
				t.Parallel()
				test(t, func(m *machine) {
					for file := range strings.SplitSeq(files, " and ") {
						damage(t, m.local("state/"+file))
					}
					m.reopen()
				})
			})
		}
	}
}

// isWellAfterDamage deletes the reports that the doctor names, which must be all that it asks for.
func (m *machine) isWellAfterDamage() {
	m.t.Helper()
	for _, f := range ailments(m.doctor().diagnose()) {
		if folder := reportFolder.FindStringSubmatch(f.Fix); folder != nil {
			mentions(m.t, f.Message, "roster.json")
			testkit.Must(m.t, os.RemoveAll(folder[1]))
		}
	}
	syncEach(m, m) // The first may still tell of a cache that was made anew.
	m.doctor().isWell()
}

func TestAMembersDamagedRosterIsFetchedAgain(t *testing.T) {
	t.Parallel()
	eachRosterDamage(t, func(t *testing.T, damage func(*machine)) {
		c := newCrew(t)
		stolen, box := c.laptop.admin().admit("stolen"), c.laptop.admin().admit("box", asOps)
		c.desktop.trust(stolen, "action:work") // This grant needs no roster.
		c.laptop.admin().revoke("stolen")
		c.laptop.admin().outgrowDescriptor()
		c.desktop.sync()
		damage(c.desktop)
		equal(t, "status works", c.desktop.status().Machine, "desktop")

		c.obeys(stolen, false)
		c.obeys(box, true)
		c.desktop.listing().hasMembers("laptop!", "desktop", "box+ops")
		c.desktop.isWellAfterDamage()
	})
}

func TestAnAdminsDamagedRosterIsReadBackFromItsFolder(t *testing.T) {
	t.Parallel()
	eachRosterDamage(t, func(t *testing.T, damage func(*machine)) {
		c := newCrew(t)
		stolen := c.laptop.admin().admit("stolen", asOps)
		c.laptop.admin().revoke("stolen")
		c.laptop.admin().outgrowDescriptor()
		file := c.get("laptop/roster.jsonl")
		damage(c.laptop)

		// It must not found a second roster.
		invited, err := c.laptop.Roster.Invite(t.Context(), fleet.InviteRequest{Machines: []string{"box"}})
		testkit.Must(t, err)
		equal(t, "its fleet", invited.Fleet, c.fleetID)
		equal(t, "its file keeps every entry", strings.HasPrefix(c.get("laptop/roster.jsonl"), file), true)
		c.laptop.listing().hasRevoked("stolen")
		c.obeys(stolen, false)
		c.laptop.isWellAfterDamage()
	})
}

func TestARestoredAdminKeepsItsLaterRevocation(t *testing.T) {
	t.Parallel()
	for name, later := range map[string]func(*machine){"from its descriptor": func(*machine) {}, "from its file": func(m *machine) { m.admin().outgrowDescriptor() }} {
		for what, files := range map[string][]string{"the whole folder": nil, "the roster": {"state/roster.json", "state/members.json"}} {
			t.Run(name+"/"+what, func(t *testing.T) {
				t.Parallel()
				c := newCrew(t)
				stolen := c.laptop.admin().admit("stolen", asOps, asAdmin)
				c.desktop.sync()
				restore := c.laptop.backUp()
				c.laptop.admin().revoke("stolen") // No other machine has learnt of it.
				later(c.laptop)
				restore(files...)
				c.laptop.listing().hasRevoked()

				c.laptop.sync()
				c.laptop.listing().hasRevoked("stolen")
				c.keepsOut(stolen, nil, "laptop!", "desktop")
			})
		}
	}
}

func TestARestoredAdminDoesNotReopenACancelledInvite(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	token := c.laptop.admin().invite("box", asOps)
	restore := c.laptop.backUp()
	c.laptop.admin().revoke("box")
	restore()
	box := c.join("box")
	c.keepsOut(box, c.forcedJoin(token, box, c.laptop.forger(box).Now), "laptop!", "desktop")
}

func TestADamagedRosterThatCannotBeFetchedLetsNoRevokedKeyIn(t *testing.T) {
	t.Parallel()
	for name, hide := range map[string]func(c *crew, earlier map[string]string){
		"the admin's file is gone": func(c *crew, _ map[string]string) { c.remove("laptop/roster.jsonl") },
		"the admin's folder is rolled back": func(c *crew, earlier map[string]string) {
			c.put("laptop/roster.jsonl", earlier["roster.jsonl"])
			c.publishAs("laptop", earlier["machine.json"], c.get("laptop/capabilities.md"))
		},
	} {
		for _, files := range []string{"roster.json", "roster.json and members.json"} {
			t.Run(name+"/"+files, func(t *testing.T) {
				t.Parallel()
				c := newCrew(t)
				stolen := c.laptop.admin().admit("stolen")
				c.desktop.trust(stolen, "action:work")
				earlier := map[string]string{"roster.jsonl": c.get("laptop/roster.jsonl"), "machine.json": c.get("laptop/machine.json")}
				c.laptop.admin().revoke("stolen")
				c.laptop.admin().outgrowDescriptor()
				c.desktop.sync()
				hide(c, earlier)
				for file := range strings.SplitSeq(files, " and ") {
					zero(t, c.desktop.local("state/"+file))
				}
				c.desktop.reopen()
				for range 2 {
					c.obeys(stolen, false)
				}

				c.laptop.sync()
				c.obeys(c.laptop, true)
				c.desktop.listing().hasRevoked("stolen")
			})
		}
	}
}

func TestABackupFromBeforeARevocationDoesNotUndoIt(t *testing.T) {
	t.Parallel()
	for name, files := range map[string][]string{
		"the whole folder": nil, "the roster": {"state/roster.json", "state/members.json"},
		"its entries": {"state/roster.json"}, "what they come to": {"state/members.json"},
	} {
		for way, withheld := range map[string]bool{"published": false, "withheld": true} {
			t.Run(name+"/"+way, func(t *testing.T) {
				t.Parallel()
				c := newCrew(t)
				stolen := c.laptop.admin().admit("stolen", asOps)
				c.desktop.allow("stolen", "action:work")
				restore := c.desktop.backUp()
				file, descriptor := c.get("laptop/roster.jsonl"), c.get("laptop/machine.json")
				c.laptop.admin().revoke("stolen")
				c.desktop.sync()
				job := stolen.askDesktop()
				if withheld {
					c.put("laptop/roster.jsonl", file)
					c.publishAs("laptop", descriptor, c.get("laptop/capabilities.md"))
				}
				restore(files...)
				c.desktop.work()
				equal(t, "runs", c.runs(), 0)

				syncEach(c.laptop, c.desktop)
				c.desktop.confirm()
				c.keepsOut(stolen, nil, "laptop!", "desktop")
				ended(t, c.desktop.job(job.ID), fleet.JobRefused, fault.NoGrant)
			})
		}
	}
}
