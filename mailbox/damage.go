package mailbox

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"

	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// IndexFile is the record of all the mail that is in play.
func IndexFile() damage.File {
	return damage.File{
		Name: "state/mail.json", Cost: "the list of mail was rebuilt from the letters themselves, so one that was handled lately may wait again",
		Fix: "No letter was lost, and nothing needs restoring.",
	}
}

// tombstone takes the place of a copy that was set aside, so that its loss is reported once.
const tombstone = "This file was missing or damaged, and has been set aside.\n"

// localCopy is a file that the box wrote, and the test of whether it is as written.
type localCopy struct {
	damage.File
	isWhole func(io.Reader) (bool, error)
}

func hasDigest(digest string) func(io.Reader) (bool, error) {
	return func(content io.Reader) (bool, error) {
		hash := sha256.New()
		_, err := io.Copy(hash, content)
		return hex.EncodeToString(hash.Sum(nil)) == digest, err
	}
}

// isWhole tests a copy of the letter. One that has no recorded digest still has its signature.
func (s Sent) isWhole(content io.Reader) (bool, error) {
	if s.SHA256 != "" {
		return hasDigest(s.SHA256)(content)
	}
	data, err := io.ReadAll(io.LimitReader(content, letter.MaxFile))
	return s.Size == 0 || letter.Parse(s.Name, data).Form == letter.Signed, err
}

func (r Record) isWhole(content io.Reader) (bool, error) {
	switch {
	case r.Sent != nil:
		return r.Sent.isWhole(content)
	case r.Received.Form == letter.Oversized:
		return true, nil
	}
	return hasDigest(r.Received.SHA256)(content)
}

func (s Sent) sendAgain() string {
	if s.Kind == letter.Status {
		return "It is a job's status, and a cycle writes a final one again."
	}
	return "If `fleet status` shows it as lost, send it again."
}

func (s Sent) outboxCopy() localCopy {
	return localCopy{damage.File{Name: s.file(), Cost: fmt.Sprintf("letter %s cannot be uploaded", s.ID), Fix: s.sendAgain()}, s.isWhole}
}

func (s Sent) snapshotCopy(a letter.Attachment) localCopy {
	cost := fmt.Sprintf("the attachment %q of letter %s cannot be uploaded", a.Name, s.ID)
	return localCopy{damage.File{Name: path.Join(s.snapshots(), a.SHA256), Cost: cost, Fix: s.sendAgain()}, hasDigest(a.SHA256)}
}

func (r Record) archiveCopy() localCopy {
	cost := fmt.Sprintf("letter %s, which was done with, cannot be read here", r.Header().ID)
	return localCopy{damage.File{Name: archiveFile(r.key()), Cost: cost, Fix: "Its recipient's inbox/handled/ in the shared folder has a copy."}, r.isWhole}
}

// look tests a copy and changes nothing. A tombstone is not whole, and has been reported.
func (f localFiles) look(c localCopy) (whole, reported bool, err error) {
	file, err := statefile.Open(f.path(c.Name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, false, nil
	}
	if err != nil {
		return false, false, err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, int64(len(tombstone))+1))
	if err != nil || string(start) == tombstone {
		return false, err == nil, err
	}
	whole, err = c.isWhole(io.MultiReader(bytes.NewReader(start), file))
	return whole, false, err
}

// verifySent tests a file of an open letter, and sets it aside if it is damaged.
func (b *Box) verifySent(id string, c localCopy) (whole bool, err error) {
	whole, reported, err := b.files.look(c)
	if whole || reported || err != nil {
		return whole, err
	}
	// Another process may be naming the letter, or closing it.
	err = b.update(func(ix *index) (err error) {
		if sent := ix.sent.Get(id); sent != nil && sent.Closed.IsZero() {
			whole, err = b.files.verify(c)
		}
		return err
	})
	return whole, err
}

// verify sets a copy aside unless it is whole. The caller holds the index's lock.
func (f localFiles) verify(c localCopy) (whole bool, err error) {
	whole, reported, err := f.look(c)
	if whole || reported || err != nil {
		return whole, err
	}
	if err := f.damage.SetAside(c.File); err != nil {
		return false, err
	}
	return false, statefile.Write(f.path(c.Name), []byte(tombstone))
}

// Verify reads every letter and attachment that only this machine's disk holds, and sets
// aside those that are damaged. Its cost grows with history, so no cycle calls it.
func (b *Box) Verify() error {
	if err := b.repairHistory(b.history.lacksLetters); err != nil {
		return err
	}
	records, err := b.History(Search{})
	if err != nil {
		return err
	}
	var errs []error
	for _, r := range records {
		switch {
		case r.State == Waiting: // A cycle fetches it again.
		case r.Sent != nil && r.Closed.IsZero():
			errs = append(errs, b.verifyOpen(*r.Sent))
		default:
			errs = append(errs, statefile.Locked(b.StateFile(), func() error {
				_, err := b.files.verify(r.archiveCopy())
				return err
			}))
		}
	}
	return errors.Join(errs...)
}

func (b *Box) verifyOpen(sent Sent) error {
	if sent.Size == 0 {
		return nil
	}
	_, err := b.verifySent(sent.ID, sent.outboxCopy())
	for _, a := range sent.Attachments {
		_, attachmentErr := b.verifySent(sent.ID, sent.snapshotCopy(a))
		err = errors.Join(err, attachmentErr)
	}
	return err
}

// looksWhole is a cheap test of a waiting letter's copy, for every cycle: it finds one that is
// missing, cut short or zeroed. Reading the letter tests all of it.
func (f localFiles) looksWhole(r *Received) bool {
	if r.Form == letter.Oversized {
		return true
	}
	file, err := statefile.Open(f.path(r.file()))
	if err != nil {
		return false
	}
	defer file.Close()
	var last [1]byte
	if _, err := file.ReadAt(last[:], r.Size-1); err == nil && last[0] != 0 {
		return true
	}
	whole, _ := hasDigest(r.SHA256)(file) // What cannot be read is fetched again.
	return whole
}
