package cmd_test

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/text/encoding/unicode"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

// TestScripts runs testdata/script. Beyond testscript's own commands, a script has:
//
//	[!] fleet ARGS...       run fleet, which must exit 0, or with ! exactly 1
//	exits CODE PROGRAM ...  run a program, which must exit with that code
//	as MACHINE              go on with $WORK/MACHINE as the home folder
//	join MACHINE...         set machines up in $SHARED, known to each other; go on as the first
//	noschedulers            leave only the programs on the PATH, so that no real timer is touched
//	[!] json PATH [REGEXP]  stdout is one JSON document, with a value at PATH that matches whole
//	keys PATH KEY...        the object at PATH has these keys, and perhaps more
//	capture VAR PATH [RE]   set a variable to the value at PATH, or the part that matches
//	repeat FILE N TEXT      write TEXT to FILE N times over; TEXT has Go's escapes
//	utf16 FILE              save FILE again as UTF-16
//
// A PATH is keys and indexes joined by dots; "." is the document and "#" a length.
func TestScripts(t *testing.T) {
	t.Parallel()
	testkit.Must(t, noteSources())
	testdata, err := filepath.Abs("testdata")
	testkit.Must(t, err)
	// Scripts name real cloud backends, so the way out leads here.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		t.Errorf("a script tried to reach %s", req.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(proxy.Close)
	testscript.Run(t, testscript.Params{
		Dir:                "testdata/script",
		RequireUniqueNames: true,
		Setup: func(env *testscript.Env) error {
			home := filepath.Join(env.WorkDir, "home")
			env.Vars = append(env.Vars, cleanEnv(home)...)
			env.Vars = append(env.Vars, "TESTDATA="+testdata, "HTTP_PROXY="+proxy.URL, "HTTPS_PROXY="+proxy.URL)
			env.Setenv("SHARED", filepath.Join(env.WorkDir, "drive", "agent-coordination"))
			return errors.Join(os.MkdirAll(home, 0o700), os.MkdirAll(filepath.Join(env.WorkDir, "drive"), 0o700))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"fleet": scriptFleet, "json": scriptJSON,
			"exits": plain(2, scriptExits), "as": plain(1, scriptAs), "join": plain(1, scriptJoin),
			"keys": plain(2, scriptKeys), "capture": plain(2, scriptCapture),
			"repeat": plain(3, scriptRepeat), "utf16": plain(1, scriptUTF16),
			"noschedulers": plain(0, func(ts *testscript.TestScript, _ []string) { ts.Setenv("PATH", bin) }),
		},
	})
}

// plain is a command that cannot be negated, and takes at least so many arguments.
func plain(least int, command func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < least {
			ts.Fatalf("this command takes no ! and at least %d arguments", least)
		}
		command(ts, args)
	}
}

func scriptFleet(ts *testscript.TestScript, negated bool, args []string) {
	code := 0
	if negated {
		code = exitError
	}
	expectExit(ts, code, "fleet", args...)
}

func scriptExits(ts *testscript.TestScript, args []string) {
	code, err := strconv.Atoi(args[0])
	ts.Check(err)
	expectExit(ts, code, args[1], args[2:]...)
}

func expectExit(ts *testscript.TestScript, want int, program string, args ...string) {
	got, err := 0, ts.Exec(program, args...)
	if exit, exited := errors.AsType[*exec.ExitError](err); exited {
		got, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if got != want {
		ts.Fatalf("exit code %d, want %d", got, want)
	}
}

func scriptAs(ts *testscript.TestScript, args []string) {
	home := filepath.Join(ts.Getenv("WORK"), args[0])
	ts.Check(os.MkdirAll(home, 0o700))
	ts.Setenv("HOME", home)
	ts.Setenv("USERPROFILE", home)
}

func scriptJoin(ts *testscript.TestScript, names []string) {
	for _, name := range names {
		scriptAs(ts, []string{name})
		ts.Check(seedCapabilities(ts.Getenv("HOME"), name))
		expectExit(ts, 0, "fleet", "init", "--remote", filepath.Dir(ts.Getenv("SHARED")), "--machine", name)
	}
	for _, name := range slices.Backward(names) {
		scriptAs(ts, []string{name})
		expectExit(ts, 0, "fleet", "sync")
	}
}

func scriptJSON(ts *testscript.TestScript, negated bool, args []string) {
	if len(args) != 1 && len(args) != 2 {
		ts.Fatalf("usage: json PATH [REGEXP]")
	}
	value, found := lookUp(ts, args[0])
	if len(args) == 2 {
		if !found {
			ts.Fatalf("there is no %s", args[0])
		}
		var err error
		found, err = regexp.MatchString(`^(?s:`+args[1]+`)$`, asText(ts, value))
		ts.Check(err)
	}
	if found == negated {
		ts.Fatalf("%s is %s", args[0], asText(ts, value))
	}
}

func scriptKeys(ts *testscript.TestScript, args []string) {
	value, _ := lookUp(ts, args[0])
	object, _ := value.(map[string]any)
	for _, key := range args[1:] {
		if _, found := object[key]; !found {
			ts.Fatalf("%s lacks %s: it has %v", args[0], key, slices.Sorted(maps.Keys(object)))
		}
	}
}

func scriptCapture(ts *testscript.TestScript, args []string) {
	value, found := lookUp(ts, args[1])
	if !found {
		ts.Fatalf("there is no %s", args[1])
	}
	text := asText(ts, value)
	if len(args) > 2 {
		part, err := regexp.Compile(args[2])
		ts.Check(err)
		text = part.FindString(text)
	}
	ts.Setenv(args[0], text)
}

func scriptRepeat(ts *testscript.TestScript, args []string) {
	count, err := strconv.Atoi(args[1])
	ts.Check(err)
	text, err := strconv.Unquote(`"` + strings.ReplaceAll(args[2], `"`, `\"`) + `"`)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.Repeat(text, count)), 0o600))
}

func scriptUTF16(ts *testscript.TestScript, args []string) {
	text := strings.TrimPrefix(ts.ReadFile(args[0]), "\ufeff")
	encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(encoded), 0o600))
}

func lookUp(ts *testscript.TestScript, path string) (value any, found bool) {
	if err := json.Unmarshal([]byte(ts.ReadFile("stdout")), &value); err != nil {
		ts.Fatalf("stdout is not one JSON document: %v", err)
	}
	found = true
	for step := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' }) {
		switch parent := value.(type) {
		case map[string]any:
			value, found = parent[step]
			if step == "#" {
				value, found = len(parent), true
			}
		case []any:
			i, err := strconv.Atoi(step)
			switch {
			case step == "#":
				value = len(parent)
			case err == nil && i >= 0 && i < len(parent):
				value = parent[i]
			default:
				return nil, false
			}
		default:
			return nil, false
		}
	}
	return value, found
}

// asText gives a string as it is, and any other value as JSON.
func asText(ts *testscript.TestScript, value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	encoded, err := json.Marshal(value)
	ts.Check(err)
	return string(encoded)
}
