//go:build unix

package sim

import (
	"slices"
	"testing"
	"time"
)

// foundWatchers gives fleets of three, four and five. It takes four for a wave to have a machine to spare.
// The newcomer of the largest never had a sealing key.
func foundWatchers(t *testing.T) (origins []origin) {
	names := []string{laptop, desktop, newcomer, "web-1", "web-2"}
	for _, w := range []*world{foundOf(t, names[:3]), foundOf(t, names[:4]), foundOf(t, names, newcomer)} {
		withRoster := w.withRoster(t)
		origins = append(origins, origin{w.withStandIns(), withRoster.withStandIns()})
	}
	return origins
}

// withStandIns has each machine do its daily publishing and learn of the others, so that no seed spends its time on that.
func (w *world) withStandIns() *world {
	w.now, w.rollouts = w.now.Add(25*time.Hour), &rollouts{w: w}
	for _, m := range slices.Concat(w.machines, w.machines) {
		w.complete(w.sync(m, false))
	}
	w.report()
	return w
}

// simulateRollouts runs one seed with only rollouts. One seed in four has a roster. Of seven, two have three machines and one has five.
func simulateRollouts(t *testing.T, origins []origin, seed uint64) *world {
	from := origins[(seed%7+2)/4]
	original := []*world{from.withoutRoster, from.withRoster}[seed%4/3]
	w := original.copy(t, seed, traits{})
	w.now = original.now.Add(4 * time.Hour) // Longer than any clock is behind.
	w.drive.traits, w.weather, w.onlyJobs, w.rollouts = w.chooseTraits(), w.forecast(), true, &rollouts{w: w}
	w.log("", "the drive is %+v", w.drive.traits)
	for _, m := range w.machines {
		m.skew = pick(w, 0, 0, w.chooseSkew())
		w.log(m.name, "%s %s", clockSet, m.skew)
	}
	switch {
	case w.chance(0.4):
		w.upheaval.begin()
	case !w.usesRoster && w.chance(0.1):
		w.upheaval.kind = reinstalled
	}
	d := deployers{w: w, forging: w.chance(0.5), crossing: w.chance(0.25)}
	d.storm()
	outcomes{w, make(map[string]view)}.calm()
	return w
}

// deployers are the users who send rollouts, and the timers of their watchers.
type deployers struct {
	w *world
	// forging is set if the seed has a forger, and crossing if it has a second rollout.
	forging, crossing bool
}

func (d deployers) choose(from *machine) *rollout {
	w := d.w
	r := &rollout{
		task:  &task{from: from, until: pick(w, "", "3d", "3d", "3d", "3d", "3d", "3d", "20m")},
		batch: pick(w, share{}, share{}, share{1, false}, share{2, false}, share{50, true}),
		need:  pick(w, 100, 100, 100, 50, 50, 50, 1, 66), probation: pick(w, 0, 0, time.Minute, time.Hour), fates: make(map[string]fate),
	}
	names := namesOf(w.othersOf(from))
	w.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	first := 1 + w.random.IntN(len(names)-1)
	if r.need < 100 {
		first = min(max(first, 2), len(names)-1)
	}
	r.selectors = [][]string{names[:first]}
	for next := first; next < len(names) && (next == first || w.chance(0.7)); {
		end := next + 1 + w.random.IntN(len(names)-next)
		r.selectors, next = append(r.selectors, names[pick(w, next, next, 0):end]), end // It may name the earlier machines again.
	}
	if r.need < 100 && first > 1 && w.chance(0.4) {
		r.sleeper = pick(w, r.selectors[0]...)
	}
	for _, name := range names {
		r.fates[name] = holdsUp
		if w.chance(0.04) {
			r.fates[name] = pick(w, cutBeforeSwitch, cutAfterSwitch)
		}
	}
	for range pick(w, 0, 0, 0, 1, 1, 2) {
		r.fates[pick(w, r.machines()...)] = pick(w, failsAtOnce, failsLate, failsLate)
	}
	return r
}

// storm begins with a rollout that is accepted. Its user tries again, without faults, if the first command is not.
func (d deployers) storm() {
	w, rs := d.w, d.w.rollouts
	sender := w.machine(pick(w, laptop, laptop, desktop))
	w.await(rs.submit(d.choose(sender)))
	if rs.all[0].id == "" {
		weather := w.weather
		w.weather = nil
		w.complete(rs.submit(d.choose(sender)))
		w.weather = weather
	}
	w.storm(pick(w, 4, 7, 10), d.step)
}

func (d deployers) step(m *machine) {
	w, rs := d.w, d.w.rollouts
	r := pick(w, rs.all...)
	switch n := w.random.IntN(100); {
	case d.crossing && len(rs.all) == 1 && w.chance(0.4):
		if from := w.machine(pick(w, laptop, desktop)); from.leap == 0 {
			rs.submit(d.choose(from))
		}
	case w.upheaval.kind != noFault && w.chance(0.25):
		d.upset(pick(w, m, d.lastToDeploy(r)))
	case w.usesRoster && m.leap == 0 && w.chance(0.1):
		m = pick(w, m, d.lastToDeploy(r))
		w.admins.asAdmin(m, func(admin *machine, key string) { w.admins.revoke(admin, m, key) })
	case d.forging && len(r.deploys) > 0 && w.chance(0.4):
		d.forge(r)
	case n < 3 && r.id != "" && r.from.leap == 0:
		rs.cancel(r, pick(w, r.id, r.id, pick(w, r.jobs...).ID))
	case n < 8:
		w.mishap(m)
	case n < 12:
		d.troubleSealing(m)
	case n < 20:
		w.await(rs.sync(r.from))
		if w.chance(0.5) {
			w.readMail(r.from, false)
		}
	case n < 32:
		d.tick(m)
	default:
		d.tick(d.nextInLine(r))
	}
}

// tick is a machine's timer, and its clone's.
func (d deployers) tick(m *machine) {
	d.w.rollouts.sync(m)
	if m.clone != nil {
		d.w.rollouts.sync(m.clone)
	}
}

// nextInLine gives the first machine that has left no verdict, so that a rollout gets somewhere while the faults last.
// If that has deployed, time passes until its probation is over. If the jobs have not left, it is the sender.
func (d deployers) nextInLine(r *rollout) *machine {
	w := d.w
	for _, name := range r.machines() {
		job, mailed := w.rollouts.letterOf(r, name)
		if !mailed {
			return r.from
		}
		if len(w.forger.filesNamed(verdictPath(job))) > 0 || name == r.sleeper || w.chance(0.1) {
			continue
		}
		due := job.Created.Add(-w.machine(name).skew) // A job waits for its date.
		if deployed := r.deploys[name]; deployed != nil {
			due = deployed.ends
		}
		if len(w.processes) == 0 && w.now.Before(due) {
			w.now = due
		}
		return w.machine(name)
	}
	return pick(w, w.machines...)
}

// lastToDeploy gives the machine on whose word most depends, or the sender if none has deployed.
func (d deployers) lastToDeploy(r *rollout) *machine {
	for _, name := range slices.Backward(r.machines()) {
		if r.deploys[name] != nil {
			return d.w.machine(name)
		}
	}
	return r.from
}

// forge has the forger clear the way for the first machine that still waits, which then looks.
func (d deployers) forge(r *rollout) {
	w := d.w
	waiting := slices.DeleteFunc(slices.Concat(r.waves()[1:]...), func(name string) bool { return r.deploys[name] != nil })
	if len(waiting) > 0 {
		w.forger.clearWay(r, waiting[0], pick(w, append(forgeries(), verdictWithheld, receiptAsVerdict)...))
		d.tick(w.machine(waiting[0]))
	}
}

func (d deployers) upset(m *machine) {
	w := d.w
	if w.upheaval.kind == fileDamaged && w.chance(0.25) {
		w.upheaval.cutPower(m)
		w.upheaval.damageFile(m, pick(w, m.filesOf(pick(w, releasesDir, "jobs/", "state/signal.json", "state/roster.json"))...))
		return
	}
	w.dispatchers.upset(m)
}

func (d deployers) troubleSealing(m *machine) {
	switch f := pick(d.w, sealingFaults()...); {
	case f == sealChanged:
		d.w.sealers.change(m)
	case f == keyLost:
		d.w.sealers.loseKey(m)
	case f == rolledBack && d.w.upheaval.kind == reinstalled: // One of an earlier key takes the machine's name, until its owner adopts that again.
	default:
		d.w.sealers.spoilDescriptor(m, f)
	}
}
