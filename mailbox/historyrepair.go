package mailbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

func historyFile() damage.File {
	return damage.File{
		Name: "state/history.v1.log", Cost: "history was rebuilt from the letters themselves, without how each ended or the names of unsigned ones",
		Fix: "No letter was lost, and nothing needs restoring.",
	}
}

// historyLooksDamaged is a cheap test, for every cycle.
func (b *Box) historyLooksDamaged(ix *index) (bool, error) {
	log, err := statefile.Open(b.historyPath())
	if errors.Is(err, fs.ErrNotExist) {
		return ix.HistorySize > 0, nil
	}
	if err != nil {
		return false, err
	}
	defer log.Close()
	info, err := log.Stat()
	if err != nil || info.Size() == 0 {
		return ix.HistorySize > 0, err
	}
	var first [1]byte
	_, err = log.Read(first[:])
	return first[0] == 0 || info.Size() < ix.HistorySize, err
}

// historyLacksLetters compares history with the whole archive.
func (b *Box) historyLacksLetters(ix *index) (bool, error) {
	_, unlisted, err := b.compareArchive(ix)
	return len(unlisted) > 0, err
}

// compareArchive gives the records that history has, and new ones for the archived letters that it lacks.
func (b *Box) compareArchive(ix *index) (listed, unlisted []Record, err error) {
	listed, err = b.searchLog(func([]byte) bool { return true })
	if err != nil {
		return nil, nil, err
	}
	known := make(map[string]bool)
	for _, r := range slices.Concat(listed, ix.records()) {
		known[r.key()] = true
	}
	folders, _ := os.ReadDir(b.path("archive")) // There is none before the first letter closes.
	for _, folder := range folders {
		entries, _ := os.ReadDir(b.path("archive", folder.Name())) // It may be a file manager's litter.
		for _, entry := range entries {
			if key := entry.Name(); len(key) == keyLength && !known[key] {
				unlisted = append(unlisted, b.recordFromArchive(key)...)
			}
		}
	}
	return listed, unlisted, nil
}

// recordFromArchive gives what an archived letter says of itself, if it can be read.
func (b *Box) recordFromArchive(key string) []Record {
	data, readErr := statefile.ReadFile(b.archivePath(key))
	info, statErr := os.Stat(b.archivePath(key))
	if readErr != nil || statErr != nil || len(data) == 0 || string(data) == tombstone {
		return nil
	}
	closed, name := info.ModTime().UTC(), key[:16]+".md"
	parsed := letter.Parse(name, data)
	if parsed.Form == letter.Signed {
		name = letter.FileName(parsed.Header)
	}
	if sent := newSent(parsed.Header, name, data); sent.key() == key {
		for i := range sent.Deliveries {
			sent.Deliveries[i].State, sent.Deliveries[i].Tried = Unknown, true
		}
		sent.Closed = closed
		return []Record{{Sent: &sent, State: Unknown, Closed: closed}}
	}
	r := describe(name, data, closed)
	r.identify(key)
	return []Record{{Received: &r, State: Handled, Closed: closed}}
}

// repairHistory writes the log anew, from its whole lines and the archive, if it is found damaged.
func (b *Box) repairHistory(isDamaged func(*index) (bool, error)) error {
	ix, err := b.load()
	if err != nil {
		return err
	}
	if damaged, err := isDamaged(ix); !damaged || err != nil {
		return err
	}
	return b.update(func(ix *index) error {
		if damaged, err := isDamaged(ix); !damaged || err != nil {
			return err
		}
		listed, unlisted, err := b.compareArchive(ix)
		if err != nil {
			return err
		}
		if err := b.damage.SetAside(historyFile()); err != nil {
			return err
		}
		ix.HistorySize = 0
		return b.appendHistory(ix, slices.Concat(unlisted, listed))
	})
}

func (b *Box) historyPath() string { return filepath.Join(b.root, historyFile().Name) }
