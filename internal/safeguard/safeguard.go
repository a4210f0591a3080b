// Package safeguard names the checks that the simulation takes out, one at a time, to show that it
// would notice. Only a build with the tag removable can take one out: see fleet/internal/sim/safeguards.
package safeguard

// Name says what a safeguard ensures.
type Name string

// The safeguards. The simulation's runner finds them in this file.
const (
	Deduplication  Name = "a repeated delivery is recognised"
	Resend         Name = "a missing letter is sent again"
	HandledLookup  Name = "a letter that is not listed is looked for in handled/"
	NoOverwrite    Name = "nothing in handled/ is overwritten"
	OwnPulsesOnly  Name = "a machine removes only its own pulses"
	OutboxCheck    Name = "a damaged letter is not uploaded"
	Reseal         Name = "a letter is sealed again when its recipient has a new key"
	NeverPlain     Name = "a letter that was reported as sealed never goes plain"
	GrantCheck     Name = "a job needs its grant"
	PublishRemoval Name = "the removal of a grant is published at once"
	LedgerFirst    Name = "the ledger records a job before it starts"
	BegunCheck     Name = "a job that has left files has begun"
	NoRerun        Name = "a job that was cut off is not run again"
	FixedStatusID  Name = "a final status has its id in advance"
	MayHaveRun     Name = "a job that a copy may have run is refused"
	NeverStarted   Name = "only a machine that can know signs that a job never started"
	Idempotent     Name = "only an idempotent job moves on from silence"
	ReceiptSigner  Name = "a receipt is signed by the job's target"
	ReceiptDigest  Name = "a receipt has the digest of its job"
	OnlyProven     Name = "a wave waits for verdicts, and not for mere success"
	KnownFailure   Name = "a failed verdict halts a rollout that needs only some"
	RestorePause   Name = "a strange mark pauses the machine"
	ClockCheck     Name = "a clock that has leapt is not believed"
	SettledOnly    Name = "a provisional member holds no grant by tag"
	TagRemoval     Name = "the removal of a tag counts"
	RosterMark     Name = "what the roster takes from a key gets a mark"
)
