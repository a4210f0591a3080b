// Package letter is the file format of mail: Markdown between YAML front matter and an SSH
// signature, and the envelope that seals that for one machine. docs/protocol.md specifies it.
package letter

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/fleetpost/fleetpost/internal/agentname"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/machinename"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// Limits on a letter, in bytes.
const (
	MaxBody  = 4 << 20
	MaxTopic = 1000
	// MaxFile leaves room around the longest body for front matter and signature.
	MaxFile = MaxBody + maxFrontMatter + 4<<10

	maxFrontMatter = 124 << 10
)

const (
	opening   = "---\nfleetpost: 1\n"
	closing   = "\n---\n"
	armourTop = "-----BEGIN SSH SIGNATURE-----\n"
	armourEnd = "-----END SSH SIGNATURE-----"
)

// Kind says what a letter asks of its recipient.
type Kind string

// The kinds of letter. One of a kind not listed here is shown like a request.
const (
	Request Kind = "request"
	Answer  Kind = "answer"
	// Question asks the sender of an open letter for more, and leaves that letter open.
	Question Kind = "question"
	// Note expects no answer.
	Note Kind = "note"
	// Withdrawal takes back the letter that it replies to.
	Withdrawal Kind = "withdrawal"
)

// IsConversation reports whether letters of this kind are the turns of people and agents, and not for a cycle to act on.
func (k Kind) IsConversation() bool {
	return k != Job && k != Status && k != Cancel && k != Follow && k != Withdrawal
}

// Header is a letter's front matter. For unsigned mail it holds what the text claims.
type Header struct {
	ID      string    `yaml:"id" json:"id"`
	Kind    Kind      `yaml:"kind" json:"kind,omitempty"`
	From    string    `yaml:"from" json:"from,omitempty"`
	To      []string  `yaml:"to,flow" json:"to,omitempty"`
	Created time.Time `yaml:"created" json:"created,omitzero"`
	Expires time.Time `yaml:"expires" json:"expires,omitzero"`
	Topic   string    `yaml:"topic" json:"topic,omitempty"`
	// Thread is the id of the letter that began the conversation.
	Thread    string `yaml:"thread" json:"thread,omitempty"`
	InReplyTo string `yaml:"in_reply_to,omitempty" json:"in_reply_to,omitempty"`
	// ReplyTo names the machine that answers go to, if that is not From.
	ReplyTo string `yaml:"reply_to,omitempty" json:"reply_to,omitempty"`
	// Progress is set on an answer that is not the last.
	Progress bool `yaml:"progress,omitempty" json:"progress,omitempty"`

	// FromAgent wrote it. ToAgents has the agent that it is for on each machine, if any, and ReplyToAgent that on ReplyTo.
	FromAgent    string            `yaml:"from_agent,omitempty" json:"from_agent,omitempty"`
	ToAgents     map[string]string `yaml:"to_agents,omitempty,flow" json:"to_agents,omitempty"`
	ReplyToAgent string            `yaml:"reply_to_agent,omitempty" json:"reply_to_agent,omitempty"`

	// Roster names the newest entries of the roster that the sender knew.
	Roster []string `yaml:"roster,omitempty,flow" json:"roster,omitempty"`

	Attachments []Attachment `yaml:"attachments,omitempty" json:"attachments,omitempty"`
	// KeepUntil is the last day, as 2027-01-31, on which the sender keeps the attachments.
	KeepUntil string `yaml:"keep_until,omitempty" json:"keep_until,omitempty"`
	// ParcelKey is the one-time key that opens the attachments, if they went sealed.
	ParcelKey string `yaml:"parcel_key,omitempty" json:"parcel_key,omitempty"`
	// ParcelID names the attachments' folder in place of ID, where the letters of a group share them.
	ParcelID string `yaml:"parcel_id,omitempty" json:"parcel_id,omitempty"`

	Job *Order `yaml:"job,omitempty" json:"job,omitempty"`
	// JobSHA256 is the digest of the job's letter, on a status that its target also leaves in its own folder.
	JobSHA256 string `yaml:"job_sha256,omitempty" json:"job_sha256,omitempty"`
	// Attention is set on a status that a person should look at.
	Attention bool `yaml:"attention,omitempty" json:"attention,omitempty"`
}

// Expired reports whether the letter states a time that has passed.
func (h Header) Expired(now time.Time) bool {
	return !h.Expires.IsZero() && now.After(h.Expires)
}

var (
	idShape     = lazyregexp.New(`^[0-9a-f]{16}$`)
	digestShape = lazyregexp.New(`^[0-9a-f]{64}$`)
	dayShape    = lazyregexp.New(`^\d{4}-\d\d-\d\d$`)
)

// IDLength is how many hex digits an id has.
const IDLength = 16

// NewID returns a random letter id.
func NewID() string {
	var id [IDLength / 2]byte
	_, _ = rand.Read(id[:]) // It never fails.
	return hex.EncodeToString(id[:])
}

// IsID reports whether text is shaped like a letter's id.
func IsID(text string) bool { return idShape.MatchString(text) }

func (h Header) check() error {
	switch {
	case !idShape.MatchString(h.ID) || !idShape.MatchString(h.Thread):
		return errors.New("its id or thread is not 16 hex digits")
	case h.InReplyTo != "" && !idShape.MatchString(h.InReplyTo):
		return errors.New("in_reply_to is not an id")
	case h.ParcelID != "" && !idShape.MatchString(h.ParcelID):
		return errors.New("parcel_id is not an id")
	case h.Kind == "" || len(h.Kind) > 32:
		return errors.New("it has no kind")
	case len(h.To) == 0 || slices.ContainsFunc(h.To, badName) || badName(h.From) || h.ReplyTo != "" && badName(h.ReplyTo):
		return errors.New("from, to or reply_to is not a machine's name")
	case badTime(h.Created) || badTime(h.Expires):
		return errors.New("created or expires is not a time")
	case len(h.Attachments) > 0 && !dayShape.MatchString(h.KeepUntil) || slices.ContainsFunc(h.Attachments, badAttachment):
		return errors.New("an attachment lacks its size, hash or keep_until")
	case len(h.Topic) > MaxTopic:
		return fmt.Errorf("its topic is over %d bytes", MaxTopic)
	}
	return nil
}

// dropBadAgents leaves such a letter to the whole machine. An agent's name only routes it, so a bad one need not lose it.
func (h *Header) dropBadAgents() {
	isBad := func(_, agent string) bool { return agentname.Check(agent) != nil }
	maps.DeleteFunc(h.ToAgents, isBad)
	for _, agent := range []*string{&h.FromAgent, &h.ReplyToAgent} {
		if *agent != "" && isBad("", *agent) {
			*agent = ""
		}
	}
}

func badAttachment(a Attachment) bool { return a.Size < 0 || !digestShape.MatchString(a.SHA256) }

func badName(name string) bool { return machinename.Check(name) != nil }

// badTime also catches what YAML reads and JSON cannot store.
func badTime(t time.Time) bool {
	_, err := t.MarshalJSON()
	return t.IsZero() || err != nil
}

// Sign writes a letter and signs it.
func Sign(h Header, body string, key *signing.Key) ([]byte, error) {
	if err := h.check(); err != nil {
		return nil, fault.New(fault.BadInput, "cannot write the letter: %w", err)
	}
	front, err := yaml.Marshal(h)
	if err != nil {
		return nil, err
	}
	if !strings.HasSuffix(body, "\n") {
		body += "\n"
	}
	if err := CheckSize(len(body)); err != nil {
		return nil, err
	}
	if len(front) > maxFrontMatter {
		return nil, fault.New(fault.TooLarge, "the letter's front matter is over %d KiB", maxFrontMatter>>10).
			Fix("Name fewer recipients, arguments or attachments.")
	}
	signed := slices.Concat([]byte(opening), bytes.TrimSuffix(front, []byte("\n")), []byte(closing), []byte(body))
	signature, err := key.Sign(signing.Letters, signed)
	return append(signed, signature...), err
}

// CheckSize refuses a body of more than [MaxBody] bytes.
func CheckSize(bytes int) error {
	if bytes > MaxBody {
		return fault.New(fault.TooLarge, "the letter's body is over the limit of %d MiB", MaxBody>>20).
			Fix("Shorten it, or send the bulk as an attachment.")
	}
	return nil
}
