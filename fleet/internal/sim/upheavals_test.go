//go:build unix

package sim

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/event"
	faults "github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// upheaval is a fault of a whole computer. A seed has at most one kind, which may strike often.
type upheaval struct {
	w    *world
	kind fault
}

const (
	backupRestored fault = "BACKUP restored"
	cloned         fault = "CLONED"
	yearOff        fault = "CLOCK a year off"
	fileDamaged    fault = "DAMAGED"
)

func upheavals() []fault { return []fault{backupRestored, cloned, yearOff, fileDamaged} }

const year = 365 * 24 * time.Hour

// begin chooses the seed's upheaval.
func (u *upheaval) begin() {
	u.kind = pick(u.w, upheavals()...)
	for _, m := range u.w.machines {
		if u.kind == backupRestored {
			u.backUp(m)
		}
	}
}

// advance takes the seed's upheaval one step further at a machine.
func (u *upheaval) advance(m, other *machine) {
	w := u.w
	switch n := w.random.IntN(10); {
	case u.kind == yearOff && m.leap == 0:
		// Two clocks that were wrong in the same way would bear each other out.
		u.leap(m, (year+time.Duration(slices.Index(w.machines, m))*year/10)*pick[time.Duration](w, 1, 1, -1))
	case u.kind == yearOff:
		u.leap(m, 0)
	case n < 2:
		u.putRight(m)
	case n < 3 && u.kind == fileDamaged && len(m.stored) > 0:
		w.finishAll()
		w.admins.forgetRemoval(m, other, func() { u.damageFile(m, "state/roster.json") })
	case u.kind == fileDamaged:
		u.damage(m)
	case u.kind == backupRestored && len(m.stored) > 0 && w.chance(0.35):
		if plain := w.machine(newcomer); other != plain && len(plain.stored) > 0 {
			m = plain // An admin reads the entries back from its own folder.
		}
		w.finishAll()
		w.finish(w.sync(m, true)) // A job that waits would get a mark of its own.
		u.backUp(m)
		w.admins.forgetRemoval(m, other, func() { u.restore(m) })
	case n < 4 && u.kind == backupRestored && w.chance(0.5):
		u.restoreOverRemoval(m, other)
	case n < 4:
		u.removeGrant(m, other)
	case u.kind == cloned && m.clone == nil:
		u.clone(m)
	case u.kind == cloned:
		w.sync(m.clone, true)
	case n < 6:
		u.backUp(m)
	case n < 7:
		u.restoreLedger(m)
	default:
		u.restore(m)
	}
}

func (u *upheaval) leap(m *machine, by time.Duration) {
	m.leap = by
	if by == 0 {
		u.w.log(m.name, "the clock is corrected")
		return
	}
	m.upheaved = true
	u.w.faults[yearOff]++
	u.w.log(m.name, "%s: %s", yearOff, u.w.now.Add(by).Format(time.DateOnly))
}

func (u *upheaval) cutPower(m *machine) {
	for _, p := range slices.Clone(u.w.processes) {
		if p.machine == m {
			u.w.log(p.name, "loses power")
			p.kill()
			u.w.reap(p)
		}
	}
}

// backUp takes a snapshot, whatever the machine's processes are in the middle of.
func (u *upheaval) backUp(m *machine) {
	copyDisk(u.w.t, m.path("disk"), m.path("backup"))
	u.w.log(m.name, "is backed up")
}

func (u *upheaval) restore(m *machine) {
	w := u.w
	u.cutPower(m)
	copyDisk(w.t, m.path("backup"), m.path("disk"))
	w.faults[backupRestored]++
	w.log(m.name, "%s", backupRestored)
	m.page, m.upheaved, m.mayRefuse, m.kills = "", true, true, m.kills+1
	m.wasRestored, m.learnt = true, maps.Clone(m.marked)
	if w.roster.loseEntries(m) {
		w.reached[rosterRestored]++
	}
	maps.Copy(m.learnt, m.stored)
	m.forgetKeys()
	m.forgotItself = true
	w.secrecy.forget(m)
	u.doubtJobsOf(m)
	w.forgetLetters(m)
	w.doubtWithdrawals(m)
	for _, l := range w.letters {
		l.mayBeLost = l.mayBeLost || l.from == m.name
		if r := l.receipts[m.name]; r != nil {
			r.mayRepeat, l.attached = true, false // The backup may know nothing of it.
		}
	}
}

// restoreOverRemoval restores a machine before any cycle could tell of a removed grant, which its holder then tries.
func (u *upheaval) restoreOverRemoval(m, other *machine) {
	u.removeGrant(m, other)
	u.w.finishAll()
	u.restore(m)
	u.w.runAction(other, m.name, "spare", "9d")
}

// restoreLedger puts back the ledger alone, as it was while a job waited. No mark shows such a restore.
func (u *upheaval) restoreLedger(m *machine) {
	w := u.w
	w.finishAll()
	weather := w.weather
	w.weather = nil // Faults would often keep the job away.
	defer func() { w.weather = weather }()
	run := w.runAction(w.grantHolderOf(m), m.name, "work", "9d")
	if w.finish(run); run.err != nil {
		return // A restore has taken this machine's key from the sender.
	}
	job, p := w.jobs[len(w.jobs)-1].ID, w.sync(m, true)
	waiting, hasJob := m.ledger(job)
	for ; !p.ended.Load() && !hasJob; waiting, hasJob = m.ledger(job) {
		w.step(p)
	}
	if w.finish(p); len(waiting) == 0 {
		return
	}
	for name, text := range waiting {
		m.write(name, text)
	}
	w.faults[backupRestored]++
	w.log(m.name, "%s: only state/ledger.json", backupRestored)
	m.upheaved, m.mayRefuse, m.kills = true, true, m.kills+1
	u.doubtJobsOf(m)
	w.finish(w.sync(m, true))
}

// clone starts a second computer from a snapshot. Nobody sits at it, but its timer runs.
func (u *upheaval) clone(m *machine) {
	m.clone = newMachine(u.w.t, m.path("clone"), m.name)
	m.clone.skew, m.clone.fingerprint, m.clone.grantsToTag = m.skew, m.fingerprint, m.grantsToTag
	copyDisk(u.w.t, m.path("disk"), m.clone.path("disk"))
	m.clone.setSeal(m.seal)
	m.clone.verdictsRead = slices.Clone(m.verdictsRead)
	m.forgotItself = true
	u.w.secrecy.forget(m)
	u.w.doubtWithdrawals(m)
	u.w.roster.read(m.clone)
	m.upheaved, m.mayRefuse = true, true
	u.w.faults[cloned]++
	u.w.log(m.name, "%s", cloned)
}

// doubtJobsOf gives up on knowing how a machine's jobs end, those that a killed command sent included.
func (u *upheaval) doubtJobsOf(m *machine) {
	w := u.w
	for _, sender := range w.machines {
		for _, l := range sender.outbox() {
			w.doubtful[l.ID] = w.doubtful[l.ID] || l.Kind == letter.Job && (l.From == m.name || l.To[0] == m.name)
		}
	}
	for _, job := range w.jobs {
		w.doubtful[job.ID] = w.doubtful[job.ID] || job.From == m.name || job.To == m.name
	}
	for id, job := range w.mailed {
		w.doubtful[id] = w.doubtful[id] || job.from == m.name || job.to == m.name
	}
}

// removeGrant takes the action "spare" from another machine. That must outlast any restore
// if the shared folder could be told, and the command was not typed on a paused machine or one of two.
func (u *upheaval) removeGrant(m, other *machine) {
	told, g := true, grant{m.name, other.name}
	if _, tried := u.w.removed[g]; !tried {
		u.w.removed[g] = false
	}
	p := u.w.start(m, "trust remove "+other.name, func(ctx context.Context, f *fleet.Machine) error {
		_, err := f.Peers.TrustRemove(event.WithProgress(ctx, func(event.Event) { told = false }), other.name, []string{"action:spare"})
		status, _ := f.Status(fleet.Page{}) // The removal has just read the same files.
		told = told && !status.NeedsOwner
		return err
	})
	p.accepted = func() { u.w.removed[g] = u.w.removed[g] || told && m.clone == nil }
}

// putRight is an owner who does as the machine's reports say.
func (u *upheaval) putRight(m *machine) *process {
	m.confirm()
	return u.w.start(m, "trust confirm, once the grants are as they should be", func(ctx context.Context, f *fleet.Machine) error {
		for _, other := range u.w.machines {
			if other == m || !granted(other.name) {
				continue
			}
			if _, removed := u.w.removed[grant{m.name, other.name}]; removed {
				if _, err := f.Peers.TrustRemove(ctx, other.name, []string{"action:spare"}); err != nil && !faults.Is(err, faults.NotFound) {
					return err
				}
			}
		}
		for _, other := range u.w.machines {
			if other != m && granted(other.name) && u.kind == fileDamaged {
				if _, err := f.Peers.TrustAdd(ctx, other.name, other.fingerprint, grantsOf(m.name)); err != nil && !other.out {
					return err
				}
			}
		}
		_, err := f.Peers.TrustConfirm(ctx)
		return err
	})
}

// settleDown ends the upheavals: clocks are corrected, clones switched off, and owners confirm their grants.
func (u *upheaval) settleDown() {
	w := u.w
	w.now = w.now.Add(4 * time.Hour) // No write stays hidden longer.
	for _, m := range w.machines {
		if m.leap != 0 {
			u.leap(m, 0)
		}
		if m.clone != nil {
			u.doubtJobsOf(m)
			w.editPage(m) // With no times, a listing cannot show that the clone overwrote a page with one of its size.
		}
	}
	w.sealers.settleDown()
	w.forger.settleDown()
	w.roster.checkLeaves()
	for _, m := range w.machines {
		if !m.mayRefuse {
			continue
		}
		p := u.putRight(m)
		if w.finish(p); faults.Is(p.err, faults.NotFound) || faults.Is(p.err, faults.Damaged) {
			// It has lost a key whose machine was cut off while publishing, or its roster.
			for _, other := range w.machines {
				w.finish(w.sync(other, false))
			}
			p = u.putRight(m)
		}
		w.complete(p)
	}
	w.roster.finishJoining()
}

func (w *world) grantHolderOf(m *machine) *machine {
	if m.name == laptop {
		return w.machine(desktop)
	}
	return w.machine(laptop)
}

// carryOn has a letter and a job sent to each machine that had an upheaval, for which nothing is excused.
func (u *upheaval) carryOn() (sent bool) {
	w := u.w
	w.now = w.now.Add(8 * time.Hour) // Longer than any two clocks differ.
	for _, m := range w.machines {
		if m.mayRefuse && len(w.roster.mayVanish) > 0 {
			w.complete(u.putRight(m)) // Only a cycle shows that entries are gone for good.
		}
	}
	for _, m := range w.machines {
		from := w.grantHolderOf(m)
		if !m.upheaved || m.out || from.out {
			continue
		}
		w.complete(w.send(from, m.name, false))
		w.mustRun[w.sendJob(from, m, "work")], sent = !w.roster.isStranded(m), true
	}
	return w.roster.try() || sent
}
