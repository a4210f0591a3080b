package roster

import (
	"maps"
	"slices"
)

// admin is the recovery key, the founder, or a key whose join as an admin is settled.
type admin struct {
	key, name string
	// maker is the admin that invited it, and depth how many are above it.
	maker *admin
	depth int
	// kept has the entries that still count. It is nil unless the key is revoked.
	kept map[ID]bool
}

func (a *admin) keeps(e *Signed) bool { return a.kept == nil || a.kept[e.ID] }

// outranks reports whether a made other, directly or not.
func (a *admin) outranks(other *admin) bool {
	for above := other.maker; above != nil && above.depth >= a.depth; above = above.maker {
		if above == a {
			return true
		}
	}
	return false
}

// makeAdmin seats the signer of a founding entry or a join.
func (v *Verdict) makeAdmin(maker *admin, e *Signed) *admin {
	a := &admin{key: e.By, name: e.Machine, maker: maker, depth: maker.depth + 1}
	v.admins[a.key] = a
	v.seats[a.key] = seat{entry: e, invite: v.byID[e.Invite], inviter: maker}
	return a
}

// author gives the admin that signed an entry, or nil if the entry is not in force.
func (v *Verdict) author(e *Signed) *admin {
	if a := v.admins[e.By]; a != nil && a.keeps(e) {
		return a
	}
	return nil
}

// highest gives those of the entries whose rank is the highest. One that has no rank does not count.
func highest(entries []*Signed, depthOf func(*Signed) (int, bool)) (best []*Signed) {
	bestDepth := 0
	for _, e := range entries {
		switch depth, counts := depthOf(e); {
		case !counts:
		case best == nil || depth < bestDepth:
			best, bestDepth = []*Signed{e}, depth
		case depth == bestDepth:
			best = append(best, e)
		}
	}
	return best
}

// revocationsOf gives the highest revocations that other keys have the rank for.
func (v *Verdict) revocationsOf(key string) []*Signed {
	return highest(v.revocations[key], func(e *Signed) (int, bool) {
		by := v.author(e)
		if by == nil || !v.MayRevoke(by.key, key) {
			return 0, false
		}
		return by.depth, true
	})
}

// judgeAdmin finds whether an admin is revoked, and which of its entries count if so. All above it are judged already.
func (v *Verdict) judgeAdmin(a *admin) {
	narrow := func(by *Signed, kept map[ID]bool) {
		before := len(a.kept)
		if a.kept == nil {
			a.kept, before = kept, -1
			v.revoke(by)
		}
		maps.DeleteFunc(a.kept, func(id ID, _ bool) bool { return !kept[id] })
		if len(a.kept) != before {
			v.count(by)
		}
	}
	for _, e := range v.revocationsOf(a.key) {
		kept := make(map[ID]bool, len(e.Keep))
		for _, id := range e.Keep {
			kept[id] = true
		}
		narrow(e, kept)
	}
	if a.kept != nil || a.maker == nil {
		return
	}
	// An admin that leaves keeps all that it had done. What its key signs afterwards must not count.
	for _, e := range v.revocations[a.key] {
		if e.By == a.key {
			kept := make(map[ID]bool)
			v.addWithNamed(kept, e)
			narrow(e, kept)
		}
	}
}

// judgeOtherRevocations deals with the keys that are no admins, whether or not they have joined.
func (v *Verdict) judgeOtherRevocations() {
	for key, all := range v.revocations {
		if v.admins[key] != nil {
			continue
		}
		if best := v.revocationsOf(key); best != nil {
			v.revoke(best[0])
		} else if at := slices.IndexFunc(all, v.isLeave); at >= 0 {
			v.revoke(all[at])
			v.count(all[at])
		}
	}
}

// isLeave reports whether a key revokes itself, and names only its own join. So no stranger has a way to get an entry stored.
func (v *Verdict) isLeave(e *Signed) bool {
	if e.By != e.Key || len(e.After) != 1 {
		return false
	}
	join := v.byID[e.After[0]]
	return join.Act == Join && join.By == e.By && v.counts[join.ID]
}

func (v *Verdict) revoke(e *Signed) {
	r := Revocation{Machine: e.Machine, Key: e.Key, By: e.Machine, At: e.Created}
	if s, seated := v.seats[e.Key]; seated {
		r.Machine, r.By = s.entry.Machine, s.entry.Machine
	} else if e.By == e.Key {
		r.Machine = v.byID[e.After[0]].Machine // A key that leaves cannot choose the name.
		r.By = r.Machine
	}
	if e.By != e.Key {
		r.By = v.admins[e.By].name
	}
	v.Revoked[e.Key] = r
}

// IsAdmin reports whether a key is the recovery key or that of a settled admin, revoked or not.
func (v *Verdict) IsAdmin(key string) bool { return v.admins[key] != nil }

// MayRevoke reports whether one key has the rank to revoke another: any that is no admin, and the admins that it made.
func (v *Verdict) MayRevoke(by, key string) bool {
	a, other := v.admins[by], v.admins[key]
	return a != nil && (other == nil || a.outranks(other))
}

// MayTag is [Verdict.MayRevoke], and lets an admin tag itself. It could give those tags to a new key anyway.
func (v *Verdict) MayTag(by, key string) bool {
	return v.MayRevoke(by, key) || by == key && v.IsAdmin(by)
}

// MayClose reports whether a key is an invite's inviter, or outranks it.
func (v *Verdict) MayClose(by string, i Invitation) bool {
	return by == i.Inviter || v.MayRevoke(by, i.Inviter)
}
