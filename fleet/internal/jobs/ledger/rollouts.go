package ledger

import (
	"cmp"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
)

// VerdictState is how the probation of a job's work stands.
type VerdictState string

// A [Verdict] has one of the last two.
const (
	InProbation VerdictState = "pending"
	Proven      VerdictState = "proven"
	Unproven    VerdictState = "failed"
)

// Verdict is how the probation ended that followed a job's success. It never changes.
type Verdict struct {
	State  VerdictState `json:"state"`
	Commit string       `json:"commit"`
	Error  *fault.Error `json:"error,omitempty"`
	At     time.Time    `json:"at"`
}

// Why is for a verdict that is a failure. It is never nil, whatever another machine has sent.
func (v Verdict) Why() *fault.Error {
	return cmp.Or(v.Error, fault.New(fault.Failed, "it was not proven"))
}

// IsProven reports whether the job has its verdict, and that is good.
func (e *Entry) IsProven() bool { return e.Verdict != nil && e.Verdict.State == Proven }

// Halt is the first thing that went wrong in a rollout, as its sender saw it.
type Halt struct {
	Machine string       `json:"machine"`
	Wave    int          `json:"wave"`
	Job     string       `json:"job"`
	Error   *fault.Error `json:"error"`
	At      time.Time    `json:"at"`
}

// Needed is how many of a wave of that size must be proven.
func (g *Group) Needed(size int) int { return Share(g.Need, size) }

// Share is a percentage of a count, rounded up.
func Share(percent, of int) int { return (percent*of + 99) / 100 }
