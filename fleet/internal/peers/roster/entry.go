// Package roster works out which keys belong to a fleet, under which names and tags, from a set
// of signed entries. It reads no file and no clock, and the order of the entries makes no
// difference. docs/protocol.md specifies the entries, and docs/roster.md the rules.
package roster

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/machinename"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// Limits, in bytes.
const (
	// MaxFile is the most that a reader fetches.
	MaxFile = 32 << 20
	// MaxRoster is the size past which only revocations are written. The rest of a file is kept free for them.
	MaxRoster = MaxFile / 2

	maxEntry = 4 << 20
	// maxPlainEntry is for a join and a plain member's leave, so that only an admin can fill a roster file.
	maxPlainEntry = 8 << 10
	maxSignature  = 512
	// maxLine has room for two signatures, however they are escaped. So whatever is accepted can be loaded again.
	maxLine = maxEntry + 16*maxSignature
)

// maxTags is the most that one entry adds, and the most that it removes.
const maxTags = 100

// ID is the digest of an entry's signed bytes. That of the founding entry is also the fleet's.
type ID = string

// Act is what an entry does. One that is not listed here is passed on, and has no effect.
type Act string

// The acts.
const (
	Found  Act = "found"
	Invite Act = "invite"
	Join   Act = "join"
	Close  Act = "close"
	Tag    Act = "tag"
	Revoke Act = "revoke"
)

// Entry is one act on the roster. Keys are given by their fingerprints.
type Entry struct {
	Act   Act    `json:"act"`
	Fleet ID     `json:"fleet,omitempty"`
	By    string `json:"by"`
	// Created is only for people: a signer can write any time.
	Created time.Time `json:"created"`
	// After names the entries that this one waits for.
	After []ID `json:"after,omitempty"`

	Machine string `json:"machine,omitempty"`
	// Key is an invite's one-time key, or the key that is tagged or revoked.
	Key      string `json:"key,omitempty"`
	Recovery string `json:"recovery,omitempty"`

	// Tags are those that an invite gives or a tag entry adds.
	Tags    []string  `json:"tags,omitempty"`
	Remove  []string  `json:"remove,omitempty"`
	Admin   bool      `json:"admin,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
	// Closer is a further key that may close an invite of the recovery key, which runs no cycles.
	Closer string `json:"closer,omitempty"`

	Invite ID `json:"invite,omitempty"`
	// Join is the one that a close lets stand.
	Join      ID   `json:"join,omitempty"`
	Cancelled bool `json:"cancelled,omitempty"`

	// Published is the time below which no descriptor of the founder or the newcomer is believed.
	Published time.Time `json:"published,omitzero"`

	// Overrides are the closes, or the removals of a tag, that this entry knowingly undoes.
	Overrides []ID `json:"overrides,omitempty"`
	// Keep lists the revoked key's entries that go on counting.
	Keep []ID `json:"keep,omitempty"`
	// Lifts lists the keys that a revocation knowingly brings back, by dropping theirs. The roster is the same without it.
	Lifts []string `json:"lifts,omitempty"`
}

// Signed is an entry whose signatures hold.
type Signed struct {
	Entry
	ID ID
	// Line is the entry as it travels, without a newline.
	Line string
	// size is that of the signed bytes. A line's own varies with how its signatures are written.
	size int
}

// envelope is a line. The signatures cover the exact bytes of its entry.
type envelope struct {
	Entry     json.RawMessage `json:"entry"`
	Signature string          `json:"signature"`
	// InviteSignature is that of a join by the key in its Key.
	InviteSignature string `json:"invite_signature"`
}

// line leaves out whatever else the line held, since that is not signed.
func (v envelope) line() string {
	line := fmt.Sprintf(`{"entry":%s,"signature":%s`, v.Entry, quote(v.Signature))
	if v.InviteSignature != "" {
		line += `,"invite_signature":` + quote(v.InviteSignature)
	}
	return line + "}"
}

func quote(text string) string {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return string(quoted)
}

// Sign fills in By, and for a join also Key. Only a join has an invite key.
func Sign(e Entry, key, inviteKey *signing.Key) (Signed, error) {
	if max(len(e.Tags), len(e.Remove)) > maxTags {
		return Signed{}, fault.New(fault.BadInput, "that is over %d tags at once", maxTags).Fix("Give fewer, and the rest with `fleet tag`.")
	}
	e.By = key.Fingerprint()
	if inviteKey != nil {
		e.Key = inviteKey.Fingerprint()
	}
	message, err := json.Marshal(e)
	if err != nil {
		return Signed{}, err
	}
	if len(message) > maxEntry {
		return Signed{}, fault.New(fault.TooLarge, "the roster's next entry would be over %d MiB", maxEntry>>20).
			Fix("If a stolen admin has filled the roster, `fleet revoke NAME --since TIME` drops its entries.")
	}
	signature, err := key.Sign(signing.Roster, message)
	var second []byte
	if err == nil && inviteKey != nil {
		second, err = inviteKey.Sign(signing.Roster, message)
	}
	if err != nil {
		return Signed{}, err
	}
	return envelope{message, string(signature), string(second)}.decode()
}

// Parse reads a line from anywhere, and checks its signatures.
func Parse(line string) (Signed, error) {
	v, err := unwrap(line)
	if err != nil {
		return Signed{}, err
	}
	return v.verify()
}

func unwrap(line string) (v envelope, err error) {
	if len(line) > maxLine || !utf8.ValidString(line) || strings.Contains(line, "\n") {
		return v, errors.New("it is not one line of text within the limit")
	}
	err = json.Unmarshal([]byte(line), &v)
	return v, err
}

func (v envelope) verify() (Signed, error) {
	signedBy := func(key, signature string) bool {
		signer, err := signing.Verify(signing.Roster, v.Entry, []byte(signature))
		return err == nil && signer == key && len(signature) <= maxSignature
	}
	s, err := v.decode()
	if err != nil {
		return Signed{}, err
	}
	if !signedBy(s.By, v.Signature) || s.Act == Join && !signedBy(s.Key, v.InviteSignature) {
		return Signed{}, errors.New("it does not match its signature")
	}
	if !hasPlainNames(v.Entry) {
		return Signed{}, errors.New("it repeats a member, or names one in other letters")
	}
	return s, nil
}

var memberShape = lazyregexp.New(`^[a-z0-9_]+$`)

// hasPlainNames reports whether every JSON parser reads an object alike. Go's takes "ACT" for "act", and the last of two.
func hasPlainNames(object []byte) bool {
	d := json.NewDecoder(bytes.NewReader(object))
	_, err := d.Token()
	seen := make(map[string]bool)
	for err == nil && d.More() {
		token, _ := d.Token() // After an error there is no name.
		name, _ := token.(string)
		if seen[name] || !memberShape.MatchString(name) {
			return false
		}
		seen[name] = true
		err = d.Decode(new(json.RawMessage))
	}
	return err == nil
}

func (v envelope) decode() (s Signed, err error) {
	if err := json.Unmarshal(v.Entry, &s.Entry); err != nil {
		return Signed{}, err
	}
	s.size = len(v.Entry)
	if s.size > maxEntry || s.Act == Join && s.size > maxPlainEntry {
		return Signed{}, errors.New("it is over the limit")
	}
	if !s.wellFormed() {
		return Signed{}, fmt.Errorf("it is not a whole %.20q entry", s.Act)
	}
	if s.Act != Join {
		v.InviteSignature = ""
	}
	s.ID, s.Line = mailbox.Digest(v.Entry), v.line()
	return s, nil
}

// TagRule says what [IsTag] accepts, for hints.
const TagRule = "A tag is up to 48 lower-case letters, digits, '-', '_' and '.', such as gpu."

var tagShape = lazyregexp.New(`^[a-z0-9][a-z0-9._-]{0,47}$`)

// IsTag reports whether text can be a tag.
func IsTag(text string) bool { return tagShape.MatchString(text) }

func areTags(tags []string) bool {
	return len(tags) <= maxTags && !slices.ContainsFunc(tags, func(tag string) bool { return !IsTag(tag) })
}

// isWritable reports whether JSON can write a time. It reads some that it cannot, and a reader must store what it accepts.
func isWritable(t time.Time) bool {
	_, err := json.Marshal([]time.Time{t, t.UTC()})
	return err == nil
}

func (e Entry) wellFormed() bool {
	named := machinename.Check(e.Machine) == nil
	// The act and the name of any entry may be shown to a person.
	if !IsTag(string(e.Act)) || !named && e.Machine != "" || !areTags(e.Tags) || !areTags(e.Remove) ||
		!isWritable(e.Created) || !isWritable(e.Expires) || !isWritable(e.Published) {
		return false
	}
	switch e.Act {
	case Found:
		return named && e.Fleet == "" && len(e.After) == 0 && signing.IsFingerprint(e.Recovery) && e.Recovery != e.By
	case Invite:
		return named && signing.IsFingerprint(e.Key) && !e.Expires.IsZero()
	case Join:
		// If it could name more, whoever has a token could have every machine store anything.
		return named && slices.Equal(e.After, []ID{e.Invite})
	case Close:
		return slices.Contains(e.After, e.Invite) && (e.Join == "" || slices.Contains(e.After, e.Join) && !e.Cancelled)
	case Tag, Revoke:
		return named && signing.IsFingerprint(e.Key)
	}
	return true
}
