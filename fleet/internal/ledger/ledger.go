// Package ledger is a machine's record of jobs. A job is in it before it starts and
// stays until it could no longer be played back, so none runs twice.
package ledger

import (
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/scratch"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

const (
	// LongestLife bounds how long a job stays valid, which is what lets the ledger forget it.
	LongestLife = 30 * 24 * time.Hour
	// Memory is how long after its expiry a job is still known.
	Memory = 30 * 24 * time.Hour
	// mostLocal bounds the finished jobs that this machine asked of itself. They have no letter to play back.
	mostLocal = 200
)

// State is how far a job has come.
type State string

// A job goes through the first three, and ends in one of the rest.
const (
	Queued    State = "queued"
	Pending   State = "pending"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Refused   State = "refused"
	Expired   State = "expired"
	Cancelled State = "cancelled"
)

// Final reports whether the job has ended.
func (s State) Final() bool {
	return slices.Contains([]State{Succeeded, Failed, Refused, Expired, Cancelled}, s)
}

// Side is this machine's part in a job.
type Side string

// A local job is one that this machine asked of itself.
const (
	Sent     Side = "sent"
	Received Side = "received"
	Local    Side = "local"
)

// Entry is one job.
type Entry struct {
	// Key is unique even if two senders chose one id.
	Key    string        `json:"key"`
	Side   Side          `json:"side"`
	Letter letter.Header `json:"letter"`
	Signer string        `json:"signer,omitempty"`
	State  State         `json:"state"`
	// Error says why a job ended without success, or why a pending one waits.
	Error *fault.Error `json:"error,omitempty"`
	// Trouble says what kept the last worker from taking the job further.
	Trouble string `json:"trouble,omitempty"`

	Recorded time.Time `json:"recorded"`
	Started  time.Time `json:"started,omitzero"`
	Ended    time.Time `json:"ended,omitzero"`

	CancelAsked bool `json:"cancel_asked,omitempty"`
	// Ungranted marks a refusal that counts against its sender's ration.
	Ungranted bool `json:"ungranted,omitempty"`
	// StatusID is the id of the final status letter. The target chooses it in advance,
	// so that however often it is cut off, it writes only that one.
	StatusID string `json:"status_id,omitempty"`
	Answered bool   `json:"answered,omitempty"`
}

// End gives the job its final state.
func (e *Entry) End(state State, why *fault.Error) {
	e.State, e.Error, e.Ended = state, why, time.Now().UTC()
	if e.Side == Received && IsUncertain(why) {
		e.StatusID = letter.NewID() // Another copy of this machine may send the real outcome under the old one.
	}
}

// IsUncertain reports whether a job that ended for that reason may have had another outcome, which its machine did not see.
func IsUncertain(why *fault.Error) bool {
	return why != nil && (why.Code == fault.CutOff || why.Code == fault.MayHaveRun)
}

// Owed reports whether this machine has yet to run the job, or to say how it ended.
func (e *Entry) Owed() bool {
	return e.Side != Sent && !e.State.Final() || e.Side == Received && !e.Answered
}

// Cancel is a cancel that came before its job.
type Cancel struct {
	Signer string    `json:"signer"`
	ID     string    `json:"id"`
	Until  time.Time `json:"until"`
}

const format statefile.Format[Book] = 1

// Book is the ledger's content.
type Book struct {
	// Begun is zero if the ledger is as old as this machine's key. Otherwise
	// it was made anew then, and knows nothing of older jobs.
	Begun   time.Time `json:"begun,omitzero"`
	Jobs    []*Entry  `json:"jobs"`
	Cancels []Cancel  `json:"cancels,omitempty"`

	// byKey has the first of Jobs, to which a change may only append.
	byKey map[string]*Entry
}

func (b Book) clone() Book {
	b.Jobs, b.Cancels = slices.Clone(b.Jobs), slices.Clone(b.Cancels)
	for i, e := range b.Jobs {
		b.Jobs[i] = new(*e)
	}
	return b
}

// Find gives the first job that fits, or nil.
func (b *Book) Find(fits func(*Entry) bool) *Entry {
	if i := slices.IndexFunc(b.Jobs, fits); i >= 0 {
		return b.Jobs[i]
	}
	return nil
}

// ByKey gives a job, or nil.
func (b *Book) ByKey(key string) *Entry {
	if b.byKey == nil {
		b.byKey = make(map[string]*Entry, len(b.Jobs))
	}
	for _, e := range b.Jobs[len(b.byKey):] {
		b.byKey[e.Key] = e
	}
	return b.byKey[key]
}

// Ledger is the record on disk, with a folder for each job's own files.
type Ledger struct {
	// KnownSince gives the date from which a ledger that is made anew knows every job that has run.
	KnownSince func() time.Time

	root   string
	cache  *statefile.Cache[Book]
	damage damage.Log
}

// File is where the ledger is kept.
func File() damage.File {
	return damage.File{
		Name: "state/ledger.json", Cost: "this machine has forgotten its jobs, and refuses those sent before then, since they may have run",
		Fix: "Send again any job that is still wanted.",
	}
}

// Open touches no file.
func Open(localRoot string) Ledger {
	return Ledger{time.Now, localRoot, new(statefile.Cache[Book]), damage.Open(localRoot)}
}

func (l Ledger) path() string { return l.damage.Path(File()) }

// Path names a file in a job's folder.
func (l Ledger) Path(key string, names ...string) string {
	return filepath.Join(l.root, "jobs", key, filepath.Join(names...))
}

// Begin starts the ledger of a key that is about to be made, to which no job can have been addressed.
func (l Ledger) Begin() error {
	return statefile.Locked(l.path(), func() error {
		if _, found, err := l.Read(); found || err != nil {
			return err
		}
		return format.Save(l.path(), Book{})
	})
}

// Read takes no lock. It reports whether the ledger exists.
func (l Ledger) Read() (book Book, found bool, err error) {
	return damage.Load(l.damage, File(), l.cache.Loader(format, Book.clone))
}

// Get gives one job as it is now.
func (l Ledger) Get(key string) (Entry, error) {
	book, _, err := l.Read()
	if e := book.ByKey(key); e != nil {
		return *e, nil
	}
	return Entry{}, errors.Join(err, lost())
}

func lost() error {
	return fault.New(fault.NotFound, "the job is no longer in the ledger").Fix("Do not delete state/ledger.json while jobs are under way.")
}

// Update commits change.
func (l Ledger) Update(change func(*Book) error) error {
	return statefile.Locked(l.path(), func() error {
		book, found, err := l.Read()
		if err != nil {
			return err
		}
		if !found {
			book.Begun = l.KnownSince().UTC()
		}
		if err := change(&book); err != nil {
			return err
		}
		local := slices.DeleteFunc(slices.Clone(book.Jobs), func(e *Entry) bool { return e.Side != Local || e.Owed() })
		crowdedOut := local[:max(len(local)-mostLocal, 0)]
		l.drop(&book, func(e *Entry) bool { return slices.Contains(crowdedOut, e) })
		return format.Save(l.path(), book)
	})
}

// Forget drops what is past remembering, by a time that is known to have passed.
func (l Ledger) Forget(passed time.Time) error {
	forgettable := func(e *Entry) bool {
		return !e.Owed() && passed.Sub(e.Recorded) > Memory &&
			(passed.Sub(e.Letter.Expires) > Memory || e.Letter.Expires.Sub(e.Letter.Created) > LongestLife+time.Minute)
	}
	lapsed := func(c Cancel) bool { return passed.Sub(c.Until) > Memory }
	book, _, err := l.Read()
	if book.Find(forgettable) == nil && !slices.ContainsFunc(book.Cancels, lapsed) {
		return err
	}
	return l.Update(func(book *Book) error {
		book.Cancels = slices.DeleteFunc(book.Cancels, lapsed)
		l.drop(book, forgettable)
		return nil
	})
}

// drop keeps a job whose folder cannot be deleted, so that it is tried again.
func (l Ledger) drop(book *Book, chosen func(*Entry) bool) {
	book.Jobs = slices.DeleteFunc(book.Jobs, func(e *Entry) bool { return chosen(e) && scratch.Remove(l.Path(e.Key)) == nil })
	book.byKey = nil
}

// Change updates one job and returns it as changed.
func (l Ledger) Change(key string, change func(*Entry)) (changed Entry, err error) {
	err = l.Update(func(book *Book) error {
		e := book.ByKey(key)
		if e == nil {
			return lost()
		}
		change(e)
		changed = *e
		return nil
	})
	return changed, err
}
