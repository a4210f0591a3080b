//go:build unix

package sim

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

// membership is what the model knows of a machine's part in the roster.
type membership struct {
	invitation invitation
	// out is set once anyone has set about revoking it, and grantsToTag once its owner has set about that.
	out, grantsToTag bool
	// hasLeft is set once `fleet leave` has succeeded. keyCopy is from before that, since it deletes an admin's key.
	hasLeft bool
	keyCopy string
	// stored is what its roster.json holds, and file that file's content.
	stored entries
	file   []byte
	// learnt is what it must act on. That includes what it has lost, until its owner confirms its grants.
	// marked is the part of it that a whole cycle has followed, so that no backup may undo it.
	learnt, marked entries
	// missing has what an upheaval has taken, whether or not it has come back.
	missing entries
}

func newMembership() membership {
	return membership{stored: entries{}, learnt: entries{}, marked: entries{}, missing: entries{}}
}

// confirm is the owner's word that the grants are right, whatever the machine has lost.
func (m *machine) confirm() {
	m.learnt, m.marked = maps.Clone(m.stored), entries{}
}

// addGrant notes a grant to the tag. After a restore, that confirms it too.
func (m *machine) addGrant() {
	m.grantsToTag = true
	if m.wasRestored {
		m.confirm()
	}
}

// rosterModel follows the entries that the machines store, and checks what the machines make of them.
type rosterModel struct {
	w *world
	// written has every entry that a machine has stored. Those in mayVanish were lost before they were published.
	written   entries
	mayVanish map[roster.ID]bool
}

func newRosterModel(w *world) *rosterModel {
	return &rosterModel{w: w, written: entries{}, mayVanish: make(map[roster.ID]bool)}
}

// read takes in a change to a machine's roster.json, and gives the entries that it has gained and lost.
func (rm *rosterModel) read(m *machine) (gained, lost entries) {
	file, _ := os.ReadFile(m.path("disk/state/roster.json")) // One that is missing or damaged holds no entries.
	if bytes.Equal(file, m.file) {
		return nil, nil
	}
	var stored struct {
		State struct{ Entries []struct{ Line string } }
	}
	_ = json.Unmarshal(file, &stored)
	gained, lost = entries{}, m.stored
	m.file, m.stored = file, entries{}
	for _, entry := range stored.State.Entries {
		e, err := roster.NewLog("").Load(entry.Line)
		testkit.Must(rm.w.t, err)
		m.stored[e.ID] = e
		if lost[e.ID].ID == "" {
			gained[e.ID] = e
			rm.w.log(m.name, "  stores %s", rm.describe(e))
		}
		delete(lost, e.ID)
	}
	maps.Copy(m.learnt, m.stored)
	maps.Copy(rm.written, m.stored)
	return gained, lost
}

func (rm *rosterModel) describe(e roster.Signed) string {
	by := "another key"
	if i := slices.IndexFunc(rm.w.machines, func(m *machine) bool { return m.fingerprint == e.By }); i >= 0 {
		by = rm.w.machines[i].name
	}
	return fmt.Sprintf("%.6s: %s %s by %s", e.ID, e.Act, e.Machine, by)
}

// watch follows each step of a process. A job that began in it is held against what the machine had learnt before.
func (rm *rosterModel) watch(p *process, starts []start) {
	if !rm.w.usesRoster {
		return
	}
	m := p.machine
	for _, s := range starts {
		rm.checkStart(m, s.job)
	}
	gained, lost := rm.read(m)
	maps.Copy(p.knows, gained)
	for _, id := range slices.Sorted(maps.Keys(lost)) {
		rm.w.violated("%s forgot the entry %s", p.name, rm.describe(lost[id]))
	}
	for id := range gained {
		if rm.w.machine(m.name) != m && rm.w.machine(m.name).stored[id].ID == "" && gained[id].By == m.fingerprint {
			rm.mayVanish[id] = true // The clone's own, and it is switched off in the end.
		}
	}
}

func (rm *rosterModel) checkStart(m *machine, id string) {
	w := rm.w
	job := w.mailed[id]
	switch key := w.machine(job.from).fingerprint; {
	case m.learnt.isRevoked(key):
		w.violated("job %s started on %s, which had learnt that %s is revoked", id, m.name, job.from)
	case !job.needsTag:
	case !m.grantsToTag:
		w.violated("job %s started on %s, which grants the tag nothing", id, m.name)
	case !m.learnt.mayBeSettled(key):
		w.violated("job %s started on %s by a tag, though no join of %s is settled there", id, m.name, job.from)
	case !m.learnt.mayHaveTag(key):
		w.violated("job %s started on %s by a tag that %s does not have there", id, m.name, job.from)
	default:
		rm.w.reached[ranByTag]++
	}
}

// checkLabel is for a signed letter that a machine shows.
func (rm *rosterModel) checkLabel(m *machine, s fleet.Summary, from *machine) {
	switch labelled := s.Has(mail.Revoked); {
	case m.stored.isRevoked(from.fingerprint) && (s.Verified || !labelled):
		rm.w.violated("%s knows that %s is revoked, and labels its letter %s", m.name, from.name, s.LabelText())
	case labelled && !from.out:
		rm.w.violated("%s labels a letter of %s revoked, which nobody has revoked", m.name, from.name)
	case labelled:
		rm.w.reached[labelledRevoked]++
	}
}

// checkLeaves makes sure that the others learn of a leave with no further cycle of the machine that left.
// From then on a copy of its key runs there, as it might in a buyer's hands.
func (rm *rosterModel) checkLeaves() {
	w := rm.w
	for _, m := range w.machines {
		if m.hasLeft && !m.upheaved && m.stored.isRevoked(m.fingerprint) {
			members := slices.DeleteFunc(w.othersOf(m), func(other *machine) bool { return other.out || other.upheaved || len(other.stored) == 0 })
			for _, other := range slices.Concat(members, members) {
				if !other.stored.isRevoked(m.fingerprint) {
					w.attend(other)
				}
			}
			for _, other := range members {
				w.expect(len(other.stored.revocationsOf(m.fingerprint)) > 0, other.name+" learns that "+m.name+" has left")
			}
		}
	}
	for _, m := range w.machines {
		if m.keyCopy != "" {
			m.write("disk/"+layout.Key, m.keyCopy)
			testkit.Must(w.t, statefile.Remove(m.path("disk/"+layout.Left)))
		}
	}
}

// finishJoining runs each join again that was cut off, or that an upheaval has undone.
func (rm *rosterModel) finishJoining() {
	w := rm.w
	for _, m := range w.machines {
		i := m.invitation
		if !i.tried || m.out || i.used && len(m.stored.joinsOf(m.fingerprint)) > 0 {
			continue
		}
		p, id := w.admins.join(m, false), inviteOf(i.token)
		if w.finish(p); p.err == nil {
			continue
		}
		for _, other := range slices.Concat(w.machines, w.machines) {
			w.attend(other) // The invite may be unpublished, or wait for its inviter's own join to be settled.
		}
		all := rm.lasting()
		cancelled := slices.ContainsFunc(all.closesOf(id), func(c roster.Signed) bool { return c.Cancelled })
		if !i.brief && !cancelled && !i.from.out && all.isFirm(all[id]) && !rm.isSplit() {
			w.complete(w.admins.join(m, false))
		}
	}
}

// unfinished says what keeps the machines' rosters from being at rest.
func (rm *rosterModel) unfinished(views map[string]view) (what []string) {
	if rm.isSplit() {
		return nil
	}
	var first *machine
	all := rm.lasting()
	for _, m := range rm.w.machines {
		r := views[m.name].roster
		if r.Fleet == "" {
			if all.isMember(m.fingerprint) {
				what = append(what, m.name+" is a member, and has no roster")
			}
			continue
		}
		if first == nil {
			first = m
		}
		if a, b := outline(views[first.name].roster), outline(r); a != b {
			what = append(what, fmt.Sprintf("the rosters differ:\n%s has %s\n%s has %s", first.name, a, m.name, b))
		}
		for _, revocation := range r.Revoked {
			if len(revocation.NotYetKnownTo) > 0 {
				what = append(what, fmt.Sprintf("%s says that %v have yet to learn that %s is revoked", m.name, revocation.NotYetKnownTo, revocation.Machine))
			}
		}
		for _, other := range rm.w.machines {
			if wrong := misjudged(all, r, other.fingerprint); wrong != "" {
				what = append(what, fmt.Sprintf("in the roster of %s, %s %s", m.name, other.name, wrong))
			}
		}
	}
	return what
}

// outline leaves out what depends on who looks, and when.
func outline(r fleet.Roster) string {
	text := fmt.Sprintf("%+v", r.Members)
	for _, revocation := range r.Revoked {
		text += " revoked:" + revocation.Machine
	}
	for _, i := range r.Invites {
		if i.State != roster.Open && i.State != roster.Expired {
			text += fmt.Sprintf(" %s:%s", i.State, i.Machine)
		}
	}
	return text
}

// misjudged compares a key's place in a roster at rest with the model's.
func misjudged(all entries, r fleet.Roster, key string) string {
	var member fleet.RosterMember
	if i := slices.IndexFunc(r.Members, func(m fleet.RosterMember) bool { return m.Fingerprint == key }); i >= 0 {
		member = r.Members[i]
	}
	isRevoked := slices.ContainsFunc(r.Revoked, func(r fleet.Revocation) bool { return r.Fingerprint == key })
	// An inviter that has run a cycle has settled each join on an invite that was neither brief nor cancelled.
	mustStand := len(all.revocationsOf(key)) == 0 && slices.ContainsFunc(all.joinsOf(key), func(j roster.Signed) bool {
		i := all[j.Invite]
		return all.isFirm(i) && len(all.revocationsOf(i.By)) == 0 && i.Closer == "" && i.Expires.Sub(i.Created) > time.Hour &&
			!slices.ContainsFunc(all.closesOf(i.ID), func(c roster.Signed) bool { return c.Cancelled })
	})
	switch isSettled, hasTag := member.Fingerprint != "" && !member.Provisional, len(member.Tags) > 0; {
	case all.isRevoked(key) && (!isRevoked || member.Fingerprint != ""):
		return "is not revoked"
	case isRevoked && len(all.revocationsOf(key)) == 0:
		return "is revoked, by nobody"
	case (all.isMember(key) || mustStand) && !isSettled:
		return "is no settled member"
	case isSettled && !all.mayBeSettled(key):
		return "is settled, by nobody"
	case hasTag && !all.mayHaveTag(key):
		return "has the tag"
	case !hasTag && all.mustHaveTag(key):
		return "lacks the tag"
	}
	return ""
}

// try has each machine that the roster has put out, or given the tag, try that on one member. Nothing is excused.
func (rm *rosterModel) try() (sent bool) {
	w := rm.w
	if rm.isSplit() {
		rm.w.reached["split by a loss, and not compared"]++
		return false
	}
	all := rm.lasting()
	for _, from := range w.machines {
		members := slices.DeleteFunc(w.othersOf(from), func(m *machine) bool { return !all.isMember(m.fingerprint) })
		if len(members) == 0 {
			continue
		}
		to := pick(w, members...)
		switch {
		case all.isRevoked(from.fingerprint):
			w.complete(w.send(from, to.name, false))
			w.mustNotRun[w.sendJob(from, to, "work")], sent = true, true
		case all.mustHaveTag(from.fingerprint) && !sent:
			w.complete(w.admins.grantToTag(to))
			w.mustRun[w.sendJob(from, to, "tagged")], sent = true, true
		}
	}
	return sent
}
