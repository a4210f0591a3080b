package jobs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

// mayHalt reports whether a job of a rollout that this machine has sent can still give cause for that.
func mayHalt(book *ledger.Book, e *ledger.Entry) bool {
	if e.Side != ledger.Sent || e.Order().Wave == 0 || e.IsProven() || isCalledOff(e) {
		return false
	}
	g := book.Group(e.Order().Group)
	return g != nil && g.Halt == nil
}

// isCalledOff reports whether a job was cancelled from here in time. It may have expired or been refused first.
func isCalledOff(e *ledger.Entry) bool {
	return e.CancelAsked && (e.State == ledger.Cancelled || e.State.Final() && e.Started.IsZero() && !ledger.IsUncertain(e.Error))
}

// noteHalts records the first cause for which each rollout cannot succeed, and the one status that then waits for a person.
func (s *Sent) noteHalts() error {
	v, err := s.view()
	if err != nil {
		return err
	}
	for _, g := range v.book.Groups {
		if !slices.ContainsFunc(v.members[g.ID], func(e *ledger.Entry) bool { return mayHalt(v.book, e) }) {
			continue
		}
		e, why := v.causeOfHalt(g)
		if e == nil {
			continue
		}
		err = fault.Join(err, s.Ledger.Update(func(book *ledger.Book) error {
			if now := book.Group(g.ID); now != nil && now.Halt == nil {
				now.Halt = &ledger.Halt{Machine: e.Letter.To[0], Wave: e.Order().Wave, Job: e.Letter.ID, Error: why, At: v.Now.UTC().Truncate(time.Second)}
				now.HaltSignal, now.SwitchedByHalt = s.waitingSignal(*now), len(succeededOf(v.members[g.ID]))
			}
			return nil
		}))
	}
	return err
}

// waitingSignal gives the key of a status that has come for the group and that nobody has been told of, or "".
func (s *Sent) waitingSignal(g ledger.Group) string {
	contents, _ := s.self.Box.Contents() // The halt raises the signal without one too.
	for _, r := range contents.Waiting {
		if !r.Announced && (r.Key == g.Signal || r.Key == g.LateSignal) {
			return r.Key
		}
	}
	return ""
}

// causeOfHalt gives the job that is to blame, from the earliest wave that has one, or nil.
func (v view) causeOfHalt(g *ledger.Group) (*ledger.Entry, *fault.Error) {
	isStillToCome := func(e *ledger.Entry) bool { return e.Started.IsZero() && !e.CancelAsked }
	goesOn := slices.ContainsFunc(v.members[g.ID], func(e *ledger.Entry) bool { return isUnstarted(e) && !e.CancelAsked })
	waves := byWave(v.members[g.ID])
	for i, wave := range waves {
		for _, e := range wave {
			if why := v.failureOf(e); why != nil {
				return e, why
			}
			if goesOn && e.IsProven() && v.isUndone(*e) {
				return e, fault.New(fault.Cancelled, "a person has rolled it back since it was proven")
			}
		}
		silent := slices.DeleteFunc(slices.Clone(wave), func(e *ledger.Entry) bool { return v.silenceOf(e) == nil })
		if len(wave)-len(silent) < g.Needed(len(wave)) && slices.ContainsFunc(slices.Concat(waves[i+1:]...), isStillToCome) {
			return silent[0], v.silenceOf(silent[0])
		}
	}
	return nil, nil
}

// failureOf passes over a job that was cancelled from here, and one that another has halted.
func (v view) failureOf(e *ledger.Entry) *fault.Error {
	job := v.document(*e, report{})
	switch why := cmp.Or(job.Error, fault.New(fault.Failed, "it ended as %s", job.State)); {
	case job.Unsuccessful() && !isCalledOff(e) && why.Code != fault.Halted:
		return why
	case e.Verdict != nil && !e.IsProven(): // It has overtaken the job's final status.
		return e.Verdict.Why()
	}
	return nil
}

// silenceOf says why later waves can expect no verdict of a job that counts, or is nil.
func (v view) silenceOf(e *ledger.Entry) *fault.Error {
	switch {
	case v.Roster.IsRevoked(e.Order().ToKey):
		return revokedVerdict(e.Letter.To[0])
	case isUnstarted(e) && e.Letter.Expired(v.Passed):
		return fault.New(fault.Expired, "its job has expired, and it has not said that it started")
	}
	return nil
}

func (v view) isUndone(e ledger.Entry) bool {
	judge, ok := v.jobs.kindNamed(e.Order().Kind).(Judge)
	target := v.Peers[e.Letter.To[0]].Descriptor
	return ok && target != nil && judge.Undone(e, *target)
}

// haltOf is why the sender cancels a job of a rollout. It is nil for one that will find a failure in an earlier wave
// by itself, and that could not start even if that verdict were withheld.
func (v view) haltOf(e ledger.Entry) *fault.Error {
	g := v.book.Group(e.Order().Group)
	if g == nil || e.Order().Wave == 0 {
		return nil
	}
	if g.Halt == nil {
		if earlier := v.standingOf(g.ID).unsigned; earlier != nil && earlier.Order().Wave < e.Order().Wave {
			return halted(earlier.Letter.ID, earlier.Letter.To[0], "was cancelled", nil)
		}
		return nil
	}
	cause := cmp.Or(v.book.ByKey(sentKey(g.Halt.Job)), &ledger.Entry{})
	leftFailure := cause.HasReceipt && cause.State != ledger.Succeeded || cause.Verdict != nil && !cause.IsProven()
	// A machine that was restored may have left a good verdict before, which it does not replace.
	if leftFailure && !ledger.IsUncertain(g.Halt.Error) && !v.Roster.IsRevoked(cause.Order().ToKey) && g.Need == 100 && e.Order().Wave > g.Halt.Wave {
		return nil
	}
	return fault.New(fault.Halted, "it was not started, because the rollout has halted %s", haltWords(*g.Halt)).Fix("`fleet job %s` shows it.", g.ID)
}

// haltWords leaves out what a build or a service printed.
func haltWords(h ledger.Halt) string {
	cause, _, _ := strings.Cut(h.Error.Message, descriptors.Printed)
	return fmt.Sprintf("at %s, in wave %d: %s", h.Machine, h.Wave, strings.TrimRight(plaintext.Cut(plaintext.Line(cause), 300), ". "))
}
