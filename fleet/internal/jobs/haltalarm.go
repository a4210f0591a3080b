package jobs

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/mailbox"
)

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
		switched, passed := succeededOf(jobs), j.self.Passed()
		stands := len(jobs) > 0 && j.haltStands(*g, passed)
		hasSpread := len(switched) > g.SwitchedByHalt && slices.ContainsFunc(switched, func(e *ledger.Entry) bool { return passed.Sub(e.Ended) < alertLife })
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

// noteTold follows the raising of the signal. Until then an alarm stands in any case, so that a kill loses none.
func (s *Sent) noteTold(book ledger.Book) error {
	isUntold := func(g *ledger.Group) bool { return g.Halt != nil && g.HaltTold.IsZero() }
	if !slices.ContainsFunc(book.Groups, isUntold) {
		return nil
	}
	return s.Ledger.Update(func(book *ledger.Book) error {
		for _, g := range book.Groups {
			if isUntold(g) {
				g.HaltTold = time.Now().UTC()
			}
		}
		return nil
	})
}

func (j *Jobs) haltStands(g ledger.Group, passed time.Time) bool {
	switch {
	case g.HaltTold.IsZero():
		return true
	case g.HaltSignal == "":
		return passed.Sub(g.HaltTold) < alertLife
	}
	contents, _ := j.self.Box.Contents() // Whoever asks has just read it.
	return slices.ContainsFunc(contents.Waiting, func(r mailbox.Received) bool { return r.Key == g.HaltSignal })
}
