package fleet_test

import (
	"context"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestAGrantOfEveryActionGivesNothingElse(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	named, tagged := c.laptop.admin().admit("named"), c.laptop.admin().admit("tagged")
	c.laptop.admin().retag("tagged", "+lab")
	c.desktop.allow("named", "action:*")
	c.desktop.allow("tag:lab", "action:*")
	known, err := c.desktop.Peers.View()
	testkit.Must(t, err)
	for _, m := range []*machine{named, tagged} {
		c.obeys(m, true)
		for _, grant := range []string{"inspect", "deploy"} {
			refused(t, known.CheckGrant(m.name, m.id().Fingerprint, grant), fault.NoGrant)
		}
	}
	for _, grant := range []string{"*", "action:w*", "deploy:*", "action:"} {
		_, err := c.desktop.Peers.TrustAdd(t.Context(), "named", "", []string{grant})
		refused(t, err, fault.BadInput, "not a grant")
	}

	_, err = c.desktop.Peers.TrustRemove(t.Context(), "named", []string{"action:work"})
	refused(t, err, fault.NotFound)
	_, err = c.desktop.Peers.TrustRemove(t.Context(), "named", []string{"action:*"})
	testkit.Must(t, err)
	c.obeys(named, false)
}

func TestAGrantToATagSaysWhomItTrusts(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	mentions(t, noticesOf(t, func(ctx context.Context) error {
		_, err := c.desktop.Peers.TrustAdd(ctx, "tag:lab", "", []string{"inspect"})
		return err
	}), "trusts every admin", "open invite")
	list, err := c.desktop.Peers.TrustList()
	testkit.Must(t, err)
	equal(t, "tags with grants", len(list.Tags), 2)
	_, err = c.desktop.Peers.TrustAdd(t.Context(), "tag:lab", c.laptop.id().Fingerprint, []string{"inspect"})
	refused(t, err, fault.BadInput, "no fingerprint")
}

func TestAGrantByTagEndsAndNoBackupBringsItBack(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*crew) error{
		"its grant is removed": func(c *crew) error {
			_, err := c.desktop.Peers.TrustRemove(c.t.Context(), "tag:ops", []string{"action:work"})
			return err
		},
		"all its grants are removed": func(c *crew) error {
			_, err := c.desktop.Peers.TrustRemove(c.t.Context(), "tag:ops", nil)
			return err
		},
		"the machine is retired": func(c *crew) error {
			_, err := c.desktop.Peers.Retire(c.t.Context(), "box")
			return err
		},
		"the tag is removed": func(c *crew) error {
			_, err := c.laptop.Roster.Tag(c.t.Context(), fleet.TagRequest{Machines: []string{"box"}, Remove: []string{"ops"}})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCrew(t)
			box := c.laptop.admin().admit("box", asOps)
			c.obeys(box, true)
			restore := c.desktop.backUp()
			testkit.Must(t, end(c))
			c.obeys(box, false)

			restore()
			box.askDesktop()
			c.desktop.work()
			c.desktop.isPaused()
			equal(t, "runs", c.runs(), 1)
		})
	}
}

func TestRemovingAMachinesGrantsSaysWhatItStillHoldsByTag(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	box := c.laptop.admin().admit("box", asOps)
	c.desktop.sync()
	mentions(t, noticesOf(t, func(ctx context.Context) error {
		_, err := c.desktop.Peers.TrustRemove(ctx, "box", nil)
		return err
	}), "still holds action:work by its tags", "fleet retire box")
	c.obeys(box, true)
}

func TestATagThatWasRemovedCanBeGivenAgain(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	deputy, box := c.laptop.admin().admit("deputy", asAdmin), c.laptop.admin().admit("box")
	deputy.sync()
	c.Refuse() // So neither knows of the other's change.
	c.laptop.admin().retag("box", "+ops")
	deputy.admin().retag("box", "-ops")
	c.Restore()
	syncEach(c.laptop, deputy)
	c.obeys(box, false)

	c.laptop.admin().retag("b*", "+ops")
	c.obeys(box, true)
	_, err := deputy.Roster.Tag(t.Context(), fleet.TagRequest{Machines: []string{"all"}, Remove: []string{"ops"}})
	refused(t, err, fault.Refused, "laptop is an admin")
	deputy.listing().hasMembers("laptop!", "deputy!", "desktop", "box+ops")
}

func TestARetiredAdminsRevocationsStillArrive(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	stolen := c.laptop.admin().admit("stolen", asOps)
	c.obeys(stolen, true)
	_, err := c.desktop.Peers.Retire(t.Context(), "laptop")
	testkit.Must(t, err)
	c.laptop.admin().revoke("stolen")
	c.obeys(stolen, false)
}

func TestGrantsToTagsDoNotFollowAMachineIntoAnotherFleet(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	rival := c.join("rival")
	for _, name := range []string{"laptop", "desktop"} {
		_, err := rival.Peers.Retire(t.Context(), name)
		testkit.Must(t, err)
	}
	box := rival.admin().admit("box", asOps)
	_, err := c.desktop.Roster.Leave(t.Context())
	testkit.Must(t, err)
	_, err = rival.Peers.Unretire("desktop")
	testkit.Must(t, err)
	c.desktop.enter(rival.admin().invite("desktop"))
	rival.sync()
	c.obeys(box, false)
	c.desktop.listing().hasMembers("rival!", "box+ops", "desktop")
}

func TestRemovingATagStopsAJobThatIsAlreadyPending(t *testing.T) {
	t.Parallel()
	w, _ := longJob(localRig(t))
	c := foundCrew(w)
	job := c.laptop.admin().admit("box", asOps).askDesktop()
	c.desktop.sync()
	equal(t, "the job", c.desktop.job(job.ID).State, fleet.JobPending)
	c.laptop.admin().retag("box", "-ops")
	c.desktop.sync()
	testkit.WriteFile(t, c.path("release"), "")
	c.desktop.work()
	ended(t, c.desktop.job(job.ID), fleet.JobRefused, fault.NoGrant)
	equal(t, "runs", c.runs(), 1)
}
