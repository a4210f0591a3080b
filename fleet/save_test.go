package fleet_test

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

func TestSavingNeverOverwrites(t *testing.T) {
	t.Parallel()
	laptop, desktop := localRig(t).pair()
	paths := onDesk(t, "notes", "as sent", "src/deep/main.go", "as sent")
	sent := laptop.attach("desktop", paths[0], filepath.Dir(filepath.Dir(paths[1])))
	desktop.sync()

	for _, name := range []string{"notes", "src/deep/main.go"} {
		dir := desktop.saved(sent.ID)
		again, err := desktop.Mail.Save(t.Context(), sent.ID, dir)
		testkit.Must(t, err)
		holds(t, "saving again", again, filepath.Join(dir, "notes"), filepath.Join(dir, "src"))

		testkit.WriteFile(t, filepath.Join(dir, name), "my edit")
		_, err = desktop.Mail.Save(t.Context(), sent.ID, dir)
		refused(t, err, fault.Exists, "left as it is")
		equal(t, name, testkit.ReadFile(t, filepath.Join(dir, name)), "my edit")
	}

	dir, elsewhere := t.TempDir(), t.TempDir()
	testkit.Must(t, os.Symlink(filepath.Join(elsewhere, "target"), filepath.Join(dir, "notes")))
	_, err := desktop.Mail.Save(t.Context(), sent.ID, dir)
	refused(t, err, fault.Exists)
	holds(t, "behind the link", entriesOf(t, elsewhere))

	_, err = desktop.Mail.Save(t.Context(), sent.ID, paths[0])
	refused(t, err, fault.BadInput, "Name a folder")
}

func TestADamagedLocalCopyIsFetchedAgain(t *testing.T) {
	t.Parallel()
	laptop, desktop := localRig(t).pair()
	sent := laptop.attach("desktop", onDesk(t, "notes", "as sent")...)
	desktop.sync()
	copies, err := filepath.Glob(desktop.local("parcels/*/*"))
	testkit.Must(t, err)
	testkit.WriteFile(t, copies[0], "bit rot")
	equal(t, "text", testkit.ReadFile(t, filepath.Join(desktop.saved(sent.ID), "notes")), "as sent")
}

func TestALetterWithoutAttachmentsSavesItself(t *testing.T) {
	t.Parallel()
	desktop := localRig(t).join("desktop")
	photo := noise(letter.MaxFile + 1)
	desktop.plant("photo.jpg", photo)
	desktop.plant("note.txt", "by hand")
	desktop.sync()
	equal(t, "the note", testkit.ReadFile(t, filepath.Join(desktop.saved("note.txt"), "note.txt")), "by hand")
	equal(t, "the photo is whole", testkit.ReadFile(t, filepath.Join(desktop.saved("photo.jpg"), "photo.jpg")) == photo, true)
}

func TestASentLetterCanBeSavedTwice(t *testing.T) {
	t.Parallel()
	laptop, _ := localRig(t).pair()
	sent := laptop.send("desktop", "Lunch")
	_, err := laptop.Mail.Save(t.Context(), sent.ID, laptop.saved(sent.ID))
	testkit.Must(t, err)
}

func TestHandlingWarnsOfAttachmentsNotYetSaved(t *testing.T) {
	t.Parallel()
	laptop, desktop := localRig(t).pair()
	paths := onDesk(t, "report.pdf", "text")
	handled, answered, saved := laptop.attach("desktop", paths...), laptop.attach("desktop", paths...), laptop.attach("desktop", paths...)
	desktop.sync()
	mentions(t, desktop.handle(handled.ID).Output, `not saved yet: "report.pdf"`, "until "+desktop.read(handled.ID).Attachments[0].KeptUntil)
	mentions(t, desktop.reply(answered.ID, "Done").Warning, "not saved yet")
	desktop.saved(saved.ID)
	equal(t, "output", desktop.handle(saved.ID).Output, "Handled "+saved.Filename)

	desktop.sync()
	laptop.sync()
	holds(t, "saved after handling", entriesOf(t, desktop.saved(handled.ID)), "report.pdf")
}

// craft has the laptop sign a letter to the desktop with an attachment that Fleetpost would not write.
func craft(laptop, desktop *machine, a letter.Attachment, content string) (id string) {
	laptop.t.Helper()
	a.Size, a.SHA256 = max(a.Size, int64(len(content))), mailbox.Digest([]byte(content))
	signed := signedBy(laptop, "laptop", func(h *letter.Header) {
		h.Attach([]letter.Attachment{a})
		laptop.rig.put(h.ParcelFolder()+"/"+a.SHA256, content)
		id = h.ID
	})
	desktop.plant(id+".md", signed)
	desktop.sync()
	equal(laptop.t, "verified", desktop.read(id).Verified, true)
	return id
}

func archiveOf(t *testing.T, entries ...tar.Header) string {
	t.Helper()
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	for _, entry := range entries {
		testkit.Must(t, archive.WriteHeader(&entry))
		_, err := archive.Write(make([]byte, entry.Size))
		testkit.Must(t, err)
	}
	testkit.Must(t, archive.Close())
	return data.String()
}

func TestNothingLeavesTheSaveFolder(t *testing.T) {
	t.Parallel()
	laptop, desktop := localRig(t).pair()
	top := t.TempDir()
	dir, outside := filepath.Join(top, "saved"), filepath.Join(top, "outside")
	testkit.Must(t, os.Mkdir(dir, 0o700))
	notSaved := func(a letter.Attachment, content string, code fault.Code) {
		t.Helper()
		_, err := desktop.Mail.Save(t.Context(), craft(laptop, desktop, a, content), dir)
		refused(t, err, code, "sender")
		holds(t, "beside the folder", entriesOf(t, top), "saved")
		holds(t, "in the folder", entriesOf(t, dir))
	}
	for _, name := range []string{"../outside", outside, `..\outside`, "..", ".", "", "a/b", "a\x00b", "\x1b[2J", "gpj\u202eexe", strings.Repeat("n", 256)} {
		notSaved(letter.Attachment{Name: name}, "text", fault.BadInput)
	}

	file := func(name string) tar.Header { return tar.Header{Name: name, Typeflag: tar.TypeReg, Size: 2000} }
	for _, content := range []string{
		archiveOf(t, file("fine"), file("../../../outside")),
		archiveOf(t, file("a/../../sibling")),
		archiveOf(t, file(filepath.ToSlash(outside))),
		archiveOf(t, file(`..\..\..\outside`)),
		archiveOf(t, tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: top}, file("link/outside")),
		archiveOf(t, tar.Header{Name: "link", Typeflag: tar.TypeLink, Linkname: desktop.config}),
		archiveOf(t, tar.Header{Name: "pipe", Typeflag: tar.TypeFifo}),
		archiveOf(t, file("twice"), file("twice")),
		archiveOf(t, file("file"), file("file/deep/under")),
		archiveOf(t, file("cut"))[:1000],
		noise(2000),
	} {
		notSaved(letter.Attachment{Name: "folder", Folder: true}, content, fault.Damaged)
	}
	// The stated size bounds what an archive may unpack to, so it must be true.
	notSaved(letter.Attachment{Name: "folder", Folder: true, Size: 1 << 50}, archiveOf(t, file("fine")), fault.Damaged)
}

func TestOnlyAKnownKeyMakesACycleFetchParcels(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	_, desktop := r.pair()
	a := letter.Attachment{Name: "bulk", Size: 4, SHA256: mailbox.Digest([]byte("text"))}
	desktop.plant("stranger.md", signedBy(r.blank("stranger"), "laptop", func(h *letter.Header) {
		h.Attach([]letter.Attachment{a})
		r.put(h.ParcelFolder()+"/"+a.SHA256, "text")
	}))
	desktop.sync()
	equal(t, "fetched", desktop.read("stranger.md").Attachments[0].Local, false)
}
