package roster_test

import (
	"encoding/base32"
	"encoding/hex"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/remote"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// vectors is the last section of docs/protocol.md.
type vectors struct {
	testkit.Section
	t *testing.T
}

func readVectors(t *testing.T) vectors {
	return vectors{testkit.ReadSection(t, "../../../../docs/protocol.md", "Test vectors for the roster"), t}
}

func (s vectors) bytes(text string) []byte {
	data, err := hex.DecodeString(strings.Join(strings.Fields(text), ""))
	testkit.Must(s.t, err)
	return data
}

func (s vectors) seed(of string) signing.Seed { return signing.Seed(s.bytes(s.Row("Seed of " + of))) }

// signed signs each entry again, and checks that Fleetpost writes the page's bytes.
func (s vectors) signed() (entries []roster.Signed) {
	for text := range strings.Lines(s.Block("jsonl", 0)) {
		var e roster.Entry
		testkit.Must(s.t, json.Unmarshal([]byte(text), &e))
		key, inviteKey := s.seed("laptop").Key(), (*signing.Key)(nil)
		if e.Act == roster.Join {
			key, inviteKey = s.seed("gpu1").Key(), s.seed("the invite").Key()
		}
		signed, err := roster.Sign(e, key, inviteKey)
		testkit.Must(s.t, err)
		testkit.Equal(s.t, signedText(s.t, signed.Line)+"\n", text)
		entries = append(entries, signed)
	}
	testkit.Equal(s.t, len(entries), 6)
	return entries
}

func TestTheVectorsGiveTheRosterThatThePageSays(t *testing.T) {
	spec := readVectors(t)
	entries, log := spec.signed(), roster.NewLog(spec.Row("Fleet"))
	testkit.Equal(t, entries[2].Line+"\n", spec.Block("jsonl", 1))
	w := &world{t: t, names: map[string]string{spec.seed("laptop").Key().Fingerprint(): "laptop", spec.seed("gpu1").Key().Fingerprint(): "gpu1"}}
	for n, want := range []string{"laptop*", "laptop*", "gpu1?+gpu laptop*", "gpu1+gpu laptop*", "gpu1+web laptop*", "-gpu1 laptop*"} {
		log.Merge(log.Read([]string{entries[n].Line}))
		testkit.Equal(t, strings.Join(w.describe(log.Verdict().Roster), " "), want)
	}
	v := log.Verdict()
	testkit.Equal(t, v.Recovery, spec.seed("the recovery key").Key().Fingerprint())
	testkit.Equal(t, mailbox.Digest(log.File()), spec.Row("`sha256`"))
	testkit.Equal(t, strings.Join(v.Heads, " "), spec.Row("`heads`"))
	testkit.Equal(t, roster.DigestOf(v.Revocations()), spec.Row("`revocations`"))
}

func TestTheVectorsOfTheSecretsAreWhatWeWrite(t *testing.T) {
	spec := readVectors(t)
	word := func(kind string, data []byte) string {
		return "fleetpost-" + kind + "-" + strings.ToLower(strings.TrimRight(base32.StdEncoding.EncodeToString(data), "="))
	}
	entries := spec.signed()
	token := roster.Token{
		Seed: spec.seed("the invite"), Fleet: entries[0].ID, Invite: entries[1].ID,
		Machine: "gpu1", From: "laptop", CoordDir: "coord", Place: remote.Place{Remote: "box:"},
	}
	testkit.Equal(t, encoded(t, token), word("invite", spec.bytes(spec.Block("text", 0))))
	recovery := spec.bytes(spec.Row("Seed of the recovery key") + spec.Row("Checksum of the recovery key"))
	testkit.Equal(t, roster.EncodeRecoveryKey(spec.seed("the recovery key")), word("recovery", recovery))
}

func TestTheShellRecipeChecksAnEntry(t *testing.T) {
	testkit.Need(t, "ssh-keygen")
	spec, dir := readVectors(t), t.TempDir()
	check := func(line, signer string, wantSuccess bool) {
		t.Helper()
		testkit.WriteFile(t, filepath.Join(dir, "signers"), "signer "+spec.seed(signer).Key().Public()+"\n")
		testkit.WriteFile(t, filepath.Join(dir, "line"), line+"\n")
		if err := spec.Run(dir); (err == nil) != wantSuccess {
			t.Fatalf("%s: %v", line, err)
		}
	}
	entries := spec.signed()
	check(entries[0].Line, "laptop", true)
	check(entries[2].Line, "gpu1", true)
	check(entries[2].Line, "laptop", false)
	check(strings.Replace(entries[4].Line, `"web"`, `"root"`, 1), "laptop", false)
}
