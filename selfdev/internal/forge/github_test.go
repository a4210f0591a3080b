package forge

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestGitHub(t *testing.T) {
	_, s := newStandIn(t)
	suite(t, s)
}

func TestGitHubCheckRuns(t *testing.T) {
	g, s := newStandIn(t)
	f := s.open(t, s.botToken)
	pull := propose(t, s, f, "selfdev/x")
	path := "/commits/" + pull.Commit + "/check-runs"
	var want []Outcome
	for _, run := range []struct {
		status     string
		conclusion any
		want       Outcome
	}{
		{"queued", nil, Pending}, {"in_progress", nil, Pending}, {"completed", "success", Passed},
		{"completed", "neutral", Skipped}, {"completed", "skipped", Skipped}, {"completed", "failure", Failed},
		{"completed", "timed_out", Failed}, {"completed", "cancelled", Failed}, {"completed", "action_required", Failed},
	} {
		g.add(path, object{"name": "test", "status": run.status, "conclusion": run.conclusion, "output": object{"title": nil}})
		want = append(want, run.want)
	}
	g.SetStatus(pull.Commit, "ci", "success")
	status, err := f.Status(t.Context(), "selfdev/x")
	testkit.Must(t, err)
	testkit.DeepEqual(t, each(status.Checks, func(c Check) Outcome { return c.Outcome }), append(want, Passed))
	testkit.DeepEqual(t, status.Outcome, Failed)

	g.change(func() { g.canned[path] = `403 {"message": "Resource not accessible by personal access token"}` })
	status, err = f.Status(t.Context(), "selfdev/x")
	testkit.Must(t, err)
	testkit.DeepEqual(t, status.Outcome, Unseen)
}

func TestGitHubMergedAndForkedPullRequests(t *testing.T) {
	g, s := newStandIn(t)
	f := s.open(t, s.botToken)
	stored := func(pull PullRequest) object { return g.issues[pull.Number-1] }

	merged := propose(t, s, f, "selfdev/x")
	g.change(func() { maps.Copy(stored(merged), object{"state": "closed", "merged_at": "2026-01-26T19:01:12Z"}) })
	forked := propose(t, s, f, "selfdev/x")
	g.change(func() { stored(forked)["head"].(object)["repo"] = object{"id": 2} })

	pull, err := f.PullRequest(t.Context(), "selfdev/x")
	testkit.Must(t, err)
	testkit.DeepEqual(t, []any{pull.Number, pull.State}, []any{merged.Number, StateMerged})
}

func TestGitHubRules(t *testing.T) {
	const (
		rules = `200 [
			{"type": "deletion", "ruleset_id": 8},
			{"type": "pull_request", "ruleset_id": 7, "parameters": {"required_approving_review_count": 1, "require_code_owner_review": true}},
			{"type": "required_status_checks", "ruleset_id": 7, "parameters": {"required_status_checks": [{"context": "ci"}]}}]`
		noClassic = `200 {"protected": true, "protection": {"enabled": false, "required_status_checks": {"enforcement_level": "off", "contexts": []}}}`
	)
	ruleset := func(body string) map[string]string {
		return map[string]string{"/branches/main": noClassic, "/rules/branches/main": rules, "/rulesets/7": "200 " + body}
	}
	classic := func(body string) map[string]string {
		return map[string]string{"/branches/main/protection": "200 " + body}
	}
	for name, c := range map[string]struct {
		canned map[string]string
		want   string
	}{
		"classic, as a bot sees it": {nil, "?y??yy?"},
		"classic, not for admins": {map[string]string{
			"/branches/main": `200 {"protection": {"enabled": true, "required_status_checks": {"enforcement_level": "non_admins", "contexts": ["ci"]}}}`,
		}, "?y??ny?"},
		"classic, no reviews": {classic(`{"enforce_admins": {"enabled": true}}`), "nynnny?"},
		"classic, with a bypass": {classic(`{"enforce_admins": {"enabled": true}, "required_pull_request_reviews":
			{"required_approving_review_count": 2, "bypass_pull_request_allowances": {"users": [{"login": "x"}]}}}`), "yyynny?"},
		"ruleset, as a bot sees it":   {ruleset(`{"current_user_can_bypass": "never"}`), "yyyy?y?"},
		"ruleset, that it can bypass": {ruleset(`{"current_user_can_bypass": "always"}`), "yyyyny?"},
		"ruleset, for everyone":       {ruleset(`{"bypass_actors": []}`), "yyyyyy?"},
		"ruleset, not for admins":     {ruleset(`{"bypass_actors": [{"actor_id": 5, "actor_type": "RepositoryRole", "bypass_mode": "always"}]}`), "yyyyny?"},
		"a plan without rulesets":     {map[string]string{"/branches/main": noClassic, "/rules/branches/main": `403 {"message": "Upgrade"}`}, "nnnnny?"},
		"no CODEOWNERS":               {map[string]string{"/contents/.github/CODEOWNERS": `404 {}`}, "?y?nyy?"},
		"an app":                      {map[string]string{"/api/v3/user": `403 {"message": "Resource not accessible by integration"}`}, "?y??yy?"},
		"a nameless token":            {map[string]string{"/api/v3/user": `403 {}`}, "?y??y??"},
		"a bot that only reads":       {map[string]string{"": `200 {"default_branch": "main", "permissions": {"pull": true}}`}, "?y??yn?"},
	} {
		t.Run(name, func(t *testing.T) {
			g, s := newStandIn(t)
			g.change(func() { maps.Copy(g.canned, c.canned) })
			testkit.DeepEqual(t, diagnose(t, s.open(t, s.botToken), ""), c.want)
		})
	}
}

func TestTheDoctorKnowsGitHubsKindsOfToken(t *testing.T) {
	const private = `200 {"default_branch": "main", "private": true, "permissions": {"push": true}}`
	for name, c := range map[string]struct {
		prefix, repository string
		scopes             *string
		holds              Answer
		says               string
	}{
		"classic":                 {scopes: new("read:org, repo"), repository: private, holds: Yes},
		"for public repositories": {scopes: new("public_repo"), holds: Yes},
		"not for this one":        {scopes: new("public_repo, repo:status"), repository: private, says: "lacks the scope repo"},
		"with no scope":           {scopes: new(""), says: "lacks the scope repo"},
		"fine-grained":            {prefix: "github_pat_", says: "fine-grained"},
	} {
		t.Run(name, func(t *testing.T) {
			g, s := newStandIn(t)
			g.change(func() { g.scopes, g.canned[""] = c.scopes, c.repository })
			findings, err := s.open(t, c.prefix+s.botToken).Diagnose(t.Context(), "")
			testkit.Must(t, err)
			found := findings[slices.IndexFunc(findings, func(f Finding) bool { return f.Check == "bot identity" })]
			if found.Holds != c.holds || !strings.Contains(found.Message, c.says) || c.holds == No && !strings.Contains(found.Fix, "classic") {
				t.Errorf("got %+v", found)
			}
		})
	}
}

func TestARefusedGitHubTokenIsToldWhichKindWorks(t *testing.T) {
	for _, status := range []string{"403", "404"} {
		g, s := newStandIn(t)
		g.change(func() { g.canned[""] = status + " {}" })
		_, err := s.open(t, "github_pat_"+s.botToken).Diagnose(t.Context(), "")
		if hint := fault.From(err).Hint; !strings.Contains(hint, "classic") {
			t.Errorf("%s gave the hint %q", status, hint)
		}
	}
}
