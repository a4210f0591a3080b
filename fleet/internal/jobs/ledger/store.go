package ledger

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/scratch"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

// head is all of a [Book] but its jobs.
type head struct {
	Begun   time.Time `json:"begun,omitzero"`
	Cancels []Cancel  `json:"cancels,omitempty"`
}

type view = statefile.View[head]

func jobsOf(v *view) statefile.Table[Entry] { return statefile.NewTable[Entry](&v.Rows, "job", nil) }

func groupsOf(v *view) statefile.Table[Group] {
	return statefile.NewTable[Group](&v.Rows, "group", nil)
}

func seriesOf(v *view) statefile.Table[Series] {
	return statefile.NewTable(&v.Rows, "series", func(s *Series) { s.Choices = slices.Clone(s.Choices) })
}

func bookOf(v *view) Book {
	return Book{Begun: v.Head.Begun, Jobs: jobsOf(v).All(), Cancels: v.Head.Cancels, Groups: groupsOf(v).All(), Series: seriesOf(v).All()}
}

func store(v *view, book Book) {
	v.Head = head{book.Begun, book.Cancels}
	for _, e := range book.Jobs {
		jobsOf(v).Put(e.Key, e)
	}
	for _, g := range book.Groups {
		groupsOf(v).Put(g.ID, g)
	}
	for _, s := range book.Series {
		seriesOf(v).Put(s.ID, s)
	}
}

// format1 kept the whole book in the state file.
const format1 statefile.Format[Book] = 1

func migrate(v *view, old []byte) error {
	var book Book
	err := json.Unmarshal(old, &book)
	store(v, book)
	return err
}

// Ledger is the record on disk, with a folder for each job's own files.
type Ledger struct {
	// KnownSince gives the date from which a ledger that is made anew knows every job that has run.
	KnownSince func() time.Time

	root    string
	journal *statefile.Journal[head]
	damage  damage.Log
}

// File is where the ledger is kept.
func File() damage.File {
	return damage.File{
		Name: layout.Ledger, Cost: "this machine has forgotten its jobs, and refuses those sent before then, since they may have run",
		Fix: "Send again any job that is still wanted.",
	}
}

// Open touches no file.
func Open(localRoot string) Ledger {
	return Ledger{time.Now, localRoot, &statefile.Journal[head]{Version: 2, Migrate: migrate}, damage.Open(localRoot)}
}

func (l Ledger) path() string { return l.damage.Path(File()) }

// Path names a file in a job's folder. The empty name gives the folder.
func (l Ledger) Path(key, name string) string { return filepath.Join(l.root, layout.Job(key, name)) }

// Begin starts the ledger of a key that is about to be made, to which no job can have been addressed.
func (l Ledger) Begin() error {
	return statefile.Locked(l.path(), func() error {
		v, found, err := l.load()
		if found || err != nil {
			return err
		}
		return l.journal.Commit(l.path(), &v)
	})
}

func (l Ledger) load() (view, bool, error) { return damage.Load(l.damage, File(), l.journal.Load) }

// Read takes no lock. It reports whether the ledger exists.
func (l Ledger) Read() (book Book, found bool, err error) {
	v, found, err := l.load()
	return Book{
		Begun: v.Head.Begun, Cancels: v.Head.Cancels,
		Jobs: pointers(jobsOf(&v).Values()), Groups: pointers(groupsOf(&v).Values()), Series: pointers(seriesOf(&v).Values()),
	}, found, err
}

func pointers[T any](values []T) (all []*T) {
	for i := range values {
		all = append(all, &values[i])
	}
	return all
}

// Get gives one job as it is now. It decodes no other, so it can be polled.
func (l Ledger) Get(key string) (Entry, error) {
	v, _, err := l.load()
	if e := jobsOf(&v).Get(key); e != nil {
		return *e, nil
	}
	return Entry{}, errors.Join(err, lost())
}

func lost() error {
	return fault.New(fault.NotFound, "the job is no longer in the ledger").Fix("Do not delete state/ledger.json while jobs are under way.")
}

func (l Ledger) update(change func(*view) error) error {
	return statefile.Locked(l.path(), func() error {
		v, found, err := l.load()
		if err != nil {
			return err
		}
		if !found {
			v.Head.Begun = l.KnownSince().UTC()
		}
		if err := change(&v); err != nil {
			return err
		}
		if v.Migrated() && l.isInUse(&v) {
			// That process may be of the old release, which must still see a cancel and record how its job ends.
			return format1.Save(l.path(), bookOf(&v))
		}
		return l.journal.Commit(l.path(), &v)
	})
}

// isInUse reports whether a worker, or a command that runs a job itself, holds its lock.
func (l Ledger) isInUse(v *view) bool {
	locks, _ := fs.Glob(os.DirFS(l.root), layout.Worker("*", layout.WorkerLock)) // The pattern is well formed.
	for _, e := range jobsOf(v).All() {
		if e.Side == Local {
			locks = append(locks, layout.Job(e.Key, layout.JobLock))
		}
	}
	return slices.ContainsFunc(locks, func(lock string) bool {
		held, _ := statefile.IsLocked(filepath.Join(l.root, lock))
		return held
	})
}

// Update commits change, which may alter jobs, groups and series, and append new ones.
func (l Ledger) Update(change func(*Book) error) error {
	return l.update(func(v *view) error {
		book := bookOf(v)
		if err := change(&book); err != nil {
			return err
		}
		store(v, book)
		l.dropOldLocal(v)
		return nil
	})
}

func (l Ledger) dropOldLocal(v *view) {
	local := slices.DeleteFunc(jobsOf(v).All(), func(e *Entry) bool { return e.Side != Local || e.Owed() })
	for _, e := range local[:max(len(local)-maxLocal, 0)] {
		if l.removeFolder(e) {
			jobsOf(v).Delete(e.Key)
		}
	}
}

// Forget drops what is past remembering, by a time that is known to have passed.
// It also converts a ledger of an older format, which is slower to read.
func (l Ledger) Forget(passed time.Time) error {
	forgettable := func(e *Entry) bool {
		return !e.Owed() && passed.Sub(e.Recorded) > Memory &&
			(passed.Sub(e.Letter.Expires) > Memory || e.Letter.Expires.Sub(e.Letter.Created) > LongestLife+time.Minute)
	}
	lapsed := func(c Cancel) bool { return passed.Sub(c.Until) > Memory }
	oldSeries := func(s Series) bool { return passed.Sub(s.Expires) > Memory }
	v, _, err := l.load()
	if !v.Migrated() && !slices.ContainsFunc(v.Head.Cancels, lapsed) && !slices.ContainsFunc(seriesOf(&v).Values(), oldSeries) &&
		!slices.ContainsFunc(jobsOf(&v).Values(), func(e Entry) bool { return forgettable(&e) }) {
		return err
	}
	return l.update(func(v *view) error {
		v.Head.Cancels = slices.DeleteFunc(v.Head.Cancels, lapsed)
		jobsOf(v).DeleteFunc(func(e *Entry) bool { return forgettable(e) && l.removeFolder(e) })
		groupsOf(v).DeleteFunc(func(g *Group) bool { return passed.Sub(g.Expires) > Memory })
		seriesOf(v).DeleteFunc(func(s *Series) bool {
			return oldSeries(*s) && scratch.Remove(l.Path(s.Key(), "")) == nil
		})
		return nil
	})
}

// removeFolder reports whether it worked. If not, the job is kept, so that it is tried again.
func (l Ledger) removeFolder(e *Entry) bool { return scratch.Remove(l.Path(e.Key, "")) == nil }

// Change updates one job and returns it as changed.
func (l Ledger) Change(key string, change func(*Entry)) (changed Entry, err error) {
	err = l.update(func(v *view) error {
		e := jobsOf(v).Get(key)
		if e == nil {
			return lost()
		}
		change(e)
		changed = *e
		if e.Side == Local {
			l.dropOldLocal(v)
		}
		return nil
	})
	return changed, err
}
