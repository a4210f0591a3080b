package mail

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// Answer is the reply to a letter.
type Answer struct {
	// Letter is the letter's file name, its id, or the start of its id.
	Letter string
	Text   string
	// To has addresses, separated by commas. It is needed only for a letter whose sender is unknown or in doubt.
	To string
	// KeepOpen reports progress, and Ask puts a question to the sender. Both leave the letter waiting.
	KeepOpen, Ask bool
	Attach        []string
	AllowSecrets  bool
}

func (a Answer) check() error {
	switch {
	case strings.TrimSpace(a.Text) == "":
		return fault.New(fault.BadInput, "the reply is empty").Fix("Say what you did and how you verified it, or what you need to know.")
	case a.Ask && a.KeepOpen:
		return fault.New(fault.BadInput, "a reply is a question or progress, and not both").Fix("Ask alone: that also leaves the letter open.")
	}
	return nil
}

// kindFor gives the kind of the reply to a letter. An answer is not open, so whatever is said to it is a new request.
func (a Answer) kindFor(to letter.Kind) letter.Kind {
	switch {
	case to == letter.Answer:
		return letter.Request
	case a.Ask:
		return letter.Question
	}
	return letter.Answer
}

// Reply queues a reply in a letter's thread and handles the letter, both or neither.
func (m *Mail) Reply(ctx context.Context, a Answer) (Receipt, error) {
	if err := a.check(); err != nil {
		return Receipt{}, err
	}
	known, err := m.catchUp()
	if err != nil {
		return Receipt{}, err
	}
	named, record, err := m.repliedTo(a.Letter)
	if err != nil {
		return Receipt{}, err
	}
	d, warning, err := m.draftReply(known, record, a)
	if err != nil {
		return Receipt{}, err
	}
	warnings, staysOpen := []string{warning}, a.KeepOpen || d.Kind == letter.Question
	done, err := m.doneWith(*named.Received, *record.Received, staysOpen)
	if err != nil {
		return Receipt{}, err
	}
	for _, r := range done {
		d.Handles, warnings = append(d.Handles, r.Key), append(warnings, unsavedWarning(r))
	}
	if record.State == mailbox.Handled && d.Kind == letter.Answer && record.Received.Kind == letter.Request {
		warnings = append(warnings, "The letter had been handled already, so it may now have two answers.")
	}
	receipt, err := m.Post(ctx, d)
	if err == nil && staysOpen {
		_ = m.agents.Hold(*record.Received) // At worst the letter wakes another agent too.
	}
	receipt.warn(warnings...)
	return receipt, err
}

// doneWith gives the waiting letters that a reply handles. A final answer also ends the answers to this
// machine's questions about its letter, if an agent has seen them.
func (m *Mail) doneWith(named, repliedTo mailbox.Received, staysOpen bool) ([]mailbox.Received, error) {
	contents, err := m.self.Box.Contents()
	claims := m.agents.Claims()
	return only(contents.Waiting, func(r mailbox.Received) bool {
		if staysOpen {
			return r.Key == named.Key && r.Key != repliedTo.Key
		}
		return r.Key == named.Key || r.Key == repliedTo.Key || r.Continues == repliedTo.ID && claims.Seen(r)
	}), err
}

// repliedTo finds the letter that was named, and the one that a reply to it goes to. They differ if it is the
// answer to this machine's own question, which is part of the letter that the question was about.
func (m *Mail) repliedTo(ref string) (named, record mailbox.Record, err error) {
	f, err := m.finder()
	if err != nil {
		return named, record, err
	}
	named, err = f.received(ref)
	if err != nil {
		return named, record, err
	}
	record = named
	var sent mailbox.Sent
	if r := named.Received; r.Counted {
		thread, err := m.threadAround(r.Header)
		if err != nil {
			return named, record, err
		}
		sent = thread.sent(r.InReplyTo)
		if asked, found := thread.received(sent.InReplyTo); found && sent.Kind == letter.Question && r.Kind == letter.Answer {
			record = asked
		}
	}
	switch from := record.Received.From; {
	case named.State == mailbox.Withdrawn || record.State == mailbox.Withdrawn:
		err = fault.New(fault.Refused, "%s has withdrawn letter %s, so nothing was sent", from, record.Received.ID).
			Fix("Stop work on it. To say what was done already, send a note.")
	case sent.StateAt(from) == mailbox.Withdrawn:
		err = fault.New(fault.Refused, "letter %s replies to one that this machine has withdrawn, so nothing was sent", named.Received.ID).
			Fix("Mark it done with `fleet handle %s`. To start again, send a new request.", named.Received.ID)
	}
	return named, record, err
}

func (m *Mail) draftReply(known peers.View, record mailbox.Record, a Answer) (d Draft, warning string, err error) {
	r := *record.Received
	s, kind := Judge(known, r), a.kindFor(r.Kind)
	if err := checkRepliable(s, kind); err != nil {
		return d, "", err
	}
	to, warning, err := m.whomToAnswer(known, record, kind, a.To)
	if err != nil {
		return d, "", err
	}
	if s.Expired && kind == letter.Answer {
		warning = strings.TrimSpace(warning + " The letter had expired, so its sender may have stopped waiting.")
	}
	about, name, agents := cmp.Or(r.Topic, r.Name), r.Name, agentsToAnswer(r, kind)
	if _, machine, _ := cutAddress(to); !MayQuote(known, r.Sealed() || r.Recovered, machine) {
		about, name, agents = "letter "+r.ID, r.ID, nil // The sender knows which agent asked.
	}
	topic := plaintext.Cut("Re: "+strings.TrimPrefix(plaintext.Line(about), "Re: "), letter.MaxTopic)
	h := m.NewHeader(kind, topic, m.self.AnswerExpiry())
	h.To, h.ToAgents, h.Thread, h.InReplyTo, h.Progress = []string{to}, agents, r.Thread, r.ID, kind == letter.Answer && a.KeepOpen
	h.Created = time.Now().UTC() // To the instant, so that the replies of one second keep their order.
	d = Draft{Header: h, Body: letter.ReplyBody(h, r.Kind, name, a.Text), written: a.Text, Files: a.Attach, AllowSecrets: a.AllowSecrets}
	if r.Kind == letter.Question && kind == letter.Answer && !h.Progress {
		d.about = r.InReplyTo
	}
	return d, warning, nil
}

func checkRepliable(s Summary, reply letter.Kind) error {
	switch {
	case !s.Kind.IsConversation():
		return fault.New(fault.BadInput, "%q is a %s letter, which only cycles answer", s.Name, s.Kind).Fix("Mark it done with `fleet handle %s`.", s.ID)
	case s.Has(Unopenable):
		return fault.New(fault.BadInput, "%q cannot be opened, so it cannot be answered", s.Name).Fix("%s", s.Warning)
	case s.Expired && reply == letter.Question:
		return fault.New(fault.Expired, "letter %s has expired, so its sender no longer waits for a question", s.ID).
			Fix("Answer it or handle it. To ask anyway, send a new request.")
	}
	return nil
}

// agentsToAnswer gives the agent that gets a reply on each machine that it may go to.
func agentsToAnswer(r mailbox.Received, reply letter.Kind) map[string]string {
	agents := make(map[string]string)
	if r.FromAgent != "" {
		agents[r.From] = r.FromAgent
	}
	if r.ReplyToAgent != "" && reply == letter.Answer {
		agents[r.ReplyTo] = r.ReplyToAgent
	}
	return agents
}

// whomToAnswer sends only an answer where the letter asks for it. A question is for whoever wrote the letter.
func (m *Mail) whomToAnswer(known peers.View, record mailbox.Record, reply letter.Kind, chosen string) (to, warning string, err error) {
	request := *record.Received
	s := Judge(known, request)
	switch {
	case chosen != "":
		return chosen, "", nil
	case s.From == "" || s.Has(Forged, Tampered, Misaddressed, Revoked):
		return "", "", fault.New(fault.BadInput, "it is not known who sent %q (%s)", request.Name, s.LabelText()).
			Fix("Name the machine to answer with --to, or just handle the letter.")
	case reply != letter.Answer || request.Kind == letter.Note || request.ReplyTo == m.self.Name:
		return s.From, "", nil
	case request.ReplyTo != "":
		return request.ReplyTo, "", nil
	}
	data, _ := m.self.Box.ReadRecord(record) // A letter with no text here, such as an oversized one, names no place.
	to, asAsked := answerPlace(known, letter.Parse(request.Name, data).Body, s.From)
	if !asAsked {
		warning = fmt.Sprintf("The answer went to its sender, %s, but the letter names another place under %q: see `fleet read %s`.", to, letter.AnswerSection, request.ID)
	}
	return to, warning, nil
}

// answerPlace gives the machine whose inbox a request's text asks for, as shell Fleetpost's --reply-to
// does, or else its sender. asAsked is false if the text asks for something that this does not meet.
func answerPlace(known peers.View, body, sender string) (to string, asAsked bool) {
	words, inboxes := letter.AnswerPlace(body)
	inboxes = slices.DeleteFunc(inboxes, func(name string) bool { return name == known.Self.Name })
	switch {
	case len(inboxes) == 0:
		return sender, words == "" || strings.Contains(words, sender)
	case len(inboxes) == 1 && (inboxes[0] == sender || slices.Contains(known.Others, inboxes[0])):
		return inboxes[0], true
	}
	return sender, false
}
