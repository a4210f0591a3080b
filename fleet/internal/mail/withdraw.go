package mail

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// Withdrawal is the outcome of [Mail.Withdraw].
type Withdrawal struct {
	ID    string        `json:"id"`
	Topic string        `json:"topic"`
	State mailbox.State `json:"state"`
	// Recipients has the letter's state for each, since some may have been done with it already.
	Recipients []OutstandingSend `json:"recipients"`
	// Note says when the recipients learn of it.
	Note    string `json:"note"`
	Warning string `json:"warning,omitempty"`
}

// Withdraw takes back an open letter. Where it may have arrived, a withdrawal follows it. Doing so again is no error.
func (m *Mail) Withdraw(ctx context.Context, ref string) (Withdrawal, error) {
	sent, err := m.withdrawable(ref)
	if err != nil {
		return Withdrawal{}, err
	}
	w := Withdrawal{ID: sent.ID, Topic: sent.Topic, State: mailbox.Withdrawn, Note: "It had been withdrawn already."}
	if sent.State().Open() {
		w.Note = "It had not left this machine."
		if _, err := m.self.Box.Withdraw(sent.ID); err != nil {
			return Withdrawal{}, err
		}
		sent = m.latest(sent)
	}
	if sent.State().Open() {
		receipt, err := m.sendWithdrawal(ctx, sent)
		if err != nil {
			return Withdrawal{}, err
		}
		w.Note = strings.TrimSpace("It stops waiting in its recipient's next cycle, though work on it may have begun. " + receipt.Note)
		w.Warning, sent = receipt.Warning, m.latest(sent)
	}
	known, _ := m.peers.View() // The letter is withdrawn, whatever else can be told of it.
	w.Recipients = sendsOf(known, sent)
	return w, nil
}

func (m *Mail) withdrawable(ref string) (mailbox.Sent, error) {
	if _, err := m.catchUp(); err != nil {
		return mailbox.Sent{}, err
	}
	record, err := m.find(ref)
	if err != nil {
		return mailbox.Sent{}, err
	}
	sent := record.Sent
	switch {
	case sent == nil:
		err = fault.New(fault.Refused, "%q is a letter that this machine received, and only its sender can withdraw it", record.Name()).
			Fix("Mark it done with `fleet handle %s`.", record.Received.ID)
	case !sent.Kind.IsConversation():
		err = fault.New(fault.BadInput, "%s is a %s, which cannot be withdrawn", sent.ID, sent.Kind).Fix("`fleet jobs` lists the jobs that can be cancelled.")
	case sent.FromAgent != "" && m.agents.Name != "" && !m.agents.Is(sent.FromAgent):
		err = fault.New(fault.Refused, "letter %s was sent by the agent %s, and not by %s", sent.ID, sent.FromAgent, m.agents.Name).
			Fix("A person can withdraw it with `fleet cancel %s --as %s`.", sent.ID, sent.FromAgent)
	case slices.ContainsFunc(sent.Deliveries, func(d mailbox.Delivery) bool {
		return d.State == mailbox.Withdrawn || d.State.Open() && sent.Closed.IsZero()
	}):
		return *sent, nil
	default:
		err = fault.New(fault.Refused, "letter %s is %s, so it can no longer be withdrawn", sent.ID, sent.Shown()).Fix("Send a note that says what has changed.")
	}
	return mailbox.Sent{}, err
}

// sendWithdrawal closes the letter for the recipients that hold it open, and handles their questions about it, in the commit that queues the withdrawal.
func (m *Mail) sendWithdrawal(ctx context.Context, sent mailbox.Sent) (Receipt, error) {
	contents, err := m.self.Box.Contents()
	if err != nil {
		return Receipt{}, err
	}
	known, _ := m.peers.View() // What cannot be read counts as not sealed.
	about, name := sent.Topic, sent.Name
	var to []string
	for _, d := range sent.Deliveries {
		if !d.State.Open() {
			continue
		}
		to = append(to, d.To)
		if !MayQuote(known, !d.WentPlain(), d.To) {
			about, name = "letter "+sent.ID, sent.ID
		}
	}
	h := m.NewHeader(letter.Withdrawal, plaintext.Cut("Withdrawn: "+about, letter.MaxTopic), m.self.AnswerExpiry())
	h.To, h.Thread, h.InReplyTo, h.Created = to, sent.Thread, sent.ID, time.Now().UTC()
	d := Draft{Header: h, Body: letter.WithdrawalBody(h, name), about: sent.ID}
	for _, r := range contents.Waiting {
		if r.Kind == letter.Question && r.Counted && r.InReplyTo == sent.ID && slices.Contains(to, r.From) {
			d.Handles = append(d.Handles, r.Key)
		}
	}
	withdrawal, err := m.Queue(ctx, nil, d, nil)
	if err != nil {
		return Receipt{}, err
	}
	return m.dispatch(ctx, m.self.BriefVisit(ctx), d, withdrawal), nil
}
