//go:build unix

package sim

import (
	"bytes"
	"maps"
	"slices"

	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/mailbox"
)

// These are the only excuses that the roster has after a restore or a damaged file.

// loseEntries follows one of those. A machine can get its own acts back only from its descriptor, and the others' from anyone's.
func (w *world) loseEntries(m *machine) (some bool) {
	_, lost := w.readRoster(m)
	for id, e := range lost {
		m.missing[id] = e
		if w.isPublished(m, e) || e.By != m.fingerprint && w.isOffered(e) {
			continue
		}
		w.mayVanish[id] = true
		if !w.isStored(id) {
			delete(m.learnt, id)
		}
	}
	return len(lost) > 0
}

// missOwnFolder follows a stale view, in which a machine may overwrite the entries that it has yet to get back.
func (w *world) missOwnFolder(m *machine) {
	for id, e := range m.missing {
		if m.stored[id].ID == "" && w.isPublished(m, e) {
			w.mayVanish[id] = true
		}
	}
}

func (w *world) isStored(id roster.ID) bool {
	return slices.ContainsFunc(w.machines, func(m *machine) bool { return m.stored[id].ID != "" })
}

func (w *world) isOffered(e roster.Signed) bool {
	return slices.ContainsFunc(w.machines, func(m *machine) bool { return w.isPublished(m, e) })
}

// isPublished reports whether a machine's descriptor on the drive has an entry, or names a roster file that has.
func (w *world) isPublished(m *machine, e roster.Signed) bool {
	files := make(map[string][]byte)
	for _, v := range w.drive.present(m.name) {
		if _, twice := files[v.name()]; !twice { // A reader gets the first of two.
			files[v.name()] = v.data
		}
	}
	d, _ := peers.OpenDescriptor(files[mailbox.DescriptorFile]) // Half of one has no roster.
	file := files[mailbox.RosterFile]
	return d.Roster != nil && (slices.Contains(d.Roster.Entries, e.Line) || d.Roster.SHA256 == mailbox.Digest(file) && bytes.Contains(file, []byte(e.Line)))
}

// lasting gives the entries that were ever stored, without those that have vanished with an excuse.
func (w *world) lasting() entries {
	all := maps.Clone(w.written)
	maps.DeleteFunc(all, func(id roster.ID, _ roster.Signed) bool { return w.mayVanish[id] && !w.isStored(id) })
	return all
}

// isSplit reports whether such a loss keeps the machines from agreeing until an admin acts: an entry
// is left only with some that pass none on, or the founder is back to before it had a roster.
func (w *world) isSplit() bool {
	for id := range w.mayVanish {
		e := w.written[id]
		if w.isStored(id) && (!w.isOffered(e) || e.Act == roster.Found && len(w.founder.stored) == 0) {
			return true
		}
	}
	return false
}
