package fleet_test

import (
	"os"
	"testing"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func withoutTeamFeatures(m *descriptors.Machine) { m.Features = nil }

func TestAGroupOpenTo200SleepersCostsAtMost24Requests(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		files   []string
		uploads int
	}{
		"bare":               {},
		"with an attachment": {files: []string{"input", "text"}, uploads: 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g, d := newTeamAsleep(s3Rig(t), 200, nil)
			for _, name := range d.names {
				d.pulse(name) // They have all run since the laptop's last cycle.
			}
			id := g.ask("sleeper-*", onDesk(t, test.files...)...).ID
			equal(t, "parcels", len(g.parcels()), test.uploads)
			for range d.round() + 1 {
				g.laptop.cost("a cycle", maxFollowUpCost, func() { g.laptop.sync() })
			}
			equal(t, "pending", g.laptop.job(id).Counts[fleet.JobPending], 200)
		})
	}
}

func TestAGroupOpenToOlderSleepersCostsNoLookAtEachOnesParcels(t *testing.T) {
	t.Parallel()
	g, d := newTeamAsleep(s3Rig(t), 3*looksInTurn, withoutTeamFeatures)
	g.ask("sleeper-*", onDesk(t, "input", "text")...)
	equal(t, "parcels", len(g.parcels()), len(d.names))
	g.laptop.cost("a cycle", maxFollowUpCost, func() { g.laptop.sync() })

	for _, path := range g.parcels() {
		testkit.Must(t, os.Remove(path))
	}
	testkit.EventuallyEqual(t, len(d.names), func() int {
		g.laptop.sync()
		return len(g.parcels())
	})
}

func TestALargeGroupThatNeverLeavesEnds(t *testing.T) {
	t.Parallel()
	const overWhatTheIndexKeeps = 110
	g, _ := newTeamAsleep(localRig(t), overWhatTheIndexKeeps, nil)
	var id string
	duringOutage(g.laptop, func() { id = g.ask("sleeper-*", onDesk(t, "input", "text")...).ID })
	loseLocal(g.laptop, "outbox/parcels")
	syncEach(g.laptop, g.laptop)
	equal(t, "its tally", g.laptop.job(id).Tally(), "110 failed")
}
