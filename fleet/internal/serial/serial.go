// Package serial lets a machine notice that its local folder has gone back in time.
//
// Before a job starts, and after a grant is removed, the machine publishes a mark with the
// next number. A folder that was restored from a backup, or copied to a second computer,
// then finds a mark under its own key that it does not remember making.
package serial

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// maxMarks bounds what a remote that keeps failing adds to the record.
const maxMarks = 50

// Grant is one grant of one key.
type Grant struct {
	Fingerprint string `json:"fingerprint"`
	Name        string `json:"name"`
}

// Record is what a machine remembers of its marks.
type Record struct {
	// FromStart is set if the record is as old as the key. Otherwise anything may have happened before it.
	FromStart bool `json:"from_start,omitempty"`
	// Number is that of the last mark that is known to be published.
	Number int64 `json:"number"`
	// Marks has that one, and any made since, which may or may not have reached the storage.
	Marks     []Mark    `json:"marks,omitempty"`
	NewestJob time.Time `json:"newest_job,omitzero"`
	// Changes counts what a backup must not undo, and Published how many of those a mark covers.
	Changes   int64 `json:"changes,omitempty"`
	Published int64 `json:"published,omitempty"`

	// Paused is set from the finding of a strange mark until the owner confirms the grants.
	Paused bool `json:"paused,omitempty"`
	// MayHaveRun is the latest date of any job that another copy of the machine has started or ended.
	MayHaveRun time.Time `json:"may_have_run,omitzero"`
	// Withheld grants do not count, whatever the list of grants says: they were removed, or await confirmation.
	Withheld []Grant `json:"withheld,omitempty"`
	// RosterHeads names the roster's newest entries when a key last lost something by it. While one is missing, no grant counts.
	RosterHeads []string `json:"roster_heads,omitempty"`
	// Suspended are the keys that hold no grant until the owner has looked, each with the reason.
	Suspended map[string]string `json:"suspended,omitempty"`
}

// NoteJob records that a job of that date is about to start, or has ended without starting.
func (r *Record) NoteJob(created time.Time) {
	r.Changes++
	r.NewestJob = later(r.NewestJob, created)
}

// Withhold stops grants from counting until [Record.Confirm] names them.
func (r *Record) Withhold(grants ...Grant) {
	r.Changes++
	for _, grant := range grants {
		if !slices.Contains(r.Withheld, grant) {
			r.Withheld = append(r.Withheld, grant)
		}
	}
}

// Confirm lets grants count, and ends a pause.
func (r *Record) Confirm(grants ...Grant) {
	r.Withheld = slices.DeleteFunc(r.Withheld, func(g Grant) bool { return slices.Contains(grants, g) })
	if r.Paused {
		r.Paused, r.Changes = false, r.Changes+1 // The next mark pauses any other copy.
	}
}

// foreignMarks gives the marks among a folder's files that another copy of this machine has made
// since the two parted. Older marks are leftovers, or were put back, and say nothing.
func (r *Record) foreignMarks(files []string, key *signing.Key) (marks []Mark) {
	for _, name := range files {
		if r.knows(name) {
			continue
		}
		if mark, ok := parseMark(name, key); ok && mark.Number >= r.Number {
			marks = append(marks, mark)
		}
	}
	return marks
}

func (r *Record) knows(name string) bool {
	return slices.ContainsFunc(r.Marks, func(m Mark) bool { return m.Name == name })
}

// pause takes in what those marks say, and withholds the grants that the machine has.
func (r *Record) pause(strange []Mark, grants []Grant) {
	r.Paused = true
	r.Withhold(grants...)
	for _, mark := range strange {
		r.Number, r.MayHaveRun = max(r.Number, mark.Number), later(r.MayHaveRun, mark.NewestJob)
		r.remember(mark)
	}
	r.NewestJob = later(r.NewestJob, r.MayHaveRun)
}

// due reports whether the folder with these files lacks a mark that covers every change.
func (r *Record) due(files []string) bool {
	switch {
	case r.Paused:
		return false
	case r.Changes > r.Published:
		return true
	case r.Number == 0:
		return !r.FromStart
	}
	return !slices.ContainsFunc(files, r.knows)
}

// next makes a mark to publish. The record must be saved before it is.
func (r *Record) next(key *signing.Key) (Mark, error) {
	mark, err := newMark(r.Number+1, r.NewestJob, key)
	if err == nil {
		r.remember(mark)
	}
	return mark, err
}

func (r *Record) remember(mark Mark) {
	r.Marks = append(r.Marks, mark)
	if len(r.Marks) > maxMarks {
		r.Marks = slices.Delete(r.Marks, 1, 2) // The first is the published one.
	}
}

// settle records that a mark is published, and covers that many changes.
func (r *Record) settle(mark Mark, changes int64) {
	r.Number, r.Published = max(r.Number, mark.Number), changes
	r.Marks = slices.DeleteFunc(r.Marks, func(m Mark) bool { return m.Number < r.Number })
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Mark is a serial as it is published. Its name says all of it, so a listing is enough to read it.
type Mark struct {
	Name   string `json:"name"`
	Number int64  `json:"number"`
	// NewestJob is the latest date of any job that the machine had started or ended.
	NewestJob time.Time `json:"newest_job,omitzero"`
}

// Text is what a mark's file holds, for whoever comes across it.
const Text = "This file's name lets the machine notice that its local folder was restored or copied. Leave it here.\n"

var markName = lazyregexp.New(`^(serial-(\d{1,18})-(\d{1,19})-[0-9a-f]{16})-([0-9a-f]{32})$`)

// IsMark reports whether a file's name has the shape of a mark, whoever made it.
func IsMark(name string) bool { return markName.MatchString(name) }

func newMark(number int64, newestJob time.Time, key *signing.Key) (Mark, error) {
	nanoseconds := int64(0)
	if newestJob.After(time.Unix(0, 0)) {
		nanoseconds = newestJob.UnixNano()
	}
	// The random part tells apart two copies of a machine that have reached the same number.
	claim := fmt.Sprintf("serial-%d-%d-%s", number, nanoseconds, letter.NewID())
	tag, err := tagOf(claim, key)
	return Mark{claim + "-" + tag, number, newestJob}, err
}

// tagOf can be worked out only with the private key, so no writer of the storage can make a mark.
func tagOf(claim string, key *signing.Key) (string, error) {
	signature, err := key.Sign(signing.Serials, []byte(claim))
	sum := sha256.Sum256(signature)
	return fmt.Sprintf("%x", sum[:16]), err
}

// parseMark accepts only a mark that was made with the key.
func parseMark(name string, key *signing.Key) (mark Mark, ok bool) {
	parts := markName.FindStringSubmatch(name)
	if parts == nil {
		return Mark{}, false
	}
	if tag, err := tagOf(parts[1], key); err != nil || tag != parts[4] {
		return Mark{}, false
	}
	// The tag shows that newMark wrote these numbers.
	number, _ := strconv.ParseInt(parts[2], 10, 64)
	nanoseconds, _ := strconv.ParseInt(parts[3], 10, 64)
	return Mark{name, number, time.Unix(0, nanoseconds).UTC()}, true
}
