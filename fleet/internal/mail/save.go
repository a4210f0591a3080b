package mail

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/parcel"
)

// Attachment is a file or folder that came with a letter.
type Attachment struct {
	letter.Attachment
	// Local is set if a cycle has fetched it, so that saving it needs no network.
	Local     bool   `json:"local"`
	KeptUntil string `json:"kept_until"`
}

func (m *Mail) attachmentsOf(record mailbox.Record) (attachments []Attachment) {
	h := record.Header()
	for _, a := range h.Attachments {
		attachments = append(attachments, Attachment{a, record.Received != nil && m.self.Box.Cached(*record.Received, a) != "", h.KeepUntil})
	}
	return attachments
}

// Save puts a letter's attachments in dir, or the letter's own file if it has none, and
// gives their paths. It never overwrites; what is already there as sent counts as saved.
func (m *Mail) Save(ctx context.Context, ref, dir string) ([]string, error) {
	record, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	return m.SaveRecord(ctx, record, dir)
}

// SaveRecord is [Mail.Save] for a letter that has been found already.
func (m *Mail) SaveRecord(ctx context.Context, record mailbox.Record, dir string) (saved []string, err error) {
	attachments := record.Header().Attachments
	if len(attachments) == 0 {
		attachments = []letter.Attachment{m.itself(record)}
	}
	var names []string
	for _, a := range attachments {
		if err := parcel.CheckName(a.Name); err != nil {
			return nil, err
		}
		names = append(names, a.Name)
	}
	folder, err := m.Files.SaveFolder(dir, names)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	// Every name is checked before anything is fetched.
	var due []letter.Attachment
	for _, a := range attachments {
		there, err := parcel.Holds(ctx, folder, a)
		if err != nil {
			return nil, err
		}
		if !there {
			due = append(due, a)
		}
		saved = append(saved, filepath.Join(folder.Name(), a.Name))
	}
	visit := m.self.LazyVisit(ctx, local.CycleTimeout)
	var failures []error
	for _, a := range due {
		// The others are saved even if one is missing or damaged.
		if err := parcel.Save(folder, a, m.Fetcher(ctx, visit, record, a)); err != nil {
			failures = append(failures, err)
			if !fault.Is(err, fault.Damaged) && !fault.Is(err, fault.NotFound) {
				break
			}
		}
	}
	if len(failures) > 0 {
		return nil, m.self.Describe(errors.Join(failures...))
	}
	if record.State == mailbox.Waiting && len(record.Received.Attachments) > 0 {
		return saved, m.self.Box.MarkSaved(record.Received.Key)
	}
	return saved, nil
}

// itself describes a letter's own file as if it were attached.
func (m *Mail) itself(record mailbox.Record) letter.Attachment {
	a := letter.Attachment{Name: mailbox.LocalName(record.Name())}
	if record.Received != nil {
		a.Size, a.SHA256 = record.Received.Size, record.Received.SHA256
	} else if data, err := m.self.Box.ReadRecord(record); err == nil { // Saving reports a failure.
		a.Size, a.SHA256 = int64(len(data)), mailbox.Digest(data)
	}
	return a
}

// Fetcher gives an attachment from its local copy if that is whole, and else from the remote.
func (m *Mail) Fetcher(ctx context.Context, visit local.LazyVisit, record mailbox.Record, a letter.Attachment) parcel.Fetch {
	h, oversized := record.Header(), record.Received != nil && record.Received.Form == letter.Oversized
	if record.Received != nil && len(h.Attachments) > 0 {
		// If the local copy is damaged, the sender's is tried.
		cached := parcel.FromFile(statefile.Open, m.self.Box.Cached(*record.Received, a))
		if parcel.Checked(a, cached)(io.Discard) == nil {
			return cached
		}
	}
	return func(to io.Writer) error {
		if len(h.Attachments) == 0 && !oversized {
			data, err := m.self.Box.ReadRecord(record)
			if err == nil {
				_, err = to.Write(data)
			}
			return err
		}
		v, err := visit()
		switch {
		case fault.Is(err, fault.Unreachable):
			return fault.From(err).Fix("%q is not on this machine yet. Save it when the remote can be reached.", a.Name)
		case err != nil:
			return err
		case oversized:
			return v.DownloadOversized(ctx, *record.Received, to)
		}
		return m.self.Box.Parcel(ctx, v, record, a, transfer(ctx, "download"))(to)
	}
}

// unsavedWarning is for a letter that is being handled.
func unsavedWarning(r mailbox.Received) string {
	if len(r.Attachments) == 0 || r.Saved {
		return ""
	}
	names := make([]string, len(r.Attachments))
	for i, a := range r.Attachments {
		names[i] = fmt.Sprintf("%q", a.Name)
	}
	return fmt.Sprintf("Its attachments are not saved yet: %s. `fleet read %s --save DIR` works until %s.", strings.Join(names, ", "), r.ID, r.KeepUntil)
}
