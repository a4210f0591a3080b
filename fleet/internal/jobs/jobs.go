// Package jobs sends, takes in, runs and answers jobs of any kind. What a job does is up to its [Kind].
//
// A job is sent by submit.go, to the machines of targets.go. A received one passes through intake.go, which records it
// in the ledger, and await.go, which holds it until earlier jobs have succeeded. Then worker.go, start.go and run.go run it
// once, and answer.go and receipts.go say how it ended. At its sender, status.go takes that in.
//
// A rollout is formed by waves.go and wavelist.go. Its targets judge their work in verdict.go, and weigh that of earlier
// waves in evidence.go. At its sender, standing.go says how far it has come, halt.go why it has stopped,
// and haltalarm.go what to do about that.
package jobs

import (
	"fmt"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// Jobs is the jobs that this machine has sent, received or run for itself.
type Jobs struct {
	Ledger   ledger.Ledger
	Kinds    []Kind
	Receipts *Receipts
	Sent     *Sent

	self  *local.Machine
	peers *peers.Peers
	mail  *mail.Mail
	marks *serial.Marks
}

// Open touches no file.
func Open(self *local.Machine, known *peers.Peers, letters *mail.Mail, marks *serial.Marks) *Jobs {
	j := &Jobs{Ledger: ledger.Open(self.Settings.LocalRoot), self: self, peers: known, mail: letters, marks: marks}
	j.Ledger.KnownSince, j.Receipts, j.Sent = j.knownSince, &Receipts{j}, &Sent{j}
	return j
}

// Begin starts the records of a key that is about to be made, to which no job can have been addressed.
func (j *Jobs) Begin() error {
	if err := j.Ledger.Begin(); err != nil {
		return err
	}
	return j.marks.Update(func(r *serial.Record) { r.FromStart = true })
}

// knownSince gives a date after which no job has run, for a ledger that is made anew.
func (j *Jobs) knownSince() time.Time {
	record, _ := j.marks.Record() // The clock is then all that there is to go by.
	if passed := j.self.Passed(); passed.After(record.NewestJob) {
		return passed
	}
	return record.NewestJob
}

// NoteStarted covers the jobs that started with no mark, as under a release that made none.
func (j *Jobs) NoteStarted() error {
	book, _, ledgerErr := j.Ledger.Read()
	record, serialErr := j.marks.Record()
	newest := record.NewestJob
	for _, e := range book.Jobs {
		if e.Side == ledger.Received && !e.Started.IsZero() && e.Letter.Created.After(newest) {
			newest = e.Letter.Created
		}
	}
	if err := fault.Join(ledgerErr, serialErr); err != nil || newest.Equal(record.NewestJob) {
		return err
	}
	return j.marks.Update(func(r *serial.Record) { r.NoteJob(newest) })
}

// AwaitsStart reports whether a job waits for a cycle, which may find a receipt, or learn that its key is revoked.
func (j *Jobs) AwaitsStart() bool {
	book, _, err := j.Ledger.Read()
	return err != nil || book.Find(func(e *ledger.Entry) bool { return e.Side == ledger.Received && e.State == ledger.Pending || e.Waits() }) != nil
}

// Verify reports the jobs whose results are missing or damaged.
func (j *Jobs) Verify() error {
	book, _, err := j.Ledger.Read()
	for _, e := range book.Jobs {
		_, found, loadErr := j.savedReport(e.Key)
		if loadErr == nil && !found && hasReport(*e) && statefile.Exists(j.Ledger.Path(e.Key, "")) {
			loadErr = fault.Join(j.self.Damage.Report(reportFile(e.Key)), reportFormat.Save(j.reportPath(e.Key), j.lostReport()))
		}
		err = fault.Join(err, loadErr)
	}
	return err
}

// Stuck names the received jobs that cycles keep passing over, each with its cause.
func (j *Jobs) Stuck(known peers.View, waiting []mailbox.Received) (warnings []string) {
	letters := ofKind(waiting, letter.Job)
	if len(letters) == 0 {
		return nil
	}
	for _, r := range letters {
		if isDatedAhead(known, r.Header) && mail.IsForCycle(known, r) {
			warnings = append(warnings, fmt.Sprintf("Job %s from %s %s", r.ID, r.From, datedAheadNote(r.Header)))
		}
	}
	book, _, _ := j.Ledger.Read() // A cycle reports a ledger that cannot be read.
	for _, e := range book.Jobs {
		if e.Side == ledger.Received && e.Owed() && e.Trouble != "" {
			warnings = append(warnings, fmt.Sprintf("Job %s from %s is held up: %s", e.Letter.ID, e.Letter.From, e.Trouble))
		}
	}
	return warnings
}

// maxUnknownKeys bounds what strangers can add to the descriptor.
const maxUnknownKeys = 20

// UnknownKeys names the machines whose jobs wait until their keys are accepted here.
func UnknownKeys(known peers.View, waiting []mailbox.Received) (machines []string) {
	for _, r := range ofKind(waiting, letter.Job) {
		if mail.Judge(known, r).Has(mail.UnknownKey, mail.ChangedKey) {
			machines = append(machines, r.From)
		}
	}
	machines = slices.Compact(slices.Sorted(slices.Values(machines)))
	return machines[:min(len(machines), maxUnknownKeys)]
}

func datedAheadNote(job letter.Header) string {
	return fmt.Sprintf("waits until its date, %s: its sender's clock was ahead, or this one is behind. `fleet cancel %s` ends it.", job.Created.Format(time.RFC3339), job.ID)
}
