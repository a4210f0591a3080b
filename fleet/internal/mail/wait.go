package mail

import (
	"context"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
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

// Waited is the result of [Mail.Wait].
type Waited struct {
	Outcome  Outcome `json:"outcome"`
	TimedOut bool    `json:"timed_out"`
	// Letters are the new ones, or the answers.
	Letters []Summary `json:"letters"`
	Total   int       `json:"total"`
	// PendingCount is all that waits, new or not.
	PendingCount int `json:"pending_count"`
	// LastFailure is set if cycles are failing.
	LastFailure *local.Failure `json:"last_failure,omitempty"`
}

// Wait runs cycles until new mail arrives, or with ref until the answer to that sent letter does.
// It also wakes when another process's cycle brings it. A timeout of zero is none.
func (m *Mail) Wait(ctx context.Context, ref string, timeout time.Duration) (Waited, error) {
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
	done, err := m.self.WhileCycling(ctx, timeout, func(cycles int) (bool, error) {
		known, contents, err := m.Contents()
		if err != nil {
			return false, err
		}
		outcome, letters, err := check(known, contents, cycles)
		waited = Waited{Outcome: outcome, Letters: []Summary{}, Total: len(letters), PendingCount: len(ForPeople(known, contents.Waiting))}
		for _, r := range letters {
			waited.Letters = append(waited.Letters, Judge(known, r))
		}
		return outcome != "", err
	})
	if !done && err == nil {
		var last local.CycleRecord
		last, err = m.self.LastCycle()
		waited.Outcome, waited.TimedOut, waited.LastFailure = TimedOut, true, last.Failure
	}
	return waited, err
}

// awaited looks at the mail after so many cycles. It gives no outcome while the wait goes on.
type awaited func(known peers.View, contents mailbox.Contents, cycles int) (Outcome, []mailbox.Received, error)

func (m *Mail) awaitMail(ctx context.Context) (awaited, error) {
	before, err := m.self.Box.Contents()
	event.Tell(ctx, "wait", "waiting for new mail")
	old := make(map[string]bool)
	for _, r := range before.Waiting {
		old[r.Key] = r.Announced
	}
	return func(known peers.View, contents mailbox.Contents, _ int) (Outcome, []mailbox.Received, error) {
		fresh := slices.DeleteFunc(ForPeople(known, contents.Waiting), func(r mailbox.Received) bool {
			return old[r.Key] || !Judge(known, r).Wakes()
		})
		if len(fresh) == 0 {
			return "", nil, nil
		}
		return NewMail, fresh, nil
	}, err
}

func (m *Mail) awaitAnswer(ctx context.Context, ref string) (awaited, error) {
	record, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	if record.Sent == nil {
		return nil, fault.New(fault.BadInput, "%q is a letter that this machine received", record.Name()).
			Fix("Name one that it sent, or none to wait for any new mail.")
	}
	event.Tell(ctx, "wait", "waiting for the answer to %s", record.Sent.ID)
	// Only a cycle begun after the letter closed is sure to have seen its answer. tooEarly counts those before.
	sent, tooEarly := *record.Sent, -1
	if !sent.State().Open() {
		tooEarly = 0
	}
	return func(known peers.View, contents mailbox.Contents, cycles int) (Outcome, []mailbox.Received, error) {
		answers := func(r mailbox.Received) bool {
			if r.InReplyTo != sent.ID || !slices.Contains(sent.To, r.From) {
				return false
			}
			// An answer that was counted before its sender was retired still stands.
			s := Judge(known, r)
			return s.Believed() || s.Verified && r.Counted
		}
		if waiting := slices.DeleteFunc(ForPeople(known, contents.Waiting), func(r mailbox.Received) bool { return !answers(r) }); len(waiting) > 0 {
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
		case tooEarly < 0:
			tooEarly = cycles + 1
		case cycles > tooEarly:
			return Outcome(state), nil, nil
		}
		return "", nil, nil
	}, nil
}

func (m *Mail) pastAnswers(sent mailbox.Sent, answers func(mailbox.Received) bool) (letters []mailbox.Received, err error) {
	records, err := m.self.Box.History(mailbox.Search{Named: sent.Thread, Match: func(r mailbox.Record) bool {
		return r.Received != nil && answers(*r.Received)
	}})
	for _, r := range records {
		letters = append(letters, *r.Received)
	}
	return letters, err
}
