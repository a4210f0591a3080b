package mail

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/doctor"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/paging"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/duration"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// Receipt says that a letter was accepted, and how far it got at once.
type Receipt struct {
	ID       string        `json:"id"`
	Filename string        `json:"filename"`
	Kind     letter.Kind   `json:"kind"`
	Thread   string        `json:"thread"`
	State    mailbox.State `json:"state"`
	// Sealed is set if the storage can read neither it nor its attachments, for any recipient.
	Sealed bool `json:"sealed"`
	// Note says why a letter is still queued.
	Note string `json:"note,omitempty"`
	// Warning says who gets it plain, and which agent is not published. It also tells of the answered letter: that its attachments were not saved, or that it wants its answer elsewhere.
	Warning    string            `json:"warning,omitempty"`
	SentTo     string            `json:"sent_to"`
	Recipients []OutstandingSend `json:"recipients"`
	RemotePath string            `json:"remote_path"`
	Body       string            `json:"body"`
	// Total counts the characters of the whole body.
	Total int `json:"total"`
	paging.More
}

// Shorten cuts the body, which the sender already has. [Mail.Read] gives the rest.
func (r *Receipt) Shorten(characters int) {
	r.Body, _ = paging.CutText(r.Body, paging.Page{Limit: characters}, &r.More)
}

// warn puts sentences ahead of the warning so far.
func (r *Receipt) warn(sentences ...string) {
	r.Warning = strings.Join(slices.DeleteFunc(append(sentences, r.Warning), func(s string) bool { return s == "" }), " ")
}

func (m *Mail) receipt(sent mailbox.Sent, d Draft, sendErr error) Receipt {
	// The letter is accepted, so a failure to read its state must not look like a failure to send.
	known, _ := m.peers.View()
	sent = m.latest(sent)
	name := sent.NameAt(sent.Deliveries[0])
	r := Receipt{
		ID: sent.ID, Filename: name, Kind: sent.Kind, Thread: sent.Thread, State: sent.Shown(), Sealed: sent.Sealed(), Warning: plainWarning(known, sent),
		SentTo: strings.Join(sent.To, ","), Recipients: sendsOf(known, sent),
		RemotePath: strings.TrimSuffix(m.self.Remote.String(), "/") + "/" + path.Join(sent.To[0], "inbox", name),
	}
	if strings.Contains(strings.Join(d.To, ""), "@") {
		r.warn(unpublishedWarning(known, sent.Header))
	}
	r.Body, r.Total = paging.CutText(d.Body+letter.AttachmentsSection(sent.Header, sent.Name == letter.SealedName(sent.Header)), paging.Page{}, &r.More)
	r.Note = queuedNote(m.self, sent, sendErr)
	return r
}

// queuedNote says why a letter that was just sent has not left, if it has not.
func queuedNote(self *local.Machine, sent mailbox.Sent, sendErr error) string {
	if sent.Shown() != mailbox.Queued {
		return ""
	}
	why := "another process is sending it"
	for _, delivery := range sent.Deliveries {
		why = cmp.Or(delivery.Why, why)
	}
	return self.LeftToCycle("The letter is queued", why, sendErr)
}

// latest gives a sent letter as it stands now, or as it was if that cannot be read.
func (m *Mail) latest(sent mailbox.Sent) mailbox.Sent {
	if now, _, _ := m.self.Box.FindSent(sent.ID); now.Name != "" {
		return now
	}
	return sent
}

// OutstandingSend is the sender's view of one letter to one recipient.
type OutstandingSend struct {
	To        string        `json:"to"`
	ToAgent   string        `json:"to_agent,omitempty"`
	FromAgent string        `json:"from_agent,omitempty"`
	Name      string        `json:"name"`
	ID        string        `json:"id"`
	Kind      letter.Kind   `json:"kind"`
	Topic     string        `json:"topic"`
	SentOn    string        `json:"sent_on"`
	State     mailbox.State `json:"state"`
	// Final is set once the letter is closed. It is false for one that is answered only with progress.
	Final bool `json:"final"`
	// Question is the id of the letter to reply to, while the state is needs-input.
	Question           string     `json:"question,omitempty"`
	Sealed             bool       `json:"sealed"`
	Why                string     `json:"why,omitempty"`
	RecipientLastCycle *time.Time `json:"recipient_last_cycle"`
	// JobState is set for a job that has ended, since "answered" does not say how.
	JobState string `json:"job_state,omitempty"`
}

// Outstanding lists the open letters and then the closed ones, a line for each recipient.
func Outstanding(known peers.View, letters []mailbox.Sent) []OutstandingSend {
	var open, closed []OutstandingSend
	for _, sent := range letters {
		for _, send := range sendsOf(known, sent) {
			switch {
			case isAboutAnother(sent) && send.State != mailbox.Queued && send.State != mailbox.Lost:
				// They matter here only while they cannot leave.
			case sent.Kind == letter.Status && send.State == mailbox.Lost:
				// A final one is written again.
			case !send.Final:
				open = append(open, send)
			default:
				closed = append(closed, send)
			}
		}
	}
	return slices.Concat(open, closed)
}

// isAboutAnother is true of a status, a cancel and a withdrawal, whose job or letter shows how things stand.
func isAboutAnother(sent mailbox.Sent) bool {
	return !sent.Kind.IsConversation() && sent.Kind != letter.Job
}

func sendsOf(known peers.View, sent mailbox.Sent) []OutstandingSend {
	sends := make([]OutstandingSend, len(sent.Deliveries))
	sharesPlainParcels := len(sent.Attachments) > 0 && !sent.Sealed() // Or may come to, for another recipient's sake.
	for i, d := range sent.Deliveries {
		sends[i] = OutstandingSend{
			To: d.To, Name: sent.NameAt(d), ID: sent.ID, Kind: sent.Kind, Topic: sent.Topic, Sealed: d.Sealed && !sharesPlainParcels,
			SentOn: sent.Created.Format(time.DateOnly), State: d.Shown(), Final: !d.State.Open(), Why: d.Why, RecipientLastCycle: known.LastCycle(d.To),
			ToAgent: sent.ToAgents[d.To], FromAgent: sent.FromAgent,
		}
		if d.Shown() == mailbox.NeedsInput {
			sends[i].Question = d.Question
		}
		if d.State.Open() && d.Why == "" && d.Envelope.Key != "" && known.Trust(d.To).NewFingerprint != "" {
			sends[i].Why = "it is waiting for the new key of " + d.To + " to be accepted here, and is then sealed again"
		}
	}
	return sends
}

// CutSends pages through the open letters and then the closed ones, each from the newest.
func CutSends(sends []OutstandingSend, p paging.Page, more *paging.More) []OutstandingSend {
	return paging.CutNewestFirst(sends, func(s OutstandingSend) bool { return !s.Final }, p, more)
}

// Stuck names the sent letters that cycles keep passing over, each with its cause.
func Stuck(letters []mailbox.Sent) (warnings []string) {
	for _, sent := range letters {
		for _, d := range sent.Deliveries {
			if d.State.Open() && sent.Refused.Why != "" {
				warnings = append(warnings, fmt.Sprintf("Letter %s to %s: %s", sent.ID, d.To, sent.Refused.Why))
			} else if d.State == mailbox.Queued && d.Tried && d.Why != "" {
				warnings = append(warnings, fmt.Sprintf("Letter %s to %s is still queued: %s", sent.ID, d.To, d.Why))
			}
		}
	}
	return warnings
}

// stuckAfter is two runs of the usual timer.
const stuckAfter = 2 * time.Hour

// Check is the doctor's check of the outbox.
func (m *Mail) Check(_ context.Context, d *doctor.Diagnosis) {
	contents, err := m.self.Box.Contents()
	if d.Failed("outbox", err) {
		return
	}
	for _, sent := range contents.Sent {
		for _, delivery := range sent.Deliveries {
			switch age := time.Since(sent.Created); {
			case delivery.State == mailbox.Queued && (age > stuckAfter || delivery.Why != ""):
				d.Warn("outbox", strings.TrimSuffix(fmt.Sprintf("%s to %s has been queued for %s: %s", sent.ID, delivery.To, duration.Roughly(age), delivery.Why), ": "),
					"Correct the cause, and run `fleet sync`. A letter that cannot leave expires by itself.")
			case delivery.State == mailbox.Queued:
				d.Warn("outbox", fmt.Sprintf("%s to %s is queued", sent.ID, delivery.To), "The next cycle sends it: `fleet sync`.")
			case delivery.State.Open() && delivery.Why != "" && !isAboutAnother(sent):
				d.Warn("outbox", fmt.Sprintf("%s to %s is held up: %s", sent.ID, delivery.To, delivery.Why), "Correct the cause, and run `fleet sync`. Otherwise the letter expires by itself.")
			case delivery.State == mailbox.Missing:
				d.Warn("outbox", fmt.Sprintf("%s has vanished from the inbox of %s", sent.ID, delivery.To),
					"Cycles send it again a few times. Find out what deletes files from that inbox.")
			}
		}
	}
	d.Pass("outbox", "nothing is stuck")
}
