package cli

import (
	"fmt"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const barWidth = 24

// progress reports on stderr what happens before the result.
func (a *app) progress(step, message string) {
	a.event(event.Event{Time: time.Now().UTC(), Step: step, Message: message})
}

func (a *app) event(e event.Event) {
	switch {
	case a.json:
		_ = a.errOut.document(e, "") // Progress that cannot be shown is no reason to stop.
	case e.Total == 0:
		a.clearBar()
		a.errOut.line("%s", e.Message)
	case e.Done >= e.Total:
		a.clearBar()
	case a.errOut.terminal:
		a.drawBar(e)
	}
}

func (a *app) drawBar(e event.Event) {
	filled := int(e.Done * barWidth / e.Total)
	bar := fmt.Sprintf("[%-*s] %3d%% of %s  %s", barWidth, strings.Repeat("=", filled), e.Done*100/e.Total,
		size(e.Total), plaintext.Cut(plaintext.Line(e.Message), 32))
	// A line that wraps cannot be drawn over.
	if columns, _, _ := term.GetSize(int(a.errOut.file.Fd())); columns > 0 {
		bar = plaintext.Cut(bar, columns-1)
	}
	fmt.Fprintf(a.errOut.file, "\r%-*s", a.barLength, bar)
	a.barLength = max(a.barLength, len(bar))
}

// clearBar must come before any other output.
func (a *app) clearBar() {
	if a.barLength > 0 {
		fmt.Fprintf(a.errOut.file, "\r%*s\r", a.barLength, "")
		a.barLength = 0
	}
}

func size(bytes int64) string {
	amount, unit := float64(bytes), "bytes"
	for _, next := range []string{"KiB", "MiB", "GiB"} {
		if amount >= 1024 {
			amount, unit = amount/1024, next
		}
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", amount), ".0") + " " + unit
}
