package roster

import "slices"

// maxJoins bounds how many of the joins on one invite are stored, since whoever has its token can make any number.
const maxJoins = 8

// judgeInvite seats the key that joined on an invite, and gives the admin that this makes, if any.
func (v *Verdict) judgeInvite(inviter *admin, e *Signed) []*admin {
	i := Invitation{
		ID: e.ID, Machine: e.Machine, Key: e.Key, Tags: e.Tags, Admin: e.Admin, Expires: e.Expires,
		Inviter: e.By, InviterName: inviter.name,
	}
	if e.By == v.Recovery { // An admin's closer would outlive that admin's revocation.
		i.Closer = e.Closer
	}
	joins := slices.DeleteFunc(slices.Clone(v.joins[e.ID]), func(j *Signed) bool { return !v.answers(j, i) })
	closed := v.closeOf(&i)
	v.noteClosedSeats(inviter, i)
	switch {
	case closed != nil && closed.Join != "":
		i.State, joins = Settled, []*Signed{v.byID[closed.Join]}
	case closed != nil && closed.Cancelled || inviter.kept != nil: // Its open invites die with a revoked admin.
		i.State, joins = Cancelled, nil
	}
	for _, j := range joins {
		if _, found := i.JoinOf(j.By); !found && len(i.Joins) < maxJoins {
			i.Joins = append(i.Joins, Joining{j.ID, j.By})
			v.count(j)
		}
	}
	switch {
	case i.State != "":
	case len(i.Joins) > 1 || len(i.Joins) == 1 && closed != nil:
		i.State = Doubtful
	case len(i.Joins) == 1:
		i.State = Provisional
	case closed != nil:
		i.State = Expired
	default:
		i.State = Open
	}
	v.invites[e.ID] = i
	if i.State == Open || i.State == Provisional || i.State == Doubtful {
		v.Invites = append(v.Invites, i)
	}
	if i.State != Settled && i.State != Provisional {
		return nil
	}
	s := v.seatOf(joins[0], inviter)
	s.provisional = i.State == Provisional
	return v.seat(s)
}

// answers reports whether an entry is a join on that invite, with its key and under its name.
func (v *Verdict) answers(j *Signed, i Invitation) bool {
	return j.Act == Join && j.Invite == i.ID && j.Key == i.Key && j.Machine == i.Machine && j.By != v.Recovery
}

// closingDepth gives the depth at which a close counts, if it does.
func (v *Verdict) closingDepth(c *Signed, i Invitation) (depth int, counts bool) {
	by := v.author(c)
	switch {
	case c.Join != "" && !v.answers(v.byID[c.Join], i):
		return 0, false
	case by != nil && v.MayClose(by.key, i):
		return by.depth, true
	}
	return 1, c.By == i.Closer
}

// closeOf gives the close that counts: of the highest rank's, the one with the lowest id that none of them overrides.
func (v *Verdict) closeOf(i *Invitation) *Signed {
	best := highest(v.closes[i.ID], func(c *Signed) (int, bool) { return v.closingDepth(c, *i) })
	overridden := make(map[ID]bool)
	for _, c := range best {
		v.count(c)
		i.Closes = append(i.Closes, c.ID)
		for _, id := range c.Overrides {
			overridden[id] = true
		}
	}
	for _, c := range best {
		if !overridden[c.ID] {
			return c
		}
	}
	return nil
}

// Invitation finds an invite that is in force, whatever has become of it.
func (v *Verdict) Invitation(id ID) (Invitation, bool) {
	i, found := v.invites[id]
	return i, found
}
