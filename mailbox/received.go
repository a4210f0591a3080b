package mailbox

import (
	"path"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// Received is a letter from this machine's inbox.
type Received struct {
	letter.Header
	// Key is its identity: a hash of its signer and id, or else of its name and content.
	Key    string      `json:"key"`
	Name   string      `json:"name"`
	Form   letter.Form `json:"form"`
	Signer string      `json:"signer,omitempty"`
	// Size and SHA256 are those of the local copy, which is plain if the letter could be opened.
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256,omitempty"`
	// Envelope is zero unless it came sealed.
	Envelope Envelope `json:"envelope,omitzero"`
	// Recovered is set if history was rebuilt from its copy, which does not show how it came.
	Recovered bool `json:"recovered,omitempty"`

	Modified time.Time `json:"modified"`
	Arrived  time.Time `json:"arrived"`
	// Announced is set once a cycle has reported it as news.
	Announced bool `json:"announced,omitempty"`
	// Counted is set on a reply once the letter that it replies to says so.
	Counted bool `json:"counted,omitempty"`
	// Turn is a counted letter's number among those of its thread that have passed between its sender and this machine.
	Turn int `json:"turn,omitempty"`
	// Continues is set on the answer to this machine's question. It is the id of the letter that the question was about, if that still waited.
	Continues string `json:"continues,omitempty"`
	// Unwanted is set on a reply to a letter that this machine had withdrawn.
	Unwanted bool `json:"unwanted,omitempty"`
	// Replaces is the id of the file that it took the place of, until it has been read.
	Replaces string `json:"replaces,omitempty"`
	// Saved is set once its attachments have been saved, and FetchTries counts the cycles that failed to fetch them.
	Saved      bool `json:"saved,omitempty"`
	FetchTries int  `json:"fetch_tries,omitempty"`
	// FetchError says why the last of those failed.
	FetchError string `json:"fetch_error,omitempty"`
	// Absences counts the listings in a row that lacked it, up to maxAbsences.
	Absences int `json:"absences,omitempty"`
}

// Envelope is the sealed file in which a letter came.
type Envelope struct {
	letter.Envelope
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

// Sealed reports whether the letter came sealed.
func (r Received) Sealed() bool { return r.Envelope != Envelope{} }

// stored gives the size and digest of the letter's file in the shared folder.
func (r Received) stored() (size int64, digest string) {
	if r.Sealed() {
		return r.Envelope.Size, r.Envelope.SHA256
	}
	return r.Size, r.SHA256
}

// Misnamed reports whether a signed letter lies under the name of another.
func (r Received) Misnamed() bool {
	return r.Form == letter.Signed && letter.HasOurName(r.Name) && letter.IDInName(r.Name) != r.ID
}

// SignedKey is the key of the letter with that signer and id.
func SignedKey(signer, id string) string { return keyOf("signed", signer, id) }

// describe takes a letter's local copy, and what that parses as.
func describe(name string, data []byte, parsed letter.Letter, modified time.Time) Received {
	r := Received{
		Header: parsed.Header, Name: name, Form: parsed.Form, Signer: parsed.Signer,
		Size: int64(len(data)), SHA256: Digest(data), Modified: modified, Arrived: time.Now().UTC(),
	}
	if parsed.Envelope != (letter.Envelope{}) {
		r.Envelope = Envelope{parsed.Envelope, r.Size, r.SHA256}
	}
	if r.Form == letter.Signed {
		r.Key = SignedKey(r.Signer, r.ID)
		return r
	}
	// An id that no signature backs must not pass for that of another letter.
	claimed := r.Header
	// The clones let go of the whole text, of which the claims are parts.
	r.Header = letter.Header{
		Kind: claimed.Kind, From: strings.Clone(claimed.From), To: claimed.To,
		Created: claimed.Created, Expires: claimed.Expires, Topic: strings.Clone(claimed.Topic),
	}
	r.identify(keyOf("unsigned", name, r.SHA256))
	return r
}

// identify sets the key, from which a file with no signature also has its id.
func (r *Received) identify(key string) {
	r.Key = key
	if r.Form != letter.Signed {
		r.ID, r.Thread = key[:16], key[:16]
	}
}

func describeOversized(name string, size int64, modified time.Time) Received {
	key := keyOf("oversized", name, strconv.FormatInt(size, 10), modified.String())
	return Received{
		Header: letter.Header{ID: key[:16], Thread: key[:16]}, Key: key, Name: name,
		Form: letter.Oversized, Size: size, Modified: modified, Arrived: time.Now().UTC(),
	}
}

// file is where a waiting letter lies, relative to the box: under its own name if that is safe.
func (r Received) file() string {
	name := LocalName(r.Name)
	if name != r.Name {
		name = letter.Variant(name, r.Key[:8])
	}
	return path.Join("inbox", name)
}

// LocalName turns a name from the remote into one that stays inside any local folder.
func LocalName(name string) string {
	forbidden := `/\`
	if runtime.GOOS == "windows" {
		forbidden += `<>:"|?*`
	}
	safe := strings.Map(func(r rune) rune {
		if plaintext.Steers(r) || strings.ContainsRune(forbidden, r) {
			return '_'
		}
		return r
	}, plaintext.Cut(name, 240))
	if !filepath.IsLocal(safe) || safe == "." || runtime.GOOS == "windows" && strings.TrimRight(safe, ". ") != safe {
		return "_" + safe + "_"
	}
	return safe
}

// Read returns the bytes of a waiting letter, exactly as they arrived or were sealed.
func (b *Box) Read(r Received) ([]byte, error) {
	if r.Form == letter.Oversized {
		return nil, nil
	}
	data, err := statefile.ReadFile(b.files.path(r.file()))
	if err != nil || Digest(data) != r.SHA256 {
		return nil, fault.New(fault.Damaged, "the local copy %s is missing or was edited", b.files.path(r.file())).
			Fix("Delete it and run `fleet sync`, which fetches it again.")
	}
	if r.Replaces == "" {
		return data, nil
	}
	return data, b.updateWaiting(r.Key, func(r *Received) { r.Replaces = "" })
}

// Peek gives a waiting letter's body, or "" if its copy is missing. Unlike [Box.Read], it does not count as reading the letter.
func (b *Box) Peek(r Received) string {
	data, _ := b.files.readCopy(Record{Received: &r, State: Waiting}) // A cycle fetches it again.
	return letter.Parse(r.Name, data).Body
}

func (b *Box) updateWaiting(key string, change func(*Received)) error {
	return b.update(func(ix *index) error {
		if waiting := ix.waiting.Get(key); waiting != nil {
			change(waiting)
		}
		return nil
	})
}

// Handle takes letters off the waiting list. [Box.FileHandled] tells the shared folder.
func (b *Box) Handle(keys ...string) error {
	if len(keys) == 0 {
		return nil
	}
	return b.update(func(ix *index) error { return b.close(ix, Handled, keys...) })
}

// close moves waiting letters into history. Those that another process closed first are skipped.
func (b *Box) close(ix *index, how State, keys ...string) error {
	var records []Record
	var files []closing
	for _, key := range keys {
		waiting := ix.waiting.Get(key)
		if waiting == nil {
			continue
		}
		r := *waiting
		if how == Superseded {
			// Nobody handled it, so should the same text come back, it is new again.
			r.Key = keyOf("superseded", key)
		}
		files = append(files, closing{waiting.file(), r.Key})
		ix.waiting.Delete(key)
		records = append(records, Record{Received: &r, State: how, Closed: time.Now().UTC()})
	}
	if err := b.files.archive(ix, files); err != nil {
		return err
	}
	return b.history.append(ix, records)
}

// Announce records that the given letters have been reported as news.
func (b *Box) Announce(keys ...string) error {
	return b.update(func(ix *index) error {
		for _, key := range keys {
			if r := ix.waiting.Get(key); r != nil {
				r.Announced = true
			}
		}
		return nil
	})
}
