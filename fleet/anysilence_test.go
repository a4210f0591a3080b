package fleet_test

import (
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/fault"
)

func TestAnyMovesOnFromSilenceOnlyIfBothOwnersAllowARepeat(t *testing.T) {
	t.Parallel()
	for _, strict := range []string{"a", "b"} {
		t.Run(strict, func(t *testing.T) {
			t.Parallel()
			s := newAnyShop(t)
			s.actionsOf(strict, false)
			syncEach(s.a, s.b)
			job := s.offer(anyOne("again", ""))
			s.hourPasses()
			s.tried(job, "a")
			succeeded(t, s.outcome(job, s.b, s.a))
			s.ranOn("a")
		})
	}
}

func TestAnyThatIsIdempotentMovesOnFromSilence(t *testing.T) {
	t.Parallel()
	s := newAnyShop(t)
	job := s.offer(anyOne("again", "echo $ME"))
	s.hourPasses()
	s.tried(job, "a", "b")
	s.printed(s.outcome(job, s.b, s.a), "b")
	equal(t, "the first try", s.laptop.job(job.ID).Tries[0].State, fleet.JobCancelled)
	s.ranOn("b")
	s.signals(0)
}

func TestAnyTakesALateSuccessAndCancelsTheLaterTry(t *testing.T) {
	t.Parallel()
	s := newAnyShop(t)
	job := s.offer(anyOne("again", "echo $ME"))
	s.a.work()
	statuses := s.files(s.laptop.inbox(""))
	for _, name := range statuses {
		s.move(s.laptop.inbox(name), "late/"+name)
	}
	s.hourPasses()
	s.tried(job, "a", "b")
	for _, name := range statuses {
		s.move("late/"+name, s.laptop.inbox(name))
	}
	s.printed(s.outcome(job), "a")
	s.printed(s.outcome(job, s.b), "a")
	s.ranOn("a")
}

func TestAnyCountsSilenceFromWhenItLeft(t *testing.T) {
	t.Parallel()
	s := newAnyShop(t)
	var job fleet.Job
	duringOutage(s.laptop, func() { job = s.submit(anyOne("again", "")) })
	equal(t, "its state", job.State, fleet.JobQueued)
	chainEdit(s.laptop, job.ID, func(e *ledger.Entry) { e.Recorded = e.Recorded.Add(-time.Hour) })
	s.tried(job, job.Machine)
	s.hourPasses()
	equal(t, "its tries", len(s.outcome(job).Tries), 2)
}

func TestAnyThatHasEndedIsNotRevivedByALateStatus(t *testing.T) {
	t.Parallel()
	s := newAnyShop(t)
	c := s.hire("c")
	s.actionsOf("c", false)
	c.sync()
	s.ungrant(s.b)
	job := s.offer(anyOne("again", ""))
	s.hourPasses()
	s.tried(job, "a", "b")
	ended(t, s.outcome(job, s.b), fleet.JobRefused, fault.NoGrant)
	s.signals(1)

	s.a.work()
	ended(t, s.tried(job, "a", "b"), fleet.JobRefused, fault.NoGrant)
	equal(t, "the first machine has declined it", chainEntry(s.laptop, job.ID).NeverStarted, true)
}
