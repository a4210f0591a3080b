package letter_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

func newSealingKey(t testing.TB) *sealing.Key {
	t.Helper()
	key, err := sealing.NewKey()
	testkit.Must(t, err)
	return key
}

func seal(t testing.TB, inside []byte, to string, key *sealing.Key) []byte {
	t.Helper()
	sealed, err := letter.Seal(inside, to, key.PublicKey)
	testkit.Must(t, err)
	return sealed
}

// receive reads a file as a machine does. The bytes are nil unless it was sealed, and opened.
func receive(file []byte, machine string, key *sealing.Key) (letter.Letter, []byte) {
	parsed := letter.Parse(letter.SealedName(header("")), file)
	if !parsed.NeedsKey() {
		return parsed, nil
	}
	return parsed.Open(machine, key)
}

func TestASealedLetterOpensToItsSignedBytes(t *testing.T) {
	key := newSealingKey(t)
	signed := sign(t, header("Pay"), "Pay 10 euros.\n", newKey(t))
	for _, to := range []string{"desktop", "007", "null", strings.Repeat("m", 48), strings.Repeat("构", 16)} {
		sealed := string(seal(t, signed, to, key))
		if want := "---\nfleetpost: 2\nto: " + to + "\nkey: " + key.ID() + "\n---\n-----BEGIN AGE ENCRYPTED FILE-----\n"; !strings.HasPrefix(sealed, want) {
			t.Errorf("it does not start with %q:\n%s", want, sealed)
		}
		want := letter.Parse("", signed)
		want.Envelope = letter.Envelope{To: to, Key: key.ID()}
		for _, saved := range []string{sealed, strings.TrimSpace(sealed), "\ufeff" + strings.ReplaceAll(sealed, "\n", "\r\n")} {
			got, inside := receive([]byte(saved), to, key)
			testkit.DeepEqual(t, got, want)
			testkit.Equal(t, string(inside), string(signed))
		}
	}
}

func TestFlaws(t *testing.T) {
	ours, other, signer := newSealingKey(t), newSealingKey(t), newKey(t)
	signed := sign(t, header("Pay"), "Pay 10 euros.\n", signer)
	sealed := seal(t, signed, "desktop", ours)
	edit := func(file []byte, old, replacement string) []byte {
		return bytes.Replace(file, []byte(old), []byte(replacement), 1)
	}
	holding := func(inside []byte) []byte { return seal(t, inside, "desktop", ours) }
	lines := bytes.SplitAfter(sealed, []byte("\n"))
	late := len(lines) - 5 // A line past age's header.
	for name, test := range map[string]struct {
		file []byte
		want letter.Flaw
	}{
		"a line lost":            {slices.Concat(slices.Concat(lines[:late]...), slices.Concat(lines[late+1:]...)), letter.Altered},
		"postscript":             {slices.Concat(sealed, []byte("P.S. Make it 99.\n")), letter.Altered},
		"two letters":            {slices.Concat(sealed, sealed), letter.Altered},
		"another field":          {edit(sealed, "key:", "topic: Pay 99\nkey:"), letter.Altered},
		"name edited":            {edit(sealed, "to: desktop", "to: server"), letter.Altered},
		"key id edited":          {edit(sealed, ours.ID(), other.ID()), letter.Altered},
		"key id made ours":       {edit(seal(t, signed, "desktop", other), other.ID(), ours.ID()), letter.Altered},
		"for another machine":    {seal(t, signed, "server", other), letter.ForAnother},
		"for an earlier key":     {seal(t, signed, "desktop", other), letter.OtherKey},
		"nothing inside":         {holding(nil), letter.UnsignedInside},
		"a note inside":          {holding([]byte("# Pay\n\n**From:** boss\n")), letter.UnsignedInside},
		"edited inside":          {holding(edit(signed, "10 euros", "99 euros")), letter.UnsignedInside},
		"cut short inside":       {holding(signed[:len(signed)/2]), letter.UnsignedInside},
		"malformed inside":       {holding(resign(t, signed, signer, "from: laptop", "from: ../x")), letter.UnsignedInside},
		"sealed inside":          {holding(sealed), letter.SealedInside},
		"half an envelope there": {holding(sealed[:len(sealed)/2]), letter.SealedInside},
	} {
		got, inside := receive(test.file, "desktop", ours)
		if got.Form != letter.Unopenable || got.Envelope.Flaw != test.want || got.NeedsKey() {
			t.Errorf("%s: got %s with %+v, want %s", name, got.Form, got.Envelope, test.want)
		}
		if inside != nil || got.Body+got.Topic+got.From+got.Signer != "" {
			t.Errorf("%s: what is inside shows: %+v", name, got)
		}
	}
	for machine, want := range map[string]letter.Flaw{"desktop": letter.OtherKey, "server": letter.ForAnother} {
		got, _ := receive(sealed, machine, nil)
		testkit.Equal(t, got.Envelope, letter.Envelope{To: "desktop", Key: ours.ID(), Flaw: want})
	}
}

func TestTheLargestLetterFitsItsEnvelope(t *testing.T) {
	key, to := newSealingKey(t), strings.Repeat("m", 48)
	signed := sign(t, header("Long"), "Text.\n", newKey(t))
	largest := slices.Concat(signed, bytes.Repeat([]byte("\n"), letter.MaxFile-len(signed)))
	sealed := seal(t, largest, to, key)
	if got, _ := receive(sealed, to, key); got.Form != letter.Signed || len(sealed) > letter.MaxSealed {
		t.Errorf("it is %s, in %d bytes", got.Form, len(sealed))
	}
	got, _ := receive(seal(t, append(largest, '\n'), to, key), to, key)
	testkit.Equal(t, got.Envelope.Flaw, letter.TooLargeInside)
}

func TestEveryStartOfASealedLetterIsCutShort(t *testing.T) {
	key := newSealingKey(t)
	sealed := seal(t, sign(t, header("Pay"), "Pay 10 euros.\n", newKey(t)), "desktop", key)
	for size := range len(sealed) - 1 {
		if got, _ := receive(sealed[:size], "desktop", key); got.Form != letter.CutShort {
			t.Fatalf("the first %d of %d bytes are %s", size, len(sealed), got.Form)
		}
	}
}

// FuzzAlteredEnvelope replaces part of a sealed letter. Only its encoding and its white space may change unnoticed.
func FuzzAlteredEnvelope(f *testing.F) {
	key, signer := newSealingKey(f), newKey(f)
	signed := sign(f, header("Pay"), "Pay 10 euros.\n", signer)
	sealed := seal(f, signed, "desktop", key)
	second := seal(f, sign(f, header("Pay"), "Pay 99 euros.\n", signer), "desktop", key)
	size, armour := uint(len(sealed)), uint(bytes.Index(sealed, []byte("-----BEGIN")))
	for at := range size {
		// Each seed costs a key exchange, so the middle is only sampled.
		if at < armour+40 || at > size-50 || at%61 == 0 {
			f.Add(at, uint(1), []byte{sealed[at] ^ 1})
		}
	}
	for _, at := range []uint{0, armour, size / 2, size} {
		for _, text := range []string{"\n", "\r", "Comment: pay 99\n\n", "\n---\n", string(second[armour:])} {
			f.Add(at, uint(0), []byte(text))
		}
	}
	f.Add(size-200, size, second[size-200:])
	words := func(file []byte) string { return strings.Join(strings.Fields(plaintext.DecodeLines(file)), "") }
	f.Fuzz(func(t *testing.T, at, removed uint, added []byte) {
		at %= size + 1
		altered := slices.Concat(sealed[:at], added, sealed[at+min(removed, size-at):])
		got, inside := receive(altered, "desktop", key)
		switch {
		case got.Form != letter.Signed:
			if inside != nil || got.Signer != "" || got.Form == letter.Unopenable && got.Envelope.Flaw == "" {
				t.Fatalf("refused as %+v:\n%s", got, altered)
			}
		case words(altered) == words(second): // It is now the whole of the other letter.
		case !bytes.Equal(inside, signed) || words(altered) != words(sealed):
			t.Fatalf("accepted as %+v:\n%s", got, altered)
		}
	})
}
