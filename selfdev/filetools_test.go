package selfdev_test

import (
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestSeveralEditsAreMadeAllOrNone(t *testing.T) {
	t.Parallel()
	a := startWith(t, map[string]string{"a.txt": "one\r\ntwo\r\nthree\r\n"})
	edits := func(pairs ...string) args {
		var list []args
		for i := 0; i < len(pairs); i += 2 {
			list = append(list, args{"old": pairs[i], "new": pairs[i+1]})
		}
		return args{"path": "a.txt", "edits": list}
	}
	a.refused("edit_file", edits("one", "1", "absent", "x"), fault.BadInput, "no edit was made, because of edit 2 of 2", "Copy the text exactly")
	a.refused("edit_file", edits("one", "two", "two", "2"), fault.Ambiguous, "edit 2 of 2")
	a.refused("edit_file", edits(strings.Split(strings.Repeat("a b ", 100)+"a b", " ")...), fault.TooLarge, "101 edits")
	for _, bad := range []args{
		{"path": "a.txt"}, {"path": "a.txt", "old": "one"}, {"path": "a.txt", "edits": []args{}}, {"path": "a.txt", "edits": []args{{"old": "one"}}},
		{"path": "a.txt", "old": "one", "new": "1", "edits": []args{{"old": "two", "new": "2"}}},
	} {
		a.refused("edit_file", bad, fault.BadInput)
	}
	testkit.Equal(t, a.onDisk("a.txt"), "one\r\ntwo\r\nthree\r\n")

	holds(t, a.call("edit_file", edits("three", "3", "one\n", "zero\none\n", "zero", "0")), `"lines":[3,1,1]`)
	a.call("edit_file", args{"path": "a.txt", "old": "", "new": "", "edits": []args{{"old": "two\n", "new": ""}}})
	testkit.Equal(t, a.onDisk("a.txt"), "0\r\none\r\n3\r\n")
}

func TestAnEditCanReplaceEveryOccurrence(t *testing.T) {
	t.Parallel()
	a := startWith(t, map[string]string{"a.txt": "old\nkept\nold old", "large.txt": strings.Repeat("x", 1<<20), "sjis.txt": "a \x83a\n"})
	a.refused("edit_file", editOf("a.txt", "old", "new"), fault.Ambiguous, "set all")
	holds(t, a.call("edit_file", args{"path": "a.txt", "old": "old", "new": "older", "all": true}), `"lines":[1,3,3]`)
	a.call("edit_file", args{"path": "a.txt", "edits": []args{{"old": "older", "new": "new", "all": true}, {"old": "kept", "new": "too"}}})
	testkit.Equal(t, a.onDisk("a.txt"), "new\ntoo\nnew new")
	a.refused("edit_file", args{"path": "a.txt", "old": "absent", "new": "x", "all": true}, fault.BadInput)
	a.refused("edit_file", args{"path": "large.txt", "old": "x", "new": strings.Repeat("y", 1<<20), "all": true}, fault.TooLarge)
	a.refused("edit_file", args{"path": "sjis.txt", "old": "a", "new": "b", "all": true}, fault.BadInput, "the character before it")
}

func TestLineNumbersAreGivenWhenAskedForAndNeverWrittenBack(t *testing.T) {
	t.Parallel()
	a := newRig(t).start("fix")
	begins(t, a.call("read_file", args{"path": "docs/guide.md", "start_line": 6, "line_numbers": true}), "6| six\n7| seven\n")
	shown := a.call("read_file", args{"path": "docs/guide.md", "line_numbers": true})
	a.refused("write_file", args{"path": "docs/guide.md", "content": shown}, fault.BadInput, "line numbers")
	a.refused("edit_file", editOf("docs/guide.md", "2| two", "2| TWO"), fault.BadInput, "line numbers")
	a.refused("edit_file", editOf("docs/guide.md", "one\ntwo", "1| one\n2| TWO"), fault.BadInput, "line numbers")
	a.write("docs/guide.md", "1| a table\n2| of its own\n")
}

func TestASearchGivesEachLineOfContextOnce(t *testing.T) {
	t.Parallel()
	a := startWith(t, map[string]string{"a.txt": "hit\nb\nhit\nd\ne\nf\ng\nh\nhit"})
	testkit.Equal(t, a.call("search", args{"query": "hit", "context": 2}),
		"a.txt:1: hit\na.txt-2- b\na.txt:3: hit\na.txt-4- d\na.txt-5- e\na.txt-7- g\na.txt-8- h\na.txt:9: hit\n")
	a.write("b.txt", strings.Repeat("hit\n", 21))
	holds(t, a.call("search", args{"query": "hit"}), "b.txt:20: hit\n[There are more, as in b.txt. ")
	a.refused("search", args{"query": "hit", "context": 21}, fault.BadInput, "0 to 20")
	a.refused("search", args{"query": "hit", "context": -1}, fault.BadInput)
}

func TestAnAgentIsToldBeforeAnAttemptsWritesRunOut(t *testing.T) {
	t.Parallel()
	a := newRig(t).start("fix")
	lacks(t, a.call("write_file", args{"path": "a.txt", "content": "x"}), "left.")
	holds(t, a.call("write_file", args{"path": "b.txt", "content": strings.Repeat("x", 3<<20)}), "198 writes and 1048575 bytes left")
}
