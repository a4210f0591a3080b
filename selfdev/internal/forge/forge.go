// Package forge reads issues and proposes changes on GitHub, Gitea and Forgejo. It cannot merge.
//
//	place, err := forge.Locate(remote, forgeURL, fullName) // no network; nil if there is no forge
//	f, err := forge.Open(ctx, *place, token)
//	pull, created, err := f.Propose(ctx, forge.Proposal{Branch: "selfdev/issue-7", Base: "main", Title: title})
//
// Titles, bodies, comments and checks' details were written by others and are passed on as they are.
//
// Calls fail with [fault.NotFound], [fault.Refused] (the token), [fault.Busy] (a rate limit that
// is too long to wait out), [fault.BadInput], [fault.TooLarge] or [fault.Unreachable].
package forge

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

// Label marks the issues that are meant for self-dev.
const Label = "self-dev"

const (
	maxItems = 5000 // in one list
	// GitHub takes 65,536 characters in a body, and Gitea 255 in a title.
	maxBodyBytes  = 65000
	maxTitleBytes = 255
	cutNotice     = "\n\n[cut short to fit]"
)

// dialect is one kind of forge. A list runs over all its pages.
type dialect interface {
	// labelled lists what is open and has [Label]. It may list more.
	labelled(ctx context.Context) ([]Issue, error)
	// issue also answers for a pull request's number.
	issue(ctx context.Context, number int) (Issue, error)
	comments(ctx context.Context, number int) ([]Comment, error)

	// pull finds the latest pull request from a branch of this repository, not of a fork, or gives nil.
	pull(ctx context.Context, branch string, open bool) (*PullRequest, error)
	create(ctx context.Context, p Proposal) (PullRequest, error)
	update(ctx context.Context, number int, p Proposal) (PullRequest, error)
	// checks gives the latest result of each.
	checks(ctx context.Context, commit string) ([]Check, error)
	// reviews gives submitted reviews, and their comments on lines.
	reviews(ctx context.Context, number int) ([]Comment, error)

	repository(ctx context.Context) (repository, error)
	account(ctx context.Context) (account, error)
	// tokenAdvice completes "use ...".
	tokenAdvice() string
	protection(ctx context.Context, branch string) (protection, error)
	hasCodeOwners(ctx context.Context, branch string) (bool, error)
}

// Forge is one repository, as one token sees it. It is safe for concurrent use.
type Forge struct {
	place Place
	api   dialect
	// fineGrained marks GitHub's newer kind of personal token.
	fineGrained bool
}

// Issue is an issue's opening post. Its JSON is an entry of a list.
type Issue struct {
	Number int      `json:"number"`
	Title  string   `json:"title"`
	Body   string   `json:"-"`
	Author string   `json:"author"`
	URL    string   `json:"url"`
	Open   bool     `json:"-"`
	Labels []string `json:"-"`
	// Comments are oldest first. Only [Forge.Issue] fetches them.
	Comments []Comment `json:"-"`

	isPull bool
}

// Comment is a comment, a review, or a review's comment on a line.
type Comment struct {
	Author  string    `json:"author"`
	Body    string    `json:"body"`
	Time    time.Time `json:"time"`
	Verdict Verdict   `json:"verdict,omitempty"`
	Path    string    `json:"path,omitempty"`
	Line    int       `json:"line,omitempty"`
}

// Verdict is what a review decided.
type Verdict string

// A review that only comments, or was dismissed, has none.
const (
	Approved         Verdict = "approved"
	ChangesRequested Verdict = "changes_requested"
)

// Issues lists the open issues that have [Label], oldest first, without pull requests.
func (f *Forge) Issues(ctx context.Context) ([]Issue, error) {
	issues, err := f.api.labelled(ctx)
	if err != nil {
		return nil, f.explain("list the issues", err)
	}
	// Gitea ignores a filter on a label that does not exist.
	issues = slices.DeleteFunc(issues, func(issue Issue) bool {
		return issue.isPull || !slices.ContainsFunc(issue.Labels, func(label string) bool { return strings.EqualFold(label, Label) })
	})
	slices.SortFunc(issues, func(a, b Issue) int { return cmp.Compare(a.Number, b.Number) })
	// One opened during the listing pushes another onto two pages.
	return slices.CompactFunc(issues, func(a, b Issue) bool { return a.Number == b.Number }), nil
}

// Issue gives one issue with its comments, whatever its labels and state.
func (f *Forge) Issue(ctx context.Context, number int) (Issue, error) {
	issue, err := f.api.issue(ctx, number)
	if err == nil && issue.isPull {
		return Issue{}, fault.New(fault.BadInput, "#%d of %s is a pull request", number, f.place.Repository).Fix("Give the number of an issue.")
	}
	if err == nil {
		issue.Comments, err = f.api.comments(ctx, number)
	}
	return issue, f.explain("read the issue", err)
}

// gather converts a list, and refuses one that does not end.
func gather[From, To any](list iter.Seq2[From, error], convert func(From) To) ([]To, error) {
	all := []To{}
	for item, err := range list {
		if err != nil {
			return nil, err
		}
		if len(all) == maxItems {
			return nil, errTooMany()
		}
		all = append(all, convert(item))
	}
	return all, nil
}

func errTooMany() error {
	return fault.New(fault.TooLarge, "the list has more than %d entries", maxItems).Fix("Close some of them.")
}

func fit(text string, limit int, notice string) string {
	if len(text) <= limit {
		return text
	}
	return plaintext.Cut(text, limit-len(notice)) + notice
}
