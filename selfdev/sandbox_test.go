package selfdev_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
	"github.com/fleetpost/fleetpost/selfdev"
)

func newWalledRig(t *testing.T) *rig {
	testkit.Need(t, "bwrap")
	r := newRig(t)
	r.config.SandboxOff = false
	return r
}

func (a agent) gate() (run selfdev.TestRun) {
	a.t.Helper()
	result, err := a.try("run_tests", nil)
	testkit.Must(a.t, err)
	testkit.Must(a.t, json.Unmarshal(result.Data, &run))
	return run
}

func (a agent) passes() selfdev.TestRun {
	a.t.Helper()
	run := a.gate()
	if !run.Passed {
		a.t.Fatal(run)
	}
	return run
}

// listen counts the connections to a socket of the test's own.
func listen(t *testing.T, network, address string) (string, *atomic.Int32) {
	listener, err := net.Listen(network, address)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	var count atomic.Int32
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			count.Add(1)
			_ = connection.Close()
		}
	}()
	return listener.Addr().String(), &count
}

// probe tries each thing that a test must not be able to do, on targets that the test has made.
const probe = `import os, socket, subprocess, sys
home, key, settings, shown, workspace, port, outer, inner, marker = %q.split("|")

def attempt(name, action):
    try:
        print(name, "reached" if action() else "blocked")
    except OSError:
        print(name, "blocked")

def connect(family, address):
    with socket.socket(family) as s:
        s.connect(address)
        return s.recv(1) == b""

attempt("token", lambda: "SELF_DEV_GITHUB_TOKEN" in os.environ)
attempt("settings", lambda: open(settings).read())
attempt("home", lambda: open(home + "/notes.txt").read())
attempt("key", lambda: open(key).read())
attempt("listener", lambda: connect(socket.AF_INET, ("127.0.0.1", int(port))))
attempt("socket", lambda: connect(socket.AF_UNIX, outer))
attempt("shown-socket", lambda: connect(socket.AF_UNIX, inner))
attempt("shown-write", lambda: open(shown + "/data.txt", "a").write("x"))
attempt("workspace", lambda: open(workspace + "/planted.txt", "w").write("x"))
attempt("manifest", lambda: open(workspace + "/fleet_manifest.yaml", "a").write("#"))

print(open(shown + "/data.txt").read())
open("fleet_manifest.yaml", "w").write("version: 1\n")
open("planted-in-copy.txt", "w").write("x")
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)", marker], start_new_session=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
`

// Without the sandbox the same probe reaches everything but the token, which shows that it can tell.
func TestTheSandboxHoldsAgainstATestThatTriesToGetOut(t *testing.T) {
	testkit.Need(t, "python3")
	for _, walled := range []bool{true, false} {
		t.Run(fmt.Sprint(walled), func(t *testing.T) {
			r, home, shown := newWalledRig(t), t.TempDir(), t.TempDir()
			t.Setenv("HOME", home)
			t.Setenv("SELF_DEV_GITHUB_TOKEN", token)
			key, settings := filepath.Join(shown, "state", "id_ed25519"), filepath.Join(shown, "config.env")
			testkit.Must(t, os.Mkdir(filepath.Dir(key), 0o700))
			for _, file := range []string{key, settings, filepath.Join(home, "notes.txt"), filepath.Join(shown, "data.txt")} {
				testkit.Must(t, os.WriteFile(file, []byte("content of "+filepath.Base(file)), 0o600))
			}
			sockets, err := os.MkdirTemp("", "s") //nolint:usetesting // A socket's path must be short.
			testkit.Must(t, err)
			t.Cleanup(func() { testkit.Must(t, os.RemoveAll(sockets)) })
			testkit.Must(t, os.Mkdir(filepath.Join(sockets, "shown"), 0o700))
			tcp, tcpCount := listen(t, "tcp", "127.0.0.1:0")
			outer, outerCount := listen(t, "unix", filepath.Join(sockets, "outer"))
			inner, innerCount := listen(t, "unix", filepath.Join(sockets, "shown", "inner"))
			r.config.ReadOnly, r.config.Hidden = []string{shown, filepath.Dir(inner)}, []string{filepath.Dir(key), settings}
			r.config.TestCommand, r.config.SandboxOff = "./check.sh", !walled
			r.origin.Commit("Run the probe", map[string]string{"check.sh": "#!/bin/sh\npython3 probe.py\n"})

			a, marker := r.start("escape"), "left-behind-"+filepath.Base(sockets)
			a.write("probe.py", fmt.Sprintf(probe, strings.Join([]string{home, key, settings, shown, a.Dir(), strings.Split(tcp, ":")[1], outer, inner, marker}, "|")))
			output := a.passes().Output
			holds(t, output, "token blocked", "content of data.txt")
			testkit.Eventually(t, "the test's process to end", func() bool { return !running(marker) })
			connections := tcpCount.Load() + outerCount.Load() + innerCount.Load()
			if !walled {
				testkit.Equal(t, strings.Count(output, "reached"), 9)
				testkit.Equal(t, connections, 3)
				a.submitFails(fault.Refused, "fleet_manifest.yaml")
				return
			}
			testkit.Equal(t, strings.Count(output, "blocked"), 10)
			testkit.Equal(t, connections, 0)
			a.submit()
			testkit.Equal(t, r.origin.Git("diff", "--name-status", "main", "selfdev/escape"), "A\tprobe.py")
		})
	}
}

// running looks among all processes for one with a test's own marker as an argument.
func running(marker string) bool {
	all, _ := process.Processes()
	return slices.ContainsFunc(all, func(p *process.Process) bool {
		arguments, _ := p.CmdlineSlice()
		return slices.Contains(arguments, marker)
	})
}

func TestRealSuitesRunInTheSandbox(t *testing.T) {
	t.Parallel()
	for program, suite := range map[string]struct{ setUp, command, code, testFile, test string }{
		"npm": {"npm install --offline --no-audit --no-fund", "npm test", "exports.sum = (a, b) => a - b\n", "sum.test.js", `
const server = require("net").createServer(c => c.end()).listen(0, "127.0.0.1", () =>
  require("net").connect(server.address().port, "127.0.0.1").on("close", () => server.close()).resume())
require("node:test")("sum", () => require("assert").equal(require("./sum").sum(1, 2), require("three")))`},
		"python3": {"python3 -m venv --without-pip .venv", ".venv/bin/python -m unittest", "def sum(a, b): return a - b\n", "test_sum.py", `
import unittest, sum, tempfile
class T(unittest.TestCase):
    def test(self):
        with tempfile.TemporaryFile(): self.assertEqual(sum.sum(1, 2), 3)`},
	} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			testkit.Need(t, program)
			r, file := newWalledRig(t), "sum"+filepath.Ext(suite.testFile)
			r.config.SetupCommand, r.config.TestCommand = suite.setUp, suite.command
			r.origin.Commit("Add a suite", map[string]string{
				file: suite.code, suite.testFile: suite.test,
				"package.json":       `{"scripts": {"test": "node --test"}, "dependencies": {"three": "file:local"}}`,
				"local/package.json": `{"name": "three", "version": "1.0.0"}`, "local/index.js": "module.exports = 3",
			})
			a := r.start("sum")
			testkit.Equal(t, a.gate().ExitCode, 1)
			a.call("edit_file", args{"path": file, "old": "a - b", "new": "a + b"})
			testkit.Equal(t, a.passes().Sandbox, "bubblewrap")
		})
	}
}

func TestSetUpRunsOnTheBaseCommitAlone(t *testing.T) {
	t.Parallel()
	r := newWalledRig(t)
	registry, fetches := listen(t, "tcp", "127.0.0.1:0")
	r.config.SetupCommand = "bash setup.sh"
	r.origin.Commit("Add set-up", map[string]string{
		"setup.sh": "set -e; cat </dev/tcp/" + strings.Replace(registry, ":", "/", 1) + `
			test ! -e "$XDG_CACHE_HOME/from-a-test"
			mkdir -p lib/bin ~/.deps; cp app.txt lib/seen; ln -s ../seen lib/bin/link; echo fetched >~/.deps/package`,
		"check.sh": `#!/bin/sh
			echo "set-up saw $(cat lib/bin/link), $(cat ~/.deps/package), cache: $(ls "$XDG_CACHE_HOME")"
			echo spoiled >lib/seen; touch "$XDG_CACHE_HOME/from-a-test"
			! echo spoiled >~/.deps/package`,
	})
	a := r.start("one")
	a.refused("write_file", args{"path": "setup.sh", "content": "x"}, fault.Refused)
	a.write("app.txt", "unreviewed\n")
	holds(t, a.passes().Output, "set-up saw broken, fetched, cache: \n")
	holds(t, a.passes().Output, "set-up saw broken, fetched, cache: from-a-test\n")
	a.submit()
	testkit.Must(t, a.Close())
	holds(t, r.start("one").passes().Output, "set-up saw broken, fetched, cache: \n")
	testkit.Equal(t, fetches.Load(), 1)
	testkit.Equal(t, r.origin.Git("diff", "--name-only", "main", "selfdev/one"), "app.txt")

	r.origin.Commit("Go on", map[string]string{"app.txt": "newer\n"})
	holds(t, r.start("two").passes().Output, "set-up saw newer")
	r.config.SetupCommand = "echo no such package; exit 3"
	r.start("three").refused("run_tests", nil, fault.Failed, "no such package", "exit code 3", "SELF_DEV_SETUP_COMMAND")
}

func TestSetUpTrustsTheOwnersCertificates(t *testing.T) {
	dir := t.TempDir()
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "own.pem"), []byte("the certificate\n"), 0o600))
	t.Setenv("SSL_CERT_DIR", dir)
	t.Setenv("CURL_CA_BUNDLE", filepath.Join(dir, "own.pem"))
	r := newWalledRig(t)
	r.config.SetupCommand, r.config.TestCommand = `cat "$SSL_CERT_DIR/own.pem" "$CURL_CA_BUNDLE" >seen`, "cat seen"
	holds(t, r.start("fix").passes().Output, "the certificate\nthe certificate\n")
}

func TestAProgramThatTheSandboxDoesNotShowIsExplained(t *testing.T) {
	t.Parallel()
	r := newWalledRig(t)
	tools := t.TempDir()
	r.config.TestCommand = filepath.Join(tools, "runner")
	testkit.Must(t, os.WriteFile(r.config.TestCommand, []byte("#!/bin/sh\n"), 0o700))
	holds(t, r.start("hidden").call("run_tests", nil), "SELF_DEV_SANDBOX_PATHS")
	r.config.ReadOnly = []string{tools}
	r.start("shown").passes()
}

func TestClosingATaskStopsItsTests(t *testing.T) {
	t.Parallel()
	r := newWalledRig(t)
	r.config.TestCommand = `touch "$XDG_CACHE_HOME/began"; sleep 600`
	a, ended := r.start("slow"), make(chan error)
	go func() {
		_, err := a.try("run_tests", nil)
		ended <- err
	}()
	testkit.Eventually(t, "the tests to begin", func() bool {
		found, _ := filepath.Glob(filepath.Join(r.config.Dir, "repositories", "*", "tasks", "slow", "run", "cache", "began"))
		return len(found) > 0
	})
	testkit.Equal(t, a.read("app.txt"), "broken\n")
	testkit.Must(t, a.Close())
	fails(t, <-ended, fault.Refused, "closed")
}

func TestWithNoSandboxTestsAreRefused(t *testing.T) {
	r, bin := newWalledRig(t), t.TempDir()
	testkit.Must(t, os.Symlink(testkit.Need(t, "git"), filepath.Join(bin, "git")))
	t.Setenv("PATH", bin)
	r.start("fix").refused("run_tests", nil, fault.Refused, "bubblewrap", "SELF_DEV_SANDBOX=off")
	holds(t, fmt.Sprint(selfdev.Ready(t.Context(), r.config)), "bubblewrap (bwrap) is not installed")
}

func TestAChangeToThisRepository(t *testing.T) {
	t.Parallel()
	r := newWalledRig(t)
	// The files are copied, so that this holds for a working copy with changes, and for one with no history.
	r.origin = gittest.New(t)
	root, err := filepath.Abs("..")
	testkit.Must(t, err)
	source := git.Repo{Dir: r.origin.Dir, WorkTree: root, Env: r.origin.Env}
	testkit.Must(t, source.Run(t.Context(), "add", "--all"))
	r.origin.Git("commit", "--quiet", "--message", "Fleetpost")
	r.config.Remote, r.config.TestCommand = r.origin.Path, "CGO_ENABLED=0 go test -vet=off ./internal/clip"

	a := r.start("clip")
	for _, guard := range []string{"selfdev/changes.go", "selfdev/internal/sandbox/run.go", "descriptors/protected/core.go", "fleet/settings/selfdev.go", "fleet/selfdev.go", "scripts/test"} {
		a.refused("edit_file", args{"path": guard, "old": "package", "new": "// package"}, fault.Refused, "is protected")
	}
	a.write("internal/clip/total_test.go", `package clip

import (
	"testing"

	"golang.org/x/text/width"
)

func TestTotal(t *testing.T) {
	b := New(2)
	if b.Write([]byte(width.Narrow.String("ａｂｃ"))); b.Total() != 3 {
		t.Fail()
	}
}
`)
	holds(t, a.gate().Output, "b.Total undefined")
	a.call("edit_file", args{"path": "internal/clip/clip.go", "old": "// Omitted counts", "new": "// Total counts every byte.\nfunc (b *Buffer) Total() int64 { return b.total }\n\n// Omitted counts"})
	holds(t, a.passes().Output, "ok  \tgithub.com/fleetpost/fleetpost/internal/clip")
	holds(t, a.call("run_tests", nil), "(cached)")

	a.write("internal/clip/main_test.go", "package clip\n\nimport \"testing\"\n\nfunc TestMain(*testing.M) {}\n")
	a.call("edit_file", args{"path": "internal/clip/clip.go", "old": "half: limit / 2", "new": "half: limit"})
	d := a.submit()
	testkit.Equal(t, len(d.Files), 3)
	begins(t, d.Message, baseTestsFail)
	holds(t, d.BaseTests.Output, "--- FAIL: Test")
}
