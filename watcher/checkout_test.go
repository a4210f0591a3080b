//go:build unix

package watcher_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/actortest"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
	"github.com/fleetpost/fleetpost/watcher"
	"github.com/fleetpost/fleetpost/watcher/internal/runtimes"
)

// commitScript gives the service web a build that is a shell script.
func (r *rig) commitScript(script string, files map[string]string) string {
	entry := strings.Replace(r.entry("web", r.address, proven), fmt.Sprintf("[%q, build]", actor), "[sh, -e, build.sh]", 1)
	r.repo.Write(files)
	return r.repo.Commit("Ship", map[string]string{"web/part": "v1", "web/build.sh": script, "fleet_manifest.yaml": manifestOf(entry)})
}

// built gives a file of the only build.
func (r *rig) built(name string) string {
	r.t.Helper()
	found, _ := filepath.Glob(filepath.Join(r.config.Dir, "builds", "*", name))
	testkit.Equal(r.t, len(found), 1)
	content, err := os.ReadFile(found[0])
	testkit.Must(r.t, err)
	return string(content)
}

// stored gives the names and content of all files under the watcher's folder.
func (r *rig) stored() string {
	var all strings.Builder
	testkit.Must(r.t, filepath.WalkDir(r.config.Dir, func(path string, entry fs.DirEntry, err error) error {
		all.WriteString(path + "\n")
		if err == nil && entry.Type().IsRegular() {
			content, _ := os.ReadFile(path)
			all.Write(content)
		}
		return nil
	}))
	return all.String()
}

func TestABuildFollowsTheRootsAttributes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.commitScript("wc -c <run.bat | xargs >size", map[string]string{"web/run.bat": "a\nb\n"})
	r.follows("web")
	testkit.Equal(t, r.get("/read?size"), "4")
	r.repo.Commit("Change nothing in web", map[string]string{".gitattributes": "* text=auto\n*.sh eol=lf\n*.cmd eol=crlf\n", "other/a.cmd": "a\n"})
	r.follows("")
	r.repo.Commit("Ask for CRLF", map[string]string{".gitattributes": "*.bat text eol=crlf\n"})
	r.follows("web")
	testkit.Equal(t, r.get("/read?size"), "6")
	r.follows("")
}

func TestABuildHasItsSubmodule(t *testing.T) {
	t.Parallel()
	r, library := newRig(t), gittest.New(t)
	pinned := library.Commit("Begin", map[string]string{"lib.txt": "shared"})
	r.repo.Pin("web/lib", library.Path+"-moved", pinned)
	r.repo.Pin("unused", library.Path+"-private", pinned)
	r.commitScript("cp lib/lib.txt copy", nil)
	_, err := r.cycle()
	fails(t, err, fault.Unreachable, `submodule "web/lib"`)
	_, err = r.watcher.Validate(t.Context(), watcher.Source{})
	fails(t, err, fault.BadInput, `submodule "web/lib"`)
	contains(t, r.status().Problem, "web/lib")
	testkit.Equal(t, r.releases(), "")

	testkit.Must(t, os.Rename(library.Path, library.Path+"-moved"))
	r.follows("web")
	testkit.Equal(t, r.get("/read?copy"), "shared")
	testkit.Equal(t, strings.Contains(r.stored(), "/.git\n"), false)
}

func TestABuildHasItsLFSContent(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.commitScript("", map[string]string{".gitattributes": gittest.LFSAttributes, "web/model.bin": r.repo.InLFS("weights")})
	r.plan()
	testkit.Equal(t, r.built("model.bin"), "weights")

	cutOff := newRig(t, func(c *watcher.Config) { c.Remote = watcher.BundlesOnly })
	source, _ := r.bundle("main", nil)
	fails(t, cutOff.deployFrom(source), fault.Refused, `Git LFS file "web/model.bin"`)
}

func TestABuildCanAskGit(t *testing.T) {
	t.Parallel()
	home := gittest.New(t)
	home.Commit("Keep the home in git", nil)
	r := newRig(t, func(c *watcher.Config) { c.Dir = filepath.Join(home.Path, "watcher") })
	script := `said=$(git rev-parse HEAD; git describe --tags --always --dirty; git status --porcelain; git ls-files; echo $FLEETPOST_COMMIT); echo $said >said`
	r.commitScript(script, map[string]string{"README": "outside"})
	r.plan() // Its build is of the same files, but of another commit.
	commit := r.repo.Commit("Release", nil)
	r.repo.Git("tag", "v1.2.0")
	testkit.Must(t, r.apply(r.plan()))
	testkit.Equal(t, r.get("/read?said"), commit+" v1.2.0 build.sh part "+commit)
	contains(t, r.get("/env"), "GIT_CEILING_DIRECTORIES="+r.config.Dir)
	testkit.Equal(t, strings.Contains(r.stored(), "/.git\n"), false)
}

func TestGoStampsABuildWithItsCommit(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	commit := r.commitScript("GOFLAGS= go build -buildvcs=true -n . 2>said", map[string]string{
		"web/go.mod": "module example.com/web\n\ngo 1.24\n", "web/main.go": "package main\n\nfunc main() {}\n", ".gitignore": "said\n",
	})
	r.plan()
	contains(t, r.built("said"), "vcs.revision="+commit, "vcs.modified=false")
}

const proxyPassword = "pr0xy-Pa55word"

func TestABuildGetsCertificatesAndProxies(t *testing.T) {
	variables := map[string]string{
		"SSL_CERT_FILE": "/certs/all.pem", "NODE_EXTRA_CA_CERTS": "/certs/extra.pem", "HTTP_PROXY": "http://proxy.invalid:3128",
		"HTTPS_PROXY": "http://proxy.invalid:3129", "https_proxy": "me:" + proxyPassword + "@proxy.invalid:3130", "NO_PROXY": "internal.invalid",
	}
	for name, value := range variables {
		t.Setenv(name, value)
	}
	r := newRig(t)
	r.commitScript("env", nil)
	var printed strings.Builder
	_, err := r.watcher.Plan(event.WithProgress(t.Context(), func(e event.Event) { printed.WriteString(e.Message + "\n") }), watcher.PlanRequest{})
	testkit.Must(t, err)
	for name, value := range variables {
		contains(t, printed.String(), name+"="+strings.Replace(value, proxyPassword, "[masked]", 1))
	}
	testkit.Equal(t, strings.Contains(r.stored(), proxyPassword), false)
}

func TestAContainersBuild(t *testing.T) {
	image := actortest.Image(t, actor, "web")
	t.Setenv("HTTP_PROXY", "http://me:"+proxyPassword+"@proxy.invalid:3128")
	t.Setenv("https_proxy", "http://me:"+proxyPassword+"@proxy.invalid:3129")
	t.Setenv("FTP_PROXY", "127.0.0.1:3130")
	r := newRig(t)
	r.removesContainers()
	deploy := func(path, steps string) (commit string) {
		entry := fmt.Sprintf("  web: {path: %s, listen: %q, container: {port: 8080}, health: {path: /health, interval: 100ms, timeout: 30s, passes: 1, %s}}\n", path, r.address, proven)
		commit = r.repo.Commit("Ship", map[string]string{
			"fleet_manifest.yaml": manifestOf(entry), ".gitattributes": "*.bat eol=crlf\n", path + "/run.bat": "a\nb", path + "/part": "v1",
			path + "/Dockerfile": "FROM " + image + "\nCOPY . /\n" + steps,
		})
		testkit.Must(t, r.tryDeploy(nil))
		return commit
	}
	commit := deploy("web", "ARG FLEETPOST_COMMIT \\\n https_proxy\nRUN [\"/actor\", \"build\"]\n")
	testkit.Equal(t, r.get("/read?run.bat"), "a\r\nb")
	environment := r.get("/read?build-env")
	contains(t, environment, "HTTP_PROXY=http://me:", "FLEETPOST_COMMIT="+commit)
	testkit.Equal(t, strings.Contains(environment, "3129") || strings.Contains(environment, "3130"), false)
	id := actortest.Docker(t, "images", "--quiet", runtimes.Namespace(r.config.Dir))
	testkit.Equal(t, strings.Contains(actortest.Docker(t, "history", "--no-trunc", id)+actortest.Docker(t, "inspect", id), proxyPassword), false)

	commit = deploy(".", "# RUN git describe\n")
	testkit.Equal(t, r.get("/read?.git/HEAD") == commit, false)
	commit = deploy(".", "COPY .git /history\n")
	testkit.Equal(t, r.get("/read?history/HEAD"), commit)
}

func TestLinksOutOfThePathLeadWhereTheyDoInAClone(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.repo.Write(map[string]string{"web/part": "v1", "THE LICENCE": "free", "common/deep/words": "hello", "other/secret": "not for web"})
	for link, target := range map[string]string{"web/licence": "../THE LICENCE", "web/lib": "../shared/deep", "shared": "common", "web/nowhere": "../../out"} {
		testkit.Must(t, os.Symlink(target, filepath.Join(r.repo.Path, link)))
	}
	r.commit("v1", proven)
	r.follows("web")
	testkit.Equal(t, r.get("/read?licence")+" "+r.get("/read?lib/words")+r.get("/read?../other/secret"), "free hello")
	r.repo.Commit("Change something else", map[string]string{"other/secret": "still not"})
	r.follows("")
	r.repo.Commit("Reword", map[string]string{"common/deep/words": "goodbye"})
	contains(t, r.plan().Services[0].Commits[0], "Reword")
	r.follows("")
	testkit.Equal(t, r.get("/read?lib/words"), "goodbye")
}

func TestMarksThatKnowOnlyGitsTreeStillHold(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.repo.Write(map[string]string{"web/run.bat": "a\n"})
	r.commit("v1", proven)
	r.follows("web")
	r.commit("v2", proven)
	r.follows("web")
	_, err := r.watcher.Rollback(t.Context(), watcher.RollbackRequest{})
	testkit.Must(t, err)
	// The state then has a head with a conversion, and a mark made without regard to it.
	path := filepath.Join(r.config.Dir, "state.json")
	state, _, err := statefile.Format[map[string]json.RawMessage](1).Load(path)
	testkit.Must(t, err)
	head := r.repo.Commit("Ask for CRLF", map[string]string{".gitattributes": "*.bat eol=crlf\n"})
	testkit.Must(t, git.Repo{Dir: filepath.Join(r.config.Dir, "repo")}.Fetch(t.Context(), git.Remote{URL: r.repo.Path}, "main:refs/watched"))
	state["head"] = json.RawMessage(`"` + head + `"`)
	delete(state, "version")
	testkit.Must(t, statefile.Format[map[string]json.RawMessage](1).Save(path, state))
	r.follows("")
	r.follows("")
	testkit.Equal(t, r.answer(), "v1")
}

func TestABuildWithNoCheckoutBesideItStillRuns(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.ship("v1", proven)
	r.killEverything()
	builds, _ := filepath.Glob(filepath.Join(r.config.Dir, "builds", "*"))
	folder, err := filepath.EvalSymlinks(builds[0])
	testkit.Must(t, err)
	testkit.Must(t, os.Remove(builds[0]))
	testkit.Must(t, os.Rename(folder, builds[0]))
	testkit.Must(t, os.RemoveAll(filepath.Join(r.config.Dir, "checkouts")))
	r.follows("")
	testkit.EventuallyEqual(t, "v1", r.answer)
}
