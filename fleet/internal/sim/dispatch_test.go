//go:build unix

package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
)

// dispatchers are the users who send groups, chains and jobs for any machine.
type dispatchers struct {
	w *world
	// forging is set if the seed has a forger.
	forging bool
}

// choose makes up a task, which often follows one or two of the machine's earlier ones.
func (d dispatchers) choose(m *machine) *task {
	w := d.w
	others := w.othersOf(m)
	t := &task{
		from: m, shape: pick(w, toOne, toGroup, toGroup, toAny, toAny, toAny), to: others[0].name + "," + others[1].name, until: "9d",
		action: pick(w, "work", "work", "work", "work", "work", "work", scarce, "spare"), attached: w.chance(0.25), makes: w.chance(0.4), fails: w.chance(0.15),
	}
	if known := w.tasks.acceptedAt(m); len(known) > 0 && w.chance(0.85) {
		t.after = slices.Compact([]*task{known[len(known)-1], pick(w, known...)})
		t.shape = pick(w, toOne, toOne, t.shape)
	}
	switch t.shape {
	case toOne:
		t.to = pick(w, others...).name
	case toAny:
		t.action = pick(w, t.action, t.action, scarce, scarce, scarce, repeatable, repeatable, repeatable, "crash")
	default:
		t.to, t.attached, t.fails = pick(w, t.to, t.to, "all"), w.chance(0.4), w.chance(0.3)
	}
	if w.chance(0.06) {
		t.until = "20m"
	}
	return t
}

// send has a machine's user send a task, and at times a forger meddle with what that waits for.
func (d dispatchers) send(m *machine) {
	w, t := d.w, d.choose(m)
	p := w.tasks.submit(t)
	if w.onlyJobs || w.chance(0.5) {
		w.await(p) // Only then can another follow it.
	}
	if d.forging && len(t.after) > 0 && t.id != "" {
		w.forger.act(t.after[0])
		w.sync(w.machine(t.jobs[0].To), true)
	}
}

// cancel stops a whole task, or one job of it.
func (d dispatchers) cancel(m *machine) {
	if known := d.w.tasks.acceptedAt(m); len(known) > 0 {
		t := pick(d.w, known...)
		d.w.cancel(pick(d.w, fleet.JobSummary{ID: t.id, From: m.name}, fleet.JobSummary{ID: t.id, From: m.name}, t.jobs[0]))
	}
}

// act is their part in the full scenario.
func (d dispatchers) act(m *machine) {
	if d.w.chance(0.15) {
		d.cancel(m)
	} else {
		d.send(m)
	}
}

// storm is the scenario that has only jobs. One machine sends them.
func (d dispatchers) storm() {
	w := d.w
	sender := w.machine(pick(w, laptop, laptop, desktop)) // Only the laptop has two machines for an idempotent job.
	if w.chance(0.05) {
		sender = w.machine(newcomer)
	}
	switch {
	case (w.upheaval.kind == backupRestored || w.upheaval.kind == reinstalled) && w.chance(0.65):
		d.forgetRun(sender)
	case w.chance(0.22):
		d.meetSilence(sender)
	default:
		d.send(sender)
	}
	if w.chance(0.75) {
		d.send(sender)
	}
	w.storm(pick(w, 2, 4, 6), func(m *machine) { d.step(sender, m) })
}

func (d dispatchers) step(sender, m *machine) {
	w := d.w
	switch n := w.random.IntN(100); {
	case w.upheaval.kind != noFault && w.chance(0.3):
		d.upset(m)
	case w.usesRoster && m.leap == 0 && w.chance(0.1):
		w.admins.asAdmin(m, func(admin *machine, key string) { w.admins.revoke(admin, m, key) })
	case n < 12 && sender.leap == 0:
		d.send(sender)
	case n < 18 && sender.leap == 0:
		d.cancel(sender)
	case n < 23:
		w.mishap(m)
	case n < 25:
		w.sealers.loseKey(m)
	case n < 40 && d.forging:
		w.forger.act(pick(w, w.tasks.all...))
	default:
		w.sync(m, w.chance(0.5))
		if m.clone != nil {
			w.sync(m.clone, true)
		}
	}
}

// upset is [upheaval.advance] without the steps that are about mail or the roster.
func (d dispatchers) upset(m *machine) {
	w, u := d.w, d.w.upheaval
	switch {
	case u.kind == fileDamaged:
		u.cutPower(m)
		u.damageFile(m, pick(w, m.filesOf(pick(w, "state/ledger.json", "state/ledger.json", "state/mail.json", "state/serial.json", "jobs/", "outbox/", "inbox/", "archive/"))...))
	case u.kind == cloned && m.clone == nil:
		u.clone(m)
		w.sync(m.clone, true)
		w.sync(m, true)
	case u.kind == backupRestored && w.chance(0.3):
		u.backUp(m)
	case u.kind == backupRestored || u.kind == reinstalled:
		d.setBack(m)
	default:
		u.advance(m, pick(w, w.othersOf(m)...))
	}
}

func (d dispatchers) setBack(m *machine) {
	if u := d.w.upheaval; u.kind == reinstalled {
		u.reinstall(m)
	} else {
		u.restore(m)
	}
}

// forgetRun has a machine run a job for any machine, and lose its disk before it has told anyone.
func (d dispatchers) forgetRun(sender *machine) {
	t := d.sendToAny(sender, "work")
	if t.id == "" {
		return
	}
	d.runUnheard(t)
	d.setBack(d.w.machine(t.jobs[0].To))
	if len(t.starts) > 0 {
		d.w.reached[runForgotten]++
	}
}

// meetSilence has a sender run its cycles while the machine that has its job says nothing, whether or not it ran that.
func (d dispatchers) meetSilence(sender *machine) {
	w, t := d.w, d.sendToAny(sender, pick(d.w, "work", repeatable, repeatable))
	if t.id != "" && w.chance(0.6) {
		d.runUnheard(t)
	}
	for range 2 {
		w.await(w.sync(sender, false))
		w.now = w.now.Add(time.Hour)
	}
}

func (d dispatchers) sendToAny(sender *machine, action string) *task {
	w, t := d.w, d.choose(sender)
	others := w.othersOf(sender)
	t.shape, t.to, t.action, t.until = toAny, others[0].name+","+others[1].name, action, "9d"
	w.script = func(*request) fault { return noFault } // Faults would often keep the job away.
	w.await(w.tasks.submit(t))
	w.script = nil
	return t
}

// runUnheard kills a task's first machine between its action and its status.
func (d dispatchers) runUnheard(t *task) {
	w := d.w
	w.now = w.now.Add(7 * time.Hour) // Longer than any two clocks differ.
	w.script = func(r *request) fault {
		if len(t.starts) > 0 && strings.Contains(r.what, t.from.name+"/") {
			return killedBefore
		}
		return noFault
	}
	w.await(w.sync(w.machine(t.jobs[0].To), true))
	w.script = nil
}
