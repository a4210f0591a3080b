package selfdev

import (
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
)

// Detection uses no network, so none of these addresses is contacted.
func TestDetectionFromTheOrigin(t *testing.T) {
	const token = "ghp_made-up"
	for _, c := range []struct {
		origin, forgeURL, token string
		url, repository         string
		getsToken               bool
	}{
		{"https://github.com/o/r.git", "", token, "https://github.com/o/r.git", "o/r", true},
		{"https://me:password@github.com/o/r", "", token, "https://github.com/o/r", "o/r", true},
		{"git@github.com:o/r.git", "", token, "https://github.com/o/r.git", "o/r", true},
		{"ssh://git@github.com/o/r.git", "", token, "https://github.com/o/r.git", "o/r", true},
		{"git@github.com:o/r.git", "", "", "git@github.com:o/r.git", "o/r", false},
		{"https://git.example/o/r.git", "https://git.example", token, "https://git.example/o/r.git", "o/r", true},
		{"https://git.example/o/r.git", "", "its-own", "https://git.example/o/r.git", "", true},
		{"https://other.example/o/r.git", "", token, "https://other.example/o/r.git", "", false},
		{"https://other.example/o/r.git", "", "gho_made-up", "https://other.example/o/r.git", "", false},
		{"https://other.example/o/r.git", "", "ghs_made-up", "https://other.example/o/r.git", "", false},
		{"https://other.example/o/r.git", "https://git.example", "its-own", "https://other.example/o/r.git", "o/r", false},
	} {
		checkout := gittest.New(t)
		checkout.Git("remote", "add", "origin", c.origin)
		repo, err := Open(t.Context(), Config{Dir: t.TempDir(), Checkout: checkout.Path, ForgeURL: c.forgeURL, Token: c.token})
		if err != nil {
			t.Fatal(err)
		}
		var repository string
		if repo.place != nil {
			repository = repo.place.Repository
		}
		if repo.Remote() != c.url || repository != c.repository || (repo.remote.Token != "") != c.getsToken {
			t.Errorf("%+v: got %+v and %q", c, repo.remote, repository)
		}
	}
}
