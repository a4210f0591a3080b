package forge

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

// Proposal asks for Branch, which must have been pushed, to be merged into Base.
type Proposal struct {
	Branch, Base string
	Title, Body  string // cut to what a forge takes: 255 and 65,000 bytes
}

// PullState is "open", "merged" or "closed".
type PullState string

// The states of a pull request.
const (
	StateOpen   PullState = "open"
	StateMerged PullState = "merged"
	StateClosed PullState = "closed"
)

// PullRequest is a proposal that a forge holds.
type PullRequest struct {
	Number int       `json:"number"`
	URL    string    `json:"url"`
	Title  string    `json:"title"`
	Body   string    `json:"-"`
	State  PullState `json:"state"`
	Commit string    `json:"commit"`
}

// Outcome is how a check came out.
type Outcome string

// The outcomes. [None] is only ever a [Status]'s, and [Unseen] means that the token may not look.
const (
	Failed  Outcome = "failed"
	Pending Outcome = "pending"
	Unseen  Outcome = "unseen"
	Passed  Outcome = "passed"
	Skipped Outcome = "skipped"
	None    Outcome = "none"
)

// Check is a check run or a commit status.
type Check struct {
	Name    string  `json:"name"`
	Outcome Outcome `json:"outcome"`
	Detail  string  `json:"detail,omitempty"`
	URL     string  `json:"url,omitempty"`
}

// Status is what has become of a pull request.
type Status struct {
	PullRequest
	Outcome  Outcome   `json:"outcome"`  // the worst of the checks'
	Checks   []Check   `json:"checks"`   // of its newest commit
	Comments []Comment `json:"comments"` // reviews included, oldest first
}

// Propose opens a pull request, or gives the branch's open one this title and body.
// It is safe to repeat.
func (f *Forge) Propose(ctx context.Context, p Proposal) (pull PullRequest, created bool, err error) {
	p.Title, p.Body = fit(plaintext.Line(p.Title), maxTitleBytes, "…"), fit(p.Body, maxBodyBytes, cutNotice)
	if p.Title == "" {
		return pull, false, fault.New(fault.BadInput, "a pull request needs a title").Fix("Say in one line what it changes.")
	}
	existing, err := f.api.pull(ctx, p.Branch, true)
	if err == nil && existing == nil {
		pull, err = f.api.create(ctx, p)
		if !answered(err, http.StatusConflict, http.StatusUnprocessableEntity) {
			return pull, err == nil, f.explain("open a pull request", err)
		}
		// Someone may have opened it just now. If not, the refusal stands.
		existing, _ = f.api.pull(ctx, p.Branch, true)
	}
	if existing == nil {
		return pull, false, f.explain("open a pull request", err)
	}
	pull, err = f.api.update(ctx, existing.Number, p)
	return pull, false, f.explain("update the pull request", err)
}

// PullRequest gives a branch's open pull request, or else its last one, or nil.
func (f *Forge) PullRequest(ctx context.Context, branch string) (*PullRequest, error) {
	pull, err := f.api.pull(ctx, branch, true)
	if err == nil && pull == nil {
		pull, err = f.api.pull(ctx, branch, false)
	}
	return pull, f.explain("list the pull requests", err)
}

// Status describes a branch's [Forge.PullRequest], or fails with [fault.NotFound].
func (f *Forge) Status(ctx context.Context, branch string) (Status, error) {
	pull, err := f.PullRequest(ctx, branch)
	if err != nil {
		return Status{}, err
	}
	if pull == nil {
		return Status{}, fault.New(fault.NotFound, "%s has no pull request from %s", f.place.Repository, branch).Fix("Submit one first.")
	}
	checks, err := f.api.checks(ctx, pull.Commit)
	if err != nil {
		return Status{}, f.explain("read the checks", err)
	}
	comments, err := f.api.comments(ctx, pull.Number)
	if err != nil {
		return Status{}, f.explain("read the comments", err)
	}
	reviews, err := f.api.reviews(ctx, pull.Number)
	if err != nil {
		return Status{}, f.explain("read the reviews", err)
	}
	comments = slices.DeleteFunc(append(comments, reviews...), func(c Comment) bool { return c.Body == "" && c.Verdict == "" })
	slices.SortStableFunc(comments, func(a, b Comment) int { return a.Time.Compare(b.Time) })
	return Status{*pull, worst(checks), checks, comments}, nil
}

func worst(checks []Check) Outcome {
	for _, outcome := range []Outcome{Failed, Pending, Unseen, Passed, Skipped} {
		if slices.ContainsFunc(checks, func(c Check) bool { return c.Outcome == outcome }) {
			return outcome
		}
	}
	return None
}

var (
	outcomes = map[string]Outcome{"success": Passed, "pending": Pending, "skipped": Skipped, "neutral": Skipped}
	verdicts = map[string]Verdict{"APPROVED": Approved, "CHANGES_REQUESTED": ChangesRequested, "REQUEST_CHANGES": ChangesRequested}
)

// outcome reads a status's state or a finished check run's conclusion. A new word is no pass.
func outcome(word string) Outcome { return cmp.Or(outcomes[word], Failed) }

func pullState(state string, merged bool) PullState {
	switch {
	case merged:
		return StateMerged
	case state == "open":
		return StateOpen
	}
	return StateClosed
}
