// Package forgetest runs a real Gitea on loopback, and acts on it as a repository's owner would.
// It needs gitea on the PATH, which .ci/gitea installs, and takes a few seconds to start.
package forgetest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
)

// The accounts, and their private repository. The bot can write to it but not administer it.
const (
	Owner      = "owner"
	Bot        = "bot"
	Repository = Owner + "/project"

	password = "only-for-this-test"
)

// Gitea is a running server. A failure in any method ends the test that started it.
type Gitea struct {
	URL        string // for SELF_DEV_FORGE_URL
	Remote     string // the repository's git address
	OwnerToken string
	BotToken   string

	t      testing.TB
	labels map[string]int64
}

// Fields is a JSON object for [Gitea.Call].
type Fields map[string]any

// Start gives a server whose repository holds seed's main. That branch takes no push from anyone,
// and needs the check "ci", an approval, and its code owners' review.
func Start(t testing.TB, seed *gittest.Repo) *Gitea {
	t.Helper()
	g := &Gitea{URL: serve(t, Owner, Bot), t: t, labels: map[string]int64{}}
	g.Remote = g.URL + "/" + Repository + ".git"
	g.OwnerToken = g.newToken(Owner, "all")
	g.BotToken = g.newToken(Bot, "write:repository", "read:issue", "read:user")

	g.send(Owner, g.OwnerToken, http.MethodPost, "/user/repos", Fields{"name": "project", "private": true, "default_branch": "main"}, nil)
	g.Call(http.MethodPut, "/collaborators/"+Bot, Fields{"permission": "write"}, nil)
	g.Push(seed, "main", "main")
	testkit.Eventually(t, "the first push to be taken in", func() bool {
		var repository struct{ Empty bool }
		g.Call(http.MethodGet, "", nil, &repository)
		return !repository.Empty
	})
	g.Call(http.MethodPost, "/branch_protections", Fields{
		"rule_name": "main", "enable_push": false, "enable_status_check": true, "status_check_contexts": []string{"ci"},
		"required_approvals": 1, "block_on_official_review_requests": true, "block_admin_merge_override": true,
	}, nil)
	return g
}

// Push moves a branch to a commit of from.
func (g *Gitea) Push(from *gittest.Repo, commit, branch string) {
	g.t.Helper()
	testkit.Must(g.t, from.Push(g.t.Context(), git.Remote{URL: g.Remote, Token: g.OwnerToken}, commit, branch))
}

// OpenIssue gives the new issue's number. Labels are made as needed.
func (g *Gitea) OpenIssue(title, body string, labels ...string) int {
	g.t.Helper()
	var issue struct{ Number int }
	g.Call(http.MethodPost, "/issues", Fields{"title": title, "body": body}, &issue)
	for _, label := range labels {
		g.Label(issue.Number, label)
	}
	return issue.Number
}

// Label puts a label on an issue or a pull request.
func (g *Gitea) Label(number int, name string) {
	g.t.Helper()
	if g.labels[name] == 0 {
		var label struct{ ID int64 }
		g.Call(http.MethodPost, "/labels", Fields{"name": name, "color": "#336699"}, &label)
		g.labels[name] = label.ID
	}
	g.Call(http.MethodPost, fmt.Sprintf("/issues/%d/labels", number), Fields{"labels": []int64{g.labels[name]}}, nil)
}

// Comment comments on an issue or a pull request.
func (g *Gitea) Comment(number int, body string) {
	g.t.Helper()
	g.Call(http.MethodPost, fmt.Sprintf("/issues/%d/comments", number), Fields{"body": body}, nil)
}

// Close closes an issue or a pull request.
func (g *Gitea) Close(number int) {
	g.t.Helper()
	g.Call(http.MethodPatch, fmt.Sprintf("/issues/%d", number), Fields{"state": "closed"}, nil)
}

// SetStatus reports a check as "pending", "success", "failure" or "error".
func (g *Gitea) SetStatus(commit, name, state string) {
	g.t.Helper()
	g.Call(http.MethodPost, "/statuses/"+commit, Fields{"context": name, "state": state, "description": name + ": " + state}, nil)
}

// RequestChanges reviews a pull request, with a remark on one line.
func (g *Gitea) RequestChanges(number int, body, path string, line int, remark string) {
	g.t.Helper()
	g.Call(http.MethodPost, fmt.Sprintf("/pulls/%d/reviews", number), Fields{
		"event": "REQUEST_CHANGES", "body": body, "comments": []Fields{{"path": path, "new_position": line, "body": remark}},
	}, nil)
}

// Squash merges a pull request. Gitea turns that down for a while after each push, until it has checked for conflicts.
func (g *Gitea) Squash(number int) {
	g.t.Helper()
	testkit.Eventually(g.t, "the pull request is merged", func() bool {
		status, _ := g.exchange(Owner, g.OwnerToken, http.MethodPost, fmt.Sprintf("/repos/%s/pulls/%d/merge", Repository, number), Fields{"Do": "squash"})
		return status == http.StatusOK
	})
}

// Call uses the API at a path under the repository, such as "/pulls/2". In and out may be nil.
func (g *Gitea) Call(method, path string, in Fields, out any) {
	g.t.Helper()
	g.send(Owner, g.OwnerToken, method, "/repos/"+Repository+path, in, out)
}

func (g *Gitea) newToken(account string, scopes ...string) string {
	g.t.Helper()
	var token struct{ SHA1 string }
	g.send(account, password, http.MethodPost, "/users/"+account+"/tokens", Fields{"name": "test", "scopes": scopes}, &token)
	return token.SHA1
}

func (g *Gitea) send(account, secret, method, path string, in Fields, out any) {
	g.t.Helper()
	status, reply := g.exchange(account, secret, method, path, in)
	if status >= http.StatusMultipleChoices {
		g.t.Fatalf("%s %s: %d: %s", method, path, status, reply)
	}
	if out != nil {
		testkit.Must(g.t, json.Unmarshal(reply, out))
	}
}

func (g *Gitea) exchange(account, secret, method, path string, in Fields) (status int, reply []byte) {
	g.t.Helper()
	body, err := json.Marshal(in)
	testkit.Must(g.t, err)
	request, err := http.NewRequestWithContext(g.t.Context(), method, g.URL+"/api/v1"+path, bytes.NewReader(body))
	testkit.Must(g.t, err)
	request.Header.Set("Content-Type", "application/json")
	request.SetBasicAuth(account, secret)
	response, err := http.DefaultClient.Do(request)
	testkit.Must(g.t, err)
	defer response.Body.Close()
	reply, err = io.ReadAll(response.Body)
	testkit.Must(g.t, err)
	return response.StatusCode, reply
}
