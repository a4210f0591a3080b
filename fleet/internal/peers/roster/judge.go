package roster

import (
	"maps"
	"slices"
)

// Verdict is a [Roster], with what an admin needs to know to write the next entry.
type Verdict struct {
	Roster

	byID map[ID]*Signed
	// These lists are sorted by id, so that no result depends on the order of arrival.
	// Joins and closes are filed under their invite, and the others under a key.
	joins, closes                    map[ID][]*Signed
	bySigner, revocations, retagging map[string][]*Signed

	admins map[string]*admin
	// seats has each key that has founded or joined, and invites each invite that is in force.
	seats   map[string]seat
	invites map[ID]Invitation
	// everSeated has every seat that a key has or had. heldTo has the only join that counts for a key, if it is held to one.
	everSeated map[string][]seat
	heldTo     map[string]ID
	// counts has the entries that take part in the result, and all that those name.
	counts map[ID]bool
}

// Judge works out the roster of a fleet. Entries of any other, and those that lack what they name, are left out.
//
// Keys are judged from the top rank down. Which of an admin's entries count depends only on those above it,
// so nothing that a stolen key signs can reach whoever revokes it.
func Judge(fleet ID, entries []Signed) *Verdict {
	ready := Ready(fleet, entries)
	v := index(fleet, ready)
	found := v.byID[fleet]
	if found == nil {
		return v
	}
	v.judgeAdmins(found)
	if joins := v.joinsToHold(); len(joins) > 0 {
		counts := v.counts // Without these, another machine would not hold the same keys.
		v = index(fleet, ready)
		v.heldTo, v.counts = joins, counts
		v.judgeAdmins(found)
	}
	v.judgeOtherRevocations()
	v.nameMembers()
	v.findHeads()
	return v
}

// judgeAdmins seats the keys that have joined, and finds which entries of each admin are in force.
func (v *Verdict) judgeAdmins(found *Signed) {
	v.Recovery = found.Recovery
	v.count(found)
	recovery := &admin{key: found.Recovery, name: "the recovery key"}
	v.admins[recovery.key] = recovery
	queue := []*admin{recovery, v.makeAdmin(recovery, found)}
	for i := 0; i < len(queue); i++ {
		a := queue[i]
		v.judgeAdmin(a)
		for _, e := range v.bySigner[a.key] {
			if !a.keeps(e) {
				continue
			}
			v.count(e)
			if e.Act == Invite {
				queue = append(queue, v.judgeInvite(a, e)...)
			}
		}
	}
}

// Ready gives the fleet's entries that have all that they name, each once and after those.
func Ready(fleet ID, entries []Signed) []Signed {
	var ready []Signed
	placed := make(map[ID]bool, len(entries))
	type waiter struct {
		*Signed
		// next is how many of those that it names are known to be placed.
		next int
	}
	waiting := make(map[ID][]waiter)
	for i := range entries {
		if e := &entries[i]; e.Act == Found && e.ID != fleet || e.Act != Found && (e.Fleet != fleet || e.ID == fleet) {
			continue
		}
		for queue := []waiter{{Signed: &entries[i]}}; len(queue) > 0; queue = queue[1:] {
			w := queue[0]
			for w.next < len(w.After) && placed[w.After[w.next]] {
				w.next++
			}
			if w.next < len(w.After) {
				waiting[w.After[w.next]] = append(waiting[w.After[w.next]], w)
			} else if !placed[w.ID] {
				placed[w.ID], ready = true, append(ready, *w.Signed)
				queue = append(queue, waiting[w.ID]...)
			}
		}
	}
	return ready
}

func index(fleet ID, entries []Signed) *Verdict {
	v := &Verdict{
		Roster: Roster{Fleet: fleet, Members: map[string]Member{}, Revoked: map[string]Revocation{}, RevokedNames: map[string]string{}},
		byID:   map[ID]*Signed{}, bySigner: map[string][]*Signed{},
		joins: map[ID][]*Signed{}, closes: map[ID][]*Signed{}, revocations: map[string][]*Signed{}, retagging: map[string][]*Signed{},
		admins: map[string]*admin{}, seats: map[string]seat{}, everSeated: map[string][]seat{}, invites: map[ID]Invitation{}, counts: map[ID]bool{},
	}
	for i := range entries {
		v.byID[entries[i].ID] = &entries[i]
	}
	for _, id := range slices.Sorted(maps.Keys(v.byID)) {
		e := v.byID[id]
		switch e.Act {
		case Join:
			v.joins[e.Invite] = append(v.joins[e.Invite], e)
			continue // It stands or falls with its invite.
		case Found:
			continue
		case Close:
			v.closes[e.Invite] = append(v.closes[e.Invite], e)
		case Revoke:
			v.revocations[e.Key] = append(v.revocations[e.Key], e)
		case Tag:
			v.retagging[e.Key] = append(v.retagging[e.Key], e)
		}
		v.bySigner[e.By] = append(v.bySigner[e.By], e)
	}
	return v
}

// count marks an entry, with all that it names, directly or not.
func (v *Verdict) count(e *Signed) {
	for queue := []ID{e.ID}; len(queue) > 0; queue = queue[1:] {
		if id := queue[0]; !v.counts[id] {
			v.counts[id] = true
			queue = append(queue, v.byID[id].After...)
		}
	}
}

// findHeads leaves joins out, since a thousand of them may wait for an admin that sleeps.
func (v *Verdict) findHeads() {
	named := make(map[ID]bool)
	for id := range v.counts {
		if e := v.byID[id]; e.Act != Join {
			for _, earlier := range e.After {
				named[earlier] = true
			}
		}
	}
	for id := range v.counts {
		if !named[id] && v.byID[id].Act != Join {
			v.Heads = append(v.Heads, id)
		}
	}
	slices.Sort(v.Heads)
}

// Counts reports whether an entry takes part in the result, or is named by one that does.
// Without the others, the roster is the same.
func (v *Verdict) Counts(id ID) bool { return v.counts[id] }

// InForce reports whether an entry is the act of an admin, and is kept if that admin is revoked.
func (v *Verdict) InForce(id ID) bool {
	e := v.byID[id]
	return e != nil && e.Act != Found && e.Act != Join && v.author(e) != nil
}
