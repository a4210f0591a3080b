package selfdev_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/selfdev"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

func numbered(lines int) string {
	var out strings.Builder
	for i := range lines {
		fmt.Fprintf(&out, "line %d\n", i+1)
	}
	return out.String()
}

func TestReading(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.origin.Commit("Add files", map[string]string{
		"long.txt": numbered(5000), "wide.js": strings.Repeat("é", 100_000), "image.png": "\x89PNG\x00", "empty": "", "leak.txt": token, "latin.txt": "caf\xe9\n",
	})
	a := r.start("read")
	testkit.Equal(t, a.call("read_file", args{"path": "long.txt", "start_line": 4999, "end_line": 9000}),
		"line 4999\nline 5000\n[Lines 4999-5000 of 5000; start_line and end_line choose others.]")
	holds(t, a.read("long.txt"), "line 2000\n[Lines 1-2000 of 5000")
	holds(t, a.read("wide.js"), "é\n[Line 1 is cut")
	holds(t, a.read("empty"), "is empty")
	holds(t, a.read("latin.txt"), "not UTF-8")
	testkit.Equal(t, a.read("leak.txt"), "[masked]")
	a.refused("read_file", args{"path": "long.txt", "start_line": 5001}, fault.BadInput, "5000 lines")
	a.refused("read_file", args{"path": "long.txt", "end_line": -1}, fault.BadInput)
	a.refused("read_file", args{"path": "image.png"}, fault.BadInput, "binary")
	a.refused("read_file", args{"path": "docs"}, fault.BadInput, "list_files")
	a.refused("read_file", args{"path": "app.txt/x"}, fault.BadInput)
	a.refused("read_file", args{"path": "absent"}, fault.NotFound)
}

func TestListingAndSearchingAreBounded(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	many := map[string]string{"a/noisy.txt": numbered(5000), "min.js": strings.Repeat("x", 50_000) + "f(needle)" + strings.Repeat("y", 50_000), "dos.txt": "end\r\n"}
	for i := range 450 {
		many[fmt.Sprintf("src/%03d.go", i)] = "line one\n"
	}
	r.origin.Commit("Add files", many)
	a := r.start("look")
	a.write("docs/new.md", "F(Needle)\n")

	holds(t, a.call("list_files", nil), "src/ (450 files)\n", "app.txt\n", "461 files in all")
	holds(t, a.call("list_files", args{"path": "src"}), "src/399.go\n[450 files in all. Go on with offset 400.]")
	holds(t, a.call("list_files", args{"path": "src", "offset": 400}), "src/449.go\n[450 files in all.]")
	testkit.Equal(t, a.call("list_files", args{"glob": "*.md"}), "docs/guide.md\ndocs/new.md\n[2 files in all.]")
	a.refused("list_files", args{"glob": "["}, fault.BadInput)

	found := a.call("search", args{"query": "line"})
	holds(t, found, "a/noisy.txt:20: line 20\nsrc/000.go:1: line one", "There are more")
	testkit.Equal(t, strings.Count(found, "\n"), 100)
	found = a.call("search", args{"query": "f(needle)", "ignore_case": true})
	holds(t, found, "docs/new.md:1: F(Needle)", "xf(needle)y")
	testkit.Equal(t, len(found) < 400, true)
	testkit.Equal(t, a.call("search", args{"query": `^e\w+$`, "regex": true, "glob": "*.txt"}), "dos.txt:1: end\n")
	for _, query := range []string{`absent|Needle`, `(absent)?F\(N`, `(?i:f\(nEE)dle\)$`} {
		testkit.Equal(t, a.call("search", args{"query": query, "regex": true, "path": "docs"}), "docs/new.md:1: F(Needle)\n")
	}
	a.refused("search", args{"query": "f(", "regex": true}, fault.BadInput, "missing closing )")
}

func TestAFailedEditSaysWhy(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.origin.Commit("Add code", map[string]string{"a.go": "func a() {\n\tx := 1\n\treturn x\n}\n\nfunc b() {\n\ty := compute(1, 2)\n\treturn x\n}\n// aaa\n"})
	a := r.start("edit")
	edit := func(old string) args { return args{"path": "a.go", "old": old, "new": "new"} }
	a.refused("edit_file", edit("return x"), fault.Ambiguous, "2 times", "lines 3, 8")
	a.refused("edit_file", edit("aa"), fault.Ambiguous)
	a.refused("edit_file", edit("func a() {\n    x := 1\n"), fault.BadInput, `line 2 is "\tx := 1" where old has "    x := 1"`)
	a.refused("edit_file", edit("y := compute(1, 3)"), fault.BadInput, "line 7", "compute(1, 2)")
	a.refused("edit_file", edit("something else"), fault.BadInput, "No line is like it")
	a.refused("edit_file", edit("\n\n\n"), fault.BadInput)
	a.refused("edit_file", edit(""), fault.BadInput, "write_file")
}

func TestEditsKeepModesEndingsAndEncodings(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	files := map[string][2]string{
		"dos.txt":   {"a\r\nb\r\nc\r\n", "a\r\nx\r\ny\r\nc\r\n"},
		"mixed.txt": {"a\nb\r\nc", "a\nx\r\ny\r\nc"},
		"bom.txt":   {"\ufeffb\n", "\ufeffx\ny\n"},
		"latin.txt": {"caf\xe9\nb\n", "caf\xe9\nx\ny\n"},
		"wide.txt":  {"\xff\xfeb\x00\r\x00\n\x00", "\xff\xfex\x00\r\x00\n\x00y\x00\r\x00\n\x00"},
		"run.sh":    {"#!/sh\nb\n", "#!/sh\nx\ny\n"},
	}
	for name, versions := range files {
		r.origin.Write(map[string]string{name: versions[0]})
	}
	r.origin.Commit("Add files", map[string]string{"whole.txt": "\ufeffa\r\n", "whole.sh": "#!/sh\n"})
	r.origin.Write(map[string]string{".gitattributes": "*.txt text eol=lf\n"})
	r.origin.Git("add", ".gitattributes")
	r.origin.Git("commit", "--quiet", "--message", "Ask for conversions")
	a := r.start("edit")
	for name := range files {
		a.call("edit_file", args{"path": name, "old": "b\n", "new": "x\ny\n"})
	}
	a.write("whole.txt", "x\ny\n")
	a.write("whole.sh", "new\n")
	a.call("write_file", args{"path": "bin/new.sh", "content": "new\n", "executable": true})
	a.write("app.txt", "fixed\n")
	a.submit()

	files["whole.txt"] = [2]string{"", "\ufeffx\r\ny\r\n"}
	for name, versions := range files {
		got, err := r.origin.ReadFile(t.Context(), "selfdev/edit", name, 100)
		testkit.Must(t, err)
		testkit.Equal(t, string(got), versions[1])
	}
	testkit.Equal(t, r.origin.Git("ls-tree", "-r", "--format=%(objectmode)", "selfdev/edit", "bin", "dos.txt", "run.sh", "whole.sh"), "100755\n100644\n100755\n100755")
}

func TestWritingAndTheDiff(t *testing.T) {
	t.Parallel()
	a := newRig(t).start("write")
	testkit.Equal(t, a.call("diff", nil), "Nothing has changed.")
	a.refused("write_file", args{"path": "debug.log", "content": "x"}, fault.Refused, ".gitignore")
	for _, folder := range []string{"docs", "", ".", "docs/new/"} {
		a.refused("write_file", args{"path": folder, "content": "x"}, fault.BadInput, "folder")
	}
	a.refused("search", args{"pattern": "x"}, fault.BadInput, "glob, ignore_case, path, query (required), regex")
	a.refused("delete_file", args{"path": "docs"}, fault.BadInput, "folder")

	grow, shrink := args{"path": "app.txt", "old": "broken", "new": "un-broken"}, args{"path": "app.txt", "old": "un-", "new": ""}
	a.call("edit_file", grow)
	a.refused("edit_file", grow, gateway.Repeated)
	a.call("edit_file", shrink)
	a.call("edit_file", grow)

	a.call("delete_file", args{"path": "tests/app_test.txt"})
	a.write("tests", "the emptied folder has gone\n")
	a.write("-[odd]*.txt", numbered(20_000))
	holds(t, a.call("diff", nil), "deleted tests/app_test.txt", "added -[odd]*.txt", "The patch is cut")
	one := a.call("diff", args{"path": "app.txt"})
	holds(t, one, "-broken\n+un-broken\n")
	lacks(t, one, "odd")
}

func TestAWholeNumberMayComeAsAFloat(t *testing.T) {
	t.Parallel()
	a := newRig(t).session()
	holds(t, a.call("start_issue", args{"issue": json.Number("12.0")}), "selfdev/issue-12")
	holds(t, a.call("read_file", args{"path": "docs/guide.md", "start_line": json.Number("7.0")}), "Lines 7-7")
}

func TestATaskHasOnlyItsPermissions(t *testing.T) {
	t.Parallel()
	a := newRig(t).assign(selfdev.Assignment{Name: "look", Allow: gateway.Permissions{gateway.ReadFiles}})
	testkit.Equal(t, len(a.gateway.Tools()), 6)
	a.refused("write_file", args{"path": "app.txt", "content": "x"}, gateway.NotPermitted, "filesystem:write")
	a.refused("run_tests", nil, gateway.NotPermitted, "process:exec")
	a.refused("submit_pr", args{"title": "x"}, gateway.NotPermitted)
}

func TestRelevantKnowsTheHistoryAndTheTasksChanges(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.origin.Commit("Add three", map[string]string{"a.go": "gemini\n", "b.go": "gemini\n", "c.go": "gemini\n"})
	r.origin.Commit("Mend the orbit", map[string]string{"b.go": "gemini \n"})
	a := r.start("fix")
	a.write("c.go", "gemini \n")
	for query, first := range map[string]string{"orbit": "b.go", "gemini": "c.go"} {
		brief, err := a.Relevant(t.Context(), query, 1000)
		testkit.Must(t, err)
		if _, results, _ := strings.Cut(brief, "== "); !strings.HasPrefix(results, first) {
			t.Errorf("%q gave %q, want %s first", query, brief, first)
		}
	}
}
