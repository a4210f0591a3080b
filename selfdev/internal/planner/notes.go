package planner

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const (
	// A note is kept up to maxNoteBytes, and cut as far as minNoteBytes before any is left out.
	maxNoteBytes = 1200
	minNoteBytes = 150
	maxNameBytes = 64
	// maxOldArguments is more than any built-in tool takes.
	maxOldArguments = 8
)

// note is what the model keeps of a turn that is left out.
type note struct {
	step       int
	tool, text string
}

// age gives what is left of an old turn: first its brief form, and at last only its note.
// Both are read from the reply, so they need nothing else to have been stored.
func (t Turn) age(step int) (note, Turn) {
	brief := Turn{Said: shorten(t.Said, briefBytes), Phase: t.Phase, Observed: shorten(t.Observed, briefBytes)}
	said, ok := parseStatement(t.Said)
	if !ok {
		return note{step: step}, brief
	}
	if len(t.Said) > briefBytes {
		brief.Said = said.brief()
	}
	tool := said.Tool
	if said.Action != Call {
		tool = string(said.Action)
	}
	return note{step, cut(plaintext.Line(tool), maxNameBytes), plaintext.Line(said.Note)}, brief
}

// brief shortens the arguments, and is still an action, because a model imitates its earlier replies.
func (s statement) brief() string {
	arguments := s.Arguments[:min(len(s.Arguments), maxOldArguments)]
	short := statement{cut(s.Note, maxNoteBytes), s.Action, cut(s.Tool, maxNameBytes), []pair{}}
	for _, argument := range arguments {
		short.Arguments = append(short.Arguments, pair{cut(argument.Name, maxNameBytes), shorten(argument.Value, briefBytes/len(arguments))})
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(short) // It holds only strings.
	return text.String()
}

// recall stands in for the turns that are left out, with their notes in about room bytes.
// If those do not fit, the longest are cut, and then those in the middle of the run are left out.
func recall(notes []note, room int) string {
	if len(notes) == 0 {
		return ""
	}
	limit := maxNoteBytes
	lines := noteLines(notes, limit)
	for fitting(lines, room) < len(lines) && limit > minNoteBytes {
		limit = max(limit*3/4, minNoteBytes)
		lines = noteLines(notes, limit)
	}
	heading := fmt.Sprintf("\n\n[Your first %d steps are left out. The diff tool shows your work so far.]", len(notes))
	if len(lines) == 0 {
		return heading
	}
	return heading + "\nYour own notes from those steps:\n" + ends(lines, room)
}

// noteLines skips a note that is empty or was made before.
func noteLines(notes []note, limit int) (lines []string) {
	seen := map[string]bool{"": true}
	for _, n := range notes {
		if !seen[n.text] {
			seen[n.text] = true
			lines = append(lines, fmt.Sprintf("%d. %s: %s\n", n.step, n.tool, cut(n.text, limit)))
		}
	}
	return lines
}

// ends keeps the first lines, in which the task was explored, and gives most of the room to the newest.
func ends(lines []string, room int) string {
	if fitting(lines, room) == len(lines) {
		return strings.Join(lines, "")
	}
	first := fitting(lines, room/3)
	head := strings.Join(lines[:first], "")
	room -= len(head)
	last := len(lines)
	for last > first && len(lines[last-1]) <= room {
		last--
		room -= len(lines[last])
	}
	return fmt.Sprintf("%s[%d notes are left out here.]\n%s", head, last-first, strings.Join(lines[last:], ""))
}

// fitting counts the first lines that fit in room bytes.
func fitting(lines []string, room int) int {
	for i, line := range lines {
		room -= len(line)
		if room < 0 {
			return i
		}
	}
	return len(lines)
}

func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return plaintext.Cut(text, limit) + "…"
}
