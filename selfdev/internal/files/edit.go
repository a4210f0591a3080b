package files

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const (
	maxNamedMatches = 10
	maxEdits        = 100
)

// Edit replaces the one occurrence of a text, or all of them.
type Edit struct {
	Old string `json:"old" jsonschema:"text that occurs exactly once"`
	New string `json:"new" jsonschema:"what takes its place"`
	All bool   `json:"all,omitempty" jsonschema:"replace every occurrence"`
}

// Edit plans the edits, each on the result of the one before, and says on which line each replacement begins.
// Line endings make no difference to a match, and new lines get those of their neighbours.
func (e Editor) Edit(ctx context.Context, name string, edits []Edit) (change Change, lines []int, err error) {
	if len(edits) > maxEdits {
		return Change{}, nil, fault.New(fault.TooLarge, "that is %d edits, and one call may make %d", len(edits), maxEdits)
	}
	resolved, err := e.changeable(name, true)
	if err != nil {
		return Change{}, nil, err
	}
	data, mode, err := e.load(resolved)
	if err != nil {
		return Change{}, nil, err
	}
	t, err := decode(resolved, data)
	if err != nil {
		return Change{}, nil, err
	}
	content := t.shown()
	for i, edit := range edits {
		edit.Old, edit.New = t.normalize(edit.Old), t.normalize(edit.New)
		found, err := e.locate(t, content, edit)
		if err != nil && len(edits) > 1 {
			err = fmt.Errorf("no edit was made, because of edit %d of %d (lines count as after the edits before it): %w", i+1, len(edits), err)
		}
		if err != nil {
			return Change{}, nil, err
		}
		change.NewBytes += len(found) * len(edit.New)
		if change.NewBytes > MaxFileBytes {
			return Change{}, nil, fault.New(fault.TooLarge, "the edits would write more than %d bytes", MaxFileBytes)
		}
		for _, at := range found[:min(len(found), maxEdits)] {
			lines = append(lines, lineAt(content, at))
		}
		content = strings.Replace(content, edit.Old, edit.New, len(found))
	}
	change.Path, change.mode = resolved, mode
	change.data, err = e.save(ctx, t, content)
	return change, lines, err
}

// locate gives the offsets in t's content at which the edit applies, if it can be made there without harm.
func (e Editor) locate(t Text, content string, edit Edit) (found []int, err error) {
	old, unknownEncoding := edit.Old, t.unknownEncoding()
	switch {
	case old == "" || old == edit.New:
		return nil, fault.New(fault.BadInput, "old is empty, or the same as new").Fix("Give the text to replace as old. write_file replaces a whole file.")
	case unknownEncoding && !isASCII(old+edit.New):
		return nil, t.errUnknownEncoding("old and new can hold only ASCII")
	case strings.Contains(content, old):
	case strings.Contains(old, maskedSecret) && e.holdsSecret(t):
		return nil, t.errMasked()
	case numberedLine.MatchString(old):
		return nil, t.errLineNumbers()
	default:
		return nil, fault.New(fault.BadInput, "%q does not hold the old text. %s", t.path, nearest(content, old)).
			Fix("Copy the text exactly as read_file gives it, with its indentation.")
	}
	if !edit.All {
		if err := checkUnique(t.path, content, old); err != nil {
			return nil, err
		}
	}
	at := 0
	for before := range strings.SplitSeq(content, old) {
		at += len(before)
		if at == len(content) {
			break
		}
		// In Shift JIS, GBK and Big5, a character's later bytes can be ASCII from '0' up.
		if unknownEncoding && at > 0 && content[at-1] >= utf8.RuneSelf && old[0] >= '0' {
			return nil, t.errUnknownEncoding("the first byte of old may be the end of the character before it")
		}
		found, at = append(found, at), at+len(old)
	}
	return found, nil
}

func checkUnique(name, content, old string) error {
	var lines []string
	for at := strings.Index(content, old); len(lines) < maxNamedMatches; {
		lines = append(lines, strconv.Itoa(lineAt(content, at)))
		next := strings.Index(content[at+1:], old)
		if next < 0 {
			break
		}
		at += 1 + next
	}
	if len(lines) > 1 {
		return fault.New(fault.Ambiguous, "%q holds the old text %d times, among them at lines %s",
			name, max(strings.Count(content, old), len(lines)), strings.Join(lines, ", ")).Fix("Add neighbouring lines to old until it is unique, or set all to replace each.")
	}
	return nil
}

// nearest points at the first line that differs, in the place where most lines agree but for their spacing.
func nearest(content, old string) string {
	have, want := strings.Split(content, "\n"), strings.Split(strings.Trim(old, "\n"), "\n")
	squeeze := func(line string) string { return strings.Join(strings.Fields(line), "") }
	places := make(map[string][]int)
	for i, line := range have {
		places[squeeze(line)] = append(places[squeeze(line)], i)
	}
	votes := make([]int, len(have))
	for i, line := range want[:min(len(want), 100)] {
		line = squeeze(line)
		if line == "" {
			continue
		}
		for _, place := range places[line] {
			if place >= i {
				votes[place-i] += len(line)
			}
		}
	}
	if slices.Max(votes) == 0 {
		for i, line := range have {
			votes[i] = commonStart(strings.TrimSpace(line), strings.TrimSpace(want[0]))
		}
		if 2*slices.Max(votes) <= len(strings.TrimSpace(want[0])) {
			return "No line is like it."
		}
	}
	start := slices.Index(votes, slices.Max(votes))
	for i, line := range want[:min(len(want), len(have)-start)] {
		if found := have[start+i]; found != line && (i > 0 || len(want) == 1 || !strings.HasSuffix(found, line)) {
			return fmt.Sprintf("The nearest is at line %d, but line %d is %q where old has %q.", start+1, start+i+1, plaintext.Cut(found, 300), plaintext.Cut(line, 300))
		}
	}
	return fmt.Sprintf("The nearest is at line %d, but what comes before or after it differs.", start+1)
}

func commonStart(a, b string) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

func lineAt(content string, offset int) int { return 1 + strings.Count(content[:offset], "\n") }
