package roster

import "slices"

// maxDepth is that of the lowest admin, whose invites make only plain members. It bounds the cost of comparing ranks.
const maxDepth = 64

// admin is the recovery key, the founder, or a key whose join as an admin is settled.
type admin struct {
	key, name string
	// maker is the admin that invited it, and depth how many are above it.
	maker *admin
	depth int
	// kept has the entries that still count. It is nil unless the key is revoked.
	kept map[ID]bool
	// left is set if only the key itself has revoked it.
	left bool
}

func (a *admin) keepsWhole(e *Signed) bool { return a.kept == nil || a.kept[e.ID] }

// keeps also holds for what an admin that left has taken away, whatever its leave lists. A thief
// can write the leave, and must not bring back a key or a tag by leaving something out.
func (a *admin) keeps(e *Signed) bool {
	return a.keepsWhole(e) || a.left && (e.Act == Revoke && e.Key != a.key || e.Act == Tag && len(e.Remove) > 0)
}

func setOf(ids []ID) map[ID]bool {
	set := make(map[ID]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}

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
	v.seats[a.key] = seat{entry: e, invite: v.byID[e.Invite], inviter: maker, admin: true}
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
	revocations := v.revocationsOf(a.key)
	if revocations == nil && a.maker != nil {
		revocations = slices.DeleteFunc(slices.Clone(v.revocations[a.key]), func(e *Signed) bool { return e.By != a.key })
		a.left = len(revocations) > 0
	}
	for _, e := range revocations {
		kept := setOf(slices.DeleteFunc(slices.Clone(e.Keep), func(id ID) bool { return a.kept != nil && !a.kept[id] }))
		if a.kept == nil {
			v.revoke(e)
		}
		if a.kept == nil || len(kept) < len(a.kept) { // A leave that changes nothing is not stored.
			v.count(e)
		}
		a.kept = kept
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
	if e.By != e.Key || len(e.After) != 1 || e.size > maxPlainEntry {
		return false
	}
	join := v.byID[e.After[0]]
	return join.Act == Join && join.By == e.By && v.counts[join.ID]
}

func (v *Verdict) revoke(e *Signed) {
	r := Revocation{Machine: e.Machine, Key: e.Key, By: e.Machine, At: e.Created, Entry: e.ID}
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
