package servers_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
	"github.com/fleetpost/fleetpost/selfdev/internal/servers"
)

// TestMain is also the servers: ROLE says how one behaves.
func TestMain(m *testing.M) {
	switch role, other, _ := strings.Cut(os.Getenv("ROLE"), " "); role {
	case "":
		os.Exit(m.Run())
	case "broken":
		fmt.Fprintln(os.Stderr, "cannot log in with", os.Getenv("DB_PASSWORD"))
		os.Exit(3)
	case "silent":
		time.Sleep(time.Hour)
	case "awaiting": // It answers only once the other has started too.
		_ = os.WriteFile(os.Getenv("NAME"), nil, 0o600)
		if !testkit.Poll(func() bool { _, err := os.Stat(other); return err == nil }) {
			os.Exit(1)
		}
	}
	_ = newServer().Run(context.Background(), &mcp.StdioTransport{})
	time.Sleep(time.Hour) // Like many, it does not exit when its input ends.
}

func newServer() *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
	for _, name := range []string{"environment", "pid", "fail", "hang", "crash"} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
			text := strconv.Itoa(os.Getpid())
			switch name {
			case "environment":
				text = strings.Join(os.Environ(), "\n")
			case "fail":
				return nil, nil, errors.New("no such row")
			case "hang":
				time.Sleep(time.Hour)
			case "crash":
				os.Exit(1)
			}
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil, nil
		})
	}
	return server
}

func load(t *testing.T, text string) (servers.File, error) {
	t.Helper()
	self, _ := json.Marshal(os.Args[0])
	path := filepath.Join(t.TempDir(), "servers.json")
	if err := os.WriteFile(path, []byte(strings.ReplaceAll(text, "SELF", string(self))), 0o600); err != nil {
		t.Fatal(err)
	}
	return servers.Load(path)
}

type rig struct {
	*servers.Attached
	*gateway.Gateway
	t *testing.T
}

func attach(t *testing.T, text string, allow ...gateway.Permission) rig {
	t.Helper()
	file, err := load(t, text)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	g := gateway.New(gateway.Options{Allow: allow, AuditFile: filepath.Join(dir, "audit")})
	attached := file.Attach(t.Context(), g, allow, dir)
	t.Cleanup(attached.Close)
	return rig{attached, g, t}
}

// expect calls a tool, which must fail with code, or succeed if that is empty.
func (r rig) expect(code fault.Code, tool, arguments string) string {
	r.t.Helper()
	result, err := r.Call(r.t.Context(), tool, json.RawMessage(arguments))
	if code == "" && err != nil || code != "" && !fault.Is(err, code) {
		r.t.Fatalf("%s gave %q and %v, want the code %q; problems: %q", tool, result.Text, err, code, r.Problems)
	}
	return result.Text
}

func TestEachServerHasItsOwnEnvironmentAndPermissions(t *testing.T) {
	t.Setenv("SELF_DEV_GITHUB_TOKEN", "ambient")
	r := attach(t, `{"servers": {
		"a": {"command": SELF, "env": {"ROLE": "awaiting b", "NAME": "a", "ONLY_A": "1", "API_TOKEN": "hunter2hunter2"},
			"tools": {"environment": {"permissions": ["x"]}, "pid": {}, "fail": {"permissions": ["x", "y"]}, "typo": {"permissions": ["x"]}}},
		"b": {"command": SELF, "env": {"ROLE": "awaiting a", "NAME": "b"}, "tools": {"environment": {"permissions": ["x"], "mutates": false}}},
		"unasked": {"command": "never-started", "tools": {"t": {"permissions": ["y"]}}}}}`, "x")
	var offered []string
	for _, tool := range r.Tools() {
		offered = append(offered, tool.Name)
	}
	if !slices.Equal(offered, []string{"a__environment", "b__environment"}) || len(r.Problems) != 2 {
		t.Errorf("offered %v, with the problems %q", offered, r.Problems)
	}
	a, b := r.expect("", "a__environment", ""), r.expect("", "b__environment", "")
	if !strings.Contains(a, "ONLY_A") || strings.Contains(b, "ONLY_A") || strings.Contains(a+b, "ambient") || strings.Contains(a, "hunter2") {
		t.Errorf("a has\n%s\nand b\n%s", a, b)
	}
	r.expect(gateway.Repeated, "a__environment", "")
	r.expect("", "b__environment", "")
	r.expect(fault.BadInput, "b__environment", `{"extra": 1}`)
	for _, withheld := range []string{"a__pid", "a__fail", "a__hang", "unasked__t"} {
		r.expect(gateway.NotPermitted, withheld, "")
	}
}

func TestOneServerDoesNotTakeTheOthersDown(t *testing.T) {
	const tools = `"tools": {"pid": {"permissions": ["x"], "mutates": false}, "fail": {"permissions": ["x"]},
		"hang": {"permissions": ["x"], "timeout": "0.050s"}, "crash": {"permissions": ["x"]}}`
	r := attach(t, strings.ReplaceAll(`{"servers": {
		"broken": {"command": SELF, "env": {"ROLE": "broken", "DB_PASSWORD": "hunter2hunter2"}, TOOLS},
		"missing": {"command": "no-such-program", TOOLS},
		"silent": {"command": SELF, "env": {"ROLE": "silent"}, "start_timeout": "200ms", TOOLS},
		"frail": {"command": SELF, "env": {"ROLE": "plain"}, TOOLS},
		"good": {"command": SELF, "env": {"ROLE": "plain"}, TOOLS}}}`, "TOOLS", tools), "x")
	for i, want := range []string{"cannot log in with [masked]", "no-such-program", "within 200ms"} {
		if len(r.Problems) != 3 || !strings.Contains(r.Problems[i], want) {
			t.Fatalf("the problems are %q, want %q", r.Problems, want)
		}
	}
	r.expect(fault.Unreachable, "frail__crash", "")
	r.expect(fault.Unreachable, "frail__pid", "")
	r.expect(fault.TimedOut, "good__hang", "")
	r.expect(fault.Failed, "good__fail", "")
	pid, _ := strconv.Atoi(r.expect("", "good__pid", ""))
	r.Close()
	if alive, _ := process.PidExists(int32(pid)); alive {
		t.Errorf("the server %d is still running", pid)
	}
}

func TestServerOverHTTP(t *testing.T) {
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return newServer() }, nil)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer hunter2hunter2" {
			t.Errorf("the headers are %v", r.Header)
		}
		handler.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	r := attach(t, `{"servers": {"ci": {"url": "`+server.URL+`", "headers": {"Authorization": "Bearer hunter2hunter2"},
		"tools": {"pid": {"permissions": ["ci:read"]}}}}}`, "ci:read")
	if got := r.expect("", "ci__pid", ""); got != strconv.Itoa(os.Getpid()) {
		t.Errorf("it answered %q", got)
	}
}

func TestReferenceFileServer(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	file := fmt.Sprintf(`{"servers": {"files": {"command": %q, "args": [%q], "tools": {
		"read_text_file": {"permissions": ["notes:read"]}, "write_file": {"permissions": ["notes:write"]}}}}}`, testkit.Need(t, "mcp-server-filesystem"), dir)
	path := filepath.Join(dir, "note.txt")
	read, write := fmt.Sprintf(`{"path": %q}`, path), fmt.Sprintf(`{"path": %q, "content": "hello"}`, path)

	reader := attach(t, file, "notes:read")
	reader.expect(gateway.NotPermitted, "files__write_file", write)
	reader.expect(fault.Failed, "files__read_text_file", read)

	writer := attach(t, file, "notes:write")
	writer.expect(fault.BadInput, "files__write_file", read)
	writer.expect("", "files__write_file", write)
	writer.expect(gateway.Repeated, "files__write_file", write)
	for range 2 {
		if got := reader.expect("", "files__read_text_file", read); got != "hello" {
			t.Errorf("it read %q", got)
		}
	}
}

func TestFile(t *testing.T) {
	file, err := load(t, "\ufeff"+`{"servers": {"db": {"command": "x", "env": {"DSN": "postgres://me:hunter2hunter2@db/x", "MODE": "fast"},`+"\r\n"+
		`"tools": {"a": {"permissions": ["db:write", "db:read"]}, "b": {"permissions": ["db:read"]}}}}}`+"\r\n")
	if err != nil || !slices.Equal(file.Permissions(), gateway.Permissions{"db:read", "db:write"}) || !slices.Equal(file.Secrets(), []string{"hunter2hunter2"}) {
		t.Errorf("it has %v and %v, and %v", file.Permissions(), file.Secrets(), err)
	}
	file, err = load(t, `{"servers": {"ci": {"url": "http://127.0.0.1", "headers": {"Authorization": " Bearer\u00a0pasted ", "X-Api-Key": "pasted "}}}}`)
	if err != nil || !slices.Equal(file.Secrets(), []string{"pasted", "pasted"}) {
		t.Errorf("with stray spaces its secrets are %q, and %v", file.Secrets(), err)
	}
	for text, want := range map[string]string{
		"":                                       "empty",
		"{\n\"servers\": {},\n}":                 "line 3",
		`{} {}`:                                  "more after",
		`{"mcpServers": {}}`:                     "mcpServers",
		`{"servers": {"a": {}}}`:                 "command or a url",
		`{"servers": {"a__b": {}}}`:              "needs a name",
		`{"servers": {"a": {"url": "ftp://x"}}}`: "not http",
		`{"servers": {"a": {"command": "x", "tools": {"t": {"timeout": 30}}}}}`:          "30s",
		`{"servers": {"a": {"command": "x", "tools": {"t": {"permissions": ["a,b"]}}}}}`: "one word",
		strings.Repeat(" ", 2<<20): "over",
	} {
		if _, err := load(t, text); !fault.Is(err, fault.BadSettings) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q gave %v, want %q", text, err, want)
		}
	}
}
