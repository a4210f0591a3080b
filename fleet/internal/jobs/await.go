package jobs

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/fault"
)

// Await looks for the receipts that jobs wait for here, and reports whether any job has stopped waiting. With none it makes no request.
func (r *Receipts) Await(ctx context.Context, log *local.Journal, visit local.LazyVisit) (changed bool, err error) {
	book, _, err := r.jobs.Ledger.Read()
	waiting := slices.DeleteFunc(book.Jobs, func(e *ledger.Entry) bool { return !e.Waits() })
	if len(waiting) == 0 {
		return false, err
	}
	known, err := r.jobs.peers.View()
	if err != nil || known.Serial.Paused {
		return false, err
	}
	for _, e := range waiting {
		obstacle, lookErr := r.lookFor(ctx, visit, known, *e)
		now, changeErr := r.jobs.Ledger.Change(e.Key, func(e *ledger.Entry) { applyObstacle(e, obstacle) })
		if changeErr == nil && !now.Waits() {
			changed = true
			news := "the jobs before it have succeeded"
			if now.State.Final() {
				news = string(now.State)
			}
			log.Say("job %s from %s (%s): %s", e.Letter.ID, e.Letter.From, e.Letter.Topic, news)
		}
		err = fault.Join(err, lookErr, changeErr)
	}
	return changed, err
}

func applyObstacle(e *ledger.Entry, obstacle *fault.Error) {
	switch {
	case !e.Waits():
	case obstacle == nil:
		e.Waiting, e.Error = false, nil
	case obstacle.Code == fault.Busy:
		e.Error = obstacle
	default:
		e.End(stateFor(obstacle), obstacle)
	}
}

// lookFor gives what keeps a job from starting after a look for what it lacks, even if that look failed.
func (r *Receipts) lookFor(ctx context.Context, visit local.LazyVisit, known peers.View, e ledger.Entry) (*fault.Error, error) {
	s := r.searcherFor(known, e)
	found, err := s.search(ctx, visit)
	reason := found.obstacle()
	switch {
	case reason == nil:
		return nil, err
	case !errors.As(reason, new(unmet)):
		return fault.From(reason), err
	}
	lacks := reason.Error()
	if flaw := s.firstFlaw(known, found); flaw != "" {
		lacks += "; " + flaw
	}
	if e.Letter.Expired(known.Passed) {
		return fault.New(fault.Expired, "the job expired at %s, and %s", e.Letter.Expires.Format(time.RFC3339), lacks).Fix("Send it again, with a later --until."), err
	}
	return fault.New(fault.Busy, "%s", lacks), err
}

// waitsForSelf reports whether a job here waits for another on this same machine.
func (r *Receipts) waitsForSelf() bool {
	book, _, _ := r.jobs.Ledger.Read() // Whoever has just changed it reports a ledger that cannot be read.
	return book.Find(func(e *ledger.Entry) bool { return e.Waits() && waitsForMachine(e.Order(), r.jobs.self.Name) }) != nil
}
