package roster_test

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
)

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

func shuffled[T any](r *rand.Rand, list []T) []T {
	list = slices.Clone(list)
	r.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	return list
}

var (
	machines = []string{"a", "b", "c", "d", "e", "f", "g", "A"}
	anyKey   = append([]string{"laptop", "recovery", "closer"}, machines...)
)

// randomWorld has entries by every key, with or without the rank for them. It shares the keys of base.
func randomWorld(base *world, r *rand.Rand) *world {
	w := *base
	w.entries, w.unsigned = slices.Clone(base.entries), true
	admins := []string{"laptop"}
	for range 10 + r.IntN(30) {
		by := pick(r, admins)
		if r.IntN(5) == 0 {
			by = pick(r, anyKey)
		}
		if r.IntN(3) > 0 {
			w.addAnything(r, by)
			continue
		}
		name, rank := pick(r, machines), pick(r, []string{"*", "*", "", "+gpu"})
		if r.IntN(8) == 0 { // It was a plain member before.
			w.admit(pick(r, admins), name)
			w.revoke(pick(r, admins), name)
		}
		w.admit(by, name+rank)
		if rank == "*" {
			admins = append(admins, name)
		}
	}
	if r.IntN(4) == 0 { // One is withheld.
		at := r.IntN(len(w.entries))
		w.entries = slices.Delete(w.entries, at, at+1)
	}
	return &w
}

func (w *world) addAnything(r *rand.Rand, by string) {
	// A recent entry is more likely to be in force.
	recent := func(act roster.Act) roster.Signed {
		for _, e := range slices.Backward(w.entries) {
			if e.Act == act && r.IntN(2) == 0 {
				return e
			}
		}
		return w.entries[0]
	}
	some := slices.DeleteFunc(slices.Clone(w.entries), func(roster.Signed) bool { return r.IntN(5) == 0 })
	switch invite, join := recent(roster.Invite), recent(roster.Join); r.IntN(14) {
	case 0, 1:
		e := w.invitation(pick(r, machines) + pick(r, []string{"*", ""}))
		e.Closer = w.print("closer")
		invite = w.add(by, e)
		for range r.IntN(3) * r.IntN(7) {
			w.join(pick(r, anyKey), invite)
		}
	case 2:
		w.join(pick(r, anyKey), invite)
	case 3:
		if join.Act == roster.Join {
			w.settle(pick(r, []string{by, "closer"}), join, recent(roster.Close))
		}
	case 4:
		w.cancel(by, invite, recent(roster.Close))
	case 5:
		w.expire(by, pick(r, []roster.Signed{invite, w.invite(by, "z")}))
	case 6, 7:
		w.tag(by, pick(r, machines), pick(r, []string{"+gpu", "-gpu", "+web -gpu"}), recent(roster.Tag))
	case 8, 9, 10:
		w.revoke(by, pick(r, pick(r, [][]string{anyKey, machines, machines})), some...)
	case 11:
		leaver := pick(r, anyKey)
		w.revoke(leaver, leaver, some...)
	case 12:
		w.leave(w.names[join.By], join)
	default:
		w.add(by, pick(r, []roster.Entry{
			{Act: roster.Found, Machine: "a", Recovery: w.print("closer")},
			{Act: roster.Revoke, Fleet: invite.ID, Machine: "a", Key: w.print("a")},
			{Act: "later", After: ids(pick(r, w.entries))},
		}))
	}
}

// noteCases counts what a set of entries has reached.
func noteCases(reached map[string]int, w *world, v *roster.Verdict) {
	ready := ids(roster.Ready(w.fleet, w.entries)...)
	cases := map[string]bool{"a contested name": len(v.Contested) > 0}
	note := func(name string, holds bool) { cases[name] = cases[name] || holds }
	for _, e := range w.entries {
		i, _ := v.Invitation(e.ID)
		for _, state := range []roster.InviteState{roster.Open, roster.Provisional, roster.Doubtful, roster.Settled, roster.Expired, roster.Cancelled} {
			note("an invite that is "+string(state), i.State == state)
		}
		note("a waiting entry", e.Fleet == w.fleet && !slices.Contains(ready, e.ID))
		note("rival closes", len(i.Closes) > 1)
		note("a revoked admin's kept entry", v.IsRevoked(e.By) && v.InForce(e.ID))
		note("a revoked admin's dropped entry", v.IsRevoked(e.By) && v.IsAdmin(e.By) && e.Act == roster.Invite && !v.InForce(e.ID))
		note("an entry that is only named", v.Counts(e.ID) && e.Act == roster.Invite && !v.InForce(e.ID))
		note("a removed tag", e.Act == roster.Tag && len(v.Removals(e.Key)) > 0)
		if e.Act == roster.Revoke {
			note("a revocation without the rank", v.InForce(e.ID) && !v.IsRevoked(e.Key))
			note("an admin's leave", e.By == e.Key && v.Counts(e.ID) && v.IsAdmin(e.By))
			note("a plain member's leave", e.By == e.Key && v.Counts(e.ID) && !v.IsAdmin(e.By) && v.IsRevoked(e.By))
			note("a key that is held to an earlier join", v.WasJudgedTwice())
		}
	}
	for name, holds := range cases {
		sets := reached[name]
		if holds {
			sets++
		}
		reached[name] = sets
	}
}

// merged offers the entries in random batches, each with those that were not stored before.
func merged(r *rand.Rand, w *world) *roster.Log {
	log := roster.NewLog(w.fleet)
	var offered []roster.Signed
	for batch := range slices.Chunk(shuffled(r, w.entries), 3+r.IntN(20)) {
		offered = slices.DeleteFunc(append(offered, batch...), func(e roster.Signed) bool { return log.Has(e.ID) })
		log.Merge(offered)
	}
	return log
}

func TestAnySetOfEntriesGivesOneRoster(t *testing.T) {
	base, reached := newWorld(t), map[string]int{}
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		w := randomWorld(base, r)
		v := w.verdict()
		noteCases(reached, w, v)
		for how, other := range map[string]*roster.Verdict{
			"in another order":      roster.Judge(w.fleet, shuffled(r, w.entries)),
			"each twice":            roster.Judge(w.fleet, shuffled(r, slices.Concat(w.entries, w.entries))),
			"only those that count": roster.Judge(w.fleet, shuffled(r, counting(v, w.entries))),
			"merged in batches":     merged(r, w).Verdict(),
		} {
			if !reflect.DeepEqual(other.Roster, v.Roster) {
				t.Fatalf("seed %d, %s:\n got %+v\nwant %+v", seed, how, other.Roster, v.Roster)
			}
		}
	}
	for name, sets := range reached {
		t.Logf("%d sets have %s", sets, name)
		if sets < 5 {
			t.Errorf("only %d sets have %s", sets, name)
		}
	}
}

// Joins and leaves aside, nothing counts that is signed by a key which is no admin, or which another has revoked.
func TestKeysWithoutRankChangeNothing(t *testing.T) {
	base, byRevoked := newWorld(t), 0
	for seed := range uint64(150) {
		r := rand.New(rand.NewPCG(seed, 1))
		w := randomWorld(base, r)
		before, honest := w.verdict(), len(w.entries)
		powerless := []string{"stranger"}
		for _, name := range append([]string{"laptop"}, machines...) {
			revocation, revoked := before.Revoked[w.print(name)]
			isOut := revoked && revocation.By != revocation.Machine
			if isOut || !before.IsAdmin(w.print(name)) {
				powerless = append(powerless, name)
			}
			if isOut && before.IsAdmin(w.print(name)) {
				byRevoked++
			}
		}
		for range 20 {
			w.addAnything(r, pick(r, powerless))
		}
		added := slices.DeleteFunc(w.entries[honest:], func(e roster.Signed) bool {
			return e.Act == roster.Join || e.By == e.Key || !slices.Contains(powerless, w.names[e.By])
		})
		after := roster.Judge(w.fleet, slices.Concat(w.entries[:honest], added))
		if got, want := w.describe(after.Roster), w.describe(before.Roster); !slices.Equal(got, want) {
			t.Fatalf("seed %d:\n got %v\nwant %v", seed, got, want)
		}
	}
	if byRevoked < 30 {
		t.Errorf("only %d revoked admins took part", byRevoked)
	}
}
