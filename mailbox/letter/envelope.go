package letter

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"filippo.io/age/armor"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// MaxSealed is the limit for a sealed letter's file. Armour adds a third to [MaxFile].
const MaxSealed = 6 << 20

const sealedOpening = "---\nfleetpost: 2\n"

var sealedFront = lazyregexp.New(`^` + sealedOpening + `to: (.{1,48})\nkey: ([0-9a-f]{16})\n---\n`)

// Flaw is why a sealed letter cannot be opened.
type Flaw string

// Only a validly signed letter counts as opened.
const (
	Altered        Flaw = "altered"
	Incomplete     Flaw = "incomplete"
	ForAnother     Flaw = "for-another" // It is for another machine.
	OtherKey       Flaw = "other-key"   // It is for this machine, and a key that it does not have.
	UnsignedInside Flaw = "unsigned-inside"
	SealedInside   Flaw = "sealed-inside"
	TooLargeInside Flaw = "too-large-inside"
)

// Envelope is the outside of a sealed letter. To and Key are not signed, and only explain a failure to open it.
type Envelope struct {
	To string `json:"to,omitempty"`
	// Key is the id of the key that it is sealed to.
	Key  string `json:"key,omitempty"`
	Flaw Flaw   `json:"flaw,omitempty"`
}

// Seal encrypts a signed letter for one machine.
func Seal(signed []byte, to string, key *sealing.PublicKey) ([]byte, error) {
	sealed, err := key.Seal(bytes.NewReader(signed))
	if err != nil {
		return nil, err
	}
	file := bytes.NewBuffer(fmt.Appendf(nil, "%sto: %s\nkey: %s\n---\n", sealedOpening, to, key.ID()))
	armoured := armor.NewWriter(file)
	_, err = io.Copy(armoured, sealed)
	err = errors.Join(err, armoured.Close())
	return file.Bytes(), err
}

// parseSealed reads what needs no key.
func parseSealed(text string) Letter {
	if !strings.Contains(text, armor.Footer) {
		return Letter{Form: CutShort, Envelope: Envelope{Flaw: Incomplete}}
	}
	front := sealedFront.FindStringSubmatch(text)
	if front == nil {
		return Letter{Form: Unopenable, Envelope: Envelope{Flaw: Altered}}
	}
	// The clones let go of the whole text.
	return Letter{Form: Unopenable, Envelope: Envelope{strings.Clone(front[1]), strings.Clone(front[2]), OtherKey}, armoured: text[len(front[0]):]}
}

// NeedsKey reports whether the letter is sealed, and has yet to be given to [Letter.Open].
func (l Letter) NeedsKey() bool { return l.armoured != "" }

// Open gives the signed letter inside a sealed one, and its bytes. If there is none, the
// envelope says why, and the bytes are nil. The key is nil if the machine has none.
func (l Letter) Open(machine string, key *sealing.Key) (Letter, []byte) {
	flawed := func(flaw Flaw) (Letter, []byte) {
		return Letter{Form: Unopenable, Envelope: Envelope{l.Envelope.To, l.Envelope.Key, flaw}}, nil
	}
	inside := bytes.NewBuffer(make([]byte, 0, len(l.armoured)*3/4))
	opened := key != nil && key.Open(inside, armor.NewReader(strings.NewReader(l.armoured))) == nil
	ourName, ourKey := l.Envelope.To == machine, key != nil && l.Envelope.Key == key.ID()
	switch {
	case !opened && !ourKey && !ourName:
		return flawed(ForAnother)
	case !opened && !ourKey:
		return flawed(OtherKey)
	case !opened || !ourKey || !ourName:
		return flawed(Altered)
	case inside.Len() > MaxFile:
		return flawed(TooLargeInside)
	}
	signed := Parse("", inside.Bytes())
	switch {
	case signed.Envelope != Envelope{}:
		return flawed(SealedInside)
	case signed.Form != Signed:
		return flawed(UnsignedInside)
	}
	signed.Envelope = Envelope{To: l.Envelope.To, Key: l.Envelope.Key}
	return signed, inside.Bytes()
}
