package cli

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"
	"golang.org/x/term"

	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const (
	gridGap = "  "
	// minColumn is the width below which a cut cell says nothing. The first column has names and ids, which people type.
	minColumn      = 8
	minFirstColumn = 20
	ellipsis       = "…"
)

// cell is one field of a grid.
type cell struct {
	text  string
	style style
}

// grid prints a table with one line for each row, under headings if there are any.
// On a terminal it cuts the widest columns until the table fits. In a pipe it cuts nothing.
func (s screen) grid(headings []string, rows [][]cell) {
	if len(rows) == 0 {
		return
	}
	if len(headings) > 0 {
		top := make([]cell, len(headings))
		for i, heading := range headings {
			top[i] = cell{heading, bold}
		}
		rows = append([][]cell{top}, rows...)
	}
	columns, _ := s.size()
	widths := fitColumns(columnWidths(rows), columns)

	writer := table.NewWriter()
	writer.SetStyle(table.Style{Box: table.BoxStyle{MiddleVertical: gridGap}, Options: table.Options{SeparateColumns: true}})
	for _, row := range rows {
		fields := make(table.Row, min(len(row), len(widths)))
		for i := range fields {
			fields[i] = s.paint(row[i].style, shorten(plaintext.Line(row[i].text), widths[i]))
		}
		writer.AppendRow(fields)
	}
	var out strings.Builder
	for line := range strings.Lines(writer.Render()) {
		out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	fmt.Fprint(s, out.String())
}

// size is the terminal's, or what COLUMNS and LINES say. Zero means no limit, as in a pipe.
func (s screen) size() (columns, lines int) {
	if !s.terminal {
		return 0, 0
	}
	columns, lines, _ = term.GetSize(int(s.file.Fd())) // A terminal that has no size sets no limit.
	if n, err := strconv.Atoi(os.Getenv("COLUMNS")); err == nil && n > 0 {
		columns = n
	}
	if n, err := strconv.Atoi(os.Getenv("LINES")); err == nil && n > 0 {
		lines = n
	}
	return max(columns, 0), max(lines, 0)
}

func columnWidths(rows [][]cell) []int {
	var widths []int
	for _, row := range rows {
		for i, field := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], widthOf(plaintext.Line(field.text)))
		}
	}
	return widths
}

// fitColumns narrows the widest columns until all fit in limit. If that is not enough, it drops the last ones.
func fitColumns(widths []int, limit int) []int {
	if limit == 0 {
		return widths
	}
	fitted := make([]int, len(widths))
	total := len(gridGap) * (len(widths) - 1)
	for i, width := range widths {
		fitted[i] = min(width, limit)
		total += fitted[i]
	}
	for ; total > limit; total-- {
		widest := 1 + slices.Index(fitted[1:], slices.Max(fitted[1:]))
		if fitted[0] > max(fitted[widest], minFirstColumn) {
			widest = 0
		}
		if fitted[widest] <= minColumn {
			return fitColumns(widths[:len(widths)-1], limit)
		}
		fitted[widest]--
	}
	return fitted
}

// widthOf counts a line's columns on the screen, in the same way as the library does when it pads a cell.
func widthOf(line string) int { return text.StringWidthWithoutEscSequences(line) }

// shorten cuts a line to a width on the screen.
func shorten(line string, width int) string {
	if widthOf(line) <= width {
		return line
	}
	used := widthOf(ellipsis)
	for i, r := range line {
		used += text.RuneWidth(r)
		if used > width {
			return line[:i] + ellipsis
		}
	}
	return line
}
