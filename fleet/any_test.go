package fleet_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// anyShop has machines that a job for any one tries in the order of their names.
type anyShop struct {
	*chainShop
	a, b *machine
}

func newAnyShop(t *testing.T) *anyShop {
	t.Helper()
	s := &anyShop{chainShop: newChainShop(localRig(t))}
	s.a, s.b = s.hire("a"), s.hire("b")
	return s
}

// lastCycle dates a machine's pulse.
func (s *anyShop) lastCycle(name string, ago time.Duration) {
	s.t.Helper()
	then := time.Now().Add(-ago)
	for _, pulse := range s.files(".pulse") {
		if strings.HasPrefix(pulse, name+".") {
			testkit.Must(s.t, os.Chtimes(s.onDisk(".pulse/"+pulse), then, then))
		}
	}
}

func anyOne(action, script string) fleet.ActionRequest {
	request := chainRequest("", script)
	request.Action, request.Any = action, true
	return request
}

// offer sends a job, which must go to a first.
func (s *anyShop) offer(request fleet.ActionRequest) fleet.Job {
	s.t.Helper()
	for i, name := range []string{"a", "b", "c"} {
		s.lastCycle(name, time.Duration(i)*time.Minute)
	}
	s.laptop.sync()
	job := s.submit(request)
	equal(s.t, "the first choice", job.Machine, "a")
	return job
}

func (s *anyShop) editSeries(change func(*ledger.Series)) {
	s.t.Helper()
	testkit.Must(s.t, s.laptop.Jobs.Ledger.Update(func(book *ledger.Book) error {
		change(book.Series[len(book.Series)-1])
		return nil
	}))
}

// hourPasses makes the tries of the last job that much older.
func (s *anyShop) hourPasses() {
	s.t.Helper()
	s.laptop.reopen() // Only what is on the disk counts.
	defer s.laptop.reopen()
	s.editSeries(func(row *ledger.Series) {
		equal(s.t, "its first try has left", row.Choices[0].Left.IsZero(), false)
		for i, choice := range row.Choices {
			if !choice.Left.IsZero() {
				row.Choices[i].Left = choice.Left.Add(-time.Hour)
			}
		}
	})
}

// tried runs a cycle on the laptop, and checks which machines have had the job.
func (s *anyShop) tried(job fleet.Job, machines ...string) fleet.Job {
	s.t.Helper()
	job = s.outcome(job)
	var got []string
	for _, try := range job.Tries {
		got = append(got, try.Machine)
	}
	equal(s.t, "its tries", strings.Join(got, " "), strings.Join(machines, " "))
	return job
}

func TestAnyPrefersAMachineThatIsAbleAwakeAndFree(t *testing.T) {
	t.Parallel()
	s := newAnyShop(t)
	s.hire("c")
	s.join("plain").sync()
	s.put(".pulse/b.busy-actions", "busy\n")
	s.lastCycle("c", time.Minute)
	s.lastCycle("a", 48*time.Hour)
	loseLocal(s.laptop, "state/peers.json") // It has seen later pulses.
	s.laptop.sync()
	chooses := func(selector, order string, why ...string) *fleet.Preview {
		t.Helper()
		request := anyOne("step", "")
		request.To, request.DryRun = selector, true
		preview := s.submit(request).Preview
		equal(t, "the order", strings.Join(preview.Machines, " "), order)
		mentions(t, preview.Why, why...)
		return preview
	}
	leftOut := chooses("", "c b a", "c was chosen", "was not busy").LeftOut
	mentions(t, fmt.Sprint(leftOut), `plain has no action "step"`)
	chooses("a,b", "b a", "b was chosen", "It was busy")
	chooses("a", "a", "no machine that was awake", "2 days earlier")

	job := s.submit(anyOne("step", ""))
	equal(t, "its machine", job.Machine, "c")
	mentions(t, job.Why, "was not busy")
	chooses("", "b c a", "It was busy")
}

func TestAnyMovesOnFromAMachineThatNeverStartedIt(t *testing.T) {
	t.Parallel()
	for name, decline := range map[string]func(*anyShop, fleet.Job){
		"no grant": func(s *anyShop, _ fleet.Job) { s.ungrant(s.a) },
		"cancelled by its owner": func(s *anyShop, job fleet.Job) {
			s.takeIn(s.a)
			s.a.cancel(job.ID)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newAnyShop(t)
			request := anyOne("step", chainListing)
			request.Attach = onDesk(t, "data", "as it was", "folder/file", "too")
			request.Attach[1] = filepath.Dir(request.Attach[1])
			job := s.offer(request)
			testkit.WriteFile(t, request.Attach[0], "changed")
			decline(s, job)
			s.a.work()
			equal(t, "the cycle has news", s.laptop.sync().SomethingNew, false)
			moved := s.tried(job, "a", "b")
			equal(t, "its id", moved.ID, job.ID)
			equal(t, "the second try has the first one's id", moved.Tries[1].ID == job.ID, false)
			equal(t, "its expiry", *moved.Expires, *job.Expires)
			equal(t, "its state", moved.State, fleet.JobPending)

			s.printed(s.outcome(job, s.b, s.a), "./data=as it was", "./folder/file=too")
			s.ranOn("b")
			s.signals(0)
			equal(t, "its files are kept", exists(s.laptop.Jobs.Ledger.Path("any-"+job.ID, "")), false)
			list, err := s.laptop.Jobs.List(fleet.Page{})
			testkit.Must(t, err)
			equal(t, "jobs in the list", list.Total, 1)
		})
	}
}

func TestAnyThatAllDeclineRaisesOneSignal(t *testing.T) {
	t.Parallel()
	s := newAnyShop(t)
	s.ungrant(s.a)
	s.ungrant(s.b)
	job := s.offer(anyOne("step", ""))
	s.outcome(job, s.a)
	s.signals(0)
	ended(t, s.outcome(job, s.b), fleet.JobRefused, fault.NoGrant)
	s.tried(job, "a", "b")
	s.signals(1)
}

func TestAnyStaysWhereItMayHaveRun(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		upset func(*anyShop, fleet.Job)
		state fleet.JobState
		code  fault.Code
	}{
		"it failed": {func(*anyShop, fleet.Job) {}, fleet.JobFailed, fault.Failed},
		"it was cut off": {func(s *anyShop, job fleet.Job) {
			s.takeIn(s.a)
			chainEdit(s.a, job.ID, func(e *ledger.Entry) { e.State, e.Started = ledger.Running, time.Now() })
		}, fleet.JobFailed, fault.CutOff},
		"a lost ledger": {func(s *anyShop, _ fleet.Job) { loseLocal(s.a, "state/ledger.json") }, fleet.JobRefused, fault.MayHaveRun},
		"a lost ledger, and no grant": {func(s *anyShop, _ fleet.Job) {
			s.ungrant(s.a)
			loseLocal(s.a, "state/ledger.json")
		}, fleet.JobRefused, fault.NoGrant},
		"a restore": {func(s *anyShop, _ fleet.Job) { s.runAndForget() }, fleet.JobRefused, fault.MayHaveRun},
		"a restore, and no grant": {func(s *anyShop, _ fleet.Job) {
			s.runAndForget()
			s.ungrant(s.a)
		}, fleet.JobRefused, fault.NoGrant},
		"a reinstall": {func(s *anyShop, _ fleet.Job) {
			s.a = (&workshop{rig: s.rig}).reinstall(s.a)
			s.laptop.sync()
			s.laptop.trust(s.a)
			s.laptop.sync() // It seals the job to the new key.
		}, fleet.JobRefused, fault.NoGrant},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newAnyShop(t)
			job := s.offer(anyOne("again", "exit 3"))
			test.upset(s, job)
			ended(t, s.outcome(job, s.a), test.state, test.code)
			s.hourPasses()
			s.tried(job, "a")
			s.signals(1)
		})
	}
}

// runAndForget has the machine a run its job, lose the status, and come back from a backup.
func (s *anyShop) runAndForget() {
	s.t.Helper()
	restore := s.a.backUp()
	s.a.work()
	s.ranOn("a")
	for _, name := range s.files(s.laptop.inbox("")) {
		s.remove(s.laptop.inbox(name))
	}
	restore()
	s.a.playBack()
	s.a.work()
	s.a.confirm()
}

func TestAnyBelievesNoNeverStartedAfterARunningStatus(t *testing.T) {
	t.Parallel()
	s := newAnyShop(t)
	job := s.offer(anyOne("step", ""))
	for _, report := range []string{`{"state":"running"}`, `{"state":"refused","never_started":true}`} {
		h, status := chainStatus(s.a, chainEntry(s.laptop, job.ID), "", report)
		s.laptop.plant(letter.FileName(h), status)
		s.laptop.sync()
	}
	equal(t, "its state", s.tried(job, "a").State, fleet.JobRefused)
}

func TestAnyStopsAtItsUntil(t *testing.T) {
	t.Parallel()
	s := newAnyShop(t)
	s.ungrant(s.a)
	job := s.offer(anyOne("step", ""))
	s.editSeries(func(row *ledger.Series) { row.Expires = time.Now().Add(-time.Minute) })
	ended(t, s.outcome(job, s.a), fleet.JobRefused, fault.NoGrant)
	s.tried(job, "a")
	s.signals(1)
}

func TestAnyIsStoppedByACancel(t *testing.T) {
	t.Parallel()
	s := newAnyShop(t)
	first := s.offer(anyOne("again", ""))
	s.laptop.cancel(first.ID)
	s.hourPasses()
	s.tried(first, "a")
	ended(t, s.outcome(first, s.a), fleet.JobCancelled, fault.Cancelled)
	s.tried(first, "a")

	second := s.offer(anyOne("again", ""))
	s.hourPasses()
	s.tried(second, "a", "b")
	s.laptop.cancel(second.ID)
	ended(t, s.outcome(second, s.a, s.b), fleet.JobCancelled, fault.Cancelled)
	s.ranOn()
	s.signals(0)
}

func TestAnyIsNotOfferedToARevokedMachine(t *testing.T) {
	t.Parallel()
	s := newAnyShop(t)
	s.enrol(s.a, s.b)
	s.ungrant(s.a)
	job := s.offer(anyOne("step", ""))
	s.laptop.admin().revoke("b")
	ended(t, s.outcome(job, s.a), fleet.JobRefused, fault.NoGrant)
	s.tried(job, "a")
	s.signals(1)
}

func TestAnyDoesNotMoveOnWithDamagedFiles(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(t *testing.T, dir string){
		"missing": func(t *testing.T, dir string) { testkit.Must(t, os.RemoveAll(dir)) },
		"zeroed":  func(t *testing.T, dir string) { zero(t, filepath.Join(dir, "data")) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newAnyShop(t)
			s.ungrant(s.a)
			request := anyOne("step", "")
			request.Attach = onDesk(t, "data", "text")
			job := s.offer(request)
			damage(t, s.laptop.Jobs.Ledger.Path("any-"+job.ID, "in"))
			s.a.work()
			cycle := s.laptop.sync()
			mentions(t, cycle.Log, job.ID, "cannot move on to b", "missing or damaged")
			equal(t, "the cycle has news", cycle.SomethingNew, true)
			equal(t, "the next one has news", s.laptop.sync().SomethingNew, false)
			ended(t, s.tried(job, "a"), fleet.JobRefused, fault.NoGrant)
		})
	}
}

func TestAnyRunsOnceThoughItsSenderIsRestored(t *testing.T) {
	t.Parallel()
	s := newAnyShop(t)
	c := s.hire("c")
	s.ungrant(s.a)
	request := anyOne("step", "")
	request.Attach = onDesk(t, "data", "text")
	job := s.offer(request)
	s.a.work()
	restore := s.laptop.backUp()
	second := s.tried(job, "a", "b").Tries[1]
	s.b.work()
	s.ranOn("b")

	restore()
	s.laptop.playBack()
	equal(t, "the second try's id", s.tried(job, "a", "b").Tries[1].ID, second.ID)
	s.outcome(job, s.b, c)
	s.tried(job, "a", "b")
	s.ranOn("b")
}

func TestAnyAfterAJobThatFailedDoesNotMoveOn(t *testing.T) {
	t.Parallel()
	s := newAnyShop(t)
	builder := s.hire("builder")
	request := anyOne("again", "")
	request.To, request.After = "a,b", []string{s.run("builder", "exit 3").ID}
	job := s.offer(request)
	s.hourPasses()
	s.tried(job, "a") // It is not silent while it waits.
	ended(t, s.outcome(job, builder, s.a), fleet.JobCancelled, fault.Halted)
	s.tried(job, "a")
	s.signals(1)
}

func TestAnyTakesTheEarlierJobsFilesToTheNextMachine(t *testing.T) {
	t.Parallel()
	s := newAnyShop(t)
	builder := s.hire("builder")
	s.ungrant(s.a)
	request := anyOne("step", chainListing)
	request.To, request.After = "a,b", []string{s.run("builder", chainBuild).ID}
	job := s.offer(request)
	s.outcome(job, s.a)
	s.printed(s.outcome(job, builder, s.b), "./app=builder")
}
