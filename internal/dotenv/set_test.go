package dotenv

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzQuote(f *testing.F) {
	for _, text := range []string{
		"", "plain", "two  words ", " # x", "$HOME ${X} $(id) `id`", `"`, `'`, `it's "x"`, `\`, `C:\new\`, `\\nas\o'b`, `\'`,
		"~/x", "%X%", "“x”", "a\nOTHER_KEY=\"b\"\n# c\n", "笔记本", "a;b c=d", "!*",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.ContainsAny(text, "\r"+placeholder+string(utf8.RuneError)) {
			t.Skip()
		}
		// The same text also serves as a malformed value, which must not disturb the line before it.
		got := Parse("A=" + quote(text) + "\nB=" + strings.ReplaceAll(text, "A", "C")).Values["A"]
		if got.Problem != nil || got.Text != text {
			t.Errorf("%q came back as %q (%v)", text, got.Text, got.Problem)
		}
	})
}
