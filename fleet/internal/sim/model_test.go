//go:build unix

package sim

import (
	"maps"
	"slices"

	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
)

// entries is a model of the roster, which shares only the entries' format with the product. It goes by which
// entry was written in the knowledge of which, and not by the lists of what each keeps or overrides.
// Where acts cross, it leaves the outcome open: an entry can be neither firm nor void.
type entries map[roster.ID]roster.Signed

// find gives those of one act that match, sorted by id.
func (s entries) find(act roster.Act, matches func(roster.Signed) bool) (found []roster.Signed) {
	for _, id := range slices.Sorted(maps.Keys(s)) {
		if e := s[id]; e.Act == act && matches(e) {
			found = append(found, e)
		}
	}
	return found
}

func (s entries) has(act roster.Act, matches func(roster.Signed) bool) bool {
	return len(s.find(act, matches)) > 0
}

func (s entries) founding() roster.Signed {
	for _, e := range s {
		if e.Act == roster.Found {
			return e
		}
	}
	return roster.Signed{}
}

func (s entries) revocationsOf(key string) []roster.Signed {
	return s.find(roster.Revoke, func(e roster.Signed) bool { return e.Key == key })
}

func (s entries) joinsOf(key string) []roster.Signed {
	return s.find(roster.Join, func(e roster.Signed) bool { return e.By == key })
}

func (s entries) closesOf(invite roster.ID) []roster.Signed {
	return s.find(roster.Close, func(e roster.Signed) bool { return e.Invite == invite })
}

// follows reports whether later names earlier, directly or not.
func (s entries) follows(later, earlier roster.Signed) bool {
	for named := slices.Clone(later.After); len(named) > 0; {
		if slices.Contains(named, earlier.ID) {
			return true
		}
		var next []roster.ID
		for _, id := range named {
			next = append(next, s[id].After...)
		}
		named = slices.Compact(slices.Sorted(slices.Values(next)))
	}
	return false
}

// isFirm reports whether an admin's entry must count: whoever revoked its signer knew of it, and its signer has the rank.
func (s entries) isFirm(e roster.Signed) bool {
	found := s.founding()
	switch {
	case found.ID == "" || e.ID == "":
		return false
	case e.By == found.Recovery || e.Act == roster.Close && e.By == s[e.Invite].Closer:
		return true
	case slices.ContainsFunc(s.revocationsOf(e.By), func(r roster.Signed) bool { return !s.follows(r, e) }):
		return false
	case (e.Act == roster.Tag || e.Act == roster.Revoke) && e.By != e.Key && !s.outranks(e.By, e.Key):
		return false
	}
	return e.By == found.By || slices.ContainsFunc(s.joinsOf(e.By), func(j roster.Signed) bool { return s[j.Invite].Admin && s.isSettled(j) })
}

// outranks leaves it open for an admin that was made through another.
func (s entries) outranks(by, key string) bool {
	return key != s.founding().By && !slices.ContainsFunc(s.joinsOf(key), func(j roster.Signed) bool { return s[j.Invite].Admin && s[j.Invite].By != by })
}

// isVoid reports whether an entry cannot count, because its signer was revoked by those who did not know of it.
func (s entries) isVoid(e roster.Signed) bool {
	return s.isRevoked(e.By) && !slices.ContainsFunc(s.revocationsOf(e.By), func(r roster.Signed) bool { return s.follows(r, e) })
}

// isSettled reports whether a join must stand.
func (s entries) isSettled(join roster.Signed) bool {
	closes := s.closesOf(join.Invite)
	disputed := slices.ContainsFunc(closes, func(c roster.Signed) bool { return c.Join != join.ID })
	byInviter := func(c roster.Signed) bool {
		return (c.By == s[c.Invite].By || c.By == s[c.Invite].Closer) && s.isFirm(c)
	}
	return !disputed && s.isFirm(s[join.Invite]) && slices.ContainsFunc(closes, byInviter)
}

// isRevoked reports whether a key must count as revoked.
func (s entries) isRevoked(key string) bool {
	return slices.ContainsFunc(s.revocationsOf(key), func(r roster.Signed) bool {
		if r.By == key {
			return key == s.founding().By || slices.ContainsFunc(s.joinsOf(key), s.isSettled)
		}
		return s.isFirm(r)
	})
}

// isMember reports whether a key must count as a settled member.
func (s entries) isMember(key string) bool {
	return len(s.revocationsOf(key)) == 0 && (key == s.founding().By || slices.ContainsFunc(s.joinsOf(key), s.isSettled))
}

// mayBeSettled reports whether a key is the founder's, or any close has let it join.
func (s entries) mayBeSettled(key string) bool {
	return key == s.founding().By || s.has(roster.Close, func(c roster.Signed) bool { return s[c.Join].By == key && !s.isVoid(c) })
}

// tagging gives the entries that give a key the tag, and those that take it away.
func (s entries) tagging(key string) (adds, removals []roster.Signed) {
	adds = s.find(roster.Tag, func(e roster.Signed) bool { return e.Key == key && len(e.Tags) > 0 })
	for _, j := range s.joinsOf(key) {
		if len(s[j.Invite].Tags) > 0 {
			adds = append(adds, s[j.Invite])
		}
	}
	return adds, s.find(roster.Tag, func(e roster.Signed) bool { return e.Key == key && len(e.Remove) > 0 })
}

// mayHaveTag reports whether a key was given the tag by someone who knew of every removal that must count.
func (s entries) mayHaveTag(key string) bool {
	adds, removals := s.tagging(key)
	return slices.ContainsFunc(adds, func(add roster.Signed) bool {
		return !s.isVoid(add) && !slices.ContainsFunc(removals, func(r roster.Signed) bool { return s.isFirm(r) && !s.follows(add, r) })
	})
}

// mustHaveTag leaves it open for a key that has joined twice.
func (s entries) mustHaveTag(key string) bool {
	adds, removals := s.tagging(key)
	return s.isMember(key) && len(s.joinsOf(key)) < 2 && slices.ContainsFunc(adds, func(add roster.Signed) bool {
		return s.isFirm(add) && !slices.ContainsFunc(removals, func(r roster.Signed) bool { return !s.follows(add, r) })
	})
}
