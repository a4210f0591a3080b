// Package audit is the log of every call that an agent has made through self-dev's gateway.
package audit

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/logfile"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

const format = 1

func files(path string) logfile.Log { return logfile.Log{Path: path, Files: 8, FileBytes: 16 << 20} }

// Outcome is how a call ended.
type Outcome string

// A refusal comes from a check or a guard, and a failure from the work itself.
const (
	OK      Outcome = "ok"
	Refused Outcome = "refused"
	Failed  Outcome = "failed"
)

// Entry is one call in the audit log. Its text is masked, short, and safe to print.
type Entry struct {
	Time  time.Time `json:"time"`
	Actor string    `json:"actor"`
	Task  string    `json:"task,omitempty"`
	Tool  string    `json:"tool"`
	// Arguments has a long value as its beginning, size and hash.
	Arguments    map[string]string `json:"arguments,omitempty"`
	Outcome      Outcome           `json:"outcome"`
	Code         fault.Code        `json:"code,omitempty"`
	Message      string            `json:"message,omitempty"`
	Milliseconds int64             `json:"milliseconds"`
	// Protected marks a refusal to change a protected path, and ProtectedPath names it.
	Protected     bool   `json:"protected,omitempty"`
	ProtectedPath string `json:"protected_path,omitempty"`
}

type storedEntry struct {
	Format int `json:"format"`
	Entry
}

// Open gives the file to [Append] to.
func Open(path string) (*os.File, error) {
	_ = os.MkdirAll(filepath.Dir(path), 0o700) // Opening reports it.
	log, err := files(path).Open()
	if err != nil {
		return nil, fault.New(fault.Failed, "the audit log cannot be opened, so no tool may run: %w", err).
			Fix("Check that path's permissions and the free space.")
	}
	return log, nil
}

// Append makes one write, so that the lines of several processes never mix.
func Append(log *os.File, entry Entry) error {
	var line bytes.Buffer
	if info, err := log.Stat(); err == nil && info.Size() > 0 {
		var last [1]byte
		if _, err := log.ReadAt(last[:], info.Size()-1); err == nil && last[0] != '\n' {
			line.WriteByte('\n') // A crash cut the last line short.
		}
	}
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(storedEntry{format, entry}); err != nil {
		return err
	}
	_, err := line.WriteTo(log)
	return err
}

// Query chooses entries. The zero value chooses all.
type Query struct {
	Task        string
	Since       time.Time
	RefusedOnly bool
	// Last keeps only that many of the newest.
	Last int
}

// Excerpt is a part of the audit log, oldest first.
type Excerpt struct {
	Entries []Entry `json:"entries"`
	// Earlier counts the entries that [Query.Last] left out, and Damaged the lines that cannot be read.
	Earlier int `json:"earlier,omitempty"`
	Damaged int `json:"damaged,omitempty"`
}

// Read reads the log at path, with its older files. A missing one is empty.
func Read(path string, query Query) (Excerpt, error) {
	found := Excerpt{Entries: []Entry{}}
	for _, file := range slices.Backward(files(path).Paths()) {
		if err := found.read(file, query); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return found, err
		}
	}
	return found, nil
}

func (e *Excerpt) read(path string, query Query) error {
	log, err := statefile.Open(path)
	if err != nil {
		return err
	}
	defer log.Close()
	for lines := bufio.NewReader(log); ; {
		data, err := lines.ReadBytes('\n')
		if err != nil && err != io.EOF {
			return err
		}
		if len(data) == 0 {
			return nil
		}
		var line storedEntry
		switch err := json.Unmarshal(data, &line); {
		case len(data) == 1:
		case line.Format > format:
			return fault.New(fault.NewerFormat, "%s has entries of format %d, and this Fleetpost reads format %d", path, line.Format, format).
				Fix("Upgrade Fleetpost on this machine.")
		case err != nil || line.Format < 1:
			e.Damaged++
		case query.chooses(line.Entry):
			e.Entries = append(e.Entries, line.Entry)
			if query.Last > 0 && len(e.Entries) > query.Last {
				e.Entries, e.Earlier = e.Entries[1:], e.Earlier+1
			}
		}
	}
}

func (q Query) chooses(entry Entry) bool {
	return (q.Task == "" || q.Task == entry.Task) && !entry.Time.Before(q.Since) && (!q.RefusedOnly || entry.Outcome == Refused)
}
