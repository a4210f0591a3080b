package cmd_test

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
)

// The packages import nothing of Go's own, so a build from an empty cache is quick.
const (
	dependency = "example.test/shout@v1.0.0"
	appModule  = "module example.test/app\n\ngo 1.21\n"
	plainApp   = "package app\n\nfunc Greet() string { return \"hello\" }\n"
	loudApp    = "package app\n\nimport \"example.test/shout\"\n\nfunc Greet() string { return shout.Loud(\"hello\") }\n"
)

// serveDependency is a Go module proxy that has one module. It gives Go's settings for it, and counts the downloads.
func serveDependency(t *testing.T) (env []string, downloads *atomic.Int32) {
	const module = "module example.test/shout\n"
	var archive bytes.Buffer
	files := zip.NewWriter(&archive)
	for name, content := range map[string]string{"go.mod": module, "shout.go": "package shout\n\nfunc Loud(s string) string { return s + \"!\" }\n"} {
		file, err := files.Create(dependency + "/" + name)
		testkit.Must(t, err)
		fmt.Fprint(file, content)
	}
	testkit.Must(t, files.Close())

	downloads = new(atomic.Int32)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch strings.TrimPrefix(request.URL.Path, "/example.test/shout/@v/") {
		case "list":
			fmt.Fprintln(w, "v1.0.0")
		case "v1.0.0.info":
			fmt.Fprint(w, `{"Version": "v1.0.0"}`)
		case "v1.0.0.mod":
			fmt.Fprint(w, module)
		case "v1.0.0.zip":
			downloads.Add(1)
			fmt.Fprint(w, archive.String())
		default:
			http.NotFound(w, request)
		}
	}))
	t.Cleanup(proxy.Close)
	return []string{"GOPROXY=" + proxy.URL, "GOSUMDB=off", "GOTOOLCHAIN=local", "GOFLAGS=-modcacherw"}, downloads
}

// word is an argument of the scripted agent that the shell does not split.
func word(name, text string) string {
	quoted, _ := json.Marshal(text)
	return " " + name + ":=" + strings.ReplaceAll(string(quoted), " ", `\u0020`)
}

// goProject is a Go module on a remote, which the person and the desktop's sandbox both build.
type goProject struct {
	developers
	origin    *gittest.Repo
	goEnv     []string
	downloads *atomic.Int32
}

func newGoProject(t *testing.T, allow string) goProject {
	testkit.Need(t, "bwrap")
	p := goProject{developers: newDevelopers(t), origin: gittest.New(t)}
	env, downloads := serveDependency(t)
	p.desktop.env = append(p.desktop.env, env...)
	p.goEnv, p.downloads = slices.Concat(env, []string{"GOENV=off", "GOWORK=off", "GOPRIVATE=", "GONOPROXY=", "GOMODCACHE=" + t.TempDir()}), downloads
	p.origin.Git("config", "receive.denyCurrentBranch", "ignore")
	p.land("Greet", map[string]string{"go.mod": appModule, "app.go": plainApp})
	for key, value := range map[string]string{
		"SELF_DEV_REPO_REMOTE": p.origin.Path, "SELF_DEV_ALLOW": allow, "SELF_DEV_SANDBOX": "on",
		"SELF_DEV_SETUP_COMMAND": "go mod download", "SELF_DEV_TEST_COMMAND": "go build .",
	} {
		p.desktop.set(key, value)
	}
	p.desktop.sync()
	p.laptop.sync()
	return p
}

// land has the person commit to the base branch, and push it.
func (p goProject) land(subject string, files map[string]string) (commit string) {
	p.t.Helper()
	commit = p.checkout.Commit(subject, files)
	p.checkout.Git("push", "--quiet", p.origin.Path, "main")
	return commit
}

// runGo has the person run go in the checkout.
func (p goProject) runGo(args ...string) {
	p.t.Helper()
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env = p.checkout.Path, append(os.Environ(), p.goEnv...)
	if out, err := cmd.CombinedOutput(); err != nil {
		p.t.Fatalf("go %s: %v\n%s", args, err, out)
	}
}

// resume has the job go on to success, and fetches its branch.
func (p goProject) resume(job fleet.Job, want string) (fleet.Job, fleet.ChangeResult) {
	p.t.Helper()
	job, result := p.answer(p.laptop.job(0, "selfdev", "request", "--resume", job.ID, "--want", want), fleet.JobSucceeded, "")
	p.shows(p.review(0, job.ID, "--fetch"), "the tests passed", "sandbox: bubblewrap", "git merge "+result.Branch)
	testkit.Equal(p.t, p.checkout.Git("rev-parse", result.Branch), result.Commit)
	return job, result
}

// pushed gives the remote's commit of a branch, or nothing.
func (p goProject) pushed(branch string) string {
	return p.origin.Git("for-each-ref", "--format=%(objectname)", "refs/heads/"+branch)
}

func TestChangeThatNeedsADependencyGoesOnOnceAPersonAddsIt(t *testing.T) {
	t.Parallel()
	for name, pushes := range map[string]bool{"as a bundle": false, "with git:push": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			allow := changePermissions
			if pushes {
				allow += ",git:push"
			}
			p := newGoProject(t, allow)
			delivered := func(result fleet.ChangeResult) {
				t.Helper()
				if onRemote := p.pushed(result.Branch); result.Pushed != pushes || pushes && onRemote != result.Commit || !pushes && onRemote != "" {
					t.Errorf("the remote has %q of %+v", onRemote, result)
				}
			}

			// The agent writes the code, sees that it does not build, and may not add what it needs.
			job, unfinished := p.answer(p.ask("Do: write_file path=app.go"+word("content", loudApp)+" run_tests"+
				" write_file path=go.mod"+word("content", appModule+"\nrequire example.test/shout v1.0.0\n")+
				" give_up"+word("why", "Please add "+dependency)), fleet.JobFailed, "gave_up")
			p.shows(p.laptop.fleet("job", job.ID).exits(exitError).stdout.String(), "the tests failed", `"go.mod" is protected`)
			p.shows(p.review(exitError, job.ID, "--fetch"), "Please add "+dependency, "left for a person to change\n  go.mod", `+import "example.test/shout"`)
			testkit.Equal(t, p.pushed(unfinished.Branch), "")
			testkit.Equal(t, p.downloads.Load(), 0)

			p.runGo("get", dependency)
			added := p.land("Add shout", nil)
			testkit.Equal(t, p.downloads.Load(), 1)

			// The agent need do nothing: the task merges the base branch, and set-up fetches the module.
			job, finished := p.resume(job, "It is added.\nDo: diff")
			p.shows(p.desktop.get("task"), "Please add "+dependency, "Merged 1 new commit of main", "go.sum")
			testkit.Equal(t, p.downloads.Load(), 2)
			testkit.Equal(t, finished.Branch, unfinished.Branch)
			testkit.Equal(t, finished.Base, added)
			testkit.Equal(t, len(finished.Warnings), 0)
			delivered(finished)
			p.checkout.Git("merge-base", "--is-ancestor", unfinished.Commit, finished.Branch)
			p.checkout.Git("merge-base", "--is-ancestor", added, finished.Branch)
			testkit.Equal(t, p.checkout.Git("diff", "--name-only", "main", finished.Branch), "app.go")

			p.checkout.Git("merge", "--squash", finished.Branch)
			squashed := p.land("Greet loudly", nil)
			p.shows(p.checkout.Git("show", "main:app.go", "main:go.mod"), "shout.Loud", "example.test/shout v1.0.0")
			p.runGo("build", ".")

			// The old branch is still there, and more commits on it would bring the merged ones again.
			job, afresh := p.resume(job, `Do: edit_file path=app.go old=hello new=welcome`)
			p.shows(p.desktop.get("task"), finished.Branch+".2")
			testkit.Equal(t, afresh.Branch, finished.Branch+".2")
			testkit.Equal(t, p.checkout.Git("rev-parse", afresh.Branch+"^@"), squashed)
			testkit.Equal(t, p.checkout.Git("rev-parse", finished.Branch), finished.Commit)
			delivered(afresh)
			delivered(finished)

			// The new branch is the one that goes on.
			_, further := p.resume(job, `Do: edit_file path=app.go old=welcome new=goodbye`)
			testkit.Equal(t, p.checkout.Git("rev-parse", afresh.Branch+"^@"), afresh.Commit)
			delivered(further)
			p.checkout.Git("merge", "--ff-only", afresh.Branch)
			p.shows(p.checkout.Git("show", "main:app.go"), `shout.Loud("goodbye")`)
		})
	}
}
