package fleet_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

// found names the machines that fit the words, best first.
func (m *machine) found(words string) string {
	m.t.Helper()
	ranked, err := m.Capabilities(fleet.CapabilitiesQuery{Find: words})
	testkit.Must(m.t, err)
	var names []string
	for _, machine := range ranked.Machines {
		names = append(names, machine.Machine)
	}
	return strings.Join(names, " ")
}

func TestFindingPutsTheBestFitFirstAndThenTheLastSeen(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	for name, page := range map[string]string{"asleep": "A plotter", "awake": "A plotter", "studio": "A plotter\nA laser cutter", "plain": "Nothing"} {
		m := r.join(name)
		testkit.WriteFile(t, m.local("self/capabilities.md"), page)
		m.sync()
	}
	pulses, err := filepath.Glob(r.onDisk(".pulse/asleep.*"))
	testkit.Must(t, err)
	testkit.Must(t, os.Chtimes(pulses[0], time.Time{}, time.Now().Add(-time.Hour)))
	laptop := r.join("laptop")
	r.Refuse()
	equal(t, "machines", laptop.found("who has a laser or plotters?"), "studio awake asleep")
	equal(t, "machines", laptop.found("submarine"), "")
}

func TestARetiredMachineLeavesTheViewAndKeepsItsMail(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, desktop := r.pair()
	old := r.join("old")
	testkit.WriteFile(t, old.local("self/capabilities.md"), "A plotter")
	old.sync()
	from, to := old.send("laptop", "From"), laptop.send("old", "To")
	laptop.sync()
	laptop.trust(old, "deploy")
	equal(t, "found before", laptop.found("plotter"), "old")

	for _, grants := range []string{"deploy", ""} {
		retired, err := laptop.Peers.Retire(t.Context(), "old")
		testkit.Must(t, err)
		equal(t, "grants removed", strings.Join(retired.GrantsRemoved, " "), grants)
	}
	status := laptop.sync().Status
	equal(t, "machines", status.FleetCount, 1)
	holds(t, "retired", status.Retired, "old")
	equal(t, "found", laptop.found("plotter"), "")
	equal(t, "all", laptop.send("all", "Everyone").SentTo, "desktop")
	_, err := laptop.Mail.Send(t.Context(), request("old", "Direct"))
	refused(t, err, fault.Refused, "--undo")

	equal(t, "its letter is verified", laptop.read(from.ID).Verified, true)
	holds(t, "history", topicsOf(laptop.history(fleet.HistoryQuery{Machine: "old"})), "From", "To")
	old.sync()
	holds(t, "its own mail", old.waiting(), to.Filename)
	equal(t, "machines that the desktop sees", desktop.sync().Status.FleetCount, 2)

	_, err = laptop.Peers.Unretire("old")
	testkit.Must(t, err)
	equal(t, "all", laptop.send("all", "Everyone").SentTo, "desktop,old")
	_, err = laptop.Peers.Unretire("old")
	refused(t, err, fault.NotFound)
	_, err = laptop.Peers.Retire(t.Context(), "laptop")
	refused(t, err, fault.BadInput, "this machine")
	_, err = laptop.Peers.Retire(t.Context(), "odl")
	refused(t, err, fault.UnknownMachine, "old")
}
