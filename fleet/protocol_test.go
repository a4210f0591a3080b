package fleet_test

import (
	"crypto/ed25519"
	"encoding/hex"
	"encoding/pem"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// specification is docs/protocol.md, from its test vector on.
type specification struct {
	t    *testing.T
	text string
}

func readSpecification(t *testing.T) specification {
	_, text, _ := strings.Cut(testkit.ReadFile(t, "../docs/protocol.md"), "\n## Test vector\n")
	return specification{t, text}
}

func (s specification) find(pattern string, nth int) string {
	s.t.Helper()
	found := regexp.MustCompile(pattern).FindAllStringSubmatch(s.text, -1)
	if len(found) <= nth {
		s.t.Fatalf("docs/protocol.md has too few of %s", pattern)
	}
	return found[nth][1]
}

func (s specification) row(name string) string { return s.find(`\| `+name+" \\| `(.+)`", 0) }

func (s specification) block(language string, nth int) string {
	return s.find("(?s)```"+language+"\n(.+?)```", nth)
}

// key writes the vector's private key to dir/key.
func (s specification) key(dir string) *signing.Key {
	seed, err := hex.DecodeString(s.row("Seed"))
	testkit.Must(s.t, err)
	block, err := ssh.MarshalPrivateKey(ed25519.NewKeyFromSeed(seed), "")
	testkit.Must(s.t, err)
	testkit.WriteFile(s.t, filepath.Join(dir, "key"), string(pem.EncodeToMemory(block)))
	key, err := signing.LoadOrCreate(filepath.Join(dir, "key"))
	testkit.Must(s.t, err)
	return key
}

// builder is a machine that shares its folder with the vector's laptop.
func (s specification) builder() *machine {
	r := localRig(s.t)
	builder := r.join("builder")
	r.put("laptop/capabilities.md", "")
	r.put("laptop/inventory.md", "")
	r.put("laptop/machine.json", s.block("json", 0))
	r.put(s.row("Pulse"), "")
	return builder
}

func TestTheVectorIsWhatWeWrite(t *testing.T) {
	t.Parallel()
	spec := readSpecification(t)
	key, vector := spec.key(t.TempDir()), spec.block("markdown", 0)
	h := letter.Parse("", []byte(vector)).Header
	sealed, err := letter.Sign(h, letter.RequestBody(h, "Build main for Windows.", "The answer gives the smoke test's result.", "In laptop/inbox/."), key)
	testkit.Must(t, err)
	equal(t, "letter", string(sealed), vector)
	equal(t, "name", letter.FileName(h), path.Base(spec.row("Letter")))
	equal(t, "fingerprint", key.Fingerprint(), spec.row("Fingerprint"))
	equal(t, "pulse", ".pulse/laptop."+mailbox.Digest([]byte(spec.block("json", 0))), spec.row("Pulse"))
}

func TestTheVectorArrivesVerified(t *testing.T) {
	t.Parallel()
	spec := readSpecification(t)
	builder := spec.builder()
	builder.rig.put(spec.row("Letter"), spec.block("markdown", 0))
	builder.sync()
	reading := builder.read(path.Base(spec.row("Letter")))
	equal(t, "verified", reading.Verified, true)
	equal(t, "sender", reading.From, "laptop")
}

func TestTheShellRecipesWriteAndCheckALetter(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "ssh-keygen")
	spec, dir, shell := readSpecification(t), t.TempDir(), testkit.Need(t, "sh")
	testkit.WriteFile(t, filepath.Join(dir, "signers"), "laptop "+spec.key(dir).Public()+"\n")
	run := func(recipe int, wantSuccess bool) {
		t.Helper()
		command := exec.CommandContext(t.Context(), shell, "-ec", spec.block("sh", recipe))
		command.Dir = dir
		if out, err := command.CombinedOutput(); (err == nil) != wantSuccess {
			t.Fatalf("recipe %d: %v\n%s", recipe, err, out)
		}
	}
	const write, check = 0, 1
	file := filepath.Join(dir, "letter.md")

	run(write, true)
	builder := spec.builder()
	builder.plant("by-hand.md", testkit.ReadFile(t, file))
	builder.sync()
	holds(t, "labels", builder.read("by-hand.md").Labels, mail.Verified)

	testkit.WriteFile(t, file, spec.block("markdown", 0))
	run(check, true)
	testkit.WriteFile(t, file, strings.Replace(spec.block("markdown", 0), "Windows", "Solaris", 1))
	run(check, false)
}
