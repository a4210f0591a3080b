package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/parcel"
)

// reportedEvents is how many of a job's last events travel in a status.
const reportedEvents = 200

// report is what a status letter says of a job. It is also kept in the job's folder, at both ends.
type report struct {
	State    ledger.State    `json:"state,omitempty"`
	Error    *Error          `json:"error,omitempty"`
	Result   json.RawMessage `json:"result,omitempty"`
	Started  time.Time       `json:"started,omitzero"`
	Ended    time.Time       `json:"ended,omitzero"`
	Files    []string        `json:"files,omitempty"`
	Warnings []string        `json:"warnings,omitempty"`
	Events   []event.Event   `json:"events,omitempty"`
	// EventCount includes the events before those in Events.
	EventCount int `json:"event_count,omitempty"`
	// Later is what became of the job's work after it had ended.
	Later []event.Event `json:"later,omitempty"`
}

func reportFile(key string) damage.File {
	return damage.File{Name: path.Join("jobs", key, "report.json"), Cost: "that job's result is not on this machine", Fix: "`fleet job` on the job's other machine has it, if there is one."}
}

// laterFile is apart from the report, since news of a release may come while its job is still being written up.
func laterFile(key string) damage.File {
	return damage.File{Name: path.Join("jobs", key, "later.json"), Cost: "that job no longer shows what became of its release", Fix: "`fleet releases` does."}
}

func (m *Machine) reportPath(key string) string { return m.damage.Path(reportFile(key)) }

func (m *Machine) savedReport(key string) (r report, found bool, err error) {
	return damage.Load(m.damage, reportFile(key), reportFormat.Load)
}

func hasReport(e ledger.Entry) bool { return e.State.Final() && !e.Started.IsZero() }

func (m *Machine) lostReport() report {
	return report{Warnings: []string{"The job's result was lost from the disk of " + m.name + "."}}
}

// reportOf gives what is known of a job, with all the events that are on this machine.
func (m *Machine) reportOf(e ledger.Entry) (report, error) {
	r, found, err := m.savedReport(e.Key)
	if !found && hasReport(e) {
		r = m.lostReport()
	}
	r.State, r.Error, r.Started, r.Ended = e.State, e.Error, e.Started, e.Ended
	if e.Side != ledger.Sent {
		r.Events, _ = readEvents(m.eventsPath(e.Key), 0)
		r.EventCount = len(r.Events)
		r.Later, _, _ = damage.Load(m.damage, laterFile(e.Key), laterFormat.Load)
	}
	return r, err
}

// answer queues a job's one final status, which also handles the job's letter, and tries to send it.
func (m *Machine) answer(ctx context.Context, visit errand, e ledger.Entry) error {
	r, err := m.reportOf(e)
	if err != nil {
		return err
	}
	h := m.statusHeader(e.Letter, string(e.State))
	h.ID, h.Attention = e.StatusID, e.State != ledger.Succeeded && e.State != ledger.Cancelled
	if o, err := orderOf(e.Letter); err == nil && o.profile().review && e.State == ledger.Succeeded {
		h.Attention = true
	}
	// A job that was cancelled or refused must not start from a backup either.
	if e.Started.IsZero() && !e.Ungranted && time.Until(e.Letter.Created) <= mostDatedAhead {
		if err := m.updateSerial(func(r *serial.Record) { r.NoteJob(e.Letter.Created) }); err != nil {
			return err
		}
	}
	sent, queued, err := m.box.FindSent(h.ID)
	if err == nil && !queued {
		sent, err = m.queueStatus(ctx, h, r, m.ledger.Path(e.Key, "out"), e.Key)
	}
	if err != nil {
		return err
	}
	if _, err := m.ledger.Change(e.Key, func(e *ledger.Entry) { e.Answered = true }); err != nil {
		return err
	}
	m.trySending(ctx, visit, sent)
	if len(r.Files) == 0 {
		return nil // Files that could not be sent stay as long as the job is remembered.
	}
	return statefile.RemoveAll(m.ledger.Path(e.Key, "out"))
}

// trySending leaves what fails to the next cycle.
func (m *Machine) trySending(ctx context.Context, visit errand, sent mailbox.Sent) {
	if v, err := visit(); err == nil {
		_, _ = m.box.Send(ctx, v, sent, transfer(ctx, "upload"))
	}
}

func (m *Machine) statusHeader(job letter.Header, news string) letter.Header {
	h := m.newHeader(letter.Status, plaintext.Cut(news+": "+plaintext.Line(job.Topic), 200), m.answerExpiry())
	h.To, h.Thread, h.InReplyTo = []string{job.From}, job.Thread, job.ID
	return h
}

// queueStatus attaches the report's files, which lie in dir.
func (m *Machine) queueStatus(ctx context.Context, h letter.Header, r report, dir string, handles ...string) (mailbox.Sent, error) {
	r.Events = r.Events[max(len(r.Events)-reportedEvents, 0):]
	r = r.aimedAt(m.name)
	encoded, err := m.maskedJSON(r)
	if err != nil {
		return mailbox.Sent{}, err
	}
	if len(encoded) > letter.MaxBody*3/4 && len(r.Result)+len(r.Events) > 0 {
		r.Result, r.Events, r.Warnings = nil, nil, append(r.Warnings, "The result was too long for a letter. `fleet job` shows it on "+m.name+".")
		return m.queueStatus(ctx, h, r, dir, handles...)
	}
	var sources []parcel.Source
	if len(r.Files) > 0 {
		root, err := os.OpenRoot(dir)
		if err != nil {
			r.Files, r.Warnings = nil, append(r.Warnings, "The files that the job made were lost before they could be sent.")
			return m.queueStatus(ctx, h, r, dir, handles...)
		}
		defer root.Close()
		for _, name := range r.Files {
			sources = append(sources, parcel.Source{Root: root, Path: name, Name: name})
		}
	}
	return m.seal(ctx, draft{Header: h, body: letter.StatusBody(h, m.mask(r.words(h)), encoded), handles: handles}, sources)
}

func (r report) words(h letter.Header) string {
	lines := []string{h.Topic}
	if r.Error != nil {
		lines = append(lines, r.Error.Message, r.Error.Hint)
	}
	for _, event := range r.Later {
		lines = append(lines, event.Message)
	}
	if h.InReplyTo != "" {
		lines = append(lines, fmt.Sprintf("`fleet job %s` shows the whole. A status needs no answer.", h.InReplyTo))
	}
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return line == "" }), "\n\n")
}

// noteStatuses applies the statuses that a cycle has fetched and not yet come to. Once
// one is handled, no cycle will, and its job would never end.
func (m *Machine) noteStatuses(known knowledge) error {
	contents, err := m.box.Contents()
	statuses := slices.DeleteFunc(ofKind(contents.Waiting, letter.Status), func(r mailbox.Received) bool { return r.Counted || !known.isForCycle(r) })
	if len(statuses) == 0 {
		return err
	}
	if err := m.ledger.Update(func(book *ledger.Book) error {
		for _, s := range contents.Sent {
			if s.Job != nil {
				recordSent(book, s)
			}
		}
		in := intake{cycle: &cycle{Machine: m, journal: &journal{}}, known: known, book: book}
		in.takeStatuses(statuses)
		return nil
	}); err != nil {
		return err
	}
	return m.closeStatuses()
}

// takeStatuses applies the statuses that come from the very machine that was asked.
func (in *intake) takeStatuses(statuses []mailbox.Received) {
	for _, r := range statuses {
		e := in.book.ByKey(sentEntry(letter.Header{ID: r.InReplyTo}).Key)
		if r.Counted || e == nil || e.Letter.To[0] != r.From {
			continue
		}
		if err := in.takeStatus(e, r); err != nil {
			in.warn("The status of job %s on %s cannot be taken in: %s", e.Letter.ID, r.From, in.explain(err))
		}
	}
}

// takeStatus copes with statuses in any order: the first final one that knows the outcome stands, and later news is only added.
func (in *intake) takeStatus(e *ledger.Entry, r mailbox.Received) error {
	data, err := in.box.Read(r)
	if err != nil {
		return err
	}
	told, ok := parseReport(r, data)
	if !ok {
		in.warn("The status %s from %s cannot be read.", r.ID, r.From)
		return nil // No later cycle could read it either.
	}
	kept, _, err := in.savedReport(e.Key)
	if err != nil {
		return err
	}
	later := mergeEvents(kept.Later, told.Later)
	isNews := told.ends(e) || !e.State.Final() && told.State == ledger.Running && told.EventCount >= kept.EventCount
	if told.State == ledger.Refused && e.State == ledger.Running && ledger.IsUncertain(told.Error) {
		told.State, told.Started = ledger.Failed, e.Started // Its machine has forgotten that it began.
	}
	if isNews {
		kept = told
	}
	kept.Later = later
	if err := reportFormat.Save(in.reportPath(e.Key), kept); err != nil || !isNews {
		return err
	}
	e.State, e.Error, e.Started, e.Ended = told.State, told.Error, told.Started, told.Ended
	if told.State.Final() {
		e.StatusID = r.ID
	}
	in.say("job %s on %s (%s): %s", e.Letter.ID, e.Letter.To[0], e.Letter.Topic, e.State)
	return nil
}

// ends reports whether the report is the end of that sent job.
func (r report) ends(e *ledger.Entry) bool {
	knowsOutcome := !r.Started.IsZero() && !ledger.IsUncertain(r.Error)
	return r.State.Final() && (!e.State.Final() || ledger.IsUncertain(e.Error) && knowsOutcome)
}

func mergeEvents(some, others []event.Event) []event.Event {
	order := func(a, b event.Event) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Message, b.Message)) }
	return slices.CompactFunc(slices.SortedFunc(slices.Values(slices.Concat(some, others)), order), func(a, b event.Event) bool { return order(a, b) == 0 })
}

// closeStatuses follows the ledger: it closes the jobs' letters, and files the statuses that
// nobody needs to see, once their small attachments are here.
func (m *Machine) closeStatuses() error {
	known, knownErr := m.knowledge()
	contents, boxErr := m.box.Contents()
	book, _, ledgerErr := m.ledger.Read()
	if err := fault.Join(knownErr, boxErr, ledgerErr); err != nil {
		return err
	}
	var final []mailbox.Received
	var quiet []string
	for _, r := range ofKind(contents.Waiting, letter.Status) {
		if !known.isForCycle(r) {
			continue
		}
		e := book.ByKey(sentEntry(letter.Header{ID: r.InReplyTo}).Key)
		if !r.Counted && e != nil && e.StatusID == r.ID {
			final = append(final, r)
		}
		// A paused machine may be a copy, and its original needs the status too.
		if !known.serial.Paused && len(m.box.Uncached(r)) == 0 && m.isSpent(e, r) {
			quiet = append(quiet, r.Key)
		}
	}
	if err := m.box.MarkAnswered(final); err != nil {
		return err
	}
	return m.box.Handle(quiet...)
}

// isSpent reports whether a status has nothing more to tell the ledger, or a person. The job may be nil.
func (m *Machine) isSpent(e *ledger.Entry, r mailbox.Received) bool {
	if e == nil || e.Letter.To[0] != r.From || e.StatusID == r.ID {
		return !r.Attention
	}
	data, err := m.box.Read(r)
	told, _ := parseReport(r, data)
	if err != nil || told.ends(e) {
		return false
	}
	// A restored machine answers again for a job whose outcome is known here.
	return !r.Attention || e.State.Final() && ledger.IsUncertain(told.Error)
}

func parseReport(r mailbox.Received, data []byte) (told report, ok bool) {
	if json.Unmarshal(letter.Report(letter.Parse(r.Name, data).Body), &told) != nil {
		return report{}, false
	}
	return told, true
}
