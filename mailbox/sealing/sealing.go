// Package sealing encrypts with age's hybrid post-quantum keys, so that stock `age` opens what it seals.
package sealing

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"slices"
	"strings"

	"filippo.io/age"
)

// Key is a private key.
type Key struct {
	identity *age.HybridIdentity
	*PublicKey
}

func keyOf(identity *age.HybridIdentity) *Key {
	recipient := identity.Recipient()
	return &Key{identity, &PublicKey{recipient, recipient.String()}}
}

// NewKey returns a random key.
func NewKey() (*Key, error) {
	identity, err := age.GenerateHybridIdentity()
	if err != nil {
		return nil, err
	}
	return keyOf(identity), nil
}

// ParseKey reads one key, as `age-keygen -pq` writes it.
func ParseKey(text string) (*Key, error) {
	identities, err := age.ParseIdentities(strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	identity, isHybrid := identities[0].(*age.HybridIdentity)
	if !isHybrid || len(identities) > 1 {
		return nil, errors.New("it is not one post-quantum age key")
	}
	return keyOf(identity), nil
}

// Secrets gives the keys in a file's text. That is far cheaper than to parse one.
func Secrets(text string) []string {
	return slices.DeleteFunc(strings.Fields(text), func(word string) bool { return !strings.HasPrefix(word, "AGE-SECRET-KEY-") })
}

// Secret is the key as text.
func (k *Key) Secret() string { return k.identity.String() }

// ErrUnopenable is any failure to open: age cannot tell another key from altered bytes.
var ErrUnopenable = errors.New("it was altered, or is sealed to another key")

// Open copies what an age file holds. After a failure, the start of that may have been written.
func (k *Key) Open(to io.Writer, sealed io.Reader) error {
	plain, err := age.Decrypt(sealed, k.identity)
	if err != nil {
		return ErrUnopenable
	}
	_, err = io.Copy(to, opening{plain})
	return err
}

// opening keeps a failure to decrypt apart from a failure to write.
type opening struct{ plain io.Reader }

func (o opening) Read(buffer []byte) (int, error) {
	n, err := o.plain.Read(buffer)
	if err != nil && err != io.EOF { // An end that is wrapped came too early.
		return n, ErrUnopenable
	}
	return n, err
}

// PublicKey is what age calls a recipient.
type PublicKey struct {
	recipient *age.HybridRecipient
	text      string
}

// ParsePublicKey reads what [PublicKey.String] gives.
func ParsePublicKey(text string) (*PublicKey, error) {
	recipient, err := age.ParseHybridRecipient(text)
	if err != nil {
		return nil, errors.New("it is not a post-quantum age key") // age's error repeats all 2 KB of it.
	}
	return &PublicKey{recipient, text}, nil
}

func (p *PublicKey) String() string { return p.text }

// ID is a short name for the key. It only tells keys apart, and proves nothing.
func (p *PublicKey) ID() string {
	sum := sha256.Sum256([]byte(p.text))
	return hex.EncodeToString(sum[:8])
}

// Seal gives an age file that holds plain, and encrypts it as it is read.
func (p *PublicKey) Seal(plain io.Reader) (io.Reader, error) {
	return age.EncryptReader(plain, p.recipient)
}

// These follow from age's format, for one hybrid key.
const (
	headerAndNonce = 1627 + 16
	chunkSize      = 64 << 10
	chunkTag       = 16
)

// MayBegin reports whether an age file can start with these bytes.
func MayBegin(start []byte) bool {
	const firstLine = "age-encryption.org/v1\n"
	return strings.HasPrefix(firstLine, string(start[:min(len(start), len(firstLine))]))
}

// Size is the length of the age file that holds so many bytes.
func Size(plain int64) int64 {
	return headerAndNonce + plain + chunkTag*max((plain+chunkSize-1)/chunkSize, 1)
}
