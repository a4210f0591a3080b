package fleet_test

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

func TestTheNewestMailIsInTheFirstPage(t *testing.T) {
	t.Parallel()
	laptop, desktop := localRig(t).pair()
	var sent []string
	for n := range 5 {
		sent = append(sent, laptop.send("desktop", fmt.Sprint("Letter ", n)).ID)
		desktop.sync()
	}
	pageOf := func(m *machine, offset int) (ids []string) {
		status, err := m.Status(fleet.Page{Offset: offset, Limit: 2})
		testkit.Must(t, err)
		for _, s := range status.PendingRequests {
			ids = append(ids, s.ID)
		}
		for _, s := range status.OutstandingSends {
			ids = append(ids, s.ID)
		}
		return ids
	}
	for _, m := range []*machine{laptop, desktop} {
		holds(t, "the first page", pageOf(m, 0), sent[3:]...)
		equal(t, "all pages", fmt.Sprint(slices.Concat(pageOf(m, 4), pageOf(m, 2), pageOf(m, 0))), fmt.Sprint(sent))
	}
	result := desktop.sync()
	result.Shorten(1)
	equal(t, "what a shortened cycle shows", result.Status.PendingRequests[0].ID, sent[4])
}

func TestAFileThatIsCopiedInAgainWaitsAgain(t *testing.T) {
	t.Parallel()
	loopback.Each(t, func(t *testing.T, remote *loopback.Remote) {
		_, desktop := newRig(t, remote).pair()
		for range 3 {
			desktop.plant("restart.md", "Please restart.\n")
			result := desktop.sync()
			equal(t, "news", result.SomethingNew && result.Status.SignalRaised, true)
			holds(t, "waiting", desktop.waiting(), "restart.md")
			desktop.handle("restart.md")
			equal(t, "news once it is handled", desktop.sync().SomethingNew, false)
			holds(t, "the inbox", desktop.rig.files("desktop/inbox"))
		}
	})
}

func TestAFileWhoseTimeAloneHasChangedIsHandledOnce(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	_, desktop := r.pair()
	desktop.plant("restart.md", "Please restart.\n")
	desktop.sync()
	touched := time.Now().Add(-time.Hour)
	testkit.Must(t, os.Chtimes(r.onDisk("desktop/inbox/restart.md"), touched, touched))
	desktop.handle("restart.md")
	holds(t, "the inbox", r.files("desktop/inbox"))
	equal(t, "news", desktop.sync().SomethingNew, false)
}

func TestASyncToolsCopyOfAFolderIsNoMachine(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"desktop-DESKTOP-4F2A", "desktop.sync-conflict-20260101-101500-ABCDEFG"} {
		r := localRig(t)
		laptop, _ := r.pair()
		testkit.Must(t, os.CopyFS(r.onDisk(name), os.DirFS(r.onDisk("desktop"))))
		equal(t, "machines", laptop.sync().Status.FleetCount, 1)
		mentions(t, laptop.warnings(), name, "copy of desktop")
		equal(t, "recipients of all", laptop.send("all", "To everyone").SentTo, "desktop")
	}
}
