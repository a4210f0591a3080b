package forge

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"time"
)

// recentlyClosed is how far back a closed pull request is looked for, as Gitea cannot filter by branch.
const recentlyClosed = 200

// gitea also speaks to Forgejo, which keeps the same API.
type gitea struct {
	client    *http.Client
	api, repo string
}

type giteaUser struct{ Login string }

type giteaIssue struct {
	Number             int
	Title, Body, State string
	User               giteaUser
	Labels             []struct{ Name string }
	URL                string    `json:"html_url"`
	PullRequest        *struct{} `json:"pull_request"`
}

type giteaPull struct {
	Number             int
	Title, Body, State string
	Merged             bool
	URL                string `json:"html_url"`
	Head, Base         struct {
		Label, SHA string // Label stays the branch's name after the branch is deleted.
		Repo       int64  `json:"repo_id"`
	}
}

type giteaComment struct {
	User             giteaUser
	Body, Path       string
	Created          time.Time `json:"created_at"`
	Position         int
	OriginalPosition int `json:"original_position"`
}

type giteaReview struct {
	ID          int64
	User        giteaUser
	Body, State string
	Dismissed   bool
	Submitted   time.Time `json:"submitted_at"`
	Comments    int       `json:"comments_count"`
}

type giteaStatus struct {
	Context, Status, Description string
	URL                          string `json:"target_url"`
}

func (g *gitea) get(ctx context.Context, path string, out any) error {
	return call(ctx, g.client, http.MethodGet, g.api+g.repo+path, nil, out)
}

// pages reads until one is empty, since a server chooses its own page size and not every list
// says how long it is. The path ends in "?" or "&".
func pages[Page, Item any](ctx context.Context, g *gitea, path string, items func(Page) []Item) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for number := 1; ; number++ {
			var page Page
			if err := g.get(ctx, fmt.Sprintf("%slimit=50&page=%d", path, number), &page); err != nil {
				yield(*new(Item), err)
				return
			}
			if len(items(page)) == 0 {
				return
			}
			for _, item := range items(page) {
				if !yield(item, nil) {
					return
				}
			}
		}
	}
}

func list[Item any](ctx context.Context, g *gitea, path string) iter.Seq2[Item, error] {
	return pages(ctx, g, path, func(page []Item) []Item { return page })
}

func (g *gitea) labelled(ctx context.Context) ([]Issue, error) {
	return gather(list[giteaIssue](ctx, g, "/issues?state=open&type=issues&labels="+Label+"&"), giteaIssue.convert)
}

func (g *gitea) issue(ctx context.Context, number int) (Issue, error) {
	var issue giteaIssue
	err := g.get(ctx, fmt.Sprintf("/issues/%d", number), &issue)
	return issue.convert(), err
}

func (i giteaIssue) convert() Issue {
	issue := Issue{Number: i.Number, Title: i.Title, Body: i.Body, Author: i.User.Login, URL: i.URL, Open: i.State == "open", isPull: i.PullRequest != nil}
	for _, label := range i.Labels {
		issue.Labels = append(issue.Labels, label.Name)
	}
	return issue
}

func (g *gitea) comments(ctx context.Context, number int) ([]Comment, error) {
	return g.commentsAt(ctx, fmt.Sprintf("/issues/%d/comments", number))
}

// commentsAt reads a list that has no pages.
func (g *gitea) commentsAt(ctx context.Context, path string) ([]Comment, error) {
	var raw []giteaComment
	err := g.get(ctx, path, &raw)
	comments := make([]Comment, len(raw))
	for i, c := range raw {
		comments[i] = Comment{Author: c.User.Login, Body: c.Body, Time: c.Created, Path: c.Path, Line: cmp.Or(c.Position, c.OriginalPosition)}
	}
	return comments, err
}

func (g *gitea) pull(ctx context.Context, branch string, open bool) (*PullRequest, error) {
	path, seen := "/pulls?state=closed&sort=recentupdate&", 0
	if open {
		path = "/pulls?state=open&"
	}
	for p, err := range list[giteaPull](ctx, g, path) {
		seen++
		switch {
		case err != nil:
			return nil, err
		case p.Head.Label == branch && p.Head.Repo == p.Base.Repo:
			return new(p.convert()), nil
		case !open && seen == recentlyClosed:
			return nil, nil
		case seen > maxItems:
			return nil, errTooMany()
		}
	}
	return nil, nil
}

func (g *gitea) create(ctx context.Context, p Proposal) (PullRequest, error) {
	return g.send(ctx, http.MethodPost, "/pulls", giteaProposal{p.Title, p.Body, p.Branch, p.Base})
}

func (g *gitea) update(ctx context.Context, number int, p Proposal) (PullRequest, error) {
	return g.send(ctx, http.MethodPatch, fmt.Sprintf("/pulls/%d", number), giteaProposal{Title: p.Title, Body: p.Body})
}

type giteaProposal struct {
	Title string `json:"title"`
	Body  string `json:"body"`
	Head  string `json:"head,omitempty"`
	Base  string `json:"base,omitempty"`
}

func (g *gitea) send(ctx context.Context, method, path string, p giteaProposal) (PullRequest, error) {
	var pull giteaPull
	err := call(ctx, g.client, method, g.api+g.repo+path, p, &pull)
	return pull.convert(), err
}

func (p giteaPull) convert() PullRequest {
	return PullRequest{Number: p.Number, URL: p.URL, Title: p.Title, Body: p.Body, State: pullState(p.State, p.Merged), Commit: p.Head.SHA}
}

func (g *gitea) checks(ctx context.Context, commit string) ([]Check, error) {
	type combined struct{ Statuses []giteaStatus }
	statuses := pages(ctx, g, "/commits/"+url.PathEscape(commit)+"/status?", func(c combined) []giteaStatus { return c.Statuses })
	return gather(statuses, func(s giteaStatus) Check {
		return Check{Name: s.Context, Outcome: outcome(s.Status), Detail: s.Description, URL: s.URL}
	})
}

func (g *gitea) reviews(ctx context.Context, number int) ([]Comment, error) {
	path := fmt.Sprintf("/pulls/%d/reviews", number)
	reviews, err := gather(list[giteaReview](ctx, g, path+"?"), func(r giteaReview) giteaReview { return r })
	var comments []Comment
	for _, r := range reviews {
		if r.Dismissed {
			r.State = ""
		}
		comments = append(comments, Comment{Author: r.User.Login, Body: r.Body, Time: r.Submitted, Verdict: verdicts[r.State]})
		if r.Comments > 0 {
			onLines, err := g.commentsAt(ctx, fmt.Sprintf("%s/%d/comments", path, r.ID))
			if err != nil {
				return nil, err
			}
			comments = append(comments, onLines...)
		}
	}
	return comments, err
}

func (g *gitea) repository(ctx context.Context) (repository, error) {
	var r struct {
		Owner         giteaUser
		DefaultBranch string `json:"default_branch"`
		Permissions   struct{ Push, Admin bool }
	}
	err := g.get(ctx, "", &r)
	return repository{owner: r.Owner.Login, defaultBranch: r.DefaultBranch, mayPush: r.Permissions.Push, isAdmin: r.Permissions.Admin}, err
}

func (g *gitea) account(ctx context.Context) (account, error) {
	var user giteaUser
	err := call(ctx, g.client, http.MethodGet, g.api+"/user", nil, &user)
	return account{login: user.Login}, err
}

func (*gitea) tokenAdvice() string { return "a token with write:repository, read:issue and read:user" }

func (g *gitea) hasCodeOwners(ctx context.Context, branch string) (bool, error) {
	return anyExists(func(path string) error {
		return g.get(ctx, "/contents/"+path+"?ref="+url.QueryEscape(branch), &struct{}{})
	}, "CODEOWNERS", "docs/CODEOWNERS", ".gitea/CODEOWNERS", ".forgejo/CODEOWNERS")
}

func (g *gitea) protection(ctx context.Context, branch string) (protection, error) {
	var summary struct {
		Protected bool
		MayPush   bool   `json:"user_can_push"`
		Check     bool   `json:"enable_status_check"`
		Approvals int    `json:"required_approvals"`
		Rule      string `json:"effective_branch_protection_name"` // shown only to an administrator
	}
	if err := g.get(ctx, "/branches/"+url.PathEscape(branch), &summary); err != nil || !summary.Protected {
		return protection{}, err
	}
	p := protection{known(!summary.MayPush), known(summary.Check), known(summary.Approvals > 0), Unknown, Unknown}
	if summary.Rule == "" {
		return p, nil
	}
	var rule struct {
		Push          bool   `json:"enable_push"`
		PushableFiles string `json:"unprotected_file_patterns"`
		AwaitsOwners  bool   `json:"block_on_official_review_requests"`
		AdminsGitea   bool   `json:"block_admin_merge_override"`
		AdminsForgejo bool   `json:"apply_to_admins"`
	}
	err := g.get(ctx, "/branch_protections/"+url.PathEscape(summary.Rule), &rule)
	if hidden(err) {
		return p, nil
	}
	p.noPush = known(!rule.Push && rule.PushableFiles == "")
	p.codeOwners, p.admins = known(rule.AwaitsOwners), known(rule.AdminsGitea || rule.AdminsForgejo)
	return p, err
}
