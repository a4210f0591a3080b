// Package damage sets damaged local files aside, each with a note for the machine's owner.
//
// A report is a folder under damaged/. It stands until the owner deletes it.
package damage

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

const (
	noteFile                          = "note.json"
	noteFormat statefile.Format[File] = 1
)

// File is a local file, and what its loss means.
type File struct {
	// Name is its path in the local folder, with slashes.
	Name string `json:"name"`
	// Cost says what only this file held, and Fix how to make up for that. A cache has neither.
	Cost string `json:"cost,omitempty"`
	Fix  string `json:"fix,omitempty"`
}

// IsCache reports whether the file can be made anew with nothing lost.
func (f File) IsCache() bool { return f.Cost == "" }

// Report is a file that was found missing or damaged.
type Report struct {
	File
	// Dir holds the note, and whatever was left of the file.
	Dir string
}

// Err words the report as a failure with its fix.
func (r Report) Err() *fault.Error {
	return fault.New(fault.Damaged, "%s was missing or damaged: %s", r.Name, r.Cost).
		Fix("%s", strings.TrimSpace(r.Fix+" To dismiss this report, delete the folder "+r.Dir))
}

// Log is the reports of one local folder.
type Log struct{ root string }

// Open touches no file.
func Open(localRoot string) Log { return Log{localRoot} }

// Path is where the file belongs.
func (l Log) Path(f File) string { return filepath.Join(l.root, filepath.FromSlash(f.Name)) }

func (l Log) dir(f File) string {
	return filepath.Join(l.root, "damaged", strings.ReplaceAll(f.Name, "/", "-"))
}

// Report notes the loss of a file. Doing so again changes nothing.
func (l Log) Report(f File) error {
	return noteFormat.Save(filepath.Join(l.dir(f), noteFile), f)
}

// SetAside reports a file, and moves what is left of it into the report.
func (l Log) SetAside(f File) error {
	if err := l.Report(f); err != nil {
		return err
	}
	err := statefile.Rename(l.Path(f), filepath.Join(l.dir(f), "remains-"+strings.ToLower(rand.Text()[:8])))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Reports gives those that stand, in the order of their names.
func (l Log) Reports() (reports []Report) {
	top := filepath.Join(l.root, "damaged")
	entries, _ := os.ReadDir(top) // There is seldom such a folder.
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		dir := filepath.Join(top, entry.Name())
		f, found, err := noteFormat.Load(filepath.Join(dir, noteFile))
		if err != nil {
			f, found = File{Name: entry.Name(), Cost: "the note on it cannot be read"}, true
		}
		if found {
			reports = append(reports, Report{f, dir})
		}
	}
	return reports
}

// Load reads a state file with load. One that is damaged is set aside, and counts as missing.
func Load[T any](l Log, f File, load func(path string) (T, bool, error)) (state T, found bool, err error) {
	path := l.Path(f)
	state, found, err = load(path)
	if !fault.Is(err, fault.Damaged) {
		return state, found, err
	}
	// Readers hold no lock, so a writer may replace the file at any moment.
	remains, _ := statefile.ReadFile(path) // Loading again tells what is wrong.
	state, found, err = load(path)
	if !fault.Is(err, fault.Damaged) {
		return state, found, err
	}
	var none T
	return none, false, l.discard(f, remains)
}

func (l Log) discard(f File, remains []byte) error {
	if err := l.Report(f); err != nil {
		return err
	}
	sum := sha256.Sum256(remains)
	kept := filepath.Join(l.dir(f), fmt.Sprintf("remains-%x", sum[:4]))
	if err := statefile.Write(kept, remains); err != nil {
		return err
	}
	for i, path := range statefile.LogPaths(l.Path(f)) {
		if log, err := statefile.ReadFile(path); err == nil {
			_ = statefile.Write(statefile.LogPaths(kept)[i], log) // Only a person would read it.
		}
	}
	// Whoever holds the lock is about to replace the file.
	unlock, err := statefile.TryLock(l.Path(f) + ".lock")
	if unlock == nil {
		return err
	}
	defer unlock()
	if now, _ := statefile.ReadFile(l.Path(f)); !bytes.Equal(now, remains) {
		return nil
	}
	return statefile.Remove(l.Path(f))
}

// Update loads a file, lets change alter the state and saves it, all under the file's lock.
// A damaged file starts anew. When change fails, nothing is saved.
func Update[T any](l Log, f File, format statefile.Format[T], change func(*T) error) error {
	return statefile.Locked(l.Path(f), func() error {
		state, _, err := Load(l, f, format.Load)
		if err != nil {
			return err
		}
		if err := change(&state); err != nil {
			return err
		}
		return format.Save(l.Path(f), state)
	})
}
