package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// printed is what print writes to a screen like s.
func printed(t *testing.T, s screen, print func(screen)) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "screen"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	s.file, s.failure = file, new(error)
	print(s)
	data, err := os.ReadFile(file.Name())
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestAGridFitsItsScreen(t *testing.T) {
	rows := [][]cell{
		{{text: "東京"}, {"ok", green}, {text: "日本語のとても長い出力です"}},
		{{text: "a\x1b[2J\nb"}, {"failed", red}, {text: "the disk is full, and has been since noon"}},
		{{text: "42"}},
	}
	for name, test := range map[string]struct {
		screen  screen
		columns string
		want    []string
	}{
		"a pipe": {screen{}, "30", []string{
			"MACHINE  STATE   OUTPUT",
			"東京     ok      日本語のとても長い出力です",
			"a\ufffd[2J b  failed  the disk is full, and has been since noon",
			"42",
		}},
		"a terminal": {screen{terminal: true}, "30", []string{
			"MACHINE  STATE   OUTPUT",
			"東京     ok      日本語のとて…",
			"a\ufffd[2J b  failed  the disk is …",
			"42",
		}},
		"too narrow for every column, in colour": {screen{terminal: true, colour: true}, "16", []string{
			"\x1b[1mMACHINE\x1b[0m  \x1b[1mSTATE\x1b[0m",
			"東京     \x1b[32mok\x1b[0m",
			"a\ufffd[2J b  \x1b[31mfailed\x1b[0m",
			"42",
		}},
		"one column": {screen{terminal: true}, "3", []string{"MA…", "東…", "a\ufffd…", "42"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("COLUMNS", test.columns)
			got := printed(t, test.screen, func(s screen) { s.grid([]string{"MACHINE", "STATE", "OUTPUT"}, rows) })
			if want := strings.Join(test.want, "\n") + "\n"; got != want {
				t.Errorf("got\n%s\nwant\n%s", got, want)
			}
		})
	}
}
