package jobs

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/duration"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// candidate is what speaks for a machine, as far as this one knows.
type candidate struct {
	name         string
	asleep, busy bool
	// load counts this machine's own jobs there that have not ended.
	load      int
	lastCycle time.Time
}

func (s *submission) candidates() []candidate {
	book, _, _ := s.jobs.Ledger.Read() // Recording the job reports a ledger that cannot be read.
	kind := s.jobs.kindNamed(s.order.Profile().Kind)
	load := make(map[string]int)
	for _, e := range book.Jobs {
		if e.Side == ledger.Sent && !e.State.Final() && len(e.Order().AfterKeys) == 0 && !e.Letter.Expired(s.known.Now) && s.jobs.kindNamed(e.Order().Kind) == kind {
			load[e.Letter.To[0]]++
		}
	}
	all := make([]candidate, len(s.machines))
	for i, name := range s.machines {
		peer := s.known.Peers[name]
		busy := slices.Contains(peer.Busy, kind.Role()) || load[name] >= max(peer.Descriptor.Parallel, 1)
		all[i] = candidate{name, isAsleep(peer, s.known.Now), busy, load[name], peer.LastCycle}
	}
	return all
}

// rank puts the machines in the order in which they are tried.
func (s *submission) rank() {
	penalty := func(c candidate) (points int) {
		if c.asleep {
			points += 2
		}
		if c.busy {
			points++
		}
		return points
	}
	all := s.candidates()
	slices.SortStableFunc(all, func(a, b candidate) int {
		return cmp.Or(penalty(a)-penalty(b), a.load-b.load, b.lastCycle.Compare(a.lastCycle))
	})
	for i, c := range all {
		s.machines[i] = c.name
	}
}

// why is in the past tense, since it is shown for as long as the job is.
func (c candidate) why(now time.Time) string {
	cycle := "had run a cycle " + duration.Roughly(max(now.Sub(c.lastCycle), 0)) + " earlier"
	if c.lastCycle.IsZero() {
		cycle = "had not been seen to run a cycle"
	}
	switch {
	case c.asleep:
		return fmt.Sprintf("%s was chosen since it has the action, and no machine that was awake was left. It %s.", c.name, cycle)
	case c.busy:
		return fmt.Sprintf("%s was chosen since it has the action and %s. It was busy, but no machine that was awake and free was left.", c.name, cycle)
	}
	return fmt.Sprintf("%s was chosen since it has the action, %s and was not busy.", c.name, cycle)
}

func (s *submission) choices() (choices []ledger.Choice) {
	repeatable, mayRepeat := s.order.(Repeatable)
	for _, c := range s.candidates() {
		choices = append(choices, ledger.Choice{
			JobID: letter.NewID(), Machine: c.name, Key: s.known.Trust(c.name).Fingerprint, Why: c.why(s.known.Now),
			Idempotent: mayRepeat && repeatable.IsIdempotent(*s.known.Peers[c.name].Descriptor),
		})
	}
	return choices
}
