package cmd_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/parcel"
)

// small is the machine with programs that the kernel ends at 256 MiB or 10 s of processor time,
// neither of which a busy machine changes.
func (m *machine) small() *machine {
	limited := *m
	limited.limits = "unset GOGC && ulimit -d 262144 && ulimit -t 10"
	limited.env = append(slices.Clone(m.env), "GOMAXPROCS=2") // Each thread's stack counts.
	return &limited
}

// capped runs a program to its end on the [machine.small] machine.
func (m *machine) capped(stdin io.Reader, program string, args ...string) *run {
	m.t.Helper()
	r := &run{t: m.t, cmd: m.small().command(program, args...)}
	r.cmd.Stdin, r.cmd.Stdout, r.cmd.Stderr = stdin, &r.stdout, &r.stderr
	testkit.Must(m.t, r.cmd.Start())
	return r.wait()
}

// inflate makes a file 64 GiB long, without taking up room.
func inflate(t *testing.T, path string) string {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	testkit.Must(t, err)
	defer file.Close()
	testkit.Must(t, file.Truncate(64<<30))
	return path
}

// endless repeats a byte.
type endless byte

func (e endless) Read(buffer []byte) (int, error) {
	for i := range buffer {
		buffer[i] = byte(e)
	}
	return len(buffer), nil
}

func TestALetterPastItsLimitsIsRefusedCheaply(t *testing.T) {
	t.Parallel()
	laptop, _ := pair(t, loopback.Local(t))
	refused := func(words string, args ...string) {
		t.Helper()
		laptop.capped(endless('x'), "fleet", args...).exits(exitError).says(words)
	}
	request := sendArgs("desktop", "Build", "Build it")
	refused("4 MiB", sendArgs("desktop", "Build", "-")...)
	refused("1000 bytes", sendArgs("desktop", strings.Repeat("x", 100<<10), "Build it")...)
	refused("32 GiB", append(request, "--attach", inflate(t, filepath.Join(t.TempDir(), "disk.img")))...)

	// Each link to the folder counts for all its files.
	folder, links, attach := t.TempDir(), t.TempDir(), []string{}
	for n := range 100_000 / parcel.MaxCount { // The stated limit on files and folders.
		testkit.Must(t, os.WriteFile(filepath.Join(folder, fmt.Sprint(n)), nil, 0o600))
	}
	for n := range parcel.MaxCount + 1 {
		attach = append(attach, "--attach", filepath.Join(links, fmt.Sprint(n)))
		testkit.Must(t, os.Symlink(folder, attach[len(attach)-1]))
	}
	refused("at most 100", slices.Concat(request, attach)...)
	refused("100000 files", slices.Concat(request, attach[2:])...)

	long := strings.Repeat("x", 100<<10)
	refused("124 KiB", "run", "build", "--to", "desktop", "--arg", "a="+long, "--arg", "b="+long)
	if sends := laptop.status().OutstandingSends; len(sends) > 0 {
		t.Errorf("queued all the same: %+v", sends)
	}
}

func TestHugeFilesInTheSharedFolderAreNotFetched(t *testing.T) {
	t.Parallel()
	remote := loopback.Local(t)
	laptop := join(t, remote, "laptop")
	join(t, remote, "desktop")
	join(t, remote, "server")
	testkit.Must(t, os.MkdirAll(inbox(remote, "shell"), 0o700))
	for _, name := range []string{"laptop/inbox/disk.img", "desktop/machine.json", "server/capabilities.md", "shell/inventory.md", mailbox.ProtocolFile} {
		inflate(t, shared(remote, name))
	}
	status := document[fleet.SyncResult](laptop.capped(nil, "fleet", "sync", "--json").exits(exitNews)).Status
	if len(status.PendingRequests) != 1 || !slices.Contains(status.PendingRequests[0].Labels, "oversized") {
		t.Errorf("waiting: %+v", status.PendingRequests)
	}
	for _, name := range []string{"desktop: machine.json", "server: capabilities.md", "shell: inventory.md", mailbox.ProtocolFile} {
		if !strings.Contains(strings.Join(status.Warnings, "\n"), name+" is larger than") {
			t.Errorf("no warning of %s among %q", name, status.Warnings)
		}
	}
}

func TestAHugePageOfOnesOwnIsCut(t *testing.T) {
	t.Parallel()
	laptop := join(t, loopback.Local(t), "laptop")
	inflate(t, laptop.local("self", mailbox.CapabilitiesFile))
	inflate(t, laptop.local("self", mailbox.InventoryFile))
	laptop.capped(nil, "fleet", "sync").exits(0).says("is over 2 MiB")
	laptop.capped(nil, "fleet", "capabilities", "laptop", "--limit", "100").exits(0).says("laptop")
	laptop.capped(nil, "fleet", "capabilities", "--find", "laptop", "--limit", "100").exits(0).says("laptop")
}

func TestHugeSettingsAndManifestsAreRefusedCheaply(t *testing.T) {
	t.Parallel()
	laptop := newMachine(t, "laptop")
	huge := inflate(t, filepath.Join(laptop.home, "fleet_manifest.yaml"))
	laptop.capped(nil, "fleet", "validate").exits(exitError).says("256 KiB")
	laptop.capped(nil, "fleet", "status", "--config", huge).exits(exitError).says("1 MiB")
	laptop.capped(endless('x'), "fleet", "status", "--config", "/dev/stdin").exits(exitError).says("1 MiB")
}

func TestActionsPastTheirLimitsAreRefusedCheaply(t *testing.T) {
	t.Parallel()
	laptop := join(t, loopback.Local(t), "laptop")
	file := filepath.Join(laptop.home, "actions.yaml")
	laptop.env = append(laptop.env, "ACTIONS_FILE="+file)
	const actions = "version: 1\nactions:\n  say: {command: [echo], args: {text: {pattern: '.*'}}}\n"
	testkit.Must(t, os.WriteFile(file, []byte(actions), 0o600))
	laptop.capped(nil, "fleet", "run", "say", "--arg", "text="+strings.Repeat("x", 100<<10)).exits(exitError).says("the argument text")

	inflate(t, file)
	laptop.capped(nil, "fleet", "sync").exits(0).says("over 1 MiB")
}

func TestAnEndlessMCPMessageEndsTheSession(t *testing.T) {
	t.Parallel()
	message := io.MultiReader(strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"`), endless('x'))
	newMachine(t, "laptop").capped(message, "fleetpost-mcp").exits(exitError).says("exceed")
}

func TestAnEndlessHTTPRequestIsRefused(t *testing.T) {
	t.Parallel()
	e := newMachine(t, "laptop").small().listen()
	for _, protocol := range []string{olderProtocol, newerProtocol} {
		// A client may see only the broken pipe, so this writes and reads side by side.
		conn, err := net.Dial("tcp", strings.TrimPrefix(e.url, "http://"))
		testkit.Must(t, err)
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, e.url+"/mcp", endless(' '))
		testkit.Must(t, err)
		request.Header = http.Header{
			"Authorization": {"Bearer " + e.token}, "Mcp-Protocol-Version": {protocol},
			"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		}
		go func() { _ = request.Write(conn) }() // It ends when the server hangs up.
		status, err := bufio.NewReader(conn).ReadString('\n')
		testkit.Must(t, conn.Close())
		if !strings.Contains(status, " 413 ") {
			t.Errorf("%s: the answer is %q, %v", protocol, status, err)
		}
	}
	e.answers(http.StatusOK, http.MethodGet, "/health")
}

func TestSelfDevPastItsLimitsIsRefusedCheaply(t *testing.T) {
	t.Parallel()
	_, checkout := brokenCheckout(t)
	m := newMachine(t, "laptop")
	m.env = append(m.env, "SELF_DEV_TEST_COMMAND=cat /dev/zero")
	a := m.small().connect(newerProtocol, "--tools", "selfdev", "-C", checkout)
	a.try("start_issue", arguments{"issue": "fix"})
	a.wantRefusal(fault.TooLarge, "write_file", arguments{"path": "app.txt", "content": strings.Repeat("x", 5<<20)})
	if text, _ := a.try("run_tests", nil); !strings.Contains(string(text), fmt.Sprintf("printed more than %d bytes", 64<<20)) {
		t.Errorf("endless output gave: %.500q", text[max(len(text)-500, 0):])
	}

	workspaces, _ := filepath.Glob(m.local("selfdev", "repositories", "*", "tasks", "*", "workspace"))
	if len(workspaces) != 1 {
		t.Fatalf("the workspaces are %q", workspaces)
	}
	huge := inflate(t, filepath.Join(workspaces[0], "app.txt"))
	a.wantRefusal(fault.TooLarge, "read_file", arguments{"path": "app.txt"})
	a.wantRefusal(fault.TooLarge, "edit_file", arguments{"path": "app.txt", "old": "broken", "new": "fixed"})
	testkit.Must(t, os.Remove(huge))
}
