//go:build unix

package sim

import (
	"os"
	"path"
	"regexp"
	"slices"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
)

// These checks follow each step. They go by what the actions have written down, and by no record of the product's.

func (ts *tasks) checkStart(s start) {
	w, t := ts.w, ts.named(s.note)
	w.log(s.machine, "  starts %s (%s) with %v", s.job, s.note, s.files)
	if t.action == scarce && s.machine == newcomer || !granted(t.from.name) && t.action != "tagged" {
		w.violated("job %s from %s ran without a grant", s.job, t.from.name)
	}
	if t.shape == toAny {
		ts.checkRepeat(t, s)
	}
	if t.attached {
		ts.expectFile(s, "input="+t.name)
	}
	if t.attached && t.shape == toGroup && len(t.starts) > 0 {
		w.reached[sharedAttachment]++
	}
	for _, earlier := range t.after {
		ts.checkEarlier(s, earlier)
	}
	t.starts = append(t.starts, s)
}

// checkRepeat allows a second start only where the owners of both machines have declared the action idempotent.
func (ts *tasks) checkRepeat(t *task, s start) {
	for _, before := range t.starts {
		if !isIdempotent(t.action, before.machine) || !isIdempotent(t.action, s.machine) {
			ts.w.violated("%s is for any one machine and not idempotent, and started on %s and on %s", t.name, before.machine, s.machine)
		}
		ts.w.reached[repeatedIdempotent]++
	}
	if t.id != "" && s.job != t.id {
		ts.w.reached[ranAtLaterTry]++
	}
}

func (ts *tasks) checkEarlier(s start, earlier *task) {
	needed := earlier.jobs
	if earlier.shape == toAny && len(earlier.starts) > 0 {
		// Any try will do, so take the one whose file it has.
		i := max(slices.IndexFunc(earlier.starts, func(try start) bool { return slices.Contains(s.files, fileMadeBy(try.job)) }), 0)
		needed = slices.Clone(needed)
		needed[0].ID, needed[0].To = earlier.starts[i].job, earlier.starts[i].machine
	}
	for _, job := range needed {
		if !earlier.canSucceed() || !slices.ContainsFunc(earlier.starts, func(before start) bool { return before.job == job.ID }) {
			ts.w.violated("job %s started on %s, though job %s on %s has not succeeded", s.job, s.machine, job.ID, job.To)
			return
		}
		switch {
		case !earlier.makes:
			continue
		case earlier.shape == toGroup:
			ts.expectFile(s, path.Join(job.To, fileMadeBy(job.ID)))
		default:
			ts.expectFile(s, fileMadeBy(job.ID))
		}
		ts.w.reached[inheritedFile]++
	}
	ts.w.reached[releasedAfter(earlier.shape)]++
}

func fileMadeBy(job string) string { return job + "=made-by-" + job }

func (ts *tasks) expectFile(s start, file string) {
	if !slices.Contains(s.files, file) {
		ts.w.violated("job %s started on %s without the file %s", s.job, s.machine, file)
	}
}

var signalledLetter = regexp.MustCompile(`(?m)^- ([0-9a-f]{16}) from `)

// checkSignal follows each command, and each look at the mail. A machine that may have lost its record of a group's signal may raise another.
func (ts *tasks) checkSignal(m *machine) {
	w := ts.w
	signal, _ := os.ReadFile(m.path("disk/" + layout.Signal)) // There is none while nothing waits.
	if w.rollouts != nil {
		w.rollouts.noteSignal(m, string(signal))
	}
	for _, match := range signalledLetter.FindAllStringSubmatch(string(signal), -1) {
		status := w.secrecy.letters[match[1]]
		t := w.mailed[status.InReplyTo].task
		if t == nil || t.shape != toGroup || t.from != m || slices.Contains(t.signals, status.ID) {
			continue
		}
		if status.Signer != w.machine(status.From).fingerprint {
			continue // Its machine was reinstalled since, so it is no status any more, but mail with a warning.
		}
		t.signals = append(t.signals, status.ID)
		if len(t.signals) > 1 && !m.mayRefuse && !m.lostIndex && !w.machine(status.From).out && !w.machine(w.secrecy.letters[t.signals[0]].From).out {
			w.violated("the signal of %s has shown the statuses %v, all of one group", m.name, t.signals)
		}
	}
}
