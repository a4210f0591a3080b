package fleet_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// teamScript sends back the files that it was given. It lasts while the file "hold" is there, and fails if "fail" is.
const teamScript = `echo "$FLEET_JOB" >> "$DIR/runs"
while [ -e "$DIR/hold" ]; do sleep 0.05; done
cp -R "$FLEET_IN"/. "$FLEET_OUT"
[ ! -e "$DIR/fail" ]`

// team is a laptop, and machines that have granted it the action "work".
type team struct {
	*rig
	laptop  *machine
	members []*machine
}

func newTeam(r *rig, names ...string) *team {
	r.t.Helper()
	testkit.Need(r.t, "sh")
	g := &team{rig: r, laptop: r.join("laptop")}
	for _, name := range names {
		g.enlist(r.join(name))
	}
	g.laptop.sync()
	return g
}

func (g *team) enlist(m *machine) {
	g.t.Helper()
	offerTeamWork(m)
	m.trust(g.laptop, "action:work")
	g.members = append(g.members, m)
}

// offerTeamWork publishes the action, and grants it to nobody.
func offerTeamWork(m *machine) {
	m.t.Helper()
	actions := besideSettings(m, "actions.yaml")
	testkit.WriteFile(m.t, actions, fmt.Sprintf("version: 1\nactions:\n  work:\n    command: [sh, -c, %q]\n    env: {DIR: %q}\n", teamScript, filepath.Dir(actions)))
	m.configure("ACTIONS_FILE='" + actions + "'")
	m.sync()
}

func (g *team) try(d fleet.Dispatch, attach ...string) (fleet.Job, error) {
	return g.laptop.Actions.Run(g.t.Context(), fleet.ActionRequest{Dispatch: d, Action: "work", Attach: attach})
}

func (g *team) ask(to string, attach ...string) fleet.Job {
	g.t.Helper()
	job, err := g.try(fleet.Dispatch{To: to}, attach...)
	testkit.Must(g.t, err)
	return job
}

// collect lets those machines work, and gives the group as the laptop then knows it.
func (g *team) collect(id string, machines ...*machine) fleet.Job {
	g.t.Helper()
	for _, m := range machines {
		m.work()
	}
	g.laptop.sync()
	return g.laptop.job(id)
}

// sentNothing checks that the laptop has no job, no letter and no copy of an attachment.
func (g *team) sentNothing() {
	g.t.Helper()
	list, err := g.laptop.Jobs.List(fleet.Page{})
	testkit.Must(g.t, err)
	equal(g.t, "jobs", list.Total, 0)
	equal(g.t, "letters", len(g.laptop.status().OutstandingSends), 0)
	holds(g.t, "snapshots", g.snapshots())
}

func (g *team) snapshots() []string { return entriesOf(g.t, g.laptop.local("outbox/parcels")) }

// parcels has the paths of the laptop's attachments on the server's disk.
func (g *team) parcels() []string {
	paths, err := filepath.Glob(g.onDisk("laptop/parcels/*/*"))
	testkit.Must(g.t, err)
	return paths
}

// gotBack checks that each of those machines has returned the file "input" with that text.
func (g *team) gotBack(id, text string, machines ...string) {
	g.t.Helper()
	dir := g.t.TempDir()
	saved, err := g.laptop.Jobs.Save(g.t.Context(), id, dir)
	testkit.Must(g.t, err)
	equal(g.t, "saved files", len(saved), len(machines))
	holds(g.t, "folders", entriesOf(g.t, dir), machines...)
	for _, name := range machines {
		equal(g.t, "the file from "+name, testkit.ReadFile(g.t, filepath.Join(dir, name, "input")), text)
	}
}

// holdTeamWork makes the action last on a machine until release is called, or the test ends.
func holdTeamWork(m *machine) (release func()) {
	testkit.WriteFile(m.t, besideSettings(m, "hold"), "")
	release = func() { _ = os.Remove(besideSettings(m, "hold")) } // It may be gone.
	m.t.Cleanup(func() {
		release()
		m.Close()
	})
	return release
}

func teamRuns(m *machine) int {
	runs, _ := os.ReadFile(besideSettings(m, "runs")) // There may have been none.
	return strings.Count(string(runs), "\n")
}

// teamStates checks a group's state, and then each machine with its job's, in order.
func teamStates(t *testing.T, group fleet.Job, want string) {
	t.Helper()
	var jobs []string
	for _, job := range group.Jobs {
		jobs = append(jobs, job.Machine+" "+string(job.State))
	}
	equal(t, "the group", string(group.State)+": "+strings.Join(jobs, ", "), want)
}

func teamLeftOut(leftOut []fleet.LeftOut) (machines []string) {
	for _, l := range leftOut {
		machines = append(machines, l.Machine)
	}
	return machines
}

// newTeamAsleep is a laptop that knows machines which have the action, and never run.
func newTeamAsleep(r *rig, machines int, change func(*descriptors.Machine)) (*team, *dormitory) {
	r.t.Helper()
	g, d := &team{rig: r, laptop: r.join("laptop")}, newDormitory(r, machines)
	for _, name := range d.names {
		republishForTeam(d, name, change)
	}
	d.introduce(g.laptop)
	return g, d
}

func republishForTeam(d *dormitory, name string, change func(*descriptors.Machine)) {
	d.t.Helper()
	descriptor := descriptors.Machine{
		Name: name, Key: d.key.Public(), SealingKey: d.sealingKey, Published: d.now, Actions: []descriptors.Action{{Name: "work"}}, Features: descriptors.Features(),
		CapabilitiesSHA256: mailbox.Digest([]byte("page")), InventorySHA256: mailbox.Digest([]byte("page")),
	}
	if change != nil {
		change(&descriptor)
	}
	signed, err := descriptor.Sign(func(message []byte) ([]byte, error) { return d.key.Sign(signing.Descriptors, message) })
	testkit.Must(d.t, err)
	for _, pulse := range d.matching(".pulse/" + name + ".*") {
		testkit.Must(d.t, os.Remove(pulse))
	}
	d.write(name+"/machine.json", string(signed))
	d.pulse(name)
}
