package cmd_test

import (
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

func TestAnAgentIsToldWhatIsSealed(t *testing.T) {
	t.Parallel()
	remote := loopback.Local(t)
	desktop, kiosk := join(t, remote, "desktop"), newMachine(t, "kiosk")
	kiosk.env = append(kiosk.env, "SEAL=off")
	kiosk.init(remote)
	laptop := join(t, remote, "laptop")
	sender := laptop.connect(newerProtocol, "--allow-jobs")

	for m, sealed := range map[*machine]bool{desktop: true, kiosk: false} {
		want := func(what string, got bool, warning string) {
			t.Helper()
			if got != sealed || strings.Contains(warning, "not sealed for "+m.name) == sealed {
				t.Errorf("%s to %s has sealed: %t, and the warning %q", what, m.name, got, warning)
			}
		}
		sent := call[fleet.Receipt](sender, "fleet_send_request", requestTo(m.name, "Build", "Build main"))
		want("a request", sent.Sealed, sent.Warning)
		recipient := m.connect(newerProtocol)
		testkit.Equal(t, call[fleet.SyncResult](recipient, "fleet_sync", nil).Status.PendingRequests[0].Sealed, sealed)
		testkit.Equal(t, call[fleet.Reading](recipient, "fleet_read_request", arguments{"name": sent.ID}).Sealed, sealed)

		asked := call[fleet.Receipt](recipient, "fleet_send_request", requestTo("laptop", "Which", "Name the branch"))
		call[fleet.SyncResult](sender, "fleet_sync", nil)
		answer := call[fleet.Receipt](sender, "fleet_reply", arguments{"name": asked.ID, "text": "main"})
		want("an answer", answer.Sealed, answer.Warning)
		job := call[fleet.Job](sender, "fleet_run_action", arguments{"action": "sign", "to": m.name})
		want("a job", *job.Sealed, strings.Join(job.Warnings, " "))
	}
	sends := call[fleet.Status](sender, "fleet_status", nil).OutstandingSends
	testkit.Equal(t, len(sends), 6)
	for _, send := range sends {
		testkit.Equal(t, send.Sealed, send.To == "desktop")
	}

	laptop.env = append(laptop.env, "SEAL=require")
	refusal := laptop.connect(newerProtocol).refusal("fleet_send_request", requestTo("kiosk", "Build", "Build main"))
	if refusal.Code != fault.Refused || !strings.Contains(refusal.Message, "kiosk") {
		t.Errorf("with SEAL=require: %+v", refusal)
	}
}
