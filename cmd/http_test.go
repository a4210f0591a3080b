package cmd_test

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

// endpoint is a running `fleetpost-mcp --transport http`. As a RoundTripper it adds the token.
type endpoint struct {
	t          *testing.T
	url, token string
}

// listen serves on a free port until the test ends, and finds the token where the server says it is.
func (m *machine) listen(args ...string) endpoint {
	m.t.Helper()
	cmd := m.command("fleetpost-mcp", append(args, "--transport", "http", "--listen", "127.0.0.1:0")...)
	stderr, err := cmd.StderrPipe()
	testkit.Must(m.t, err)
	testkit.Must(m.t, cmd.Start())
	m.t.Cleanup(func() {
		if cmd.Process.Signal(os.Interrupt) != nil { // Windows has no such signal.
			testkit.Must(m.t, cmd.Process.Kill())
		}
		if err := cmd.Wait(); err != nil && runtime.GOOS != "windows" {
			m.t.Errorf("the server did not end cleanly: %v", err)
		}
	})
	line, _ := bufio.NewReader(stderr).ReadString('\n')
	said := regexp.MustCompile(`^Serving (\S+)/mcp\. The bearer token is in (.*)\.\n`).FindStringSubmatch(line)
	if said == nil {
		m.t.Fatalf("the server said %q", line)
	}
	token, _ := os.ReadFile(said[2])
	return endpoint{m.t, said[1], strings.TrimSpace(string(token))}
}

func (e endpoint) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+e.token)
	return http.DefaultTransport.RoundTrip(req)
}

// answers checks the status of a request that would open a session. Headers are names and values in turn.
func (e endpoint) answers(want int, method, path string, headers ...string) {
	e.t.Helper()
	var body io.Reader
	if method == http.MethodPost {
		body = strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-03-26","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`)
	}
	req, err := http.NewRequestWithContext(e.t.Context(), method, e.url+path, body)
	testkit.Must(e.t, err)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := http.DefaultClient.Do(req)
	testkit.Must(e.t, err)
	defer resp.Body.Close()
	if resp.StatusCode != want {
		e.t.Errorf("%s %s with %q: %s, want %d", method, path, headers, resp.Status, want)
	}
}

// wire is one way for a client to reach the server.
type wire struct{ path, protocol string }

func eachWire(t *testing.T, test func(*testing.T, wire)) {
	for name, w := range map[string]wire{
		"stdio-older": {"", olderProtocol}, "stdio-newer": {"", newerProtocol},
		"http-older": {"/mcp", olderProtocol}, "http-newer": {"/mcp", newerProtocol}, "sse": {"/sse", olderProtocol},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, w)
		})
	}
}

// dial starts a server on the machine and connects to it. Over stdio the endpoint is empty.
func (w wire) dial(m *machine, options *mcp.ClientOptions) (agent, endpoint) {
	m.t.Helper()
	var e endpoint
	var transport mcp.Transport
	switch w.path {
	case "":
		transport = &mcp.CommandTransport{Command: m.command("fleetpost-mcp")}
	case "/sse":
		e = m.listen()
		transport = &mcp.SSEClientTransport{Endpoint: e.url + w.path, HTTPClient: &http.Client{Transport: e}}
	default:
		e = m.listen()
		transport = &mcp.StreamableClientTransport{Endpoint: e.url + w.path, HTTPClient: &http.Client{Transport: e}}
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, options)
	session, err := client.Connect(m.t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: w.protocol})
	testkit.Must(m.t, err)
	m.t.Cleanup(func() { _ = session.Close() }) // The test's context has already cut its streams.
	if got := session.InitializeResult().ProtocolVersion; got != w.protocol {
		m.t.Fatalf("the server speaks %s, want %s", got, w.protocol)
	}
	return agent{session, m.t}, e
}

func TestHTTPNeedsTheTokenAndItsOwnOrigin(t *testing.T) {
	t.Parallel()
	e := newMachine(t, "laptop").listen()
	bearer := "Bearer " + e.token
	for path, method := range map[string]string{"/mcp": http.MethodPost, "/sse": http.MethodGet} {
		e.answers(http.StatusOK, method, path, "Authorization", bearer)
		e.answers(http.StatusOK, method, path, "Authorization", bearer, "Origin", e.url)
		for _, wrong := range []string{"", "Bearer ", bearer + "x", bearer[:len(bearer)-1], e.token} {
			e.answers(http.StatusUnauthorized, method, path, "Authorization", wrong)
		}
		for _, origin := range []string{"https://page.example", "http://127.0.0.1:1", "null"} {
			e.answers(http.StatusForbidden, method, path, "Authorization", bearer, "Origin", origin)
		}
		// A page whose own name has been pointed at loopback.
		e.answers(http.StatusForbidden, method, path, "Authorization", bearer, "Origin", "http://page.example", "Host", "page.example")
	}
	e.answers(http.StatusUnauthorized, http.MethodPost, "/mcp", "Mcp-Protocol-Version", newerProtocol)
	e.answers(http.StatusUnauthorized, http.MethodPost, "/sse?sessionid=1")
	e.answers(http.StatusOK, http.MethodGet, "/health")
	e.answers(http.StatusForbidden, http.MethodGet, "/health", "Origin", "https://page.example")
}

func TestTheHTTPTokenIsKeptOrChosen(t *testing.T) {
	t.Parallel()
	laptop := newMachine(t, "laptop")
	first, file := laptop.listen(), filepath.Join(laptop.home, ".fleetpost", "mcp-token")
	info, err := os.Stat(file)
	testkit.Must(t, err)
	if again := laptop.listen(); len(first.token) < 26 || again.token != first.token || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the token was %q and then %q, with mode %s", first.token, again.token, info.Mode())
	}

	testkit.Must(t, os.WriteFile(file, []byte("\ufeffsaved-by-an-editor\r\n"), 0o600))
	laptop.listen().answers(http.StatusOK, http.MethodPost, "/mcp", "Authorization", "Bearer saved-by-an-editor")

	laptop.env = append(laptop.env, "FLEET_MCP_TOKEN=from-the-environment")
	chosen := laptop.listen()
	chosen.answers(http.StatusOK, http.MethodPost, "/mcp", "Authorization", "Bearer from-the-environment")
	chosen.answers(http.StatusUnauthorized, http.MethodPost, "/mcp", "Authorization", "Bearer saved-by-an-editor")
}

func TestHTTPRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	laptop := newMachine(t, "laptop")
	taken := strings.TrimPrefix(laptop.listen().url, "http://")
	for _, bad := range []struct{ args, token, want string }{
		{"--transport http --listen " + taken, "", "Choose another address"},
		{"--transport http --listen 127.0.0.1", "", "127.0.0.1:8765"},
		{"--transport http --listen 127.0.0.1:0", "two words", "one word"},
		{"--transport sse", "", "stdio or http"},
	} {
		cmd := laptop.command("fleetpost-mcp", strings.Fields(bad.args)...)
		cmd.Env = append(cmd.Env, "FLEET_MCP_TOKEN="+bad.token)
		if output, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(output), bad.want) {
			t.Errorf("%s: %v, %s", bad.args, err, output)
		}
	}
}

func TestTheLongestLetterGoesOverEveryWire(t *testing.T) {
	t.Parallel()
	laptop, desktop := pair(t, loopback.Local(t))
	var ids []string
	for _, w := range []wire{{"/mcp", olderProtocol}, {"/mcp", newerProtocol}, {"/sse", olderProtocol}} {
		agent, _ := w.dial(laptop, nil)
		// JSON doubles it, which takes it past what the SDK accepts by itself.
		ids = append(ids, call[fleet.Receipt](agent, "fleet_send_request", requestTo("desktop", "Long", strings.Repeat(`"`, 4<<20-1000))).ID)
	}
	wantWaiting(t, desktop.sync().Status, ids...)
}
