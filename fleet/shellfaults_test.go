package fleet_test

// Each test here is a fault that shell Fleetpost has. Its trouble with names is in TestOddNamesTravelWhole.

import (
	"os"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
)

func TestLettersOnOneTopicDoNotOverwriteEachOther(t *testing.T) {
	t.Parallel()
	laptop, desktop := localRig(t).pair()
	var names []string
	for _, topic := range []string{"Build", "Build", "C++ build", "C# build"} {
		names = append(names, laptop.send("desktop", topic).Filename)
	}
	desktop.sync()
	holds(t, "waiting", desktop.waiting(), names...)
}

func TestRequestReplacedByOneOfTheSameSizeIsNews(t *testing.T) {
	conforms(t, func(t *testing.T, r *rig) {
		desktop := r.join("desktop")
		for _, text := range []string{"Build tag 1", "Build tag 2", "Build tag 1"} {
			desktop.plant("note.md", text)
			equal(t, "news", desktop.sync().SomethingNew, true)
			holds(t, "waiting", desktop.waiting(), "note.md")
			equal(t, "body", desktop.read("note.md").Body, text)
		}
	})
}

func TestHandlingANameAgainKeepsBothTexts(t *testing.T) {
	conforms(t, func(t *testing.T, r *rig) {
		desktop := r.join("desktop")
		for _, text := range []string{"First", "Other"} {
			desktop.plant("note.md", text)
			desktop.sync()
			desktop.handle("note.md")
		}
		var texts []string
		for _, name := range r.files("desktop/inbox/handled") {
			texts = append(texts, r.get("desktop/inbox/handled/"+name))
		}
		holds(t, "handled/", texts, "First", "Other")
	})
}

func TestTextThatNobodySawIsNotArchived(t *testing.T) {
	conforms(t, func(t *testing.T, r *rig) {
		desktop := r.join("desktop")
		desktop.plant("note.md", "Text 1")
		desktop.sync()
		desktop.plant("note.md", "Text 2")
		desktop.handle("note.md")
		holds(t, "handled/", r.files("desktop/inbox/handled"))
		equal(t, "news", desktop.sync().SomethingNew, true)
		equal(t, "body", desktop.read("note.md").Body, "Text 2")

		desktop.plant("note.md", "Text 3")
		desktop.sync()
		_, err := desktop.Mail.Handle(t.Context(), "note.md")
		refused(t, err, fault.Replaced)
		desktop.read("note.md")
		desktop.handle("note.md")
		equal(t, "archived", r.get("desktop/inbox/handled/note.md"), "Text 3")
	})
}

func TestUnreachableRemoteIsNotAnEmptyInbox(t *testing.T) {
	t.Parallel()
	r := newRig(t, loopback.S3(t))
	laptop, desktop := r.pair()
	sent := laptop.send("desktop", "Already here")
	desktop.sync()
	r.Refuse()
	result, err := desktop.Sync(t.Context())
	refused(t, err, fault.Unreachable)
	equal(t, "failure", result.Status.LastFailure.Code, fault.Unreachable)
	holds(t, "waiting", desktop.waiting(), sent.Filename)
	equal(t, "state", desktop.send("laptop", "Offline").State, mailbox.Queued)
}

func TestUnmountedDriveIsLeftEmpty(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, desktop := r.pair()
	kept, done := laptop.send("desktop", "Kept"), laptop.send("desktop", "Done")
	desktop.sync()
	r.Refuse()
	equal(t, "state", desktop.send("laptop", "Offline").State, mailbox.Queued)
	equal(t, "filed", desktop.handle(done.ID).Filed, false)
	for range 3 {
		_, err := desktop.Sync(t.Context())
		refused(t, err, fault.NoFolder, "Mount the drive")
	}
	holds(t, "waiting", desktop.waiting(), kept.Filename)
	made, err := os.ReadDir(r.Dir)
	testkit.Must(t, err)
	equal(t, "files on the mount point", len(made), 0)
}

func TestLitterIsNoRequest(t *testing.T) {
	t.Parallel()
	desktop := localRig(t).join("desktop")
	for _, name := range []string{".DS_Store", "Thumbs.db", "._note.md", ".keep", ".keep-1a2b", "note.md.1a2b3c4d.partial"} {
		desktop.plant(name, "litter")
	}
	equal(t, "news", desktop.sync().SomethingNew, false)
	holds(t, "waiting", desktop.waiting())
}

func TestSyncsAtOnceForgetNoSend(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, _ := r.pair()
	errs := make(chan error, 4)
	for range cap(errs) {
		laptop.send("desktop", "Meanwhile")
		laptop.reopen()
		go func(process *fleet.Machine) {
			_, err := process.Sync(t.Context())
			errs <- err
		}(laptop.Machine)
	}
	for range cap(errs) {
		testkit.Must(t, <-errs)
	}
	var followed []string
	for _, send := range laptop.sync().Status.OutstandingSends {
		equal(t, "state", send.State, mailbox.Pending)
		followed = append(followed, send.Name)
	}
	equal(t, "sends", len(followed), cap(errs))
	holds(t, "desktop's inbox", r.files("desktop/inbox"), followed...)
}

func TestFalseSenderAndOldRequestAreLabelled(t *testing.T) {
	t.Parallel()
	_, desktop := localRig(t).pair()
	desktop.plant("false.md", shellRequest("laptop", "Trust me", "whenever"))
	desktop.plant("old.md", shellRequest("attic", "Long ago", "2020-01-31"))
	desktop.sync()
	equal(t, "verified", desktop.read("false.md").Verified, false)
	mentions(t, desktop.read("false.md").Warning, "the sender may be false")
	holds(t, "labels", desktop.read("old.md").Labels, mail.Unsigned, mail.Expired)
}

func TestMistypedRecipientGetsNoInbox(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, _ := r.pair()
	_, err := laptop.Mail.Send(t.Context(), request("desktpo", "Typo"))
	refused(t, err, fault.UnknownMachine, "Did you mean desktop?")
	equal(t, "sends", laptop.status().OutstandingCount, 0)

	laptop.configure(`FLEET="desktpo"`)
	sent := laptop.send("desktpo", "Typo in the settings too")
	laptop.sync()
	equal(t, "state", laptop.stateOf(sent.ID), mailbox.Queued)
	mentions(t, sent.Note, "desktpo has no folder")
	equal(t, "folder made", exists(r.onDisk("desktpo")), false)
}

func TestSecondMachineUnderATakenNameReadsNoMail(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, desktop := r.pair()
	sent := laptop.send("desktop", "For the first one")
	second := r.blank("desktop")
	_, err := second.init(fleet.Setup{})
	refused(t, err, fault.NameTaken, desktop.id().Fingerprint, "--adopt")
	equal(t, "settings written", exists(second.config), false)

	second.configure(testkit.ReadFile(t, desktop.config), "LOCAL_ROOT='"+second.root+"'")
	_, err = second.Sync(t.Context())
	refused(t, err, fault.NameTaken)
	holds(t, "waiting on the second", second.waiting())
	desktop.sync()
	holds(t, "waiting on the first", desktop.waiting(), sent.Filename)
}

func TestSettingsSavedOnWindowsNameTheSameFolders(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, _ := r.pair()
	testkit.WriteFile(t, laptop.config, "\ufeff"+strings.ReplaceAll(testkit.ReadFile(t, laptop.config), "\n", "\r\n"))
	laptop.reopen()
	sent := laptop.send("desktop", "From Notepad")
	laptop.sync()
	holds(t, "desktop's inbox", r.files("desktop/inbox"), sent.Filename)
	equal(t, "local folder", laptop.Settings().LocalRoot, laptop.root)
}

func TestProtocolChangesMayBeAbsent(t *testing.T) {
	t.Parallel()
	r := newRig(t, loopback.S3(t))
	laptop := r.join("laptop")
	r.remove("PROTOCOL-CHANGES.md")
	equal(t, "waiting", laptop.sync().Status.Waiting(), false)
}
