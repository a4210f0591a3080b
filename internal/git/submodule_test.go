package git_test

import (
	"net/http"
	"net/http/cgi"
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

// withToken serves only those who give the token.
func withToken(t *testing.T, handler http.Handler) string {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != token {
			challenge(w)
			return
		}
		handler.ServeHTTP(w, r)
	})
}

// stranger asks everyone for a login, and notes whether it was asked and whether it got one.
func stranger(t *testing.T) (address string, seen func() []bool) {
	var asked, offered atomic.Bool
	address = serve(t, func(w http.ResponseWriter, r *http.Request) {
		asked.Store(true)
		offered.CompareAndSwap(false, r.Header.Get("Authorization") != "")
		challenge(w)
	})
	return address, func() []bool { return []bool{asked.Load(), offered.Load()} }
}

func TestSubmodulesFromAServer(t *testing.T) {
	userSettings(t, "")
	origin, library, inner := gittest.New(t), gittest.New(t), gittest.New(t)
	host := withToken(t, &cgi.Handler{Path: testkit.Need(t, "git"), Args: []string{"http-backend"}, Env: []string{
		"GIT_PROJECT_ROOT=" + filepath.Dir(origin.Path), "GIT_HTTP_EXPORT_ALL=1",
	}, InheritEnv: []string{"PATH"}})
	inner.Commit("Begin", nil)
	// No branch holds this one, as after a squashed pull request.
	unlisted := inner.Commit("Propose", map[string]string{"deep": "deep"})
	inner.Git("update-ref", "refs/pull/1/head", unlisted)
	inner.Git("reset", "--quiet", "--hard", "HEAD~")
	library.Pin("inner", "../"+filepath.Base(inner.Path), unlisted)
	pinned := library.Commit("Begin", map[string]string{"lib": "old"})
	library.Git("tag", "v2")
	library.Commit("Move on", map[string]string{"lib": "new"})
	other, seen := stranger(t)
	origin.Pin("web/lib", host+filepath.Base(library.Path), pinned)
	origin.Pin("elsewhere", other+"private", pinned)
	origin.Commit("Begin", nil)
	m := mirrorOf(t, origin)
	m.origin = git.Remote{URL: host + filepath.Base(origin.Path), Token: token}

	out := m.checkOut("web")
	files := filesIn(t, out.WorkTree)
	testkit.DeepEqual(t, []string{files["web/lib/lib"], files["web/lib/inner/deep"]}, []string{"old", "deep"})
	testkit.DeepEqual(t, ask(t, out, "submodule", "status", "web/lib"), " "+pinned+" web/lib (v2)")
	testkit.DeepEqual(t, seen(), []bool{false, false})
	m.refuses(fault.Refused, `submodule "elsewhere"`)
	testkit.DeepEqual(t, seen(), []bool{true, false})

	m.origin = git.Remote{}
	testkit.DeepEqual(t, filesIn(t, m.checkOut("web").WorkTree), files)
	m.refuses(fault.Refused, `submodule "elsewhere"`, "bundle")

	origin.Git("config", "--file", ".gitmodules", "submodule.elsewhere.update", "none")
	origin.Commit("Leave it out", nil)
	testkit.DeepEqual(t, filesIn(t, m.checkOut().WorkTree)["web/lib/lib"], "old")
}

func TestSubmodulesThatAreRefused(t *testing.T) {
	userSettings(t, "")
	origin, library := gittest.New(t), gittest.New(t)
	pinned := library.Commit("Begin", map[string]string{"private": "words"})
	m := mirrorOf(t, origin)
	host, seen := stranger(t)
	m.origin.URL = host + "o/r.git"
	for address, why := range map[string]string{
		library.Path: "a path on this machine", "file://" + library.Path: "a path on this machine", "file://localhost" + library.Path: "a path on this machine",
		"ext::true": "transport", "--upload-pack=true": "option", "../../../x": "no usable address", "http://me:hunter2@" + host[len("http://"):]: "password",
	} {
		origin.Pin("lib", address, pinned)
		origin.Commit("Pin", nil)
		m.refuses(fault.Refused, `submodule "lib"`, why)
	}
	testkit.DeepEqual(t, seen(), []bool{false, false})

	m.origin.URL = origin.Path
	origin.Pin("lib", library.Path, strings.Repeat("1", 40))
	origin.Commit("Pin what was never pushed", nil)
	m.refuses(fault.Unreachable, `submodule "lib"`, "1111111")
	testkit.Must(t, os.Remove(filepath.Join(origin.Path, ".gitmodules")))
	origin.Commit("Forget its address", nil)
	m.refuses(fault.NotFound, `submodule "lib" has no address`)
}

func TestRelativeAddresses(t *testing.T) {
	for _, c := range [][3]string{
		{"https://git.example/o/r.git", "../s.git", "https://git.example/o/s.git"},
		{"https://git.example:8443/o/r/", "../../p/s", "https://git.example:8443/p/s"},
		{"https://git.example/o/r", "./s", "https://git.example/o/r/s"},
		{"git@git.example:o/r.git", "../../p/s.git", "git@git.example:p/s.git"},
		{"git@git.example:/srv/r", "../s", "git@git.example:/srv/s"},
		{"ssh://git@git.example:22/o/r", "../s", "ssh://git@git.example:22/o/s"},
		{"file:///srv/r", "../s", "file:///srv/s"},
		{"/srv/r", "../s", "/srv/s"},
		{"https://git.example/r", "../../other.example/s", ""},
		{"git@git.example:r", "../../s", ""},
	} {
		testkit.DeepEqual(t, git.Join(c[0], c[1]), c[2])
	}
}
