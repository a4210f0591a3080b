package roster_test

import (
	"fmt"
	"testing"

	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestJoins(t *testing.T) {
	stories{
		"a join is provisional until it is closed, and its acts as an admin wait": func(w *world) {
			invite := w.invite("laptop", "a*+gpu")
			w.wantState(invite, roster.Open)
			join := w.join("a", invite)
			w.wantIgnored(w.admit("a", "x")...)
			w.want("laptop* a*?+gpu")
			w.wantState(invite, roster.Provisional)
			w.settle("laptop", join)
			w.want("laptop* a*+gpu x")
			w.wantState(invite, roster.Settled)
			testkit.Equal(w.t, len(w.verdict().Invites), 0)
		},
		"two keys on one invite are both outsiders, until one is named": func(w *world) {
			invite := w.invite("laptop", "x")
			join := w.join("x", invite)
			w.join("thief", invite)
			w.want("laptop*")
			w.wantState(invite, roster.Doubtful)
			w.settle("laptop", join)
			w.want("laptop* x")
		},
		"one key that joins twice raises no doubt": func(w *world) {
			invite := w.invite("laptop", "x")
			w.join("x", invite)
			w.join("x", invite)
			w.want("laptop* x?")
		},
		"a join after the expiry is in doubt, whatever its date": func(w *world) {
			invite := w.invite("laptop", "x")
			join := w.join("x", invite)
			expiry := w.expire("laptop", invite)
			w.want("laptop*")
			w.wantState(invite, roster.Doubtful)
			w.settle("laptop", join, expiry)
			w.want("laptop* x")
		},
		"an invite expires only by a close": func(w *world) {
			invite := w.invite("laptop", "x")
			w.expire("laptop", invite)
			w.wantState(invite, roster.Expired)
		},
		"a settled or cancelled invite takes no more joins": func(w *world) {
			cancelled := w.invite("laptop", "y")
			w.cancel("laptop", cancelled)
			w.wantIgnored(w.join("thief", w.admit("laptop", "x")[0]), w.join("thief", cancelled))
			w.want("laptop* x")
		},
		"a join needs its invite's name and key": func(w *world) {
			invite := w.invite("laptop", "x")
			renamed, rekeyed := joining(invite), joining(invite)
			renamed.Machine, rekeyed.Key = "other", w.print("guess")
			w.settle("laptop", w.add("thief", renamed))
			w.settle("laptop", w.add("thief", rekeyed))
			w.want("laptop*")
			w.wantState(invite, roster.Open)
		},
		"a join gives itself no tag and no rank": func(w *world) {
			greedy := joining(w.invite("laptop", "x"))
			greedy.Admin, greedy.Tags = true, []string{"root"}
			w.settle("laptop", w.add("x", greedy))
			w.want("laptop* x")
		},
		"a token's holder gets only a few joins stored": func(w *world) {
			invite := w.invite("laptop", "x")
			for n := range 20 {
				w.join(fmt.Sprint("thief", n), invite)
			}
			w.want("laptop*")
			testkit.Equal(w.t, len(counting(w.verdict(), w.entries)), 2+8)
		},
		"a key has one seat": func(w *world) {
			w.admit("laptop", "x")
			join := w.join("x", w.invite("laptop", "y*+root"))
			w.want("laptop* x")
			w.settle("laptop", join)
			w.want("laptop* y=x*+root")
		},
	}.run(t)
}

func TestClosing(t *testing.T) {
	stories{
		"only the inviter and those above it close": func(w *world) {
			w.admit("laptop", "a*")
			w.admit("laptop", "sibling*")
			w.admit("a", "below*")
			join := w.join("x", w.invite("a", "x"))
			for _, by := range []string{"sibling", "below", "x", w.names[join.Key]} {
				w.settle(by, join)
			}
			w.want("laptop* a* sibling* below* x?")
			w.settle("laptop", join)
			w.want("laptop* a* sibling* below* x")
		},
		"the highest rank's close counts, and a lower one cannot override it": func(w *world) {
			w.admit("laptop", "a*")
			invite := w.invite("a", "x")
			join, thief := w.join("x", invite), w.join("thief", invite)
			w.settle("a", thief, w.settle("laptop", join))
			w.want("laptop* a* x")
			w.cancel("recovery", invite)
			w.want("laptop* a*")
		},
		"of equals the lowest id counts, unless it is overridden": func(w *world) {
			invite := w.invite("laptop", "x")
			closes := map[string]roster.Signed{}
			for _, key := range []string{"one", "two"} {
				closes[key] = w.settle("laptop", w.join(key, invite))
			}
			first, second := "one", "two"
			if closes[second].ID < closes[first].ID {
				first, second = second, first
			}
			w.want("laptop* x=" + first)
			for range 8 { // Some of these have a higher id than the close that they override.
				before := w.entries
				w.settle("laptop", w.join(second, invite), closes[first])
				w.want("laptop* x=" + second)
				w.entries = before
				w.invite("stranger", "junk") // This gives the next close another time, and so another id.
			}
		},
		"a close cannot seat the join of another invite": func(w *world) {
			first, second := w.invitation("x"), w.invitation("x+root")
			join, invite := w.join("x", w.add("laptop", first)), w.add("laptop", second)
			for _, named := range []roster.Signed{join, invite} {
				w.add("laptop", roster.Entry{Act: roster.Close, Invite: invite.ID, Join: named.ID, After: ids(invite, named)})
			}
			w.want("laptop* x?")
		},
		"the closer closes for the recovery key, and below it": func(w *world) {
			e := w.invitation("x*")
			e.Closer = w.print("closer")
			invite := w.add("recovery", e)
			join := w.join("x", invite)
			w.settle("laptop", join)
			w.want("laptop* x*?")
			w.settle("closer", join)
			w.wantIgnored(w.revoke("closer", "x"), w.settle("closer", w.join("y", w.invite("recovery", "y"))))
			w.want("laptop* x* y?")
			w.settle("closer", join, w.cancel("recovery", invite))
			w.want("laptop* y?")
		},
		"an admin cannot outlive its revocation by naming a closer": func(w *world) {
			w.admit("laptop", "a*")
			e := w.invitation("thief*")
			e.Closer = w.print("closer")
			invite := w.add("a", e)
			w.revoke("laptop", "a", invite)
			w.settle("closer", w.join("thief", invite))
			w.want("laptop* -a")
		},
	}.run(t)
}
