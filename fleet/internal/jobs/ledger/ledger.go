// Package ledger is a machine's record of jobs. A job is in it before it starts and
// stays until it could no longer be played back, so none runs twice.
package ledger

import (
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

const (
	// LongestLife bounds how long a job stays valid, which is what lets the ledger forget it.
	LongestLife = 30 * 24 * time.Hour
	// Memory is how long after its expiry a job is still known.
	Memory = 30 * 24 * time.Hour
	// maxLocal bounds the finished jobs that this machine asked of itself. They have no letter to play back.
	maxLocal = 200
)

// State is how far a job has come.
type State string

// A job goes through the first three, and ends in one of the rest.
const (
	Queued    State = "queued"
	Pending   State = "pending"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Refused   State = "refused"
	Expired   State = "expired"
	Cancelled State = "cancelled"
)

// Final reports whether the job has ended.
func (s State) Final() bool {
	return slices.Contains([]State{Succeeded, Failed, Refused, Expired, Cancelled}, s)
}

// Side is this machine's part in a job.
type Side string

// A local job is one that this machine asked of itself.
const (
	Sent     Side = "sent"
	Received Side = "received"
	Local    Side = "local"
)

// Entry is one job.
type Entry struct {
	// Key is unique even if two senders chose one id.
	Key    string        `json:"key"`
	Side   Side          `json:"side"`
	Letter letter.Header `json:"letter"`
	Signer string        `json:"signer,omitempty"`
	// Sealed says how the job's letter travels.
	Sealed bool  `json:"sealed,omitempty"`
	State  State `json:"state"`
	// Error says why a job ended without success, or why a pending one waits.
	Error *fault.Error `json:"error,omitempty"`
	// Trouble says what kept the last worker from taking the job further.
	Trouble string `json:"trouble,omitempty"`

	Recorded time.Time `json:"recorded"`
	Started  time.Time `json:"started,omitzero"`
	Ended    time.Time `json:"ended,omitzero"`

	CancelAsked bool `json:"cancel_asked,omitempty"`
	// Ungranted marks a refusal for lack of a grant. Each sender gets only so many.
	Ungranted bool `json:"ungranted,omitempty"`
	// StatusID is the id of the final status letter. The target chooses it in advance,
	// so that however often it is cut off, it writes only that one.
	StatusID string `json:"status_id,omitempty"`
	Answered bool   `json:"answered,omitempty"`

	// Digest is that of the job's letter. HasReceipt is set once a final status names it, and so is also the job's receipt.
	Digest     string `json:"digest,omitempty"`
	HasReceipt bool   `json:"has_receipt,omitempty"`
	// ReceiptSize is set when this machine has found no receipt, and is about to upload one of that size.
	ReceiptSize int64 `json:"receipt_size,omitempty"`
	// Provable is set if a Verdict follows the job's success. Its target chooses VerdictID, that of the letter
	// which tells of it, along with it. VerdictSize is like ReceiptSize.
	Provable      bool     `json:"provable,omitempty"`
	Verdict       *Verdict `json:"verdict,omitempty"`
	VerdictID     string   `json:"verdict_id,omitempty"`
	VerdictQueued bool     `json:"verdict_queued,omitempty"`
	VerdictSize   int64    `json:"verdict_size,omitempty"`
	// Waiting is set on a job that is to run here, until the jobs before it have succeeded.
	Waiting bool `json:"waiting,omitempty"`
	// FollowedUntil is how long its sender wants its output.
	FollowedUntil time.Time `json:"followed_until,omitzero"`

	// ReceiptSecret opens the receipt of a sent job, and NeverStarted is its target's word for that.
	ReceiptSecret string `json:"receipt_secret,omitempty"`
	NeverStarted  bool   `json:"never_started,omitempty"`
	// Halt is why this machine has cancelled a sent job by itself.
	Halt *fault.Error `json:"halt,omitempty"`

	// Scheduled is set on a local job that nobody typed. Notify names the machines that are told if it fails.
	Scheduled bool     `json:"scheduled,omitempty"`
	Notify    []string `json:"notify,omitempty"`
}

// Waits reports whether the job is held until earlier ones have succeeded. It takes no turn meanwhile.
func (e *Entry) Waits() bool { return e.Waiting && e.State == Pending }

// Order is what the job's letter asks for. It is empty if the letter names no job.
func (e *Entry) Order() letter.Order {
	if e.Letter.Job == nil {
		return letter.Order{}
	}
	return *e.Letter.Job
}

// End gives the job its final state.
func (e *Entry) End(state State, why *fault.Error) {
	e.State, e.Error, e.Ended = state, why, time.Now().UTC()
	if e.Side == Received && IsUncertain(why) {
		e.StatusID = letter.NewID() // Another copy of this machine may send the real outcome under the old one.
	}
}

// IsUncertain reports whether a job that ended for that reason may have had another outcome, which its machine did not see.
func IsUncertain(why *fault.Error) bool {
	return why != nil && (why.Code == fault.CutOff || why.Code == fault.MayHaveRun)
}

// Owed reports whether this machine has yet to run the job, or to say how it ended.
func (e *Entry) Owed() bool {
	return e.Side != Sent && !e.State.Final() || (e.Side == Received || len(e.Notify) > 0) && !e.Answered
}

// Cancel is a cancel that came before its job.
type Cancel struct {
	Signer string    `json:"signer"`
	ID     string    `json:"id"`
	Until  time.Time `json:"until"`
}

// Book is the ledger's content.
type Book struct {
	// Begun is zero if the ledger is as old as this machine's key. Otherwise
	// it was made anew then, and knows nothing of older jobs.
	Begun   time.Time `json:"begun,omitzero"`
	Jobs    []*Entry  `json:"jobs"`
	Cancels []Cancel  `json:"cancels,omitempty"`
	Groups  []*Group  `json:"groups,omitempty"`
	Series  []*Series `json:"series,omitempty"`

	// byKey has the first of Jobs, to which a change may only append.
	byKey map[string]*Entry
}

// Find gives the first job that fits, or nil.
func (b *Book) Find(fits func(*Entry) bool) *Entry { return first(b.Jobs, fits) }

// ByKey gives a job, or nil.
func (b *Book) ByKey(key string) *Entry {
	if b.byKey == nil {
		b.byKey = make(map[string]*Entry, len(b.Jobs))
	}
	for _, e := range b.Jobs[len(b.byKey):] {
		b.byKey[e.Key] = e
	}
	return b.byKey[key]
}
