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
func (rm *rosterModel) loseEntries(m *machine) (some bool) {
	_, lost := rm.read(m)
	for id, e := range lost {
		m.missing[id] = e
		if rm.isPublished(m, e) || e.By != m.fingerprint && rm.isOffered(e) {
			continue
		}
		rm.mayVanish[id] = true
		if !rm.isStored(id) {
			delete(m.learnt, id)
		}
	}
	return len(lost) > 0
}

// missOwnFolder follows a stale view, in which a machine may overwrite the entries that it has yet to get back.
func (rm *rosterModel) missOwnFolder(m *machine) {
	for id, e := range m.missing {
		if m.stored[id].ID == "" && rm.isPublished(m, e) {
			rm.mayVanish[id] = true
		}
	}
}

func (rm *rosterModel) isStored(id roster.ID) bool {
	return slices.ContainsFunc(rm.w.machines, func(m *machine) bool { return m.stored[id].ID != "" })
}

func (rm *rosterModel) isOffered(e roster.Signed) bool {
	return slices.ContainsFunc(rm.w.machines, func(m *machine) bool { return rm.isPublished(m, e) })
}

// isPublished reports whether a machine's descriptor on the drive has an entry, or names a roster file that has.
func (rm *rosterModel) isPublished(m *machine, e roster.Signed) bool {
	files := make(map[string][]byte)
	for _, v := range rm.w.drive.present(m.name) {
		if _, twice := files[v.name()]; !twice { // A reader gets the first of two.
			files[v.name()] = v.data
		}
	}
	d, _ := peers.OpenDescriptor(files[mailbox.DescriptorFile]) // Half of one has no roster.
	file := files[mailbox.RosterFile]
	return d.Roster != nil && (slices.Contains(d.Roster.Entries, e.Line) || d.Roster.SHA256 == mailbox.Digest(file) && bytes.Contains(file, []byte(e.Line)))
}

// lasting gives the entries that were ever stored, without those that have vanished with an excuse.
func (rm *rosterModel) lasting() entries {
	all := maps.Clone(rm.written)
	maps.DeleteFunc(all, func(id roster.ID, _ roster.Signed) bool { return rm.mayVanish[id] && !rm.isStored(id) })
	return all
}

// isSplit reports whether such a loss keeps the machines from agreeing until an admin acts: an entry
// is left only with some that pass none on, or the founder is back to before it had a roster.
func (rm *rosterModel) isSplit() bool {
	for id := range rm.mayVanish {
		e := rm.written[id]
		if rm.isStored(id) && (!rm.isOffered(e) || e.Act == roster.Found && len(rm.w.admins.founder.stored) == 0) {
			return true
		}
	}
	return false
}

// isStranded reports whether a machine is the founder or has got only its own join back, and no machine has the founding. It then honours no grant.
func (rm *rosterModel) isStranded(m *machine) bool {
	founding := rm.written.founding()
	return (len(m.stored) > 0 || founding.Machine == m.name) && rm.mayVanish[founding.ID] && !rm.isStored(founding.ID)
}
