package roster_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/remote"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

func sampleToken() roster.Token {
	return roster.Token{
		Seed: signing.Seed([]byte(mailbox.Digest(nil))), Fleet: mailbox.Digest([]byte("fleet")), Invite: mailbox.Digest([]byte("invite")),
		Machine: "gpu1", From: "laptop", Replace: true, CoordDir: "coord", Place: remote.Place{Remote: "box:"},
	}
}

func encoded(t testing.TB, token roster.Token) string {
	text, err := token.Encode()
	testkit.Must(t, err)
	return text
}

// wantFault gives the error's message and hint.
func wantFault(t testing.TB, err error, code fault.Code) string {
	t.Helper()
	f, found := errors.AsType[*fault.Error](err)
	if !found || f.Code != code || f.Hint == "" {
		t.Fatalf("got %v, want %s with a hint", err, code)
	}
	return f.Error() + f.Hint
}

// secret is a token or a recovery key. Its parse fails the test if it accepts a text as anything else.
type secret struct {
	text  string
	parse func(t *testing.T, text string) error
}

func secrets(t testing.TB) map[string]secret {
	token := sampleToken()
	return map[string]secret{
		"token": {encoded(t, token), func(t *testing.T, text string) error {
			got, err := roster.ParseToken(text)
			if err == nil {
				testkit.DeepEqual(t, got, token)
			}
			return err
		}},
		"recovery key": {roster.EncodeRecoveryKey(token.Seed), func(t *testing.T, text string) error {
			got, err := roster.ParseRecoveryKey(text)
			if err == nil {
				testkit.Equal(t, got.Fingerprint(), token.Seed.Key().Fingerprint())
			}
			return err
		}},
	}
}

func (s secret) wantRefused(t *testing.T, text string, code fault.Code) {
	t.Helper()
	said := strings.ToLower(wantFault(t, s.parse(t, text), code))
	for rest := s.text[strings.LastIndex(s.text, "-")+1:]; len(rest) >= 6; rest = rest[6:] {
		if strings.Contains(said, rest[:6]) {
			t.Fatalf("the error repeats the secret: %s", said)
		}
	}
}

func TestSecretsSurviveBeingPasted(t *testing.T) {
	for name, s := range secrets(t) {
		broken := func(every int, with string) (text string) {
			for piece := range slices.Chunk([]byte(s.text), every) {
				text += string(piece) + with
			}
			return text
		}
		for how, text := range map[string]string{
			"as it is":          s.text,
			"with spaces":       " \t" + broken(4, " "),
			"in quotes":         `"'` + "`" + s.text + "`" + `'".`,
			"in smart quotes":   "“‘«" + s.text + "»’”",
			"over lines":        broken(13, "\r\n"),
			"in a quoted mail":  "> " + broken(30, "\n> "),
			"in upper case":     strings.ToUpper(s.text),
			"with other dashes": strings.ReplaceAll(s.text, "-", "–"),
			"with hidden marks": "\ufeff" + broken(20, "\u200b\u00ad\u00a0"),
			"after its command": "$ fleet join " + s.text,
		} {
			t.Run(name+" "+how, func(t *testing.T) { testkit.Must(t, s.parse(t, text)) })
		}
	}
}

func TestEveryTypoIsRefused(t *testing.T) {
	for name, s := range secrets(t) {
		t.Run(name, func(t *testing.T) {
			for at, was := range s.text {
				if was == '-' { // A dash carries nothing, so it may be lost.
					continue
				}
				before, after := s.text[:at], s.text[at+1:]
				s.wantRefused(t, before, fault.BadInput)
				s.wantRefused(t, before+after, fault.BadInput)
				for _, typo := range "abcdefghijklmnopqrstuvwxyz0123456789é=" {
					if typo != was {
						s.wantRefused(t, before+string(typo)+after, fault.BadInput)
					}
				}
			}
			s.wantRefused(t, s.text+"a", fault.BadInput)
			s.wantRefused(t, s.text+"\n"+s.text, fault.BadInput)
			s.wantRefused(t, s.text+strings.Repeat(" ", roster.MaxSecret), fault.TooLarge)
		})
	}
}

func TestOneSecretDoesNotPassForTheOther(t *testing.T) {
	both := secrets(t)
	token, recovery := both["token"], both["recovery key"]
	token.wantRefused(t, recovery.text, fault.BadInput)
	token.wantRefused(t, strings.Replace(recovery.text, "recovery", "invite", 1), fault.BadInput)
	recovery.wantRefused(t, token.text, fault.BadInput)
	recovery.wantRefused(t, strings.Replace(token.text, "invite", "recovery", 1), fault.BadInput)
}

func TestATokenCannotNameAPath(t *testing.T) {
	machine, from := sampleToken(), sampleToken()
	machine.Machine, from.From = "../x", "a/b"
	for _, token := range []roster.Token{machine, from} {
		secrets(t)["token"].wantRefused(t, encoded(t, token), fault.BadInput)
	}
	for dir, want := range map[string]bool{"coord": true, "a/b": true, "": false, "../a": false, "/a": false, ":sftp,ssh=x:": false, "a\nb": false} {
		testkit.Equal(t, roster.IsPlainPath(dir), want)
	}
}

func TestATokenTooLongToPasteIsNotMade(t *testing.T) {
	token := sampleToken()
	token.Place.Settings = map[string]map[string]string{"box": {"key_pem": strings.Repeat("x", roster.MaxSecret)}}
	_, err := token.Encode()
	wantFault(t, err, fault.TooLarge)
}

// FuzzToken checks that a text is refused, or else is the secret that it was made from.
func FuzzToken(f *testing.F) {
	both := secrets(f)
	for _, s := range both {
		f.Add(s.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, s := range both {
			code := fault.BadInput
			if len(text) > roster.MaxSecret {
				code = fault.TooLarge
			}
			if s.parse(t, text) != nil {
				s.wantRefused(t, text, code)
			}
		}
	})
}
