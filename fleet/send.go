package fleet

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/until"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/parcel"
)

// Request is a letter that asks for something. All of To, Topic, Want, Done and Until are needed.
type Request struct {
	// To names machines, or is "all".
	To    []string
	Topic string
	Want  string
	// Done says how the recipient will know that it has finished.
	Done string
	// Until is a date, a timestamp, a duration, "today" or "tomorrow".
	Until string
	// ReplyTo is a machine for the answer to go to, or words that say where to put it.
	ReplyTo string
	// Attach has the paths of files and folders, which travel as they are now.
	Attach []string
	// AllowSecrets sends the letter even if it seems to hold one.
	AllowSecrets bool
}

// Receipt says that a letter was accepted, and how far it got at once.
type Receipt struct {
	ID       string        `json:"id"`
	Filename string        `json:"filename"`
	State    mailbox.State `json:"state"`
	// Note says why a letter is still queued.
	Note string `json:"note,omitempty"`
	// Warning tells of the answered letter: that its attachments were not saved, or that it wants its answer elsewhere.
	Warning    string            `json:"warning,omitempty"`
	SentTo     string            `json:"sent_to"`
	Recipients []OutstandingSend `json:"recipients"`
	RemotePath string            `json:"remote_path"`
	Body       string            `json:"body"`
	// Total counts the characters of the whole body.
	Total int `json:"total"`
	More
}

// Shorten cuts the body, which the sender already has. [Machine.Read] gives the rest.
func (r *Receipt) Shorten(characters int) {
	r.Body, _ = cutText(r.Body, Page{Limit: characters}, &r.More)
}

// draft is a letter that is about to be checked, signed and queued.
type draft struct {
	letter.Header
	body string
	// written is what the sender put into the body, where that is less than all of it.
	written      string
	attach       []string
	allowSecrets bool
	// handles are the keys of waiting letters that are done with once this one is queued.
	handles []string
}

// text is what is checked for secrets. It leaves out the form around the sender's words,
// or a weak password such as "fleet" or "2026" would stop every letter.
func (d draft) text() string {
	if d.Job != nil {
		return string(d.Job.Args.RawMessage) // Its topic and body are made from these.
	}
	return cmp.Or(d.written, d.body)
}

func (m *Machine) newHeader(kind letter.Kind, topic string, expires time.Time) letter.Header {
	id := letter.NewID()
	return letter.Header{
		ID: id, Thread: id, Kind: kind, From: m.name, Topic: topic,
		Created: time.Now().UTC().Truncate(time.Second), Expires: expires.UTC().Add(time.Second - 1).Truncate(time.Second),
	}
}

// Send queues a request and tries the remote briefly. A letter that could only be queued is no error.
func (m *Machine) Send(ctx context.Context, r Request) (Receipt, error) {
	if err := r.check(); err != nil {
		return Receipt{}, err
	}
	expires, err := until.Parse(r.Until, time.Now())
	if err != nil {
		return Receipt{}, err
	}
	known, err := m.knowledge()
	if err != nil {
		return Receipt{}, err
	}
	h := m.newHeader(letter.Request, plaintext.Line(r.Topic), expires)
	h.To = r.To
	answerTo := cmp.Or(strings.TrimSpace(r.ReplyTo), m.name)
	if slices.Contains(known.others, answerTo) {
		h.ReplyTo = answerTo
	}
	if h.ReplyTo != "" || answerTo == m.name {
		answerTo = "In " + answerTo + "/inbox/, where `fleet reply " + h.ID + "` puts it."
	}
	return m.post(ctx, draft{
		Header: h, body: letter.RequestBody(h, r.Want, r.Done, answerTo), attach: r.Attach, allowSecrets: r.AllowSecrets,
		written: strings.Join([]string{r.Topic, r.Want, r.Done, r.ReplyTo}, "\n"),
	})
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
	if len(r.Topic) > letter.MaxTopic {
		return fault.New(fault.TooLarge, "the topic is over %d bytes", letter.MaxTopic).Fix("Keep it to a line, and put the rest in what is wanted.")
	}
	return nil
}

// errand is the brief try at the remote that one operation makes, at most once.
type errand func() (*mailbox.Visit, error)

func (m *Machine) errand(ctx context.Context) errand {
	return sync.OnceValues(func() (*mailbox.Visit, error) { return m.glance(ctx, briefPatience) })
}

func (m *Machine) post(ctx context.Context, d draft) (Receipt, error) {
	visit := m.errand(ctx)
	sent, err := m.queue(ctx, visit, d)
	if err != nil {
		return Receipt{}, err
	}
	if d.Job != nil {
		if err := m.ledger.Update(func(book *ledger.Book) error { recordSent(book, sent); return nil }); err != nil {
			return Receipt{}, m.takeBack(sent, err)
		}
	}
	v, sendErr := visit()
	if sendErr == nil {
		_, sendErr = m.box.Send(ctx, v, sent, transfer(ctx, "upload"))
	}
	if len(d.handles) > 0 {
		// The letter is accepted, and a later cycle makes up for whatever fails here.
		_, _ = m.refreshSignal(nil)
		_ = m.fileNow(ctx, visit)
	}
	return m.receipt(sent, d.body, sendErr), nil
}

// takeBack keeps a job that is reported as failed from leaving, for whoever sent it will send it again.
func (m *Machine) takeBack(sent mailbox.Sent, why error) error {
	if withdrawn, err := m.box.Withdraw(sent.ID); err != nil || !withdrawn {
		return fault.From(why).Fix("%s Job %s is on its way all the same, so do not send it again.", fault.From(why).Hint, sent.ID)
	}
	return why
}

func (m *Machine) queue(ctx context.Context, visit errand, d draft) (mailbox.Sent, error) {
	if err := letter.CheckSize(len(d.body)); err != nil {
		return mailbox.Sent{}, err
	}
	if !d.allowSecrets {
		if what, found := m.scanner().Find(d.text()); found {
			return mailbox.Sent{}, secretError("the letter", &secrets.Found{What: what})
		}
	}
	var err error
	if d.To, err = m.recipients(ctx, visit, d.To); err != nil {
		return mailbox.Sent{}, err
	}
	sources, err := m.sources(d.attach, d.allowSecrets)
	if err != nil {
		return mailbox.Sent{}, err
	}
	defer closeSources(sources)
	return m.seal(ctx, d, sources)
}

// seal copies the attachments, signs the letter and puts it in the outbox.
func (m *Machine) seal(ctx context.Context, d draft, sources []parcel.Source) (mailbox.Sent, error) {
	key, err := m.key()
	if err != nil {
		return mailbox.Sent{}, err
	}
	attachments, release, err := m.box.Snapshot(ctx, d.ID, sources, transfer(ctx, "copy"))
	if err != nil {
		return mailbox.Sent{}, err
	}
	defer release()
	d.Attach(attachments)
	sealed, err := letter.Seal(d.Header, d.body+letter.AttachmentsSection(d.Header), key)
	if err != nil {
		return mailbox.Sent{}, err
	}
	return m.box.Queue(d.Header, sealed, d.handles...)
}

func secretError(where string, found *secrets.Found) error {
	return fault.New(fault.HoldsSecret, "%s holds %w, and nothing was sent", where, found).
		Fix("Ask for the action, not for access: the machine that has the secret can do the work. If it is no secret, a person can send it with `fleet` and --allow-secrets.")
}

func (m *Machine) receipt(sent mailbox.Sent, body string, sendErr error) Receipt {
	// The letter is accepted, so a failure to read its news must not look like a failure to send.
	known, _ := m.knowledge()
	if now, _, _ := m.box.FindSent(sent.ID); now.Name != "" {
		sent = now
	}
	r := Receipt{
		ID: sent.ID, Filename: sent.Name, State: sent.State(), SentTo: strings.Join(sent.To, ","), Recipients: known.sendsOf(sent),
		RemotePath: strings.TrimSuffix(m.remote.String(), "/") + "/" + path.Join(sent.To[0], "inbox", sent.Name),
	}
	r.Body, r.Total = cutText(body+letter.AttachmentsSection(sent.Header), Page{}, &r.More)
	if r.State == mailbox.Queued {
		why := "another process is sending it"
		for _, d := range sent.Deliveries {
			why = cmp.Or(d.Why, why)
		}
		r.Note = m.leftToCycle("The letter is queued", why, sendErr)
	}
	return r
}

// leftToCycle words the note for a change that took effect here but not yet in the shared folder.
func (m *Machine) leftToCycle(done, why string, err error) string {
	hint := ""
	if err != nil {
		described := m.describe(err)
		if why = described.Message; described.Code != fault.Unreachable {
			hint = described.Hint
		}
	}
	return strings.TrimSpace(done + ", and a later cycle completes it: " + strings.TrimSuffix(why, ".") + ". " + hint)
}
