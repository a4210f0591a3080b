package mailbox

import (
	"path"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// State is how far a letter has come.
type State string

// The sender's view of a letter, for each recipient.
const (
	Queued    State = "queued"    // It is only on this machine.
	Pending   State = "pending"   // It is in their inbox.
	Missing   State = "missing"   // It is neither in their inbox nor in their handled/.
	Unknown   State = "unknown"   // The last cycle could not look.
	Handled   State = "handled"   // They moved it to handled/.
	Answered  State = "answered"  // Their answer has arrived.
	Expired   State = "expired"   // Its time passed before they handled it.
	Withdrawn State = "withdrawn" // It was taken back.
	Lost      State = "lost"      // Its copy in the outbox was damaged before it reached them.
)

// NeedsInput is only shown, for an open letter about which its recipient has asked a question.
const NeedsInput State = "needs-input"

// A received letter is Waiting, Handled, Withdrawn or Superseded.
const (
	Waiting    State = "waiting"
	Superseded State = "superseded" // Another file took its name before it was handled.
)

// Open reports whether cycles still follow a sent letter in this state.
func (s State) Open() bool {
	return s == Queued || s == Pending || s == Missing || s == Unknown || s == NeedsInput
}

// Closed letters stay in [Contents] for a while, so that their senders see the outcome.
const (
	keepClosedFor = 3 * 24 * time.Hour
	maxClosedKept = 100
)

// Sent is a letter that this machine wrote.
type Sent struct {
	letter.Header
	// Name, Size and SHA256 are those of the signed letter, which is what a recipient of plain mail gets.
	Name string `json:"name"`
	// Size is 0 for a letter that shell Fleetpost sent, of which there is no local copy.
	Size       int64      `json:"size"`
	SHA256     string     `json:"sha256,omitempty"`
	Deliveries []Delivery `json:"deliveries"`
	// ParcelsUp is set once its attachments are in the shared folder.
	ParcelsUp bool `json:"parcels_up,omitempty"`
	// PlainParcels is set before they first go up plain, as they do from then on.
	PlainParcels bool `json:"plain_parcels,omitempty"`
	// Bare, About and ReceiptSecret are as in [Posting].
	Bare          bool   `json:"bare,omitempty"`
	About         string `json:"about,omitempty"`
	ReceiptSecret string `json:"receipt_secret,omitempty"`
	// Refused is set while the remote does not take its attachments.
	Refused backoff `json:"refused,omitzero"`
	// Handles has the keys of the letters that it answers. They are not moved to handled/
	// before it has left, or their senders would stop waiting for it.
	Handles []string `json:"handles,omitempty"`
	// Closed is when the last recipient's delivery stopped being open.
	Closed time.Time `json:"closed,omitzero"`

	// justCopied spares checking attachments that this process has only just copied.
	justCopied bool
}

// Delivery is a letter's progress towards one recipient.
type Delivery struct {
	To    string `json:"to"`
	State State  `json:"state"`
	// Why says what keeps a queued letter from leaving, or why it is lost.
	Why string `json:"why,omitempty"`
	// Tried is set before the first upload, which may take effect without our learning of it.
	Tried   bool `json:"tried,omitempty"`
	Misses  int  `json:"misses,omitempty"`
	Resends int  `json:"resends,omitempty"`
	// Sealed is a promise: nothing of the letter has gone plain for this recipient, and nothing will.
	Sealed bool `json:"sealed,omitempty"`
	// Envelope is zero until the letter is sealed for this recipient.
	Envelope envelope `json:"envelope,omitzero"`
	// Progress counts the answers that have come and are not the last.
	Progress int `json:"progress,omitempty"`
	// Question is the id of the recipient's question, until this machine has replied to it.
	Question string `json:"question,omitempty"`
}

// Shown is State, which says where the letter lies, with what its recipient has said of it.
func (d Delivery) Shown() State {
	switch {
	case d.Question != "" && d.State.Open():
		return NeedsInput
	case d.Progress > 0 && d.State.Open():
		return Answered
	}
	return d.State
}

// State sums the deliveries up as that of the recipient who is furthest behind.
func (s Sent) State() State { return s.furthestBehind(func(d Delivery) State { return d.State }) }

// Shown does the same for [Delivery.Shown].
func (s Sent) Shown() State { return s.furthestBehind(Delivery.Shown) }

func (s Sent) furthestBehind(stateOf func(Delivery) State) State {
	for _, state := range []State{Queued, Missing, Unknown, NeedsInput, Pending, Lost, Expired, Withdrawn, Handled} {
		if slices.ContainsFunc(s.Deliveries, func(d Delivery) bool { return stateOf(d) == state }) {
			return state
		}
	}
	return Answered
}

func (s Sent) file() string     { return path.Join("outbox", s.Name) }
func (s Sent) lockFile() string { return path.Join("state", "sending", s.ID) }
func (s Sent) key() string      { return keyOf("sent", s.ID) }

// StateAt is the letter's state for one machine, or "" if that is no recipient.
func (s Sent) StateAt(to string) State {
	if d := s.delivery(to); d != nil {
		return d.State
	}
	return ""
}

func (s Sent) delivery(to string) *Delivery {
	if i := slices.IndexFunc(s.Deliveries, func(d Delivery) bool { return d.To == to }); i >= 0 {
		return &s.Deliveries[i]
	}
	return nil
}

func newSent(h letter.Header, name string, data []byte) Sent {
	sent := Sent{Header: h, Name: name, Size: int64(len(data)), SHA256: Digest(data)}
	for _, to := range h.To {
		sent.Deliveries = append(sent.Deliveries, Delivery{To: to, State: Queued, Sealed: name == letter.SealedName(h)})
	}
	return sent
}

// FindSent reports whether a letter with that id was ever queued. For one long closed, it gives only the id.
func (b *Box) FindSent(id string) (sent Sent, found bool, err error) {
	ix, err := b.load()
	if open := ix.sent.Get(id); open != nil {
		return *open, true, nil
	}
	sent.ID = id
	return sent, b.files.archived(sent.key()), err
}

// Withdraw takes back those of the letters of which no upload was ever begun, and says which.
func (b *Box) Withdraw(ids ...string) (withdrawn map[string]bool, err error) {
	withdrawn = make(map[string]bool)
	err = b.update(func(ix *index) error {
		for _, t := range transitionsOf(ix.sentWith(ids), func(d Delivery) bool { return !d.Tried && (d.State == Queued || d.State == Withdrawn) }) {
			t.letter.delivery(t.before.To).State, withdrawn[t.letter.ID] = Withdrawn, true
			if t.before.State == Queued {
				ix.askAgain(t.letter, t.before.To)
			}
		}
		return b.settle(ix)
	})
	return withdrawn, err
}

// WithdrawTo takes back the letters to the chosen machines of which no upload was ever begun. A bare one still goes.
func (b *Box) WithdrawTo(chosen func(machine string) bool) (changes []Change, err error) {
	unsent := func(s *Sent, d *Delivery) bool {
		return d.State == Queued && !d.Tried && !s.Bare && chosen(d.To)
	}
	contents, err := b.Contents()
	var ids []string
	for _, s := range contents.Sent {
		if slices.ContainsFunc(s.Deliveries, func(d Delivery) bool { return unsent(&s, &d) }) {
			ids = append(ids, s.ID)
		}
	}
	if len(ids) == 0 {
		return nil, err
	}
	err = b.updateSent(ids, func(s *Sent, d *Delivery) {
		if unsent(s, d) {
			d.State = Withdrawn
			changes = append(changes, Change{Name: s.NameAt(*d), Kind: s.Kind, To: d.To, State: d.State})
		}
	})
	return changes, err
}

// CouldNotLook records that a cycle failed to see the shared folder.
func (b *Box) CouldNotLook() error {
	return b.update(func(ix *index) error {
		for _, t := range transitionsOf(ix.sent.All(), func(d Delivery) bool { return d.State == Pending || d.State == Missing }) {
			t.letter.delivery(t.before.To).State = Unknown
		}
		return b.settle(ix)
	})
}

// updateSent offers each delivery of those letters to change, and then settles any that closed.
func (b *Box) updateSent(ids []string, change func(*Sent, *Delivery)) error {
	return b.update(func(ix *index) error {
		due := !b.Passed().Before(ix.ForgetAt)
		for _, sent := range ix.sentWith(ids) {
			for i := range sent.Deliveries {
				change(sent, &sent.Deliveries[i])
			}
			due = due || !sent.State().Open()
		}
		if !due {
			return nil // Settling looks at every sent letter.
		}
		return b.settle(ix)
	})
}

// sentWith leaves out the ids that the index lacks.
func (ix *index) sentWith(ids []string) (letters []*Sent) {
	for _, id := range ids {
		if sent := ix.sent.Get(id); sent != nil {
			letters = append(letters, sent)
		}
	}
	return letters
}

// settle moves letters that no recipient holds open into history, and forgets old ones.
func (b *Box) settle(ix *index) error {
	var records []Record
	var files []closing
	now, passed, closed := time.Now().UTC(), b.Passed(), 0
	letters := ix.sent.All()
	needed := parcelsInUse(letters)
	for _, sent := range letters {
		if sent.State().Open() {
			continue
		}
		closed++
		if !sent.Closed.IsZero() {
			continue
		}
		sent.Closed = now
		ix.Spent = append(ix.Spent, sent.lockFile())
		if !needed[sent.Parcels()] {
			ix.Spent = append(ix.Spent, sent.parcelLock(), sent.copyLock(), sent.snapshots())
			needed[sent.Parcels()] = true // Once is enough.
		}
		files = append(files, closing{sent.file(), sent.key()})
		records = append(records, Record{Sent: sent, State: sent.Shown(), Closed: now})
	}
	if err := b.files.archive(ix, files); err != nil {
		return err
	}
	if err := b.history.append(ix, records); err != nil {
		return err
	}
	ix.ForgetAt = now.Add(keepClosedFor)
	ix.sent.DeleteFunc(func(s *Sent) bool {
		if s.Closed.IsZero() {
			return false
		}
		forgetAt := s.Closed.Add(keepClosedFor)
		unsentJob := s.Job != nil && !s.Deliveries[0].Tried // No status will come, so only this record tells how it ended.
		if closed > maxClosedKept && !unsentJob || !passed.Before(forgetAt) {
			closed--
			return true
		}
		if forgetAt.Before(ix.ForgetAt) {
			ix.ForgetAt = forgetAt
		}
		return false
	})
	return nil
}
