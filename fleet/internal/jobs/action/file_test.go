package action

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const sample = `version: 1
actions:
  sign:
    description: Sign it
    command: [sign.exe, --fast]
    args: {channel: {pattern: "stable|beta"}}
    timeout: 90s
`

func loadText(t *testing.T, dir, text string) ([]definition, error) {
	t.Helper()
	path := filepath.Join(dir, "actions.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := load(path)
	return f.actions, err
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	dir := t.TempDir()
	want, err := loadText(t, dir, sample)
	if err != nil || want[0].Timeout != 90*time.Second || want[0].Command[1] != "--fast" {
		t.Fatalf("%+v, %v", want, err)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for _, text := range []string{strings.ReplaceAll(sample, "\n", "\r\n"), "\ufeff" + sample, utf16, "# Ours\n---\n" + sample, strings.Replace(sample, "1", `"1"`, 1)} {
		if got, err := loadText(t, dir, text); !reflect.DeepEqual(got, want) {
			t.Errorf("%q: %+v, %v", text, got, err)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"version: 1\n", "", "version: 1"},
		{"timeout", "timeot", "line 7: unknown key timeot"},
		{"[sign.exe, --fast]", "sign.exe --fast", "line 5: a command is a list"},
		{"[sign.exe, --fast]", "[]", "no command"},
		{"90s", "90", "like 90s"},
		{`"stable|beta"`, `"a)|(b"`, "channel"},
		{`"stable|beta"`, `[a-z]`, "put quotes"},
		{`{pattern: "stable|beta"}`, `{}`, "no pattern"},
		{`beta"`, `beta", default: nightly`, "does not match"},
		{"args: {", "args: {CHANNEL: {pattern: x}, ", "variable of its own"},
		{"  sign:", "  sign it:", "cannot be an action's name"},
		{"timeout: 90s", "env: {FLEET_OUT: /}", "cannot set"},
		{"timeout: 90s", "command: [other]", "already defined"},
		{"version: 1", "version:\u00a01", "no-break space"},
		{"version: 1", "```yaml\nversion: 1", "remove the lines"},
		{"actions:", "parallel: 0\nactions:", "from 1 to 64"},
		{"actions:", "parallel: -2\nactions:", "from 1 to 64"},
		{"actions:", "parallel: 65\nactions:", "from 1 to 64"},
		{"actions:", "parallel: 2.5\nactions:", "from 1 to 64"},
		{"actions:", "parallel: true\nactions:", "from 1 to 64"},
		{"actions:", "parallel: [2]\nactions:", "line 2: a single value"},
		{"timeout: 90s", "parallel: 2", `unknown key parallel; it belongs beside "version: 1"`},
		{"timeout: 90s", "idempotent: often", "line 7: true or false"},
		{"timeout: 90s", `schedule: "@daily"`, "each needs a default"},
		{"timeout: 90s", "notify: laptop", "it has no schedule"},
		{"timeout: 90s", "notify: {laptop: true}", "line 7: notify takes machines' names"},
		{"timeout: 90s", "notify: [tag:ops]\n    schedule: 0 2 * * *", `"tag:ops" is not a machine's name`},
	} {
		if _, err := loadText(t, t.TempDir(), strings.Replace(sample, c.old, c.new, 1)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %q: got %v, want %q", c.new, err, c.want)
		}
	}
}
