package statefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"sync/atomic"
)

// minWaste keeps a small log from being compacted at every other commit.
const minWaste = 16 << 10

// Journal stores a small head H and any number of rows, so that a commit writes only the rows that it changed.
//
// The rows are lines in a log beside the state file. The state file holds the head, and the log's length and
// checksum. Replacing it is the commit point: whatever a killed writer left beyond that length is ignored.
// The two are one store, and damage to either loses it. A Journal is safe for concurrent use.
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
	old  []byte
}

func (r *root) Migrate(_ int, state []byte) error {
	r.old = state
	return nil
}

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
		view.base, err = j.catchUp(path, view.stored.Log)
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

func (j *Journal[H]) catchUp(path string, to position) (snapshot, error) {
	if to.File < 0 || to.File > 1 || to.Size < 0 {
		return snapshot{}, damaged(path)
	}
	var next snapshot
	var err error
	if last := j.last.Load(); last != nil && last.File == to.File && last.Size <= to.Size {
		next, err = last.readUpTo(path, to)
	}
	if next.position != to || err != nil {
		next, err = snapshot{position: position{File: to.File}}.readUpTo(path, to)
	}
	j.last.Store(&next)
	return next, err
}

func (s snapshot) readUpTo(path string, to position) (snapshot, error) {
	if to.Size == 0 {
		return s, nil
	}
	path = LogPaths(path)[to.File]
	log, err := Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return s, damaged(path)
	}
	if err != nil {
		return s, err
	}
	defer log.Close()
	if size, err := log.Seek(0, io.SeekEnd); err != nil || size < to.Size {
		return s, damaged(path)
	}
	// Reading the last known byte again shows a log that has been zeroed since.
	known := min(s.Size, 1)
	data := make([]byte, to.Size-s.Size+known)
	if _, err := log.ReadAt(data, s.Size-known); err != nil {
		return s, err
	}
	if data[0] == 0 || crc32.Update(s.CRC, crc32.IEEETable, data[known:]) != to.CRC {
		return s, damaged(path)
	}
	return s.with(data[known:]), nil
}

// Commit stores the view's changes, if there are any. The caller has held the file's lock since
// it loaded the view, and may go on using it.
func (j *Journal[H]) Commit(path string, view *View[H]) error {
	lines, linesErr := view.changes()
	head, headErr := json.Marshal(view.Head)
	if err := errors.Join(linesErr, headErr); err != nil || len(lines) == 0 && bytes.Equal(head, view.stored.Head) {
		return err
	}
	next, err := view.base.extendLog(path, lines)
	if err != nil {
		return err
	}
	stored := root{Head: head, Log: next.position}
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

// extendLog makes lines durable, but does not commit them. Once over half of the log is
// out of date, it writes the present rows to the other file instead.
func (s snapshot) extendLog(path string, lines []byte) (snapshot, error) {
	next := s.with(lines)
	if len(lines) == 0 {
		return next, nil
	}
	if s.Size == 0 || next.Size > 2*next.live+minWaste {
		lines = next.compacted()
		next = snapshot{position: position{File: 1 - s.File}}.with(lines)
		return next, Write(LogPaths(path)[next.File], lines)
	}
	log, err := OpenFile(LogPaths(path)[s.File], os.O_WRONLY, 0)
	if err != nil {
		return s, err
	}
	_, err = log.WriteAt(lines, s.Size)
	return next, errors.Join(err, log.Sync(), log.Close())
}
