package fleet_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestAGroupsParcelsLastUntilItsLastJobEnds(t *testing.T) {
	t.Parallel()
	g := newTeam(s3Rig(t), "web-1", "web-2", "web-3")
	var group fleet.Job
	requests := g.requestsOf(func() { group = g.ask("web-*", onDesk(t, "input", privateWord)...) })
	equal(t, "uploads of the attachment", requests.count("PUT", "/parcels/"), 1)
	equal(t, "sealed", *group.Sealed, true)
	holds(t, "warnings", group.Warnings)

	teamStates(t, g.collect(group.ID, g.members[0]), "pending: web-1 succeeded, web-2 pending, web-3 pending")
	g.gotBack(group.ID, privateWord, "web-1")
	holds(t, "snapshots", g.snapshots(), group.ID)

	testkit.Must(t, os.Remove(g.parcels()[0]))
	equal(t, "uploads after it was deleted", g.requestsOf(func() { g.laptop.sync() }).count("PUT", "/parcels/"), 1)
	succeeded(t, g.collect(group.ID, g.members[1:]...))
	g.gotBack(group.ID, privateWord, "web-1", "web-2", "web-3")
	holds(t, "snapshots", g.snapshots())
	holds(t, "locks", entriesOf(t, g.laptop.local("state/sending")))
	keptPrivate(g.rig)
}

func TestAGroupIsSentOfflineWithTheFilesAsTheyWere(t *testing.T) {
	t.Parallel()
	g := newTeam(s3Rig(t), "web-1", "web-2", "web-3")
	input := onDesk(t, "input", "before")
	var group fleet.Job
	duringOutage(g.laptop, func() {
		group = g.ask("web-*", input...)
		teamStates(t, group, "queued: web-1 queued, web-2 queued, web-3 queued")
		mentions(t, group.Note, "is queued")
		g.laptop.cancel(group.Jobs[0].ID)
	})
	testkit.WriteFile(t, input[0], "after")
	equal(t, "uploads of the attachment", g.requestsOf(func() { g.laptop.sync() }).count("PUT", "/parcels/"), 1)
	teamStates(t, g.collect(group.ID, g.members...), "cancelled: web-1 cancelled, web-2 succeeded, web-3 succeeded")
	g.gotBack(group.ID, "before", "web-2", "web-3")
	holds(t, "snapshots", g.snapshots())
}

func TestAGroupsParcelsOutliveTheMailIndex(t *testing.T) {
	t.Parallel()
	g := newTeam(s3Rig(t), "web-1", "web-2")
	var id string
	duringOutage(g.laptop, func() { id = g.ask("web-*", onDesk(t, "input", privateWord)...).ID })
	loseLocal(g.laptop, "state/mail.json")
	syncEach(g.laptop, g.laptop)
	equal(t, "parcels", len(g.parcels()), 1)
	succeeded(t, g.collect(id, g.members...))
	g.gotBack(id, privateWord, "web-1", "web-2")
	keptPrivate(g.rig)
}

func TestAGroupSaysWhatGoesPlain(t *testing.T) {
	t.Parallel()
	g := newTeam(localRig(t), "web-1", "web-3")
	g.enlist(joinUnsealed(g.rig, "web-2"))
	input := onDesk(t, "input", privateWord)
	dry, err := g.try(fleet.Dispatch{To: "web-*", DryRun: true}, input...)
	testkit.Must(t, err)
	mentions(t, strings.Join(dry.Preview.Warnings, " "), "would not be sealed for web-2,")

	bare := g.ask("web-*")
	mentions(t, strings.Join(bare.Warnings, " "), "not sealed for web-2,")
	testkit.DeepEqual(t, []bool{*bare.Sealed, *bare.Jobs[0].Sealed, *bare.Jobs[1].Sealed}, []bool{false, true, false})

	group := g.ask("web-*", input...)
	mentions(t, strings.Join(group.Warnings, " "), "not sealed for web-2,", "its attachments")
	equal(t, "parcels", len(g.parcels()), 1)
	for _, job := range succeeded(t, g.collect(group.ID, g.members...)).Jobs {
		equal(t, "the job on "+job.Machine+" is reported as sealed", *job.Sealed, false)
	}
	g.gotBack(group.ID, privateWord, "web-1", "web-2", "web-3")
}

func TestAGroupLeavesOutWhatCannotBeSealedIfThatIsRequired(t *testing.T) {
	t.Parallel()
	g := newTeam(localRig(t), "web-1")
	g.enlist(joinUnsealed(g.rig, "web-2"))
	publishSeal(g.laptop, "require")
	_, err := g.try(fleet.Dispatch{To: "web-2", DryRun: true})
	refused(t, err, fault.Refused, "SEAL is require")

	group := g.ask("web-*", onDesk(t, "input", privateWord)...)
	holds(t, "left out", teamLeftOut(group.LeftOut), "web-2")
	mentions(t, group.LeftOut[0].Reason, "SEAL is require")
	teamStates(t, g.collect(group.ID, g.members...), "succeeded: web-1 succeeded")
	keptPrivate(g.rig)
}

func TestAGroupThatWasSealedStaysSoWhenAMachineTurnsSealingOff(t *testing.T) {
	t.Parallel()
	g := newTeam(s3Rig(t), "web-1", "web-2")
	var group fleet.Job
	duringOutage(g.laptop, func() { group = g.ask("web-*", onDesk(t, "input", privateWord)...) })
	equal(t, "sealed", *group.Sealed, true)
	publishSeal(g.members[1], "off")
	g.laptop.sync()
	succeeded(t, g.collect(group.ID, g.members...))
	keptPrivate(g.rig)
}

func TestSavingAGroupGoesOnPastAFileThatIsInTheWay(t *testing.T) {
	t.Parallel()
	g := newTeam(localRig(t), "web-1", "web-2")
	id, dir := g.ask("web-*", onDesk(t, "input", "text")...).ID, t.TempDir()
	succeeded(t, g.collect(id, g.members...))
	own := filepath.Join(dir, "web-1", "input")
	testkit.WriteFile(t, own, "my own")
	saved, err := g.laptop.Jobs.Save(t.Context(), id, dir)
	refused(t, err, fault.Exists, "web-1: ")
	equal(t, "saved", len(saved), 1)
	equal(t, "the file in the way", testkit.ReadFile(t, own), "my own")
	equal(t, "the other", testkit.ReadFile(t, filepath.Join(dir, "web-2", "input")), "text")
}
