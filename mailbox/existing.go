package mailbox

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/machinename"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// indexExistingFiles opens a local folder that has no index: shell Fleetpost's,
// or ours after the index was lost.
func (b *Box) indexExistingFiles(ix *index) error {
	ix.Machine = b.machine
	inboxErr := b.files.eachFile("inbox", func(info fs.FileInfo, data []byte) {
		r := describe(info.Name(), data, letter.Parse(info.Name(), data), info.ModTime().UTC())
		// One that we would keep under another name is fetched again instead.
		if r.file() == "inbox/"+info.Name() && r.Form != letter.CutShort && ix.waiting.Get(r.Key) == nil {
			r.Announced = true
			if r.Form == letter.Signed && letter.IsSealedName(r.Name, r.Header) {
				r.Envelope = Envelope{Size: r.Size, SHA256: r.SHA256} // Until it is fetched again, only its name says how it came.
			}
			ix.waiting.Put(r.Key, &r)
			ix.see(seenFile{Name: r.Name, Key: r.Key, SHA256: r.SHA256, Form: r.Form})
		}
	})
	outboxErr := b.files.eachFile("outbox", func(info fs.FileInfo, data []byte) {
		if sent, ours := b.sentFrom(info.Name(), data); ours {
			ix.sent.Put(sent.ID, &sent)
		}
	})
	return errors.Join(inboxErr, outboxErr, b.indexShellSends(ix))
}

func (f localFiles) eachFile(dir string, visit func(fs.FileInfo, []byte)) error {
	entries, err := os.ReadDir(f.path(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || !info.Mode().IsRegular() || info.Size() > letter.MaxSealed || letter.IsLitter(info.Name()) || statefile.IsTemp(info.Name()) {
			continue
		}
		data, err := statefile.ReadFile(f.path(dir, entry.Name()))
		if err != nil {
			return err
		}
		visit(info, data)
	}
	return err
}

// indexShellSends reads state/sent.log: date, recipient and file name, separated by tabs.
func (b *Box) indexShellSends(ix *index) error {
	log, err := statefile.ReadFile(b.files.path("state", "sent.log"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for line := range strings.Lines(plaintext.Decode(log)) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), "\t", 3)
		if len(fields) != 3 || machinename.Check(fields[1]) != nil || fields[2] == "" || strings.ContainsAny(fields[2], `/\`) {
			continue
		}
		to, name, id := fields[1], fields[2], keyOf("shell", fields[1], fields[2])[:16]
		date, _ := time.Parse(time.DateOnly, plaintext.Cut(fields[0], len(time.DateOnly)))
		if ix.sent.Get(id) == nil && name == LocalName(name) {
			ix.sent.Put(id, &Sent{
				Header: letter.Header{ID: id, Thread: id, Kind: letter.Request, From: b.machine, To: []string{to}, Created: date},
				Name:   name, Deliveries: []Delivery{{To: to, State: Unknown, Tried: true}},
			})
		}
	}
	return err
}
