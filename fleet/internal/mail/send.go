package mail

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/until"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/parcel"
)

// Request is a letter that asks for something. All of To, Topic, Want, Done and Until are needed.
type Request struct {
	// To is a selector: names, "tag:gpu", "web-*" or "all", each of which may follow an agent's name and an @.
	To    []string
	Topic string
	Want  string
	// Done says how the recipient will know that it has finished.
	Done string
	// Until is a date, a timestamp, a duration, "today" or "tomorrow".
	Until string
	// ReplyTo is an address for the answer to go to, or words that say where to put it.
	ReplyTo string
	// Attach has the paths of files and folders, which travel as they are now.
	Attach []string
	// AllowSecrets sends the letter even if it seems to hold one.
	AllowSecrets bool
}

func (r Request) check() error {
	if err := letter.CheckSize(len(r.Want) + len(r.Done) + len(r.ReplyTo)); err != nil {
		return err
	}
	for _, field := range []struct{ name, text string }{
		{"a recipient", strings.Join(r.To, "")}, {"a topic", r.Topic}, {"what is wanted", r.Want},
		{`what "done" means`, r.Done}, {"how long it is valid", r.Until},
	} {
		if strings.TrimSpace(field.text) == "" {
			return fault.New(fault.BadInput, "the request lacks %s", field.name).
				Fix(`A request is complete: to whom, a topic, what is wanted, what "done" means, and until when.`)
		}
	}
	return checkTopic(r.Topic)
}

func checkTopic(topic string) error {
	if len(topic) > letter.MaxTopic {
		return fault.New(fault.TooLarge, "the topic is over %d bytes", letter.MaxTopic).Fix("Keep it to a line, and put the rest in the letter's text.")
	}
	return nil
}

// Send queues a request and tries the remote briefly. A letter that could only be queued is no error.
func (m *Mail) Send(ctx context.Context, r Request) (Receipt, error) {
	if err := r.check(); err != nil {
		return Receipt{}, err
	}
	expires, err := until.Parse(r.Until, time.Now())
	if err != nil {
		return Receipt{}, err
	}
	known, err := m.peers.View()
	if err != nil {
		return Receipt{}, err
	}
	h := m.NewHeader(letter.Request, plaintext.Line(r.Topic), expires)
	h.To = r.To
	answerTo := cmp.Or(strings.TrimSpace(r.ReplyTo), m.self.Name)
	agent, machine, err := cutAddress(answerTo)
	if err == nil && (machine == m.self.Name || slices.Contains(known.Others, machine)) {
		if machine != m.self.Name || agent != "" {
			h.ReplyTo, h.ReplyToAgent = machine, agent
		}
		answerTo = letter.AnswerPlaceFor(h, machine)
	}
	return m.Post(ctx, Draft{
		Header: h, Body: letter.RequestBody(h, r.Want, r.Done, answerTo), Files: r.Attach, AllowSecrets: r.AllowSecrets,
		written: strings.Join([]string{r.Topic, r.Want, r.Done, r.ReplyTo}, "\n"),
	})
}

// Note is a letter that needs no answer. All of To, Topic and Text are needed.
type Note struct {
	// To is as in [Request].
	To           []string
	Topic, Text  string
	Attach       []string
	AllowSecrets bool
}

// SendNote is [Mail.Send] for a note.
func (m *Mail) SendNote(ctx context.Context, n Note) (Receipt, error) {
	if slices.ContainsFunc([]string{strings.Join(n.To, ""), n.Topic, n.Text}, func(text string) bool { return strings.TrimSpace(text) == "" }) {
		return Receipt{}, fault.New(fault.BadInput, "the note lacks its recipient, its topic or its text").Fix("Give all three.")
	}
	if err := checkTopic(n.Topic); err != nil {
		return Receipt{}, err
	}
	h := m.NewHeader(letter.Note, plaintext.Line(n.Topic), m.self.AnswerExpiry())
	h.To = n.To
	return m.Post(ctx, Draft{Header: h, Body: letter.NoteBody(h, n.Text), Files: n.Attach, AllowSecrets: n.AllowSecrets, written: n.Topic + "\n" + n.Text})
}

// NewHeader starts a letter from this machine, in a thread of its own.
func (m *Mail) NewHeader(kind letter.Kind, topic string, expires time.Time) letter.Header {
	id := letter.NewID()
	h := letter.Header{
		ID: id, Thread: id, Kind: kind, From: m.self.Name, Topic: topic,
		Created: time.Now().UTC().Truncate(time.Second), Expires: until.RoundUp(expires),
	}
	// The other kinds are the machine's own, though an agent's process may write them.
	if kind.IsConversation() || kind == letter.Job {
		h.FromAgent = m.agents.Name
	}
	return h
}

// Draft is a letter that is about to be checked, signed and queued.
type Draft struct {
	letter.Header
	Body string
	// Files has the paths to attach.
	Files        []string
	AllowSecrets bool
	// Handles are the keys of waiting letters that are done with once this one is queued.
	Handles []string
	// Bare is as in [mailbox.Posting].
	Bare bool
	// ReceiptSecret is as in [mailbox.Posting].
	ReceiptSecret string
	// Stage is as in [Batch.Link].
	Stage int
	// about is as in [mailbox.Posting].
	about string
	// written is what the sender put into the body, where that is less than all of it.
	written string
}

// text is what is checked for secrets. It leaves out the form around the sender's words,
// or a weak password such as "fleet" or "2026" would stop every letter.
func (d Draft) text() string {
	if d.Job != nil {
		return string(d.Job.Args.RawMessage) // Its topic and body are made from these.
	}
	return cmp.Or(d.written, d.Body)
}

// Post queues a draft and tries the remote briefly.
func (m *Mail) Post(ctx context.Context, d Draft) (Receipt, error) {
	visit := m.self.BriefVisit(ctx)
	sent, err := m.queue(ctx, visit, d)
	if err != nil {
		return Receipt{}, err
	}
	return m.dispatch(ctx, visit, d, sent), nil
}

// dispatch uploads a draft that has just been queued.
func (m *Mail) dispatch(ctx context.Context, visit local.LazyVisit, d Draft, sent mailbox.Sent) Receipt {
	v, sendErr := visit()
	if sendErr == nil {
		_, sendErr = m.self.Box.Send(ctx, v, m.Sealings(), transfer(ctx, "upload"), sent)
	}
	if len(d.Handles) > 0 {
		// The letter is accepted, and a later cycle makes up for whatever fails here.
		_ = m.Changed()
		_ = m.FileNow(ctx, visit)
	}
	return m.receipt(sent, d, sendErr)
}

func (m *Mail) queue(ctx context.Context, visit local.LazyVisit, d Draft) (mailbox.Sent, error) {
	b := Batch{Drafts: []Draft{d}, Files: d.Files, AllowSecrets: d.AllowSecrets}
	if err := b.checkText(m.self); err != nil {
		return mailbox.Sent{}, err
	}
	if err := m.address(ctx, visit, &b.Drafts[0].Header); err != nil {
		return mailbox.Sent{}, err
	}
	return theLetter(b.accept(ctx, m, visit))
}

// Queue is for a letter that nobody is there to be refused: one that may not go yet waits in the outbox. The visit may be nil.
func (m *Mail) Queue(ctx context.Context, visit local.LazyVisit, d Draft, sources []parcel.Source) (mailbox.Sent, error) {
	p, err := m.plan(ctx, visit, d.To, len(sources) > 0)
	if err != nil {
		return mailbox.Sent{}, err
	}
	return theLetter(Batch{Drafts: []Draft{d}, Sources: sources}.enqueue(ctx, m, p))
}

func theLetter(letters []mailbox.Sent, err error) (mailbox.Sent, error) {
	if err != nil {
		return mailbox.Sent{}, err
	}
	return letters[0], nil
}

// TrySending uploads a queued letter, and leaves what fails to the next cycle.
func (m *Mail) TrySending(ctx context.Context, visit local.LazyVisit, sent mailbox.Sent) {
	v, err := visit()
	if err != nil {
		return
	}
	changes, _ := m.self.Box.Send(ctx, v, m.Sealings(), transfer(ctx, "upload"), sent)
	for _, change := range changes {
		if change.Plain {
			event.Tell(ctx, "notice", "The %s %s is not sealed for %s, so whoever reads the storage can read it.", sent.Kind, sent.ID, change.To)
		}
	}
}

// SecretError refuses to send what holds a secret.
func SecretError(where string, found *secrets.Found) error {
	return fault.New(fault.HoldsSecret, "%s holds %w, and nothing was sent", where, found).
		Fix("Ask for the action, not for access: the machine that has the secret can do the work. If it is no secret, a person can send it with `fleet` and --allow-secrets.")
}
