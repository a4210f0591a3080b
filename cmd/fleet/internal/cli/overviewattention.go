package cli

import (
	"fmt"
	"strings"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const (
	// minMessage is the least width that a command must leave for its message.
	minMessage = 30
	// maxAligned is the widest message that pushes the other items' commands aside in a pipe.
	maxAligned = 90
	// maxUndoLines is how far a command may wrap on a screen that must hold everything.
	maxUndoLines = 2
	// underSign is the indent of an item's further lines.
	underSign = " " + gridGap
)

// printAttention cuts messages rather than commands, since half a command is of no use.
// On a screen too narrow for both, it leaves the commands out.
func printAttention(s screen, items []fleet.OverviewItem, columns int, mustFit bool) {
	widestCommand, aligned := 0, 0
	for _, item := range items {
		widestCommand = max(widestCommand, widthOf(item.Command))
		if width := widthOf(firstLineOf(item)); columns > 0 || width <= maxAligned {
			aligned = max(aligned, width)
		}
	}
	room := columns - len(underSign) - len(gridGap) - widestCommand
	for _, item := range items {
		message := firstLineOf(item)
		switch {
		case columns == 0:
			message = padded(message, aligned) + gridGap + item.Command
		case room < minMessage:
			message = shorten(message, columns-len(underSign))
		default:
			message = padded(shorten(message, room), min(aligned, room)) + gridGap + item.Command
		}
		sign := levelSign(item)
		fmt.Fprintln(s, s.paint(sign.style, sign.text)+gridGap+message)
		for _, line := range furtherLinesOf(item, columns, mustFit) {
			fmt.Fprintln(s, line)
		}
	}
}

func firstLineOf(item fleet.OverviewItem) string {
	if item.Detail == "" || item.Kind == fleet.ItemRollout {
		return plaintext.Line(item.Message)
	}
	return plaintext.Line(item.Message + ": " + item.Detail)
}

// furtherLinesOf gives a halt's cause and its way back a line each. The command is left for the terminal to wrap, so that it can be copied.
func furtherLinesOf(item fleet.OverviewItem, columns int, mustFit bool) (lines []string) {
	if item.Kind != fleet.ItemRollout {
		return nil
	}
	cut := func(line string) string {
		if columns == 0 || !mustFit {
			return line
		}
		return shorten(line, columns)
	}
	lines = append(lines, cut(underSign+plaintext.Line(item.Detail)))
	undo := underSign + "To take it back: " + plaintext.Line(item.Undo)
	switch {
	case item.Undo == "":
		return lines
	case mustFit && columns > 0 && widthOf(undo) > maxUndoLines*columns:
		undo = cut(underSign + "--all shows the command that takes it back.")
	}
	return append(lines, undo)
}

// itemHeight counts the lines of the screen that an item takes.
func itemHeight(item fleet.OverviewItem, columns int) int {
	height := 1
	for _, line := range furtherLinesOf(item, columns, true) {
		height++
		if columns > 0 {
			height += (widthOf(line) - 1) / columns
		}
	}
	return height
}

func padded(text string, width int) string {
	return text + strings.Repeat(" ", max(width-widthOf(text), 0))
}

func levelSign(item fleet.OverviewItem) cell {
	switch item.Level {
	case fleet.LevelError:
		return cell{"x", red}
	case fleet.LevelWarning:
		return cell{"!", yellow}
	}
	return cell{"*", bold}
}
