package mail

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// Label is one thing to know about a letter before acting on it.
type Label string

// Every letter has one label that says how far its sender is known, and may have those after it.
const (
	Verified    Label = "verified"
	Unsigned    Label = "unsigned"
	UnknownKey  Label = "unknown-key"
	ChangedKey  Label = "changed-key"
	EarlierKey  Label = "earlier-key"
	Revoked     Label = "revoked"
	Forged      Label = "forged"
	Tampered    Label = "tampered"
	Damaged     Label = "damaged"
	NewerFormat Label = "newer-format"
	Empty       Label = "empty"
	Binary      Label = "binary"
	Oversized   Label = "oversized"
	// Unopenable is followed by its cause: one of the next two, Tampered, Damaged, Misaddressed, Unsigned or Oversized.
	Unopenable  Label = "unopenable"
	LostKey     Label = "lost-key"
	SealedTwice Label = "sealed-twice"

	Retired      Label = "retired"
	NotMember    Label = "not-member"
	Misaddressed Label = "misaddressed"
	Misnamed     Label = "misnamed"
	Expired      Label = "expired"
	Replaced     Label = "replaced"
	// ThreadLimit and WithdrawnThread keep a letter from agents until a person has looked.
	ThreadLimit     Label = "thread-limit"
	WithdrawnThread Label = "withdrawn-thread"
)

// Summary describes a received letter. Unless Verified is set, From and Topic are only what it claims.
type Summary struct {
	Name      string      `json:"name"`
	ID        string      `json:"id"`
	Kind      letter.Kind `json:"kind"`
	From      string      `json:"from"`
	FromAgent string      `json:"from_agent,omitempty"`
	ToAgent   string      `json:"to_agent,omitempty"`
	// ClaimedBy is the agent that has taken a letter for the whole machine.
	ClaimedBy string     `json:"claimed_by,omitempty"`
	Topic     string     `json:"topic"`
	Bytes     int64      `json:"bytes"`
	Modified  *time.Time `json:"modified"`
	Expires   *time.Time `json:"expires"`
	Thread    string     `json:"thread"`
	InReplyTo string     `json:"in_reply_to,omitempty"`
	// Continues is set on the answer to this machine's question, and names the letter to go on with.
	Continues string `json:"continues,omitempty"`
	// Final is set on an answer. It is false for progress.
	Final           *bool   `json:"final,omitempty"`
	AttachmentCount int     `json:"attachment_count,omitempty"`
	Verified        bool    `json:"verified"`
	Sealed          bool    `json:"sealed"`
	Expired         bool    `json:"expired"`
	Labels          []Label `json:"labels"`
	// Warning explains the labels, when there is more to say than "verified".
	Warning string `json:"warning,omitempty"`
}

// Sender is the sender's address, or a word for its absence.
func (s Summary) Sender() string {
	if s.From == "" {
		return "an unknown sender"
	}
	return Address(s.FromAgent, s.From)
}

// Parties is the sender, and the agent that the letter is for, if any.
func (s Summary) Parties() string {
	if s.ToAgent == "" {
		return s.Sender()
	}
	return s.Sender() + " for " + s.ToAgent
}

// What names the kind in a word, and tells progress from a final answer.
func (s Summary) What() string {
	switch {
	case s.Final != nil && !*s.Final:
		return "progress"
	case slices.Contains([]letter.Kind{letter.Answer, letter.Question, letter.Note, letter.Withdrawal, letter.Job, letter.Status, letter.Cancel, letter.Follow}, s.Kind):
		return string(s.Kind)
	}
	return string(letter.Request) // The sender chooses the kind, which could be any text.
}

// Has reports whether the letter has any of the labels.
func (s Summary) Has(labels ...Label) bool {
	return slices.ContainsFunc(s.Labels, func(l Label) bool { return slices.Contains(labels, l) })
}

// Alerts reports whether the letter raises the signal. One from a retired or revoked machine only waits.
func (s Summary) Alerts() bool { return !s.Has(Retired, Revoked) }

// IsNews reports whether the letter ends a wait for new mail.
func (s Summary) IsNews() bool {
	return s.Alerts() && !s.Has(NotMember, Unopenable, ThreadLimit, WithdrawnThread)
}

// Wakes reports whether the letter may start an agent's turn with nobody watching. Only that of a member or a
// confirmed key may. anyone adds unsigned mail and other keys, but nothing in a revoked name or known to be false.
func (s Summary) Wakes(known peers.View, anyone bool) bool {
	if anyone {
		return s.Alerts() && !known.IsRevoked(s.From) && !s.Has(Unopenable, ThreadLimit, WithdrawnThread, Forged, Tampered, Misaddressed)
	}
	return s.IsNews() && s.Verified && known.IsConfirmed(s.From)
}

// Believed reports whether the letter is verified, and its sender not retired.
func (s Summary) Believed() bool { return s.Verified && !s.Has(Retired) }

// LabelText joins the labels for a line of text.
func (s Summary) LabelText() string {
	words := make([]string, len(s.Labels))
	for i, label := range s.Labels {
		words[i] = string(label)
	}
	return strings.Join(words, ", ")
}

func summaryOf(name string, h letter.Header, size int64, modified time.Time) Summary {
	s := Summary{
		Name: name, ID: h.ID, Kind: h.Kind, From: h.From, FromAgent: h.FromAgent, Topic: h.Topic, Bytes: size,
		Modified: local.Timestamp(modified), Expires: local.Timestamp(h.Expires), Thread: h.Thread, InReplyTo: h.InReplyTo,
		AttachmentCount: len(h.Attachments),
	}
	if h.Kind == letter.Answer {
		s.Final = new(!h.Progress)
	}
	return s
}

// Judge labels a letter by the keys as they are pinned now, so a key accepted later verifies earlier mail.
func Judge(known peers.View, r mailbox.Received) Summary {
	s := summaryOf(r.Name, r.Header, r.Size, r.Modified)
	s.From, s.ToAgent, s.Sealed = senderOf(known, r), r.ToAgents[known.Self.Name], r.Sealed()
	s.Continues = r.Continues
	var warnings []string
	add := func(label Label, warning string) {
		s.Labels, warnings = append(s.Labels, label), append(warnings, warning)
	}
	if r.Envelope.Flaw != "" {
		add(Unopenable, "")
	}
	label, warning := judgeSender(known, r, s.From)
	if r.Form == letter.Signed && !slices.Contains(r.To, known.Self.Name) {
		if label != Verified {
			add(label, warning)
		}
		add(Misaddressed, fmt.Sprintf("It was written to %s, not to this machine.", strings.Join(r.To, ", ")))
	} else {
		add(label, warning)
		s.Verified = label == Verified
	}
	if r.Sealed() && len(r.Attachments) > 0 && r.ParcelKey == "" {
		warnings = append(warnings, "Its attachments are not sealed.")
	}
	if r.Misnamed() {
		add(Misnamed, "It lies under the name of another letter, so someone has renamed or swapped it in the shared folder.")
	}
	if slices.Contains(known.Retired, s.From) {
		add(Retired, fmt.Sprintf("%s is retired here, and its key may be in other hands: ask before acting on it.", s.From))
	}
	// Only a machine that has no key belongs to the fleet without signing.
	if known.Roster.Exists() && !s.Has(Revoked, Unopenable) && (known.IsOutsider(s.From) || label != Verified && known.Trust(s.From).Fingerprint != "") {
		add(NotMember, "It is not known to come from a member of this fleet: ask before acting on it.")
	}
	if s.Verified {
		warnings = append(warnings, known.BehindWarning(s.From, r.Roster))
	}
	if limit := known.Self.Settings.ThreadLimit; r.Turn > limit {
		add(ThreadLimit, fmt.Sprintf("Its thread has more than %d letters, which is THREAD_LIMIT, so it wakes no agent. A person should see whether it is getting anywhere.", limit))
	}
	if r.Unwanted {
		add(WithdrawnThread, "It replies to a letter that this machine has withdrawn, so it wakes no agent.")
	}
	s.Expired = r.Kind != letter.Note && r.Expired(known.Now)
	if s.Expired {
		add(Expired, "Its time has passed: ask before acting on it.")
	}
	if r.Replaces != "" {
		add(Replaced, fmt.Sprintf("It took the place of an earlier text, which `fleet read %s` still shows.", r.Replaces))
	}
	s.Warning = strings.Join(slices.DeleteFunc(warnings, func(w string) bool { return w == "" }), " ")
	return s
}

func senderOf(known peers.View, r mailbox.Received) string {
	if r.From != "" {
		return r.From
	}
	return letter.SenderInName(r.Name, slices.AppendSeq(slices.Concat(known.Others, known.Retired), maps.Keys(known.Roster.RevokedNames)))
}

func judgeSender(known peers.View, r mailbox.Received, from string) (Label, string) {
	if r.Envelope.Flaw != "" {
		return judgeEnvelope(known, r.Envelope, from)
	}
	trust := known.Trust(from)
	switch r.Form {
	case letter.Signed:
		return judgeSigner(known, r.Signer, trust)
	case letter.Unsigned:
		if trust.Fingerprint != "" {
			return Unsigned, fmt.Sprintf("It claims to be from %s, but that machine signs its letters: the sender may be false.", from)
		}
		return Unsigned, "Anyone who can write to the shared folder could have written it."
	case letter.Tampered:
		return Tampered, "It was changed after it was signed, if only in its line ends or encoding. Do not act on it."
	case letter.NewerFormat:
		return NewerFormat, "A newer Fleetpost wrote it. Upgrade to check its signature."
	case letter.Empty:
		return Empty, "The file is empty."
	case letter.Binary:
		return Binary, "It is not text. `fleet read --save DIR` copies it out."
	case letter.Oversized:
		return Oversized, fmt.Sprintf("It is over %d MiB, so it was not fetched. `fleet read --save DIR` fetches it.", letter.MaxBody>>20)
	default:
		return Damaged, "It was cut short or cannot be read. Ask the sender to send it again."
	}
}

func judgeSigner(known peers.View, signer string, trust peers.Trust) (Label, string) {
	switch {
	case known.Roster.IsRevoked(signer):
		return Revoked, "It is signed with a key that is revoked, and may be in other hands. Do not act on it."
	case trust.Machine == known.Self.Name:
		return Forged, "It claims to be from this machine, which writes no letters to itself."
	case signer == trust.Fingerprint:
		return Verified, ""
	case trust.Fingerprint == "":
		return UnknownKey, fmt.Sprintf("It is signed, but no key is known for %s.", trust.Machine)
	case signer == trust.NewFingerprint:
		return ChangedKey, known.ChangedKeyWarning(trust.Machine)
	case known.HadKey(trust.Machine, signer):
		return EarlierKey, fmt.Sprintf("It is signed with a key that %s no longer has.", trust.Machine)
	}
	return Forged, fmt.Sprintf("It is signed with a key that is not %s's. Do not act on it.", trust.Machine)
}

// IsForCycle reports whether the cycle acts on a letter. Nothing unverified is acted on, except that a revoked key's job is refused.
func IsForCycle(known peers.View, r mailbox.Received) bool {
	if r.Kind.IsConversation() {
		return false
	}
	s := Judge(known, r)
	if r.Kind == letter.Withdrawal {
		return s.Believed()
	}
	return s.Verified || r.Kind != letter.Status && s.Has(Revoked) && !s.Has(Misaddressed) && r.From == known.Roster.Revoked[r.Signer].Machine
}

// behind names the members whose waiting letters show that this machine lacks a change to the roster.
func behind(known peers.View, waiting []mailbox.Received) (warnings []string) {
	for _, r := range waiting {
		if warning := known.BehindWarning(r.From, r.Roster); warning != "" && !slices.Contains(warnings, warning) && Judge(known, r).Verified {
			warnings = append(warnings, warning)
		}
	}
	return warnings
}

// ForPeople leaves out of waiting the letters that no person needs to see.
func ForPeople(known peers.View, waiting []mailbox.Received) []mailbox.Received {
	return slices.DeleteFunc(slices.Clone(waiting), func(r mailbox.Received) bool { return !isForPeople(known, r) })
}

func isForPeople(known peers.View, r mailbox.Received) bool {
	return !IsForCycle(known, r) || r.Kind == letter.Status && r.Attention
}
