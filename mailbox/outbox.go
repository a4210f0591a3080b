package mailbox

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// A letter has this prefix in the outbox until it is committed. So one without it was
// accepted, even if the index has since been replaced by an older one.
const draftPrefix = ".draft-"

func (s Sent) draft() string { return path.Join("outbox", draftPrefix+s.Name) }

// Posting is what goes with a letter into the outbox.
type Posting struct {
	// Sealed names the recipients to which it must never go plain.
	Sealed map[string]bool
	// Bare says that it holds nothing private, and so may go plain to a machine whose key is revoked.
	Bare bool
	// Handles has the keys of the waiting letters that are done with once it is queued.
	Handles []string
	// About is the id of the sent letter that it withdraws, or about which it answers a question.
	About string
	// ReceiptSecret opens a job's receipt. It is kept with the letter, and does not travel.
	ReceiptSecret string
}

// SealsAll reports whether the letter goes plain to nobody.
func (p Posting) SealsAll(h letter.Header) bool {
	return !slices.ContainsFunc(h.To, func(to string) bool { return !p.Sealed[to] })
}

// Outgoing is a signed letter that is about to be queued.
type Outgoing struct {
	Header letter.Header
	Signed []byte
	Posting
}

func (o Outgoing) sent() Sent {
	name := letter.FileName(o.Header)
	if o.SealsAll(o.Header) {
		name = letter.SealedName(o.Header) // So the promise outlasts the index.
	}
	sent := newSent(o.Header, name, o.Signed)
	sent.Bare, sent.Handles, sent.About, sent.ReceiptSecret = o.Bare, o.Handles, o.About, o.ReceiptSecret
	for i, d := range sent.Deliveries {
		sent.Deliveries[i].Sealed = o.Sealed[d.To]
	}
	return sent
}

// writesAtOnce lets the disk flush many small files together.
const writesAtOnce = 16

// Queue accepts all of these letters for sending, or none, and in the same step handles the letters that they
// answer. Once it returns, they cannot be lost. Queueing an id again does nothing.
func (b *Box) Queue(letters ...Outgoing) ([]Sent, error) {
	queued := make([]Sent, len(letters))
	err := b.update(func(ix *index) error {
		var fresh []int
		for i, o := range letters {
			queued[i] = o.sent()
			if earlier := ix.sent.Get(o.Header.ID); earlier != nil {
				queued[i] = *earlier
			} else if !b.files.archived(queued[i].key()) {
				fresh = append(fresh, i)
			}
		}
		if err := parallel.Each(writesAtOnce, fresh, func(_, i int) error {
			return statefile.Write(b.files.path(queued[i].draft()), letters[i].Signed)
		}); err != nil {
			return err
		}
		for _, i := range fresh {
			sent := queued[i]
			queued[i].justCopied = true
			ix.sent.Put(sent.ID, &sent)
			ix.Drafts = append(ix.Drafts, sent.Name)
			if err := errors.Join(b.noteQueued(ix, sent.About, sent.Header), b.close(ix, Handled, sent.Handles...)); err != nil {
				return err
			}
		}
		return nil
	})
	return queued, err
}

// nameDrafts gives committed letters their names. It may be repeated.
func (f localFiles) nameDrafts(ix *index) error {
	renamed := false
	for _, name := range ix.Drafts {
		sent := Sent{Name: name}
		err := statefile.Rename(f.path(sent.draft()), f.path(sent.file()))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		renamed = renamed || err == nil
	}
	if renamed {
		if err := statefile.SyncDir(f.path("outbox")); err != nil {
			return err
		}
	}
	ix.Drafts = nil
	return nil
}

// strays names the files of the outbox that are, or were to be, letters and that the index lacks.
func (f localFiles) strays(ix *index) (names []string) {
	known := make(map[string]bool)
	for _, sent := range ix.sent.All() {
		known[sent.Name] = true
	}
	entries, _ := os.ReadDir(f.path("outbox")) // There is none before the first letter.
	for _, entry := range entries {
		if name := entry.Name(); !known[name] && letter.HasOurName(strings.TrimPrefix(name, draftPrefix)) {
			names = append(names, name)
		}
	}
	return names
}

// reconcileOutbox takes up the accepted letters that the index lacks, and deletes drafts that were never committed.
func (b *Box) reconcileOutbox() error {
	ix, err := b.load()
	if err != nil || len(b.files.strays(ix)) == 0 {
		return err
	}
	return b.update(func(ix *index) error {
		for _, name := range b.files.strays(ix) {
			if strings.HasPrefix(name, draftPrefix) {
				ix.Spent = append(ix.Spent, path.Join("outbox", name))
			} else if err := b.takeUp(ix, name); err != nil {
				return err
			}
		}
		return nil
	})
}

// takeUp adds a file of the outbox to the index.
func (b *Box) takeUp(ix *index, name string) error {
	file := Sent{Name: name}.file()
	data, err := statefile.ReadFile(b.files.path(file))
	if err != nil {
		return err
	}
	switch sent, ours := b.sentFrom(name, data); {
	case !ours:
		return b.files.damage.SetAside(damage.File{Name: file, Cost: "it is no whole letter of this machine's, and is not sent", Fix: "If it should have left, send it again."})
	case b.files.archived(sent.key()) || ix.sent.Get(sent.ID) != nil:
		ix.Spent = append(ix.Spent, file)
	default:
		ix.sent.Put(sent.ID, &sent)
	}
	return nil
}

// sentFrom describes an accepted letter by its file alone, as one that may have been uploaded already.
func (b *Box) sentFrom(name string, data []byte) (sent Sent, ours bool) {
	parsed := letter.Parse(name, data)
	sent = newSent(parsed.Header, name, data)
	for i := range sent.Deliveries {
		d := &sent.Deliveries[i]
		d.Tried, d.Envelope = true, b.files.keptEnvelope(sent, d.To)
	}
	return sent, parsed.Form == letter.Signed && parsed.From == b.machine && !strings.HasPrefix(name, draftPrefix)
}
