// Package mailbox moves letters between a machine's local folder and the shared one.
//
// A [Box] is the local side. Everything done to it takes effect at once, offline,
// from any number of processes. A [Visit] is one look at the shared folder, during
// which [Box.Deliver], [Box.Fetch] and [Box.FileHandled] bring the two into step.
// Each of those may be killed at any point and simply run again.
//
// The package knows who signed a letter, but not whom to believe: that is the caller's.
package mailbox

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

// Box is one machine's mail on its own disk.
type Box struct {
	root, machine string
	cache         statefile.Cache[index]
	damage        damage.Log

	// Passed gives the latest time that is known to have passed. Letters expire, and files
	// are deleted, by this and not by a clock that may be wrong.
	Passed func() time.Time
	// Explain words a failure for storing and showing.
	Explain func(error) string
}

// Open gives the box of the named machine under root. It touches no file.
func Open(root, machine string) *Box {
	return &Box{root: root, machine: machine, damage: damage.Open(root), Passed: time.Now, Explain: error.Error}
}

const indexFormat statefile.Format[index] = 1

// index is state/mail.json: all the mail that is still in play. Replacing it is
// the commit point of every change. If it is lost, the letters' own files rebuild it.
type index struct {
	Machine string     `json:"machine"`
	Waiting []Received `json:"waiting"`
	Sent    []Sent     `json:"sent"`
	// Seen is the remote inbox as last fetched. A file there whose letter is no
	// longer waiting is due to be moved to handled/.
	Seen []sighting `json:"seen"`
	// Spent names local files to delete once this version is committed.
	Spent []string `json:"spent,omitempty"`
	// Drafts names letters whose files get their names once this version is committed.
	Drafts []string `json:"drafts,omitempty"`
	// HistorySize is how long the history log was, at least.
	HistorySize int64 `json:"history_size,omitempty"`
}

// clone copies all that changes in place, which a letter's header never does.
func (ix index) clone() index {
	ix.Waiting, ix.Sent, ix.Seen = slices.Clone(ix.Waiting), slices.Clone(ix.Sent), slices.Clone(ix.Seen)
	ix.Spent, ix.Drafts = slices.Clone(ix.Spent), slices.Clone(ix.Drafts)
	for i := range ix.Sent {
		ix.Sent[i].Deliveries = slices.Clone(ix.Sent[i].Deliveries)
	}
	return ix
}

// Contents is a snapshot of a box.
type Contents struct {
	// Waiting is the mail not yet handled, oldest first.
	Waiting []Received
	// Sent is every open letter and those that closed lately, oldest first.
	Sent []Sent
	// Unfiled counts letters handled here that the shared folder still shows as waiting.
	Unfiled int
}

// Contents takes no lock and no network.
func (b *Box) Contents() (Contents, error) {
	ix, err := b.load()
	return Contents{ix.Waiting, ix.Sent, len(ix.unfiled())}, err
}

// Owner names the machine whose mail is under root, or "" if there is none.
func Owner(root string) (string, error) {
	ix, _, err := damage.Load(damage.Open(root), IndexFile(), indexFormat.Load)
	return ix.Machine, err
}

// Claim marks the local folder as this machine's.
func (b *Box) Claim() error {
	if err := os.MkdirAll(b.path("inbox"), 0o700); err != nil {
		return err
	}
	if ix, _, err := b.readIndex(); err != nil || ix.Machine == b.machine {
		return err
	}
	return b.update(func(*index) error { return nil })
}

func (b *Box) path(parts ...string) string {
	return filepath.Join(b.root, filepath.Join(parts...))
}

// StateFile is replaced whenever the box's contents change.
func (b *Box) StateFile() string { return b.indexPath() }

func (b *Box) indexPath() string { return b.path(IndexFile().Name) }

// archivePath is where a letter rests once it is out of play. That the file exists
// is also how a repeated delivery is recognised, at a cost that history does not raise.
func (b *Box) archivePath(key string) string { return b.path(archiveFile(key)) }

func archiveFile(key string) string { return path.Join("archive", key[:2], key) }

func (b *Box) readIndex() (ix index, found bool, err error) {
	return damage.Load(b.damage, IndexFile(), b.cache.Loader(indexFormat, index.clone))
}

func (b *Box) load() (index, error) {
	ix, found, err := b.readIndex()
	switch {
	case err != nil:
		return index{}, err
	case !found:
		return b.indexExistingFiles()
	case ix.Machine != b.machine:
		return index{}, fault.New(fault.BadSettings, "LOCAL_ROOT %s holds the mail of machine %q", b.root, ix.Machine).
			Fix("Give each machine a LOCAL_ROOT of its own.")
	}
	return ix, nil
}

// update commits change. The lock is held for local work only, never across a request.
func (b *Box) update(change func(*index) error) error {
	return statefile.Locked(b.indexPath(), func() error {
		ix, err := b.load()
		if err != nil {
			return err
		}
		// The last writer may have been killed before it swept.
		if err := b.sweep(&ix); err != nil {
			return err
		}
		if err := change(&ix); err != nil {
			return err
		}
		return b.commit(&ix)
	})
}

func (b *Box) commit(ix *index) error {
	if err := indexFormat.Save(b.indexPath(), *ix); err != nil {
		return err
	}
	if len(ix.Spent) == 0 {
		_ = b.nameDrafts(ix) // The change stands, and the next one tries again.
		return nil
	}
	return errors.Join(b.sweep(ix), indexFormat.Save(b.indexPath(), *ix))
}

// sweep finishes what the last commit left to do.
func (b *Box) sweep(ix *index) error {
	if err := b.nameDrafts(ix); err != nil {
		return err
	}
	for _, name := range ix.Spent {
		if err := statefile.RemoveAll(b.path(name)); err != nil {
			return err
		}
	}
	ix.Spent = nil
	return nil
}

// archive copies a letter's local file to the archive, unless it is there, and leaves the original to the sweep.
func (b *Box) archive(ix *index, file, key string) error {
	ix.Spent = append(ix.Spent, file)
	data, err := statefile.ReadFile(b.path(file))
	if errors.Is(err, fs.ErrNotExist) && b.archived(key) {
		return nil
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return statefile.Write(b.archivePath(key), data)
}

func (b *Box) archived(key string) bool {
	_, err := os.Stat(b.archivePath(key))
	return err == nil
}

func (ix *index) waiting(key string) *Received {
	if i := slices.IndexFunc(ix.Waiting, func(r Received) bool { return r.Key == key }); i >= 0 {
		return &ix.Waiting[i]
	}
	return nil
}

// waitingByKey is for looking up many. It holds until a letter is added or taken away.
func (ix *index) waitingByKey() map[string]*Received {
	byKey := make(map[string]*Received, len(ix.Waiting))
	for i := range ix.Waiting {
		byKey[ix.Waiting[i].Key] = &ix.Waiting[i]
	}
	return byKey
}

// Digest is the SHA-256 of data in hex.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

const keyLength = 32

func keyOf(parts ...string) string {
	return Digest([]byte(strings.Join(parts, "\x00")))[:keyLength]
}
