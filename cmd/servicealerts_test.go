package cmd_test

import (
	"os"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

// signalSays expects no signal for "".
func (m *machine) signalSays(want string) {
	m.t.Helper()
	text, _ := os.ReadFile(m.local("SIGNAL.md"))
	if !strings.Contains(string(text), want) || want == "" && len(text) > 0 {
		m.t.Fatalf("the signal of %s says %q, want %q", m.name, text, want)
	}
}

func TestAnOldSecretThatComesBackRaisesTheSignal(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t))
	s.edge.job(0, "deploy", "--ref", "main")
	testkit.Eventually(t, "the release to be proven", func() bool { return s.edge.releases() == "1 proven*" })
	s.edge.put("secrets.env", "TOKEN=the-value-that-replaces-it\n")
	s.edge.fleet("services").exits(0).says("TOKEN is not the one", "fleet service restart web")
	s.edge.work()
	s.edge.signalSays("")

	s.edge.job(0, "deploy", "--ref", "main")
	s.edge.fleet("rollback").exits(0).says("old value of TOKEN", "fleet service restart web")
	s.edge.signalSays("old value of TOKEN")
	s.edge.fleet("status").exits(exitNews).says("old value of TOKEN")
	s.edge.fleet("doctor").says("old value of TOKEN")

	s.edge.job(0, "service", "restart", "web")
	s.edge.signalSays("")
	s.edge.fleet("status").exits(0)
}

func TestAServiceWhoseRecordsAreLostRaisesTheSignalOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t), "WATCHER_FOLLOW", "true")
	s.edge.shutDown()
	testkit.Must(t, os.Remove(s.edge.local("watcher", "services", "web", "state.json")))
	s.edge.work()
	s.serves("one")

	s.edge.shutDown()
	testkit.Must(t, os.Remove(s.edge.local("watcher", "services", "web", "state.json")))
	testkit.Must(t, os.RemoveAll(s.edge.local("watcher", "copies")))
	s.edge.fleet("sync", "--wait").exits(exitNews).says("web: it is down")
	s.edge.signalSays("fleet deploy --only web --ref")
	testkit.Must(t, os.Remove(s.edge.local("SIGNAL.md")))
	s.edge.fleet("sync", "--wait").exits(0)
	s.edge.signalSays("")
	s.edge.fleet("services").says("down", "fleet deploy --only web --ref")

	s.edge.job(0, "deploy", "--only", "web", "--ref", "main")
	s.serves("one")
	s.edge.fleet("status").exits(0)
}

func TestAKilledKeeperComesBackAndSaysSo(t *testing.T) {
	t.Parallel()
	s := newSite(t, loopback.Local(t), "WATCHER_FOLLOW", "true", "WATCHER_NOTIFY", "laptop")
	testkit.Eventually(t, "the release to be proven", func() bool { return s.edge.releases() == "1 proven*" })
	for _, keeper := range s.edge.children("__keeper") {
		testkit.Must(t, keeper.Kill())
	}
	// No cycle runs on edge.
	testkit.Eventually(t, "the laptop to hear", func() bool { return s.laptop.sync().Status.PendingCount > 0 })
	s.serves("one")
	s.edge.fleet("status").says("its keeper was killed")
	s.laptop.signalSays("its keeper was killed")
}
