package cmd_test

import (
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

func TestAPersonAsksAndAnAgentAnswers(t *testing.T) {
	t.Parallel()
	loopback.Each(t, func(t *testing.T, remote *loopback.Remote) {
		laptop, desktop := pair(t, remote)
		request := laptop.send("desktop", "Build", "Build main")

		agent := desktop.connect(newerProtocol)
		if !call[fleet.SyncResult](agent, "fleet_sync", nil).SomethingNew {
			t.Fatal("the request did not arrive")
		}
		answer := call[fleet.Receipt](agent, "fleet_reply", arguments{"name": request.ID, "text": "Built it"})

		laptop.fleet("sync").exits(exitNews)
		got := document[fleet.Reading](laptop.fleet("read", "--json", answer.ID).exits(0))
		if !got.Verified || !strings.Contains(got.Body, "Built it") {
			t.Errorf("the answer is %+v", got)
		}
	})
}
