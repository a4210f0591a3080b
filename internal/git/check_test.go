package git_test

import (
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
)

func sorts(t *testing.T, check func(string) error, good, bad []string) {
	t.Helper()
	for _, text := range good {
		if err := check(text); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
	for _, text := range bad {
		if err := check(text); !fault.Is(err, fault.BadInput) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

var (
	branches = []string{"main", "release/2.1", "selfdev/issue-7", "größe", "a+b", "a@b", "0123abc"}
	noRefs   = []string{
		"", "-x", "--upload-pack=x", "+main", "a:b", "a..b", "main@{1}", "@", "a b", "a\nb", "a\x7f", "a\xff", "a\u202e", "*", "a?", "a[", `a\b`,
		"/a", "a/", "a//b", ".a", "a/.b", "a.", "a.lock", "a.lock/b", "../x", ":/text", "a^{tree}", "~1", strings.Repeat("a", 251),
	}
)

func TestCheckRef(t *testing.T) {
	sorts(t, git.CheckRef, append([]string{"HEAD", "main~2", "v1^", "v1^2~"}, branches...), noRefs)
}

func TestCheckBranch(t *testing.T) {
	sorts(t, git.CheckBranch, branches, append([]string{"HEAD", "main~2"}, noRefs...))
	repo := gittest.New(t)
	for _, name := range branches {
		repo.Git("check-ref-format", "refs/heads/"+name)
	}
}

func TestCheckRemote(t *testing.T) {
	sorts(t, git.CheckRemote, []string{
		"https://git.example/o/r.git", "https://me@git.example:8443/o/r", "git@git.example:o/r.git", "ssh://git@git.example:22/o/r", "ssh://[::1]/r",
		"/srv/r.git", "../my repo", `C:\repos\r`, "file:///srv/r", "/srv/a-b/-c",
	}, []string{
		"", "--upload-pack=x", "ssh://-oProxyCommand=x/r", "git@-oProxyCommand=x:r", "ssh://[-x]/r", "ext::sh -c x", "fd::3", "ftp://git.example/r", "/srv/r\n",
		"https://me:hunter2@git.example/r", "https://ghp_" + strings.Repeat("a1B2", 9) + "@git.example/r",
	})
}
