package cmd_test

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// shared is a path in the shared folder, on the disk behind the remote.
func shared(remote *loopback.Remote, parts ...string) string {
	return filepath.Join(remote.Dir, "agent-coordination", filepath.Join(parts...))
}

func inbox(remote *loopback.Remote, machine string) string { return shared(remote, machine, "inbox") }

// letters gives what the shared folder has for a machine, handled or not, by name. The sealed ones are opened with its key.
func (m *machine) letters(remote *loopback.Remote) map[string]letter.Letter {
	m.t.Helper()
	letters := make(map[string]letter.Letter)
	for _, pattern := range []string{"*.md", "handled/*.md"} {
		paths, err := filepath.Glob(filepath.Join(inbox(remote, m.name), pattern))
		testkit.Must(m.t, err)
		for _, path := range paths {
			data, _ := os.ReadFile(path) // A worker may have moved it since.
			parsed := letter.Parse(filepath.Base(path), data)
			if parsed.NeedsKey() {
				key, err := sealing.ParseKey(testkit.ReadFile(m.t, m.local("keys", "age.key")))
				testkit.Must(m.t, err)
				parsed, _ = parsed.Open(m.name, key)
			}
			letters[filepath.Base(path)] = parsed
		}
	}
	return letters
}

// offline runs work while a local or HTTP remote fails, in a way that nobody retries.
func offline(remote *loopback.Remote, work func()) {
	if filepath.IsAbs(remote.Path) {
		remote.Refuse()
		defer remote.Restore()
	} else {
		remote.Intercept(func(*http.Request, func() int) int { return http.StatusForbidden })
		defer remote.Intercept(nil)
	}
	work()
}

// wantWaiting checks that these letters wait, each once and verified, and no others.
func wantWaiting(t *testing.T, status fleet.Status, ids ...string) {
	t.Helper()
	var waiting []string
	for _, letter := range status.PendingRequests {
		waiting = append(waiting, letter.ID)
		if !letter.Verified {
			t.Fatalf("%s is %s", letter.Name, letter.LabelText())
		}
	}
	slices.Sort(waiting)
	if want := slices.Sorted(slices.Values(ids)); !slices.Equal(waiting, want) {
		t.Fatalf("waiting on %s: %v, want %v", status.Machine, waiting, want)
	}
}

// wantState checks the sender's view of a letter.
func wantState(t *testing.T, status fleet.Status, id string, want mailbox.State) {
	t.Helper()
	sends := slices.DeleteFunc(slices.Clone(status.OutstandingSends), func(s fleet.OutstandingSend) bool { return s.ID != id })
	if len(sends) != 1 || sends[0].State != want {
		t.Fatalf("%s sees %s as %+v, want it %s", status.Machine, id, sends, want)
	}
}

// wantFiles counts a folder's files, leftovers included, but not the marker that keeps an empty one alive.
func wantFiles(t *testing.T, dir string, want int) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if !errors.Is(err, fs.ErrNotExist) {
		testkit.Must(t, err)
	}
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.IsDir() || e.Name() == ".keep" })
	if len(entries) != want {
		t.Fatalf("%s has %d files, want %d: %v", dir, len(entries), want, entries)
	}
}
