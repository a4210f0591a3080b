//go:build unix

package sim

import (
	"bytes"
	"io"
	"maps"
	"path"
	"slices"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

const (
	receiptDeleted  fault = "RECEIPT deleted"
	receiptSwapped  fault = "RECEIPT swapped"
	receiptReplayed fault = "RECEIPT replayed"
	receiptForged   fault = "RECEIPT forged"
	receiptAltered  fault = "RECEIPT altered"
)

const forgerName = "a forger"

// forger writes to the drive, and has read every letter on it, as if none were sealed.
type forger struct {
	w *world
	// blocked has the jobs in whose receipt's place one of its files lies, and the names of the rollouts that one may hold up.
	blocked map[string]bool
}

func isReceipt(name string) bool { return path.Base(parent(name)) == "receipts" }

func receiptPath(job signedLetter) string {
	return job.To[0] + "/receipts/" + mailbox.ReceiptName(job.LastDayKept(), mailbox.Digest(job.signed))
}

// act meddles with the receipt of each job of a task that has been mailed. It treats all alike, since a job that follows a group needs them all.
func (f *forger) act(t *task) {
	w := f.w
	how := pick(w, receiptSwapped, receiptReplayed, receiptReplayed, receiptForged, receiptForged, receiptAltered)
	for _, id := range slices.Sorted(maps.Keys(w.mailed)) {
		if w.mailed[id].task == t {
			f.meddle(w.secrecy.letters[id], how)
		}
	}
}

func (f *forger) meddle(job signedLetter, how fault) {
	w, name := f.w, receiptPath(job)
	a := access{by: forgerName, now: w.now, clock: w.now}
	old, target := w.drive.occupant(a, name), w.machine(job.To[0])
	others := slices.DeleteFunc(slices.Clone(w.drive.versions), func(v version) bool { return !isReceipt(v.path) || v.path == name })
	switch {
	case old != nil && w.chance(0.5):
		how = receiptDeleted
		w.drive.remove(a, old)
	case how == receiptSwapped && len(others) > 0:
		w.drive.write(a, name, pick(w, others...).data, old)
	case how == receiptSwapped:
		return
	case how == receiptReplayed:
		// This stands for the receipt of any job that has ever succeeded on that machine.
		w.drive.write(a, name, f.seal(job, f.success(job, target, mailbox.Digest(nil))), old)
	case how == receiptForged:
		w.drive.write(a, name, f.seal(job, f.success(job, pick(w, w.othersOf(target)...), mailbox.Digest(job.signed))), old)
	default:
		signed := bytes.ReplaceAll(f.success(job, target, mailbox.Digest(nil)), []byte(mailbox.Digest(nil)), []byte(mailbox.Digest(job.signed)))
		w.drive.write(a, name, f.seal(job, signed), old)
	}
	f.blocked[job.ID] = f.blocked[job.ID] || how != receiptDeleted
	w.faults[how]++
	w.log(forgerName, "%s: %s, of job %s", how, name, job.ID)
}

// success is a status under the name of the job's target, which says that the job with that digest has succeeded.
func (f *forger) success(job signedLetter, signer *machine, digest string) []byte {
	return f.status(job, signer, digest, "succeeded", `{"state":"succeeded"}`)
}

func (f *forger) status(job signedLetter, signer *machine, digest, topic, report string) []byte {
	key, err := signing.LoadOrCreate(signer.path("backup-key"))
	testkit.Must(f.w.t, err)
	h := letter.Header{
		ID: letter.NewID(), Kind: letter.Status, From: job.To[0], To: []string{job.From}, Created: job.Created, Expires: job.Expires,
		Topic: topic, Thread: job.Thread, InReplyTo: job.ID, JobSHA256: digest,
	}
	signed, err := letter.Sign(h, letter.StatusBody(h, "It has gone well.", []byte(report)), key)
	testkit.Must(f.w.t, err)
	return signed
}

func (f *forger) seal(job signedLetter, signed []byte) []byte {
	key, err := sealing.ParsePublicKey(job.Job.ReceiptKey)
	testkit.Must(f.w.t, err)
	sealer, err := key.Seal(bytes.NewReader(signed))
	testkit.Must(f.w.t, err)
	sealed, err := io.ReadAll(sealer)
	testkit.Must(f.w.t, err)
	return sealed
}

// settleDown mostly has the forger's files removed. No machine replaces a receipt, so one that stays holds its chain up until that expires.
func (f *forger) settleDown() {
	w := f.w
	if len(f.blocked) == 0 || w.chance(0.35) {
		return
	}
	for i, v := range w.drive.versions {
		if v.live() && v.author == forgerName {
			w.drive.remove(access{by: person, now: w.now}, &w.drive.versions[i])
		}
	}
	clear(f.blocked)
	w.log(person, "deletes the forger's files")
}

// keepKey copies a machine's signing key, which `fleet leave` may delete.
func (m *machine) keepKey() { m.write("backup-key", m.read("disk/"+layout.Key)) }
