//go:build unix

package sim

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/mailbox/letter"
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
	// early has, for each machine, the withdrawals that wait there for their letters.
	early map[string][]string
}

type mailedJob struct {
	from, to string
	needsTag bool
	task     *task
}

type grant struct{ by, to string }

func newRecord() record {
	return record{
		letters: make(map[string]*sentLetter), cancelled: make(map[string]bool),
		finals: make(map[string][]string), uploads: make(map[string]int), removed: make(map[grant]bool),
		doubtful: make(map[string]bool), mustRun: make(map[string]bool), mustNotRun: make(map[string]bool),
		mailed: make(map[string]mailedJob), unanswered: make(map[string]bool), early: make(map[string][]string),
	}
}

// sentLetter is a letter that a user wrote. It has no recipients until it is accepted.
type sentLetter struct {
	text, from, id string
	to             []string
	attached       bool
	receipts       map[string]*receipt

	kind     letter.Kind
	progress bool
	// parent is the letter that it replies to, or nil.
	parent             *sentLetter
	fromAgent, toAgent string
	// withdrawals counts the commands that set about withdrawing it. withdrawn names the recipients for which its sender has shown that.
	withdrawals int
	withdrawn   map[string]bool

	// An upheaval may have taken its sender's copy, its sender's record of how it stands, or its withdrawal.
	mayBeLost, mayBeForgotten, withdrawalMayBeLost bool
}

// receipt is a letter that its recipient has been shown.
type receipt struct {
	id     string
	letter *sentLetter
	// touched is set when a command to handle it begins, and handled when one has succeeded.
	touched, handled bool
	// settled is set once a cycle or a command has had the chance to put it into its thread.
	verified, settled bool
	// working is set once its reader has replied and left it open, and gone once it has stopped waiting without being handled.
	working, gone bool
	// mayRepeat is set when an upheaval has taken the record of its handling, and mayBeUnlisted when one has taken that of its arrival.
	mayRepeat, mayBeUnlisted bool
}

// settle follows a command that has succeeded, for the letters that were shown before it.
func settle(receipts []*receipt) {
	for _, r := range receipts {
		r.settled = r.settled || r.verified
	}
}

var letterText = regexp.MustCompile(`text-\d+-x*`)

// newLetter gives each text a length of its own: without times, a listing tells notes apart by nothing else.
func (r *record) newLetter(from string) *sentLetter {
	n := len(r.letters)
	l := &sentLetter{text: fmt.Sprintf("text-%02d-%s", n, strings.Repeat("x", n)), from: from, receipts: make(map[string]*receipt), withdrawn: make(map[string]bool)}
	r.letters[l.text] = l
	return l
}

func (l *sentLetter) accept(r fleet.Receipt) { l.id, l.to = r.ID, strings.Split(r.SentTo, ",") }

// inOrder gives the letters, oldest first.
func (r *record) inOrder() []*sentLetter {
	return slices.SortedFunc(maps.Values(r.letters), func(a, b *sentLetter) int { return len(a.text) - len(b.text) })
}

func (r *record) latest() *sentLetter { return r.inOrder()[len(r.letters)-1] }

// letterWithID gives nil for a job, a withdrawal and the like, and for a letter that was neither accepted nor uploaded.
func (r *record) letterWithID(id string) *sentLetter {
	for _, l := range r.letters {
		if l.id == id && id != "" {
			return l
		}
	}
	return nil
}

// repliesTo gives the chosen replies that a machine has set about sending.
func (r *record) repliesTo(l *sentLetter, from string, chosen func(*sentLetter) bool) []*sentLetter {
	return slices.DeleteFunc(r.inOrder(), func(reply *sentLetter) bool { return reply.parent != l || reply.from != from || !chosen(reply) })
}

// isAnswered reports whether a final answer to a question was accepted.
func (r *record) isAnswered(question *sentLetter) bool {
	return len(r.repliesTo(question, question.parent.from, func(reply *sentLetter) bool { return reply.isFinal() && len(reply.to) > 0 })) > 0
}

// isFinal reports whether a reply closes the letter that it replies to.
func (l *sentLetter) isFinal() bool { return l.kind != letter.Question && !l.progress }

func (l *sentLetter) root() *sentLetter {
	for l.parent != nil {
		l = l.parent
	}
	return l
}

// mayBeWithdrawn is also true of a question about such a letter, which ends with it.
func (l *sentLetter) mayBeWithdrawn() bool { return l.withdrawals > 0 || l.mayEndWithItsLetter() }

func (l *sentLetter) mayEndWithItsLetter() bool {
	return l.kind == letter.Question && l.parent.withdrawals > 0
}

func (l *sentLetter) noteWithdrawn(to string) {
	if l.withdrawals > 0 && !l.mayEndWithItsLetter() {
		l.withdrawn[to] = true
	}
}
