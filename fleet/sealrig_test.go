package fleet_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// privateWord is what the storage must not learn. It is the same in a file's name.
const privateWord = "okapisandquaggas"

const (
	ageKeyFile     = "keys/age.key"
	sealingRecords = "state/sealing"
)

// storageShows reports whether any name or byte in the shared folder has the word.
func storageShows(r *rig, word string) (shows bool) {
	r.t.Helper()
	testkit.Must(r.t, filepath.WalkDir(r.onDisk(""), func(path string, _ fs.DirEntry, err error) error {
		data, _ := os.ReadFile(path) // A folder has only its name.
		shows = shows || strings.Contains(path, word) || strings.Contains(string(data), word)
		return err
	}))
	return shows
}

func keptPrivate(r *rig) {
	r.t.Helper()
	equal(r.t, "the storage shows the private word", storageShows(r, privateWord), false)
}

// joinUnsealed sets up a machine that has never had a sealing key.
func joinUnsealed(r *rig, name string) *machine {
	r.t.Helper()
	m := r.unused(name)
	testkit.WriteFile(r.t, m.config, fmt.Sprintf("RCLONE_REMOTE='%s'\nMACHINE_NAME=%s\nLOCAL_ROOT='%s'\nSEAL=off\n", r.Path, name, m.root))
	_, err := m.init(fleet.Setup{})
	testkit.Must(r.t, err)
	equal(r.t, "it has a sealing key", exists(m.local(ageKeyFile)), false)
	return m
}

// publishSeal changes the setting, and runs a cycle.
func publishSeal(m *machine, value string) {
	m.t.Helper()
	m.configure("SEAL=" + value)
	m.sync()
}

// loseLocal deletes files or folders of a machine, which must have them.
func loseLocal(m *machine, names ...string) {
	m.t.Helper()
	for _, name := range names {
		equal(m.t, name+" was there", exists(m.local(name)), true)
		testkit.Must(m.t, os.RemoveAll(m.local(name)))
	}
	m.reopen()
}

// duringOutage makes the remote unreachable while work runs on a machine.
func duringOutage(m *machine, work func()) {
	m.t.Helper()
	m.rig.Refuse()
	work()
	m.rig.Restore()
	m.reopen()
}

func ageKeyOf(m *machine) *sealing.Key {
	m.t.Helper()
	key, err := sealing.ParseKey(testkit.ReadFile(m.t, m.local(ageKeyFile)))
	testkit.Must(m.t, err)
	return key
}

// sealedTo seals any text, as anyone can who has read the machine's descriptor.
func sealedTo(m *machine, text string) string {
	m.t.Helper()
	sealed, err := letter.Seal([]byte(text), m.name, ageKeyOf(m).PublicKey)
	testkit.Must(m.t, err)
	return string(sealed)
}

// deliveryOf is the sender's view of a letter for one recipient.
func deliveryOf(m *machine, id, to string) fleet.OutstandingSend {
	m.t.Helper()
	for _, send := range m.status().OutstandingSends {
		if send.ID == id && send.To == to {
			return send
		}
	}
	m.t.Fatalf("%s does not list %s to %s among its sends", m.name, id, to)
	return fleet.OutstandingSend{}
}

// privateFile is a request with the private word in its topic, and in its attachment's name and text.
func privateFile(t *testing.T, to string) fleet.Request {
	t.Helper()
	r := request(to, privateWord)
	r.Attach = onDesk(t, privateWord, privateWord)
	return r
}

func postRequest(m *machine, r fleet.Request) fleet.Receipt {
	m.t.Helper()
	receipt, err := m.Mail.Send(m.t.Context(), r)
	testkit.Must(m.t, err)
	return receipt
}

// wentSealed checks the receipt of a letter that has left.
func wentSealed(t *testing.T, sent fleet.Receipt) fleet.Receipt {
	t.Helper()
	if !sent.Sealed || sent.Warning != "" || sent.State != mailbox.Pending {
		t.Fatalf("the letter is %s, with sealed %t: %s %s", sent.State, sent.Sealed, sent.Note, sent.Warning)
	}
	return sent
}

// readsPrivate checks that a letter about the private word waits, verified, with any file that it had.
func readsPrivate(m *machine, id string, cameSealed bool) {
	m.t.Helper()
	reading := m.read(id)
	holds(m.t, "labels", reading.Labels, mail.Verified)
	equal(m.t, "its state", reading.State, mailbox.Waiting)
	equal(m.t, "it came sealed", reading.Sealed, cameSealed)
	mentions(m.t, reading.Body, privateWord)
	if len(reading.Attachments) > 0 {
		equal(m.t, "its file", testkit.ReadFile(m.t, filepath.Join(m.saved(id), privateWord)), privateWord)
	}
}

func cannotOpen(m *machine, name string, cause mail.Label, parts ...string) {
	m.t.Helper()
	reading := m.read(name)
	holds(m.t, "labels", reading.Labels, mail.Unopenable, cause)
	equal(m.t, "verified", reading.Verified, false)
	equal(m.t, "its words", reading.Body, "")
	mentions(m.t, reading.Warning, parts...)
}

// staysOpen runs enough of the sender's cycles to send a missing letter again. None may take it for handled.
func staysOpen(sender *machine, ids ...string) {
	sender.t.Helper()
	for range 2 {
		sender.sync()
		for _, id := range ids {
			if state := sender.stateOf(id); !state.Open() {
				sender.t.Fatalf("its sender reads %s as %s", id, state)
			}
		}
	}
}

// endsHandled handles letters, which must empty the inbox and reach their sender.
func endsHandled(sender, recipient *machine, ids ...string) {
	sender.t.Helper()
	recipient.handle(ids...)
	syncEach(recipient, sender)
	holds(sender.t, "waiting", recipient.waiting())
	for _, name := range sender.rig.files(recipient.inbox("")) {
		equal(sender.t, name+" is no mail", letter.IsLitter(name), true)
	}
	for _, id := range ids {
		equal(sender.t, "its state", deliveryOf(sender, id, recipient.name).State, mailbox.Handled)
	}
}
