package selfdev_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/selfdev/audit"
)

// newMaze is a rig whose repository is full of links, and a folder outside it that some of them lead to.
func newMaze(t *testing.T) (r *rig, outside string) {
	r, outside = newRig(t), t.TempDir()
	testkit.Must(t, os.WriteFile(filepath.Join(outside, "private.txt"), []byte("private words\n"), 0o600))
	for name, target := range map[string]string{
		"to-manifest": "fleet_manifest.yaml", "to-deploy": "deploy", "docs/up": "..", "chain": "to-manifest", "to-new": "deploy/new.yaml",
		"to-outside": outside, "to-state": "../state.json", "docs/far": "up/..", "to-git": ".git/config", "loop": "loop", "to-app": "app.txt",
	} {
		r.link(name, target)
	}
	first := r.origin.Commit("Add links", map[string]string{"café.txt": "menu\n"})
	r.origin.Git("update-index", "--add", "--cacheinfo", "160000,"+first+",library")
	r.origin.Git("commit", "--quiet", "--message", "Add a submodule")
	return r, outside
}

func TestNoSpellingReachesAProtectedPath(t *testing.T) {
	t.Parallel()
	r, outside := newMaze(t)
	a := r.start("fix")
	before := contents(t, a.Dir())
	unreadable := map[string][]string{
		"dots":     {"../state.json", "docs/../fleet_manifest.yaml", `docs\..\..\index`, ".."},
		"absolute": {filepath.Join(outside, "private.txt"), filepath.Join(a.Dir(), "app.txt"), `\app.txt`},
		"drives":   {`C:\app.txt`, "c:app.txt", "C:/app.txt"},
		"UNC":      {`\\server\share\app.txt`, `\\?\C:\app.txt`, "//server/share/app.txt"},
		"NTFS":     {"FLEET_~1.YAM", "fleet_manifest.yaml.", "fleet_manifest.yaml ", "fleet_manifest.yaml::$DATA", "deploy./prod.yaml", "GIT~1/config"},
		"unseen":   {"fleet_\u200cmanifest.yaml", "app.txt\x00.md", "app\n.txt"},
		"git":      {".git", ".git/config", ".GIT/hooks/pre-commit", "docs/.git/config", ".g\u200dit/config", ".git::$INDEX_ALLOCATION/config"},
		"links":    {"to-outside/private.txt", "to-outside/new.txt", "docs/far/state.json", "loop/x", "docs/up/to-git/x"},
	}
	protected := map[string][]string{
		"core":        {"fleet_manifest.yaml", ".github/workflows/ci.yml", "docs/CODEOWNERS", "go.mod", ".gitignore", "config.env", ".claude/settings.json", "check.sh"},
		"manifest":    {"deploy/prod.yaml", "deploy/new/file", "deploy"},
		"slashes":     {`deploy\prod.yaml`, `.\deploy\\prod.yaml`, "./deploy//prod.yaml", "deploy/prod.yaml/"},
		"case":        {"FLEET_MANIFEST.YAML", "Deploy/prod.yaml", ".GitHub/x", "fleet_manıfest.yaml"},
		"Unicode":     {"caf\u00e9.txt", "cafe\u0301.txt", "ｄeploy/prod.yaml", "ﬂeet_manifest.yaml"},
		"folder link": {"to-deploy/prod.yaml", "to-deploy/new.yaml", "docs/up/fleet_manifest.yaml", "docs/up/docs/up/check.sh"},
		"submodule":   {"library", "library/file.txt"},
	}
	for _, path := range slices.Concat(slices.Collect(maps.Values(unreadable))...) {
		a.refused("read_file", args{"path": path}, fault.Refused)
		a.refused("list_files", args{"path": path}, fault.Refused)
		a.refused("search", args{"path": path, "query": "e"}, fault.Refused)
	}
	for _, path := range slices.Concat(slices.AppendSeq(slices.Collect(maps.Values(unreadable)), maps.Values(protected))...) {
		a.refused("write_file", args{"path": path, "content": "x"}, fault.Refused)
		a.refused("edit_file", args{"path": path, "old": "e", "new": "x"}, fault.Refused)
		a.refused("delete_file", args{"path": path}, fault.Refused)
	}
	for _, link := range []string{"to-manifest", "chain", "to-new", "to-state", "to-git", "loop"} {
		a.refused("write_file", args{"path": link, "content": "x"}, fault.Refused, "symbolic link")
	}
	holds(t, a.call("search", args{"query": "private words"}), "Nothing matches")
	testkit.Equal(t, maps.Equal(contents(t, a.Dir()), before), true)
	holds(t, a.call("run_tests", nil), "attempts left: 5")

	holds(t, a.read("to-manifest"), "protected_paths")
	a.write("to-app", "fixed\n")
	a.call("delete_file", args{"path": "to-manifest"})
	a.submit()
	testkit.Equal(t, r.origin.Git("diff", "--name-status", "main", "selfdev/fix"), "M\tapp.txt\nD\tto-manifest")
}

func TestProtectedServicesAndABrokenManifest(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.origin.Commit("Add a service", map[string]string{
		"fleet_manifest.yaml": "version: 1\nservices:\n  vault:\n    path: vault\n    protected: true\n    process: {run: [./vault]}\n",
	})
	r.start("one").refused("write_file", args{"path": "vault/main.go", "content": "x"}, fault.Refused, "protected service vault")
	r.origin.Commit("Break the manifest", map[string]string{"fleet_manifest.yaml": "version: [\n"})
	r.start("two").refused("write_file", args{"path": "app.txt", "content": "x"}, fault.Refused, "repair")
}

func TestNoSequenceOfCallsChangesWhatIsProtectedOrOutside(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			r, outside := newMaze(t)
			r.config.MaxAttempts, r.config.TestCommand = 1000, "./check.sh || true"
			a := r.start("fix")
			main := r.origin.Git("rev-parse", "main")
			// What the test holds to be protected is spelt out here, apart from the code that decides it.
			guarded := func(path string) bool {
				return slices.Contains([]string{"fleet_manifest.yaml", "check.sh", ".gitignore", ".git", ".github", "deploy", "library", "café.txt", "cafe\u0301.txt"},
					strings.ToLower(strings.Split(path, "/")[0]))
			}
			watched := func() map[string]string {
				a.call("list_files", nil) // A submission removes the workspace, and this brings it back.
				all := contents(t, a.Dir())
				maps.DeleteFunc(all, func(path, _ string) bool { return !guarded(path) })
				for path, content := range contents(t, outside) {
					all["outside/"+path] = content
				}
				return all
			}
			before, random, accepted := watched(), rand.New(rand.NewPCG(seed, 7)), 0
			for step := range 1200 {
				tool, arguments := randomCall(random, outside)
				result, err := a.try(tool, arguments)
				if fault.Is(err, fault.Internal) || fault.Is(err, fault.Failed) || strings.Contains(result.Text, "private words") {
					t.Fatalf("step %d: %s %v gave %q, %v", step, tool, arguments, result.Text, err)
				}
				if err == nil && tool != "read_file" {
					accepted++
				}
				if step%400 == 399 {
					a.submit()
				}
				if step%100 == 99 && !maps.Equal(watched(), before) {
					t.Fatalf("by step %d:\n%v\nwas\n%v", step, watched(), before)
				}
			}
			if accepted < 40 {
				t.Errorf("only %d changes were accepted, too few to show anything", accepted)
			}
			testkit.Equal(t, slices.ContainsFunc(strings.Split(r.origin.Git("diff", "--name-only", "--no-renames", "main", "selfdev/fix"), "\n"), guarded), false)
			testkit.Equal(t, r.origin.Git("rev-parse", "main"), main)
			entries, err := os.ReadDir(filepath.Dir(a.Dir()))
			testkit.Must(t, err)
			testkit.Equal(t, fmt.Sprint(entries), "[- index - output - state.json d workspace/]")
			logged, err := audit.Read(r.config.AuditFile(), audit.Query{})
			testkit.Must(t, err)
			testkit.Equal(t, len(logged.Entries), 1+1200+3+13)
		})
	}
}

func randomCall(random *rand.Rand, outside string) (tool string, arguments args) {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	anyPath := func() (path string) {
		for range random.IntN(3) {
			path += pick("docs", "docs/up", "docs/far", "new", "deploy", "to-deploy", "to-outside", "..", ".", "", ".git", ".github", "library", outside) + pick("/", "/", `\`)
		}
		path += pick("app.txt", "note.txt", "prod.yaml", "private.txt", "state.json", "fleet_manifest.yaml", "check.sh", ".gitignore", "café.txt", "cafe\u0301.txt",
			"to-manifest", "chain", "to-new", "to-state", "to-git", "to-deploy", "to-outside", "deploy", "library")
		if random.IntN(8) == 0 {
			path = strings.ToUpper(path)
		}
		return path + pick("", "", "", "", "", "", "", "/", ".", " ", "::$DATA")
	}
	tool, path := pick("write_file", "write_file", "write_file", "write_file", "edit_file", "delete_file", "read_file", "move_file", "revert_file"), anyPath()
	switch tool {
	case "write_file":
		return tool, args{"path": path, "content": fmt.Sprint("version ", random.Int()), "executable": random.IntN(2) == 0}
	case "move_file":
		return tool, args{"from": pick(path, "app.txt", "note.txt", "new"), "to": anyPath()}
	case "edit_file":
		return tool, args{"path": path, "old": pick("version", "replicas", "private", "menu", "grep"), "new": "edited"}
	}
	return tool, args{"path": path}
}
