package jobs

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

const (
	reportFormat statefile.Format[report]        = 1
	laterFormat  statefile.Format[[]event.Event] = 1
)

// report is what a status letter says of a job. It is also kept in the job's folder, at both ends.
type report struct {
	State    ledger.State    `json:"state,omitempty"`
	Error    *fault.Error    `json:"error,omitempty"`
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
	// FilesDigest stands for the content of Files. It does not travel, since a status has each file's own.
	FilesDigest string `json:"files_digest,omitempty"`
	// FilesLost is set if the job may have made files that could not be sent.
	FilesLost bool `json:"files_lost,omitempty"`
	// NeverStarted lets the sender offer the job to another machine.
	NeverStarted bool `json:"never_started,omitempty"`
	// Provable says that a Verdict will follow, in a status of its own.
	Provable bool            `json:"provable,omitempty"`
	Verdict  *ledger.Verdict `json:"verdict,omitempty"`
	// Output is only in the file for a follower.
	Output *window `json:"output,omitempty"`
}

func reportFile(key string) damage.File {
	return damage.File{Name: layout.Job(key, layout.JobReport), Cost: "that job's result is not on this machine", Fix: "`fleet job` on the job's other machine has it, if there is one."}
}

// laterFile is apart from the report, since news of a release may come while its job is still being written up.
func laterFile(key string) damage.File {
	return damage.File{Name: layout.Job(key, layout.JobLater), Cost: "that job no longer shows what became of its release", Fix: "`fleet releases` does."}
}

func (j *Jobs) reportPath(key string) string { return j.self.Damage.Path(reportFile(key)) }

func (j *Jobs) savedReport(key string) (r report, found bool, err error) {
	return damage.Load(j.self.Damage, reportFile(key), reportFormat.Load)
}

func hasReport(e ledger.Entry) bool { return e.State.Final() && !e.Started.IsZero() }

func (j *Jobs) lostReport() report {
	return report{FilesLost: true, Warnings: []string{"The job's result was lost from the disk of " + j.self.Name + "."}}
}

// reportOf gives what is known of a job, with all the events that are on this machine.
func (j *Jobs) reportOf(e ledger.Entry) (report, error) {
	r, found, err := j.savedReport(e.Key)
	if !found && hasReport(e) {
		r = j.lostReport()
	}
	r.State, r.Error, r.Started, r.Ended = e.State, e.Error, e.Started, e.Ended
	if e.Side != ledger.Sent {
		r.Events, _ = readEvents(j.Ledger.Path(e.Key, layout.JobEvents), 0)
		r.EventCount = len(r.Events)
		r.Later = j.Later(e)
	}
	return r, err
}

// Result is what a job's run returned, or nil.
func (j *Jobs) Result(e ledger.Entry) (json.RawMessage, error) {
	saved, _, err := j.savedReport(e.Key)
	return saved.Result, err
}

// Later is what is on record of a job's work after it had ended, oldest first. What cannot be read counts as no news.
func (j *Jobs) Later(e ledger.Entry) []event.Event {
	if e.Side == ledger.Sent {
		saved, _, _ := j.savedReport(e.Key)
		return saved.Later
	}
	later, _, _ := damage.Load(j.self.Damage, laterFile(e.Key), laterFormat.Load)
	return later
}

func (r report) words(h letter.Header) string {
	lines := []string{h.Topic}
	if r.Error != nil {
		lines = append(lines, r.Error.Message, r.Error.Hint)
	}
	if r.Verdict != nil && r.Verdict.Error != nil {
		lines = append(lines, r.Verdict.Error.Message)
	}
	for _, event := range r.Later {
		lines = append(lines, event.Message)
	}
	if h.InReplyTo != "" {
		lines = append(lines, fmt.Sprintf("`fleet job %s` shows the whole. A status needs no answer.", h.InReplyTo))
	}
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return line == "" }), "\n\n")
}

// ends reports whether the report is the end of that sent job.
func (r report) ends(e *ledger.Entry) bool {
	knowsOutcome := !r.Started.IsZero() && !ledger.IsUncertain(r.Error)
	return r.State.Final() && (!e.State.Final() || ledger.IsUncertain(e.Error) && knowsOutcome)
}

func parseReport(status letter.Letter) (told report, ok bool) {
	if json.Unmarshal(letter.Report(status.Body), &told) != nil {
		return report{}, false
	}
	return told, true
}

const (
	maxEvent    = 2000
	maxEventLog = 8 << 20
)

// logEvents masks the events of whatever gets the returned context, appends them to a file
// of JSON lines and passes them on. An event that cannot be written stops no work.
func (j *Jobs) logEvents(ctx context.Context, path string) context.Context {
	scanner := j.self.Scanner()
	return event.WithProgress(ctx, func(e event.Event) {
		e.Message = plaintext.Cut(scanner.Mask(e.Message), maxEvent)
		event.Emit(ctx, e)
		if e.Total > 0 || e.Step == "output" { // These are for whoever is watching. A failure repeats what matters of them.
			return
		}
		log, err := statefile.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
		if err != nil {
			return
		}
		defer log.Close()
		if info, err := log.Stat(); err == nil && info.Size() < maxEventLog {
			_ = json.NewEncoder(log).Encode(e)
		}
	})
}

// readEvents gives the whole lines from offset on, and the offset after them.
func readEvents(path string, offset int64) (events []event.Event, next int64) {
	log, err := statefile.Open(path)
	if err != nil {
		return nil, 0
	}
	defer log.Close()
	if info, err := log.Stat(); err == nil && info.Size() < offset {
		offset = 0 // It was started anew.
	}
	data, _ := io.ReadAll(io.NewSectionReader(log, offset, 2*maxEventLog))
	data = data[:bytes.LastIndexByte(data, '\n')+1]
	for line := range bytes.Lines(data) {
		if e := (event.Event{}); json.Unmarshal(line, &e) == nil {
			events = append(events, e)
		}
	}
	return events, offset + int64(len(data))
}

// MergeEvents joins two lists in order of time, without repeats.
func MergeEvents(some, others []event.Event) []event.Event {
	order := func(a, b event.Event) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Message, b.Message)) }
	return slices.CompactFunc(slices.SortedFunc(slices.Values(slices.Concat(some, others)), order), func(a, b event.Event) bool { return order(a, b) == 0 })
}
