package mailbox

import (
	"errors"
	"io/fs"
	"os"
	"path"

	"github.com/fleetpost/fleetpost/internal/plaintext"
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

// envelopeFile also shows whether the letter was sealed again, so that a rebuilt index knows its name.
func (s Sent) envelopeFile(to string, resealed bool) string {
	if resealed {
		return path.Join(envelopesDir, s.ID+"+"+to)
	}
	return path.Join(envelopesDir, s.ID+"-"+to)
}

// fileAt is the local file that one recipient gets.
func (s Sent) fileAt(d Delivery) string {
	if !d.neverPlain() {
		return s.file()
	}
	return s.envelopeFile(d.To, s.NameAt(d) != letter.SealedName(s.Header))
}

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
	case d.Envelope.Key == key.ID():
		if kept, err := statefile.ReadFile(f.path(s.fileAt(d))); err == nil && Digest(kept) == d.Envelope.SHA256 {
			return d.Envelope, nil
		}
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
	file := f.path(s.envelopeFile(d.To, name != letter.SealedName(s.Header)))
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
	for _, resealed := range []bool{true, false} {
		sealed, err := statefile.ReadFile(f.path(s.envelopeFile(to, resealed)))
		switch parsed := letter.Parse("", sealed); {
		case errors.Is(err, fs.ErrNotExist):
		case !parsed.NeedsKey():
			return envelope{Name: letter.SealedName(s.Header)}
		case resealed:
			return envelope{letter.ResealedName(s.Header, parsed.Envelope.Key), int64(len(sealed)), Digest(sealed), parsed.Envelope.Key}
		default:
			return envelope{letter.SealedName(s.Header), int64(len(sealed)), Digest(sealed), parsed.Envelope.Key}
		}
	}
	return envelope{}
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
		id := plaintext.Cut(file.Name(), letter.IDLength)
		if sent := ix.sent.Get(id); !statefile.IsTemp(file.Name()) && (sent == nil || !sent.Closed.IsZero()) {
			err = errors.Join(err, statefile.RemoveAll(b.files.path(envelopesDir, file.Name())))
		}
	}
	return errors.Join(err, statefile.Sweep(b.files.path(envelopesDir), b.Passed()))
}
