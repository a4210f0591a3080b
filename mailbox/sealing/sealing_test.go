package sealing_test

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"filippo.io/age"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// chunk is how much age encrypts at a time, and tag what that adds.
const chunk, tag = 64 << 10, 16

func newKey(t *testing.T) *sealing.Key {
	t.Helper()
	key, err := sealing.NewKey()
	testkit.Must(t, err)
	return key
}

func classicKey(t *testing.T) *age.X25519Identity {
	t.Helper()
	key, err := age.GenerateX25519Identity() //nolint:staticcheck // It is the kind that must be refused.
	testkit.Must(t, err)
	return key
}

func seal(t *testing.T, key *sealing.PublicKey, plain []byte) []byte {
	t.Helper()
	reader, err := key.Seal(bytes.NewReader(plain))
	testkit.Must(t, err)
	sealed, err := io.ReadAll(reader)
	testkit.Must(t, err)
	return sealed
}

func TestWhatIsSealedHasThatSizeAndOpens(t *testing.T) {
	key := newKey(t)
	public, err := sealing.ParsePublicKey(key.String())
	testkit.Must(t, err)
	testkit.Equal(t, public.ID(), key.ID())
	for _, size := range []int{0, 1, chunk - 1, chunk, chunk + 1, 2*chunk - 1, 2 * chunk, 2*chunk + 1, 17 * chunk} {
		plain := bytes.Repeat([]byte("text "), size)[:size]
		sealed := seal(t, public, plain)
		if got := sealing.Size(int64(size)); got != int64(len(sealed)) {
			t.Errorf("Size(%d) is %d, and age wrote %d", size, got, len(sealed))
		}
		var opened bytes.Buffer
		testkit.Must(t, key.Open(&opened, bytes.NewReader(sealed)))
		if !bytes.Equal(opened.Bytes(), plain) {
			t.Errorf("%d bytes came back changed", size)
		}
	}
}

func TestWhatWasAlteredDoesNotOpen(t *testing.T) {
	key, plain := newKey(t), make([]byte, 3*chunk)
	sealed := seal(t, key.PublicKey, plain)
	const stored = chunk + tag
	start := len(sealed) - 3*stored
	header, first, second, third := sealed[:start], sealed[start:][:stored], sealed[start+stored:][:stored], sealed[start+2*stored:]
	flipped := func(at int) []byte { return slices.Concat(sealed[:at], []byte{sealed[at] ^ 1}, sealed[at+1:]) }
	for name, file := range map[string][]byte{
		"empty":             nil,
		"for another key":   seal(t, newKey(t).PublicKey, plain),
		"header changed":    flipped(100),
		"nonce changed":     flipped(start - 1),
		"last byte changed": flipped(len(sealed) - 1),
		"only the header":   header,
		"cut after a chunk": slices.Concat(header, first, second),
		"cut in a chunk":    sealed[:len(sealed)-1],
		"reordered":         slices.Concat(header, second, first, third),
		"a byte added":      slices.Concat(sealed, []byte{0}),
	} {
		if err := key.Open(io.Discard, bytes.NewReader(file)); !errors.Is(err, sealing.ErrUnopenable) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAFailureOfTheDiskIsNotTakenForDamage(t *testing.T) {
	key, errDisk := newKey(t), errors.New("the disk failed")
	out, in := io.Pipe()
	out.CloseWithError(errDisk)
	if err := key.Open(in, bytes.NewReader(seal(t, key.PublicKey, []byte("text")))); !errors.Is(err, errDisk) {
		t.Errorf("opening gave %v", err)
	}
	sealed, err := key.Seal(iotest.ErrReader(errDisk))
	testkit.Must(t, err)
	if _, err := io.ReadAll(sealed); !errors.Is(err, errDisk) {
		t.Errorf("sealing gave %v", err)
	}
}

func TestKeyFiles(t *testing.T) {
	key := newKey(t)
	byAgeKeygen := "# created: 2026-08-09T14:17:03Z\n# public key: " + key.String() + "\n" + key.Secret() + "\n"
	for _, file := range []string{key.Secret(), byAgeKeygen, strings.ReplaceAll(byAgeKeygen, "\n", "\r\n"), "\n" + byAgeKeygen + "\n"} {
		got, err := sealing.ParseKey(file)
		testkit.Must(t, err)
		testkit.Equal(t, got.Secret()+got.String(), key.Secret()+key.String())
	}

	start := key.Secret()[:len(key.Secret())-1]
	for name, file := range map[string]string{
		"empty":            "",
		"only comments":    "# created: 2026-08-09T14:17:03Z\n",
		"zeroed":           strings.Repeat("\x00", 100),
		"cut short":        start,
		"a public key":     key.String(),
		"not post-quantum": classicKey(t).String(),
		"two keys":         byAgeKeygen + newKey(t).Secret(),
	} {
		if _, err := sealing.ParseKey(file); err == nil || strings.Contains(err.Error(), start) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestOnlyAPostQuantumPublicKeyIsUsed(t *testing.T) {
	key := newKey(t)
	for _, text := range []string{"", key.String()[:1000], key.String() + "\n", key.Secret(), classicKey(t).Recipient().String()} {
		if _, err := sealing.ParsePublicKey(text); err == nil || len(err.Error()) > 100 {
			t.Errorf("%.30q gave %v", text, err)
		}
	}
}
