package selfdev_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

// pages reads the output to its end, and gives all that the pages held.
func (a agent) pages(arguments args) (content string) {
	a.t.Helper()
	for {
		result, err := a.try("read_output", arguments)
		testkit.Must(a.t, err)
		var page struct {
			Content  string
			NextLine int `json:"next_line"`
		}
		testkit.Must(a.t, json.Unmarshal(result.Data, &page))
		content += page.Content
		if page.NextLine == 0 {
			return content
		}
		arguments["start_line"] = page.NextLine
	}
}

func TestAResultLeadsWithItsFailures(t *testing.T) {
	t.Parallel()
	for _, lines := range []int{50, 20_000} {
		r := newRig(t)
		r.config.TestCommand = fmt.Sprintf("seq %d; printf '\\033[31m--- FAIL\\033[0m: TestMiddle\\r\\n'; echo '    want 2, got 3'; seq %[1]d; printf 'FAIL app'; exit 1", lines)
		a := r.start("fix")
		said := a.call("run_tests", nil)
		begins(t, said, fmt.Sprintf("[the tests failed: exit code 1; attempts left: 5]\n[Failures, by line of the output]\n%d| --- FAIL: TestMiddle\n%d| FAIL app\n", lines+1, 2*lines+3))
		holds(t, said, "\n--- FAIL: TestMiddle\n    want 2, got 3")
		testkit.Equal(t, strings.Contains(said, "read_output"), lines > 50)
		holds(t, a.call("read_output", args{"start_line": lines + 1}), fmt.Sprintf("\n%d| --- FAIL: TestMiddle\n%d|     want 2, got 3\n", lines+1, lines+2))
	}
}

func TestTheWholeOutputCanBeSearchedAndPaged(t *testing.T) {
	t.Parallel()
	a := newRig(t).withCommands().start("fix")
	a.refused("read_output", nil, fault.NotFound, "run_tests")
	a.call("run_command", script("try", "seq 5000"))
	var all, sevens strings.Builder
	for n := 1; n <= 5000; n++ {
		fmt.Fprintf(&all, "%d| %[1]d\n", n)
		if n%10 >= 6 && n%10 <= 8 {
			fmt.Fprintf(&sevens, "%d| %[1]d\n", n)
		}
	}
	testkit.Equal(t, a.pages(args{}), all.String())
	testkit.Equal(t, a.pages(args{"query": "7$", "regex": true, "context": 1}), sevens.String())
	holds(t, a.call("read_output", args{"query": "7$"}), "Nothing matches. 5000 lines in all.")
	a.refused("read_output", args{"start_line": 5001}, fault.BadInput, "5000 lines")
	a.refused("read_output", args{"query": "(", "regex": true}, fault.BadInput)

	a.write("long.txt", strings.Repeat("x", 100_000)+" Needle "+strings.Repeat("y", 100_000)+"\r\n\x1b[2J\bcleared\n")
	a.call("run_command", script("try", "cat long.txt; echo "+token[:9]+"''"+token[9:]))
	holds(t, a.call("read_output", args{"query": "needle"}), "x Needle y")
	page := a.pages(args{})
	holds(t, page, "200008 bytes in all", "cleared", "3| [masked]")
	lacks(t, page, "\b", "[2J", "5000")
	log := filepath.Join(a.Dir(), "..", "output")
	lacks(t, testkit.ReadFile(t, log), token)
	testkit.Must(t, a.Close())
	_, err := os.Stat(log)
	testkit.Equal(t, os.IsNotExist(err), true)
}

func TestAGibibyteOfOutputEndsTheRunAndKeepsItsStart(t *testing.T) {
	t.Parallel()
	testkit.Long(t)
	r := newWalledRig(t)
	r.config.TestCommand = "echo '--- FAIL: TestFirst'; yes " + strings.Repeat("noise.", 2000) + " | head -c 1073741824; echo the end"
	a := r.start("fix")
	run := a.gate()
	holds(t, run.Stopped, "printed more than 67108864 bytes")
	testkit.DeepEqual(t, run.Failures, []string{"1| --- FAIL: TestFirst"})
	testkit.Equal(t, len(run.Output) < 17<<10, true)
	holds(t, a.call("read_output", args{"query": "fail"}), "\n1| --- FAIL: TestFirst")
	holds(t, a.call("read_output", args{"start_line": 5000}), "\n5000| noise.")
	log, err := os.Stat(filepath.Join(a.Dir(), "..", "output"))
	testkit.Must(t, err)
	testkit.Equal(t, log.Size() <= 64<<20, true)
}
