package git_test

import (
	"errors"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
)

const token = `s3cret $(x) '%s\n" token`

// overHTTP serves a repository through git's own server, to those who give the token.
func overHTTP(t *testing.T, repo git.Repo) string {
	backend := &cgi.Handler{Path: testkit.Need(t, "git"), Args: []string{"http-backend"}, Env: []string{
		"GIT_PROJECT_ROOT=" + repo.Dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=test",
	}}
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != token {
			challenge(w)
			return
		}
		backend.ServeHTTP(w, r)
	})
}

func challenge(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
	w.WriteHeader(http.StatusUnauthorized)
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL + "/"
}

func TestPushHeadsAndFetch(t *testing.T) {
	userSettings(t, "[push]\nfollowTags = true\n")
	for name, address := range map[string]func(*testing.T, git.Repo) string{"http": overHTTP, "path": func(_ *testing.T, r git.Repo) string { return r.Dir }} {
		t.Run(name, func(t *testing.T) {
			work, hub, mirror := gittest.New(t), bare(t), bare(t)
			testkit.Must(t, hub.Run(t.Context(), "symbolic-ref", "HEAD", "refs/heads/trunk"))
			remote := git.Remote{URL: address(t, hub), Token: token}
			heads := func() git.Heads {
				heads, err := mirror.Heads(t.Context(), remote)
				testkit.Must(t, err)
				return heads
			}
			testkit.DeepEqual(t, heads(), git.Heads{Branches: map[string]string{}})

			first, second := work.Commit("One", nil), work.Commit("Two", nil)
			work.Git("tag", "--annotate", "--message", "v1", "v1")
			testkit.Must(t, work.Push(t.Context(), remote, first, "trunk"))
			testkit.Must(t, work.Push(t.Context(), remote, second, "a/b"))
			fails(t, work.Push(t.Context(), remote, first, "a/b"), fault.Refused)
			fails(t, work.Push(t.Context(), remote, "+"+first, "a/b"), fault.BadInput)
			fails(t, work.Push(t.Context(), remote, "", "a/b"), fault.BadInput)
			fails(t, work.Push(t.Context(), remote, second, "x:trunk"), fault.BadInput)
			testkit.DeepEqual(t, heads(), git.Heads{Default: "trunk", Branches: map[string]string{"trunk": first, "a/b": second}})
			_, err := hub.Resolve(t.Context(), "v1")
			fails(t, err, fault.NotFound)

			testkit.Must(t, mirror.Fetch(t.Context(), remote, "+refs/heads/a/b:refs/got"))
			got, err := mirror.Resolve(t.Context(), "refs/got")
			testkit.Must(t, err)
			testkit.DeepEqual(t, got, second)
			fails(t, mirror.Fetch(t.Context(), remote, "refs/heads/absent"), fault.NotFound)
		})
	}
}

func TestTokenIsNeitherShownNorStored(t *testing.T) {
	origin, repo, scratch := gittest.New(t), bare(t), filepath.ToSlash(t.TempDir())
	origin.Commit("One", nil)
	address := overHTTP(t, origin.Repo)
	store := "helper = store --file " + scratch + "/stored\n"
	userSettings(t, "[credential]\n"+store+"[credential \""+address+"\"]\n"+store)
	repo.Env = []string{"GIT_TRACE=" + scratch + "/commands"}
	testkit.Must(t, repo.Fetch(t.Context(), git.Remote{URL: address, Token: token}, "main:main"))

	commands, err := os.ReadFile(scratch + "/commands")
	testkit.Must(t, err)
	testkit.DeepEqual(t, []bool{strings.Contains(string(commands), "x-access-token"), strings.Contains(string(commands), "s3cret")}, []bool{true, false})
	_, err = os.Stat(scratch + "/stored")
	testkit.DeepEqual(t, errors.Is(err, os.ErrNotExist), true)

	echoes := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "bad "+token, http.StatusInternalServerError)
	})
	err = repo.Fetch(t.Context(), git.Remote{URL: echoes, Token: token}, "main")
	fails(t, err, fault.Unreachable)
	testkit.DeepEqual(t, strings.Contains(err.Error(), "bad [masked]"), true)
}

func TestTokenDoesNotFollowARedirect(t *testing.T) {
	userSettings(t, "")
	var asked, offered atomic.Bool
	other := serve(t, func(w http.ResponseWriter, r *http.Request) {
		asked.Store(true)
		offered.CompareAndSwap(false, r.Header.Get("Authorization") != "")
		challenge(w)
	})
	moved := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, other+r.RequestURI[1:], http.StatusFound)
	})
	fails(t, bare(t).Fetch(t.Context(), git.Remote{URL: moved, Token: token}, "main"), fault.Refused)
	testkit.DeepEqual(t, []bool{asked.Load(), offered.Load()}, []bool{true, false})
}

func TestRemoteFailures(t *testing.T) {
	repo := bare(t)
	address := overHTTP(t, repo)
	userSettings(t, "[protocol \"ext\"]\nallow = always\n[url \"ext::true \"]\ninsteadOf = /rewritten\n")
	for remote, code := range map[git.Remote]fault.Code{
		{URL: address}:                           fault.Refused,
		{URL: address, Token: "wrong-token"}:     fault.Refused,
		{URL: address, Token: "a\nusername=b"}:   fault.BadSettings,
		{URL: filepath.Join(t.TempDir(), "not")}: fault.Unreachable,
		{URL: "ext::true"}:                       fault.BadInput,
	} {
		fails(t, repo.Fetch(t.Context(), remote, "main"), code)
	}
	err := repo.Fetch(t.Context(), git.Remote{URL: "/rewritten"}, "main")
	testkit.DeepEqual(t, err != nil && strings.Contains(err.Error(), "'ext' not allowed"), true)
}
