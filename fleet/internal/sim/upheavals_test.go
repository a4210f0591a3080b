//go:build unix

package sim

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/event"
	faults "github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// An upheaval is a fault of a whole computer. A seed has one kind, which may strike often.
const (
	backupRestored fault = "BACKUP restored"
	cloned         fault = "CLONED"
	yearOff        fault = "CLOCK a year off"
	fileDamaged    fault = "DAMAGED"
)

func upheavals() []fault { return []fault{backupRestored, cloned, yearOff, fileDamaged} }

const year = 365 * 24 * time.Hour

// upheave takes the seed's upheaval one step further at a machine.
func (w *world) upheave(m, other *machine) {
	switch n := w.random.IntN(10); {
	case w.upheaval == yearOff && m.leap == 0:
		// Two clocks that were wrong in the same way would bear each other out.
		w.leap(m, (year+time.Duration(slices.Index(w.machines, m))*year/10)*pick[time.Duration](w, 1, 1, -1))
	case w.upheaval == yearOff:
		w.leap(m, 0)
	case n < 2:
		w.putRight(m)
	case n < 3 && w.upheaval == fileDamaged && len(m.stored) > 0:
		w.finishAll()
		w.forgetRemoval(m, other, func() { w.damageFile(m, "state/roster.json") })
	case w.upheaval == fileDamaged:
		w.damage(m)
	case w.upheaval == backupRestored && len(m.stored) > 0 && w.chance(0.35):
		if plain := w.machine(newcomer); other != plain && len(plain.stored) > 0 {
			m = plain // An admin reads the entries back from its own folder.
		}
		w.finishAll()
		w.finish(w.sync(m, true)) // A job that waits would get a mark of its own.
		w.backUp(m)
		w.forgetRemoval(m, other, func() { w.restore(m) })
	case n < 4 && w.upheaval == backupRestored && w.chance(0.5):
		w.restoreOverRemoval(m, other)
	case n < 4:
		w.removeGrant(m, other)
	case w.upheaval == cloned && m.clone == nil:
		w.clone(m)
	case w.upheaval == cloned:
		w.sync(m.clone, true)
	case n < 6:
		w.backUp(m)
	case n < 7:
		w.restoreLedger(m)
	default:
		w.restore(m)
	}
}

func (w *world) leap(m *machine, by time.Duration) {
	m.leap = by
	if by == 0 {
		w.log(m.name, "the clock is corrected")
		return
	}
	m.upheaved = true
	w.faults[yearOff]++
	w.log(m.name, "%s: %s", yearOff, w.now.Add(by).Format(time.DateOnly))
}

func (w *world) cutPower(m *machine) {
	for _, p := range slices.Clone(w.processes) {
		if p.machine == m {
			w.log(p.name, "loses power")
			p.kill()
			w.reap(p)
		}
	}
}

// backUp takes a snapshot, whatever the machine's processes are in the middle of.
func (w *world) backUp(m *machine) {
	copyDisk(w.t, m.path("disk"), m.path("backup"))
	w.log(m.name, "is backed up")
}

func (w *world) restore(m *machine) {
	w.cutPower(m)
	copyDisk(w.t, m.path("backup"), m.path("disk"))
	w.faults[backupRestored]++
	w.log(m.name, "%s", backupRestored)
	m.page, m.upheaved, m.mayRefuse, m.kills = "", true, true, m.kills+1
	m.wasRestored, m.learnt = true, maps.Clone(m.marked)
	if w.loseEntries(m) {
		w.reached[rosterRestored]++
	}
	maps.Copy(m.learnt, m.stored)
	w.doubtJobsOf(m)
	for _, l := range w.letters {
		l.mayBeLost = l.mayBeLost || l.from == m.name
		if r := l.receipts[m.name]; r != nil {
			r.mayRepeat, l.attached = true, false // The backup may know nothing of it.
		}
	}
}

// restoreOverRemoval restores a machine before any cycle could tell of a removed grant, which its holder then tries.
func (w *world) restoreOverRemoval(m, other *machine) {
	w.removeGrant(m, other)
	w.finishAll()
	w.restore(m)
	w.runAction(other, m.name, "spare", "9d")
}

// restoreLedger puts back the ledger alone, as it was while a job waited. No mark shows such a restore.
func (w *world) restoreLedger(m *machine) {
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
	w.doubtJobsOf(m)
	w.finish(w.sync(m, true))
}

// clone starts a second computer from a snapshot. Nobody sits at it, but its timer runs.
func (w *world) clone(m *machine) {
	m.clone = newMachine(w.t, m.path("clone"), m.name)
	m.clone.skew, m.clone.fingerprint, m.clone.grantsToTag = m.skew, m.fingerprint, m.grantsToTag
	copyDisk(w.t, m.path("disk"), m.clone.path("disk"))
	w.readRoster(m.clone)
	m.upheaved, m.mayRefuse = true, true
	w.faults[cloned]++
	w.log(m.name, "%s", cloned)
}

// damage spoils one file in a power cut, and notes what that file alone held.
func (w *world) damage(m *machine) {
	w.cutPower(m)
	prefix := pick(w, "state/", "state/", "outbox/", "inbox/", "jobs/", "")
	if len(m.stored) > 0 && w.chance(0.4) {
		prefix = pick(w, "state/roster.json", "state/members.json")
		w.reached[rosterDamaged]++
	}
	w.damageFile(m, pick(w, m.filesOf(prefix)...))
}

func (w *world) damageFile(m *machine, name string) {
	file := m.path("disk/" + name)
	data, err := os.ReadFile(file)
	testkit.Must(w.t, err)
	way := pick(w, "missing", "zeroed", "cut short")
	switch way {
	case "missing":
		testkit.Must(w.t, os.Remove(file))
	case "zeroed":
		testkit.Must(w.t, os.WriteFile(file, make([]byte, len(data)), 0o600))
	default:
		testkit.Must(w.t, os.Truncate(file, int64(len(data)/2)))
	}
	m.upheaved = true
	w.faults[fileDamaged]++
	w.log(m.name, "%s %s: %s", fileDamaged, name, way)
	w.allowLossOf(m, name, data)
	w.loseEntries(m)
}

func (w *world) allowLossOf(m *machine, name string, data []byte) {
	l := w.letters[letterText.FindString(string(data))]
	switch folder, _, _ := strings.Cut(name, "/"); {
	case strings.HasPrefix(name, "state/ledger.json"):
		m.mayRefuse = true
		w.doubtJobsOf(m)
	case name == "state/trust.json" || name == "state/serial.json" || name == "state/roster.json":
		m.mayRefuse = true
	case strings.HasPrefix(name, "state/mail.json"):
		for _, l := range w.letters {
			if r := l.receipts[m.name]; r != nil && l.from == person {
				r.mayRepeat = true // Only the list told a note that was handled from one that is copied in again.
			}
		}
	case name == "self/capabilities.md":
		m.page = ""
	case folder == "outbox" && l != nil:
		l.mayBeLost = true
	case folder == "outbox":
		w.doubtful[letter.Parse(path.Base(name), data).Thread] = true
	case folder == "archive" && l != nil && l.receipts[m.name] != nil:
		l.receipts[m.name].mayRepeat, l.attached = true, false
	}
}

// filesOf names the files with that prefix or, if there are none, all. It leaves out the key, without which nothing works.
func (m *machine) filesOf(prefix string) (names []string) {
	testkit.Must(m.t, fs.WalkDir(os.DirFS(m.path("disk")), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case name == "keys" || name == "damaged" || name == "state/sending":
			return fs.SkipDir
		case !entry.IsDir() && strings.HasPrefix(name, prefix) && !strings.HasSuffix(name, "lock") && !strings.Contains(name, "/."):
			names = append(names, name)
		}
		return nil
	}))
	if len(names) == 0 {
		return m.filesOf("")
	}
	return names
}

// doubtJobsOf gives up on knowing how a machine's jobs end, those that a killed command sent included.
func (w *world) doubtJobsOf(m *machine) {
	for _, sender := range w.machines {
		for _, job := range sender.sentJobs() {
			w.doubtful[job.ID] = w.doubtful[job.ID] || job.From == m.name || job.To[0] == m.name
		}
	}
	for _, job := range w.jobs {
		w.doubtful[job.ID] = w.doubtful[job.ID] || job.From == m.name || job.To == m.name
	}
	for _, v := range w.drive.versions {
		if isInInbox(v.path) {
			if l := letter.Parse(v.name(), v.data); l.Kind == letter.Job && (l.From == m.name || parent(v.path) == inbox(m.name)) {
				w.doubtful[l.ID] = true
			}
		}
	}
}

// removeGrant takes the action "spare" from another machine. That must outlast any restore
// if the shared folder could be told, and the command was not typed on a paused machine or one of two.
func (w *world) removeGrant(m, other *machine) {
	told, g := true, grant{m.name, other.name}
	if _, tried := w.removed[g]; !tried {
		w.removed[g] = false
	}
	p := w.start(m, "trust remove "+other.name, func(ctx context.Context, f *fleet.Machine) error {
		_, err := f.Peers.TrustRemove(event.WithProgress(ctx, func(event.Event) { told = false }), other.name, []string{"action:spare"})
		status, _ := f.Status(fleet.Page{}) // The removal has just read the same files.
		told = told && !status.NeedsOwner
		return err
	})
	p.accepted = func() { w.removed[g] = w.removed[g] || told && m.clone == nil }
}

// putRight is an owner who does as the machine's reports say.
func (w *world) putRight(m *machine) *process {
	m.confirm()
	return w.start(m, "trust confirm, once the grants are as they should be", func(ctx context.Context, f *fleet.Machine) error {
		for _, other := range w.machines {
			if other == m || !granted(other.name) {
				continue
			}
			if _, removed := w.removed[grant{m.name, other.name}]; removed {
				if _, err := f.Peers.TrustRemove(ctx, other.name, []string{"action:spare"}); err != nil && !faults.Is(err, faults.NotFound) {
					return err
				}
			}
		}
		for _, other := range w.machines {
			if other != m && granted(other.name) && w.upheaval == fileDamaged {
				if _, err := f.Peers.TrustAdd(ctx, other.name, other.fingerprint, allGrants()); err != nil && !other.out {
					return err
				}
			}
		}
		_, err := f.Peers.TrustConfirm(ctx)
		return err
	})
}

// settleDown ends the upheavals: clocks are corrected, clones switched off, and owners confirm their grants.
func (w *world) settleDown() {
	w.now = w.now.Add(4 * time.Hour) // No write stays hidden longer.
	for _, m := range w.machines {
		if m.leap != 0 {
			w.leap(m, 0)
		}
		if m.clone != nil {
			w.doubtJobsOf(m)
			w.editPage(m) // With no times, a listing cannot show that the clone overwrote a page with one of its size.
		}
	}
	w.checkLeaves()
	for _, m := range w.machines {
		if !m.mayRefuse {
			continue
		}
		p := w.putRight(m)
		if w.finish(p); faults.Is(p.err, faults.NotFound) {
			// It has lost a key whose machine was cut off while publishing.
			for _, other := range w.machines {
				w.finish(w.sync(other, false))
			}
			p = w.putRight(m)
		}
		w.complete(p)
	}
	w.finishJoining()
}

func (w *world) grantHolderOf(m *machine) *machine {
	if m.name == laptop {
		return w.machine(desktop)
	}
	return w.machine(laptop)
}

// carryOn has a letter and a job sent to each machine that had an upheaval, for which nothing is excused.
func (w *world) carryOn() (sent bool) {
	w.now = w.now.Add(8 * time.Hour) // Longer than any two clocks differ.
	for _, m := range w.machines {
		if m.mayRefuse && len(w.mayVanish) > 0 {
			w.complete(w.putRight(m)) // Only a cycle shows that entries are gone for good.
		}
	}
	for _, m := range w.machines {
		from := w.grantHolderOf(m)
		if !m.upheaved || m.out || from.out {
			continue
		}
		w.complete(w.send(from, m.name, false))
		w.mustRun[w.sendJob(from, m, "work")], sent = true, true
	}
	return w.tryRoster() || sent
}
