package mailbox

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

// index is state/mail.json and its log: all the mail that is still in play. Every change
// takes effect in one commit of it. If it is lost, the letters' own files rebuild it.
type index struct {
	*indexHead
	view *statefile.View[indexHead]
	// waiting is by key, and sent by id.
	waiting statefile.Table[Received]
	sent    statefile.Table[Sent]
	// seen is the remote inbox as last fetched, by version. A file there whose letter
	// is no longer waiting is due to be moved to handled/.
	seen statefile.Table[seenFile]
}

type indexHead struct {
	Machine string `json:"machine"`
	// Spent names local files to delete once this version is committed.
	Spent []string `json:"spent,omitempty"`
	// Drafts names letters whose files get their names once this version is committed.
	Drafts []string `json:"drafts,omitempty"`
	// HistorySize is how long the history log was, at least.
	HistorySize int64 `json:"history_size,omitempty"`
	// ForgetAt is the earliest time at which a closed letter can be too old to keep.
	ForgetAt time.Time `json:"forget_at,omitzero"`
}

func indexOf(view *statefile.View[indexHead]) *index {
	return &index{
		indexHead: &view.Head, view: view,
		waiting: statefile.NewTable[Received](&view.Rows, "waiting", nil),
		sent:    statefile.NewTable(&view.Rows, "sent", func(s *Sent) { s.Deliveries = slices.Clone(s.Deliveries) }),
		seen:    statefile.NewTable[seenFile](&view.Rows, "seen", nil),
	}
}

// migrateIndex reads format 1, which had the tables as lists beside the head's fields.
func migrateIndex(view *statefile.View[indexHead], old []byte) error {
	var file struct {
		indexHead
		Waiting []Received
		Sent    []Sent
		Seen    []seenFile
	}
	err := json.Unmarshal(old, &file)
	view.Head = file.indexHead
	ix := indexOf(view)
	for _, r := range file.Waiting {
		ix.waiting.Put(r.Key, &r)
	}
	for _, s := range file.Sent {
		ix.sent.Put(s.ID, &s)
	}
	for _, s := range file.Seen {
		ix.seen.Put(s.version(), &s)
	}
	return err
}

func (b *Box) readIndex() (ix *index, found bool, err error) {
	view, found, err := damage.Load(b.files.damage, IndexFile(), b.journal.Load)
	return indexOf(&view), found, err
}

// load takes no lock. When it fails, the index is empty but not nil.
func (b *Box) load() (*index, error) {
	ix, found, err := b.readIndex()
	switch {
	case err == nil && !found:
		return ix, b.indexExistingFiles(ix)
	case err == nil && ix.Machine != b.machine:
		err = fault.New(fault.BadSettings, "LOCAL_ROOT %s holds the mail of machine %q", b.files.root, ix.Machine).
			Fix("Give each machine a LOCAL_ROOT of its own.")
		return indexOf(new(statefile.View[indexHead])), err
	}
	return ix, err
}

// update commits change. The lock is held for local work only, never across a request.
func (b *Box) update(change func(*index) error) error {
	return statefile.Locked(b.StateFile(), func() error {
		ix, err := b.load()
		if err != nil {
			return err
		}
		// The last writer may have been killed before it swept, and sweeping again does no harm.
		if err := b.files.sweep(ix); err != nil {
			return err
		}
		if err := change(ix); err != nil {
			return err
		}
		return b.commit(ix)
	})
}

// maxStaleSpent is how many deleted files may stay listed until the next change, which saves a write.
const maxStaleSpent = 10

func (b *Box) commit(ix *index) error {
	if err := b.journal.Commit(b.StateFile(), ix.view); err != nil {
		return err
	}
	spent := len(ix.Spent)
	err := b.files.sweep(ix)
	switch {
	case spent == 0:
		return nil // The change stands, and the next one tries again to name its drafts.
	case err != nil || spent <= maxStaleSpent:
		return err
	}
	return b.journal.Commit(b.StateFile(), ix.view)
}
