package mailbox

import (
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// FuzzInboxName makes sure that no name on the remote leads out of the local inbox, or is too long for it.
func FuzzInboxName(f *testing.F) {
	for _, name := range []string{"note.md", "", ".", "..", "../../keys/id_ed25519", `..\x`, "nul", "a\x00b", "\u202egpj.exe", strings.Repeat("构", 100) + ".md"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		file := describe(strings.ToValidUTF8(name, "%FF"), []byte("A note."), letter.Letter{Form: letter.Unsigned}, time.Time{}).file()
		if base := path.Base(file); path.Dir(file) != "inbox" || !filepath.IsLocal(base) || len(base) > 255 ||
			strings.Contains(base, `\`) || strings.ContainsFunc(base, plaintext.Steers) {
			t.Fatalf("%q is kept as %q", name, file)
		}
	})
}

// FuzzPulseName makes sure that a file is a pulse only of the machine that would write that very name.
func FuzzPulseName(f *testing.F) {
	digest := Digest(nil)
	for _, name := range []string{"laptop", "a.b", "laptop." + digest, "", "a\nb"} {
		for _, end := range []string{digest, digest + "\n", digest[1:], strings.ToUpper(digest), digest + ".partial"} {
			f.Add(name + "." + end)
		}
	}
	f.Fuzz(func(t *testing.T, name string) {
		pulses := readPulses(remote.Listing{Files: []remote.File{{Name: name}}})
		at := strings.LastIndex(name, ".")
		machine, end := name[:max(at, 0)], name[at+1:]
		if machine == "" || strings.Contains(machine, "\n") || len(end) != len(digest) || strings.Trim(end, "0123456789abcdef") != "" {
			if len(pulses) > 0 {
				t.Fatalf("%q is taken for a pulse: %+v", name, pulses)
			}
		} else if len(pulses[machine]) != 1 || pulses[machine][0].Digest != end {
			t.Fatalf("%q is read as %+v", name, pulses)
		}
	})
}
