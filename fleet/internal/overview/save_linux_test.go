package overview

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func modeOf(t *testing.T, path string) fs.FileMode {
	t.Helper()
	info, err := os.Lstat(path)
	testkit.Must(t, err)
	return info.Mode()
}

func TestSavingReplacesTheFileAndKeepsItsPermissionsAndLinks(t *testing.T) {
	dir := t.TempDir()
	file, link := filepath.Join(dir, "fleet.html"), filepath.Join(dir, "link.html")
	testkit.Must(t, household().build().SavePage(file))
	testkit.Equal(t, modeOf(t, file), 0o600)

	testkit.Must(t, os.Chmod(file, 0o644))
	testkit.Must(t, os.Symlink(file, link))
	testkit.Must(t, os.Link(file, filepath.Join(dir, "old.html")))
	testkit.Must(t, studio().build().SavePage(link))
	testkit.Equal(t, modeOf(t, file), 0o644)
	testkit.Equal(t, modeOf(t, link).Type(), fs.ModeSymlink)
	testkit.Equal(t, strings.Contains(testkit.ReadFile(t, file), "edge-ams"), true)
	testkit.Equal(t, strings.Contains(testkit.ReadFile(t, filepath.Join(dir, "old.html")), "edge-ams"), false)
	files, err := os.ReadDir(dir)
	testkit.Must(t, err)
	testkit.Equal(t, len(files), 3)
}

func TestABadPathIsExplained(t *testing.T) {
	t.Chdir(t.TempDir())
	testkit.Must(t, os.Mkdir("site", 0o700))
	testkit.Must(t, syscall.Mkfifo("pipe", 0o600))
	testkit.WriteFile(t, "notes", "")
	for path, want := range map[string]string{
		"":                       "not a file's name",
		"-":                      "not a file's name",
		"new/":                   "not a file's name",
		"site":                   "site is a folder",
		"pipe":                   "not an ordinary file",
		"missing/fleet.html":     "there is no folder missing",
		"notes/fleet.html":       "there is no folder notes",
		strings.Repeat("n", 300): "file name too long",
	} {
		err := household().build().SavePage(path)
		if !fault.Is(err, fault.BadInput) || !strings.Contains(err.Error(), want) || fault.From(err).Hint == "" {
			t.Errorf("%.20q gave %v, want %q and a hint", path, err, want)
		}
	}
	files, err := os.ReadDir(".")
	testkit.Must(t, err)
	testkit.Equal(t, len(files), 3)
}
