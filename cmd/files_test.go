package cmd_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

func TestAnAgentReachesOnlyTheFilesItWasGiven(t *testing.T) {
	t.Parallel()
	remote := loopback.Local(t)
	desktop, server, laptop := join(t, remote, "desktop"), join(t, remote, "server"), join(t, remote, "laptop")
	testkit.Must(t, os.WriteFile(filepath.Join(laptop.home, "notes.txt"), []byte("text"), 0o600))
	attaching := func(path string) arguments {
		args := requestTo("desktop, server", "Notes", "Read them")
		args["attach"] = []string{path}
		return args
	}
	refuses := func(a agent, tool string, args arguments, why string) {
		t.Helper()
		if got := a.refusal(tool, args); got.Code != fault.Refused || !strings.Contains(got.Message+got.Hint, why) {
			t.Errorf("%s %v: %+v", tool, args, got)
		}
	}

	plain, sender := laptop.connect(newerProtocol), laptop.connect(newerProtocol, "--files", "~")
	refuses(plain, "fleet_send_request", attaching("notes.txt"), "--files")
	if plain.tools()["fleet_save"] != nil {
		t.Error("fleet_save is offered without --files")
	}
	refuses(sender, "fleet_send_request", attaching(desktop.home), "outside")
	refuses(sender, "fleet_send_request", attaching(".fleetpost/config.env"), "own key, mail and settings")
	refuses(sender, "fleet_send_request", attaching(laptop.local("keys")), "own key, mail and settings")
	sent := call[fleet.Receipt](sender, "fleet_send_request", attaching("notes.txt"))

	for _, m := range []*machine{desktop, server} {
		exchange := filepath.Join(m.home, "exchange")
		testkit.Must(t, os.Mkdir(exchange, 0o700))
		recipient := m.connect(newerProtocol, "--files", exchange)
		wantWaiting(t, call[fleet.SyncResult](recipient, "fleet_sync", nil).Status, sent.ID)
		refuses(recipient, "fleet_save", arguments{"name": sent.ID, "dir": ".."}, "outside")
		call[struct{}](recipient, "fleet_save", arguments{"name": sent.ID, "dir": "in"})
		if text, err := os.ReadFile(filepath.Join(exchange, "in", "notes.txt")); string(text) != "text" {
			t.Errorf("%s saved %q: %v", m.name, text, err)
		}
	}
}

func TestAnAgentFindsAMachineByWhatItCanDo(t *testing.T) {
	t.Parallel()
	remote := loopback.Local(t)
	desktop := join(t, remote, "desktop")
	testkit.Must(t, os.WriteFile(desktop.local("self", "capabilities.md"), []byte("Has a plotter.\n"), 0o600))
	desktop.sync()
	found := call[fleet.Capabilities](join(t, remote, "laptop").connect(newerProtocol), "fleet_capabilities", arguments{"find": "plotters"}).Machines
	if len(found) != 1 || found[0].Machine != "desktop" || found[0].LastCycle == nil {
		t.Errorf("found %+v", found)
	}
}
