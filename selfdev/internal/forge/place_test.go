package forge

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestLocate(t *testing.T) {
	onGitHub, own := &Place{"https://github.com", "o/r"}, &Place{"https://git.example/sub", "o/r"}
	for _, c := range []struct {
		remote, server, repository string
		want                       *Place
	}{
		{"https://github.com/o/r.git", "", "", onGitHub},
		{"https://me@GitHub.com/o/r/", "", "", onGitHub},
		{"git@github.com:o/r.git", "", "", onGitHub},
		{"ssh://git@ssh.github.com:443/o/r", "", "", onGitHub},
		{"git@work-alias:o/r", "https://api.github.com/", "", onGitHub},
		{"", "", "o/r", onGitHub},
		{"https://git.example/sub/o/r.git", "https://git.example/sub/", "", own},
		{"/srv/mirror.git", "https://git.example/sub/api/v1", "o/r", own},
		{"git@github.com:o/.github", "", "", &Place{"https://github.com", "o/.github"}},

		{"", "", "", nil},
		{"/srv/github.com/o/r", "", "", nil},
		{`C:\repos\r`, "", "", nil},
		{"https://github.com.example/o/r", "", "", nil},
		{"git@git.example:o/r", "", "o/r", nil},
	} {
		place, err := Locate(c.remote, c.server, c.repository)
		testkit.Must(t, err)
		testkit.DeepEqual(t, place, c.want)
	}
}

func TestLocateRefuses(t *testing.T) {
	for _, server := range []string{"git.example", "ssh://git.example", "https://me:hunter2@git.example", "https://git.example?x=1"} {
		_, err := Locate("", server, "o/r")
		fails(t, err, fault.BadSettings, "SELF_DEV_FORGE_URL")
		testkit.DeepEqual(t, strings.Contains(err.Error(), "hunter2"), false)
	}
	for _, repository := range []string{"", "r", "o/r/x", "o/..", "../r", "o/r?x"} {
		_, err := Locate("/srv/o/r", "https://git.example", repository)
		fails(t, err, fault.BadSettings, "GITHUB_REPO_FULL_NAME")
	}
}

func TestOpenSaysWhatIsWrongWithAServer(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	place := Place{server.URL, "o/r"}
	_, err := Open(t.Context(), place, "")
	fails(t, err, fault.BadSettings, "does not answer as GitHub Enterprise, Gitea or Forgejo")
	_, err = Open(t.Context(), place, "token\n")
	fails(t, err, fault.BadSettings, "line break")

	hangsUp := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer hangsUp.Close()
	_, err = Open(t.Context(), Place{hangsUp.URL, "o/r"}, "")
	fails(t, err, fault.Unreachable, hangsUp.URL)
}
