package commands

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

const sample = `version: 1
commands:
  test:
    command: [go, test, -run, $FLEET_ARG_NAME]
    args: {name: {pattern: '\w+'}}
    timeout: 90s
    writes: true
`

func loadSample(t *testing.T, text string) (List, error) {
	path := filepath.Join(t.TempDir(), "commands.yaml")
	testkit.WriteFile(t, path, text)
	return Load(path, []string{"the-machines-own-secret"})
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	want, err := loadSample(t, sample)
	if err != nil || want[0].Timeout != 90*time.Second || !want[0].Writes {
		t.Fatalf("%+v, %v", want, err)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	for _, text := range []string{
		strings.ReplaceAll(sample, "\n", "\r\n"), "\ufeff" + sample, utf16, "# Ours\n---\n" + sample,
		strings.Replace(sample, "commands:", "actions:", 1), strings.Replace(sample, "true", "yes", 1),
	} {
		got, err := loadSample(t, text)
		testkit.Must(t, err)
		testkit.DeepEqual(t, got, want)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"version: 1\n", "", "version: 1"},
		{"commands:", "comands:", "line 2: unknown key comands. "},
		{"writes: true", "schedule: '@daily'", "line 7: unknown key schedule"},
		{"writes: true", "writes: often", "true or false"},
		{"writes: true", "env: {KEY: the-machines-own-secret}", "could read"},
		{"writes: true", "\nactions: {other: {command: [a]}}", "both commands and actions"},
		{"[go, test, -run, $FLEET_ARG_NAME]", "go test", "a command is a list"},
		{"$FLEET_ARG_NAME", "$FLEET_ARG_NAEM", "no such argument"},
		{"$FLEET_ARG_NAME", "^$FLEET_ARG_NAME", "must be a whole word"},
		{"[go,", "[$FLEET_ARG_NAME,", "cannot choose the program"},
		{`'\w+'`, `"\w+"`, "single quotes"},
		{"$FLEET_ARG_NAME", "'{name}'", "write $FLEET_ARG_NAME in place of {name}"},
		{"$FLEET_ARG_NAME", "$NAME", "write $FLEET_ARG_NAME"},
		{"$FLEET_ARG_NAME", "${FLEET_ARG_NAME}", "put single quotes"},
		{"go, test", "go test", "put commas"},
		{"go, test", "go, vet, '&&', go, test", "no shell reads its &&"},
		{`'\w+'`, "‘.+’", "curly quotes"},
		{`{pattern: '\w+'}`, "'.+'", "NAME: {pattern"},
		{"  test:", "  one test:", "a name is letters"},
		{"commands:", strings.Repeat("#", 1<<20) + "\ncommands:", "over 1 MiB"},
	} {
		_, err := loadSample(t, strings.Replace(sample, c.old, c.new, 1))
		if !fault.Is(err, fault.BadSettings) || !strings.Contains(err.Error()+". ", c.want) {
			t.Errorf("with %q: got %v, want %q", c.new, err, c.want)
		}
	}
}

func TestAShellIsGivenTheVariableAndNeverTheValue(t *testing.T) {
	for _, line := range []string{"$FLEET_ARG_NAME", `go test -run "^${FLEET_ARG_NAME}"`} {
		list, err := loadSample(t, strings.Replace(sample, "go, test, -run, $FLEET_ARG_NAME", "/bin/bash, -ec, '"+line+"', name, $FLEET_ARG_NAME", 1))
		testkit.Must(t, err)
		call, err := list[0].Call(map[string]string{"name": "value"})
		testkit.Must(t, err)
		testkit.DeepEqual(t, call, Call{[]string{"/bin/bash", "-ec", line, "name", "value"}, []string{"FLEET_ARG_NAME=value"}})
	}
}
