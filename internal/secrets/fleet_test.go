package secrets_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

const invite, recovery = "fleetpost-invite-", "fleetpost-recovery-"

// base32 has a q in every other place, which the text around it has not.
func base32(n int) string { return strings.Repeat("q2qaq7qz", n)[:n] }

func wrap(text string, width int, gap string) string {
	var lines []string
	for line := range slices.Chunk([]byte(text), width) {
		lines = append(lines, string(line))
	}
	return strings.Join(lines, gap)
}

func TestInviteTokensAndRecoveryKeys(t *testing.T) {
	for secret, what := range map[string]string{
		invite + base32(150):   "an invite token",
		invite + base32(20000): "an invite token",
		recovery + base32(58):  "a recovery key",
	} {
		forms := []string{secret, strings.ToUpper(secret), strings.ToUpper(wrap(secret, 40, "\n"))}
		for _, gap := range []string{"\n", "\r\n", "\n    ", "\n> ", " \\\n", `\n`} {
			forms = append(forms, wrap(secret, 39, gap), wrap(secret, 72, gap))
		}
		forms = append(forms, strings.Replace(secret, "-q", "-\nq", 1))
		for _, form := range forms {
			text := "run fleet join '" + form + "' --grant a\nand then sync\n"
			if got, _ := secrets.Find(text, nil); got != what {
				t.Errorf("Find(%.300q) = %q", text, got)
			}
			if got := secrets.Mask(text, nil); got != "run fleet join '[masked]' --grant a\nand then sync\n" {
				t.Errorf("Mask(%.300q) = %.300q", text, got)
			}
			for _, size := range []int{7, len(text)} {
				if got := maskInWrites(t, text, size); strings.ContainsAny(got, "qQ") || !strings.HasSuffix(got, "' --grant a\nand then sync\n") {
					t.Errorf("%.300q in writes of %d: %.300q", text, size, got)
				}
			}
		}
		// It lies across the end of the first window.
		err := secrets.New(nil).Files().Scan(strings.NewReader(strings.Repeat(".", 264<<10-30) + wrap(secret, 39, "\n") + strings.Repeat(".", 64<<10)))
		if found, _ := errors.AsType[*secrets.Found](err); found == nil || found.What != what {
			t.Errorf("a file with %s: %v", what, err)
		}
	}
}

func TestLogKeepsWhatFollowsAToken(t *testing.T) {
	for _, secret := range []string{invite + base32(200), recovery + base32(58)} {
		testkit.Equal(t, maskInWrites(t, secret+"\ndone\n", 7), "[masked]\ndone\n")
	}
	stamped := "10:00 " + wrap(invite+base32(183), 40, "\n10:00 ") + "\n10:01 done\n"
	want := strings.Repeat("10:00 [masked]\n", 5) + "10:01 done\n"
	testkit.Equal(t, maskInWrites(t, stamped, 7), want)
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		wide, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(stamped)
		testkit.Must(t, err)
		testkit.Equal(t, plaintext.Decode([]byte(maskInWrites(t, wide, 7))), want)
	}
	endless := maskInWrites(t, strings.Repeat(".", 250<<10)+invite+base32(20000)+" done\n", 4096)
	testkit.Equal(t, strings.Contains(endless, "q"), false)
}

func TestPlaceholdersForTokensDoNotCount(t *testing.T) {
	for _, text := range []string{
		invite + "…", recovery + "...", invite + "<token>", invite + "TOKEN\nand then run it\n", invite + strings.Repeat("x", 200),
		recovery + "key is shown once and then never again so you had better write it down", invite + "\nstarts every token\n",
		invite + base32(40) + "… is too short", recovery + base32(59),
	} {
		if what, found := secrets.Find(text, nil); found {
			t.Errorf("%q holds %s", text, what)
		}
		testkit.Equal(t, maskInWrites(t, text, 7), text)
	}
}
