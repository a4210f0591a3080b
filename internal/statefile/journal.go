package statefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync/atomic"
	"unicode/utf8"
)

const (
	// maxRecent keeps the state file within one block of a disk.
	maxRecent = 3000
	// minWaste keeps a small log from being compacted every few commits.
	minWaste = 16 << 10
)

// Journal stores a small head H and any number of rows, so that a commit writes only the rows that it changed.
//
// Each change of a row is a line. The state file holds the head, the latest lines, and the length and checksum
// of all lines. The earlier ones are in a log beside it. Replacing the state file is the commit point, so what
// a killed writer added to the log is ignored. The two files are one store, and damage to either loses it.
// A Journal is safe for concurrent use.
type Journal[H any] struct {
	// Version is as for [Format].
	Version int
	// Migrate fills an empty view from the JSON that an older version stored. The files change at the next commit.
	Migrate func(view *View[H], old []byte) error

	last atomic.Pointer[snapshot]
}

// View is a journal as it was at one moment, and the changes made to it since. The zero value is an empty journal.
type View[H any] struct {
	Head H
	Rows
	stored root
}

// Migrated reports whether the view was read from an older version.
func (v *View[H]) Migrated() bool { return v.stored.old != nil }

// root is the content of the state file.
type root struct {
	Head json.RawMessage `json:"head"`
	Log  position        `json:"log"`
	// Recent is the end of the log, which the log's file does not have yet.
	Recent string `json:"recent,omitempty"`
	old    []byte
}

func (r *root) Migrate(_ int, state []byte) error {
	r.old = state
	return nil
}

func (r root) fileSize() int64 { return r.Log.Size - int64(len(r.Recent)) }

// position is the committed part of a log. Compaction alternates between files 0 and 1.
type position struct {
	File int    `json:"file"`
	Size int64  `json:"size"`
	CRC  uint32 `json:"crc32"`
}

// LogPaths names the two files in which the journal at path may keep its log.
func LogPaths(path string) [2]string { return [2]string{path + ".0.log", path + ".1.log"} }

// Load takes no lock, and reads only what was committed since the last call. A missing file gives found false.
func (j *Journal[H]) Load(path string) (view View[H], found bool, err error) {
	for failed := (position{}); ; failed = view.stored.Log {
		view.stored, found, err = Format[root](j.Version).Load(path)
		if !found || err != nil {
			return view, found, err
		}
		view.base, err = j.catchUp(path, view.stored)
		if err == nil {
			break
		}
		// A writer may have compacted the log meanwhile, and then the state file has changed too.
		if view.stored.Log == failed {
			return View[H]{}, true, err
		}
	}
	if view.Migrated() {
		err = j.Migrate(&view, view.stored.old)
	} else {
		err = json.Unmarshal(view.stored.Head, &view.Head)
	}
	if err != nil {
		return View[H]{}, true, damaged(path)
	}
	return view, true, nil
}

func (j *Journal[H]) catchUp(path string, to root) (next snapshot, err error) {
	if to.Log.File < 0 || to.Log.File > 1 || to.fileSize() < 0 {
		return next, damaged(path)
	}
	if last := j.last.Load(); last != nil && last.File == to.Log.File && last.Size <= to.Log.Size {
		next, err = last.readUpTo(path, to)
	}
	if next.position != to.Log || err != nil {
		next, err = snapshot{position: position{File: to.Log.File}}.readUpTo(path, to)
	}
	j.last.Store(&next)
	return next, err
}

func (s snapshot) readUpTo(path string, to root) (snapshot, error) {
	// Reading the file's last byte again shows whether it has been deleted, cut short or zeroed since.
	start := min(s.Size, max(to.fileSize()-1, 0))
	data, err := readRange(LogPaths(path)[s.File], start, to.fileSize())
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) || len(data) > 0 && data[0] == 0 {
		return s, damaged(path)
	}
	if err != nil {
		return s, err
	}
	next := s.with(append(data, to.Recent...)[s.Size-start:])
	if next.position != to.Log {
		return s, damaged(path)
	}
	return next, nil
}

func readRange(path string, start, end int64) ([]byte, error) {
	if start == end {
		return nil, nil
	}
	file, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if _, err := file.ReadAt(make([]byte, 1), end-1); err != nil {
		return nil, err // A damaged length must not exhaust memory.
	}
	data := make([]byte, end-start, end-start+maxRecent)
	_, err = file.ReadAt(data, start)
	return data, err
}

// Commit stores the view's changes, if there are any. The caller has held the file's lock since
// it loaded the view, and may go on using it.
func (j *Journal[H]) Commit(path string, view *View[H]) error {
	lines, linesErr := view.changes()
	head, headErr := json.Marshal(view.Head)
	if err := errors.Join(linesErr, headErr); err != nil || len(lines) == 0 && bytes.Equal(head, view.stored.Head) {
		return err
	}
	next, recent := view.base.with(lines), append([]byte(view.stored.Recent), lines...)
	// A JSON string cannot hold invalid UTF-8.
	if len(recent) > maxRecent || !utf8.Valid(recent) {
		flushed, err := next.flush(path, recent)
		if err != nil {
			return err
		}
		next, recent = flushed, nil
	}
	stored := root{Head: head, Log: next.position, Recent: string(recent)}
	if err := Format[root](j.Version).Save(path, stored); err != nil {
		return err
	}
	if next.File != view.base.File {
		_ = Remove(LogPaths(path)[view.base.File]) // The next compaction overwrites one that stays.
	}
	view.base, view.stored = next, stored
	j.last.Store(&next)
	return nil
}

// flush adds the snapshot's last lines to the log's file, which does not commit them. Once over
// half of the log is out of date, it writes the present rows to the other file instead.
func (s snapshot) flush(path string, recent []byte) (snapshot, error) {
	fileSize := s.Size - int64(len(recent))
	if fileSize == 0 || s.Size > 2*s.live+minWaste {
		lines := make([]byte, 0, s.live)
		for _, r := range s.sorted("") {
			lines = append(lines, r.line...)
		}
		s = snapshot{position: position{File: 1 - s.File}}.with(lines)
		return s, Write(LogPaths(path)[s.File], lines)
	}
	log, err := OpenFile(LogPaths(path)[s.File], os.O_WRONLY, 0)
	if err != nil {
		return s, err
	}
	_, err = log.WriteAt(recent, fileSize)
	return s, errors.Join(err, log.Sync(), log.Close())
}
