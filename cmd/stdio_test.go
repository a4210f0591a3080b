package cmd_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

func TestStdoutCarriesOnlyTheProtocol(t *testing.T) {
	t.Parallel()
	laptop := join(t, loopback.WebDAV(t), "laptop")
	server := laptop.command("fleetpost-mcp")
	server.Env = append(server.Env, "RCLONE_LOG_LEVEL=DEBUG", "RCLONE_DUMP=headers")
	var stderr bytes.Buffer
	server.Stderr = &stderr
	stdin, err := server.StdinPipe()
	testkit.Must(t, err)
	pipe, err := server.StdoutPipe()
	testkit.Must(t, err)
	testkit.Must(t, server.Start())

	stdout := bufio.NewReader(pipe)
	ask := func(id int, method, params string) {
		t.Helper()
		fmt.Fprintf(stdin, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", id, method, params)
		line, err := stdout.ReadBytes('\n')
		testkit.Must(t, err)
		answer := decode[struct {
			ID     int
			Result *struct{ IsError bool }
		}](t, line)
		if answer.ID != id || answer.Result == nil || answer.Result.IsError {
			t.Fatalf("%s was answered with %s", method, line)
		}
	}
	ask(1, "initialize", `{"protocolVersion":"2024-11-05","capabilities":{},"clientInfo":{"name":"test","version":"1"}}`)
	fmt.Fprintln(stdin, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	ask(2, "tools/call", `{"name":"fleet_sync"}`)

	testkit.Must(t, stdin.Close())
	rest, err := io.ReadAll(stdout)
	testkit.Must(t, err)
	testkit.Must(t, server.Wait())
	if len(rest) > 0 || !strings.Contains(stderr.String(), "PROPFIND") {
		t.Errorf("stdout ended with %q, and stderr had\n%s", rest, &stderr)
	}
}

// Left to itself, rclone would take the client's next messages for passwords.
func TestAnEncryptedRcloneConfLeavesStdinAlone(t *testing.T) {
	t.Parallel()
	laptop := newMachine(t, "laptop")
	conf, err := filepath.Abs("testdata/encrypted-rclone.conf")
	testkit.Must(t, err)
	laptop.env = append(laptop.env, "RCLONE_CONFIG="+conf, "RCLONE_REMOTE=box:", "MACHINE_NAME=laptop")
	agent := laptop.connect(olderProtocol)
	for range 2 {
		if refusal := agent.refusal("fleet_sync", nil); refusal.Code != fault.BadSettings || !strings.Contains(refusal.Hint, "RCLONE_CONFIG_PASS") {
			t.Errorf("got %+v", refusal)
		}
	}
}

func TestTheServerFollowsItsSettings(t *testing.T) {
	t.Parallel()
	laptop := newMachine(t, "laptop")
	testkit.Must(t, os.Mkdir(filepath.Join(laptop.home, "work"), 0o700))
	laptop.fleet("init", "--config", "work/fleet.env", "--machine", "laptop").exits(0)
	// A client starts its servers with no shell, so the ~ arrives as it is.
	for _, args := range [][]string{{"--config", "~/work/fleet.env"}, {"-C", "work", "--config", "fleet.env"}} {
		if status := call[fleet.Status](laptop.connect(newerProtocol, args...), "fleet_status", nil); status.Machine != "laptop" {
			t.Errorf("%q gave %+v", args, status)
		}
	}
}

func TestTheServerSeesAChangeToRclonesSettings(t *testing.T) {
	t.Parallel()
	laptop, drive := newMachine(t, "laptop"), loopback.Local(t)
	laptop.init(drive)
	laptop.set("RCLONE_REMOTE", "box:")
	laptop.set("RCLONE_CONFIG_BOX_TYPE", "alias")
	laptop.set("RCLONE_CONFIG_BOX_REMOTE", t.TempDir())
	agent := laptop.connect(newerProtocol)
	agent.wantRefusal(fault.NoFolder, "fleet_sync", nil)
	laptop.set("RCLONE_CONFIG_BOX_REMOTE", drive.Dir)
	call[fleet.SyncResult](agent, "fleet_sync", nil)
}
