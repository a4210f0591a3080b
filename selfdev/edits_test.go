package selfdev_test

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func startWith(t *testing.T, files map[string]string) agent {
	t.Helper()
	r := newRig(t)
	r.origin.Commit("Add files", files)
	return r.start("edit")
}

func (a agent) onDisk(path string) string {
	a.t.Helper()
	data, err := os.ReadFile(filepath.Join(a.Dir(), path))
	testkit.Must(a.t, err)
	return string(data)
}

// rewrite gives the arguments with which an agent writes back what it read, with one change.
func (a agent) rewrite(path, old, replacement string) args {
	a.t.Helper()
	return args{"path": path, "content": strings.Replace(a.read(path), old, replacement, 1)}
}

func editOf(path, old, replacement string) args {
	return args{"path": path, "old": old, "new": replacement}
}

func TestOnlyTheASCIIOfAFileInAnotherEncodingCanBeEdited(t *testing.T) {
	t.Parallel()
	const menu, shiftJIS = "title=Caf\xe9\nsize=1\n", "name=\x95\\ 1\n"
	a := startWith(t, map[string]string{"menu.ini": menu, "table.ini": shiftJIS})
	a.refused("write_file", args{"path": "menu.ini", "content": "title=Caf\ufffd\nsize=2\n"}, fault.BadInput, "encoding", "not UTF-8")
	a.refused("write_file", args{"path": "menu.ini", "content": "title=Café\nsize=2\n"}, fault.BadInput, "encoding")
	a.refused("edit_file", editOf("menu.ini", "size=1", "size=Größe"), fault.BadInput, "encoding")
	a.refused("edit_file", editOf("menu.ini", "title=Caf\ufffd", "title=Tea"), fault.BadInput, "encoding")
	a.refused("edit_file", editOf("menu.ini", "title=Café", "title=Tea"), fault.BadInput, "encoding")
	a.refused("write_file", args{"path": "copy.ini", "content": "title=Caf\ufffd\n"}, fault.BadInput, "encoding")
	// That backslash is the second byte of a character.
	a.refused("edit_file", editOf("table.ini", `\ 1`, "/ 1"), fault.BadInput, "encoding")
	testkit.Equal(t, a.onDisk("menu.ini")+a.onDisk("table.ini"), menu+shiftJIS)

	holds(t, a.call("read_file", args{"path": "menu.ini", "start_line": 2}), "not UTF-8")
	a.call("edit_file", editOf("menu.ini", "size=1", "size=2"))
	a.call("edit_file", editOf("table.ini", " 1", " 2"))
	testkit.Equal(t, a.onDisk("menu.ini")+a.onDisk("table.ini"), "title=Caf\xe9\nsize=2\nname=\x95\\ 2\n")
}

// clone gives a file of a branch as a person's checkout has it.
func (r *rig) clone(branch, path string) string {
	r.Helper()
	dir := r.TempDir()
	clone := exec.Command("git", "clone", "--quiet", "--branch", branch, r.origin.Path, dir)
	clone.Env, clone.Stderr = append(proc.Inherit("PATH"), "GIT_CONFIG_NOSYSTEM=1"), r.Output()
	testkit.Must(r.T, clone.Run())
	data, err := os.ReadFile(filepath.Join(dir, path))
	testkit.Must(r.T, err)
	return string(data)
}

func TestAFileIsEditedInTheEncodingThatGitDeclares(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.origin.Commit("Add files", map[string]string{
		".gitattributes": "*.ini working-tree-encoding=CP1252\n*.rc text working-tree-encoding=UTF-16LE eol=crlf\n",
		"menu.ini":       "title=Caf\xe9\r\nsize=1\n",
	})
	a := r.start("fix")
	// Read as CP1252, the UTF-8 of the first is other text, and that of the second is none.
	for _, text := range []string{"日本", "\u0410"} {
		a.refused("edit_file", editOf("menu.ini", "Café", text), fault.BadInput, "encoding CP1252")
		a.refused("write_file", args{"path": "new/other.ini", "content": text}, fault.BadInput, "encoding CP1252")
	}
	a.call("write_file", a.rewrite("menu.ini", "size=1", "size=2"))
	a.call("edit_file", editOf("menu.ini", "Café\nsize=2", "Café\nsize=Größe"))
	a.write("new/app.rc", "ö\n")
	a.write("app.txt", "fixed\n")
	a.submit()
	testkit.Equal(t, r.clone("selfdev/fix", "menu.ini"), "title=Caf\xe9\r\nsize=Gr\xf6\xdfe\n")
	testkit.Equal(t, r.clone("selfdev/fix", "new/app.rc"), "\xf6\x00\r\x00\n\x00")
}

func TestAnEditConvertsNoOtherLineOfAFileThatIsOlderThanItsAttributes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	files := map[string]string{"run.bat": "a\r\nsize=1\r\n", "id.c": "$Id: kept $\nsize=1\n", "menu.ini": "Caf\xe9\nsize=1\n"}
	r.origin.Commit("Add files", files)
	r.origin.Write(map[string]string{".gitattributes": "*.bat text eol=crlf\n*.c ident\n*.ini working-tree-encoding=CP1252\n"})
	r.origin.Git("add", ".gitattributes")
	r.origin.Git("commit", "--quiet", "--message", "Ask for conversions")
	a := r.start("fix")
	for path := range files {
		a.call("edit_file", editOf(path, "size=1", "size=2"))
	}
	a.write("app.txt", "fixed\n")
	commit := a.submit().Commit
	for path, before := range files {
		after, err := r.origin.ReadFile(t.Context(), commit, path, 1000)
		testkit.Must(t, err)
		testkit.Equal(t, string(after), strings.Replace(before, "size=1", "size=2", 1))
	}
}

func TestAnASCIIFileThatNamesAnotherEncodingGetsNoUTF8(t *testing.T) {
	t.Parallel()
	legacy := map[string]string{
		"a.xml": `<?xml version="1.0" encoding="windows-1252"?><a>size</a>`, "a.css": `@charset "iso-8859-15"; /* size */`,
		"a.html": "<!doctype html>\n<meta charset=Shift_JIS>size", "a.py": "#!/bin/python\n# -*- coding: latin-1 -*-\nsize\n",
		"jis.txt": "\x1b$BF|K\\\x1b(B size\n", "kr.txt": "\x1b$)C\x0e0!\x0f size\n",
	}
	modern := map[string]string{
		"b.xml": `<?xml version="1.0" encoding="UTF-8"?><a>size</a>`, "b.py": "# coding: latin-1\né = size\n",
		"b.go": "const page = `<meta charset=latin1>size`\n", "b.yaml": "# encoding: base64\nsize: 1\n",
	}
	files := maps.Clone(legacy)
	maps.Copy(files, modern)
	a := startWith(t, files)
	for path := range legacy {
		a.refused("edit_file", editOf(path, "size", "Größe"), fault.BadInput, "encoding")
		a.call("edit_file", editOf(path, "size", "width"))
	}
	for path := range modern {
		a.call("edit_file", editOf(path, "size", "Größe"))
	}
	a.write("a.py", "# coding: utf-8\nGröße\n")
}

func TestTextThatCannotBeReadIsNotOverwritten(t *testing.T) {
	t.Parallel()
	files := map[string]string{
		"odd-length": "\xff\xfea\x00b", "lone-surrogate": "\xfe\xff\x00a\xd8\x00\x00b", "no-mark": "a\x00b\x00", "utf-32": "\xff\xfe\x00\x00a\x00\x00\x00",
	}
	a := startWith(t, files)
	for name, content := range files {
		a.refused("read_file", args{"path": name}, fault.BadInput, "encoding", "UTF-16")
		a.refused("edit_file", editOf(name, "a", "x"), fault.BadInput, "encoding", "UTF-16")
		a.refused("write_file", args{"path": name, "content": "x"}, fault.BadInput, "encoding", "delete_file")
		testkit.Equal(t, a.onDisk(name), content)
	}
	a.call("delete_file", args{"path": "no-mark"})
	a.write("no-mark", "x")

	a.write("image", "GIF89a\x00\x00\x01\x00")
	a.write("image", "x")
	testkit.Equal(t, a.onDisk("image"), "x")
}

func TestWritingBackChangesOnlyWhatWasChanged(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, after string }{
		"mixed endings":    {"a\r\n\nb\r\n1\n\r\nc\n", "a\r\n\nb\r\n2\n3\n\r\nc\n"},
		"far from the top": {numbered(9)[7:] + "a\r\n1\r\nb\n", numbered(9)[7:] + "a\r\n2\r\n3\r\nb\n"},
		"CR alone":         {"a\r1\rb\r", "a\r2\r3\rb\r"},
		"CR in a line":     {"a\rb\r\n1\r\n", "a\rb\r\n2\r\n3\r\n"},
		"doubled CR":       {"a\r\r\n1\r\nb\r\n", "a\r\r\n2\r\n3\r\nb\r\n"},
		"no final newline": {"a\r\n1", "a\r\n2\r\n3"},
		"one line":         {"1", "2\n3"},
		"two marks":        {"\ufeff\ufeff1\n", "\ufeff\ufeff2\n3\n"},
		"its own U+FFFD":   {"\ufffd\n1\n", "\ufffd\n2\n3\n"},
		"UTF-16":           {"\xfe\xff\xd8\x3d\xde\x00\x00\n\x001\x00\r\x00\n", "\xfe\xff\xd8\x3d\xde\x00\x00\n\x002\x00\r\x00\n\x003\x00\r\x00\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := startWith(t, map[string]string{"written": c.before, "edited": c.before})
			a.call("write_file", a.rewrite("written", "1", "2\n3"))
			a.call("edit_file", editOf("edited", "1", "2\n3"))
			testkit.Equal(t, a.onDisk("written"), c.after)
			testkit.Equal(t, a.onDisk("edited"), c.after)
		})
	}
}

func TestCRLFThatIsSpeltOutIsWritten(t *testing.T) {
	t.Parallel()
	a := startWith(t, map[string]string{"request.http": "a\nb\n"})
	a.write("request.http", "a\r\nb\n")
	testkit.Equal(t, a.onDisk("request.http"), "a\r\nb\n")
}

func TestWhatStandsForTextInAResultIsNotWrittenBack(t *testing.T) {
	t.Parallel()
	wide := "size=1\n" + strings.Repeat("é", 100_000) + "\n"
	a := startWith(t, map[string]string{"settings": "size=1\ntoken=" + token + "\n", "long": numbered(5000), "wide": wide, "log.go": "size=1\n"})

	a.refused("write_file", a.rewrite("settings", "size=1", "size=2"), fault.BadInput, "secret", "edit_file")
	a.refused("edit_file", editOf("settings", "token=[masked]", "key=[masked]"), fault.BadInput, "secret")
	a.call("edit_file", editOf("settings", "token=", "key="))
	testkit.Equal(t, a.onDisk("settings"), "size=1\nkey="+token+"\n")
	a.write("settings", "size=1\n")
	a.write("log.go", "const hidden = `[masked]`\n")

	a.refused("write_file", a.rewrite("long", "line 1\n", "first\n"), fault.BadInput, "only a part")
	shown, _, _ := strings.Cut(a.call("read_file", args{"path": "wide", "start_line": 2}), "\n")
	a.refused("write_file", args{"path": "wide", "content": "size=2\n" + shown + "\n"}, fault.BadInput, "line 2", "edit_file")
	a.refused("write_file", args{"path": "long", "content": "line 1\n[… 900 bytes left out …]\nline 5000\n"}, fault.BadInput, "only a part")
	a.write("wide", strings.Replace(wide, "size=1", "size=2", 1))
	a.call("edit_file", editOf("wide", "size=2", "size=1"))
	testkit.Equal(t, a.onDisk("wide") == wide, true)
}

func TestAFixtureCanBeEditedAndSubmitted(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.origin.Write(map[string]string{"testdata/README": ""})
	r.link("testdata/root", "..")
	r.origin.Commit("Add a fixture", map[string]string{"testdata/app/package.json": "{}\n", "package.json": "{}\n"})
	a := r.start("fix")
	a.write("testdata/app/package.json", `{"name": "app"}`)
	a.refused("write_file", args{"path": "testdata/root/package.json", "content": "x"}, fault.Refused, "dependency")
	a.write("app.txt", "fixed\n")
	a.submit()
	testkit.Equal(t, r.origin.Git("show", "selfdev/fix:testdata/app/package.json"), `{"name": "app"}`)
}
