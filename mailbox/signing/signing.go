// Package signing makes and checks SSH signatures (SSHSIG, Ed25519), the kind
// that `ssh-keygen -Y verify` reads.
package signing

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

// Namespace keeps a signature made for one purpose from serving another.
type Namespace string

// The things that a machine signs.
const (
	Letters     Namespace = "fleetpost"
	Descriptors Namespace = "fleetpost-machine"
	Serials     Namespace = "fleetpost-serial"
	Roster      Namespace = "fleetpost-roster"
	// IDs are never published: the digest of one is an id that only the machine can work out.
	IDs Namespace = "fleetpost-id"
)

// Key is a machine's private key.
type Key struct {
	signer ssh.Signer
	file   []byte
}

// LoadOrCreate reads the key at path, making it first if there is none.
func LoadOrCreate(path string) (*Key, error) {
	file, err := statefile.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		file, err = create(path)
	}
	if err != nil {
		return nil, err
	}
	signer, err := ssh.ParsePrivateKey(file)
	if err != nil || signer.PublicKey().Type() != ssh.KeyAlgoED25519 {
		return nil, fault.New(fault.Damaged, "%s is not an Ed25519 key without a passphrase", path).
			Fix("Restore it from a backup, or move it away and run `fleet init --adopt` for a new one.")
	}
	return &Key{signer, file}, nil
}

// Seed is all that an Ed25519 key is made from.
type Seed [ed25519.SeedSize]byte

// NewSeed returns a random seed.
func NewSeed() (seed Seed) {
	_, _ = rand.Read(seed[:]) // It never fails.
	return seed
}

// Key gives a key that has no file.
func (s Seed) Key() *Key {
	signer, _ := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(s[:])) // It takes any Ed25519 key.
	return &Key{signer: signer}
}

func create(path string) (file []byte, err error) {
	// Of several first runs at once, one makes the key and the rest read it.
	err = statefile.Locked(path, func() error {
		file, err = statefile.ReadFile(path)
		if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		_, private, err := ed25519.GenerateKey(nil)
		if err != nil {
			return err
		}
		block, err := ssh.MarshalPrivateKey(private, "fleetpost")
		if err != nil {
			return err
		}
		file = pem.EncodeToMemory(block)
		return statefile.Write(path, file)
	})
	return file, err
}

// Public is the public key as a line of authorized_keys, without the newline.
func (k *Key) Public() string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(k.signer.PublicKey())))
}

// Fingerprint is the key's name, as `ssh-keygen -l` prints it.
func (k *Key) Fingerprint() string {
	return ssh.FingerprintSHA256(k.signer.PublicKey())
}

// Secrets gives the lines of the key file that no other key file has, so that
// they can be recognised without their armour.
func (k *Key) Secrets() []string {
	var lines []string
	for i, line := range strings.Split(string(k.file), "\n") {
		// The first line under the armour is the same in every such file.
		if i > 1 && len(line) >= 40 && !strings.HasPrefix(line, "-----") {
			lines = append(lines, line)
		}
	}
	return lines
}

// Sign returns an armoured signature of message, ending in a newline.
func (k *Key) Sign(namespace Namespace, message []byte) ([]byte, error) {
	signature, err := sshsig.Sign(bytes.NewReader(message), k.signer, sshsig.HashSHA512, string(namespace))
	if err != nil {
		return nil, fmt.Errorf("signing: %w", err)
	}
	return sshsig.Armor(signature), nil
}

// Verify checks an armoured signature of message and returns the fingerprint of
// the key that made it. Whose key that is, the caller must decide.
func Verify(namespace Namespace, message, armoured []byte) (fingerprint string, err error) {
	signature, err := sshsig.Unarmor(armoured)
	if err != nil {
		return "", err
	}
	// The parsers pass over PEM headers, reserved fields and trailing bytes, all of which could carry unsigned words.
	if len(signature.Signature.Rest) > 0 || !bytes.Equal(withoutSpace(armoured), withoutSpace(sshsig.Armor(signature))) {
		return "", errors.New("there is more in it than a signature")
	}
	if signature.PublicKey.Type() != ssh.KeyAlgoED25519 {
		return "", errors.New("the key is not Ed25519")
	}
	if err := sshsig.Verify(bytes.NewReader(message), signature, signature.PublicKey, signature.HashAlgorithm, string(namespace)); err != nil {
		return "", err
	}
	return ssh.FingerprintSHA256(signature.PublicKey), nil
}

func withoutSpace(text []byte) []byte { return bytes.Join(bytes.Fields(text), nil) }

var fingerprintShape = lazyregexp.New(`^SHA256:[A-Za-z0-9+/]{43}$`)

// IsFingerprint reports whether text has the shape of one.
func IsFingerprint(text string) bool { return fingerprintShape.MatchString(text) }

// Fingerprint names a key given as [Key.Public] writes it.
func Fingerprint(public string) (string, error) {
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(public))
	if err != nil {
		return "", err
	}
	return ssh.FingerprintSHA256(key), nil
}
