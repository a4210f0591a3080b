package fleet_test

import (
	"crypto/ed25519"
	"encoding/hex"
	"encoding/pem"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

func protocolSection(t *testing.T, heading string) testkit.Section {
	t.Helper()
	return testkit.ReadSection(t, "../docs/protocol.md", heading)
}

// specification is the test vector of docs/protocol.md.
type specification struct {
	testkit.Section
	t *testing.T
}

func readSpecification(t *testing.T) specification {
	return specification{protocolSection(t, "Test vector"), t}
}

// key writes the vector's private key to dir/key.
func (s specification) key(dir string) *signing.Key {
	seed, err := hex.DecodeString(s.Row("Seed"))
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
	r.put("laptop/machine.json", s.Block("json", 0))
	r.put(s.Row("Pulse"), "")
	return builder
}

func TestTheVectorIsWhatWeWrite(t *testing.T) {
	t.Parallel()
	spec := readSpecification(t)
	key, vector := spec.key(t.TempDir()), spec.Block("markdown", 0)
	h := letter.Parse("", []byte(vector)).Header
	signed, err := letter.Sign(h, letter.RequestBody(h, "Build main for Windows.", "The answer gives the smoke test's result.", "In laptop/inbox/."), key)
	testkit.Must(t, err)
	equal(t, "letter", string(signed), vector)
	equal(t, "name", letter.FileName(h), path.Base(spec.Row("Letter")))
	equal(t, "fingerprint", key.Fingerprint(), spec.Row("Fingerprint"))
	equal(t, "pulse", ".pulse/laptop."+mailbox.Digest([]byte(spec.Block("json", 0))), spec.Row("Pulse"))
}

func TestTheVectorArrivesVerified(t *testing.T) {
	t.Parallel()
	spec := readSpecification(t)
	builder := spec.builder()
	builder.rig.put(spec.Row("Letter"), spec.Block("markdown", 0))
	builder.sync()
	reading := builder.read(path.Base(spec.Row("Letter")))
	equal(t, "verified", reading.Verified, true)
	equal(t, "sender", reading.From, "laptop")
}

// The files of the vectors for sealing.
const (
	sealedVector = "sealed-letter.txt"
	parcelVector = "sealed-letter-with-parcel.txt"
	partVector   = "1-0001.age"
)

func (s specification) sealingKey() string { return "AGE-SECRET-KEY-PQ-1" + s.Row("Rest of the key") }

func (s specification) file(name string) string {
	return testkit.ReadFile(s.t, "../docs/vectors/"+name)
}

// placeOf is where such a file lies in the shared folder.
func (s specification) placeOf(name string) string {
	return s.Row("[" + name + "](vectors/" + name + ")")
}

func TestTheSealedVectorsOpenToWhatThePageSays(t *testing.T) {
	t.Parallel()
	spec := readSpecification(t)
	key, err := sealing.ParseKey(spec.sealingKey())
	testkit.Must(t, err)
	equal(t, "key id", key.ID(), spec.Row("Key id"))

	first, signed := letter.Parse("", []byte(spec.file(sealedVector))).Open("builder", key)
	equal(t, "first letter", string(signed), spec.Block("markdown", 0))
	equal(t, "its name", letter.SealedName(first.Header), path.Base(spec.placeOf(sealedVector)))

	second, signed := letter.Parse("", []byte(spec.file(parcelVector))).Open("builder", key)
	equal(t, "second letter", mailbox.Digest(signed), spec.Row("Digest of the second letter, once opened"))
	equal(t, "its name", letter.SealedName(second.Header), path.Base(spec.placeOf(parcelVector)))
}

func TestTheSealedVectorsArriveVerified(t *testing.T) {
	t.Parallel()
	spec := readSpecification(t)
	builder := spec.builder()
	testkit.WriteFile(t, builder.local(layout.SealingKey), spec.sealingKey()+"\n")
	for _, name := range []string{sealedVector, parcelVector, partVector} {
		builder.rig.put(spec.placeOf(name), spec.file(name))
	}
	builder.sync()
	for _, name := range []string{sealedVector, parcelVector} {
		reading := builder.read(path.Base(spec.placeOf(name)))
		equal(t, name+" is verified and sealed", reading.Verified && reading.Sealed, true)
	}
	dir := builder.saved(path.Base(spec.placeOf(parcelVector)))
	equal(t, "attachment", testkit.ReadFile(t, filepath.Join(dir, "greeting.txt")), spec.Block("text", 0))
}

// Otherwise this repository could not be attached to a letter, nor its manual be changed by self-dev.
func TestTheVectorsDoNotLookLikeSecrets(t *testing.T) {
	t.Parallel()
	spec, scanner := readSpecification(t), secrets.New(nil)
	for _, name := range []string{"../protocol.md", sealedVector, parcelVector, partVector} {
		if what, found := scanner.Find(spec.file(name)); found {
			t.Errorf("%s holds %s", name, what)
		}
	}
	_, found := scanner.Find(spec.sealingKey())
	equal(t, "the whole key is a secret", found, true)
}

func TestTheShellRecipesWriteAndCheckALetter(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "ssh-keygen")
	spec, dir := readSpecification(t), t.TempDir()
	testkit.WriteFile(t, filepath.Join(dir, "signers"), "laptop "+spec.key(dir).Public()+"\n")
	file, check := filepath.Join(dir, "letter.md"), protocolSection(t, "Check a letter")

	testkit.Must(t, protocolSection(t, "Write a letter").Run(dir))
	builder := spec.builder()
	builder.plant("by-hand.md", testkit.ReadFile(t, file))
	builder.sync()
	holds(t, "labels", builder.read("by-hand.md").Labels, mail.Verified)

	testkit.WriteFile(t, file, spec.Block("markdown", 0))
	testkit.Must(t, check.Run(dir))
	testkit.WriteFile(t, file, strings.Replace(spec.Block("markdown", 0), "Windows", "Solaris", 1))
	equal(t, "an altered letter passes", check.Run(dir) == nil, false)
}
