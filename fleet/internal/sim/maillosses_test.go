//go:build unix

package sim

import (
	"slices"

	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// These are the excuses that conversations have after a restore, a clone or a damaged file.

// forgetLetters follows the loss, or the copying, of what a machine knew of the letters that it has sent.
func (w *world) forgetLetters(m *machine) {
	for _, l := range w.letters {
		l.mayBeForgotten = l.mayBeForgotten || l.from == m.name
	}
}

// doubtWithdrawals follows a restore or a clone. An older disk can send a letter that has been
// withdrawn since, or lack its withdrawal, or hold a letter whose withdrawal is filed already.
func (w *world) doubtWithdrawals(m *machine) {
	for _, l := range w.letters {
		l.withdrawalMayBeLost = l.withdrawalMayBeLost || l.from == m.name || l.withdrawals > 0 && slices.Contains(l.to, m.name)
	}
}

// loseIndex follows damage to a machine's mail index.
func (w *world) loseIndex(m *machine) {
	m.lostIndex = true
	w.forgetLetters(m)
	for _, file := range m.outbox() {
		if l := w.letterWithID(file.ID); l != nil && l.withdrawals > 0 {
			l.withdrawalMayBeLost = true // Only the index said that it is withdrawn for some of its recipients.
		}
	}
	for _, l := range w.letters {
		if r := l.receipts[m.name]; r != nil {
			r.mayBeUnlisted, r.settled = true, r.settled && r.handled
			// Only the list told an unsigned file that was handled from one that is copied in again.
			r.mayRepeat = r.mayRepeat || l.from == person
		}
	}
}

// loseOutgoing follows damage to a file in the outbox that holds no user's text.
func (w *world) loseOutgoing(lost letter.Letter) {
	w.doubtful[lost.Thread] = true
	if l := w.letterWithID(lost.InReplyTo); l != nil && lost.Kind == letter.Withdrawal {
		l.withdrawalMayBeLost = true
	}
}

// loseCopyAt follows damage to a machine's archived copy, which is also how it knows a letter that comes again.
func (l *sentLetter) loseCopyAt(m *machine) {
	if l.from == m.name {
		l.mayBeForgotten = true
		return
	}
	l.withdrawalMayBeLost = l.withdrawalMayBeLost || l.withdrawals > 0
	if r := l.receipts[m.name]; r != nil {
		r.mayRepeat, l.attached = true, false
	}
}
