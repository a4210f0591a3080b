//go:build unix

package sim

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/fleetpost/fleetpost/fleet"
)

// record is what the fleet's users know to have happened. The invariants compare the machines with it.
type record struct {
	// letters are known by their texts, since a command that is killed tells no id.
	letters map[string]*sentLetter
	// jobs are those that were accepted.
	jobs      []fleet.JobSummary
	cancelled map[string]bool
	// finals has the ids of the final status letters that were written for each job.
	finals map[string][]string
	// uploads counts the whole writes of each file in an inbox.
	uploads map[string]int
	// removed has the grants for "spare" that an owner has set about removing, and whether each must stay removed.
	removed map[grant]bool
	// Nothing is known of how a doubtful job ends, but it too runs at most once.
	doubtful, mustRun, mustNotRun map[string]bool
	// mailed has each job that was written to an inbox, accepted or not.
	mailed map[string]mailedJob
	// unanswered has the letters whose answer or status stays with its writer, because their sender is revoked.
	unanswered map[string]bool
}

type mailedJob struct {
	from, to string
	needsTag bool
}

type grant struct{ by, to string }

func newRecord() record {
	return record{
		letters: make(map[string]*sentLetter), cancelled: make(map[string]bool),
		finals: make(map[string][]string), uploads: make(map[string]int), removed: make(map[grant]bool),
		doubtful: make(map[string]bool), mustRun: make(map[string]bool), mustNotRun: make(map[string]bool),
		mailed: make(map[string]mailedJob), unanswered: make(map[string]bool),
	}
}

// sentLetter is a request, an answer or a note. It has no recipients until it is accepted.
type sentLetter struct {
	text, from, id string
	to             []string
	attached       bool
	receipts       map[string]*receipt
	// mayBeLost is set when an upheaval has taken its sender's copy.
	mayBeLost bool
}

// receipt is a letter that its recipient has been shown.
type receipt struct {
	id string
	// touched is set when a command to handle it begins, and handled when one has succeeded.
	touched, handled bool
	// mayRepeat is set when an upheaval has taken the record of its handling.
	mayRepeat bool
}

var letterText = regexp.MustCompile(`text-\d+-x*`)

// newLetter gives each text a length of its own: without times, a listing tells notes apart by nothing else.
func (r *record) newLetter(from string) *sentLetter {
	n := len(r.letters)
	l := &sentLetter{text: fmt.Sprintf("text-%02d-%s", n, strings.Repeat("x", n)), from: from, receipts: make(map[string]*receipt)}
	r.letters[l.text] = l
	return l
}

func (l *sentLetter) accept(r fleet.Receipt) { l.id, l.to = r.ID, strings.Split(r.SentTo, ",") }
