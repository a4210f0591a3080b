package roster_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestWhichEntriesTakePart(t *testing.T) {
	stories{
		"an entry waits for those that it names, directly or not": func(w *world) {
			w.admit("laptop", "x")
			first := w.tag("laptop", "x", "+a")
			second := w.add("laptop", roster.Entry{Act: roster.Tag, Machine: "x", Key: w.print("x"), Tags: []string{"b"}, After: ids(first)})
			third := w.add("laptop", roster.Entry{Act: roster.Tag, Machine: "x", Key: w.print("x"), Tags: []string{"c"}, After: ids(second)})
			w.want("laptop* x+a+b+c")
			w.entries = slices.DeleteFunc(w.entries, func(e roster.Signed) bool { return e.ID == first.ID })
			w.want("laptop* x")
			w.wantIgnored(second, third)
		},
		"without the founding entry there is no roster": func(w *world) {
			w.admit("laptop", "x")
			w.entries = w.entries[1:]
			w.want("")
			testkit.Equal(w.t, w.verdict().IsLost(), true)
		},
		"a second founding entry starts another fleet, even with the same keys": func(w *world) {
			w.admit("laptop", "x")
			ours, before := w.fleet, len(w.entries)
			for _, founder := range []string{"laptop", "thief"} {
				w.fleet = w.add(founder, roster.Entry{Act: roster.Found, Machine: "laptop", Recovery: w.print("other")}).ID
				w.admit(founder, "y*")
				w.revoke(founder, "x")
			}
			w.want("laptop=thief* y* -x")
			w.fleet = ours
			w.revoke("other", "x")
			w.add("laptop", roster.Entry{Act: roster.Revoke, Machine: "x", Key: w.print("x"), After: ids(w.entries[before])})
			w.want("laptop* x")
			w.wantIgnored(w.entries[before:]...)
		},
		"a join for another fleet does not use the invite": func(w *world) {
			e := joining(w.invite("laptop", "x"))
			e.Fleet = e.Invite
			w.wantIgnored(w.add("x", e))
			w.want("laptop*")
		},
		"an entry gains no force by being named": func(w *world) {
			w.admit("laptop", "x")
			forged := w.tag("x", "x", "+root")
			w.add("laptop", roster.Entry{Act: "later", After: ids(forged)})
			w.want("laptop* x")
			testkit.Equal(w.t, w.verdict().Counts(forged.ID), true)
			testkit.Equal(w.t, w.verdict().InForce(forged.ID), false)
		},
		"an unknown act is passed on only from an admin": func(w *world) {
			w.admit("laptop", "x")
			later := w.add("laptop", roster.Entry{Act: "later", Machine: "x", Key: w.print("x"), Tags: []string{"root"}})
			w.wantIgnored(w.add("x", roster.Entry{Act: "later"}))
			w.want("laptop* x")
			testkit.Equal(w.t, slices.Contains(w.verdict().Heads, later.ID), true)
		},
	}.run(t)
}

// BenchmarkJudge has the shapes with which a stolen admin could try to stall every machine. Each takes about a full roster file.
func BenchmarkJudge(b *testing.B) {
	const size = 40_000
	repeat := func(n int, add func(n int) roster.Signed) (entries []roster.Signed) {
		for i := range n {
			entries = append(entries, add(i))
		}
		return entries
	}
	for name, build := range map[string]func(w *world){
		"members": func(w *world) {
			repeat(size/3, func(n int) roster.Signed { return w.admit("laptop", fmt.Sprint("m", n))[0] })
		},
		"chain": func(w *world) {
			w.admit("laptop", "a0*")
			repeat(size/6, func(n int) roster.Signed { return w.admit(fmt.Sprint("a", n), fmt.Sprint("a", n+1, "*"))[0] })
			repeat(size/2, func(int) roster.Signed { return w.revoke("laptop", "a62") })
		},
		"leaves": func(w *world) {
			last := w.entries[0]
			repeat(size, func(int) roster.Signed {
				last = w.leave("laptop", last)
				return last
			})
		},
		"closes": func(w *world) {
			invite := w.invite("laptop", "x")
			repeat(size/2, func(int) roster.Signed { return w.settle("laptop", w.join("x", invite)) })
		},
		"overrides": func(w *world) {
			var add, remove string
			for n := range 100 {
				add, remove = fmt.Sprint(add, " +t", n), fmt.Sprint(remove, " -t", n)
			}
			removals := repeat(4000, func(int) roster.Signed { return w.tag("laptop", "laptop", remove) })
			repeat(100, func(int) roster.Signed { return w.tag("laptop", "laptop", add, removals...) })
		},
		"rejoins": func(w *world) {
			w.admit("laptop", "a*")
			w.admit("laptop", "b*")
			w.admit("laptop", "x")
			repeat(size/6, func(int) roster.Signed { return w.admit("b", "x*")[0] })
			repeat(size/2, func(int) roster.Signed { return w.revoke("a", "x") })
		},
	} {
		b.Run(name, func(b *testing.B) {
			w := newWorld(b)
			w.unsigned = true
			build(w)
			for b.Loop() {
				w.verdict()
			}
		})
	}
}
