package fleet_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// cost counts the requests that a new process makes for work, and fails if there are more than limit.
func (m *machine) cost(what string, limit int, work func()) int {
	m.t.Helper()
	m.reopen()
	m.rig.Requests()
	work()
	requests := m.rig.Requests()
	if len(requests) > limit {
		m.t.Fatalf("%s made %d requests, want at most %d:\n%s", what, len(requests), limit, strings.Join(requests, "\n"))
	}
	m.t.Logf("%s: %d requests", what, len(requests))
	return len(requests)
}

// crowd adds machines and desktop's mail straight to the server's disk. Their times are whole
// seconds, so that they look the same through the server and past it.
func (r *rig) crowd(machines, waiting, handled int) {
	r.t.Helper()
	earlier := time.Now().Add(-time.Hour).Truncate(time.Second)
	write := func(name, text string) {
		testkit.WriteFile(r.t, r.onDisk(name), text)
		testkit.Must(r.t, os.Chtimes(r.onDisk(name), earlier, earlier))
	}
	key, err := signing.LoadOrCreate(filepath.Join(r.t.TempDir(), "key"))
	testkit.Must(r.t, err)
	for i := range machines {
		name, digest := fmt.Sprint("machine-", i), mailbox.Digest([]byte("page"))
		descriptor, err := descriptors.Machine{
			Name: name, Key: key.Public(), Published: earlier, CapabilitiesSHA256: digest, InventorySHA256: digest,
		}.Seal(func(message []byte) ([]byte, error) { return key.Sign(signing.Descriptors, message) })
		testkit.Must(r.t, err)
		write(name+"/capabilities.md", "page")
		write(name+"/inventory.md", "page")
		write(name+"/machine.json", string(descriptor))
		write(".pulse/"+name+"."+mailbox.Digest(descriptor), "pulse")
	}
	for i := range waiting {
		write(fmt.Sprintf("desktop/inbox/waiting-%d.md", i), "Text")
	}
	for i := range handled {
		testkit.WriteFile(r.t, r.onDisk(fmt.Sprintf("desktop/inbox/handled/handled-%d.md", i)), "")
	}
}

func TestQuietCycleCostsTheSameInAnyFleet(t *testing.T) {
	overHTTP(t, func(t *testing.T, r *rig) {
		_, desktop := r.pair()
		quiet := func() { equal(t, "log", desktop.sync().Log, "") }
		desktop.sync()
		small := desktop.cost("a quiet cycle of 2 machines", 12, quiet)

		r.crowd(198, 900, 10_000)
		// Catching up past the server spares the test 1,700 paced requests.
		settings := testkit.ReadFile(t, desktop.config)
		desktop.configure("RCLONE_REMOTE='" + r.Dir + "/'")
		desktop.sync()
		testkit.WriteFile(t, desktop.config, settings)
		desktop.reopen()
		status := desktop.sync().Status
		equal(t, "other machines", status.FleetCount, 199)
		equal(t, "waiting", status.PendingCount, 900)

		equal(t, "requests among 200 machines", desktop.cost("a quiet cycle of 200 machines", 12, quiet), small)
		desktop.cost("a send among 200 machines", 6, func() { equal(t, "state", desktop.send("laptop", "Hello").State, mailbox.Pending) })
	})
}

func TestEachLetterCostsOneRequestToReceive(t *testing.T) {
	overHTTP(t, func(t *testing.T, r *rig) {
		const letters = 10
		laptop, desktop := r.pair()
		desktop.sync()
		quiet := desktop.cost("a quiet cycle", 12, func() { desktop.sync() })
		for range letters {
			laptop.cost("a send", 6, func() { laptop.send("desktop", "One of many") })
		}
		desktop.cost("receiving", quiet+letters+2, func() { equal(t, "waiting", desktop.sync().Status.PendingCount, letters) })
		laptop.cost("following up one recipient", quiet+1, func() { laptop.sync() })
	})
}

func TestReadingMakesNoRequest(t *testing.T) {
	overHTTP(t, func(t *testing.T, r *rig) {
		laptop, desktop := r.pair()
		sent := laptop.send("desktop", "Local")
		desktop.sync()
		desktop.cost("reading", 0, func() {
			desktop.status()
			desktop.read(sent.ID)
			_, err := desktop.Capabilities(fleet.CapabilitiesQuery{})
			testkit.Must(t, err)
		})
	})
}
