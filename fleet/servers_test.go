package fleet_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/finding"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
)

func TestAnSFTPHostKeyIsPinnedAndAChangedOneRefused(t *testing.T) {
	t.Parallel()
	for name, wrap := range map[string]func(*loopback.Remote) *loopback.Remote{
		"plain":       func(r *loopback.Remote) *loopback.Remote { return r },
		"under crypt": func(r *loopback.Remote) *loopback.Remote { return r.Encrypted("any") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, wrap(loopback.SFTP(t)))
			laptop := r.blank("laptop")
			installed, err := laptop.init(fleet.Setup{})
			testkit.Must(t, err)
			mentions(t, strings.Join(installed.Notes, "\n"), r.Fingerprint())
			r.join("desktop")
			laptop.sync()

			r.ReplaceHostKeys()
			laptop.reopen()
			sent := laptop.send("desktop", "Not for strangers")
			laptop.syncFails(fault.Unreachable, "has changed", r.Fingerprint(), laptop.local("state/host-keys.json"))
			laptop.doctor().finds(finding.Failed, "remote", "has changed")
			holds(t, "desktop's inbox", r.files("desktop/inbox"))

			testkit.Must(t, os.Remove(laptop.local("state/host-keys.json")))
			laptop.sync()
			holds(t, "desktop's inbox", r.files("desktop/inbox"), sent.Filename)
			laptop.doctor().isWell()
		})
	}
}

func TestADamagedHostKeyFileStopsNoMailAndIsReported(t *testing.T) {
	t.Parallel()
	r := newRig(t, loopback.SFTP(t))
	laptop := r.join("laptop")
	pins := laptop.local("state/host-keys.json")
	sound := testkit.ReadFile(t, pins)
	testkit.WriteFile(t, pins, strings.Repeat("\x00", len(sound)))
	laptop.reopen()
	laptop.sync()
	equal(t, "the pins", testkit.ReadFile(t, pins), sound)
	laptop.doctor().finds(finding.Failed, "local files", "state/host-keys.json", "ssh-keygen")
}

func TestTheDoctorWarnsOfAHostKeyCheckThatIsTurnedOff(t *testing.T) {
	t.Parallel()
	newRig(t, loopback.SFTP(t).With("known_hosts_file=none")).join("laptop").doctor().finds(finding.Warning, "host key", "may pose as")
}

func TestKnownHostsNeedsOnlyOneOfTheServersKeys(t *testing.T) {
	t.Parallel()
	server, file := loopback.SFTP(t), filepath.Join(t.TempDir(), "known_hosts")
	testkit.WriteFile(t, file, server.KnownHost())
	laptop := newRig(t, server.With("known_hosts_file='"+file+"'")).join("laptop")
	laptop.sync()

	server.ReplaceHostKeys()
	laptop.reopen()
	laptop.syncFails(fault.Unreachable, "has changed", "replace its line in "+file)
}

func TestACycleLogsInToSFTPAtMostTwice(t *testing.T) {
	t.Parallel()
	r := newRig(t, loopback.SFTP(t))
	laptop, desktop := r.pair()
	for _, letters := range []int{0, 8} {
		for range letters {
			desktop.send("laptop", "Build")
		}
		laptop.reopen()
		r.Connections()
		equal(t, "waiting", laptop.sync().Status.PendingCount, letters)
		if logins := r.Connections(); logins < 1 || logins > 2 {
			t.Errorf("a cycle that fetched %d letters logged in %d times", letters, logins)
		}
	}
}

func TestMailTravelsOnAnFTPServerThatHidesDotFiles(t *testing.T) {
	t.Parallel()
	r := newRig(t, loopback.Vsftpd(t))
	laptop, desktop := r.pair()
	sent := laptop.attach("desktop", onDesk(t, "notes", "as sent")...)
	equal(t, "state", sent.State, mailbox.Pending)
	desktop.sync()
	holds(t, "labels", desktop.read(sent.ID).Labels, mail.Verified)
	equal(t, "attachment", testkit.ReadFile(t, filepath.Join(desktop.saved(sent.ID), "notes")), "as sent")
	desktop.reply(sent.ID, "Done.")
	laptop.sync()
	equal(t, "state", laptop.stateOf(sent.ID), mailbox.Answered)

	// Only a pulse tells of a new page.
	testkit.WriteFile(t, desktop.local("self/capabilities.md"), "Has a plotter")
	desktop.sync()
	laptop.sync()
	mentions(t, testkit.ReadFile(t, laptop.local("fleet/desktop/capabilities.md")), "Has a plotter")
	laptop.doctor().isWell()
}

func TestInitRefusesAnFTPServerThatNeverListsDotFiles(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{"hide_file={.*}", "deny_file={.*}"} {
		r := newRig(t, loopback.Vsftpd(t, setting))
		laptop := r.blank("laptop")
		_, err := laptop.init(fleet.Setup{})
		refused(t, err, fault.BadSettings, "begin with a dot", "hide_file and deny_file")
		equal(t, "settings or a folder were left", exists(laptop.config) || exists(r.onDisk("laptop")), false)
	}
}

func TestWatchingFindsAnInboxThatWasReplaced(t *testing.T) {
	t.Parallel()
	for name, every := range map[string]time.Duration{"by polling": time.Second, "by the feed": noPolling} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, loopback.DriveLike(t))
			testkit.Must(t, r.Develop(loopback.KeepsFolderIDs))
			laptop, desktop := r.pair()
			desktop.watch(every)
			testkit.Must(t, os.Rename(r.onDisk("desktop/inbox"), filepath.Join(t.TempDir(), "trashed")))
			testkit.Must(t, os.Mkdir(r.onDisk("desktop/inbox"), 0o700))
			// The feed tells of the new folder, and then of a file in it.
			first := laptop.attach("desktop", onDesk(t, "notes", "text")...)
			testkit.Must(t, r.Announce("desktop/inbox"))
			desktop.gets(first)
			testkit.Eventually(t, "its attachment", func() bool { return desktop.read(first.ID).Attachments[0].Local })
			second := laptop.send("desktop", "Second")
			testkit.Must(t, r.Announce(desktop.inbox(second.Filename)))
			desktop.gets(second)
		})
	}
}

func TestAMistypedCryptPasswordStartsNoSecondFleet(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]string{
		"by default":       nil,
		"plain names":      {"filename_encryption=off"},
		"plain folders":    {"directory_name_encryption=false"},
		"plain file texts": {"no_data_encryption=true"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			storage := loopback.WebDAV(t)
			right := newRig(t, storage.Encrypted("correct horse", options...))
			laptop := right.join("laptop")
			desktop := newRig(t, storage.Encrypted("correct house", options...)).blank("desktop")
			storage.Requests()
			_, err := desktop.init(fleet.Setup{})
			refused(t, err, fault.BadSettings, "password does not decrypt")
			equal(t, "settings were written", exists(desktop.config), false)
			for _, request := range storage.Requests() {
				equal(t, request+" only reads", strings.HasPrefix(request, "PROPFIND ") || strings.HasPrefix(request, "GET "), true)
			}
			laptop.doctor().isWell()

			desktop.rig = right
			installed, err := desktop.init(fleet.Setup{})
			testkit.Must(t, err)
			holds(t, "others", installed.Others, "laptop")
		})
	}
}

func TestTheDoctorFindsAMachineThatJoinedWithAMistypedPassword(t *testing.T) {
	t.Parallel()
	storage, elsewhere := loopback.Local(t), loopback.Local(t)
	desktop := newRig(t, storage.Encrypted("correct house")).join("desktop")
	newRig(t, elsewhere.Encrypted("correct horse")).join("laptop")
	testkit.Must(t, os.CopyFS(storage.Dir, os.DirFS(elsewhere.Dir)))
	desktop.doctor().finds(finding.Failed, "password", "does not decrypt")

	desktop.rig = newRig(t, storage.Encrypted("correct horse"))
	installed, err := desktop.init(fleet.Setup{Force: true})
	testkit.Must(t, err)
	holds(t, "others", installed.Others, "laptop")
	desktop.sync()
	desktop.doctor().isWell()
}

func TestFilesThatAreNotEncryptedDoNotStopANewCryptFleet(t *testing.T) {
	t.Parallel()
	for _, options := range [][]string{nil, {"no_data_encryption=true"}} {
		storage := loopback.Local(t)
		testkit.WriteFile(t, filepath.Join(storage.Dir, "empty"), "")
		testkit.WriteFile(t, filepath.Join(storage.Dir, "photos", "notes.txt"), strings.Repeat("Plain text. ", 10))
		newRig(t, storage.Encrypted("correct horse", options...)).join("laptop").doctor().isWell()
	}
}
