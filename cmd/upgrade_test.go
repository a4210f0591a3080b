package cmd_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/finding"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// inFlight is what has not ended when the desktop is upgraded.
type inFlight struct {
	// These go to the desktop. The delayed one is still in the laptop's outbox.
	waiting, unfetched, delayed fleet.Receipt
	running                     fleet.Job
	// These come from it.
	open, queued fleet.Receipt
	asked        fleet.Job
}

func (f mixedFleet) getsBusy(t *testing.T) (in inFlight) {
	handled := f.laptop.send("desktop", "Handled", "Read it")
	in.waiting, in.open = f.laptop.sendFile("desktop", "Waiting"), f.desktop.sendFile("laptop", "Open")
	wantWaiting(t, f.laptop.sync().Status, in.open.ID)

	f.desktop.put("hold", "")
	in.running = f.laptop.askToSign(f.desktop)
	wantWaiting(t, f.desktop.sync().Status, handled.ID, in.waiting.ID)
	testkit.Eventually(t, "the action to start", func() bool { return f.desktop.runsOf(in.running) == 1 })
	f.desktop.fleet("handle", handled.ID).exits(0)

	in.unfetched, in.asked = f.laptop.sendFile("desktop", "Unfetched"), f.desktop.askToSign(f.laptop)
	offline(f.remote, func() {
		in.queued, in.delayed = f.desktop.sendFile("laptop", "Queued"), f.laptop.sendFile("desktop", "Delayed")
	})
	testkit.Equal(t, in.queued.State, mailbox.Queued)
	testkit.Equal(t, in.delayed.State, mailbox.Queued)
	return in
}

func (f mixedFleet) publishesAKey(m *machine) bool {
	return strings.Contains(testkit.ReadFile(m.t, shared(f.remote, m.name, "machine.json")), `"sealing_key"`)
}

// files gives the letters of both machines in the shared folder, by name.
func (f mixedFleet) files() map[string]letter.Letter {
	files := f.laptop.letters(f.remote)
	maps.Copy(files, f.desktop.letters(f.remote))
	return files
}

func (f mixedFleet) upgrades(t *testing.T) {
	laptop, desktop := f.laptop, f.desktop
	in := f.getsBusy(t)
	// The old program has stored the laptop's descriptor without its sealing key, and that descriptor does not change again.
	descriptor := testkit.ReadFile(t, shared(f.remote, "laptop", "machine.json"))
	testkit.Equal(t, f.publishesAKey(laptop), true)
	testkit.Equal(t, f.publishesAKey(desktop), false)

	desktop.install(bin)
	first := desktop.sync()
	status := first.Status
	testkit.Equal(t, f.publishesAKey(desktop), true)
	wantWaiting(t, status, in.waiting.ID, in.unfetched.ID)
	wantState(t, status, in.open.ID, mailbox.Pending)
	wantState(t, status, in.queued.ID, mailbox.Pending)
	wantJob(t, desktop.jobNow(in.running), fleet.JobRunning, "")
	// The old program signed that letter with no key for its attachment, which can therefore only go plain.
	if !strings.Contains(first.Log, in.queued.ID+".md (not sealed)") {
		t.Errorf("the cycle does not tell of the plain attachment:\n%s", first.Log)
	}
	earlier := f.files()

	// The laptop has run no cycle since.
	there, back := laptop.sendFile("desktop", "There"), desktop.sendFile("laptop", "Back")
	for _, sent := range []fleet.Receipt{there, back} {
		if !sent.Sealed || sent.Warning != "" {
			t.Fatalf("after the upgrade: %+v", sent)
		}
	}
	testkit.Equal(t, testkit.ReadFile(t, shared(f.remote, "laptop", "machine.json")), descriptor)

	desktop.remove("hold")
	testkit.Eventually(t, "the old worker to end", func() bool { return len(desktop.children("__worker")) == 0 })
	desktop.work()
	laptop.work()
	desktop.sync()
	f.wantSigned(in.running, laptop, desktop)
	f.wantSigned(in.asked, desktop, laptop)

	wantDelivered(laptop, desktop, map[string]bool{in.waiting.ID: false, in.unfetched.ID: false, in.delayed.ID: true, there.ID: true})
	wantDelivered(desktop, laptop, map[string]bool{in.open.ID: false, in.queued.ID: false, back.ID: true})

	ids := make(map[string]string)
	for name, file := range f.files() {
		if _, wasThere := earlier[name]; !wasThere && file.Envelope.Key == "" {
			t.Errorf("%s went plain after the upgrade", name)
		}
		if ids[file.ID] != "" {
			t.Errorf("%s and %s are one letter", name, ids[file.ID])
		}
		ids[file.ID] = name
	}
	for _, m := range []*machine{laptop, desktop} {
		status := m.sync().Status
		isOpen := func(s fleet.OutstandingSend) bool { return s.State.Open() }
		if status.PendingCount+status.QueuedCount+status.UnfiledCount > 0 || slices.ContainsFunc(status.OutstandingSends, isOpen) || len(status.Warnings) > 0 {
			t.Errorf("at last: %+v", status)
		}
		testkit.Equal(t, m.sealingFinding().Verdict, finding.OK)
	}
}

// wantDelivered checks that just these letters wait, each with its file, and handles them. Their sender must see that, and which went sealed.
func wantDelivered(from, to *machine, sealed map[string]bool) {
	t, ids := to.t, slices.Collect(maps.Keys(sealed))
	t.Helper()
	wantWaiting(t, to.status(), ids...)
	for _, id := range ids {
		if got := to.wantFile(id); sealed[id] && !got.Sealed {
			t.Errorf("%q did not come sealed", got.Topic)
		}
	}
	to.fleet(append([]string{"handle"}, ids...)...).exits(0)
	status := from.sync().Status
	for _, id := range ids {
		wantState(t, status, id, mailbox.Handled)
	}
	for _, send := range status.OutstandingSends {
		if want, listed := sealed[send.ID]; listed && send.Sealed != want {
			t.Errorf("%q has sealed: %t", send.Topic, send.Sealed)
		}
	}
}
