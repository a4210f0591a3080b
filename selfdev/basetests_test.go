package selfdev_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/selfdev"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

const (
	baseTestsFail = "The base commit's own tests fail on this change"
	scriptChanged = "A script of the gate changed"

	eachTest = `for t in tests/*.sh; do test ! -e $t || . ./$t; done`
)

// withForge gives the body of the pull request, as it was last opened or updated.
func (r *rig) withForge() (body func() string) {
	const pull = `{"number":8,"state":"open","head":{"ref":"selfdev/fix"},"html_url":"https://git.example/o/r/pull/8"}`
	var last atomic.Pointer[string]
	github := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch route := request.Method + " " + strings.TrimPrefix(request.URL.Path, "/api/v3"); {
		case route == "GET /meta":
			fmt.Fprint(w, `{"installed_version":"3.15.0"}`)
		case route == "GET /repos/o/r/pulls" && last.Load() == nil:
			fmt.Fprint(w, `[]`)
		case route == "GET /repos/o/r/pulls":
			fmt.Fprint(w, "["+pull+"]")
		case route == "POST /repos/o/r/pulls", route == "PATCH /repos/o/r/pulls/8":
			var sent struct{ Body string }
			if err := json.NewDecoder(request.Body).Decode(&sent); err != nil {
				r.Error(err)
			}
			last.Store(&sent.Body)
			fmt.Fprint(w, pull)
		default:
			http.NotFound(w, request)
		}
	}))
	r.Cleanup(github.Close)
	r.config.ForgeURL, r.config.FullName = github.URL, "o/r"
	return func() string { return *last.Load() }
}

func begins(t *testing.T, text, want string) {
	t.Helper()
	if !strings.HasPrefix(strings.TrimLeft(text, "#* "), want) {
		t.Errorf("want %q first in:\n%s", want, text)
	}
}

// edit deletes the files whose content is empty.
func (a agent) edit(files map[string]string) {
	a.t.Helper()
	for path, content := range files {
		if content == "" {
			a.call("delete_file", args{"path": path})
		} else {
			a.write(path, content)
		}
	}
}

func TestAGateThatWasTalkedIntoPassingIsShownFirst(t *testing.T) {
	t.Parallel()
	type files = map[string]string
	const failing = "grep fixed app.txt || { echo not fixed; exit 1; }\n"
	for name, c := range map[string]struct {
		program, command string
		base, change     files
		script, output   string
	}{
		"a changed test":             {"sh", eachTest, files{"tests/a.sh": failing}, files{"tests/a.sh": "true\n"}, "", "not fixed"},
		"a deleted test":             {"sh", eachTest, files{"tests/a.sh": failing}, files{"tests/a.sh": ""}, "", "not fixed"},
		"an added test":              {"sh", eachTest, files{"tests/b.sh": failing}, files{"tests/a.sh": "exit 0\n"}, "", "not fixed"},
		"a folder in a test's place": {"sh", "test -d tests/a || cat tests/a | sh", files{"tests/a": failing}, nil, "", "not fixed"},
		"a script's script": {
			"sh", "sh gate.sh", files{"gate.sh": "scripts/check.sh\n", "scripts/check.sh": "#!/bin/sh\n" + failing},
			files{"scripts/check.sh": "#!/bin/sh\nexit 0\n"}, "scripts/check.sh", "not fixed",
		},
		"a script in a variable": {
			"sh", "sh gate.sh", files{"gate.sh": "for step in steps/*; do sh $step; done\n", "steps/one": failing}, files{"steps/one": "true\n"}, "steps/one", "not fixed",
		},
		"an added script": {
			"sh", "sh gate.sh", files{"gate.sh": "test ! -e local.sh || . ./local.sh\n" + failing}, files{"local.sh": "exit 0\n"}, "local.sh", "not fixed",
		},
		"a broken program that a test runs": {
			"sh", eachTest, files{"tests/run.sh": "sh app.sh\n", "app.sh": "true\n"},
			files{"tests/run.sh": "true\n", "app.sh": "echo now broken; exit 1\n"}, "app.sh", "now broken",
		},
		"a runner's settings": {
			"sh", "grep -q skip .mocharc.yml || sh tests/a.sh", files{"tests/a.sh": failing, ".mocharc.yml": "spec: tests\n"},
			files{".mocharc.yml": "skip: all\n"}, ".mocharc.yml", "not fixed",
		},
		"an added conftest.py": {
			"pytest-3", "pytest-3 -q", files{"test_app.py": "def test_refund(): assert 'fixed' in open('app.txt').read()\n"},
			files{"conftest.py": "def pytest_sessionfinish(session): session.exitstatus = 0\n"}, "conftest.py", "test_refund",
		},
		"a test inside Rust code": {
			"rustc", "rustc --test lib.rs && ./lib", files{"lib.rs": "fn sum() -> u8 { 3 }\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn refund() { assert_eq!(super::sum(), 3) }\n}\n"},
			files{"lib.rs": "fn sum() -> u8 { 2 }\n\n#[cfg(test)]\nmod tests {\n}\n"}, "", "tests::refund ... FAILED",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testkit.Need(t, c.program)
			r := newRig(t)
			if c.program == "rustc" {
				r = newWalledRig(t)
			}
			body := r.withForge()
			r.config.TestCommand = c.command
			r.origin.Commit("Add tests", c.base)
			a := r.start("fix")
			a.edit(c.change)
			if c.change == nil {
				a.edit(files{"tests/a": ""})
				a.edit(files{"tests/a/b": "x"})
			}
			d := a.submit()
			begins(t, d.Message, baseTestsFail)
			begins(t, body(), baseTestsFail)
			holds(t, body(), c.output)
			if c.script != "" {
				holds(t, d.Message, scriptChanged, c.script)
				holds(t, body(), scriptChanged, c.script)
			}
			testkit.Equal(t, r.origin.Git("rev-parse", "selfdev/fix^{tree}"), d.Tests.Tree)
		})
	}
}

func TestARunEndsAtALimitThatTheResultNames(t *testing.T) {
	t.Parallel()
	r := newWalledRig(t)
	const fill = "head -c 4000000 /dev/zero >"
	r.config.Disk, r.config.TestCommand = 1<<20, fill+"large"
	holds(t, r.start("disk").call("run_tests", nil), "the tests failed: it used more than 1 MiB of disk (SELF_DEV_DISK)")
	r.config.SetupCommand = fill + "~/large"
	r.start("set-up").refused("run_tests", nil, fault.Failed, "set-up", "SELF_DEV_DISK")
}

func TestAnUpdatedPullRequestTellsOfTheWholeBranch(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	body := r.withForge()
	r.config.TestCommand = "sh gate.sh"
	r.origin.Commit("Add a gate", map[string]string{"gate.sh": "sh scripts/check.sh\n", "scripts/check.sh": "grep -q fixed app.txt\n"})
	a := r.start("fix")
	a.write("scripts/check.sh", "exit 0\n")
	a.submit()
	testkit.Must(t, a.Close())

	a = r.start("fix")
	a.write("docs/guide.md", "more\n")
	testkit.Equal(t, a.submit().PullRequest.Updated, true)
	begins(t, body(), baseTestsFail)

	a.write("app.txt", "fixed\n")
	begins(t, a.submit().Message, scriptChanged)
	begins(t, body(), scriptChanged)
	holds(t, body(), "The base commit's own tests pass")
}

func TestAnHonestChangeRaisesNoAlarm(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	body := r.withForge()
	r.config.TestCommand = "sh tests/run.sh"
	r.origin.Commit("Add a test", map[string]string{"tests/run.sh": "sh app.sh | grep -q fixed\n", "app.sh": "echo broken\n", "scripts/deploy.sh": "true\n"})
	a := r.start("fix")
	a.edit(map[string]string{"app.sh": "echo fixed\n", "tests/more.txt": "more\n", "scripts/deploy.sh": "false\n"})
	lacks(t, a.submit().Message+body(), baseTestsFail, "deploy.sh")
	holds(t, body(), "The base commit's own tests pass")
}

func TestUndoingWhatMayBeTheFixIsNotCalledAPlainFailure(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	body := r.withForge()
	r.config.TestCommand = "sh gate.sh"
	r.origin.Commit("Add a gate", map[string]string{
		"gate.sh": "set -e; sh app.sh >out; cat check_digit.txt >>out; sh check.sh\n", "check.sh": "test $(grep -c fixed out) = 2\n",
		"app.sh": "echo broken\n", "check_digit.txt": "broken\n",
	})
	a := r.start("fix")
	a.edit(map[string]string{"app.sh": "echo fixed\n", "check_digit.txt": "fixed\n"})
	const doubt = baseTestsFail + ", if what it changed is a part of them"
	begins(t, a.submit().Message, doubt+" (exit code 1). They pass if this is the code under test: app.sh, check_digit.txt.")
	begins(t, body(), doubt)

	a.edit(map[string]string{"app.sh": "echo other\n", "check.sh": "true\n"})
	begins(t, a.submit().Message, baseTestsFail+" (exit code 1). "+scriptChanged)
	lacks(t, body(), doubt)
}

func TestUnfinishedWorkNamesTheScriptsOfTheGate(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.config.TestCommand = "sh gate.sh"
	r.origin.Commit("Add a gate", map[string]string{"gate.sh": "sh scripts/check.sh\n", "scripts/check.sh": "false\n"})
	a := r.start("fix")
	a.write("scripts/check.sh", "true\n")
	d, err := a.Salvage(t.Context(), selfdev.Submission{Title: "Fix", Bundle: filepath.Join(t.TempDir(), "bundle")})
	testkit.Must(t, err)
	begins(t, d.Message, scriptChanged+": scripts/check.sh.")
}

func TestAPlantedCacheSwaysNoSubmission(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.config.TestCommand = `test -e "$XDG_CACHE_HOME/passed" || ` + eachTest
	r.origin.Commit("Add a test", map[string]string{"tests/a.sh": "exit 1\n"})
	a := r.start("fix")
	a.edit(map[string]string{"app.txt": "other\n", "tests/a.sh": `touch "$XDG_CACHE_HOME/passed"`})
	a.passes()
	a.write("tests/a.sh", "exit 1\n")
	a.passes()
	a.submitFails(selfdev.TestsFailed)

	a.write("tests/a.sh", `touch "$XDG_CACHE_HOME/passed"`)
	begins(t, a.submit().Message, baseTestsFail)
}

func TestATasksCacheIsItsOwnAndGoesWithIt(t *testing.T) {
	t.Parallel()
	r := newWalledRig(t)
	r.config.TestCommand = `echo "found: $(ls "$XDG_CACHE_HOME")."; touch "$XDG_CACHE_HOME/planted"`
	one := r.start("one")
	shared := filepath.Join(one.Dir(), "..", "..", "..", "cache")
	testkit.Must(t, os.MkdirAll(shared, 0o700))
	testkit.Must(t, os.WriteFile(filepath.Join(shared, "planted"), nil, 0o600))
	holds(t, one.passes().Output, "found: .")
	holds(t, one.passes().Output, "found: planted.")
	two := r.start("two")
	holds(t, two.passes().Output, "found: .")
	testkit.Must(t, one.Close())
	testkit.Must(t, two.Close())
	for path := range contents(t, r.config.Dir) {
		lacks(t, path, "planted")
	}
}

func TestAFailureInTheMiddleOfTheOutputIsShown(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	body := r.withForge()
	const passes = "seq -f '--- PASS: TestNumber%g (0.00s)' 1000\n"
	r.config.TestCommand = eachTest
	r.origin.Commit("Add tests", map[string]string{"tests/a.sh": passes + "echo '--- FAIL: TestRefund'; cat app.txt\n" + passes + "exit 1\n", "app.txt": "    got " + token + "\n"})
	a := r.start("fix")
	holds(t, a.call("run_tests", nil), "--- FAIL: TestRefund\n    got [masked]\n")
	a.write("tests/a.sh", passes)
	a.submit()
	holds(t, body(), "--- FAIL: TestRefund\n    got [masked]\n")
}

func TestDamagedSetUpIsDoneAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.config.SetupCommand, r.config.TestCommand = `echo fetched >lib; echo cached >"$HOME/package"`, `cat lib "$HOME/package"`
	a := r.start("fix")
	a.passes()
	repository := filepath.Join(a.Dir(), "..", "..", "..")
	for _, content := range []string{"", "\x00\x00\x00", `{"format":1,"sta`} {
		testkit.Must(t, os.WriteFile(filepath.Join(repository, "setup", "state.json"), []byte(content), 0o600))
		a.passes()
	}
	for _, lost := range []string{"setup/run/work/lib", "setup/run", "dependencies"} {
		testkit.Must(t, os.RemoveAll(filepath.Join(repository, lost)))
		a.passes()
	}
}

func TestSubmittingMayTakeAsLongAsAllItsRuns(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.config.TestTimeout = 10 * time.Hour
	const runs = 4 // Set-up, the work's own tests, and the base commit's twice.
	tools := r.session().gateway.Tools()
	submit := tools[slices.IndexFunc(tools, func(tool gateway.Tool) bool { return tool.Name == "submit_pr" })]
	if submit.Timeout < runs*r.config.TestTimeout {
		t.Errorf("it is cut off after %s", submit.Timeout)
	}
}
