package fleet_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// tooLargeToCache is a size that a cycle leaves for `fleet read --save`.
const tooLargeToCache = 8<<20 + 1

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // It never fails.
	return string(data)
}

// onDesk makes files, given as name and text in turn, in a new folder, and gives their paths.
func onDesk(t *testing.T, namesAndTexts ...string) (paths []string) {
	t.Helper()
	dir := t.TempDir()
	for file := range slices.Chunk(namesAndTexts, 2) {
		paths = append(paths, filepath.Join(dir, file[0]))
		testkit.WriteFile(t, paths[len(paths)-1], file[1])
	}
	return paths
}

func entriesOf(t *testing.T, dir string) (names []string) {
	t.Helper()
	entries, _ := os.ReadDir(dir) // A folder that was never made has none.
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func withFiles(to string, paths ...string) fleet.Request {
	r := request(to, "Files")
	r.Attach = paths
	return r
}

func (m *machine) attach(to string, paths ...string) fleet.Receipt {
	m.t.Helper()
	receipt, err := m.Mail.Send(m.t.Context(), withFiles(to, paths...))
	testkit.Must(m.t, err)
	return receipt
}

// saved saves a letter's attachments in a new folder.
func (m *machine) saved(ref string) (dir string) {
	m.t.Helper()
	dir = m.t.TempDir()
	_, err := m.Mail.Save(m.t.Context(), ref, dir)
	testkit.Must(m.t, err)
	return dir
}

// parcelOf is the path in the shared folder of a letter's nth attachment, or of its first part if it is sealed.
func (m *machine) parcelOf(ref string, n int) string {
	m.t.Helper()
	reading := m.read(ref)
	name := reading.Attachments[n].SHA256
	if reading.Sealed {
		name = fmt.Sprintf("%d-0001.age", n+1)
	}
	return path.Join(reading.From, "parcels", reading.Attachments[n].KeptUntil+"-"+reading.ID, name)
}

func isParcelUpload(req *http.Request) bool {
	return req.Method == http.MethodPut && strings.Contains(req.URL.Path, "/parcels/")
}

func TestFilesAndFoldersTravelOnEveryRemote(t *testing.T) {
	t.Parallel()
	loopback.Each(t, func(t *testing.T, remote *loopback.Remote) {
		r := newRig(t, remote)
		laptop, desktop := r.pair()
		server, large := r.join("server"), noise(tooLargeToCache)
		paths := onDesk(t, "-résumé [1].txt", "small", "disk.img", large, "empty", "", "src/deep/run.sh", "echo")
		testkit.Must(t, os.Chmod(paths[3], 0o700))
		paths[3] = filepath.Dir(filepath.Dir(paths[3]))
		testkit.Must(t, os.Mkdir(filepath.Join(paths[3], "hollow"), 0o700))

		sent := laptop.attach("all", paths...)
		equal(t, "recipients", sent.SentTo, "desktop,server")
		equal(t, "state", sent.State, mailbox.Pending)
		for _, recipient := range []*machine{desktop, server} {
			recipient.sync()
			for _, a := range recipient.read(sent.ID).Attachments {
				equal(t, "the cycle fetched "+a.Name, a.Local, a.Name != "disk.img")
			}
			dir := recipient.saved(sent.ID)
			holds(t, "saved", entriesOf(t, dir), "-résumé [1].txt", "disk.img", "empty", "src")
			holds(t, "the folder", entriesOf(t, filepath.Join(dir, "src")), "deep", "hollow")
			equal(t, "the small file", testkit.ReadFile(t, filepath.Join(dir, "-résumé [1].txt")), "small")
			equal(t, "the large file is whole", testkit.ReadFile(t, filepath.Join(dir, "disk.img")) == large, true)
			script, err := os.Stat(filepath.Join(dir, "src", "deep", "run.sh"))
			testkit.Must(t, err)
			equal(t, "executable", script.Mode()&0o100 != 0, runtime.GOOS != "windows")
		}

		answer, err := desktop.Mail.Reply(t.Context(), fleet.Answer{Letter: sent.ID, Text: "Here", Attach: onDesk(t, "log", "passed")})
		testkit.Must(t, err)
		equal(t, "warning once saved", answer.Warning, "")
		states := map[string]mailbox.State{}
		for _, send := range laptop.sync().Status.OutstandingSends {
			states[send.To] = send.State
		}
		equal(t, "states", [2]mailbox.State{states["desktop"], states["server"]}, [2]mailbox.State{mailbox.Answered, mailbox.Pending})
		equal(t, "the answer's file", testkit.ReadFile(t, filepath.Join(laptop.saved(answer.ID), "log")), "passed")

		server.handle(sent.ID)
		laptop.sync()
		holds(t, "copies left in the outbox", entriesOf(t, laptop.local("outbox/parcels")))
	})
}

func TestAQueuedLetterCarriesTheFileAsItWasAtSend(t *testing.T) {
	t.Parallel()
	loopback.Each(t, func(t *testing.T, remote *loopback.Remote) {
		laptop, desktop := newRig(t, remote).pair()
		paths := onDesk(t, "edited", "as sent", "deleted", "as sent too")
		remote.Refuse()
		sent := laptop.attach("desktop", paths...)
		equal(t, "state", sent.State, mailbox.Queued)
		remote.Restore()
		testkit.WriteFile(t, paths[0], "changed")
		testkit.Must(t, os.Remove(paths[1]))

		laptop.reopen()
		laptop.sync()
		desktop.reopen()
		desktop.sync()
		remote.Refuse() // Small attachments need no network now.
		defer remote.Restore()
		dir := desktop.saved(sent.ID)
		equal(t, "texts", testkit.ReadFile(t, filepath.Join(dir, "edited"))+", "+testkit.ReadFile(t, filepath.Join(dir, "deleted")), "as sent, as sent too")
	})
}

func TestEachParcelGoesUpOnceAndBeforeItsLetter(t *testing.T) {
	overHTTP(t, func(t *testing.T, r *rig) {
		laptop, _ := r.pair()
		r.join("server")
		r.Requests()
		laptop.attach("desktop,server", onDesk(t, "a", "same", "b", "same")...)
		laptop.sync()
		var uploads []string
		for _, request := range r.Requests() {
			for _, folder := range []string{"/parcels/", "/inbox/"} {
				if strings.HasPrefix(request, "PUT ") && strings.Contains(request, folder) {
					uploads = append(uploads, folder)
				}
			}
		}
		equal(t, "uploads", strings.Join(uploads, " "), "/parcels/ /inbox/ /inbox/")
	})
}

// asStored is what the parcel of one of this machine's open letters holds for a text.
func (m *machine) asStored(sent fleet.Receipt, text string) string {
	m.t.Helper()
	if !sent.Sealed {
		return text
	}
	key, err := sealing.ParseKey(letter.Parse("", []byte(testkit.ReadFile(m.t, m.local("outbox/"+sent.Filename)))).ParcelKey)
	testkit.Must(m.t, err)
	sealed, err := key.Seal(strings.NewReader(text))
	testkit.Must(m.t, err)
	part, err := io.ReadAll(sealed)
	testkit.Must(m.t, err)
	return string(part)
}

func TestAnUploadThatWasCutOffIsFinishedByALaterCycle(t *testing.T) {
	inBothForms(t, onEachRemote, onEachRemote, func(t *testing.T, r *rig) {
		laptop, desktop := r.pair()
		r.Refuse()
		sent := laptop.attach("desktop", onDesk(t, "first", "went up whole", "second", "was cut short")...)
		r.Restore()
		first, second := laptop.asStored(sent, "went up whole"), laptop.asStored(sent, "was cut short")
		r.put(laptop.parcelOf(sent.ID, 0), first)
		r.put(laptop.parcelOf(sent.ID, 1), second[:len(second)-6])
		whole := r.stat(laptop.parcelOf(sent.ID, 0)).Stamp()

		laptop.reopen()
		laptop.sync()
		equal(t, "the parcel that was already there", r.stat(laptop.parcelOf(sent.ID, 0)).Stamp(), whole)
		equal(t, "its bytes are the same", r.get(laptop.parcelOf(sent.ID, 0)) == first, true)
		equal(t, "parcels", len(r.files(path.Dir(laptop.parcelOf(sent.ID, 0)))), 2)
		desktop.reopen()
		desktop.sync()
		equal(t, "the other", testkit.ReadFile(t, filepath.Join(desktop.saved(sent.ID), "second")), "was cut short")
	})
}

func TestASlowParcelHoldsUpNoOtherMail(t *testing.T) {
	overHTTP(t, func(t *testing.T, r *rig) {
		laptop, desktop := r.pair()
		uploading, cut := make(chan struct{}), make(chan struct{})
		began := sync.OnceFunc(func() { close(uploading) })
		r.Intercept(func(req *http.Request, _ func() int) int {
			if !isParcelUpload(req) {
				return 0
			}
			began()
			select {
			case <-cut:
			case <-t.Context().Done():
			}
			return http.StatusForbidden
		})
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		receipts, slow := make(chan fleet.Receipt, 1), withFiles("desktop", onDesk(t, "video", noise(1<<20))...)
		go func() {
			receipt, _ := laptop.Mail.Send(ctx, slow) // A failure shows as a receipt with no state.
			receipts <- receipt
		}()
		<-uploading

		out, in := laptop.send("desktop", "Out"), desktop.send("laptop", "In")
		laptop.sync()
		desktop.sync()
		holds(t, "on the laptop", laptop.waiting(), in.Filename)
		holds(t, "on the desktop", desktop.waiting(), out.Filename)

		interrupt()
		sent := <-receipts
		equal(t, "state when interrupted", sent.State, mailbox.Queued)
		close(cut)
		next := desktop.send("laptop", "Next")
		laptop.sync()
		mentions(t, laptop.warnings(), sent.ID, "cannot be uploaded")
		holds(t, "with the parcel refused", laptop.waiting(), in.Filename, next.Filename)

		r.Intercept(nil)
		laptop.sync()
		desktop.sync()
		equal(t, "it is whole", testkit.ReadFile(t, filepath.Join(desktop.saved(sent.ID), "video")) == noise(1<<20), true)
	})
}

func TestABadParcelIsAClearErrorAndLeavesNothing(t *testing.T) {
	inBothForms(t, onEachRemote, onEachRemote, func(t *testing.T, r *rig) {
		laptop, desktop := r.pair()
		sent := laptop.attach("desktop", onDesk(t, "missing", "1 text", "changed", "2 text", "shorter", "3 text", "longer", "4 text", "sound", "5 text")...)
		sound := make([]string, 4)
		for n := range sound {
			sound[n] = r.get(laptop.parcelOf(sent.ID, n))
		}
		r.remove(laptop.parcelOf(sent.ID, 0))
		changed := []byte(sound[1])
		changed[len(changed)-1]++
		for n, text := range []string{string(changed), sound[2][:1], sound[3] + " and more"} {
			r.put(laptop.parcelOf(sent.ID, n+1), text)
		}
		desktop.sync()
		mentions(t, desktop.warnings(), sent.ID, `"missing" is missing from laptop's folder`)

		dir := t.TempDir()
		_, err := desktop.Mail.Save(t.Context(), sent.ID, dir)
		refused(t, err, fault.NotFound, `"missing" is missing`, "send it again")
		if r.sealOff {
			refused(t, err, fault.NotFound, `"changed" is not the file`, `"shorter" is not the file`, `"longer" is not the file`)
		} else {
			refused(t, err, fault.NotFound, `"changed" was changed or damaged: its part 2-0001.age was altered`,
				`"shorter" was changed or damaged: its part 3-0001.age is cut short`, `"longer" was changed or damaged: its part 4-0001.age is too long`)
		}
		holds(t, "saved", entriesOf(t, dir), "sound")

		for n, text := range sound {
			r.put(laptop.parcelOf(sent.ID, n), text)
		}
		paths, err := desktop.Mail.Save(t.Context(), sent.ID, dir)
		testkit.Must(t, err)
		equal(t, "saved once repaired", len(paths), 5)
	})
}

func TestCyclesGiveUpOnAMissingParcel(t *testing.T) {
	t.Parallel()
	r := newRig(t, loopback.S3(t))
	laptop, desktop := r.pair()
	r.remove(laptop.parcelOf(laptop.attach("desktop", onDesk(t, "gone", "text")...).ID, 0))
	for cycle := range 4 {
		r.Requests()
		desktop.sync()
		equal(t, "it was asked for", strings.Contains(strings.Join(r.Requests(), " "), "laptop/parcels"), cycle < 3)
		mentions(t, desktop.warnings(), "is missing")
	}
}

func TestParcelsAreRemovedAfterTheirDate(t *testing.T) {
	t.Parallel()
	loopback.Each(t, func(t *testing.T, remote *loopback.Remote) {
		r := newRig(t, remote)
		laptop, desktop := r.pair()
		sent := laptop.attach("desktop", onDesk(t, "kept", "text")...)
		reading := laptop.read(sent.ID)
		equal(t, "kept until", reading.Attachments[0].KeptUntil, reading.Expires.AddDate(0, 0, 30).Format(time.DateOnly))

		const past = "2020-01-31-0123456789abcdef"
		lastDay := time.Now().UTC().Add(time.Hour).Format(time.DateOnly) + "-0123456789abcdef"
		for _, name := range []string{"laptop/parcels/" + past, "laptop/parcels/2020-02-02-odd/nested", "laptop/parcels/" + lastDay, "laptop/parcels/notes", "desktop/parcels/" + past} {
			r.put(name+"/file", "text")
		}
		testkit.WriteFile(t, laptop.local("parcels/"+past+"/copy"), "fetched long ago")
		testkit.WriteFile(t, laptop.local("outbox/parcels/0123456789abcdef/.tmp-1"), "left by a send that was killed")
		laptop.sync()

		holds(t, "past its date", r.files("laptop/parcels/"+past))
		for _, dir := range []string{"laptop/parcels/" + lastDay, "laptop/parcels/notes", "desktop/parcels/" + past} {
			holds(t, dir, r.files(dir), "file")
		}
		holds(t, "local copies", entriesOf(t, laptop.local("parcels")))
		holds(t, "the outbox", entriesOf(t, laptop.local("outbox/parcels")), sent.ID)
		desktop.sync()
		holds(t, "saved", entriesOf(t, desktop.saved(sent.ID)), "kept")
	})
}

func TestSendsAtOnceAllLeaveWithTheirParcels(t *testing.T) {
	t.Parallel()
	laptop, _ := localRig(t).pair()
	paths := onDesk(t, "file", "text")
	var sends sync.WaitGroup
	for range 20 {
		sends.Go(func() {
			if receipt, err := laptop.Mail.Send(t.Context(), withFiles("desktop", paths...)); err != nil || receipt.State != mailbox.Pending {
				t.Errorf("%v: %s %s", err, receipt.State, receipt.Note)
			}
		})
	}
	sends.Wait()
}
