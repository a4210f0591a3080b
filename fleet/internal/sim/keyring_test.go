//go:build unix

package sim

import (
	"bytes"
	"maps"
	"os"
	"regexp"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// keyring has every sealing key that a machine ever published, so that the checks can open all mail.
type keyring struct {
	// byFile has the keys by the text of their files, since parsing one is slow.
	byFile map[string]*sealing.Key
	byID   map[string]ownedKey
}

type ownedKey struct {
	*sealing.Key
	owner string
}

func newKeyring() keyring { return keyring{make(map[string]*sealing.Key), make(map[string]ownedKey)} }

func (k keyring) clone() keyring { return keyring{maps.Clone(k.byFile), maps.Clone(k.byID)} }

// onDisk gives the key that a machine has now, or nil.
func (k keyring) onDisk(m *machine) *sealing.Key {
	file, _ := os.ReadFile(m.path("disk/" + layout.SealingKey)) // One that is missing or damaged holds no key.
	key, parsed := k.byFile[string(file)]
	if !parsed {
		key, _ = sealing.ParseKey(string(file))
		k.byFile[string(file)] = key
	}
	return key
}

func (k keyring) add(m *machine) {
	if key := k.onDisk(m); key != nil {
		k.byID[key.ID()] = ownedKey{key, m.name}
	}
}

// keysOf counts the keys that were published under a machine's name, and those of them that it lacks.
func (k keyring) keysOf(m *machine) (published, lacked int) {
	held := k.onDisk(m)
	for id, key := range k.byID {
		if key.owner != m.name {
			continue
		}
		published++
		if held == nil || held.ID() != id {
			lacked++
		}
	}
	return published, lacked
}

// open gives the letter in a file, sealed or not, and its signed bytes.
func (k keyring) open(data []byte) (l letter.Letter, signed []byte) {
	l = letter.Parse("", data)
	if !l.NeedsKey() {
		return l, data
	}
	key := k.byID[l.Envelope.Key]
	return l.Open(key.owner, key.Key)
}

// isEnvelope is true of half of one too.
func isEnvelope(data []byte) bool { return bytes.HasPrefix(data, []byte("---\nfleetpost: 2\n")) }

var (
	idInName   = regexp.MustCompile(`-from-.*-([0-9a-f]{16})(\.[0-9a-f]{8})*\.md$`)
	idInHeader = regexp.MustCompile(`\nid: "?([0-9a-f]{16})`)
)

// idOf gives the id of the letter that a file is named for, with or without a mark, or "".
func idOf(name string) string {
	if match := idInName.FindStringSubmatch(name); match != nil {
		return match[1]
	}
	return ""
}

// idIn also finds the id of a plain letter that is uploaded under a temporary name.
func idIn(name string, data []byte) string {
	if match := idInHeader.FindSubmatch(data); match != nil {
		return string(match[1])
	}
	return idOf(name)
}
