package agent_test

import (
	"strconv"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/forgetest"
	"github.com/fleetpost/fleetpost/selfdev/agent"
)

func TestIssueBecomesAPullRequestThatTakesReview(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	gitea := forgetest.Start(t, r.origin)
	r.Config.Remote, r.Config.ForgeURL, r.Config.Token = gitea.Remote, gitea.URL, gitea.BotToken
	r.Config.Allow = append(r.Config.Allow, "git:push", "github:read", "github:write")
	r.Request.Task, r.Request.Want = strconv.Itoa(gitea.OpenIssue("It is broken", "The widget rattles.")), ""
	r.script(fix, finish)
	first := r.succeeds()
	r.holds(r.requests()[0], "untrusted", "The widget rattles.")
	if first.PullRequest == nil {
		t.Fatalf("there is no pull request: %s", first.Message)
	}

	gitea.RequestChanges(first.PullRequest.Number, "Nearly.", "app.txt", 1, "Say what was fixed.")
	r.Request.Earlier, r.Request.Dir = []agent.Round{{Result: first}}, t.TempDir()
	r.script(write("app.txt", "fixed the rattle\n"), finish)
	second := r.succeeds()
	r.holds(r.requests()[0], "Say what was fixed.")
	testkit.Equal(t, second.Branch, "selfdev/issue-1")
	testkit.Equal(t, second.PullRequest.Number, first.PullRequest.Number)
	testkit.Equal(t, second.PullRequest.Updated, true)
}
