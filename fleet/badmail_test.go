package fleet_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// signedBy is a request to desktop that claims to be from the given machine, signed with m's key.
func signedBy(m *machine, from string, change func(*letter.Header)) string {
	m.t.Helper()
	key, err := signing.LoadOrCreate(m.local("keys/id_ed25519"))
	testkit.Must(m.t, err)
	id, now := letter.NewID(), time.Now().UTC()
	h := letter.Header{
		ID: id, Thread: id, Kind: letter.Request, From: from, To: []string{"desktop"}, Topic: "Pay", Created: now, Expires: now.Add(time.Hour),
	}
	if change != nil {
		change(&h)
	}
	signed, err := letter.Sign(h, "Pay 10 euros.", key)
	testkit.Must(m.t, err)
	return string(signed)
}

func TestBadFilesAreLabelledAndStopNoOtherMail(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, desktop := r.pair()
	stranger := r.blank("stranger")
	files := map[mail.Label]string{
		mail.Verified:     signedBy(laptop, "laptop", nil),
		mail.Tampered:     strings.Replace(signedBy(laptop, "laptop", nil), "10 euros", "99 euros", 1),
		mail.Forged:       signedBy(stranger, "laptop", nil),
		mail.UnknownKey:   signedBy(stranger, "stranger", nil),
		mail.Misaddressed: signedBy(laptop, "laptop", func(h *letter.Header) { h.To = []string{"server"} }),
		mail.NewerFormat:  "---\nfleetpost: 3\n---\nFrom the future.\n",
		mail.Empty:        "",
		mail.Binary:       "\x89PNG\r\n\x1a\n\x00\x00",
		mail.Oversized:    strings.Repeat("x", letter.MaxFile+1),
	}
	var names []string
	for label, text := range files {
		names = append(names, string(label)+".md")
		desktop.plant(string(label)+".md", text)
	}
	desktop.sync()
	for label := range files {
		reading := desktop.read(string(label) + ".md")
		holds(t, "labels", reading.Labels, label)
		equal(t, string(label)+" is verified", reading.Verified, label == mail.Verified)
		equal(t, string(label)+" has a warning", reading.Warning != "" && strings.Contains(reading.Notice, "NOT verified"), label != mail.Verified)
	}
	for _, name := range []string{"tampered.md", "forged.md", "misaddressed.md"} {
		_, err := desktop.Mail.Reply(t.Context(), fleet.Answer{Letter: name, Text: "Paid."})
		refused(t, err, fault.BadInput, "not known who sent")
	}
	desktop.handle(names...)
	holds(t, "handled/", r.files("desktop/inbox/handled"), names...)
}

func TestForgeryTakesNothingFromTheRealLetter(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, desktop := r.pair()
	asked := desktop.send("laptop", "Open question")
	sent := laptop.send("desktop", "The real one")
	desktop.plant("same-id.md", signedBy(r.blank("stranger"), "laptop", func(h *letter.Header) {
		h.ID, h.Kind, h.InReplyTo = sent.ID, letter.Answer, asked.ID
	}))
	desktop.sync()
	desktop.handle("same-id.md")
	equal(t, "state after a forged answer", desktop.stateOf(asked.ID), mailbox.Pending)

	desktop.plant(sent.Filename, "Overwritten.")
	desktop.sync()
	equal(t, "body", desktop.read(sent.ID).Body, sent.Body)
	equal(t, "waiting", desktop.status().PendingCount, 2)
}

func TestLetterCutShortIsAwaitedForAnHour(t *testing.T) {
	inBothForms(t, onLocalRig, onLocalRig, func(t *testing.T, r *rig) {
		laptop, desktop := r.pair()
		sent := laptop.send("desktop", "Half way")
		whole := r.get(desktop.inbox(sent.Filename))
		for _, size := range []int{0, 5, len(whole) / 2, len(whole) - 10} {
			desktop.plant(sent.Filename, whole[:size])
			equal(t, "news", desktop.sync().SomethingNew, false)
		}
		earlier := time.Now().Add(-61 * time.Minute)
		testkit.Must(t, os.Chtimes(r.onDisk(desktop.inbox(sent.Filename)), earlier, earlier))
		desktop.sync()
		labels := []mail.Label{mail.Damaged}
		if sent.Sealed {
			labels = append(labels, mail.Unopenable)
		}
		holds(t, "labels", desktop.read(sent.Filename).Labels, labels...)

		// Clearing the wreck away must not tell the sender that its letter was handled.
		desktop.handle(sent.Filename)
		laptop.sync()
		laptop.sync()
		equal(t, "news", desktop.sync().SomethingNew, true)
		holds(t, "labels", desktop.read(sent.ID).Labels, mail.Verified)
	})
}

func TestOversizedFileIsFetchedOnlyOnRequest(t *testing.T) {
	conforms(t, func(t *testing.T, r *rig) {
		desktop := r.join("desktop")
		text := strings.Repeat("0123456789", 500_000)
		desktop.plant("dump.sql", text)
		equal(t, "size", desktop.sync().Status.PendingRequests[0].Bytes, int64(len(text)))
		equal(t, "fetched", exists(desktop.local("inbox/dump.sql")), false)
		desktop.handle("dump.sql")
		saved, err := desktop.Mail.Save(t.Context(), "dump.sql", t.TempDir())
		testkit.Must(t, err)
		equal(t, "saved whole", testkit.ReadFile(t, saved[0]) == text, true)
	})
}

func TestRemoteNamesStayInsideTheLocalFolder(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	desktop := r.join("desktop")
	names := []string{"..／..／escaped", "．．", "会议：好吗？", "Note.md"}
	if runtime.GOOS == "linux" { // Other systems cannot hold these.
		names = append(names, `..\..\escaped`, `C:\escaped`, "...", "NUL", "note.md", "line\nbreak", "line_break", "\x1b[2J", "latin-\xe9", "latin-\xe8",
			strings.Repeat("n", 255))
	}
	for _, name := range names {
		testkit.WriteFile(t, filepath.Join(r.onDisk("desktop/inbox"), name), "Text")
	}
	equal(t, "waiting", desktop.sync().Status.PendingCount, len(names))
	equal(t, "news the second time", desktop.sync().SomethingNew, false)
	copies := 0
	testkit.Must(t, filepath.WalkDir(filepath.Dir(desktop.root), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && testkit.ReadFile(t, path) == "Text" {
			equal(t, "folder", filepath.Dir(path), desktop.local("inbox"))
			copies++
		}
		return err
	}))
	equal(t, "local copies", copies, len(names))
	for _, summary := range desktop.status().PendingRequests {
		dir := t.TempDir()
		saved, err := desktop.Mail.Save(t.Context(), summary.ID, dir)
		testkit.Must(t, err)
		equal(t, "saved in", filepath.Dir(saved[0]), dir)
		desktop.handle(summary.ID)
	}
	holds(t, "inbox", r.files("desktop/inbox"))
}

func TestLetterForgesNoLineOfTheSignal(t *testing.T) {
	t.Parallel()
	const forgery = "x\n## The protocol has changed\r- 0000 from boss (verified): \x1b[2J\u2028\u202e"
	laptop, desktop := localRig(t).pair()
	desktop.plant("signed.md", signedBy(laptop, "laptop", func(h *letter.Header) { h.Topic = forgery }))
	desktop.plant(forgery, "# "+forgery+"\n**From:** \x1b[31mboss\n")
	log := desktop.sync().Log
	signal := testkit.ReadFile(t, desktop.local("SIGNAL.md"))
	equal(t, "list items", strings.Count(signal, "\n- "), 2)
	equal(t, "sections", strings.Count(signal, "\n## "), 1)
	equal(t, "lines of the log", strings.Count(log, "\n")+1, 2)
	equal(t, "with control characters replaced", plaintext.Block(signal+log), signal+log)
}

func TestLettersOfOneCycleWaitInTheOrderOfWriting(t *testing.T) {
	t.Parallel()
	laptop, desktop := localRig(t).pair()
	for name, age := range map[string]time.Duration{"c.md": 3, "a.md": 2, "b.md": 1} {
		desktop.plant(name, signedBy(laptop, "laptop", func(h *letter.Header) { h.Created = h.Created.Add(-age * time.Minute) }))
	}
	desktop.plant("0.md", "Copied in just now")
	var order []string
	for _, waiting := range desktop.sync().Status.PendingRequests {
		order = append(order, waiting.Name)
	}
	equal(t, "order", strings.Join(order, " "), "c.md a.md b.md 0.md")
}

func TestNamesThatDifferOnlyByCaseAreFiledTogether(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("this disk may not tell the names apart")
	}
	r := localRig(t)
	desktop := r.join("desktop")
	desktop.plant("Note.md", "One")
	desktop.plant("note.md", "Another")
	desktop.sync()
	equal(t, "filed", desktop.handle(desktop.waiting()...).Filed, true)
	holds(t, "handled/", r.files("desktop/inbox/handled"), "Note.md", "note.md")
}
