package overview

import (
	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
)

// tone is a class in page.css, which gives it a shape as well as a colour. A state that another machine
// has published is never used as a class itself.
type tone string

const (
	good   tone = "good"
	bad    tone = "bad"
	warn   tone = "warn"
	busy   tone = "busy"
	idle   tone = "idle"
	notice tone = "notice"
)

// Tone is how the page shows it.
func (l Level) Tone() tone {
	switch l {
	case Error:
		return bad
	case Warning:
		return warn
	}
	return notice
}

// Tone is how the page shows it.
func (s State) Tone() tone {
	switch s {
	case Failing:
		return bad
	case Overdue:
		return warn
	case Busy:
		return busy
	case OK:
		return good
	}
	return idle
}

// Tone is how the page shows it.
func (s Service) Tone() tone {
	switch {
	case s.IsFailing():
		return bad
	case s.State == descriptors.ServiceRunning:
		return good
	}
	return idle
}

func (e Event) tone() tone {
	if e.Kind == ReleaseEvent {
		switch descriptors.ReleaseState(e.State) {
		case descriptors.ReleaseFailed, descriptors.ReleaseRolledBack:
			return bad
		case descriptors.ReleaseProbation:
			return busy
		case descriptors.ReleaseProven:
			return good
		}
		return idle
	}
	return countOf(ledger.State(e.State), 1).Tone()
}

// Tone is how the page shows the worst of them.
func (c JobCounts) Tone() tone {
	switch {
	case c.Failed > 0:
		return bad
	case c.Running > 0:
		return busy
	case c.Succeeded > 0:
		return good
	}
	return idle
}

// layer orders tones from the least to the most important, which is drawn on top.
func (t tone) layer() int {
	switch t {
	case bad:
		return 3
	case busy:
		return 2
	case good:
		return 1
	}
	return 0
}
