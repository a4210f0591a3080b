package roster_test

import (
	"testing"

	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestTags(t *testing.T) {
	stories{
		"a removal beats an addition at the same time, whatever their ranks": func(w *world) {
			w.admit("laptop", "a*")
			w.admit("laptop", "x+old")
			w.tag("recovery", "x", "+gpu +web")
			w.tag("a", "x", "-gpu -old")
			w.want("laptop* a* x+web")
		},
		"a tag comes back only in the knowledge of every removal": func(w *world) {
			w.admit("laptop", "x+gpu")
			first, second := w.tag("laptop", "x", "-gpu -gpu"), w.tag("recovery", "x", "-gpu")
			w.tag("laptop", "x", "+gpu", first)
			w.tag("laptop", "x", "+gpu", second)
			w.want("laptop* x")
			w.tag("laptop", "x", "+gpu", first, second)
			w.want("laptop* x+gpu")
			w.tag("laptop", "x", "-gpu")
			w.want("laptop* x")
		},
		"a removal that is dropped takes nothing": func(w *world) {
			w.admit("laptop", "a*")
			w.admit("laptop", "x+gpu")
			w.tag("a", "x", "-gpu +root")
			w.revoke("laptop", "a")
			w.want("laptop* x+gpu -a")
		},
		"tags go with the key, not the name": func(w *world) {
			w.admit("laptop", "x+gpu")
			w.tag("laptop", "x", "+root")
			w.revoke("laptop", "x")
			w.settle("laptop", w.join("new", w.invite("laptop", "x")))
			w.want("laptop* x=new -x")
		},
	}.run(t)
}

func TestContestedNames(t *testing.T) {
	stories{
		"a name stays with the higher inviter's key": func(w *world) {
			w.admit("laptop", "a*")
			w.admit("laptop", "x")
			for _, name := range []string{"x", "a", "laptop"} {
				w.settle("a", w.join("thief-"+name, w.invite("a", name)))
			}
			w.want("laptop* a* x ~x=thief-x ~a=thief-a ~laptop=thief-laptop")
		},
		"between equals it is nobody's, until one is revoked": func(w *world) {
			w.admit("laptop", "a*")
			w.admit("laptop", "b*")
			w.admit("a", "x")
			w.settle("b", w.join("other", w.invite("b", "x")))
			w.want("laptop* a* b* ~x ~x=other")
			w.revoke("a", "other")
			w.want("laptop* a* b* x -other")
		},
		"names that differ only in case are one": func(w *world) {
			w.admit("laptop", "gpu")
			w.admit("laptop", "GPU")
			w.want("laptop* ~gpu ~GPU")
		},
	}.run(t)
}

func TestWhatARosterTakesFromAnEarlierOne(t *testing.T) {
	for name, c := range map[string]struct {
		change func(w *world, admitted []roster.Signed)
		takes  bool
	}{
		"a new member":     {func(w *world, _ []roster.Signed) { w.admit("laptop", "y") }, false},
		"a new tag":        {func(w *world, _ []roster.Signed) { w.tag("laptop", "x", "+a") }, false},
		"a removed tag":    {func(w *world, _ []roster.Signed) { w.tag("laptop", "x", "-web") }, true},
		"a revocation":     {func(w *world, _ []roster.Signed) { w.revoke("laptop", "stranger") }, true},
		"a contested name": {func(w *world, _ []roster.Signed) { w.admit("laptop", "X") }, true},
		"an undone join":   {func(w *world, x []roster.Signed) { w.cancel("recovery", x[0]) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			admitted := w.admit("laptop", "x+web+gpu")
			earlier := w.verdict().Roster
			c.change(w, admitted)
			testkit.Equal(t, w.verdict().TakesFrom(earlier), c.takes)
		})
	}
}
