package jobs

import (
	"bytes"
	"context"
	"encoding/json"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/doctor"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// Kind is one kind of job, with a worker of its own, so that a long job holds up no other kind.
// It must be a pointer, and may also be a [Tender], a [Reviser], a [Judge], a [Scheduler] or [Parallel].
type Kind interface {
	// Role names the worker and its files, so it never changes.
	Role() string
	// Grants are those that its orders ask for. One that ends in ":NAME" stands for any name.
	Grants() []string
	// NewOrder gives an empty order for the name in a job's letter, or nil if that is not one of this kind's.
	NewOrder(name string) Order
	// Describe fills in this kind's part of the descriptor. The warning says why it could not.
	Describe(*descriptors.Machine) (warning string)
	// Secrets are the values that only this kind knows of, and that must never leave the machine.
	Secrets() []string
	// Check is the doctor's check of this kind's set-up.
	Check(context.Context, *doctor.Diagnosis)
}

// Tender is a [Kind] whose worker has more to do than jobs.
type Tender interface {
	// Due reports whether the worker must start even with no job.
	Due() bool
	// Tend is one round of the worker, and must call runJobs. waiting gives the jobs that have yet to run.
	Tend(ctx context.Context, runJobs func(), waiting func() []*ledger.Entry)
}

// Reviser is a [Kind] whose jobs can still go wrong after they have succeeded.
type Reviser interface {
	// Revisions gives a function that brings job documents up to date. It serves one listing, is
	// given jobs of every kind, and takes what it cannot read for no news.
	Revisions() func(ledger.Entry, *Job)
}

// Judge is a [Kind] with orders that are [Profile.Provable]. Its methods read local files only.
type Judge interface {
	// Verdict is asked of a job that has succeeded here, until it is not nil.
	Verdict(ledger.Entry) *ledger.Verdict
	// Undo gives the command that takes back these sent jobs, which have succeeded, or "" if there is nothing to take back.
	// It spares what a later job in the book has taken over, and says whether there was any.
	Undo(*ledger.Book, []*ledger.Entry) (command string, takenOver bool)
	// Undone reports whether a machine has published that a person took back what a sent job had done there.
	Undone(ledger.Entry, descriptors.Machine) bool
}

// Scheduler is a [Kind] that asks for jobs by itself.
type Scheduler interface {
	// Schedule records the jobs that are due. Any number of processes may call it at once.
	Schedule(*local.Journal) error
}

// Parallel is a [Kind] whose worker can run several jobs at once.
type Parallel interface {
	// Slots is at least 1.
	Slots() int
}

// Order is what a job asks for. Its exported fields are the job's arguments. It may also be [Tailored], [Repeatable] or [Staged].
type Order interface {
	Profile() Profile
	// Check says why the machine with that descriptor cannot do the job. The sender
	// asks in order to warn. The target asks of itself, in order to refuse.
	Check(descriptors.Machine) error
	// Run does the work, and stops when ctx ends. It may give a result with an error.
	Run(context.Context, *Run) (result any, err error)
	// Recover settles a run that a crash cut off, from what that run recorded. It must not repeat an effect.
	Recover(context.Context, *Run) (result any, err error)
}

// Tailored is an [Order] that depends on where it goes.
type Tailored interface {
	// Prepare gives the files that those machines need, and what speaks against sending it to them.
	Prepare(ctx context.Context, machines []string) (attach, warnings []string, err error)
	// For gives the order for one of them.
	For(machine string) Order
}

// Repeatable is an [Order] that a machine's owner may have declared safe to run twice.
type Repeatable interface {
	IsIdempotent(descriptors.Machine) bool
}

// Staged is an [Order] that can go in waves, if it is [Profile.Provable].
type Staged interface {
	// CheckWaiting refuses the machines of later waves if one of them would not wait for its turn.
	CheckWaiting([]descriptors.Machine) error
	// Probation is how long a wave takes at least. It is zero if that is not known.
	Probation(context.Context) time.Duration
}

// Profile is what this package needs to know of an order.
type Profile struct {
	// Kind is the name in the job's letter.
	Kind    string
	Grant   string
	Summary string
	// Review is set if a person should look even when it succeeds.
	Review bool
	// Bare is set if it takes no attachments.
	Bare bool
	// Inherits is set if it gets the files of the jobs that it waits for.
	Inherits bool
	// Provable is set if its success is followed by a verdict.
	Provable bool
	// Needs is a feature without which a machine is not sent the job.
	Needs descriptors.Feature
}

// Refuse is how an order's run says that it declined, and changed nothing.
func Refuse(why error) error { return refusal{why} }

type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// CutOff is the end of a job that a crash interrupted.
func CutOff() error {
	return fault.New(fault.CutOff, "the job was cut off by a crash or a shutdown, and may have run in part").
		Fix("It is not run again by itself. Check what it did before you send it anew.")
}

// AddKinds names the kinds of job that this machine knows. The first one's worker refuses any other.
func (j *Jobs) AddKinds(kinds ...Kind) {
	j.Kinds = append(j.Kinds, kinds...)
	for _, kind := range kinds {
		j.peers.KnownGrants = append(j.peers.KnownGrants, kind.Grants()...)
	}
}

// kindNamed gives the kind whose worker attends to the jobs with that name in their letters.
func (j *Jobs) kindNamed(name string) Kind {
	for _, kind := range j.Kinds {
		if kind.NewOrder(name) != nil {
			return kind
		}
	}
	return j.Kinds[0]
}

// OrderOf reads a job's arguments strictly, so that a job from a newer release is refused rather than half done.
func (j *Jobs) OrderOf(h letter.Header) (Order, error) {
	if h.Job == nil {
		return nil, fault.New(fault.Refused, "the letter names no job").Fix("Send jobs with `fleet`.")
	}
	o := j.kindNamed(h.Job.Kind).NewOrder(h.Job.Kind)
	if o == nil {
		return nil, fault.New(fault.Refused, "this machine knows no job of kind %q", plaintext.Cut(h.Job.Kind, 40)).Fix("Upgrade Fleetpost on it.")
	}
	own, _, err := splitArgs(*h.Job)
	if err == nil {
		err = DecodeStrictly(own, o)
	}
	if err != nil {
		return nil, fault.New(fault.Refused, "this machine does not understand the job's arguments: %s", plaintext.Cut(err.Error(), 200)).Fix("Upgrade Fleetpost on it.")
	}
	return o, nil
}

// DecodeStrictly refuses JSON with a key that into does not have.
func DecodeStrictly(args []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(args))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// Abilities is the part of the descriptor that says which jobs of these kinds this machine can do.
func (j *Jobs) Abilities(kinds ...Kind) (self descriptors.Machine, warnings []string) {
	self.Name, self.Features = j.self.Name, descriptors.Features()
	for _, kind := range kinds {
		if warning := kind.Describe(&self); warning != "" {
			warnings = append(warnings, warning)
		}
	}
	return self, warnings
}

// abilitiesOf describes only the kind that has such jobs, since self-dev's part takes a run of the sandbox.
func (j *Jobs) abilitiesOf(name string) descriptors.Machine {
	self, _ := j.Abilities(j.kindNamed(name))
	return self
}

// Secrets are those of every kind.
func (j *Jobs) Secrets() (values []string) {
	for _, kind := range j.Kinds {
		values = append(values, kind.Secrets()...)
	}
	return values
}
