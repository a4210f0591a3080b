package letter_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/fleetpost/fleetpost/internal/machinename"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// FuzzParse reads any file, and also the same text as a machine with a key could sign it.
func FuzzParse(f *testing.F) {
	key := newKey(f)
	plain := header("Pay")
	full := plain
	full.Kind, full.Job = letter.Job, &letter.Order{Kind: "action", Args: letter.Arguments{RawMessage: []byte(`{"action":"sign"}`)}}
	full.Attach([]letter.Attachment{{Name: "setup.exe", Size: 1, SHA256: strings.Repeat("0", 64)}})
	for _, h := range []letter.Header{plain, full} {
		text, _, _ := strings.Cut(string(sign(f, h, "Pay 10 euros.\n", key)), armourTop)
		f.Add(letter.FileName(h), text)
		f.Add("note.md", strings.ReplaceAll(text, "\n", "\r\n"))
		f.Add("note.md", strings.Replace(text, "2026-08-09T14:17:03Z", "2026-08-09T14:17:03+24:00", 1))
	}
	for _, text := range []string{"", "\x00", "\xff\xfe#\x00", "---\nfleetpost: 2\n", "---\nfleetpost: 3\n", "# Hi\n**From:** pi\n**Valid until:** 9999-12-31\n"} {
		f.Add("note.md", text)
	}
	f.Fuzz(func(t *testing.T, name, text string) {
		signature, err := key.Sign(signing.Letters, []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range []string{text, text + string(signature)} {
			got := letter.Parse(name, []byte(file))
			// One header that cannot be stored would stop all of a machine's mail.
			if _, err := json.Marshal(got.Header); err != nil {
				t.Fatalf("%s header %+v: %v", got.Form, got.Header, err)
			}
			if (got.Form == letter.Signed) != (got.Signer != "") {
				t.Fatalf("a %s letter has the signer %q", got.Form, got.Signer)
			}
			if got.Form == letter.Signed && (machinename.Check(got.From) != nil || len(got.To) == 0 || strings.Trim(got.ID, "0123456789abcdef") != "") {
				t.Fatalf("accepted %+v", got.Header)
			}
		}
	})
}

// FuzzSignedLetterArrivesAsSent also cuts the letter short, as an upload under way does.
func FuzzSignedLetterArrivesAsSent(f *testing.F) {
	key := newKey(f)
	f.Add("Pay", "Pay 10 euros.", uint(5))
	f.Add("x\n---\nfrom: boss", string(sign(f, header("Inner"), "Quoted.\n", newKey(f))), uint(700))
	f.Add("latin-\xe9", "---\r\n"+armourTop, uint(300))
	f.Fuzz(func(t *testing.T, topic, body string, cut uint) {
		h := header(plaintext.Cut(plaintext.Line(topic), letter.MaxTopic))
		signed := sign(t, h, body, key)
		if got := letter.Parse("note.md", signed); got.Form != letter.Signed || !reflect.DeepEqual(got.Header, h) {
			t.Fatalf("arrived as %+v:\n%s", got, signed)
		}
		part := signed[:cut%uint(len(signed)-1)]
		if got := letter.Parse(letter.FileName(h), part); got.Form != letter.CutShort && got.Form != letter.Tampered {
			t.Fatalf("a part is %s:\n%s", got.Form, part)
		}
	})
}

// FuzzFileName holds names to what Windows, FAT and a crypt remote take.
func FuzzFileName(f *testing.F) {
	f.Add("laptop", "Sign the installer")
	f.Add("a-b.c", `../..\CON: "x"?`)
	f.Add(strings.Repeat("构", 16), strings.Repeat("e\u0301İ", 100))
	f.Add("pi", "\xff\u202e\x1b[2J")
	f.Fuzz(func(t *testing.T, from, topic string) {
		if machinename.Check(from) != nil {
			return
		}
		h := header(topic)
		h.From = from
		name := letter.FileName(h)
		for _, name := range []string{name, letter.SealedName(h), letter.ResealedName(h, "1a2b3c4d5e6f7a8b")} {
			if !letter.IsNameOf(name, h) || letter.IDInName(name) != h.ID || letter.SenderInName(name, []string{from}) != from {
				t.Fatalf("%q is not recognised as that letter from %s", name, from)
			}
		}
		if name == letter.SealedName(h) {
			t.Fatalf("%q would be taken for the name of a sealed letter", name)
		}
		for name, limit := range map[string]int{name: 128, letter.Variant(name, "1a2b3c4d"): 143} {
			if len(name) > limit || !utf8.ValidString(name) || strings.ContainsAny(name, `/\<>:"|?* `) ||
				strings.ContainsFunc(name, plaintext.Steers) || letter.IsLitter(name) {
				t.Fatalf("%q is no name for a letter", name)
			}
		}
	})
}
