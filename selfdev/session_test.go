package selfdev_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
	"github.com/fleetpost/fleetpost/selfdev"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

func TestToolsActOnTheIssueLastStarted(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.session()
	a.refused("read_file", args{"path": "app.txt"}, fault.Refused, "start_issue")
	holds(t, a.call("start_issue", args{"issue": 7}), "Started selfdev/issue-7 from main")
	a.write("app.txt", "fixed\n")
	holds(t, a.call("start_issue", args{"issue": "Tidy docs"}), "Started selfdev/tidy-docs")
	testkit.Equal(t, a.read("app.txt"), "broken\n")
	a.write("app.txt", "fixed\n")
	testkit.Equal(t, len(r.workspaces()), 1)

	for _, bad := range []any{"", "../main", "a/b", "-f", "a..b", "x.lock", "a:main", 0, -1, 1.5, 1e12, nil, strings.Repeat("a", 61)} {
		a.refused("start_issue", args{"issue": bad}, fault.BadInput)
	}
	for range 2 {
		holds(t, a.call("start_issue", args{"issue": "7"}), "Resumed selfdev/issue-7", "Attempts left: 5")
	}
	a.refused("submit_pr", args{"title": " "}, fault.BadInput)
	holds(t, a.call("submit_pr", args{"title": "Fix"}), `"pushed":true`, "no forge")
	a.refused("submit_pr", args{"title": "Fix"}, gateway.Repeated)
	a.write("more.txt", "more\n")
	a.call("submit_pr", args{"title": "Fix"})
	testkit.Equal(t, r.origin.Git("rev-list", "--count", "main..selfdev/issue-7"), "2")
	a.refused("list_assigned_issues", nil, fault.BadSettings, "no forge")
	a.refused("check_pr_status", nil, fault.BadSettings, "SELF_DEV_FORGE_URL")
}

func TestTheCheckoutNamesTheRemoteAndIsNeverTouched(t *testing.T) {
	t.Parallel()
	r, checkout := newRig(t), gittest.New(t)
	checkout.Commit("Mine", map[string]string{"sub/mine.txt": "mine\n"})
	r.config.Remote, r.config.Checkout = "", filepath.Join(checkout.Path, "sub")
	a := r.session()
	a.refused("start_issue", args{"issue": "fix"}, fault.NoSettings, "checkout that has an origin", "SELF_DEV_REPO_REMOTE")

	relative, err := filepath.Rel(checkout.Path, r.origin.Path)
	testkit.Must(t, err)
	checkout.Git("remote", "add", "origin", relative)
	before := contents(t, checkout.Path)
	a.call("start_issue", args{"issue": "fix"})
	a.write("app.txt", "fixed\n")
	a.call("submit_pr", args{"title": "Fix"})
	testkit.Equal(t, r.origin.Git("show", "selfdev/fix:app.txt"), "fixed")
	testkit.Equal(t, maps.Equal(contents(t, checkout.Path), before), true)
}

func TestTheBaseBranchAndTheManifestCanBeNamed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.origin.Git("branch", "develop")
	r.personCommits("develop", map[string]string{"ops/fleet.yaml": "version: 1\nprotected_paths: [docs]\n"})
	r.config.BaseBranch, r.config.ManifestPath = "develop", "ops/fleet.yaml"
	a := r.start("fix")
	a.refused("delete_file", args{"path": "docs/guide.md"}, fault.Refused)
	a.refused("delete_file", args{"path": "ops/fleet.yaml"}, fault.Refused)

	r.config.BaseBranch = "absent"
	r.session().refused("start_issue", args{"issue": "other"}, fault.NotFound, "SELF_DEV_BASE_BRANCH")
}

func TestARemoteOnATaskBranchIsNoBase(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.origin.Git("switch", "--quiet", "--create", "selfdev/under-review")
	testkit.Equal(t, r.start("fix").Opening().BaseBranch, "main")
}

func TestReadinessWritesNothing(t *testing.T) {
	t.Parallel()
	r := newWalledRig(t)
	sandbox, problems := selfdev.Ready(t.Context(), r.config)
	testkit.Equal(t, sandbox, "bubblewrap")
	testkit.Equal(t, len(problems), 0)
	left, err := os.ReadDir(r.config.Dir)
	testkit.Must(t, err)
	testkit.Equal(t, len(left), 0)

	r.config.Remote, r.config.Checkout, r.config.TestCommand = "", t.TempDir(), ""
	_, problems = selfdev.Ready(t.Context(), r.config)
	testkit.Equal(t, len(problems), 2)
}
