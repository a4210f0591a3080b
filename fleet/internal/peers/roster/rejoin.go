package roster

import "slices"

// A key that joins again as an admin could get out of the reach of whoever has revoked it. That revocation
// must hold, or one stolen admin could bring back any stolen key, with the grants that others gave it.

// noteClosedSeats records the joins that an admin has let stand, even if a later close takes that back.
func (v *Verdict) noteClosedSeats(inviter *admin, i Invitation) {
	for _, c := range v.closes[i.ID] {
		if _, counts := v.closingDepth(c, i); counts && c.Join != "" && v.author(c) != nil {
			join := v.byID[c.Join]
			v.everSeated[join.By] = append(v.everSeated[join.By], v.seatOf(join, inviter))
		}
	}
}

// joinsToHold gives the join to which each key is held while the admins are judged again. It is nil unless a key has got out of reach.
//
// Only the revocations of admins that joined once, as did all above them, decide that. Those admins are held to their
// joins too, so they come out the same the second time, and a third could find nothing new.
func (v *Verdict) joinsToHold() map[string]ID {
	rejoined := make(map[string]bool)
	for key, seats := range v.everSeated {
		isOther := func(s seat) bool { return s.entry != seats[0].entry }
		if v.seats[key].entry != v.byID[v.Fleet] && slices.ContainsFunc(seats, isOther) {
			rejoined[key] = true
		}
	}
	if len(rejoined) == 0 {
		return nil
	}
	joins, escaped := make(map[string]ID), false
	for key, seats := range v.everSeated {
		revokers := make(map[*admin]bool)
		for _, e := range v.revocations[key] {
			if by := v.author(e); by != nil && !by.isOrIsBelow(rejoined) {
				revokers[by] = true
			}
		}
		a := v.admins[key]
		if a != nil && (!a.isOrIsBelow(rejoined) || v.seats[key].isInReachOf(revokers)) {
			joins[key] = v.seats[key].entry.ID
			continue
		}
		// A join below itself must not let an admin undo its own acts.
		itself := map[string]bool{key: true}
		at := slices.IndexFunc(seats, func(s seat) bool { return s.isInReachOf(revokers) && !s.inviter.isOrIsBelow(itself) })
		if at >= 0 {
			joins[key], escaped = seats[at].entry.ID, escaped || a != nil
		}
	}
	if !escaped {
		return nil
	}
	return joins
}

// isInReachOf reports whether any of the admins has the rank to revoke a key with that seat.
func (s seat) isInReachOf(admins map[*admin]bool) bool {
	for above := s.inviter; above != nil && len(admins) > 0; above = above.maker {
		if !s.admin || admins[above] {
			return true
		}
	}
	return false
}

func (a *admin) isOrIsBelow(keys map[string]bool) bool {
	return a != nil && (keys[a.key] || a.maker.isOrIsBelow(keys))
}
