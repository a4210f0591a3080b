package fleet_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
)

// mayMount runs the test again in a mount namespace of its own, and reports true only there.
func mayMount(t *testing.T) bool {
	if os.Getenv(inMountNamespace) != "" {
		return true
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), inMountNamespace+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := cmd.CombinedOutput()
	if _, ran := errors.AsType[*exec.ExitError](err); err != nil && !ran || strings.Contains(string(output), mountRefused) {
		t.Skipf("needs user namespaces that may mount: %v", err)
	}
	if err != nil {
		t.Fatalf("%s", output)
	}
	return false
}

const mountRefused = "cannot mount a small disk"

// smallDisk is a real file system that can be filled.
type smallDisk struct {
	t   *testing.T
	dir string
}

func mountSmallDisk(t *testing.T, dir string) smallDisk {
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=4m"); err != nil {
		t.Fatalf("%s: %v", mountRefused, err)
	}
	t.Cleanup(func() { testkit.Must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return smallDisk{t, dir}
}

// with runs work while the disk has only so many pages free.
func (d smallDisk) with(pages int, work func()) {
	var stat syscall.Statfs_t
	testkit.Must(d.t, syscall.Statfs(d.dir, &stat))
	filler := filepath.Join(d.dir, "filler")
	testkit.Must(d.t, os.WriteFile(filler, make([]byte, (int(stat.Bavail)-pages)*os.Getpagesize()), 0o600))
	work()
	testkit.Must(d.t, os.Remove(filler))
}

// squeeze tries work with no room, and then with a page more each time until it succeeds.
func (d smallDisk) squeeze(work func() error, afterFailure func(error)) {
	d.t.Helper()
	for pages := 0; ; pages++ {
		var err error
		if d.with(pages, func() { err = work() }); err == nil {
			equal(d.t, "it needed room", pages > 0, true)
			return
		}
		mentions(d.t, err.Error(), "no space left")
		afterFailure(err)
	}
}

func TestAFullDiskLosesNothingThatWasAccepted(t *testing.T) {
	t.Parallel()
	if !mayMount(t) {
		return
	}
	r := localRig(t)
	laptop, desktop := r.blank("laptop"), r.join("desktop")
	disk := mountSmallDisk(t, filepath.Dir(laptop.config))
	_, err := laptop.init(fleet.Setup{})
	testkit.Must(t, err)
	content := noise(3 * os.Getpagesize())
	paths := onDesk(t, "photo", content)

	var sent, answer fleet.Receipt
	disk.squeeze(func() (err error) {
		sent, err = laptop.Mail.Send(t.Context(), withFiles("desktop", paths...))
		return err
	}, func(error) { equal(t, "sends after a refusal", laptop.status().OutstandingCount, 0) })
	laptop.sync()
	desktop.sync()
	holds(t, "sent", desktop.waiting(), sent.Filename)
	equal(t, "its attachment is whole", testkit.ReadFile(t, filepath.Join(desktop.saved(sent.ID), "photo")) == content, true)

	asked := desktop.attach("laptop", paths...)
	disk.squeeze(func() error {
		_, err := laptop.Sync(t.Context())
		return err
	}, func(err error) { equal(t, "the remote is blamed", fault.Is(err, fault.Unreachable), false) })
	holds(t, "received", laptop.waiting(), asked.Filename)

	saved := filepath.Join(disk.dir, "saved")
	disk.squeeze(func() error {
		_, err := laptop.Mail.Save(t.Context(), asked.ID, saved)
		return err
	}, func(error) {
		for _, name := range entriesOf(t, saved) {
			equal(t, name+" is whole", testkit.ReadFile(t, filepath.Join(saved, name)) == content, true)
		}
	})

	disk.squeeze(func() (err error) {
		answer, err = laptop.Mail.Reply(t.Context(), fleet.Answer{Letter: asked.ID, Text: "Done", Attach: paths})
		return err
	}, func(error) { holds(t, "waiting after a refusal", laptop.waiting(), asked.Filename) })
	laptop.sync()
	desktop.sync()
	holds(t, "answered", desktop.waiting(), sent.Filename, answer.Filename)
	holds(t, "history", topicsOf(laptop.history(fleet.HistoryQuery{})), "Files", "Files", "Re: Files")
	mentions(t, laptop.read(asked.ID).Body, "Please see to Files")
}

func TestALetterWaitsOutAFullSharedFolder(t *testing.T) {
	t.Parallel()
	if !mayMount(t) {
		return
	}
	remote := loopback.Local(t)
	disk := mountSmallDisk(t, remote.Dir)
	laptop, desktop := newRig(t, remote).pair()
	content := noise(3 * os.Getpagesize())
	var sent fleet.Receipt
	disk.with(1, func() {
		sent = laptop.attach("desktop", onDesk(t, "photo", content)...)
		equal(t, "state", sent.State, mailbox.Queued)
		mentions(t, sent.Note, "space")
	})
	laptop.sync()
	desktop.sync()
	equal(t, "it is whole", testkit.ReadFile(t, filepath.Join(desktop.saved(sent.ID), "photo")) == content, true)
}

func TestAJobWaitsOutAFullDisk(t *testing.T) {
	t.Parallel()
	if !mayMount(t) {
		return
	}
	w := newWorkshop(localRig(t), `wc -c < "$FLEET_IN/photo"`)
	testkit.Must(t, os.MkdirAll(w.desktop.local("jobs"), 0o700))
	disk := mountSmallDisk(t, w.desktop.local("jobs"))
	job := w.ask(func(r *fleet.ActionRequest) { r.Attach = onDesk(t, "photo", noise(3*os.Getpagesize())) })
	disk.with(1, func() {
		w.desktop.work()
		waiting := w.desktop.job(job.ID)
		equal(t, "state", waiting.State, fleet.JobPending)
		mentions(t, fmt.Sprint(waiting.Note, waiting.Error), "no space left")
	})
	succeeded(t, w.outcome(job.ID))
	equal(t, "runs", w.runs(), 1)
}
