package index_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
	"github.com/fleetpost/fleetpost/selfdev/index"
)

type files = map[string]string

func tree(t *testing.T, content files) (*gittest.Repo, index.Options) {
	t.Helper()
	repo := gittest.New(t)
	repo.Write(content)
	return repo, index.Options{Dir: repo.Path, File: filepath.Join(t.TempDir(), "index")}
}

func open(t *testing.T, options index.Options) *index.Index {
	t.Helper()
	x, err := index.Open(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return x
}

func paths(x *index.Index, query index.Query) (found []string) {
	query.Limit = 1000
	for _, result := range x.Search(query) {
		found = append(found, result.Path)
	}
	return found
}

func TestRanking(t *testing.T) {
	_, options := tree(t, files{
		"store/times.go":      "func SetModTime() {}\n",
		"store/times_test.go": "func TestSetModTime() { SetModTime() }\n",
		"net/server.py":       "class HTTPServer:\n    retry_count = 3\n",
		"net/client.py":       "# Talks to the server, and copies files.\n",
		"parser/parser.js":    "// overflow\n",
		"lexer/lexer.js":      "// overflow overflow\n",
		"a/twin.rb":           "gemini\n",
		"b/twin.rb":           "gemini\n",
		"api.pb.go":           "// Code generated. DO NOT EDIT.\nfunc Handshake() { Handshake() }\n",
		"greet.go":            "// handshake\n",
		"文書.txt":              "設定を読み込む\n",
	})
	x := open(t, options)
	for _, c := range []struct {
		query index.Query
		first string
	}{
		{index.Query{Text: "wrong modtime"}, "store/times.go"},
		{index.Query{Text: "set_mod_time"}, "store/times.go"},
		{index.Query{Text: "flaky test of SetModTime"}, "store/times_test.go"},
		{index.Query{Text: "http server retries"}, "net/server.py"},
		{index.Query{Text: "copied"}, "net/client.py"},
		{index.Query{Text: "overflow"}, "lexer/lexer.js"},
		{index.Query{Text: "fix(parser): overflow"}, "parser/parser.js"},
		{index.Query{Text: "gemini"}, "a/twin.rb"},
		{index.Query{Text: "gemini", Changed: []string{"b/twin.rb"}}, "b/twin.rb"},
		{index.Query{Text: "handshake"}, "greet.go"},
		{index.Query{Text: "設定"}, "文書.txt"},
	} {
		if found := paths(x, c.query); len(found) == 0 || found[0] != c.first {
			t.Errorf("%+v gave %v, want %s first", c.query, found, c.first)
		}
	}
	for _, text := range []string{"", "?!", "unheard"} {
		if found := x.Search(index.Query{Text: text}); found == nil || len(found) > 0 {
			t.Errorf("%q gave %#v, want an empty list", text, found)
		}
	}
}

func TestIgnoresWhatGitIgnores(t *testing.T) {
	content := files{
		".gitignore":     "\ufeff# comment\r\n*.log\r\n!keep.log\r\n/top\r\nbuild/\r\ndeep/**/x\r\nall/**\r\n!all/spared\r\n{a,b}\r\n\\#hash\r\n[0-9].c\r\n",
		"sub/.gitignore": "local\n/anchored\n!again.log\n",
	}
	for _, name := range strings.Fields(`a.log keep.log sub/b.log sub/again.log top sub/top build/o sub/build/keep.log lib/build
		deep/x deep/1/2/x deep/y all/z all/spared {a,b} a #hash 1.c 11.c local sub/local sub/anchored sub/in/anchored`) {
		content[name] = "needle\n"
	}
	repo, options := tree(t, content)
	want := slices.DeleteFunc(strings.Split(repo.Git("ls-files", "--others", "--exclude-standard"), "\n"),
		func(name string) bool { return strings.HasSuffix(name, ".gitignore") })
	got := paths(open(t, options), index.Query{Text: "needle"})
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("indexed %v\ngit has %v", got, want)
	}
}

func TestLeavesOutBinariesSecretsAndLinks(t *testing.T) {
	repo, options := tree(t, files{
		"plain.txt":    "needle\n",
		".env.example": "needle\n",
		"own.txt":      "needle correct-horse-battery\n",
		"image.bin":    "needle\x00",
		".env":         "needle\n",
		"tls/site.pem": "needle\n",
		"leak.go":      "needle ghp_" + strings.Repeat("aB3x", 9) + "\n",
		"huge.txt":     strings.Repeat("needle\n", 200_000),
	})
	outside := filepath.Join(t.TempDir(), "outside")
	if err := os.WriteFile(outside, []byte("needle"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(outside, filepath.Join(repo.Path, "link")); err != nil {
		t.Fatal(err)
	}
	options.Secrets = []string{"correct-horse-battery"}
	x := open(t, options)
	got := paths(x, index.Query{Text: "needle"})
	slices.Sort(got)
	if !slices.Equal(got, []string{".env.example", "own.txt", "plain.txt"}) || x.Stats.Skipped != 5 {
		t.Errorf("found %v with %+v", got, x.Stats)
	}
	if brief := x.Brief(index.Query{Text: "needle", Tokens: 1000}); strings.Contains(brief, "horse") || !strings.Contains(brief, "needle") {
		t.Errorf("the brief is %q", brief)
	}
}

func TestEncodingsGiveOneResult(t *testing.T) {
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune("first\r\nthe needle\r\n")) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	_, options := tree(t, files{"a.c": "first\nthe needle\n", "b.c": "\ufefffirst\r\nthe needle\r\n", "c.c": string(wide)})
	found := open(t, options).Search(index.Query{Text: "needle", Tokens: 100})
	if len(found) != 3 {
		t.Fatalf("found %+v", found)
	}
	for _, result := range found {
		if result.Line != 2 || result.Excerpt != "the needle\n" || result.Score != found[0].Score {
			t.Errorf("found %+v", result)
		}
	}
}

func TestOnlyNewContentIsIndexed(t *testing.T) {
	repo, options := tree(t, files{"a": "apple\n", "b": "berry\n", "c": "cherry\n"})
	expect := func(indexed int, word string, want ...string) {
		t.Helper()
		x := open(t, options)
		if got := paths(x, index.Query{Text: word}); x.Stats.Indexed != indexed || !slices.Equal(got, want) {
			t.Errorf("indexed %d and found %s in %v, want %d and %v", x.Stats.Indexed, word, got, indexed, want)
		}
	}
	expect(3, "apple", "a")
	expect(0, "apple", "a")

	// The same size and the same time, as within one tick of a coarse clock.
	name, soon := filepath.Join(repo.Path, "a"), time.Now().Add(time.Hour)
	for _, word := range []string{"mango", "lemon"} {
		repo.Write(files{"a": word + "\n"})
		if err := os.Chtimes(name, soon, soon); err != nil {
			t.Fatal(err)
		}
		expect(1, word, "a")
	}
	if err := os.Rename(name, filepath.Join(repo.Path, "moved")); err != nil {
		t.Fatal(err)
	}
	expect(0, "lemon", "moved")

	other, _ := tree(t, files{"b": "berry\n", "d": "damson\n"})
	options.Dir = other.Path
	expect(1, "cherry")
}

func TestStoredFile(t *testing.T) {
	_, options := tree(t, files{"a": "apple\n"})
	open(t, options)
	good, err := os.ReadFile(options.File)
	if err != nil || strings.Contains(string(good), "apple") {
		t.Fatalf("the index holds text, or %v", err)
	}
	older := strings.Replace(string(good), "fleetpost-index 2 ", "fleetpost-index 1 ", 1)
	for _, damaged := range []string{"", "junk", older, string(good[:len(good)-3])} {
		if err := os.WriteFile(options.File, []byte(damaged), 0o600); err != nil {
			t.Fatal(err)
		}
		if stats := open(t, options).Stats; stats.Indexed != 1 {
			t.Errorf("after damage: %+v", stats)
		}
	}
	if err := os.WriteFile(options.File, []byte("fleetpost-index 99 00000000\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := index.Open(t.Context(), options); !fault.Is(err, fault.NewerFormat) {
		t.Errorf("a newer format gave %v", err)
	}
	if _, err := index.Open(t.Context(), index.Options{Dir: filepath.Join(options.Dir, "missing")}); !fault.Is(err, fault.NotFound) {
		t.Errorf("a missing folder gave %v", err)
	}
}

func TestBudgetIsHard(t *testing.T) {
	content := files{"README.md": "About.\n"}
	for i := range 20 {
		content[fmt.Sprintf("f%d.go", i)] = strings.Repeat("needle \x1b[2J "+strings.Repeat("é", 10*i)+"\n", 50)
	}
	_, options := tree(t, content)
	x := open(t, options)
	for _, tokens := range []int{-1, 0, 1, 10, 100, 1000} {
		query, total := index.Query{Text: "needle", Tokens: tokens}, 0
		for _, result := range x.Search(query) {
			total += len(result.Excerpt)
		}
		brief, limit := x.Brief(query), max(tokens, 0)*index.BytesPerToken
		if total > limit || len(brief) > limit || strings.Contains(brief, "\x1b") {
			t.Errorf("%d tokens gave excerpts of %d bytes and the brief %q", tokens, total, brief)
		}
		if tokens == 1000 && (total < limit/2 || !strings.Contains(brief, "README.md")) {
			t.Errorf("%d tokens gave only %d bytes and the brief %q", tokens, total, brief)
		}
	}
}
