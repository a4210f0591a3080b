package forge

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/google/go-github/v93/github"
)

type gitHub struct {
	client      *github.Client
	owner, name string
}

func newGitHub(client *http.Client, api, repository string) (dialect, error) {
	c, err := github.NewClient(github.WithHTTPClient(client), github.WithURLs(&api, nil), github.WithDisableRateLimitCheck())
	owner, name, _ := strings.Cut(repository, "/")
	return &gitHub{c, owner, name}, err
}

func fullPages() github.ListOptions { return github.ListOptions{PerPage: 100} }

func (g *gitHub) labelled(ctx context.Context) ([]Issue, error) {
	options := &github.IssueListByRepoOptions{State: "open", Labels: []string{Label}, ListOptions: fullPages()}
	return gather(g.client.Issues.ListByRepoIter(ctx, g.owner, g.name, options), issueOfGitHub)
}

func (g *gitHub) issue(ctx context.Context, number int) (Issue, error) {
	issue, _, err := g.client.Issues.Get(ctx, g.owner, g.name, number)
	return issueOfGitHub(issue), err
}

func issueOfGitHub(i *github.Issue) Issue {
	issue := Issue{
		Number: i.GetNumber(), Title: i.GetTitle(), Body: i.GetBody(), Author: i.GetUser().GetLogin(),
		URL: i.GetHTMLURL(), Open: i.GetState() == "open", isPull: i.GetPullRequestLinks() != nil,
	}
	for _, label := range i.GetLabels() {
		issue.Labels = append(issue.Labels, label.GetName())
	}
	return issue
}

func (g *gitHub) comments(ctx context.Context, number int) ([]Comment, error) {
	list := g.client.Issues.ListCommentsIter(ctx, g.owner, g.name, number, &github.IssueListCommentsOptions{ListOptions: fullPages()})
	return gather(list, func(c *github.IssueComment) Comment {
		return Comment{Author: c.GetUser().GetLogin(), Body: c.GetBody(), Time: c.GetCreatedAt().Time}
	})
}

func (g *gitHub) pull(ctx context.Context, branch string, open bool) (*PullRequest, error) {
	options := &github.PullRequestListOptions{State: "closed", Head: g.owner + ":" + branch, Sort: "created", Direction: "desc"}
	if open {
		options.State = "open"
	}
	pulls, _, err := g.client.PullRequests.List(ctx, g.owner, g.name, options)
	for _, p := range pulls {
		// The filter alone also lets through a fork with the same owner.
		if p.GetHead().GetRef() == branch && p.GetHead().GetRepo().GetID() == p.GetBase().GetRepo().GetID() {
			return new(pullOfGitHub(p)), nil
		}
	}
	return nil, err
}

func (g *gitHub) create(ctx context.Context, p Proposal) (PullRequest, error) {
	pull, _, err := g.client.PullRequests.Create(ctx, g.owner, g.name, github.CreatePullRequest{Head: p.Branch, Base: p.Base, Title: &p.Title, Body: &p.Body})
	return pullOfGitHub(pull), err
}

func (g *gitHub) update(ctx context.Context, number int, p Proposal) (PullRequest, error) {
	pull, _, err := g.client.PullRequests.Edit(ctx, g.owner, g.name, number, &github.PullRequest{Title: &p.Title, Body: &p.Body})
	return pullOfGitHub(pull), err
}

func pullOfGitHub(p *github.PullRequest) PullRequest {
	return PullRequest{
		Number: p.GetNumber(), URL: p.GetHTMLURL(), Title: p.GetTitle(), Body: p.GetBody(), Commit: p.GetHead().GetSHA(),
		State: pullState(p.GetState(), !p.GetMergedAt().IsZero()), // lists leave out "merged"
	}
}

func (g *gitHub) checks(ctx context.Context, commit string) ([]Check, error) {
	list := g.client.Checks.ListCheckRunsForRefIter(ctx, g.owner, g.name, commit, &github.ListCheckRunsOptions{ListOptions: fullPages()})
	runs, err := gather(list, func(run *github.CheckRun) Check {
		check := Check{Name: run.GetName(), Outcome: Pending, Detail: run.GetOutput().GetTitle(), URL: run.GetHTMLURL()}
		if run.GetStatus() == "completed" {
			check.Outcome, check.Detail = outcome(run.GetConclusion()), cmp.Or(check.Detail, run.GetConclusion())
		}
		return check
	})
	if answered(err, http.StatusForbidden) {
		runs = []Check{{Name: "check runs", Outcome: Unseen, Detail: "this token may not read them"}}
	} else if err != nil {
		return nil, err
	}
	statuses, err := gather(g.client.Repositories.ListStatusesIter(ctx, g.owner, g.name, commit, new(fullPages())), func(s *github.RepoStatus) Check {
		return Check{Name: s.GetContext(), Outcome: outcome(s.GetState()), Detail: s.GetDescription(), URL: s.GetTargetURL()}
	})
	seen := map[string]bool{}
	for _, status := range statuses { // newest first
		if name := strings.ToLower(status.Name); !seen[name] {
			seen[name], runs = true, append(runs, status)
		}
	}
	return runs, err
}

func (g *gitHub) reviews(ctx context.Context, number int) ([]Comment, error) {
	reviews, err := gather(g.client.PullRequests.ListReviewsIter(ctx, g.owner, g.name, number, new(fullPages())), func(r *github.PullRequestReview) Comment {
		return Comment{Author: r.GetUser().GetLogin(), Body: r.GetBody(), Time: r.GetSubmittedAt().Time, Verdict: verdicts[r.GetState()]}
	})
	if err != nil {
		return nil, err
	}
	list := g.client.PullRequests.ListCommentsIter(ctx, g.owner, g.name, number, &github.PullRequestListCommentsOptions{ListOptions: fullPages()})
	onLines, err := gather(list, func(c *github.PullRequestComment) Comment {
		return Comment{Author: c.GetUser().GetLogin(), Body: c.GetBody(), Time: c.GetCreatedAt().Time, Path: c.GetPath(), Line: cmp.Or(c.GetLine(), c.GetOriginalLine())}
	})
	return append(reviews, onLines...), err
}

func (g *gitHub) repository(ctx context.Context) (repository, error) {
	r, _, err := g.client.Repositories.Get(ctx, g.owner, g.name)
	return repository{r.GetOwner().GetLogin(), r.GetDefaultBranch(), r.GetPermissions().GetPush(), r.GetPermissions().GetAdmin(), r.GetPrivate()}, err
}

func (g *gitHub) account(ctx context.Context) (account, error) {
	user, response, err := g.client.Users.Get(ctx, "")
	if answered(err, http.StatusForbidden) && strings.Contains(err.Error(), "by integration") {
		return account{}, errApp
	}
	if err != nil {
		return account{}, err
	}
	listed := response.Header.Values("X-OAuth-Scopes")
	return account{user.GetLogin(), len(listed) > 0, strings.Fields(strings.ReplaceAll(strings.Join(listed, ","), ",", " "))}, nil
}

func (*gitHub) tokenAdvice() string {
	return "a classic token with the scope repo, since a fine-grained one does not work for a collaborator or for check runs"
}

func (g *gitHub) hasCodeOwners(ctx context.Context, branch string) (bool, error) {
	return anyExists(func(path string) error {
		_, _, _, err := g.client.Repositories.GetContents(ctx, g.owner, g.name, path, &github.RepositoryContentGetOptions{Ref: branch})
		return err
	}, ".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
}

// protection adds up GitHub's two systems, which both apply.
func (g *gitHub) protection(ctx context.Context, branch string) (protection, error) {
	classic, err := g.classicProtection(ctx, branch)
	if err != nil {
		return protection{}, err
	}
	sets, err := g.rulesets(ctx, branch)
	sum := protection{
		max(classic.noPush, sets.noPush), max(classic.check, sets.check), max(classic.review, sets.review),
		max(classic.codeOwners, sets.codeOwners), min(classic.admins, sets.admins),
	}
	if sum.noPush == No {
		sum.admins = No
	}
	return sum, err
}

// Where a system has no rules, it has none that administrators escape.
var noRules = protection{admins: Yes}

func (g *gitHub) classicProtection(ctx context.Context, branch string) (protection, error) {
	// Anyone who can read the branch sees this much. The library's type lacks these fields.
	var summary struct {
		Protection struct {
			Enabled bool `json:"enabled"`
			Checks  struct {
				Level    string   `json:"enforcement_level"`
				Contexts []string `json:"contexts"`
			} `json:"required_status_checks"`
		} `json:"protection"`
	}
	request, err := g.client.NewRequest(ctx, http.MethodGet, "repos/"+g.owner+"/"+g.name+"/branches/"+url.PathEscape(branch), nil)
	if err == nil {
		_, err = g.client.Do(request, &summary)
	}
	if err != nil || !summary.Protection.Enabled {
		return noRules, err
	}
	checks := summary.Protection.Checks
	p := protection{Unknown, known(checks.Level != "off" && len(checks.Contexts) > 0), Unknown, Unknown, Unknown}
	if checks.Level != "off" {
		p.admins = known(checks.Level == "everyone")
	}

	full, _, err := g.client.Repositories.GetBranchProtection(ctx, g.owner, g.name, branch)
	if hidden(err) {
		return p, nil
	}
	reviews := full.GetRequiredPullRequestReviews()
	p.noPush, p.review = known(reviews != nil), known(reviews.GetRequiredApprovingReviewCount() > 0)
	p.codeOwners, p.admins = known(reviews.GetRequireCodeOwnerReviews()), known(full.GetEnforceAdmins().GetEnabled())
	if bypass := reviews.GetBypassPullRequestAllowances(); bypass != nil && len(bypass.Users)+len(bypass.Teams)+len(bypass.Apps) > 0 {
		p.admins = No
	}
	return p, err
}

func (g *gitHub) rulesets(ctx context.Context, branch string) (protection, error) {
	rules, err := gather(g.client.Repositories.ListRulesForBranchIter(ctx, g.owner, g.name, branch, new(fullPages())), func(rule any) any { return rule })
	if hidden(err) {
		return noRules, nil // an older server, or a plan without rulesets
	}
	p, sets := noRules, map[int64]bool{}
	for _, rule := range rules {
		switch rule := rule.(type) {
		case *github.PullRequestBranchRule:
			sets[rule.RulesetID], p.noPush = true, Yes
			p.review = max(p.review, known(rule.Parameters.RequiredApprovingReviewCount > 0))
			p.codeOwners = max(p.codeOwners, known(rule.Parameters.RequireCodeOwnerReview))
		case *github.RequiredStatusChecksBranchRule:
			sets[rule.RulesetID] = true
			p.check = max(p.check, known(len(rule.Parameters.RequiredStatusChecks) > 0))
		}
	}
	for id := range sets {
		set, _, err := g.client.Repositories.GetRuleset(ctx, g.owner, g.name, id, true)
		switch {
		case hidden(err):
			p.admins = min(p.admins, Unknown)
		case err != nil:
			return p, err
		case len(set.BypassActors) > 0 || set.CurrentUserCanBypass != nil && *set.CurrentUserCanBypass != github.BypassModeNever:
			p.admins = No
		case set.BypassActors == nil: // shown only to those who may edit the ruleset
			p.admins = min(p.admins, Unknown)
		}
	}
	return p, err
}
