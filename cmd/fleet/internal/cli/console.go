package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/term"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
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
	return nil
}

func (c *console) fail(err error) {
	c.clearBar()
	if errors.Is(err, context.Canceled) {
		err = fault.New(fault.Failed, "interrupted")
	}
	failure := fault.From(err)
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
