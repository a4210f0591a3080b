package mailbox

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

// localFiles are the letters and attachments in the local folder: its inbox, outbox and archive.
type localFiles struct {
	root   string
	damage damage.Log
}

func (f localFiles) path(parts ...string) string {
	return filepath.Join(f.root, filepath.Join(parts...))
}

// archivePath is where a letter rests once it is out of play. That the file exists
// is also how a repeated delivery is recognised, at a cost that history does not raise.
func (f localFiles) archivePath(key string) string { return f.path(archiveFile(key)) }

func archiveFile(key string) string { return path.Join("archive", key[:2], key) }

// closing is the local file of a letter that goes out of play, and its key in the archive.
type closing struct{ file, key string }

// archive copies letters to the archive, and leaves the originals to the sweep.
func (f localFiles) archive(ix *index, letters []closing) error {
	for _, l := range letters {
		ix.Spent = append(ix.Spent, l.file)
	}
	return parallel.Each(writesAtOnce, letters, func(_ int, l closing) error { return f.archiveOne(l.file, l.key) })
}

func (f localFiles) archiveOne(file, key string) error {
	data, err := statefile.ReadFile(f.path(file))
	if errors.Is(err, fs.ErrNotExist) && f.archived(key) {
		return nil
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return statefile.Write(f.archivePath(key), data)
}

func (f localFiles) archived(key string) bool {
	_, err := os.Stat(f.archivePath(key))
	return err == nil
}

// sweep finishes what the last commit left to do.
func (f localFiles) sweep(ix *index) error {
	if err := f.nameDrafts(ix); err != nil {
		return err
	}
	for _, name := range ix.Spent {
		if err := statefile.RemoveAll(f.path(name)); err != nil {
			return err
		}
	}
	ix.Spent = nil
	return nil
}
