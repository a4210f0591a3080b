package mailbox

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// envelopesDir keeps each open letter as it was sealed, so that a second upload has the same bytes.
// An envelope also shows, after the index is lost, that the letter must not go plain.
const envelopesDir = "outbox/sealed"

// envelope is a sent letter as it is sealed for one recipient.
type envelope struct {
	Name   string `json:"name"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
	// Key is the id of the key that it is sealed to.
	Key string `json:"key"`
}

func (s Sent) envelopeFile(to string) string { return path.Join(envelopesDir, s.ID+"-"+to) }

// NameAt is the letter's name in one recipient's inbox.
func (s Sent) NameAt(d Delivery) string {
	switch {
	case d.Envelope.Name != "":
		return d.Envelope.Name
	case d.Sealed:
		return letter.SealedName(s.Header)
	}
	return s.Name
}

// sizeAt is the size of that file.
func (s Sent) sizeAt(d Delivery) int64 {
	if d.neverPlain() {
		return d.Envelope.Size
	}
	return s.Size
}

// seal gives a letter's envelope for that key: the one that was kept, if it is whole.
func (f localFiles) seal(s *Sent, d Delivery, key *sealing.PublicKey) (envelope, error) {
	name := letter.SealedName(s.Header)
	switch {
	case d.Envelope.Key == key.ID() && f.keptEnvelope(*s, d.To).SHA256 == d.Envelope.SHA256:
		return d.Envelope, nil
	case d.Envelope.Key == key.ID():
		name = d.Envelope.Name
	case d.Envelope.Key != "":
		name = letter.ResealedName(s.Header, key.ID()) // The earlier file may still be in the inbox.
	}
	signed, err := statefile.ReadFile(f.path(s.file()))
	if err != nil {
		return d.Envelope, err
	}
	sealed, err := letter.Seal(signed, d.To, key)
	if err != nil {
		return d.Envelope, err
	}
	file := f.path(s.envelopeFile(d.To))
	if s.Name == letter.SealedName(s.Header) {
		// The letter's name has the promise, and an envelope can be made again, so it need not be durable.
		err = errors.Join(os.MkdirAll(f.path(envelopesDir), 0o700), os.WriteFile(file, sealed, 0o600))
	} else {
		err = statefile.Write(file, sealed)
	}
	if err != nil {
		return d.Envelope, err
	}
	return envelope{name, int64(len(sealed)), Digest(sealed), key.ID()}, nil
}

// keptEnvelope describes a letter's envelope by its file alone. It has only a name if that is damaged, and is zero if there is none.
func (f localFiles) keptEnvelope(s Sent, to string) envelope {
	sealed, err := statefile.ReadFile(f.path(s.envelopeFile(to)))
	if errors.Is(err, fs.ErrNotExist) {
		return envelope{}
	}
	parsed := letter.Parse("", sealed)
	if !parsed.NeedsKey() {
		return envelope{Name: letter.SealedName(s.Header)}
	}
	return envelope{letter.SealedName(s.Header), int64(len(sealed)), Digest(sealed), parsed.Envelope.Key}
}

// dropEnvelopes deletes those of the letters that are no longer open.
func (b *Box) dropEnvelopes() error {
	files, _ := os.ReadDir(b.files.path(envelopesDir)) // There is none before the first letter.
	if len(files) == 0 {
		return nil
	}
	// A letter is in the index before it is sealed, so the index is read after the listing.
	ix, err := b.load()
	if err != nil {
		return err
	}
	for _, file := range files {
		id, _, _ := strings.Cut(file.Name(), "-")
		if sent := ix.sent.Get(id); !statefile.IsTemp(file.Name()) && (sent == nil || !sent.Closed.IsZero()) {
			err = errors.Join(err, statefile.RemoveAll(b.files.path(envelopesDir, file.Name())))
		}
	}
	return errors.Join(err, statefile.Sweep(b.files.path(envelopesDir), b.Passed()))
}
