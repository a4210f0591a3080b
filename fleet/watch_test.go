package fleet_test

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

// noPolling is a period so long that only a notice of change can explain a cycle.
const noPolling = time.Hour

// watch returns once the first cycle is over.
func (m *machine) watch(every time.Duration) (stop func() fleet.Watched) {
	m.t.Helper()
	before := testkit.ReadFile(m.t, m.local("state/cycle.json"))
	ctx, cancel := context.WithCancel(m.t.Context())
	watched := begin(m.t, func() (fleet.Watched, error) { return m.Watch(ctx, every) })
	m.t.Cleanup(cancel)
	testkit.Eventually(m.t, "the first cycle", func() bool { return testkit.ReadFile(m.t, m.local("state/cycle.json")) != before })
	return func() fleet.Watched {
		cancel()
		return watched()
	}
}

func (m *machine) gets(sent fleet.Receipt) {
	m.t.Helper()
	testkit.Eventually(m.t, sent.Filename, func() bool { return slices.Contains(m.waiting(), sent.Filename) })
}

func TestWatchingNoticesEachKindOfChange(t *testing.T) {
	t.Parallel()
	r, notes := localRig(t), t.TempDir()
	laptop, desktop := r.join("laptop"), r.join("desktop", "MEMORY_DIR='"+notes+"'")
	desktop.watch(noPolling)
	published := func(page, text string) {
		t.Helper()
		testkit.Eventually(t, text, func() bool {
			data, _ := os.ReadFile(r.onDisk("desktop/" + page))
			return strings.Contains(string(data), text)
		})
	}

	sent := laptop.attach("desktop", onDesk(t, "notes", "text")...)
	desktop.gets(sent)
	testkit.Eventually(t, "its attachment", func() bool { return desktop.read(sent.ID).Attachments[0].Local })
	testkit.WriteFile(t, desktop.local("self/capabilities.md"), "Has a plotter")
	published("capabilities.md", "Has a plotter")
	for _, text := range []string{"A note in a new folder", "The same note, edited"} {
		testkit.WriteFile(t, filepath.Join(notes, "new", "note.md"), "---\ndescription: "+text+"\n---\n")
		published("inventory.md", text)
	}
}

func TestWatchingSendsWhatAnotherProcessQueued(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, desktop := r.pair()
	laptop.watch(noPolling)
	// This process shares the outbox, but finds no shared folder to upload to.
	astray := r.blank("laptop")
	astray.configure(testkit.ReadFile(t, laptop.config), "COORD_DIR=elsewhere")
	sent := astray.send("desktop", "Build")
	testkit.Eventually(t, "the letter to leave", func() bool { return exists(r.onDisk(desktop.inbox(sent.Filename))) })
}

func TestWatchingIsNotSetOffByItsOwnWrites(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, desktop := r.pair()
	// The notes' folder holds the local one, and the first cycle has something of every kind to write.
	home := filepath.Dir(desktop.config)
	desktop.configure("MEMORY_DIR='" + home + "'")
	testkit.WriteFile(t, filepath.Join(home, "note.md"), "---\ndescription: A note\n---\n")
	handled := laptop.send("desktop", "Handled")
	desktop.sync()
	r.Refuse()
	desktop.reply(handled.ID, "Done")
	r.Restore()
	laptop.attach("desktop", onDesk(t, "notes", "text")...)
	testkit.WriteFile(t, filepath.Join(home, "note.md"), "---\ndescription: Edited\n---\n")

	// Until the first poll, and after it, there may be no cycle that a poll does not explain.
	const every = 2 * time.Second
	began := time.Now()
	stop := desktop.watch(every)
	testkit.Eventually(t, "the first poll", func() bool {
		record, err := os.Stat(desktop.local("state/cycle.json"))
		return err == nil && record.ModTime().Sub(began) >= every
	})
	if cycles, polls := stop().Cycles, int(time.Since(began)/every); cycles > 1+polls {
		t.Errorf("%d cycles, with time for only %d polls", cycles, polls)
	}
}

func TestWatchingFollowsTheRemotesFeedOfChanges(t *testing.T) {
	t.Parallel()
	r := newRig(t, loopback.DriveLike(t))
	laptop, desktop := r.pair()
	desktop.watch(noPolling)
	sent := laptop.send("desktop", "Build")
	testkit.Must(t, r.Announce(desktop.inbox(sent.Filename)))
	desktop.gets(sent)
}

func TestWatchingPollsThroughAnOutage(t *testing.T) {
	t.Parallel()
	r := newRig(t, loopback.WebDAV(t))
	laptop, desktop := r.pair()
	sent := laptop.send("desktop", "Build")
	r.failWhere(http.StatusForbidden, func(*http.Request) bool { return true })
	desktop.watch(time.Second)
	holds(t, "waiting", desktop.waiting())
	r.Intercept(nil)
	desktop.gets(sent)

	_, err := desktop.Watch(t.Context(), 0)
	refused(t, err, fault.BadInput, "a second or more")
}

func TestWatchingTellsOfAnOutageOnceAndOfItsEnd(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop := r.join("laptop")
	r.Refuse()
	var told []string
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	watched := begin(t, func() (fleet.Watched, error) {
		return laptop.Watch(event.WithProgress(ctx, func(e event.Event) {
			told = append(told, e.Step+": "+e.Message)
			if e.Step == "cycle" {
				cancel()
			}
		}), time.Second)
	})
	failures := make(map[time.Time]bool)
	testkit.Eventually(t, "two cycles to fail", func() bool {
		if failure := laptop.status().LastFailure; failure != nil {
			failures[failure.At] = true
		}
		return len(failures) > 1
	})
	r.Restore()
	watched()
	log := strings.Join(told, "\n")
	mentions(t, log, "Mount the drive", "cycle: cycles work again")
	equal(t, "failures in "+log, strings.Count(log, "failure: "), 1)
}

func TestWatchingMovesSmallParcelsPastASlowOne(t *testing.T) {
	t.Parallel()
	r := newRig(t, loopback.WebDAV(t))
	laptop, desktop := r.pair()
	r.failWhere(http.StatusForbidden, isParcelUpload)
	slow := laptop.attach("desktop", onDesk(t, "video", "text")...)
	uploading := make(chan struct{})
	began := sync.OnceFunc(func() { close(uploading) })
	r.Intercept(func(req *http.Request, _ func() int) int {
		if isParcelUpload(req) && strings.Contains(req.URL.Path, slow.ID) {
			began()
			<-t.Context().Done()
			return http.StatusForbidden
		}
		return 0
	})
	laptop.watch(time.Second)
	<-uploading
	small := desktop.attach("laptop", onDesk(t, "notes", "text")...)
	laptop.gets(small)
	testkit.Eventually(t, "its attachment", func() bool { return laptop.read(small.ID).Attachments[0].Local })
}
