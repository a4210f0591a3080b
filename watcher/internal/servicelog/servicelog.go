// Package servicelog keeps a service's output across releases, in a few rotated text files.
package servicelog

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/fleetpost/fleetpost/internal/logfile"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

const (
	files        = 4
	fileBytes    = 4 << 20
	maxLineBytes = 8 << 10
	timeLayout   = "2006-01-02T15:04:05.000000Z07:00"
)

// Line is one line of output. Release 0 is the keeper itself.
type Line struct {
	Time    time.Time
	Release int
	Text    string
}

// Log appends to a service's log. It has one writing process, the keeper.
type Log struct {
	files logfile.Log
	mu    sync.Mutex
	file  *os.File
	size  int64
}

// Open makes no file until there is something to write.
func Open(dir string) *Log { return &Log{files: filesIn(dir)} }

// Exists reports whether anything was ever logged in dir.
func Exists(dir string) bool { return statefile.Exists(filesIn(dir).Path) }

func filesIn(dir string) logfile.Log {
	return logfile.Log{Path: filepath.Join(dir, "output.log"), Files: files, FileBytes: fileBytes}
}

// Add appends whole lines. What cannot be written is dropped: a full disk must not block the service.
func (l *Log) Add(release int, text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	prefix := fmt.Sprintf("%s %d ", time.Now().UTC().Format(timeLayout), release)
	var entry strings.Builder
	for line := range strings.Lines(text) {
		line = strings.TrimRight(line, "\r\n")
		if len(line) > maxLineBytes {
			line = plaintext.Cut(line, maxLineBytes) + "…"
		}
		entry.WriteString(prefix + line + "\n")
	}
	if l.ready() == nil {
		n, _ := l.file.WriteString(entry.String())
		l.size += int64(n)
	}
}

func (l *Log) ready() (err error) {
	if l.file != nil && l.size < fileBytes {
		return nil
	}
	if l.file != nil {
		_ = l.file.Close()
	}
	l.file, err = l.files.Open()
	if err != nil {
		return err
	}
	info, err := l.file.Stat()
	if err == nil {
		l.size = info.Size()
	}
	return err
}

// Close closes the current file.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.file == nil {
		return nil
	}
	return l.file.Close()
}

func parse(entry string) (Line, bool) {
	stamp, rest, _ := strings.Cut(entry, " ")
	number, text, _ := strings.Cut(rest, " ")
	at, badTime := time.Parse(timeLayout, stamp)
	release, badNumber := strconv.Atoi(number)
	return Line{at, release, text}, badTime == nil && badNumber == nil
}
