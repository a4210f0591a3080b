//go:build unix

package sim

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/rclone/rclone/fs/fserrors"
)

// fault is something that goes wrong once.
type fault string

const (
	noFault fault = ""

	errorBefore  fault = "ERROR before"
	errorAfter   fault = "ERROR after"
	silentBefore fault = "NO ANSWER before"
	silentAfter  fault = "NO ANSWER after"
	killedBefore fault = "KILLED before"
	killedAfter  fault = "KILLED after"
	rateLimited  fault = "RATE LIMIT on"
	retryAfter   fault = "TRY AGAIN after"
	stale        fault = "STALE view for"
	delayed      fault = "DELAYED sight of"
	// unreadable is an error that concerns one file, so the cycle goes on. Only a script chooses it.
	unreadable fault = "ERROR of one file on"

	killedAtCommit fault = "KILLED before committing"
	killedInJob    fault = "KILLED in the middle of a job"

	lost     fault = "LOST"
	restored fault = "RESTORED"
	clockSet fault = "CLOCK set to be off by"
)

func requestFaults() []fault {
	return []fault{errorBefore, errorAfter, silentBefore, silentAfter, killedBefore, killedAfter, rateLimited, retryAfter, stale, delayed}
}

// longestDelay is how long a write can stay hidden.
const longestDelay = 3 * time.Hour

// weather is the chance of each fault.
type weather map[fault]float64

// forecast leaves some faults out and makes others common, since one that is always there hides the rest.
func (w *world) forecast() weather {
	chances := weather{killedAtCommit: pick(w, 0, 0.15, 0.4), stale: pick(w, 0, 0.1, 0.4), delayed: pick(w, 0, 0.2, 0.6)}
	for _, f := range requestFaults() {
		if _, set := chances[f]; !set {
			chances[f] = pick(w, 0, 0, 0.01, 0.04)
		}
	}
	return chances
}

func (w *world) chooseTraits() traits {
	t := traits{
		ByID: w.chance(0.3), FoldsCase: w.chance(0.4), ServerTimes: w.chance(0.5),
		Times: pick(w, 0, time.Second, time.Nanosecond), NoMove: w.chance(0.35), NoCopy: w.chance(0.4),
	}
	t.Partial = !t.ByID && w.chance(0.5)
	t.AdmitsPartial = t.Partial && w.chance(0.5)
	return t
}

func (w *world) chooseFault(r *request) fault {
	if w.script != nil {
		return w.script(r)
	}
	for _, f := range requestFaults() {
		chance := w.weather[f]
		switch {
		case f == stale && r.verb != list && (r.verb != write || !w.drive.ByID), f == delayed && !r.verb.writes():
			continue
		case f != stale && !r.verb.writes():
			chance /= 4 // Reads are many, and each fault of one ends a cycle early.
		}
		if w.chance(chance) {
			return f
		}
	}
	return noFault
}

func (w *world) inject(p *process, f fault, what string) {
	w.faults[f]++
	w.log(p.name, "  %s %s", f, what)
}

// The first concerns one file, and the second the whole drive.
var (
	errFile = errors.New("the drive failed")
	errLink = fmt.Errorf("the link was lost: %w", io.ErrUnexpectedEOF)
)

// serve answers one request, and reports whether its process is to be killed instead.
func (w *world) serve(p *process, r *request) (kill bool) {
	f, a := w.chooseFault(r), access{by: p.machine.name, now: w.now}
	switch f {
	case stale:
		a.behind = pick(w, w.behind...)
		w.roster.missOwnFolder(p.machine)
	case delayed:
		a.delay = pick(w, time.Second, 10*time.Minute, longestDelay)
	}
	if f != noFault {
		w.inject(p, f, string(r.verb)+" "+r.what)
	} else if r.verb.writes() || *everyRequest {
		w.log(p.name, "  %s %s", r.verb, r.what)
	}
	var pause time.Duration
	errDrive := pick(w, errFile, errLink)
	if f == unreadable {
		f, errDrive = errorBefore, errFile
	}
	p.advance(func() {
		time.Sleep(time.Microsecond) // Go fires the timers of one instant in any order, so each request starts its own at another.
		err := errDrive
		a.clock = time.Now()
		if f != errorBefore && f != silentBefore && f != killedBefore && f != rateLimited {
			err = r.effect(a)
		}
		switch f {
		case killedBefore, killedAfter:
			kill = true
		case silentBefore, silentAfter:
			pause = 20 * time.Second // Longer than any timeout.
		case rateLimited, retryAfter:
			r.answer <- fserrors.RetryError(errDrive)
			pause = 1300 * time.Millisecond // Longer than any back-off, whose length is left to chance.
		case errorBefore, errorAfter:
			r.answer <- errDrive
			pause = 1300 * time.Millisecond // A lost link is tried again too.
		default:
			r.answer <- err
		}
		time.Sleep(pause)
	})
	w.now = w.now.Add(pause)
	return kill
}

// obstruct puts something in the way of a fragile process's local commits, for one step.
// It names the file if the process will wait to commit it.
func (w *world) obstruct(p *process) (file string, release func()) {
	switch {
	case !p.fragile:
		return "", func() {}
	case w.chance(0.1):
		return "", p.machine.jamHistory()
	}
	file = pick(w, "mail.json", "ledger.json", "ledger.json")
	return file, p.machine.holdLock(file)
}

// mishap is a fault that needs no request: a clock is set, or a person or a sync client meddles with an inbox.
func (w *world) mishap(m *machine) {
	a := access{by: person, now: w.now, clock: w.now}
	f, what := pick(w, lost, restored, clockSet), ""
	waiting, handled := w.drive.present(inbox(m.name)), w.drive.present(inbox(m.name)+"/handled")
	switch {
	case f == lost && len(waiting) > 0:
		file := pick(w, waiting...)
		// A note has no sender to send it again, and a letter's sender does so only a few times.
		if file.author == person || w.uploads[file.path] > 1 {
			return
		}
		w.drive.remove(a, w.drive.current(file))
		what = file.path
	case f == restored && len(handled) > 0:
		file := pick(w, handled...)
		what = inbox(m.name) + "/" + file.name()
		if _, isNote := w.letters[string(file.data)]; isNote || w.drive.occupant(a, what) != nil {
			return
		}
		w.drive.write(a, what, file.data, nil)
	case f == clockSet:
		m.skew = w.chooseSkew()
		what = m.skew.String()
	default:
		return
	}
	w.faults[f]++
	w.log(m.name, "%s %s", f, what)
}

func (w *world) chooseSkew() time.Duration {
	return pick(w, 0, 0, 90*time.Second, 20*time.Minute, 3*time.Hour) * pick[time.Duration](w, 1, -1)
}
