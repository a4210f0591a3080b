package roster_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestWhoMayTagAndRevokeWhom(t *testing.T) {
	w := newWorld(t)
	w.admit("laptop", "a*")
	w.admit("laptop", "b*")
	w.admit("a", "a1*")
	w.admit("recovery", "spare*")
	w.admit("laptop", "plain")
	w.admit("b", "other")
	w.join("waiting", w.invite("laptop", "waiting*"))
	members := []string{"laptop", "a", "b", "a1", "spare", "plain", "other"}
	for by, reach := range map[string][]string{
		"recovery": members,
		"laptop":   {"a", "b", "a1", "plain", "other"},
		"a":        {"a1", "plain", "other"},
		"b":        {"plain", "other"},
		"a1":       {"plain", "other"},
		"spare":    {"plain", "other"},
		"plain":    nil, "waiting": nil, "stranger": nil,
	} {
		for _, name := range members {
			t.Run(by+" on "+name, func(t *testing.T) {
				w := *w
				w.t, w.entries = t, slices.Clone(w.entries)
				may := slices.Contains(reach, name)
				w.tag(by, name, "+x")
				testkit.Equal(t, len(w.verdict().Members[name].Tags) == 1, may || by == name && reach != nil)
				if by != name {
					w.revoke(by, name)
					testkit.Equal(t, w.verdict().IsRevoked(w.print(name)), may)
				}
			})
		}
	}
}

func TestRank(t *testing.T) {
	stories{
		"an admin and its maker revoke each other": func(w *world) {
			w.admit("laptop", "a*")
			back := w.revoke("a", "laptop")
			w.revoke("laptop", "a")
			w.want("laptop* -a")
			w.wantIgnored(back)
		},
		"two siblings revoke each other": func(w *world) {
			w.admit("laptop", "a*")
			w.admit("laptop", "b*")
			w.revoke("a", "b")
			w.revoke("b", "a")
			w.want("laptop* a* b*")
		},
		"a thief cannot strike back through an admin of its own": func(w *world) {
			w.admit("laptop", "a*")
			w.admit("a", "stolen*")
			made := w.admit("stolen", "helper*")
			w.revoke("helper", "a")
			w.revoke("a", "stolen", made...)
			w.want("laptop* a* helper* -stolen")
		},
		"the recovery key undoes what a stolen founder did": func(w *world) {
			before := slices.Concat(w.admit("laptop", "a*"), w.admit("laptop", "gpu1+gpu"))
			w.revoke("laptop", "a")
			w.revoke("laptop", "gpu1")
			w.admit("laptop", "thief*")
			w.want("laptop* thief* -a -gpu1")
			w.revoke("recovery", "laptop", before...)
			w.want("a* gpu1+gpu -laptop")
			testkit.Equal(w.t, w.verdict().Revoked[w.print("laptop")].By, "the recovery key")
		},
		"nothing revokes the recovery key, and it cannot join": func(w *world) {
			w.revoke("laptop", "recovery")
			w.revoke("recovery", "recovery")
			w.settle("laptop", w.join("recovery", w.invite("laptop", "below*")))
			w.admit("recovery", "a")
			w.want("laptop* a")
		},
		"a plain member's entries are not even stored": func(w *world) {
			w.admit("laptop", "plain")
			w.admit("laptop", "other+gpu")
			join := w.join("late", w.invite("laptop", "late"))
			w.wantIgnored(append(w.admit("plain", "friend*"),
				w.tag("plain", "plain", "+gpu"), w.tag("plain", "other", "-gpu"), w.revoke("plain", "other"), w.settle("plain", join), w.settle("late", join))...)
			w.want("laptop* plain other+gpu late?")
		},
		"a chain of admins ends": func(w *world) {
			w.unsigned = true
			w.admit("laptop", "a2*")
			for depth := 3; depth <= 66; depth++ {
				w.admit(fmt.Sprint("a", depth-1), fmt.Sprint("a", depth, "*"))
			}
			members := w.verdict().Members
			testkit.Equal(w.t, members["a64"].Admin, true)
			testkit.Equal(w.t, members["a65"].Admin, false)
			testkit.Equal(w.t, len(members), 65)
		},
	}.run(t)
}

func TestKeepLists(t *testing.T) {
	stories{
		"what a revoked admin writes as if before does not count": func(w *world) {
			w.admit("laptop", "a*")
			w.admit("laptop", "gpu1")
			kept := w.admit("a", "kept+gpu")
			w.revoke("laptop", "a", kept...)
			w.wantIgnored(append(w.admit("a", "thief*"),
				w.tag("a", "gpu1", "+gpu"), w.tag("a", "kept", "-gpu"), w.revoke("a", "gpu1"), w.cancel("a", kept[0], kept[2]), w.revoke("a", "a"))...)
			w.want("laptop* gpu1 kept+gpu -a")
		},
		"an admin that is dropped takes its own acts with it": func(w *world) {
			w.admit("laptop", "a*")
			w.admit("laptop", "gpu1")
			w.admit("a", "b*")
			w.admit("b", "c")
			w.revoke("b", "gpu1")
			w.want("laptop* a* b* c -gpu1")
			w.revoke("laptop", "a")
			w.want("laptop* gpu1 -a")
		},
		"the higher revoker's list counts, wider or narrower": func(w *world) {
			w.admit("laptop", "a*")
			w.admit("a", "b*")
			x, y := w.admit("b", "x"), w.admit("b", "y")
			w.revoke("a", "b", x...)
			w.want("laptop* a* x -b")
			w.revoke("laptop", "b", y...)
			w.want("laptop* a* y -b")
			w.revoke("recovery", "b", slices.Concat(x, y)...)
			w.want("laptop* a* x y -b")
		},
		"equals keep what both keep": func(w *world) {
			w.admit("laptop", "a*")
			x, y, z := w.admit("a", "x"), w.admit("a", "y"), w.admit("a", "z")
			w.revoke("laptop", "a", slices.Concat(x, y)...)
			w.revoke("laptop", "a", slices.Concat(y, z)...)
			w.want("laptop* y -a")
		},
		"a list cannot give another key's entry a force": func(w *world) {
			w.admit("laptop", "a*")
			w.revoke("laptop", "a", w.admit("stranger", "x")...)
			w.want("laptop* -a")
		},
		"open invites die with their inviter, until one above it settles them": func(w *world) {
			w.admit("laptop", "a*")
			invite := w.invite("a", "x")
			w.revoke("laptop", "a", invite)
			join := w.join("x", invite)
			w.settle("a", join)
			w.want("laptop* -a")
			w.wantState(invite, roster.Cancelled)
			w.settle("laptop", join)
			w.want("laptop* x -a")
		},
		"a key that never joined can be revoked, and stays out if it joins": func(w *world) {
			w.revoke("laptop", "x")
			w.admit("laptop", "x")
			w.want("laptop* -x")
			testkit.Equal(w.t, w.verdict().RevokedNames["x"], w.print("x"))
		},
	}.run(t)
}

func TestLeaving(t *testing.T) {
	stories{
		"a plain member leaves, under no name but its own": func(w *world) {
			join := w.admit("laptop", "x")[1]
			w.add("x", roster.Entry{Act: roster.Revoke, Machine: "laptop", Key: w.print("x"), After: ids(join)})
			w.want("laptop* -x")
			testkit.DeepEqual(w.t, w.verdict().RevokedNames, map[string]string{"x": w.print("x")})
		},
		"a leave brings nothing else into the roster": func(w *world) {
			join := w.admit("laptop", "x")[1]
			junk := w.invite("x", "junk")
			padded := w.add("x", roster.Entry{Act: roster.Revoke, Machine: "x", Key: w.print("x"), After: ids(join), Keep: slices.Repeat(ids(junk), 200)})
			w.wantIgnored(junk, padded, w.leave("x", join, junk), w.leave("x", junk), w.leave("stranger"), w.leave("stranger", join),
				w.leave("stranger", w.join("stranger", junk)))
			w.want("laptop* x")
		},
		"an admin that leaves undoes nothing, and can give nothing more": func(w *world) {
			w.admit("laptop", "x+old")
			w.admit("laptop", "a*")
			w.admit("laptop", "stolen")
			w.tag("laptop", "x", "+gpu -old")
			w.revoke("laptop", "stolen")
			open := w.invite("laptop", "late")
			log := roster.NewLog(w.fleet)
			log.Merge(w.entries)
			leave, err := log.Writer(w.key("laptop"), start).Sign(roster.Entry{Act: roster.Revoke, Machine: "laptop", Key: w.print("laptop")})
			testkit.Must(w.t, err)
			w.entries = append(w.entries, leave)
			w.want("a* x+gpu -stolen -laptop")

			w.settle("laptop", w.join("late", open))
			w.admit("laptop", "thief*")
			w.tag("laptop", "x", "+root -none")
			w.want("a* x+gpu -stolen -laptop")
			w.revoke("laptop", "laptop", w.entries...)
			w.want("a* x+gpu -stolen -laptop")
		},
		"a thief's leave lifts no revocation, and brings back no tag": func(w *world) {
			admitted := slices.Concat(w.admit("laptop", "x+root"), w.admit("laptop", "stolen"), w.admit("laptop", "a*"))
			w.tag("laptop", "x", "-root")
			w.revoke("laptop", "stolen")
			w.revoke("laptop", "a")
			w.admit("a", "thief")
			w.revoke("laptop", "laptop", admitted...)
			w.want("x -stolen -a -laptop")
		},
		"one above it has the last word on what an admin that left keeps": func(w *world) {
			w.admit("laptop", "a*")
			w.admit("laptop", "y")
			x := w.admit("a", "x")
			w.revoke("a", "a")
			w.revoke("a", "y")
			w.want("laptop* -y -a")
			w.revoke("laptop", "a", x...)
			w.want("laptop* x y -a")
		},
	}.run(t)
}

func TestJoiningAgainLiftsNoRevocation(t *testing.T) {
	siblings := func(w *world) {
		w.admit("laptop", "a*")
		w.admit("laptop", "b*")
	}
	stories{
		"a plain member is made an admin out of its revoker's reach": func(w *world) {
			siblings(w)
			w.admit("a", "low*")
			w.admit("laptop", "x")
			w.revoke("low", "x")
			w.admit("b", "x*")
			w.admit("x", "friend")
			w.want("laptop* a* b* low* -x")
		},
		"its inviter also takes back its first join": func(w *world) {
			siblings(w)
			first := w.admit("b", "x")
			w.revoke("a", "x")
			w.cancel("b", first[0], first[2])
			w.admit("b", "x*")
			w.want("laptop* a* b* -x")
		},
		"an admin gets a higher maker": func(w *world) {
			siblings(w)
			w.admit("a", "low*")
			w.admit("low", "x*")
			w.revoke("low", "x", w.admit("x", "kept")...)
			w.admit("b", "x*")
			w.admit("x", "friend")
			w.want("laptop* a* b* low* kept -x")
		},
		"an admin cannot undo its own acts by joining below itself": func(w *world) {
			siblings(w)
			w.admit("laptop", "stolen")
			w.revoke("a", "stolen")
			w.admit("a", "low*")
			w.admit("low", "a")
			w.revoke("low", "a")
			w.revoke("b", "a")
			w.want("laptop* a* b* low* -stolen")
		},
		"a key that is held to its first join holds nobody else": func(w *world) {
			siblings(w)
			for _, name := range []string{"x", "y"} {
				w.admit("laptop", name)
				w.admit("b", name+"*")
			}
			w.revoke("a", "x")
			w.revoke("x", "y")
			w.want("laptop* a* b* y* -x")
		},
		"a decoy's revocation hides the key, and then falls away": func(w *world) {
			siblings(w)
			w.admit("laptop", "x")
			w.revoke("a", "x")
			w.admit("b", "low*")
			w.admit("low", "lower*")
			w.admit("lower", "x*")
			w.admit("low", "decoy*")
			w.admit("b", "decoy*")
			w.revoke("low", "decoy", w.admit("decoy", "x*")...)
			w.revoke("decoy", "x")
			w.want("laptop* a* b* low* lower* -decoy -x")
		},
		"a join that never stood gives a sibling no reach": func(w *world) {
			siblings(w)
			invite := w.invite("laptop", "x")
			w.join("x", invite)
			w.cancel("laptop", invite)
			w.admit("laptop", "x*")
			w.revoke("a", "x")
			w.want("laptop* a* b* x*")
		},
	}.run(t)
}
