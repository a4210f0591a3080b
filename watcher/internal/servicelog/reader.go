package servicelog

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/logfile"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

// overrun stands in for lines that were rotated away before they were read.
const overrun = "some lines may be missing here: the log was rotated away before it was read"

// Reader gives each line of a log once, while it is written and rotated. It takes no lock, so it never holds the keeper up.
type Reader struct {
	files logfile.Log
	// last is the newest file that was read, up to offset. It stays open, so no other file can be taken for it.
	last   *part
	offset int64
}

// part is one file of the log, whatever its name is by now.
type part struct {
	file *os.File
	info fs.FileInfo
}

// NewReader begins at the oldest line. The log need not exist yet.
func NewReader(dir string) *Reader { return &Reader{files: filesIn(dir)} }

// Close may be repeated.
func (r *Reader) Close() { r.moveTo(nil, 0) }

func (r *Reader) moveTo(p *part, offset int64) {
	if r.last != nil {
		closeAll([]*part{r.last})
	}
	r.last, r.offset = p, offset
}

// Tail gives the last count lines that are not older than since, oldest first. [Reader.Next] goes on after them.
func (r *Reader) Tail(count int, since time.Time) (lines []Line, err error) {
	parts, err := r.open()
	if len(parts) == 0 {
		return nil, err
	}
	defer closeAll(parts[1:])
	r.moveTo(parts[0], 0)
	for _, p := range parts {
		text, err := p.wholeLines(0)
		if err != nil {
			return nil, err
		}
		if p == r.last {
			r.offset = int64(len(text))
		}
		entries := strings.Split(text, "\n")
		for i := len(entries) - 2; i >= 0 && len(lines) < count; i-- {
			if line, ok := parse(entries[i]); ok && !line.Time.Before(since) {
				lines = append(lines, line)
			}
		}
		if len(lines) >= count {
			break
		}
	}
	slices.Reverse(lines)
	return lines, nil
}

// Next gives the lines that have been added since the last call.
func (r *Reader) Next() ([]Line, error) {
	// The files are opened first: once there is a newer one, nothing more is added to the last.
	newer, gap, err := r.newerParts()
	if err != nil {
		return nil, err
	}
	lines, err := r.rest()
	for _, p := range slices.Backward(newer) {
		r.moveTo(p, 0)
		more, failure := r.rest()
		if gap && len(more) > 0 {
			lines, gap = append(lines, Line{Time: more[0].Time, Text: overrun}), false
		}
		lines, err = append(lines, more...), errors.Join(err, failure)
	}
	return lines, err
}

// newerParts is newest first. There may be a gap if the last file is no longer part of the log.
func (r *Reader) newerParts() (parts []*part, gap bool, err error) {
	if r.last != nil && r.last.isAt(r.files.Path) {
		return nil, false, nil
	}
	parts, err = r.open()
	if r.last == nil {
		return parts, false, err
	}
	i := slices.IndexFunc(parts, r.last.is)
	if i < 0 {
		return parts, true, err
	}
	closeAll(parts[i:])
	return parts[:i], false, err
}

// rest reads the last file to its end.
func (r *Reader) rest() (lines []Line, err error) {
	if r.last == nil {
		return nil, nil
	}
	if now, err := r.last.file.Stat(); err == nil && now.Size() < r.offset {
		r.offset = 0 // A person has emptied it.
	}
	text, err := r.last.wholeLines(r.offset)
	r.offset += int64(len(text))
	for entry := range strings.Lines(text) {
		if line, ok := parse(strings.TrimSuffix(entry, "\n")); ok {
			lines = append(lines, line)
		}
	}
	return lines, err
}

// open gives the log's files, newest first.
func (r *Reader) open() ([]*part, error) {
	for {
		var parts []*part
		hasCurrent := false
		// A rotation moves files in the direction of this search, so it may meet one twice but misses none.
		for _, path := range r.files.Paths() {
			p, err := openPart(path)
			switch {
			case errors.Is(err, fs.ErrNotExist):
			case err != nil:
				closeAll(parts)
				return nil, err
			case slices.ContainsFunc(parts, p.is):
				closeAll([]*part{p})
			default:
				parts, hasCurrent = append(parts, p), hasCurrent || path == r.files.Path
			}
		}
		// Their order is sure only if no new file has been begun meanwhile.
		if hasCurrent && parts[0].isAt(r.files.Path) || !hasCurrent && !statefile.Exists(r.files.Path) {
			return parts, nil
		}
		closeAll(parts)
		time.Sleep(time.Millisecond)
	}
}

func openPart(path string) (*part, error) {
	file, err := statefile.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &part{file, info}, nil
}

func (p *part) is(other *part) bool { return os.SameFile(p.info, other.info) }

func (p *part) isAt(path string) bool {
	info, err := os.Stat(path)
	return err == nil && os.SameFile(p.info, info)
}

// wholeLines leaves out a line that is still being written.
func (p *part) wholeLines(offset int64) (string, error) {
	if _, err := p.file.Seek(offset, io.SeekStart); err != nil {
		return "", err
	}
	data, err := io.ReadAll(p.file)
	return string(data[:bytes.LastIndexByte(data, '\n')+1]), err
}

func closeAll(parts []*part) {
	for _, p := range parts {
		_ = p.file.Close() // It was only read.
	}
}
