package fleet_test

import (
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// partOf is the path in the shared folder of a part of a letter that the machine has sent.
func partOf(sender *machine, id, name string) string {
	sender.t.Helper()
	return path.Join(sender.name, "parcels", sender.read(id).Attachments[0].KeptUntil+"-"+id, name)
}

// localParts gives the paths of the parts that a machine has downloaded and still keeps.
func localParts(m *machine) []string {
	paths, _ := filepath.Glob(m.local("parcels/*/*/*.age")) // The pattern is well formed.
	return paths
}

func swapFiles(r *rig, a, b string) {
	r.t.Helper()
	r.move(a, a+".aside")
	r.move(b, a)
	r.move(a+".aside", b)
}

func TestASpoiltPartNamesItsCauseAndIsNotSaved(t *testing.T) {
	t.Parallel()
	const first, second = "1-0001.age", "2-0001.age"
	for name, c := range map[string]struct {
		// spoil is given the part, and another of its size from the same letter and from a second one.
		spoil func(part, sibling, stranger string) string
		cause string
		// sentAgain is set if its sender can tell from a listing.
		sentAgain bool
	}{
		"altered":                   {func(p, _, _ string) string { return p[:len(p)-20] + strings.Repeat("x", 20) }, "was altered", false},
		"cut short":                 {func(p, _, _ string) string { return p[:len(p)-1] }, "is cut short", true},
		"too long":                  {func(p, _, _ string) string { return p + "x" }, "is too long", true},
		"from another attachment":   {func(_, sibling, _ string) string { return sibling }, "swapped", false},
		"from another letter":       {func(_, _, stranger string) string { return stranger }, "another letter", false},
		"replaced with a plain one": {func(p, _, _ string) string { return strings.Repeat("x", len(p)) }, "was altered", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := localRig(t)
			laptop, desktop := r.pair()
			paths := onDesk(t, "spoilt", privateWord+" 1", "sound", privateWord+" 2")
			sent, other := wentSealed(t, laptop.attach("desktop", paths...)), laptop.attach("desktop", paths...)
			part := partOf(laptop, sent.ID, first)
			whole := r.get(part)
			r.put(part, c.spoil(whole, r.get(partOf(laptop, sent.ID, second)), r.get(partOf(laptop, other.ID, first))))

			desktop.sync()
			mentions(t, desktop.warnings(), sent.ID, `"spoilt"`, c.cause)
			holds(t, "the other letter's files", entriesOf(t, desktop.saved(other.ID)), "spoilt", "sound")
			dir := t.TempDir()
			_, err := desktop.Mail.Save(t.Context(), sent.ID, dir)
			refused(t, err, fault.Damaged, `"spoilt"`, c.cause, "send it again")
			holds(t, "saved", entriesOf(t, dir), "sound")

			staysOpen(laptop, sent.ID)
			if !c.sentAgain {
				r.put(part, whole)
			}
			desktop.sync()
			equal(t, "warnings once it is whole", desktop.warnings(), "")
			equal(t, "its text", testkit.ReadFile(t, filepath.Join(desktop.saved(sent.ID), "spoilt")), privateWord+" 1")
			holds(t, "parts that are kept", localParts(desktop))
			keptPrivate(r)
		})
	}
}

func TestAJobWithAnAlteredPartDoesNotRun(t *testing.T) {
	t.Parallel()
	w := newWorkshop(localRig(t), "")
	job := w.ask(func(r *fleet.ActionRequest) { r.Attach = onDesk(t, "input", privateWord) })
	part := partOf(w.laptop, job.ID, "1-0001.age")
	whole := w.get(part)
	w.put(part, whole[:len(whole)-20]+strings.Repeat("x", 20))
	ended(t, w.outcome(job.ID), fleet.JobRefused, fault.Damaged, `"input"`, "was altered")
	equal(t, "runs", w.runs(), 0)
}

func TestWhatSealingKeepsLocallyIsCleanedUp(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, desktop := r.pair()
	server := r.join("server")
	sent := wentSealed(t, postRequest(laptop, privateFile(t, "all")))
	testkit.WriteFile(t, laptop.local("outbox/sealed/0123456789abcdef-desktop"), "of a letter that is long forgotten")
	testkit.WriteFile(t, desktop.local("parcels/2020-01-31-0123456789abcdef/0123.parts/1-0001.age"), "of a download that was given up")
	syncEach(desktop, server)
	holds(t, "parts that are kept", localParts(desktop))

	endsHandled(laptop, desktop, sent.ID)
	holds(t, "envelopes of an open letter", entriesOf(t, laptop.local("outbox/sealed")), sent.ID+"-desktop", sent.ID+"-server")
	endsHandled(laptop, server, sent.ID)
	holds(t, "envelopes", entriesOf(t, laptop.local("outbox/sealed")))
	holds(t, "copies in the outbox", entriesOf(t, laptop.local("outbox/parcels")))
}

// partsMoved names the parts that were asked for with that method since the last call.
func partsMoved(r *rig, method string) (names []string) {
	for _, request := range r.Requests() {
		if strings.HasPrefix(request, method+" ") && strings.HasSuffix(request, ".age") {
			names = append(names, path.Base(request))
		}
	}
	return names
}

// cutOffAtPart takes the remote down, once the parts before it have moved, when the last part is asked for.
// The function that it gives ends the outage, and checks that there was one.
func cutOffAtPart(r *rig, method, last string, othersHaveMoved func() bool) (restore func()) {
	var wasCut atomic.Bool
	cut := sync.OnceFunc(func() {
		wasCut.Store(testkit.Poll(othersHaveMoved))
		r.Refuse()
	})
	r.Intercept(func(req *http.Request, _ func() int) int {
		if req.Method != method || path.Base(req.URL.Path) != last {
			return 0
		}
		cut()
		return http.StatusBadGateway
	})
	return func() {
		r.t.Helper()
		r.Intercept(nil)
		r.Restore()
		r.Requests()
		equal(r.t, "the transfer was cut off", wasCut.Load(), true)
	}
}

// twoWholeParts reports whether two of the files that fit the pattern have the size of a full part.
func twoWholeParts(pattern string) func() bool {
	return func() bool {
		whole := 0
		paths, _ := filepath.Glob(pattern) // The pattern is well formed.
		for _, path := range paths {
			if info, err := os.Stat(path); err == nil && info.Size() == sealing.Size(letter.PartSize) {
				whole++
			}
		}
		return whole == 2
	}
}

// One parcel serves every case, since three parts are costly.
func TestAParcelOfSeveralPartsResumesAndKeepsItsOrder(t *testing.T) {
	testkit.Long(t)
	t.Parallel()
	const last = "1-0003.age"
	w := newWorkshop(newRig(t, loopback.WebDAV(t)), `cmp "$FLEET_IN/image" "$DIR/image"`)
	image := noise(2*letter.PartSize + 1)
	testkit.WriteFile(t, w.path("image"), image)
	downloaded := twoWholeParts(w.desktop.local("parcels/*/*/*.age"))

	restore := cutOffAtPart(w.rig, http.MethodPut, last, twoWholeParts(w.onDisk("laptop/parcels/*/*.age")))
	job := w.ask(func(r *fleet.ActionRequest) { r.Attach, r.AllowSecrets = []string{w.path("image")}, true })
	restore()
	equal(t, "a job whose input is not up", job.State, fleet.JobQueued)
	w.laptop.reopen()
	w.laptop.sync()
	holds(t, "uploaded by the next try", partsMoved(w.rig, http.MethodPut), last)
	equal(t, "its letter", w.laptop.stateOf(job.ID), mailbox.Pending)

	restore = cutOffAtPart(w.rig, http.MethodGet, last, downloaded)
	w.desktop.work()
	restore()
	equal(t, "a job whose input has not come", w.desktop.job(job.ID).State, fleet.JobPending)
	w.desktop.reopen()
	succeeded(t, w.outcome(job.ID))
	holds(t, "downloaded by the job's next try", partsMoved(w.rig, http.MethodGet), last)
	holds(t, "parts that are kept", localParts(w.desktop))

	dir := t.TempDir()
	save := func() error {
		w.desktop.reopen()
		_, err := w.desktop.Mail.Save(t.Context(), job.ID, dir)
		return err
	}
	first, second := partOf(w.laptop, job.ID, "1-0001.age"), partOf(w.laptop, job.ID, "1-0002.age")
	swapFiles(w.rig, first, second)
	refused(t, save(), fault.Damaged, `"image"`, "reordered")
	holds(t, "saved in the wrong order", entriesOf(t, dir))
	swapFiles(w.rig, first, second)

	restore = cutOffAtPart(w.rig, http.MethodGet, last, downloaded)
	refused(t, save(), fault.Unreachable)
	restore()
	holds(t, "saved in the outage", entriesOf(t, dir))
	// The disk may not have kept a part that was whole.
	testkit.Must(t, os.Truncate(localParts(w.desktop)[1], letter.PartSize/2))
	testkit.Must(t, save())
	holds(t, "downloaded by the next try", partsMoved(w.rig, http.MethodGet), "1-0002.age", last)
	equal(t, "it is whole", testkit.ReadFile(t, filepath.Join(dir, "image")) == image, true)
	holds(t, "parts that are kept", localParts(w.desktop))
}
