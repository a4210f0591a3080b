// Package cmd_test runs the real programs, as a user or an MCP client would.
package cmd_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

const (
	exitError = 1
	exitNews  = 10
)

// bin is the folder that holds the programs. Only TestMain sets it.
var bin string

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) (err error) {
	bin, err = os.MkdirTemp("", "fleetpost-bin")
	if err != nil {
		return err
	}
	err = testkit.Build(".", bin, "./fleet", "./fleetpost-mcp", "../scripts/scripted-agent")
	if err == nil {
		testkit.Shortlist(
			"TestToolsAndCommandsGiveOneDocument",
			"TestMachinesThatNeverRunTogether",
			"TestDeployOnThisMachine",
		)
		m.Run()
	}
	return errors.Join(err, os.RemoveAll(bin))
}

// noteSources makes `go test` notice a change to the programs: its cache knows only what a test opened.
var noteSources = sync.OnceValue(func() error {
	return filepath.WalkDir("..", func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "dist") {
			return fs.SkipDir
		}
		return err
	})
})

// cleanEnv is the whole environment of a machine with that home folder.
func cleanEnv(home string) []string {
	return []string{
		"HOME=" + home, "USERPROFILE=" + home,
		"PATH=" + bin + string(os.PathListSeparator) + os.Getenv("PATH"),
		"SYSTEMROOT=" + os.Getenv("SYSTEMROOT"),
		"TZ=UTC", "AWS_EC2_METADATA_DISABLED=true",
		"GOGC=400", // A short run otherwise spends much of its time collecting what rclone allocates at start-up.
	}
}

// machine is a home folder in which the programs run.
type machine struct {
	t    *testing.T
	name string
	home string
	env  []string
	// bin holds its programs.
	bin string
	// limits is a shell line that runs before each program.
	limits string
}

// newMachine has no settings yet.
func newMachine(t *testing.T, name string) *machine {
	t.Helper()
	testkit.Must(t, noteSources())
	home := t.TempDir()
	return &machine{t: t, name: name, home: home, env: cleanEnv(home), bin: bin}
}

// join gives a machine that has run `fleet init`. It knows those that joined before it.
func join(t *testing.T, remote *loopback.Remote, name string) *machine {
	t.Helper()
	m := newMachine(t, name)
	m.init(remote)
	return m
}

// pair gives two machines that know each other.
func pair(t *testing.T, remote *loopback.Remote) (laptop, desktop *machine) {
	t.Helper()
	laptop, desktop = join(t, remote, "laptop"), join(t, remote, "desktop")
	laptop.sync()
	return laptop, desktop
}

func (m *machine) init(remote *loopback.Remote) {
	m.t.Helper()
	testkit.Must(m.t, seedCapabilities(m.home, m.name))
	m.fleet("init", "--remote", remote.Path, "--machine", m.name).exits(0)
}

// seedCapabilities writes a machine's page before `fleet init` does, which would start
// every compiler and interpreter on the PATH to ask for its version.
func seedCapabilities(home, name string) error {
	dir := filepath.Join(home, ".agent-coordination", "self")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "capabilities.md"), []byte("# "+name+"\n"), 0o600)
}

// local is a path in the machine's local folder.
func (m *machine) local(parts ...string) string {
	return filepath.Join(m.home, ".agent-coordination", filepath.Join(parts...))
}

// command is killed when the test ends, or is stuck.
func (m *machine) command(program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 5*testkit.Timeout) // A server may serve a whole test.
	m.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, filepath.Join(m.bin, program), args...)
	cmd.Dir, cmd.Env = m.home, m.env
	if m.limits != "" {
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", m.limits + ` && exec "$0" "$@"`}, cmd.Args...)
	}
	return cmd
}

// run is one run of `fleet`. Its output may be read once it has been waited for.
type run struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdout, stderr bytes.Buffer
}

// start runs `fleet` in the background.
func (m *machine) start(args ...string) *run {
	m.t.Helper()
	r := &run{t: m.t, cmd: m.command("fleet", args...)}
	r.cmd.Stdout, r.cmd.Stderr = &r.stdout, &r.stderr
	testkit.Must(m.t, r.cmd.Start())
	return r
}

// fleet runs `fleet` to its end, whatever the exit code.
func (m *machine) fleet(args ...string) *run {
	m.t.Helper()
	return m.start(args...).wait()
}

func (r *run) wait() *run {
	r.t.Helper()
	err := r.cmd.Wait()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		testkit.Must(r.t, err)
	}
	return r
}

// exits fails the test unless the run ended with one of the codes.
func (r *run) exits(codes ...int) *run {
	r.t.Helper()
	if !slices.Contains(codes, r.cmd.ProcessState.ExitCode()) {
		r.t.Fatalf("fleet %q: %v, want one of %v\n%s%s", r.cmd.Args[1:], r.cmd.ProcessState, codes, &r.stdout, &r.stderr)
	}
	return r
}

// wasKilled reports whether a run was ended by [os.Process.Kill], which on Windows is an exit code of 1.
func (r *run) wasKilled() bool {
	return !r.cmd.ProcessState.Exited() || runtime.GOOS == "windows" && r.cmd.ProcessState.ExitCode() == 1
}

// says fails the test unless the run printed all of those.
func (r *run) says(wants ...string) {
	r.t.Helper()
	said := r.stdout.String() + r.stderr.String()
	for _, want := range wants {
		if !strings.Contains(said, want) {
			r.t.Fatalf("%q is missing from:\n%s", want, said)
		}
	}
}

// document decodes a run's stdout, which must be one JSON document and nothing else.
func document[T any](r *run) T {
	r.t.Helper()
	return decode[T](r.t, r.stdout.Bytes())
}

func decode[T any](t *testing.T, data []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(data, &value); err != nil {
		t.Fatalf("not one JSON document: %v\n%s", err, data)
	}
	return value
}

// sendArgs is the command line of a complete request.
func sendArgs(to, topic, want string) []string {
	return []string{"send", "--json", "--to", to, "--topic", topic, "--want", want, "--done", "It is done", "--until", "3d"}
}

func (m *machine) send(to, topic, want string) fleet.Receipt {
	m.t.Helper()
	return document[fleet.Receipt](m.fleet(sendArgs(to, topic, want)...).exits(0))
}

func (m *machine) sync() fleet.SyncResult {
	m.t.Helper()
	return document[fleet.SyncResult](m.fleet("sync", "--json").exits(0, exitNews))
}

func (m *machine) status() fleet.Status {
	m.t.Helper()
	return document[fleet.Status](m.fleet("status", "--json").exits(0, exitNews))
}

// The two generations of MCP: with a handshake, and without.
const (
	olderProtocol = "2025-11-25"
	newerProtocol = "2026-07-28"
)

// agent is an MCP client of a machine's fleetpost-mcp.
type agent struct {
	*mcp.ClientSession
	t *testing.T
}

// connect starts fleetpost-mcp over stdio, until the test ends.
func (m *machine) connect(protocol string, args ...string) agent {
	m.t.Helper()
	cmd := m.command("fleetpost-mcp", args...)
	cmd.Stderr = m.t.Output()
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil)
	transport := &mcp.CommandTransport{Command: cmd, TerminateDuration: testkit.Timeout}
	session, err := client.Connect(m.t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: protocol})
	testkit.Must(m.t, err)
	m.t.Cleanup(func() {
		if err := session.Close(); err != nil {
			m.t.Errorf("fleetpost-mcp did not end cleanly with its stdin: %v", err)
		}
	})
	return agent{session, m.t}
}

// arguments are those of a tool, by their names on the wire.
type arguments map[string]any

// try gives a tool's text, and whether it is an error result.
func (a agent) try(tool string, args arguments) (text []byte, failed bool) {
	a.t.Helper()
	result, err := a.CallTool(a.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: args})
	testkit.Must(a.t, err)
	for _, content := range result.Content {
		text = append(text, content.(*mcp.TextContent).Text...)
	}
	return text, result.IsError
}

// call decodes the result of a tool that must succeed.
func call[T any](a agent, tool string, args arguments) T {
	a.t.Helper()
	text, failed := a.try(tool, args)
	if failed {
		a.t.Fatalf("%s %v: %s", tool, args, text)
	}
	return decode[T](a.t, text)
}
