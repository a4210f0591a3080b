package cmd_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

func TestTheOfficialTypeScriptClientUsesEveryTool(t *testing.T) {
	t.Parallel()
	node := testkit.Need(t, "node")
	dir, err := filepath.Abs("testdata/mcp-client")
	testkit.Must(t, err)
	if _, err := os.Stat(filepath.Join(dir, "node_modules")); err != nil {
		t.Skip("needs the client, which .ci/mcp-client installs")
	}
	eachWire(t, func(t *testing.T, w wire) {
		laptop, desktop := pair(t, loopback.Local(t))
		request, note := desktop.send("laptop", "Build", "Build main"), desktop.send("laptop", "Note", "Nothing")
		ctx, cancel := context.WithTimeout(t.Context(), testkit.Timeout)
		defer cancel()
		client := exec.CommandContext(ctx, node, filepath.Join(dir, "client.js"), w.protocol, request.ID, note.ID)
		client.Dir, client.Env = laptop.home, laptop.env
		if w.path != "" {
			server := laptop.listen()
			client.Args, client.Env = append(client.Args, server.url+w.path), append(client.Env, "FLEET_MCP_TOKEN="+server.token)
		}
		if output, err := client.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		if status := desktop.sync().Status; status.PendingCount != 2 {
			t.Errorf("want the client's answer and its request, got %+v", status.PendingRequests)
		}
	})
}
