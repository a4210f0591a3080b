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
	"os"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// Box is one machine's mail on its own disk.
type Box struct {
	machine string
	files   localFiles
	history historyLog
	journal statefile.Journal[indexHead]

	// Passed gives the latest time that is known to have passed. Letters expire, and files
	// are deleted, by this and not by a clock that may be wrong.
	Passed func() time.Time
	// Explain words a failure for storing and showing.
	Explain func(error) string
	// SealingKey gives the key that opens this machine's letters, or nil if it has none.
	SealingKey func() (*sealing.Key, error)
}

// Open gives the box of the named machine under root. It touches no file.
func Open(root, machine string) *Box {
	files := localFiles{root, damage.Open(root)}
	return &Box{
		machine: machine, files: files, history: historyLog{files}, Passed: time.Now, Explain: error.Error,
		SealingKey: func() (*sealing.Key, error) { return nil, nil },
		journal:    statefile.Journal[indexHead]{Version: 2, Migrate: migrateIndex},
	}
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
	waiting := ix.waiting.Values()
	return Contents{waiting, ix.sent.Values(), len(ix.unfiled(waiting))}, err
}

// Owner names the machine whose mail is under root, or "" if there is none.
func Owner(root string) (string, error) {
	ix, _, err := Open(root, "").readIndex()
	return ix.Machine, err
}

// Claim marks the local folder as this machine's. It also converts an index of an older format, which is slower to read.
func (b *Box) Claim() error {
	if err := os.MkdirAll(b.files.path("inbox"), 0o700); err != nil {
		return err
	}
	if ix, _, err := b.readIndex(); err != nil || ix.Machine == b.machine && !ix.view.Migrated() {
		return err
	}
	return b.update(func(*index) error { return nil })
}

// StateFile is replaced whenever the box's contents change.
func (b *Box) StateFile() string { return b.files.path(IndexFile().Name) }

// Digest is the SHA-256 of data in hex.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

const keyLength = 32

func keyOf(parts ...string) string {
	return Digest([]byte(strings.Join(parts, "\x00")))[:keyLength]
}
