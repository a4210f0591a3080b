package selfdev_test

import (
	"encoding/json"
	"io/fs"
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

const token = "the-bots-token-1234567890"

// project's test passes once app.txt says "fixed".
var project = map[string]string{
	"fleet_manifest.yaml": "version: 1\nprotected_paths: [\"deploy/**\", \"café.txt\"]\n",
	"check.sh":            "#!/bin/sh\ncat app.txt\ngrep -q fixed app.txt\n",
	".gitignore":          "*.log\n",
	"app.txt":             "broken\n",
	"docs/guide.md":       "one\ntwo\nthree\nfour\nfive\nsix\nseven\n",
	"tests/app_test.txt":  "a test\n",
	"deploy/prod.yaml":    "replicas: 3\n",
}

type args map[string]any

// rig is a remote, and a machine that works on it. Its tests run unsandboxed unless a test says otherwise.
type rig struct {
	*testing.T
	origin *gittest.Repo
	config selfdev.Config
}

func newRig(t *testing.T) *rig {
	origin := gittest.New(t)
	origin.Commit("Begin", project)
	return &rig{t, origin, selfdev.Config{Dir: t.TempDir(), Remote: origin.Path, Token: token, TestCommand: "./check.sh", SandboxOff: true}}
}

func (r *rig) open() *selfdev.Repository {
	r.Helper()
	repo, err := selfdev.Open(r.Context(), r.config)
	testkit.Must(r.T, err)
	return repo
}

// agent calls tools as an agent does.
type agent struct {
	t       *testing.T
	gateway *gateway.Gateway
	*selfdev.Task
}

func (r *rig) start(name string) agent {
	r.Helper()
	return r.assign(selfdev.Assignment{Name: name, Allow: gateway.BuiltIn()})
}

func (r *rig) assign(a selfdev.Assignment) agent {
	r.Helper()
	a.Actor = "test"
	task, err := r.open().Start(r.Context(), a)
	testkit.Must(r.T, err)
	r.Cleanup(func() { testkit.Must(r.T, task.Close()) })
	return agent{r.T, task.Gateway(), task}
}

// session is an MCP client's access, which has no task of its own.
func (r *rig) session() agent {
	r.Helper()
	session, err := selfdev.NewSession(r.config, "test")
	testkit.Must(r.T, err)
	r.Cleanup(func() { testkit.Must(r.T, session.Close()) })
	return agent{t: r.T, gateway: session.Gateway()}
}

func (a agent) try(tool string, arguments args) (gateway.Result, error) {
	data, err := json.Marshal(arguments)
	testkit.Must(a.t, err)
	return a.gateway.Call(a.t.Context(), tool, data)
}

func (a agent) call(tool string, arguments args) string {
	a.t.Helper()
	result, err := a.try(tool, arguments)
	testkit.Must(a.t, err)
	return result.Text
}

func (a agent) write(path, content string) {
	a.t.Helper()
	a.call("write_file", args{"path": path, "content": content})
}

func (a agent) read(path string) string {
	a.t.Helper()
	return a.call("read_file", args{"path": path})
}

func (a agent) refused(tool string, arguments args, code fault.Code, says ...string) {
	a.t.Helper()
	_, err := a.try(tool, arguments)
	fails(a.t, err, code, says...)
}

func (a agent) submit() selfdev.Delivery {
	a.t.Helper()
	delivery, err := a.Submit(a.t.Context(), selfdev.Submission{Title: "Fix the app"})
	testkit.Must(a.t, err)
	return delivery
}

func (a agent) submitFails(code fault.Code, says ...string) {
	a.t.Helper()
	_, err := a.Submit(a.t.Context(), selfdev.Submission{Title: "Fix the app"})
	fails(a.t, err, code, says...)
}

// personCommits adds a commit to a branch of the remote.
func (r *rig) personCommits(branch string, files map[string]string) string {
	r.Helper()
	r.origin.Git("switch", "--quiet", branch)
	defer r.origin.Git("switch", "--quiet", "main")
	return r.origin.Commit("A person's change", files)
}

func (r *rig) link(name, target string) {
	r.Helper()
	testkit.Must(r.T, os.Symlink(target, filepath.Join(r.origin.Path, name)))
}

func (r *rig) workspaces() []string {
	found, err := filepath.Glob(filepath.Join(r.config.Dir, "repositories", "*", "tasks", "*", "workspace"))
	testkit.Must(r.T, err)
	return found
}

// contents describes every file and link under dir.
func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	found := make(map[string]string)
	testkit.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		content, notLink := os.Readlink(path)
		if notLink != nil {
			var data []byte
			data, err = os.ReadFile(path)
			content = string(data)
		}
		found[filepath.ToSlash(path[len(dir)+1:])] = info.Mode().String() + " " + content
		return err
	}))
	return found
}

func fails(t *testing.T, err error, code fault.Code, says ...string) {
	t.Helper()
	if !fault.Is(err, code) {
		t.Fatalf("want a failure with code %s, got: %#v", code, err)
	}
	holds(t, err.Error()+" "+fault.From(err).Hint, says...)
}

func holds(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
}

func lacks(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, word := range unwanted {
		if strings.Contains(text, word) {
			t.Errorf("want no %q in:\n%s", word, text)
		}
	}
}
