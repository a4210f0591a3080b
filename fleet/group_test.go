package fleet_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestAGroupEndsWhenAllItsJobsHave(t *testing.T) {
	t.Parallel()
	g := newTeam(localRig(t), "web-1", "web-2")
	group := g.ask("web-2, web-1,web-2")
	teamStates(t, group, "pending: web-2 pending, web-1 pending")
	equal(t, "its selector", group.To, "web-2,web-1")
	for _, job := range group.Jobs {
		equal(t, "the group of a job", g.laptop.job(job.ID).Group, group.ID)
	}

	group = g.collect(group.ID[:8], g.members[0])
	teamStates(t, group, "pending: web-2 pending, web-1 succeeded")
	equal(t, "it has ended", group.Ended != nil, false)
	group = g.collect(group.ID, g.members[1])
	teamStates(t, group, "succeeded: web-2 succeeded, web-1 succeeded")
	equal(t, "its tally", group.Tally(), "2 succeeded")
	equal(t, "the signal is raised", g.laptop.status().SignalRaised, false)

	list, err := g.laptop.Jobs.List(fleet.Page{})
	testkit.Must(t, err)
	equal(t, "jobs listed", list.Total, 1)
	equal(t, "the one listed", list.Jobs[0].ID, group.ID)
	mentions(t, g.laptop.cancel(group.ID).Note, "already ended")
	teamStates(t, g.ask("web-[1]"), "pending: web-1 pending")
}

func TestABadSelectorSendsNoGroup(t *testing.T) {
	t.Parallel()
	g := newTeam(localRig(t))
	_, err := g.try(fleet.Dispatch{To: "all"})
	refused(t, err, fault.UnknownMachine, "matches only this machine")

	g.enlist(g.join("web-1"))
	for selector, want := range map[string]struct {
		code  fault.Code
		words string
	}{
		"db-*":          {fault.UnknownMachine, "matches no machine"},
		"web-*,db-*":    {fault.UnknownMachine, "matches no machine"},
		"web-1,web-2":   {fault.UnknownMachine, `no machine is called "web-2"`},
		"lap*":          {fault.UnknownMachine, "matches only this machine"},
		"laptop,laptop": {fault.UnknownMachine, "matches only this machine"},
		"web-1,laptop":  {fault.BadInput, "laptop is this machine"},
		"web-1,LAPTOP":  {fault.BadInput, "is this machine"},
		"web-[":         {fault.BadInput, "not a pattern"},
		"web-1,../x":    {fault.BadInput, "not a machine's name"},
		",":             {fault.BadInput, "empty name"},
		"web-1,":        {fault.BadInput, "empty name"},
		"web-1, ,web-*": {fault.BadInput, "empty name"},
	} {
		for _, dryRun := range []bool{false, true} {
			_, err := g.try(fleet.Dispatch{To: selector, DryRun: dryRun}, onDesk(t, "input", "text")...)
			refused(t, err, want.code, want.words)
		}
	}
	_, err = g.try(fleet.Dispatch{To: "web-*"}, filepath.Join(t.TempDir(), "missing"))
	refused(t, err, fault.BadInput, "no such file")
	g.sentNothing()
}

func TestAGroupGoesToTheMembersWithATag(t *testing.T) {
	t.Parallel()
	c := newCrew(t)
	ask := func() (fleet.Job, error) {
		return c.laptop.Actions.Run(t.Context(), fleet.ActionRequest{Dispatch: fleet.Dispatch{To: "tag:gpu"}, Action: "work"})
	}
	tag := func(machine string) {
		_, err := c.laptop.Roster.Tag(t.Context(), fleet.TagRequest{Machines: []string{machine}, Add: []string{"gpu"}})
		testkit.Must(t, err)
	}
	_, err := ask()
	refused(t, err, fault.UnknownMachine, "matches no machine")
	tag("laptop")
	_, err = ask()
	refused(t, err, fault.UnknownMachine, "matches only this machine")
	tag("desktop")
	group, err := ask()
	testkit.Must(t, err)
	holds(t, "left out", teamLeftOut(group.LeftOut), "laptop")
	teamStates(t, c.outcome(group.ID), "succeeded: desktop succeeded")
}

func TestAGroupNamesAtOnceTheMachinesThatCannotDoIt(t *testing.T) {
	t.Parallel()
	g := newTeam(localRig(t), "web-1")
	g.join("web-idle")
	g.put("web-shell/capabilities.md", "# web-shell\n")

	dry, err := g.try(fleet.Dispatch{To: "all", DryRun: true}, onDesk(t, "input", "text")...)
	testkit.Must(t, err)
	holds(t, "machines", dry.Preview.Machines, "web-1")
	mentions(t, fmt.Sprint(dry.Preview.LeftOut), "It is this machine", `web-idle has no action "work"`, "web-shell publishes no key")
	_, err = g.try(fleet.Dispatch{To: "web-idle,web-shell"})
	refused(t, err, fault.Refused, "nothing was sent", "Left out web-idle", "Left out web-shell")
	g.sentNothing()

	matched, named := g.ask("web-*"), g.ask("web-1,web-idle")
	holds(t, "left out", teamLeftOut(matched.LeftOut), "web-idle", "web-shell")
	holds(t, "left out", teamLeftOut(named.LeftOut), "web-idle")
	holds(t, "its letters", g.files("web-idle/inbox"))
	teamStates(t, g.collect(matched.ID, g.members...), "succeeded: web-1 succeeded")
	named = g.laptop.job(named.ID)
	teamStates(t, named, "failed: web-1 succeeded")
	ended(t, named, fleet.JobFailed, fault.Refused, "web-idle")
}

func TestOneCancelStopsAWholeGroup(t *testing.T) {
	t.Parallel()
	g := newTeam(s3Rig(t), "done", "running", "pending", "queued")
	done, running, pending, queued := g.members[0], g.members[1], g.members[2], g.members[3]
	// Nothing is uploaded for a machine whose folder is gone.
	away := filepath.Join(t.TempDir(), "away")
	testkit.Must(t, os.Rename(g.onDisk("queued"), away))
	group := g.ask("done,running,pending,queued", onDesk(t, "input", "text")...)
	holdTeamWork(running)
	done.work()
	running.sync()
	testkit.Eventually(t, "word that it runs", func() bool { return g.collect(group.ID).State == fleet.JobRunning })
	teamStates(t, g.laptop.job(group.ID), "running: done succeeded, running running, pending pending, queued queued")

	group = g.laptop.cancel(group.ID)
	teamStates(t, group, "running: done succeeded, running running, pending pending, queued cancelled")
	equal(t, "a cancel is asked", group.CancelAsked, true)
	g.laptop.cancel(group.ID)
	equal(t, "letters after a second cancel", len(g.files("pending/inbox")), 2)

	testkit.Must(t, os.Rename(away, g.onDisk("queued")))
	group = g.collect(group.ID, running, pending, queued)
	teamStates(t, group, "cancelled: done succeeded, running cancelled, pending cancelled, queued cancelled")
	ended(t, group, fleet.JobCancelled, fault.Cancelled, "3 of its 4 jobs")
	equal(t, "runs", teamRuns(pending)+teamRuns(queued), 0)
	equal(t, "the signal is raised", g.laptop.status().SignalRaised, false)
	holds(t, "snapshots", g.snapshots())
}

func TestAGroupRaisesOneSignal(t *testing.T) {
	t.Parallel()
	for name, files := range map[string][]string{"bare": nil, "with files": {"input", "text"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := newTeam(localRig(t), "web-1", "web-2", "web-3", "web-4")
			stranger := g.join("web-5")
			offerTeamWork(stranger)
			notifyWith(g.laptop, keepAlerts)
			for _, m := range g.members {
				testkit.WriteFile(t, besideSettings(m, "fail"), "")
			}
			id := g.ask("web-*", onDesk(t, files...)...).ID

			g.collect(id, g.members[:2]...)
			g.collect(id, g.members[2])
			mentions(t, oneAlert(g.laptop, nil), "failed in group "+id)
			equal(t, "waiting", len(g.laptop.waiting()), 1)
			mentions(t, testkit.ReadFile(t, g.laptop.local("SIGNAL.md")), "not yet handled: 1\n")
			g.laptop.handle(g.laptop.waiting()...)

			ended(t, g.collect(id, g.members[3], stranger), fleet.JobFailed, fault.Failed, "5 of its 5 jobs")
			equal(t, "the signal is raised", g.laptop.sync().Status.SignalRaised, false)
			equal(t, "further alerts", len(takeAlerts(g.laptop)), 0)
			holds(t, "the inbox", g.files("laptop/inbox"))
			if files != nil {
				g.gotBack(id, "text", "web-1", "web-2", "web-3", "web-4")
			}
		})
	}
}

func TestAGroupsLateFailuresRaiseOneSignal(t *testing.T) {
	t.Parallel()
	g := newTeam(localRig(t), "web-1", "web-2", "web-3")
	notifyWith(g.laptop, keepAlerts)
	group := succeeded(t, g.collect(g.ask("web-*").ID, g.members...))
	for i, m := range g.members {
		e, err := m.Jobs.Find(group.Jobs[i].ID)
		testkit.Must(t, err)
		_, err = m.Jobs.QueueNews(t.Context(), jobs.News{Event: event.Event{Time: time.Now(), Message: "It was rolled back"}, ID: "news", Job: e.Key, Attention: true})
		testkit.Must(t, err)
	}
	g.collect(group.ID, g.members[:2]...)
	for _, job := range g.collect(group.ID, g.members[2]).Jobs {
		equal(t, "news of "+job.Machine, len(job.Later), 1)
	}
	mentions(t, oneAlert(g.laptop, nil), "It was rolled back")
	equal(t, "waiting", len(g.laptop.waiting()), 1)
}

func TestAPendingJobSaysWhetherItsMachineSleeps(t *testing.T) {
	t.Parallel()
	g, d := newTeamAsleep(localRig(t), 4, nil)
	wants := []struct {
		period, ago time.Duration
		cause       jobs.Cause
		note        string
	}{
		{time.Hour, 90 * time.Minute, jobs.Asleep, "overdue"},
		{0, 80 * time.Minute, jobs.Asleep, "may be asleep"},
		{time.Hour, time.Hour + 2*time.Second, jobs.NextCycle, "due now"},
		{time.Hour, time.Minute, jobs.NextCycle, "expected within"},
	}
	for i, want := range wants {
		d.now = time.Now().Add(-want.ago - 2*time.Second) // Each of its two writes adds a second.
		republishForTeam(d, d.names[i], func(m *descriptors.Machine) { m.CycleSeconds = int(want.period.Seconds()) })
	}
	for i, job := range g.ask("sleeper-*").Jobs {
		equal(t, job.Machine+" waits for", job.WaitingFor, wants[i].cause)
		mentions(t, job.Note, wants[i].note)
	}
}

func TestAPendingJobSaysThatItsMachineIsBusy(t *testing.T) {
	t.Parallel()
	g := newTeam(localRig(t), "web-1", "web-2")
	busy := g.members[0]
	release := holdTeamWork(busy)
	g.ask("web-1")
	id := g.ask("web-*").ID
	busy.sync()
	testkit.Eventually(t, "word that it is busy", func() bool { return g.collect(id).Jobs[0].WaitingFor == jobs.Busy })
	mentions(t, g.laptop.job(id).Jobs[0].Note, "web-1 is busy")
	equal(t, "the other waits for", g.laptop.job(id).Jobs[1].WaitingFor, jobs.NextCycle)
	release()
	equal(t, "at the end it waits for", succeeded(t, g.collect(id, g.members...)).Jobs[0].WaitingFor, "")
}

func TestAPendingJobSaysThatItsKeyIsUnknown(t *testing.T) {
	t.Parallel()
	g := newTeam(localRig(t), "web-1")
	target := g.members[0]
	testkit.Must(t, os.RemoveAll(g.onDisk("laptop")))
	g.laptop = g.join("laptop")
	id := g.ask("web-*").ID
	job := g.collect(id, target).Jobs[0]
	equal(t, "it waits for", job.WaitingFor, jobs.UnknownKey)
	mentions(t, job.Note, "does not know this machine's key")

	target.trust(g.laptop, "action:work")
	succeeded(t, g.collect(id, target))
	equal(t, "the target still names the key", strings.Contains(g.get("web-1/machine.json"), "unknown_keys"), false)
}

func TestAGroupOutlivesItsLedger(t *testing.T) {
	t.Parallel()
	g := newTeam(localRig(t), "web-1", "web-2")
	id := g.ask("web-*").ID
	loseLocal(g.laptop, "state/ledger.json")
	group := g.collect(id, g.members...)
	teamStates(t, group, "succeeded: web-1 succeeded, web-2 succeeded")
	equal(t, "its selector", group.To, "web-1,web-2")
}

func TestWhatAMachinePublishesStaysTextInItsReasonForBeingLeftOut(t *testing.T) {
	t.Parallel()
	g, d := newTeamAsleep(localRig(t), 3, nil)
	for _, name := range d.names[1:] {
		republishForTeam(d, name, func(m *descriptors.Machine) { m.Actions[0].Name = "<b>\x1b[2J\nLeft out nobody" })
	}
	holds(t, "lines", g.ask("sleeper-*").LeftOutLines(),
		"Left out sleeper-001, sleeper-002: sleeper-001 has no action \"work\". Its actions are: <b>\ufffd[2J Left out nobody. The same goes for the others.")
}
