// Package logfile bounds a log, by keeping it in a few files and dropping the oldest.
package logfile

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/statefile"
)

// Log is the file at Path, such as output.log, and the older files output.1.log, output.2.log and so on.
type Log struct {
	Path string
	// Files counts the current one. Each is set aside by the first [Log.Open] after it has reached FileBytes.
	Files     int
	FileBytes int64
}

// Paths names the files, newest first. Some may not exist.
func (l Log) Paths() []string {
	paths, extension := []string{l.Path}, filepath.Ext(l.Path)
	for age := 1; age < l.Files; age++ {
		paths = append(paths, fmt.Sprintf("%s.%d%s", strings.TrimSuffix(l.Path, extension), age, extension))
	}
	return paths
}

// Open gives the current file, to read and append to. Several processes may have it at once.
func (l Log) Open() (*os.File, error) {
	if l.full() {
		_ = statefile.Locked(l.Path, l.rotate) // A log that is too long is better than none.
	}
	return statefile.OpenFile(l.Path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
}

func (l Log) full() bool {
	info, err := os.Stat(l.Path)
	return err == nil && info.Size() >= l.FileBytes
}

func (l Log) rotate() error {
	if !l.full() {
		return nil // Another process was first.
	}
	paths := l.Paths()
	// Filling the gap that a cut-off rotation left costs no second file.
	free := slices.IndexFunc(paths, func(path string) bool { return !statefile.Exists(path) })
	if free < 0 {
		free = len(paths) - 1
	}
	for ; free > 0; free-- {
		if err := statefile.Rename(paths[free-1], paths[free]); err != nil {
			return err
		}
	}
	return nil
}
