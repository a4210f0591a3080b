package letter_test

import (
	"bytes"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

const armourTop = "-----BEGIN SSH SIGNATURE-----\n"

func newKey(t testing.TB) *signing.Key {
	t.Helper()
	key, err := signing.LoadOrCreate(filepath.Join(t.TempDir(), "key"))
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func header(topic string) letter.Header {
	created := time.Date(2026, 8, 9, 14, 17, 3, 0, time.UTC)
	return letter.Header{
		ID: "0123456789012345", Thread: "1234567890e12345", Kind: letter.Request, From: "laptop", To: []string{"desktop", "007", "null"},
		Created: created, Expires: created.Add(time.Hour), Topic: topic,
	}
}

func sign(t testing.TB, h letter.Header, body string, key *signing.Key) []byte {
	t.Helper()
	signed, err := letter.Sign(h, body, key)
	if err != nil {
		t.Fatal(err)
	}
	return signed
}

// resign changes a letter as its sender could.
func resign(t testing.TB, signed []byte, key *signing.Key, old, replacement string) []byte {
	t.Helper()
	text, _, _ := strings.Cut(string(signed), armourTop)
	message := []byte(strings.Replace(text, old, replacement, 1))
	signature, err := key.Sign(signing.Letters, message)
	if err != nil {
		t.Fatal(err)
	}
	return append(message, signature...)
}

func TestRoundTrip(t *testing.T) {
	key := newKey(t)
	quoted := string(sign(t, header("Inner"), "Inner body.\n", newKey(t)))
	for _, topic := range []string{"Plain", "", "no", "a: b # c", "x\n---\nfrom: boss\n", "构建 🎉", "latin-\xe9", strings.Repeat("long ", 200)} {
		for _, body := range []string{"\n", "Text.\n", "---\nfrom: boss\n---\n", "It said:\n" + quoted} {
			got := letter.Parse("any.md", sign(t, header(topic), body, key))
			want := letter.Letter{Header: header(topic), Form: letter.Signed, Signer: key.Fingerprint(), Body: body}
			if !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, want %+v", got, want)
			}
		}
	}
}

func TestSignRefusesWhatCouldNotBeRead(t *testing.T) {
	key := newKey(t)
	escaping := header("Escape")
	escaping.To = []string{"../desktop"}
	if _, err := letter.Sign(escaping, "Text.", key); !fault.Is(err, fault.BadInput) {
		t.Errorf("a bad recipient gave %v", err)
	}
	if _, err := letter.Sign(header("Long"), strings.Repeat("x", letter.MaxBody+1), key); !fault.Is(err, fault.TooLarge) {
		t.Errorf("a long body gave %v", err)
	}
}

func TestForms(t *testing.T) {
	key := newKey(t)
	signed := sign(t, header("Pay"), "Pay 10 euros.\n", key)
	edit := func(old, replacement string) []byte {
		return bytes.Replace(signed, []byte(old), []byte(replacement), 1)
	}
	for name, test := range map[string]struct {
		data []byte
		want letter.Form
	}{
		"last newline lost":       {bytes.TrimSpace(signed), letter.Signed},
		"unknown field":           {resign(t, signed, key, "kind:", "colour: {a: [b]}\nkind:"), letter.Signed},
		"edited body":             {edit("10 euros", "99 euros"), letter.Tampered},
		"edited sender":           {edit("from: laptop", "from: boss"), letter.Tampered},
		"postscript":              {append(bytes.Clone(signed), "P.S. Make it 99.\n"...), letter.Tampered},
		"header in the signature": {edit(armourTop, armourTop+"PS: Make it 99.\n\n"), letter.Tampered},
		"text in the signature":   {edit(armourTop, armourTop+"Make it 99.\n-----BEGIN SSH SIGNATURE----- \n"), letter.Tampered},
		"saved with CRLF":         {bytes.ReplaceAll(signed, []byte("\n"), []byte("\r\n")), letter.Tampered},
		"saved with a BOM":        {append([]byte("\ufeff"), signed...), letter.Tampered},
		"two senders":             {resign(t, signed, key, "kind:", "from: boss\nkind:"), letter.Malformed},
		"alias":                   {resign(t, signed, key, "kind:", "a: &a x\nb: *a\nkind:"), letter.Malformed},
		"sender that is a path":   {resign(t, signed, key, "from: laptop", "from: ../x"), letter.Malformed},
		"next format":             {edit("fleetpost: 1", "fleetpost: 3"), letter.NewerFormat},
		"later format":            {edit("fleetpost: 1", "fleetpost: 12"), letter.NewerFormat},
		"other front matter":      {[]byte("---\ntitle: Note\n---\nText."), letter.Unsigned},
		"Latin-1":                 {[]byte("Caf\xe9 at noon"), letter.Unsigned},
		"blank":                   {[]byte("\xef\xbb\xbf \r\n"), letter.Empty},
		"image":                   {[]byte("\x89PNG\r\n\x1a\n\x00"), letter.Binary},
	} {
		got := letter.Parse("note.md", test.data)
		if got.Form != test.want || (got.Signer != "") != (test.want == letter.Signed) {
			t.Errorf("%s: got %s signed by %q, want %s", name, got.Form, got.Signer, test.want)
		}
	}
}

func TestEveryStartOfALetterIsCutShort(t *testing.T) {
	key, h := newKey(t), header("Forwarded")
	quoted := sign(t, header("Inner"), "Inner body.\n", key)
	signed := sign(t, h, string(quoted)+"What do you make of that?\n", key)
	for size := range len(signed) - 1 {
		// Cut just after the quoted signature, it looks like a whole letter with the wrong one.
		ambiguous := bytes.HasSuffix(bytes.TrimSpace(signed[:size]), bytes.TrimSpace(quoted))
		if form := letter.Parse(letter.FileName(h), signed[:size]).Form; form != letter.CutShort && (!ambiguous || form != letter.Tampered) {
			t.Fatalf("the first %d of %d bytes are %s", size, len(signed), form)
		}
	}
}

// The YAML decoder words an error for each pair of equal keys, which for a long file is gigabytes.
func TestRepeatedKeysTakeLittleMemory(t *testing.T) {
	const lines = 500
	for _, text := range []string{strings.Repeat("a:\n", lines), "to:\n" + strings.Repeat("  a:\n", lines)} {
		data := []byte("---\nfleetpost: 1\n" + text + "---\n")
		if allocations := testing.AllocsPerRun(1, func() { letter.Parse("note.md", data) }); allocations > 50*lines {
			t.Errorf("%d lines took %.0f allocations", lines, allocations)
		}
	}
}

// FuzzAlteredLetter replaces part of a signed letter. Only white space in its signature may change unnoticed.
func FuzzAlteredLetter(f *testing.F) {
	signed := sign(f, header("Pay"), "Pay 10 euros.\n", newKey(f))
	original := letter.Parse("note.md", signed)
	for at := range uint(len(signed)) {
		f.Add(at, uint(1), []byte{signed[at] ^ 1})
	}
	signature := uint(bytes.Index(signed, []byte(armourTop)) + len(armourTop))
	for _, at := range []uint{0, signature, uint(len(signed))} {
		for _, text := range []string{"\n", "Comment: pay 99\n\n", "\n---\n", armourTop, string(signed)} {
			f.Add(at, uint(0), []byte(text))
		}
	}
	f.Fuzz(func(t *testing.T, at, removed uint, added []byte) {
		at %= uint(len(signed)) + 1
		altered := bytes.Join([][]byte{signed[:at], signed[at+min(removed, uint(len(signed))-at):]}, added)
		got := letter.Parse("note.md", altered)
		if got.Form != letter.Signed {
			return
		}
		if !reflect.DeepEqual(got, original) || !bytes.Equal(bytes.Join(bytes.Fields(altered), nil), bytes.Join(bytes.Fields(signed), nil)) {
			t.Fatalf("accepted as %+v:\n%s", got, altered)
		}
	})
}

func TestClaimsOfUnsignedMail(t *testing.T) {
	const text = "# Need data\n\n**From:** gpu-box\n**Valid until:** 2026-08-09T14:17:03Z\n\n## What I want\n\nFrom: boss\n"
	want := letter.Header{Kind: letter.Request, From: "gpu-box", Topic: "Need data", Expires: header("").Created}
	utf16 := "\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00") + "\x00"
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"), utf16} {
		if got := letter.Parse("note.md", []byte(saved)); !reflect.DeepEqual(got.Header, want) || got.Body != text {
			t.Errorf("%q gave %+v", saved, got)
		}
	}
	const spaced = "#_Need data\n\n**From_:**_gpu-box\n**Valid_until_:**_2026-08-09T14:17:03Z\n\n##_What I want\n\nFrom: boss\n"
	latin1 := strings.NewReplacer("From:", "From\xa0:", "Valid until:", "Valid\xa0until\xa0:").Replace(text)
	for _, saved := range []string{strings.ReplaceAll(spaced, "_", "\u00a0"), strings.ReplaceAll(spaced, "_", "\u202f"), latin1} {
		if got := letter.Parse("note.md", []byte(saved)); !reflect.DeepEqual(got.Header, want) {
			t.Errorf("%q gave %+v", saved, got)
		}
	}
	for _, until := range []string{"Friday", "03/04/2020", "2020-01-01 to 2999-01-01", "2020-13-45"} {
		if got := letter.Parse("note.md", []byte("**Valid until:** "+until)); !got.Expires.IsZero() {
			t.Errorf("%q expires at %s", until, got.Expires)
		}
	}
}

func TestFileNames(t *testing.T) {
	for topic, slug := range map[string]string{
		"Sign the Installer!": "sign-the-installer", "C++ build": "c-build", `-a: [b]/../c\d?`: "a-b-c-d",
		"Cafe\u0301": "café", "हिन्दी 构建": "हिन्दी-构建", "🎉 ❤️": "letter",
	} {
		if got, want := letter.FileName(header(topic)), "2026-08-09-from-laptop-"+slug+"-0123456789012345.md"; got != want {
			t.Errorf("%q gave %q, want %q", topic, got, want)
		}
	}
	for sender := 1; sender <= 48; sender++ {
		h := header(strings.Repeat("构建", 100))
		h.From = strings.Repeat("m", sender)
		name := letter.FileName(h)
		if marked := letter.Variant(name, "1a2b3c4d"); len(marked) >= 140 || !utf8.ValidString(marked) || !letter.HasOurName(name) || letter.IsLitter(name) {
			t.Errorf("bad name %q", marked)
		}
	}
}
