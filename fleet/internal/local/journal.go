package local

import (
	"fmt"
	"strings"
	"sync"

	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// Journal collects what a cycle did, from steps that run at once.
type Journal struct {
	mu sync.Mutex
	// Lines may be read once no step is running.
	Lines []string
	news  bool
}

// Say adds a line.
func (j *Journal) Say(format string, args ...any) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.Lines = append(j.Lines, plaintext.Line(fmt.Sprintf(format, args...)))
}

// Alert says something that a person or an agent should look at.
func (j *Journal) Alert(format string, args ...any) {
	j.Say(format, args...)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.news = true
}

// Changes adds a line for each sent letter whose state has changed.
func (j *Journal) Changes(changes []mailbox.Change) {
	for _, change := range changes {
		// Nobody needs to hear that a status or a cancel was filed.
		if change.State != mailbox.Handled || change.Kind != letter.Status && change.Kind != letter.Cancel {
			j.Say("to %s, now %s: %s", change.To, change.State, change.Name)
		}
	}
}

// Take empties the journal.
func (j *Journal) Take() (log string, news bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	log, news = strings.Join(j.Lines, "\n"), j.news
	j.Lines, j.news = nil, false
	return log, news
}

// maxWarnings bounds those of one kind, which one cause can give to every letter.
const maxWarnings = 20

// FirstWarnings replaces the warnings past the limit with their count.
func FirstWarnings(warnings []string) []string {
	if len(warnings) <= maxWarnings {
		return warnings
	}
	return append(warnings[:maxWarnings:maxWarnings], fmt.Sprintf("There are %d more warnings like these.", len(warnings)-maxWarnings))
}
