package cmd_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

// teamScript prints the file "says", and sends back its input with the machine's name. It fails if there is a file "fail".
const teamScript = `echo "$FLEET_JOB" >> "$HOME/runs"
cat "$HOME/says"
while [ -e "$HOME/hold" ]; do sleep 0.1; done
for file in "$FLEET_IN"/*; do [ ! -e "$file" ] || echo "$(cat "$file") on $NAME" > "$FLEET_OUT/report"; done
[ ! -e "$HOME/fail" ]`

// team is a laptop with the file "input", and machines that have granted it the action "test".
type team struct {
	t           *testing.T
	remote      *loopback.Remote
	laptop      *machine
	fingerprint string
	members     []*machine
}

func newTeam(t *testing.T, remote *loopback.Remote, names ...string) *team {
	t.Helper()
	testkit.Need(t, "sh")
	g := &team{t: t, remote: remote, laptop: join(t, remote, "laptop")}
	g.fingerprint = document[fleet.Identity](g.laptop.fleet("id", "--json").exits(0)).Fingerprint
	g.laptop.put("input", "1.0")
	for _, name := range names {
		g.enlist(newMachine(t, name), "action:test")
	}
	return g
}

// enlist sets a machine up with the action, and gives the laptop that grant.
func (g *team) enlist(m *machine, grant string) *machine {
	g.t.Helper()
	m.put("says", "ok\n")
	m.put("actions.yaml", fmt.Sprintf("version: 1\nactions:\n  test:\n    command: [sh, -c, %q]\n    env: {NAME: %s}\n  other: {command: [sh]}\n", teamScript, m.name))
	m.env = append(m.env, "ACTIONS_FILE="+filepath.Join(m.home, "actions.yaml"))
	m.init(g.remote)
	m.fleet("trust", "add", "laptop", "--fingerprint", g.fingerprint, "--allow", grant).exits(0)
	g.members = append(g.members, m)
	return m
}

// collect lets those machines work, and gives the group as the laptop then knows it.
func (g *team) collect(group fleet.Job, machines ...*machine) fleet.Job {
	g.t.Helper()
	for _, m := range machines {
		m.work()
	}
	g.laptop.sync()
	return g.laptop.jobNow(group)
}

// parcelUploads counts those of the laptop since the last call.
func (g *team) parcelUploads() int {
	return len(slices.DeleteFunc(g.remote.Requests(), func(request string) bool {
		return !strings.HasPrefix(request, "PUT ") || !strings.Contains(request, "/laptop/parcels/")
	}))
}

// wantReports saves a group's files, which must be one from each of these machines.
func (g *team) wantReports(group fleet.Job, machines ...*machine) {
	g.t.Helper()
	saved := document[fleet.Job](g.laptop.fleet("job", group.ID, "--save", group.ID, "--json").exits(0, exitError)).Saved
	folders, err := os.ReadDir(filepath.Join(g.laptop.home, group.ID))
	testkit.Must(g.t, err)
	testkit.DeepEqual(g.t, []int{len(saved), len(folders)}, []int{len(machines), len(machines)})
	for _, m := range machines {
		testkit.Equal(g.t, g.laptop.get(group.ID+"/"+m.name+"/report"), "1.0 on "+m.name+"\n")
	}
}

func (g *team) wantNoSnapshot() {
	g.t.Helper()
	snapshots, err := os.ReadDir(g.laptop.local("outbox", "parcels"))
	testkit.Must(g.t, err)
	testkit.Equal(g.t, len(snapshots), 0)
}

// teamRows gives the lines of a group's table, with one space between their fields.
func teamRows(printed string) (rows []string) {
	_, table, _ := strings.Cut("\n"+printed, "\nMACHINE ")
	table, _, _ = strings.Cut(table, "\n\n")
	for _, line := range strings.Split(table, "\n")[1:] {
		rows = append(rows, strings.Join(strings.Fields(line), " "))
	}
	return rows
}

func TestAGroupOfTwentyGivesTheRightTable(t *testing.T) {
	t.Parallel()
	g := newTeam(t, loopback.S3(t))
	for i := 1; i < 20; i++ {
		g.enlist(newMachine(t, fmt.Sprintf("ci-%02d", i)), "action:test")
	}
	asleep, failing, ungranted := g.members[:4], g.members[18], g.enlist(newMachine(t, "ci-20"), "action:other")
	failing.put("says", "1 test failed\n")
	failing.put("fail", "")
	for _, m := range asleep {
		g.putToSleep(m)
	}

	group := g.laptop.job(0, "run", "test", "--to", "ci-0*", "--to", "ci-1*,ci-20", "--attach", "input")
	testkit.DeepEqual(t, group.Counts, map[fleet.JobState]int{fleet.JobPending: 20})
	group = g.collect(group, g.members[4:]...)
	wire := document[struct {
		ID, State string
		Counts    map[string]int
		Jobs      []struct {
			ID, Machine string
			WaitingFor  string `json:"waiting_for"`
		}
	}](g.laptop.fleet("job", group.ID, "--json").exits(0))
	testkit.DeepEqual(t, []string{wire.ID, wire.State}, []string{group.ID, "pending"})
	testkit.DeepEqual(t, wire.Counts, map[string]int{"succeeded": 14, "failed": 1, "refused": 1, "pending": 4})

	shown := g.laptop.fleet("job", group.ID).exits(0)
	rows := teamRows(shown.stdout.String())
	testkit.DeepEqual(t, []int{len(rows), len(wire.Jobs)}, []int{20, 20})
	for i, m := range g.members {
		want, waitsFor := `succeeded ID \w+ 1$`, ""
		switch {
		case slices.Contains(asleep, m):
			want, waitsFor = `pending ID Asleep or offline\.`, "asleep"
		case m == failing:
			want = `failed ID \w+ 2 .*1`
		case m == ungranted:
			want = `refused ID .*action:test`
		}
		testkit.DeepEqual(t, []string{wire.Jobs[i].Machine, wire.Jobs[i].WaitingFor}, []string{m.name, waitsFor})
		if !regexp.MustCompile("^" + m.name + " " + strings.Replace(want, "ID", wire.Jobs[i].ID, 1)).MatchString(rows[i]) {
			t.Errorf("the row of %s is %q, want %s", m.name, rows[i], want)
		}
	}
	shown.says("Output 1, of ci-05, ci-06,", "ci-16 and 2 more:\n  | ok\n\n", "Output 2, of ci-19:\n  | 1 test failed\n", "14 succeeded, 1 failed, 1 refused, 4 pending.")
	testkit.Equal(t, strings.Count(shown.stdout.String(), "| ok"), 1)
	testkit.Equal(t, g.laptop.status().PendingCount, 1)
	g.wantReports(group, g.members[4:19]...)

	wantJob(t, g.collect(group, asleep...), fleet.JobFailed, fault.Failed, "2 of its 20 jobs", "ci-19, ci-20")
	g.laptop.fleet("job", group.ID).exits(exitError).says("18 succeeded, 1 failed, 1 refused.")
	g.laptop.fleet("jobs").exits(0).says("Jobs: 1.", "laptop -> ci-0*,ci-1*,ci-20", "18 succeeded")
	g.wantReports(group, g.members[:19]...)
	testkit.Equal(t, g.parcelUploads(), 1)
}

// putToSleep dates a machine's last cycle a day back.
func (g *team) putToSleep(m *machine) {
	g.t.Helper()
	pulses, _ := filepath.Glob(shared(g.remote, ".pulse", m.name+".*"))
	testkit.Equal(g.t, len(pulses), 1)
	yesterday := time.Now().Add(-24 * time.Hour)
	testkit.Must(g.t, os.Chtimes(pulses[0], yesterday, yesterday))
}

func TestTheFlagsOfAGroup(t *testing.T) {
	t.Parallel()
	g := newTeam(t, loopback.S3(t), "web-1", "web-2")
	join(t, g.remote, "web-idle")
	join(t, g.remote, "web-lazy")
	g.remote.Requests()
	for says, to := range map[string][]string{
		"--to is empty": {"web-1", ""}, "has an empty name": {"web-1", " "}, "matches no machine": {"db-*"},
		"matches only this machine": {"lap*"}, "laptop is this machine": {"web-1", "laptop"}, `"\x1b[2J*" is not a pattern`: {"\x1b[2J*"},
	} {
		args := []string{"run", "test"}
		for _, value := range to {
			args = append(args, "--to", value)
		}
		g.laptop.fleet(args...).exits(exitError).says(says)
	}

	dry := []string{"run", "test", "--to", "all", "--attach", "input", "--wait", "1h", "--dry-run"}
	preview := document[struct {
		Machines []string
		LeftOut  []struct{ Machine, Reason string } `json:"left_out"`
	}](g.laptop.fleet(append(dry, "--json")...).exits(0))
	testkit.DeepEqual(t, preview.Machines, []string{"web-1", "web-2"})
	testkit.Equal(t, len(preview.LeftOut), 3)
	g.laptop.fleet(dry...).exits(0).says("  web-1\n  web-2\n", "Left out laptop: It is this machine.", `Left out web-idle, web-lazy: web-idle has no action "test"`, "Nothing was sent.")
	g.laptop.fleet("run", "test", "--to", "web-1", "--dry-run", "--json").exits(0).says(`"left_out": []`)
	if writes := slices.DeleteFunc(g.remote.Requests(), func(r string) bool { return strings.HasPrefix(r, "GET ") || strings.HasPrefix(r, "HEAD ") }); len(writes) > 0 {
		t.Fatalf("it wrote: %q", writes)
	}
	g.laptop.fleet("jobs").exits(0).says("Jobs: 0.")

	testkit.Equal(t, g.laptop.job(0, "run", "test", "--to", "web-1", "--to", "web-1").Machine, "web-1")
	g.laptop.fleet("run", "test", "--to", "web-1", "--to", "web-idle").exits(0).says("Left out web-idle: ", "It cannot succeed")
	g.laptop.fleet("run", "test", "--to", "web-?", "--wait", "1ms").exits(exitError).says("2 pending", "The wait ended before")
	group := g.laptop.job(0, "run", "test", "--to", "web-1,web-2,web-idle,web-lazy")
	g.laptop.fleet("cancel", group.ID).exits(0).says("for web-1,web-2,web-idle and 1 more: pending", "A cancel is on its way")
	wantJob(t, g.collect(group, g.members...), fleet.JobCancelled, fault.Cancelled)
}

func TestAGroupSurvivesAKillOfItsSend(t *testing.T) {
	t.Parallel()
	for name, where := range map[string]string{"in the attachment": "/laptop/parcels/", "among the letters": "/web-2/inbox/"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newTeam(t, loopback.S3(t), "web-1", "web-2")
			reached, killed := make(chan struct{}), make(chan struct{})
			reach := sync.OnceFunc(func() { close(reached) })
			g.remote.Intercept(func(req *http.Request, _ func() int) int {
				if req.Method != http.MethodPut || !strings.Contains(req.URL.Path, where) {
					return 0
				}
				reach()
				<-killed
				return http.StatusInternalServerError
			})
			send := g.laptop.start("run", "test", "--to", "web-*", "--attach", "input")
			testkit.Receive(t, reached)
			testkit.Must(t, send.cmd.Process.Kill())
			testkit.Equal(t, send.wait().wasKilled(), true)
			close(killed)
			g.remote.Intercept(nil)

			g.laptop.put("input", "changed since")
			g.laptop.sync()
			listed := document[fleet.JobList](g.laptop.fleet("jobs", "--json").exits(0)).Jobs
			testkit.Equal(t, len(listed), 1)
			group := g.collect(fleet.Job{Summary: listed[0]}, g.members...)
			wantJob(t, group, fleet.JobSucceeded, "")
			g.wantReports(group, g.members...)
			for i, m := range g.members {
				testkit.Equal(t, m.runsOf(group.Jobs[i]), 1)
			}
			g.wantNoSnapshot()
		})
	}
}

func TestAGroupWithTheFirstRelease(t *testing.T) {
	t.Parallel()
	g := newTeam(t, loopback.Local(t))
	old, off := newMachine(t, "a-old"), newMachine(t, "c-off")
	old.bin, off.env = buildFirstRelease(t), append(off.env, "SEAL=off")
	for _, m := range []*machine{old, newMachine(t, "b-new"), off, newMachine(t, "d-new")} {
		g.enlist(m, "action:test").sync()
	}
	for to, want := range map[string]struct {
		plain   string
		members []*machine
		sealed  []bool
	}{
		"b-new,a-old,d-new": {"a-old,", []*machine{g.members[1], old, g.members[3]}, []bool{true, false, true}},
		"?-*":               {"a-old, c-off,", g.members, []bool{false, false, false, false}},
	} {
		group := g.laptop.job(0, "run", "test", "--to", to, "--attach", "input")
		warned := strings.Join(group.Warnings, " ")
		if *group.Sealed || !strings.Contains(warned, "not sealed for "+want.plain) || !strings.Contains(warned, "once more for each of a-old.") {
			t.Errorf("for %s, sealed is %t and the warnings are: %s", to, *group.Sealed, warned)
		}
		group = g.collect(group, want.members...)
		wantJob(t, group, fleet.JobSucceeded, "")
		for i, job := range group.Jobs {
			testkit.Equal(t, fmt.Sprint(job.Machine, " ", *job.Sealed), fmt.Sprint(want.members[i].name, " ", want.sealed[i]))
		}
		g.wantReports(group, want.members...)
	}
	g.wantNoSnapshot()

	group := g.laptop.job(0, "run", "test", "--to", "a-old,b-new")
	g.laptop.fleet("cancel", group.ID).exits(0)
	testkit.Equal(t, g.collect(group, g.members[:2]...).Tally(), "2 cancelled")
}
