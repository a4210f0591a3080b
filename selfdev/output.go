package selfdev

import (
	"context"
	"fmt"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/mcplimit"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/selfdev/internal/files"
)

const (
	maxOutputLines     = 400
	maxOutputLineBytes = 4000
)

type outputArguments struct {
	Query     string `json:"query,omitempty" jsonschema:"give only lines with this text, in any case"`
	Regex     bool   `json:"regex,omitempty" jsonschema:"read query as an RE2 regular expression"`
	Context   int    `json:"context,omitempty" jsonschema:"lines to give on each side of a match"`
	StartLine int    `json:"start_line,omitempty" jsonschema:"counted from 1"`
}

// outputPage is the result of read_output.
type outputPage struct {
	Command string `json:"command"`
	// Content has each line after its number.
	Content    string `json:"content"`
	TotalLines int    `json:"total_lines"`
	// NextLine is the start_line of the next page, if there is one.
	NextLine int `json:"next_line,omitempty"`
}

func (p outputPage) Summary() string { return "read the output of " + p.Command }

func (p outputPage) String() string {
	text := fmt.Sprintf("$ %s\n%s[", p.Command, p.Content)
	if p.Content == "" && p.TotalLines > 0 {
		text += "Nothing matches. "
	}
	text += fmt.Sprintf("%d lines in all.", p.TotalLines)
	if p.NextLine > 0 {
		text += fmt.Sprintf(" Go on with start_line %d.", p.NextLine)
	}
	return text + "]"
}

// readOutput reads the log of the last run, which may still be going on. The sandbox bounds its size.
func (r *runner) readOutput(ctx context.Context, in outputArguments) (outputPage, error) {
	command := r.logged.Load()
	if command == nil {
		return outputPage{}, fault.New(fault.NotFound, "nothing has been run since the task was started").Fix("Call run_tests or run_command first.")
	}
	data, err := statefile.ReadFile(r.work.logFile())
	if err != nil {
		return outputPage{}, err
	}
	output := plaintext.Decode(data)
	page := outputPage{Command: *command, TotalLines: strings.Count(output, "\n")}
	if output != "" && !strings.HasSuffix(output, "\n") {
		page.TotalLines++
	}
	if in.StartLine < 0 || in.StartLine > max(page.TotalLines, 1) {
		return page, fault.New(fault.BadInput, "the output has %d lines, and line %d is not among them", page.TotalLines, in.StartLine).Fix("Lines count from 1.")
	}
	passages, next, err := in.passages(output)
	return mcplimit.Page(mcplimit.ResultBytes(ctx), len(passages), func(count int) (outputPage, error) {
		var content strings.Builder
		for _, passage := range passages[:min(count, len(passages))] {
			for number, line := range passage.Shown() {
				content.WriteString(files.Numbered(number, plaintext.Block(line)) + "\n")
			}
		}
		page.Content, page.NextLine = content.String(), next
		if count < len(passages) {
			page.NextLine = passages[count].Line - len(passages[count].Before)
		}
		return page, err
	})
}

// passages are the matches with their context or, with no query, single lines. Next is where more begin, or 0.
func (in outputArguments) passages(output string) (found []files.Match, next int, err error) {
	lines := files.Lines(output, in.StartLine)
	if in.Query != "" {
		query, err := files.NewQuery(in.Query, in.Regex, true, in.Context)
		if err != nil {
			return nil, 0, err
		}
		found, more := query.Find(lines, query.Limit())
		if more {
			last := found[len(found)-1]
			next = last.Line + len(last.After) + 1
		}
		return found, next, nil
	}
	size := 0
	for number, line := range lines {
		if len(found) == maxOutputLines || size > files.MaxReadBytes {
			return found, number, nil
		}
		if len(line) > maxOutputLineBytes {
			line = fmt.Sprintf("%s… [%d bytes in all; a query finds text in the rest]", plaintext.Cut(line, maxOutputLineBytes), len(line))
		}
		found, size = append(found, files.Match{Line: number, Text: line}), size+len(line)
	}
	return found, 0, nil
}
