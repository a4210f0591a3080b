package planner_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/selfdev/internal/planner"
)

// notedRun has long calls and long results. A reply ends with its note, as one of a local model may.
func notedRun(steps int, note func(step int) string) (turns []planner.Turn) {
	for step := 1; step <= steps; step++ {
		text, _ := json.Marshal(note(step))
		turns = append(turns, planner.Turn{
			Said: fmt.Sprintf(`<think>Hm.</think>{"action": "call", "tool": "write_file", "arguments": [{"name": "path", "value": "a.go"}, {"name": "content", "value": %q}], "note": %s}`,
				strings.Repeat("x", 1500), text),
			Observed: strings.Repeat("é", 1000) + fmt.Sprint(" end ", step),
		})
	}
	return turns
}

func finding(bytes int) func(int) string {
	return func(step int) string { return fmt.Sprintf("Finding %d: %s.", step, strings.Repeat("é", bytes/2)) }
}

// sent gives the request for a conversation, and checks that it fits.
func sent(t *testing.T, window int, turns []planner.Turn) asked {
	t.Helper()
	a := apis[1]
	p, requests := a.serve(t, window, ok(a.said, finish))
	_, err := p.Next(t.Context(), conversation(turns...), plenty)
	testkit.Must(t, err)
	r := requests()[0]
	if size(r) > window {
		t.Errorf("%d turns take %d tokens of %d", len(turns), size(r), window)
	}
	return r
}

func holds(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
}

func TestDroppedStepsKeepTheirNotes(t *testing.T) {
	r := sent(t, 32_000, notedRun(100, finding(100)))
	dropped := 100 - len(r.messages)/2
	if dropped < 50 {
		t.Fatalf("only %d steps were dropped", dropped)
	}
	for step := 1; step <= dropped; step++ {
		holds(t, r.messages[0], fmt.Sprintf("\n%d. write_file: %s\n", step, finding(100)(step)))
	}
	holds(t, r.messages[1], finding(100)(dropped+1))
	holds(t, r.instructions, "your notes are what you keep")
}

func TestAShortenedStepKeepsItsNoteAndStaysAnAction(t *testing.T) {
	turns := notedRun(20, finding(900))
	turns[0].Reminder, turns[19].Reminder = "[Out of date.]", "[Hurry.]"
	r := sent(t, 32_000, turns)
	var first struct {
		Note, Tool string
		Arguments  []struct{ Value string }
	}
	testkit.Must(t, json.Unmarshal([]byte(r.messages[1]), &first))
	testkit.Equal(t, first.Note, finding(900)(1))
	testkit.Equal(t, first.Tool+" "+first.Arguments[0].Value, "write_file a.go")
	holds(t, first.Arguments[1].Value, "bytes left out")
	testkit.Equal(t, strings.HasSuffix(r.messages[2], " end 1"), true)
	testkit.Equal(t, r.messages[40], turns[19].Observed+"\n\n[Hurry.]")
}

func TestNotesAreCutBeforeAnyIsLeftOut(t *testing.T) {
	long := func(step int) string { return finding(step%2*1000 + 20)(step) }
	kept := sent(t, 32_000, notedRun(100, long)).messages[0]
	holds(t, kept, "\n41. write_file: Finding 41: éé", "é…\n42. write_file: "+long(42)+"\n")
	testkit.Equal(t, strings.Contains(kept, "notes are left out"), false)

	r := sent(t, 32_000, notedRun(1000, long))
	holds(t, r.messages[0], "\n1. write_file: Finding 1:", "notes are left out here", fmt.Sprintf("\n%d. write_file", 1000-len(r.messages)/2))
}

func TestOnlyNotesThatSaySomethingAreKept(t *testing.T) {
	turns := notedRun(60, func(step int) string { return []string{"Go\non.", ""}[step%2] })
	turns[2].Said, turns[3].Said = "No action.", `{"note": "Mended.", "action": "finish"}`
	_, kept, _ := strings.Cut(sent(t, 8000, turns).messages[0], "from those steps:\n")
	testkit.Equal(t, kept, "2. write_file: Go on.\n4. finish: Mended.\n")
}

func TestNotesNeverOverfillTheWindow(t *testing.T) {
	for _, window := range []int{4000, 8000, 32_000} {
		for _, bytes := range []int{10, 500, 50_000} {
			turns := notedRun(200, finding(bytes))
			turns[199].Observed, turns[199].Reminder = strings.Repeat("é", 1<<19), strings.Repeat("!", 300)
			r := sent(t, window, turns)
			holds(t, r.messages[0], "Finding 1:", "Finding 199:")
			holds(t, r.messages[len(r.messages)-1], turns[199].Reminder)
		}
	}
}
