package forge

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/forgetest"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
)

func TestGitea(t *testing.T) {
	t.Parallel()
	work := gittest.New(t)
	bare := work.Commit("Start", map[string]string{"notes.txt": "start\n"})
	work.Commit("Name the owners", map[string]string{".gitea/CODEOWNERS": ".* @owner\n"})
	g := forgetest.Start(t, work)

	pushes := 0
	s := server{owner: g, url: g.URL, ownerToken: g.OwnerToken, botToken: g.BotToken}
	s.push = func(branch string) string {
		pushes++
		commit := work.Commit("Change", map[string]string{"notes.txt": fmt.Sprintln(pushes)})
		g.Push(work, commit, branch)
		testkit.Eventually(t, "Gitea to notice the push", func() bool {
			pull, err := s.open(t, g.BotToken).api.pull(t.Context(), branch, true)
			return err == nil && (pull == nil || pull.Commit == commit)
		})
		return commit
	}
	suite(t, s)

	t.Run("the bot cannot push main", func(t *testing.T) {
		remote := git.Remote{URL: g.Remote, Token: g.BotToken}
		testkit.Must(t, work.Push(t.Context(), remote, "HEAD", "selfdev/allowed"))
		fails(t, work.Push(t.Context(), remote, "HEAD", "main"), fault.Refused, "protected")
	})
	t.Run("a closed pull request outlives its branch", func(t *testing.T) {
		f := s.open(t, g.BotToken)
		pull := propose(t, s, f, "selfdev/deleted")
		g.Close(pull.Number)
		g.Call(http.MethodDelete, "/branches/selfdev/deleted", nil, nil)
		status, err := f.Status(t.Context(), "selfdev/deleted")
		testkit.Must(t, err)
		testkit.DeepEqual(t, []any{status.Number, status.State}, []any{pull.Number, StateClosed})
	})
	t.Run("weak rules", func(t *testing.T) {
		testkit.DeepEqual(t, diagnose(t, s.open(t, g.BotToken), "main"), "yyy??y?")
		g.Push(work, bare, "weak/no-owners")
		g.Push(work, "HEAD", "weak/owners")
		g.Call(http.MethodPost, "/branch_protections", forgetest.Fields{"rule_name": "weak/*", "enable_push": true, "required_approvals": 1}, nil)
		testkit.DeepEqual(t, diagnose(t, s.open(t, g.BotToken), "weak/no-owners"), "nnyn?y?")
		testkit.DeepEqual(t, diagnose(t, s.open(t, g.OwnerToken), "weak/owners"), "nnynnn?")

		g.Call(http.MethodPut, "/collaborators/bot", forgetest.Fields{"permission": "admin"}, nil)
		testkit.DeepEqual(t, diagnose(t, s.open(t, g.BotToken), "main"), "yyyyyn?")
		g.Call(http.MethodPatch, "/branch_protections/main", forgetest.Fields{"unprotected_file_patterns": "*.go"}, nil)
		testkit.DeepEqual(t, diagnose(t, s.open(t, g.OwnerToken), "main"), "nyyyyn?")
	})
}
