package roster

import (
	"bytes"
	"crypto/sha256"
	"encoding/base32"
	"encoding/hex"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/machinename"
	"github.com/fleetpost/fleetpost/mailbox/remote"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

const (
	tokenPrefix    = "fleetpost-invite-"
	recoveryPrefix = "fleetpost-recovery-"
	checksumSize   = 4
	// MaxSecret is the most that is read of a pasted token or recovery key, in bytes.
	MaxSecret = 64 << 10
)

// Token is all that a machine needs to join. Whoever has it can, so it is a secret.
type Token struct {
	Seed   signing.Seed `json:"-"`
	Fleet  ID           `json:"-"`
	Invite ID           `json:"-"`

	Machine string `json:"machine"`
	// From is the machine whose folder has the invite.
	From string `json:"from"`
	// Replace lets the newcomer take over a folder that has another key.
	Replace  bool         `json:"replace,omitempty"`
	CoordDir string       `json:"dir"`
	Place    remote.Place `json:"remote"`
}

// Encode gives the token as one word.
func (t Token) Encode() (string, error) {
	ids, err := hex.DecodeString(t.Fleet + t.Invite)
	if err != nil {
		return "", err
	}
	rest, err := json.Marshal(t)
	if err != nil {
		return "", err
	}
	text := encodeSecret(tokenPrefix, slices.Concat(t.Seed[:], ids, rest))
	if len(text) > MaxSecret/2 { // The rest is for the spaces and line breaks that it may be pasted with.
		return "", fault.New(fault.TooLarge, "the token would be over %d KiB", MaxSecret/2>>10).Fix("Leave out --with-remote, and set up the remote on the new machine.")
	}
	return text, nil
}

// ParseToken reads a token as it was pasted. Its errors do not repeat it.
func ParseToken(text string) (t Token, err error) {
	data, err := decodeSecret(tokenPrefix, "token", text)
	if err != nil {
		return Token{}, err
	}
	const size = sha256.Size
	if len(data) < 3*size || json.Unmarshal(data[3*size:], &t) != nil || machinename.Check(t.Machine) != nil || machinename.Check(t.From) != nil {
		return Token{}, fault.New(fault.BadInput, "the token cannot be read").Fix("If a newer Fleetpost made it, upgrade this one. Otherwise ask for a new token.")
	}
	t.Seed, t.Fleet, t.Invite = signing.Seed(data), hex.EncodeToString(data[size:2*size]), hex.EncodeToString(data[2*size:3*size])
	return t, nil
}

// IsPlainPath reports whether a token's CoordDir says no more than a path inside the remote.
func IsPlainPath(dir string) bool {
	return filepath.IsLocal(dir) && !strings.ContainsFunc(dir, func(r rune) bool { return r == ':' || unicode.IsControl(r) })
}

// EncodeRecoveryKey gives the recovery key as one word.
func EncodeRecoveryKey(seed signing.Seed) string { return encodeSecret(recoveryPrefix, seed[:]) }

// ParseRecoveryKey reads the recovery key as it was pasted. Its errors do not repeat it.
func ParseRecoveryKey(text string) (*signing.Key, error) {
	data, err := decodeSecret(recoveryPrefix, "recovery key", text)
	if err != nil {
		return nil, err
	}
	if len(data) != len(signing.Seed{}) {
		return nil, mistyped("recovery key")
	}
	return signing.Seed(data).Key(), nil
}

// encodeSecret uses base32, which has no character that a shell, a chat program or a double click treats specially.
func encodeSecret(prefix string, data []byte) string {
	sum := sha256.Sum256(data)
	return prefix + strings.ToLower(base32.StdEncoding.WithPadding(base32.NoPadding).EncodeToString(slices.Concat(data, sum[:checksumSize])))
}

func decodeSecret(prefix, what, text string) ([]byte, error) {
	if len(text) > MaxSecret {
		return nil, fault.New(fault.TooLarge, "the %s is over %d KiB", what, MaxSecret>>10).Fix("Give only the word that starts with %s", prefix)
	}
	// Spaces, quotes, line breaks and the marks of a quoted mail are no part of it.
	lettersAndDigits := func(text string) string {
		return strings.Map(func(r rune) rune {
			if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
				return -1
			}
			return unicode.ToLower(r)
		}, text)
	}
	_, code, found := strings.Cut(lettersAndDigits(text), lettersAndDigits(prefix))
	if !found {
		return nil, fault.New(fault.BadInput, "that is not a %s", what).Fix("A %s is one word that starts with %s", what, prefix)
	}
	data, err := base32.StdEncoding.WithPadding(base32.NoPadding).DecodeString(strings.ToUpper(code))
	if err != nil || len(data) < checksumSize {
		return nil, mistyped(what)
	}
	data = bytes.Clone(data[:len(data)-checksumSize])
	if encodeSecret(prefix, data) != prefix+code {
		return nil, mistyped(what)
	}
	return data, nil
}

func mistyped(what string) error {
	return fault.New(fault.BadInput, "the %s is mistyped or cut short", what).Fix("Nothing was changed. Copy all of it again, and nothing after it.")
}
