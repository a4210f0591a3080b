package mail

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// Answer is the reply to a letter.
type Answer struct {
	// Letter is the request's file name, its id, or the start of its id.
	Letter string
	Text   string
	// To names machines, separated by commas. It is needed only for a letter whose sender is unknown or in doubt.
	To string
	// KeepOpen leaves the request waiting, for an answer that is not the last.
	KeepOpen     bool
	Attach       []string
	AllowSecrets bool
}

// Reply queues an answer in the request's thread and handles the request, both or neither.
func (m *Mail) Reply(ctx context.Context, a Answer) (Receipt, error) {
	if strings.TrimSpace(a.Text) == "" {
		return Receipt{}, fault.New(fault.BadInput, "the answer is empty").Fix("Say what you did, and how you verified it.")
	}
	f, err := m.finder()
	if err != nil {
		return Receipt{}, err
	}
	record, err := f.received(a.Letter)
	if err != nil {
		return Receipt{}, err
	}
	request := record.Received
	to, warning, err := m.whomToAnswer(record, a.To)
	if err != nil {
		return Receipt{}, err
	}
	about, name := cmp.Or(request.Topic, request.Name), request.Name
	if !m.MayQuote(request.Sealed() || request.Recovered, to) {
		about, name = "letter "+request.ID, request.ID
	}
	topic := plaintext.Cut("Re: "+plaintext.Line(about), letter.MaxTopic)
	h := m.NewHeader(letter.Answer, topic, m.self.AnswerExpiry())
	h.To, h.Thread, h.InReplyTo = []string{to}, request.Thread, request.ID
	d := Draft{Header: h, Body: letter.AnswerBody(h, name, a.Text), written: a.Text, Files: a.Attach, AllowSecrets: a.AllowSecrets}
	if !a.KeepOpen {
		d.Handles = []string{request.Key}
	}
	receipt, err := m.Post(ctx, d)
	if !a.KeepOpen && record.State == mailbox.Waiting {
		warning += " " + unsavedWarning(*request)
	}
	receipt.Warning = strings.TrimSpace(strings.TrimSpace(warning) + " " + receipt.Warning)
	return receipt, err
}

func (m *Mail) whomToAnswer(record mailbox.Record, chosen string) (to, warning string, err error) {
	known, err := m.peers.View()
	if err != nil {
		return "", "", err
	}
	request := *record.Received
	s := Judge(known, request)
	doubtful := s.Has(Forged, Tampered, Misaddressed, Revoked)
	switch {
	case request.Kind == letter.Answer:
		return "", "", fault.New(fault.BadInput, "%q is an answer, so it cannot be answered", request.Name).
			Fix("Mark it done with `fleet handle %s`. To ask for more, send a new request.", request.ID)
	case request.Kind == letter.Status || request.Kind == letter.Cancel || request.Kind == letter.Job:
		return "", "", fault.New(fault.BadInput, "%q is a %s letter, which only cycles answer", request.Name, request.Kind).Fix("Mark it done with `fleet handle %s`.", request.ID)
	case s.Has(Unopenable):
		return "", "", fault.New(fault.BadInput, "%q cannot be opened, so it cannot be answered", request.Name).Fix("%s", s.Warning)
	case chosen != "":
		return chosen, "", nil
	case s.From == "" || doubtful:
		return "", "", fault.New(fault.BadInput, "it is not known who sent %q (%s)", request.Name, s.LabelText()).
			Fix("Name the machine to answer with --to, or just handle the letter.")
	case request.ReplyTo == m.self.Name:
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
