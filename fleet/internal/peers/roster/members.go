package roster

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/safeguard"
)

// seat is the founding entry or the join by which a key belongs to the fleet.
type seat struct {
	entry *Signed
	// invite is nil for the founder.
	invite  *Signed
	inviter *admin
	// admin is set if it makes an admin once it is settled.
	admin, provisional bool
}

func (v *Verdict) seatOf(join *Signed, inviter *admin) seat {
	invite := v.byID[join.Invite]
	return seat{entry: join, invite: invite, inviter: inviter, admin: invite.Admin && inviter.depth < maxDepth}
}

// seat gives a key one seat. Of several, it is its highest as an admin, or else its highest that is settled.
func (v *Verdict) seat(s seat) []*admin {
	key := s.entry.By
	v.everSeated[key] = append(v.everSeated[key], s)
	switch held, seated := v.seats[key]; {
	case v.admins[key] != nil || v.heldTo[key] != "" && v.heldTo[key] != s.entry.ID:
	case s.admin && !s.provisional:
		return []*admin{v.makeAdmin(s.inviter, s.entry)}
	case !seated || held.provisional && !s.provisional:
		v.seats[key] = s
	}
	return nil
}

// nameMembers gives each name to the key with the highest inviter, or to nobody if there are two.
func (v *Verdict) nameMembers() {
	claims := make(map[string][]seat)
	for _, key := range slices.Sorted(maps.Keys(v.seats)) {
		if s := v.seats[key]; !v.IsRevoked(key) {
			name := strings.ToLower(s.entry.Machine) // Some disks cannot tell the two cases apart.
			claims[name] = append(claims[name], s)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(claims)) {
		seats := claims[name]
		slices.SortStableFunc(seats, func(a, b seat) int { return cmp.Compare(a.inviter.depth, b.inviter.depth) })
		if len(seats) == 1 || seats[0].inviter.depth < seats[1].inviter.depth {
			v.Members[seats[0].entry.Machine], seats = v.member(seats[0]), seats[1:]
		}
		for _, s := range seats {
			v.Contested = append(v.Contested, v.member(s))
		}
	}
	for _, r := range v.Revocations() {
		v.RevokedNames[r.Machine] = r.Key
	}
}

func (v *Verdict) member(s seat) Member {
	return Member{
		Machine: s.entry.Machine, Key: s.entry.By, Tags: v.tagsOf(s), Admin: s.admin,
		Provisional: s.provisional, Published: s.entry.Published,
	}
}

// tagsOf gives the tags that were added in the knowledge of every removal. So of the two at once, the removal wins.
func (v *Verdict) tagsOf(s seat) []string {
	removals := v.Removals(s.entry.By)
	var tags []string
	add := func(e *Signed) {
		overrides := setOf(e.Overrides)
		for _, tag := range e.Tags {
			if !slices.ContainsFunc(removals[tag], func(id ID) bool { return !overrides[id] }) || safeguard.Removed(safeguard.TagRemoval) {
				tags = append(tags, tag)
			}
		}
	}
	if s.invite != nil {
		add(s.invite)
	}
	for _, e := range v.tagEntries(s.entry.By) {
		if v.admins[e.By].keepsWhole(e) {
			add(e)
		}
	}
	slices.Sort(tags)
	return slices.Compact(tags)
}

func (v *Verdict) tagEntries(key string) []*Signed {
	return slices.DeleteFunc(slices.Clone(v.retagging[key]), func(e *Signed) bool { return v.author(e) == nil || !v.MayTag(e.By, key) })
}

// Removals gives the entries that have removed each tag from a key.
func (v *Verdict) Removals(key string) map[string][]ID {
	removals := make(map[string][]ID)
	for _, e := range v.tagEntries(key) {
		for _, tag := range slices.Compact(slices.Sorted(slices.Values(e.Remove))) {
			removals[tag] = append(removals[tag], e.ID)
		}
	}
	return removals
}
