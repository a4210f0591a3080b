package index_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/selfdev/index"
)

// Ties go by path, so in each case the file that must come first would lose one.
func TestEachSignalDecides(t *testing.T) {
	gap, prose := strings.Repeat("\n", 40), strings.Repeat("lorem ", 200)
	for _, c := range []struct {
		name, query string
		files       files
		first       string
	}{
		{"the title outweighs the body", "berry\napple", files{"a.go": "apple", "b.go": "berry"}, "b.go"},
		{"a short body can outvote it", "apple\nberry cherry", files{"a.go": "apple", "b.go": "berry cherry"}, "b.go"},
		{"a long one cannot", "apple\nberry cherry " + prose, files{"b.go": "apple", "a.go": "berry cherry"}, "b.go"},
		{"a repeated word", "apple, berry, berry", files{"a.go": "apple", "b.go": "berry"}, "b.go"},
		{"a trailer", "Mend\n\nberry\nReviewed-by: Apple", files{"a.go": "apple", "b.go": "berry"}, "b.go"},
		{"a link and a number", "berry https://example.com/apple #12", files{"a.go": "apple 12", "b.go": "berry"}, "b.go"},
		{"only a link", "https://example.com/berry", files{"a.go": "apple", "b.go": "berry"}, "b.go"},
		{"words that stand together", "apple berry", files{"a.go": "apple" + gap + "berry", "b.go": "apple\nberry" + gap}, "b.go"},
		{"all of a name", "berry", files{"a/berry_jam.go": "", "b/berry.go": ""}, "b/berry.go"},
		{"a larger file", "berry", files{"a/berry.go": "", "b/berry.go": strings.Repeat("lorem\n", 200)}, "b/berry.go"},
		{"a line that defines", "berry", files{"a.go": "x = pick(berry)", "b.go": "func pick(berry)"}, "b.go"},
		{"a name written as code", "pickBerry", files{"a.go": "func pick_berry()", "b.go": "func pickBerry()"}, "b.go"},
		{"a quoted name", "`berry`", files{"a.go": "func pick(berry)", "b.go": "func berry(pick)"}, "b.go"},
		{"a name in the body", "Mend\n\nSee berry.go.", files{"a/berry.py": "", "b/berry.go": ""}, "b/berry.go"},
		{"a test's name in the title", "berry_test.go", files{"berry.go": "berry", "berry_test.go": "berry"}, "berry_test.go"},
		{"a matching test", "berry", files{"a.py": "berry", "b.py": "berry", "tests/test_b.py": "berry"}, "b.py"},
		{"source before the rest", "berry", files{
			"a.md": "berry", "a.yaml": "berry", "a.lock": "berry", "a_test.go": "berry", "LICENSE": "berry", "z.zig": "berry lorem",
		}, "z.zig"},
		{"tests named only in the body", "berry\n\nAdd a test.", files{"a_test.go": "berry", "b.go": "berry"}, "b.go"},
		{"tests named in the title", "test berry", files{"a.go": "berry", "b_test.go": "berry"}, "b_test.go"},
		{"prose named in the title", "docs: berry", files{"a.go": "berry", "b.md": "berry"}, "b.md"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, options := tree(t, c.files)
			if found := paths(open(t, options), index.Query{Text: c.query}); len(found) == 0 || found[0] != c.first {
				t.Errorf("%q gave %v, want %s first", c.query, found, c.first)
			}
		})
	}
}

func TestOneKindDoesNotFillTheFirstPlaces(t *testing.T) {
	content := files{"z.go": "berry"}
	for i := range 8 {
		content[fmt.Sprintf("tests/%d.go", i)] = "berry"
	}
	_, options := tree(t, content)
	found := paths(open(t, options), index.Query{Text: "flaky berry"})
	if at := slices.Index(found, "z.go"); at < 1 || at > 4 || len(found) != len(content) {
		t.Errorf("found %v, want a test first and z.go in the first five", found)
	}
}
