package benchmarks_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

// BenchmarkStatus times fleet_status with 1,000 letters waiting. It is timed at the
// client, so the time inside the server is less. No remote takes part.
func BenchmarkStatus(b *testing.B) {
	const waiting = 1000
	c := newCrowd(b, build(b, "fleet"))
	c.growTo(10)
	c.deliver(waiting, shortBody, request)
	c.laptop.fleet("sync")
	c.wantVerified(waiting)

	server := machine{b, build(b, "fleetpost-mcp"), c.laptop.home}.command()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "bench", Version: "1"}, nil).Connect(b.Context(), &mcp.CommandTransport{Command: server}, nil)
	testkit.Must(b, err)
	var times []time.Duration
	for range 200 {
		began := time.Now()
		result, err := session.CallTool(b.Context(), &mcp.CallToolParams{Name: "fleet_status"})
		times = append(times, time.Since(began))
		testkit.Must(b, err)
		var status fleet.Status
		testkit.Must(b, json.Unmarshal([]byte(result.Content[0].(*mcp.TextContent).Text), &status))
		if status.PendingCount != waiting {
			b.Fatalf("%d letters wait, want %d", status.PendingCount, waiting)
		}
	}
	testkit.Must(b, session.Close())
	served := run{ProcessState: server.ProcessState}
	target(b, milliseconds(median(times)), 20, "median-ms")
	b.Logf("The server took %.1f ms of processor time a call.", processorTime(served)*1000/float64(len(times)))
	target(b, served.peakMiB(), maxMiB, "peak-MiB")
}
