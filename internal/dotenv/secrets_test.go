package dotenv

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/fleetpost/fleetpost/internal/fault"
)

func read(t *testing.T, content string) (map[string]string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "secrets.env")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return ReadSecrets(path)
}

func TestValuesAreMeantAsWrittenHoweverTheFileWasSaved(t *testing.T) {
	const file = `# A comment

DOLLARS=pa$SW0rd${HOME}
export  SPACED = two words  # and a comment
HASH=a#b
LEADING=#c
EMPTY=
COMMENTED= # nothing
SINGLE='it has "quotes", \n and # too' # a comment
DOUBLE="line\nquote\" C:\Users \\ \$5"
KEY="first
second"
PATHS=C:\new\it's
URL=postgres://u:p@h/db?a=b
TWICE=1
TWICE=é`
	want := map[string]string{
		"DOLLARS": "pa$SW0rd${HOME}", "SPACED": "two words", "HASH": "a#b", "LEADING": "#c", "EMPTY": "", "COMMENTED": "",
		"SINGLE": `it has "quotes", \n and # too`, "DOUBLE": "line\nquote\" C:\\Users \\ $5", "KEY": "first\nsecond",
		"PATHS": `C:\new\it's`, "URL": "postgres://u:p@h/db?a=b", "TWICE": "é",
	}
	windows := strings.ReplaceAll(file, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for name, content := range map[string]string{"clean": file + "\n", "CRLF": windows, "BOM": "\ufeff" + file, "UTF-16": wide} {
		if got, err := read(t, content); err != nil || !maps.Equal(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestErrorsNameTheCauseAndNoValue(t *testing.T) {
	for content, says := range map[string]string{
		"A=1\nB='hunter2\n":                     "line 2",
		"A=1\n\nhunter2\n":                      "line 3",
		"A: hunter2":                            "line 1",
		`A="hunter2" too`:                       "line 1",
		"A=hunter2\xe9":                         "not UTF-8",
		"A\x00=\x00hunter2":                     "not UTF-8",
		"A=" + strings.Repeat("hunter2", 1<<18): "over 1 MiB",
	} {
		if _, err := read(t, content); !fault.Is(err, fault.BadSettings) || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.30q: got %v, want %s", content, err, says)
		}
	}
	if _, err := ReadSecrets(t.TempDir()); !fault.Is(err, fault.BadSettings) {
		t.Errorf("a folder: got %v", err)
	}
}

func TestABadLineLeavesTheOtherValues(t *testing.T) {
	got, err := read(t, "# caf\xe9\nA=1\nA='open\nB=\"x\n# kept\nINNER_KEY=y\"\nC=a;b c=d \\$\\\\n\nnot one\n")
	want := map[string]string{"A": "1", "B": "x\n# kept\nINNER_KEY=y", "C": `a;b c=d \$\\n`}
	if !maps.Equal(got, want) || err == nil || !strings.Contains(err.Error(), "line 3") {
		t.Errorf("got %q, %v", got, err)
	}
}
