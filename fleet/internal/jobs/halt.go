package jobs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/mailbox"
)

// mayHalt reports whether a job of a rollout that this machine has sent can still give cause for that.
func mayHalt(book *ledger.Book, e *ledger.Entry) bool {
	if e.Side != ledger.Sent || e.Order().Wave == 0 || e.IsProven() || isCalledOff(e) {
		return false
	}
	g := book.Group(e.Order().Group)
	return g != nil && g.Halt == nil
}

func isCalledOff(e *ledger.Entry) bool { return e.CancelAsked && e.State == ledger.Cancelled }

// noteHalts records the first cause for which each rollout cannot succeed, and the one status that then waits for a person.
func (s *Sent) noteHalts() error {
	v, err := s.view()
	if err != nil {
		return err
	}
	for _, g := range v.book.Groups {
		if !g.IsRollout() || g.Halt != nil {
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

// causeOfHalt passes over the jobs that were cancelled from here, and those that another has halted.
func (v view) causeOfHalt(g *ledger.Group) (*ledger.Entry, *fault.Error) {
	waves := byWave(v.members[g.ID])
	for i, wave := range waves {
		isHeldUp := func(e *ledger.Entry) bool { return e.Started.IsZero() && !e.CancelAsked }
		holdsUp := slices.ContainsFunc(slices.Concat(waves[i+1:]...), isHeldUp)
		var silent []*ledger.Entry
		for _, e := range wave {
			job := v.document(*e, report{})
			why := cmp.Or(job.Error, fault.New(fault.Failed, "it ended as %s", job.State))
			if job.Unsuccessful() && !isCalledOff(e) && why.Code != fault.Halted {
				return e, why
			}
			if e.Verdict != nil && !e.IsProven() { // It has overtaken the job's final status.
				return e, e.Verdict.Why()
			}
			if e.IsProven() && v.isUndone(*e) && slices.ContainsFunc(v.members[g.ID], func(e *ledger.Entry) bool { return isUnstarted(e) && !e.CancelAsked }) {
				return e, fault.New(fault.Cancelled, "a person has rolled it back since it was proven")
			}
			if v.Roster.IsRevoked(e.Order().ToKey) || isUnstarted(e) && e.Letter.Expired(v.Passed) {
				silent = append(silent, e)
			}
		}
		if len(wave)-len(silent) >= g.Needed(len(wave)) || !holdsUp {
			continue
		}
		if e := silent[0]; v.Roster.IsRevoked(e.Order().ToKey) {
			return e, revokedVerdict(e.Letter.To[0])
		}
		return silent[0], fault.New(fault.Expired, "its job has expired, and it has not said that it started")
	}
	return nil, nil
}

func (v view) isUndone(e ledger.Entry) bool {
	judge, ok := v.jobs.kindNamed(e.Order().Kind).(Judge)
	target := v.Peers[e.Letter.To[0]].Descriptor
	return ok && target != nil && judge.Undone(e, *target)
}

// haltOf is why the sender cancels a job of a halted rollout. It is nil for one that will find a failure in an earlier wave
// by itself, and that could not start even if that verdict were withheld.
func (v view) haltOf(e ledger.Entry) *fault.Error {
	g := v.book.Group(e.Order().Group)
	if g == nil || g.Halt == nil {
		return nil
	}
	if cause := v.book.ByKey(sentKey(g.Halt.Job)); cause != nil && g.Need == 100 && e.Order().Wave > g.Halt.Wave && !v.Roster.IsRevoked(cause.Order().ToKey) &&
		(cause.HasReceipt && cause.State != ledger.Succeeded || cause.Verdict != nil && !cause.IsProven()) {
		return nil
	}
	return fault.New(fault.Halted, "it was not started, because the rollout has halted %s", haltWords(*g.Halt)).Fix("`fleet job %s` shows it.", g.ID)
}

// haltWords leaves out what a build or a service printed.
func haltWords(h ledger.Halt) string {
	cause, _, _ := strings.Cut(h.Error.Message, descriptors.Printed)
	return fmt.Sprintf("at %s, in wave %d: %s", h.Machine, h.Wave, strings.TrimRight(plaintext.Cut(plaintext.Line(cause), 300), ". "))
}

// undoOf gives the command that takes a halted rollout back. One that was superseded has none, since that would undo the later request.
func (j *Jobs) undoOf(known peers.View, book *ledger.Book, halt ledger.Halt, jobs []*ledger.Entry) (command, advice string) {
	var reachable []*ledger.Entry
	var revoked, undecided []string
	takenOver := halt.Error.Code == fault.Superseded
	for _, e := range jobs {
		mayHaveSwitched := e.State == ledger.Running || !e.State.Final() && e.Order().Wave <= halt.Wave
		switch machine := e.Letter.To[0]; {
		case e.State != ledger.Succeeded && !mayHaveSwitched:
		case known.Roster.IsRevoked(e.Order().ToKey):
			revoked = append(revoked, machine)
		case mayHaveSwitched:
			undecided = append(undecided, machine)
		default:
			reachable = append(reachable, e)
		}
	}
	if judge, ok := j.kindNamed(jobs[0].Order().Kind).(Judge); ok && halt.Error.Code != fault.Superseded {
		command, takenOver = judge.Undo(book, reachable)
	}
	switch {
	case command != "":
		advice = "To take the rest back, run `" + command + "`."
	case takenOver:
		advice = "A later request has taken over."
	case len(revoked) == 0:
		advice = "No machine is known to have switched, so no `fleet rollback` is needed."
	}
	if len(revoked) > 0 {
		advice += " No job reaches a revoked machine, so if " + someOf(revoked) + " has switched, run `fleet rollback` there."
	}
	if len(undecided) > 0 {
		advice += " The deploy may still go live on " + someOf(undecided) + "."
	}
	return command, strings.TrimSpace(advice)
}

func succeededOf(jobs []*ledger.Entry) []*ledger.Entry {
	return slices.DeleteFunc(slices.Clone(jobs), func(e *ledger.Entry) bool { return e.State != ledger.Succeeded })
}

// haltAlarms gives one for each halted rollout, until its status is handled. One that has no status stands for a day.
// So does a second, if a cancel came too late for a machine, since the first one's command lacked that.
func (j *Jobs) haltAlarms(book *ledger.Book) (alarms []local.Alarm) {
	for _, g := range book.Groups {
		if g.Halt == nil {
			continue
		}
		jobs := slices.DeleteFunc(slices.Clone(book.Jobs), func(e *ledger.Entry) bool { return e.Side != ledger.Sent || e.Order().Group != g.ID })
		switched := succeededOf(jobs)
		stands := len(jobs) > 0 && j.haltStands(*g)
		hasSpread := len(switched) > g.SwitchedByHalt && slices.ContainsFunc(switched, func(e *ledger.Entry) bool { return time.Since(e.Ended) < alertLife })
		if !stands && !hasSpread {
			continue
		}
		known, _ := j.peers.View() // It only says which keys are revoked.
		command, advice := j.undoOf(known, book, *g.Halt, jobs)
		advice += " `fleet job " + g.ID + "` shows each machine."
		name := fmt.Sprintf("%s (%s)", g.ID, plaintext.Line(jobs[0].Letter.Topic))
		if stands {
			alarms = append(alarms, local.Alarm{Problem: fmt.Sprintf("Rollout %s has halted %s.", name, haltWords(*g.Halt)), Advice: advice, Letter: g.HaltSignal})
		}
		if hasSpread && command != "" {
			alarms = append(alarms, local.Alarm{Problem: fmt.Sprintf("Rollout %s has gone live on a further machine since it halted.", name), Advice: advice})
		}
	}
	return alarms
}

func (j *Jobs) haltStands(g ledger.Group) bool {
	if g.HaltSignal == "" {
		return time.Since(g.Halt.At) < alertLife
	}
	contents, _ := j.self.Box.Contents() // Whoever asks has just read it.
	return slices.ContainsFunc(contents.Waiting, func(r mailbox.Received) bool { return r.Key == g.HaltSignal })
}
