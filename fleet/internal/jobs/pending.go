package jobs

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/duration"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox"
)

// Cause is why a job is pending.
type Cause string

// Its machine has yet to run a cycle, is overdue for one, runs other jobs, or does not know the sender's key. Or earlier jobs have yet to succeed.
const (
	NextCycle   Cause = "cycle"
	Asleep      Cause = "asleep"
	Busy        Cause = "busy"
	UnknownKey  Cause = "key"
	EarlierJobs Cause = "jobs"
)

// cycleSlack allows for a cycle that is under way, and for clocks that differ.
const cycleSlack = 2 * time.Minute

func periodOf(p peers.Peer) time.Duration {
	if p.Descriptor == nil {
		return 0
	}
	return time.Duration(p.Descriptor.CycleSeconds) * time.Second
}

// isAsleep reports whether a machine is overdue. One with no timer may be watching, and then shows itself only now and again.
func isAsleep(p peers.Peer, now time.Time) bool {
	period := periodOf(p)
	if period <= 0 {
		period = local.IdlePeriod
	}
	return now.Sub(p.LastCycle) > period+cycleSlack
}

// describeSent fills in a job of which the target has not yet told the end.
func (v view) describeSent(s *Summary, e ledger.Entry) {
	h, delivery := e.Letter, mailbox.Delivery{State: mailbox.Pending, Tried: true}
	if sent, found := v.sent[h.ID]; found {
		delivery = sent.Deliveries[0]
	}
	switch {
	case delivery.Tried && v.Roster.IsRevoked(e.Order().ToKey): // The ledger is left as it is, since a revocation can be undone.
		s.State, s.Error = ledger.Failed, fault.New(fault.MayHaveRun, "the key of %s is revoked, so no status of it counts", s.To).
			Fix("The job may have run there. If it is still wanted, send it to another machine.")
	case s.State == ledger.Running:
	case h.Expired(v.Passed) && !delivery.Tried:
		s.State, s.Error = ledger.Expired, expiredUnsent()
	case delivery.State == mailbox.Queued && delivery.Why != "":
		s.Note = "It has not left this machine yet: " + strings.TrimSuffix(delivery.Why, ".") + "."
	case delivery.State == mailbox.Queued:
		s.Note = "It has not left this machine yet."
	case isDatedAhead(v.View, h):
		s.State, s.Note = ledger.Pending, "It "+datedAheadNote(h)
	default:
		s.State = ledger.Pending
		s.WaitingFor, s.Note = v.whyPending(e)
		if s.Wave > 0 && s.WaitingFor == EarlierJobs {
			if p := v.standingOf(s.Group); p.halt == nil && p.holds(s.Wave) {
				s.WaitsFor = p.unproven[:min(len(p.unproven), maxWaitsFor)]
			}
		}
		if peer := v.Peers[s.To]; periodOf(peer) > 0 && !peer.LastCycle.IsZero() && !h.Expired(v.Now) {
			s.NextCycle = local.Timestamp(peer.LastCycle.Add(periodOf(peer)))
		}
	}
}

// whyPending words what this machine knows of a job that lies in its target's inbox.
func (v view) whyPending(e ledger.Entry) (Cause, string) {
	to := e.Letter.To[0]
	peer := v.Peers[to]
	var unfinished []string
	lastEnd := e.Letter.Created
	for _, earlier := range v.earlierThan(e) {
		if earlier.Ended.After(lastEnd) {
			lastEnd = earlier.Ended
		}
		if earlier.State != ledger.Succeeded {
			unfinished = append(unfinished, earlier.Letter.ID+" on "+earlier.Letter.To[0])
		}
	}
	var rollout standing
	if e.Order().Wave > 0 {
		rollout = v.standingOf(e.Order().Group)
	}
	if rollout.lastVerdict.After(lastEnd) {
		lastEnd = rollout.lastVerdict
	}
	cause, cycle := v.describeCycle(to)
	switch {
	case e.Letter.Expired(v.Now):
		return cause, fmt.Sprintf("It can no longer start, but only %s can say whether it did.", to)
	case peer.Descriptor != nil && slices.Contains(peer.Descriptor.UnknownKeys, v.Self.Name):
		return UnknownKey, fmt.Sprintf("%s does not know this machine's key yet, and holds the job until it does. `fleet status` there says what to do.", to)
	case rollout.halt != nil && e.Order().Wave > rollout.halt.Wave:
		return EarlierJobs, fmt.Sprintf("The rollout has halted at %s, which %s will learn in its next cycle.", rollout.halt.Machine, to)
	case rollout.holds(e.Order().Wave):
		return EarlierJobs, rollout.words()
	case len(unfinished) > 0:
		return EarlierJobs, fmt.Sprintf("It waits for the success of job %s.", someOf(unfinished))
	case cause != Asleep && slices.Contains(peer.Busy, v.jobs.kindNamed(e.Order().Kind).Role()):
		// The flag names no job, and can be seen before the status that says that this one runs.
		return Busy, fmt.Sprintf("%s is busy, and this job waits its turn unless it has already started.", to)
	case len(e.Order().AfterKeys) > 0 && peer.LastCycle.After(lastEnd):
		cycle += fmt.Sprintf(" If the last one found no receipt that counts, `fleet job %s` on %s says why.", e.Letter.ID, to)
	case len(e.Order().AfterKeys) == 0 && peer.LastCycle.After(e.Letter.Created):
		cycle += fmt.Sprintf(" If the last one saw this job, it waits its turn, or %s does not accept this machine's key or has paused its jobs: `fleet jobs` and `fleet status` there say which.", to)
	}
	return cause, cycle
}

func (v view) describeCycle(machine string) (Cause, string) {
	peer, cause := v.Peers[machine], NextCycle
	if isAsleep(peer, v.Now) {
		cause = Asleep
	}
	last, every := peer.LastCycle, periodOf(peer)
	switch next := last.Add(every); {
	case last.IsZero():
		return cause, fmt.Sprintf("It waits for the next cycle of %s, of which none has been seen.", machine)
	case every <= 0 && cause == Asleep:
		return cause, fmt.Sprintf("It waits for the next cycle of %s, which publishes no timer. Its last was %s ago, so it may be asleep or offline.", machine, duration.Roughly(v.Now.Sub(last)))
	case every <= 0:
		return cause, fmt.Sprintf("It waits for the next cycle of %s, which publishes no timer. Its last was %s ago.", machine, duration.Roughly(v.Now.Sub(last)))
	case cause == Asleep:
		return cause, fmt.Sprintf("The next cycle of %s is %s overdue: it may be asleep or offline.", machine, duration.Roughly(v.Now.Sub(next)))
	case next.Before(v.Now):
		return cause, fmt.Sprintf("The next cycle of %s is due now.", machine)
	default:
		return cause, fmt.Sprintf("The next cycle of %s is expected within %s.", machine, duration.Roughly(next.Sub(v.Now)))
	}
}
