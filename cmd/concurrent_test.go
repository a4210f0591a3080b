package cmd_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
)

// Not parallel: fifty programs would starve the tests that hold a promised timeout.
func TestFiftySendsAtOnceAllArrive(t *testing.T) {
	for kind, start := range map[string]func(testing.TB) *loopback.Remote{"local": loopback.Local, "webdav": loopback.WebDAV} {
		t.Run(kind, func(t *testing.T) {
			remote := start(t)
			desktop, laptop := join(t, remote, "desktop"), join(t, remote, "laptop")
			var sends []*run
			for i := range 50 {
				sends = append(sends, laptop.start(sendArgs("desktop", "Build", fmt.Sprint("Build number ", i))...))
			}
			var ids []string
			for _, send := range sends {
				ids = append(ids, document[fleet.Receipt](send.wait().exits(0)).ID)
			}
			if status := laptop.sync().Status; status.OutstandingCount != 50 || status.QueuedCount != 0 {
				t.Errorf("the sender knows of %d letters, %d of them queued", status.OutstandingCount, status.QueuedCount)
			}
			wantWaiting(t, desktop.sync().Status, ids...)
			wantFiles(t, inbox(remote, "desktop"), 50)
		})
	}
}

func TestTwoSyncsAtOnce(t *testing.T) {
	t.Parallel()
	remote := loopback.WebDAV(t)
	laptop, desktop := pair(t, remote)
	incoming := desktop.send("laptop", "Incoming", "Read this")
	open := laptop.send("desktop", "Open", "Read this")
	var queued fleet.Receipt
	offline(remote, func() { queued = laptop.send("desktop", "Queued", "Read this") })

	// The first cycle is held at its download, until the second has been started.
	reached, release := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() { close(reached); <-release })
	remote.Requests()
	remote.Intercept(func(req *http.Request, _ func() int) int {
		if strings.HasSuffix(req.URL.Path, incoming.Filename) {
			hold()
		}
		return 0
	})
	first := laptop.start("sync")
	testkit.Receive(t, reached)
	second := laptop.start("sync")
	laptop.fleet("status").exits(0) // Reading waits for no cycle.
	close(release)
	first.wait().exits(exitNews)
	second.wait().exits(0)

	uploads := slices.DeleteFunc(remote.Requests(), func(r string) bool { return !strings.HasPrefix(r, "PUT ") || !strings.Contains(r, "/inbox/") })
	if len(uploads) != 1 {
		t.Errorf("one letter was queued, and the uploads were %q", uploads)
	}
	status := laptop.status()
	wantWaiting(t, status, incoming.ID)
	wantState(t, status, open.ID, mailbox.Pending)
	wantState(t, status, queued.ID, mailbox.Pending)
	wantWaiting(t, desktop.sync().Status, open.ID, queued.ID)
}
