package fleet_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// withSealOff gives SEAL=off to the machines that join from now on.
func (r *rig) withSealOff() *rig {
	r.sealOff = true
	return r
}

// suite runs a test on rigs of its choice, as [conforms] does.
type suite func(*testing.T, func(*testing.T, *rig))

func onLocalRig(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	t.Parallel()
	test(t, localRig(t))
}

func onEachRemote(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	t.Parallel()
	loopback.Each(t, func(t *testing.T, on *loopback.Remote) { test(t, newRig(t, on)) })
}

// inBothForms runs test with sealed mail in one suite, and with plain mail in another.
func inBothForms(t *testing.T, sealed, plain suite, test func(*testing.T, *rig)) {
	t.Helper()
	t.Parallel()
	t.Run("sealed", func(t *testing.T) { sealed(t, test) })
	t.Run("plain", func(t *testing.T) { plain(t, func(t *testing.T, r *rig) { test(t, r.withSealOff()) }) })
}

// signedIn gives the signed letter in a sealed file, which a machine of this rig must be able to open.
// Any other file it gives as it is.
func (r *rig) signedIn(file string) string {
	r.t.Helper()
	parsed := letter.Parse("", []byte(file))
	if !parsed.NeedsKey() {
		return file
	}
	r.mu.Lock()
	machines := slices.Clone(r.machines)
	r.mu.Unlock()
	for _, m := range machines {
		text, _ := os.ReadFile(m.local("keys/age.key")) // Not every machine has one.
		key, err := sealing.ParseKey(string(text))
		if err != nil {
			continue
		}
		if _, signed := parsed.Open(m.name, key); signed != nil {
			return string(signed)
		}
	}
	r.t.Fatalf("no machine can open the letter for %s", parsed.Envelope.To)
	return ""
}

// letterAt reads a letter in the shared folder as its recipient would.
func (r *rig) letterAt(name string) letter.Letter {
	r.t.Helper()
	return letter.Parse(name, []byte(r.signedIn(r.get(name))))
}

// nowhere checks every file of the shared folder for a text, and also what is sealed in it.
func (r *rig) nowhere(text string) {
	r.t.Helper()
	check := func(path, content string) {
		if strings.Contains(content, text) {
			r.t.Errorf("%s holds %q", path, text)
		}
	}
	var parts []string
	parcelKeys := make(map[string]string)
	testkit.Must(r.t, filepath.WalkDir(r.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file := testkit.ReadFile(r.t, path)
		signed := r.signedIn(file)
		check(path, file+signed)
		if h := letter.Parse("", []byte(signed)).Header; h.ParcelKey != "" {
			parcelKeys[r.onDisk(h.ParcelFolder())] = h.ParcelKey
		}
		if filepath.Ext(path) == ".age" {
			parts = append(parts, path)
		}
		return nil
	}))
	for _, path := range parts {
		key, err := sealing.ParseKey(parcelKeys[filepath.Dir(path)])
		testkit.Must(r.t, err)
		var content strings.Builder
		testkit.Must(r.t, key.Open(&content, strings.NewReader(testkit.ReadFile(r.t, path))))
		check(path, content.String())
	}
}
