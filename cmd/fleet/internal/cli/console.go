package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/term"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/duration"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/secrets"
)

const barWidth = 24

// console is the program's output: results on stdout and progress on stderr, as text or as JSON.
type console struct {
	out, errOut screen
	json        bool
	// barLength is the length of the progress bar that is on the screen, or 0.
	barLength int
}

// show prints an operation's result as JSON or with print, unless the operation failed.
func show[T any](c *console, result T, err error, print func(*console, T)) error {
	c.clearBar()
	switch {
	case err != nil:
		return err
	case c.json:
		return c.out.document(result, "  ")
	}
	print(c, result)
	return *c.out.failure
}

func (c *console) fail(err error) {
	c.clearBar()
	if errors.Is(err, context.Canceled) {
		err = fault.New(fault.Failed, "interrupted")
	}
	failure := fault.From(err)
	failure.Message, failure.Hint = secrets.MaskFleetSecrets(failure.Message), secrets.MaskFleetSecrets(failure.Hint)
	if c.json {
		_ = c.out.document(fault.Document{Error: failure}, "  ") // There is nowhere left to report to.
		return
	}
	c.errOut.styled(red, "fleet: %s", failure.Message)
	c.errOut.text(failure.Hint)
}

// progress reports on stderr what happens before the result.
func (c *console) progress(e event.Event) {
	switch {
	case c.json:
		_ = c.errOut.document(e, "") // A failure to show progress must not stop the command.
	case e.Total == 0:
		c.clearBar()
		c.errOut.line("%s", e.Message)
	case e.Done >= e.Total:
		c.clearBar()
	case c.errOut.terminal:
		c.drawBar(e)
	}
}

func (c *console) drawBar(e event.Event) {
	filled := int(e.Done * barWidth / e.Total)
	bar := fmt.Sprintf("[%-*s] %3d%% of %s  %s", barWidth, strings.Repeat("=", filled), e.Done*100/e.Total,
		size(e.Total), plaintext.Cut(plaintext.Line(e.Message), 32))
	// A line that wraps cannot be drawn over.
	if columns, _, _ := term.GetSize(int(c.errOut.file.Fd())); columns > 0 {
		bar = plaintext.Cut(bar, columns-1)
	}
	fmt.Fprintf(c.errOut.file, "\r%-*s", c.barLength, bar)
	c.barLength = max(c.barLength, len(bar))
}

// clearBar must come before any other output.
func (c *console) clearBar() {
	if c.barLength > 0 {
		fmt.Fprintf(c.errOut.file, "\r%*s\r", c.barLength, "")
		c.barLength = 0
	}
}

// screen is the only way that commands print, so another machine's text cannot send control sequences to the terminal.
type screen struct {
	file     *os.File
	terminal bool
	colour   bool
	// failure is the first write that failed.
	failure *error
}

func newScreen(file *os.File) screen {
	terminal := term.IsTerminal(int(file.Fd()))
	return screen{file, terminal, terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && enableColour(file), new(error)}
}

// style is the parameter of an ANSI colour sequence.
type style string

const (
	plain  style = ""
	bold   style = "1"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
)

func (s screen) styled(st style, format string, args ...any) {
	fmt.Fprintln(s, s.paint(st, plaintext.Block(fmt.Sprintf(format, args...))))
}

// paint colours text that has been cleaned.
func (s screen) paint(st style, text string) string {
	if !s.colour || st == plain || text == "" {
		return text
	}
	return "\x1b[" + string(st) + "m" + text + "\x1b[0m"
}

// Write notes a failure, so that a result which was not printed is no success.
func (s screen) Write(data []byte) (int, error) {
	n, err := s.file.Write(data)
	if *s.failure == nil {
		*s.failure = err
	}
	return n, err
}

func (s screen) line(format string, args ...any) { s.styled(plain, format, args...) }

// text prints a block that may or may not end in a newline.
func (s screen) text(block string) {
	if block != "" {
		s.line("%s", strings.TrimSuffix(block, "\n"))
	}
}

// output prints what a program printed. Only a terminal needs its last line ended.
func (s screen) output(block string) {
	if s.terminal {
		s.text(block)
		return
	}
	fmt.Fprint(s, plaintext.Block(block))
}

// warn prints each message that is not empty.
func (s screen) warn(messages ...string) {
	for _, message := range messages {
		if message != "" {
			s.styled(yellow, "%s", message)
		}
	}
}

// section prints a heading over a table, or nothing if there are no rows.
func (s screen) section(heading string, rows [][]string) {
	if len(rows) > 0 {
		s.line("")
		s.styled(bold, "%s", plaintext.Line(heading))
		s.table("  ", rows)
	}
}

func (s screen) table(indent string, rows [][]string) {
	table := tabwriter.NewWriter(s, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = plaintext.Line(cell)
		}
		fmt.Fprintln(table, indent+strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	_ = table.Flush() // A closed stdout ends the program by itself.
}

func (s screen) more(more fleet.More) {
	if more.NextOffset > 0 {
		s.line("\nThere is more: continue with --offset %d.", more.NextOffset)
	}
}

// document prints JSON. Beyond what JSON requires, it escapes the characters that a terminal would act on.
func (s screen) document(value any, indent string) error {
	var encoded, safe strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if r != '\n' && plaintext.Steers(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	_, err := s.file.WriteString(safe.String())
	return err
}

// ago formats a time relative to now. Nil means never.
func ago(t *time.Time) string {
	if t == nil {
		return "never"
	}
	switch age := time.Since(*t); {
	case age < -2*time.Minute:
		return "at " + clock(*t) + ", in the future"
	case age < time.Minute:
		return "just now"
	case age < 2*time.Minute:
		return "1 min ago"
	default:
		return duration.Roughly(age) + " ago"
	}
}

func clock(t time.Time) string { return t.Local().Format("2006-01-02 15:04") }

func size(bytes int64) string {
	amount, unit := float64(bytes), "bytes"
	for _, next := range []string{"KiB", "MiB", "GiB"} {
		if amount >= 1024 {
			amount, unit = amount/1024, next
		}
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", amount), ".0") + " " + unit
}

func rows[T any](items []T, row func(T) []string) [][]string {
	table := make([][]string, len(items))
	for i, item := range items {
		table[i] = row(item)
	}
	return table
}

func oneCell(text string) []string { return []string{text} }
