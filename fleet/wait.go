package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/until"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox"
)

// Outcome is what ended a wait.
type Outcome string

// A wait for an answer also ends once none can come.
const (
	NewMail        Outcome = "new-mail"
	AnswerArrived  Outcome = "answered"
	HandledSilent  Outcome = "handled"
	ExpiredWaiting Outcome = "expired"
	TakenBack      Outcome = "withdrawn"
	TimedOut       Outcome = "timeout"
)

// Waited is the result of [Machine.Wait].
type Waited struct {
	Outcome  Outcome `json:"outcome"`
	TimedOut bool    `json:"timed_out"`
	// Letters are the new ones, or the answers.
	Letters []Summary `json:"letters"`
	Total   int       `json:"total"`
	// PendingCount is all that waits, new or not.
	PendingCount int `json:"pending_count"`
	// LastFailure is set if cycles are failing.
	LastFailure *Failure `json:"last_failure,omitempty"`
}

// ParseDuration reads a length of time as people write it, such as 90s, 10m or 3d.
func ParseDuration(text string) (time.Duration, error) { return until.ParseDuration(text) }

// Wait runs cycles until new mail arrives, or with ref until the answer to that sent letter does.
// It also wakes when another process's cycle brings it. A timeout of zero is none.
func (m *Machine) Wait(ctx context.Context, ref string, timeout time.Duration) (Waited, error) {
	var check awaited
	var err error
	if ref == "" {
		check, err = m.awaitMail(ctx)
	} else {
		check, err = m.awaitAnswer(ctx, ref)
	}
	if err != nil {
		return Waited{}, err
	}
	var waited Waited
	done, err := m.whileCycling(ctx, timeout, func(cycles int) (bool, error) {
		known, err := m.knowledge()
		if err != nil {
			return false, err
		}
		contents, err := m.box.Contents()
		if err != nil {
			return false, err
		}
		outcome, letters, err := check(known, contents, cycles)
		waited = Waited{Outcome: outcome, Letters: []Summary{}, Total: len(letters), PendingCount: len(known.mail(contents.Waiting))}
		for _, r := range letters {
			waited.Letters = append(waited.Letters, known.judge(r))
		}
		return outcome != "", err
	})
	if !done && err == nil {
		var last cycleRecord
		last, err = m.lastCycle()
		waited.Outcome, waited.TimedOut, waited.LastFailure = TimedOut, true, last.Failure
	}
	return waited, err
}

// awaited looks at the mail after so many cycles. It gives no outcome while the wait goes on.
type awaited func(known knowledge, contents mailbox.Contents, cycles int) (Outcome, []mailbox.Received, error)

func (m *Machine) awaitMail(ctx context.Context) (awaited, error) {
	before, err := m.box.Contents()
	event.Tell(ctx, "wait", "waiting for new mail")
	old := make(map[string]bool)
	for _, r := range before.Waiting {
		old[r.Key] = r.Announced
	}
	return func(known knowledge, contents mailbox.Contents, _ int) (Outcome, []mailbox.Received, error) {
		fresh := slices.DeleteFunc(known.mail(contents.Waiting), func(r mailbox.Received) bool {
			return old[r.Key] || known.judge(r).FromRetired()
		})
		if len(fresh) == 0 {
			return "", nil, nil
		}
		return NewMail, fresh, nil
	}, err
}

func (m *Machine) awaitAnswer(ctx context.Context, ref string) (awaited, error) {
	record, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	if record.Sent == nil {
		return nil, fault.New(fault.BadInput, "%q is a letter that this machine received", record.Name()).
			Fix("Name one that it sent, or none to wait for any new mail.")
	}
	event.Tell(ctx, "wait", "waiting for the answer to %s", record.Sent.ID)
	sent, closedAt := *record.Sent, -1
	return func(known knowledge, contents mailbox.Contents, cycles int) (Outcome, []mailbox.Received, error) {
		answers := func(r mailbox.Received) bool {
			if r.InReplyTo != sent.ID || !slices.Contains(sent.To, r.From) {
				return false
			}
			// An answer that was counted before its sender was retired still stands.
			s := known.judge(r)
			return s.fromMember() || s.Verified && r.Counted
		}
		if waiting := slices.DeleteFunc(known.mail(contents.Waiting), func(r mailbox.Received) bool { return !answers(r) }); len(waiting) > 0 {
			return AnswerArrived, waiting, nil
		}
		if i := slices.IndexFunc(contents.Sent, func(s mailbox.Sent) bool { return s.ID == sent.ID }); i >= 0 {
			sent = contents.Sent[i]
		}
		switch state := sent.State(); {
		case state.Open():
			return "", nil, nil
		case slices.ContainsFunc(sent.Deliveries, func(d mailbox.Delivery) bool { return d.State == mailbox.Answered }):
			handled, err := m.pastAnswers(sent, answers)
			return AnswerArrived, handled, err
		case closedAt < 0:
			closedAt = cycles
		case cycles > closedAt+1 || closedAt == 0 && cycles > 0:
			// Only a cycle begun after the letter closed is sure to have seen its answer.
			return Outcome(state), nil, nil
		}
		return "", nil, nil
	}, nil
}

func (m *Machine) pastAnswers(sent mailbox.Sent, answers func(mailbox.Received) bool) (letters []mailbox.Received, err error) {
	records, err := m.box.History(mailbox.Search{Named: sent.Thread, Match: func(r mailbox.Record) bool {
		return r.Received != nil && answers(*r.Received)
	}})
	for _, r := range records {
		letters = append(letters, *r.Received)
	}
	return letters, err
}
