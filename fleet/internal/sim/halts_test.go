//go:build unix

package sim

import (
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/fleet/internal/alerts"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// haltSignal is what a sender's SIGNAL.md has said of one rollout.
type haltSignal struct {
	// standing is the halt that it tells of now, and raised counts how often it has begun to tell of one.
	standing string
	raised   int
	statuses []string
	// news counts the lines with which cycles have called for attention, for the halt or for one of those statuses.
	news int
	// spread counts those which say that a further machine has switched since.
	spread int
}

// noteSignal follows each command, and each look at the mail. A machine that may have lost its record of a halt may tell of it again.
func (rs *rollouts) noteSignal(m *machine, signal string) {
	w := rs.w
	for _, r := range rs.all {
		if r.from != m {
			continue
		}
		_, halt, _ := strings.Cut(signal, "(deploy "+r.name+") has halted ")
		halt, _, _ = strings.Cut(halt, ":")
		if halt != "" && halt != r.signal.standing {
			r.signal.raised++
			w.log(m.name, "  signals that %s has halted %s", r.name, halt)
			if r.signal.raised == 1 {
				w.reached[haltSignalled]++
			} else if !m.mayRefuse && !m.lostIndex && !m.mayRepeatSignal {
				w.violated("the halt of %s has raised the signal of %s again", r.name, m.name)
			}
		}
		r.signal.standing = halt
		rs.noteStatuses(r, signal)
	}
}

// noteStatuses leaves out those of a revoked or reinstalled machine, which are no statuses any more, but mail with a warning.
func (rs *rollouts) noteStatuses(r *rollout, signal string) {
	w := rs.w
	for _, match := range signalledLetter.FindAllStringSubmatch(signal, -1) {
		status := w.secrecy.letters[match[1]]
		if w.mailed[status.InReplyTo].task != r.task || status.Kind != letter.Status || slices.Contains(r.signal.statuses, status.ID) {
			continue
		}
		if from := w.machine(status.From); from.out || status.Signer != from.fingerprint {
			continue
		}
		r.signal.statuses = append(r.signal.statuses, status.ID)
		if len(r.signal.statuses) > 1 && !r.from.mayRefuse && !r.from.lostIndex && !r.from.mayRepeatSignal {
			w.violated("the signal of %s has shown the statuses %v, all of %s", r.from.name, r.signal.statuses, r.name)
		}
	}
}

// noteNews reads a cycle's log, in which each notification has a line.
func (rs *rollouts) noteNews(m *machine, log string) {
	rs.w.tasks.checkSignal(m)
	for _, r := range rs.all {
		if r.from != m {
			continue
		}
		rs.noteSpread(r, log)
		before := r.signal.news
		r.signal.news += strings.Count(log, "(deploy "+r.name+") has halted ")
		for _, id := range r.signal.statuses {
			r.signal.news += strings.Count(log, alerts.NewLetter+id)
		}
		if r.signal.news > max(before, 1) && !m.mayRefuse && !m.lostIndex && !m.mayRepeatSignal {
			rs.w.violated("%s has called for attention %d times for %s", m.name, r.signal.news, r.name)
		}
	}
}

// noteSpread allows a further call for each machine that has really switched, since the first call's way back may have lacked it.
func (rs *rollouts) noteSpread(r *rollout, log string) {
	if !strings.Contains(log, "(deploy "+r.name+") has gone live on a further machine") {
		return
	}
	r.signal.spread++
	rs.w.reached[spreadSignalled]++
	switched := slices.DeleteFunc(r.machines(), func(name string) bool { return r.deploys[name] == nil || !r.deploys[name].switched })
	if r.signal.spread > len(switched) && !r.from.hasLostRecords() && !r.from.upheaved {
		rs.w.violated("%s has said %d times that %s has spread, and only %v have switched", r.from.name, r.signal.spread, r.name, switched)
	}
}
