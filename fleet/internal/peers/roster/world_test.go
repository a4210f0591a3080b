package roster_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

var start = time.Date(2026, 8, 9, 14, 17, 3, 0, time.UTC)

// world is a fleet that "laptop" has founded, with the recovery key "recovery". Keys go by names.
type world struct {
	t       testing.TB
	fleet   roster.ID
	entries []roster.Signed
	keys    map[string]*signing.Key
	// prints has each name's fingerprint, and names the reverse.
	prints, names map[string]string
	// unsigned leaves out the signatures, at which Judge does not look, where a test needs many entries.
	unsigned bool
}

func newWorld(t testing.TB) *world {
	w := &world{t: t, keys: map[string]*signing.Key{}, prints: map[string]string{}, names: map[string]string{}}
	w.fleet = w.add("laptop", roster.Entry{Act: roster.Found, Machine: "laptop", Recovery: w.print("recovery")}).ID
	return w
}

func (w *world) key(name string) *signing.Key {
	if w.keys[name] == nil {
		w.keys[name] = signing.Seed(sha256.Sum256([]byte(name))).Key()
		w.prints[name] = w.keys[name].Fingerprint()
		w.names[w.prints[name]] = name
	}
	return w.keys[name]
}

func (w *world) print(name string) string {
	w.key(name)
	return w.prints[name]
}

// add gives each entry a time of its own. Unless the test says otherwise, it names nothing, as a forger's need not.
func (w *world) add(by string, e roster.Entry) roster.Signed {
	w.t.Helper()
	if e.Fleet == "" && e.Act != roster.Found {
		e.Fleet = w.fleet
	}
	e.By, e.Created = w.print(by), start.Add(time.Duration(len(w.entries))*time.Second)
	w.entries = append(w.entries, w.sign(by, e))
	return w.entries[len(w.entries)-1]
}

func (w *world) sign(by string, e roster.Entry) roster.Signed {
	w.t.Helper()
	if w.unsigned {
		message, err := json.Marshal(e)
		testkit.Must(w.t, err)
		return roster.Signed{Entry: e, ID: mailbox.Digest(message), Line: string(message)}
	}
	var inviteKey *signing.Key
	if e.Act == roster.Join {
		inviteKey = w.key(w.names[e.Key])
	}
	signed, err := roster.Sign(e, w.key(by), inviteKey)
	testkit.Must(w.t, err)
	return signed
}

// invitation takes a name as [world.describe] writes it, such as "gpu1*+gpu".
func (w *world) invitation(member string) roster.Entry {
	words := strings.Split(member, "+")
	name, admin := strings.CutSuffix(words[0], "*")
	token := w.print(fmt.Sprint("token", len(w.entries)%100))
	return roster.Entry{Act: roster.Invite, Machine: name, Key: token, Admin: admin, Tags: words[1:], Expires: start.AddDate(0, 0, 7)}
}

func (w *world) invite(by, member string) roster.Signed { return w.add(by, w.invitation(member)) }

func joining(invite roster.Signed) roster.Entry {
	return roster.Entry{Act: roster.Join, Machine: invite.Machine, Key: invite.Key, Invite: invite.ID, After: ids(invite)}
}

func (w *world) join(by string, invite roster.Signed) roster.Signed {
	return w.add(by, joining(invite))
}

func (w *world) settle(by string, join roster.Signed, overrides ...roster.Signed) roster.Signed {
	return w.add(by, roster.Entry{Act: roster.Close, Invite: join.Invite, Join: join.ID, After: []roster.ID{join.Invite, join.ID}, Overrides: ids(overrides...)})
}

func (w *world) expire(by string, invite roster.Signed) roster.Signed {
	return w.add(by, roster.Entry{Act: roster.Close, Invite: invite.ID, After: ids(invite)})
}

func (w *world) cancel(by string, invite roster.Signed, overrides ...roster.Signed) roster.Signed {
	return w.add(by, roster.Entry{Act: roster.Close, Invite: invite.ID, Cancelled: true, After: ids(invite), Overrides: ids(overrides...)})
}

// admit gives the invite, the join and the close by which the key of the same name becomes a member.
func (w *world) admit(by, member string) []roster.Signed {
	invite := w.invite(by, member)
	join := w.join(invite.Machine, invite)
	return []roster.Signed{invite, join, w.settle(by, join)}
}

// tag takes changes such as "+gpu -web".
func (w *world) tag(by, name, changes string, overrides ...roster.Signed) roster.Signed {
	e := roster.Entry{Act: roster.Tag, Machine: name, Key: w.print(name), Overrides: ids(overrides...)}
	for _, change := range strings.Fields(changes) {
		if change[0] == '+' {
			e.Tags = append(e.Tags, change[1:])
		} else {
			e.Remove = append(e.Remove, change[1:])
		}
	}
	return w.add(by, e)
}

func (w *world) revoke(by, name string, keep ...roster.Signed) roster.Signed {
	return w.add(by, roster.Entry{Act: roster.Revoke, Machine: name, Key: w.print(name), Keep: ids(keep...)})
}

// leave is that of a plain member.
func (w *world) leave(by string, named ...roster.Signed) roster.Signed {
	return w.add(by, roster.Entry{Act: roster.Revoke, Machine: by, Key: w.print(by), After: ids(named...)})
}

func ids(entries ...roster.Signed) (list []roster.ID) {
	for _, e := range entries {
		list = append(list, e.ID)
	}
	return list
}

func (w *world) verdict() *roster.Verdict { return roster.Judge(w.fleet, w.entries) }

// describe gives a word for each key. A member is its name, then "=key" if its key has another, "*" for an admin,
// "?" if it is provisional, and "+tag" for each tag. A contested one has "~" before that. A revoked key is "-key".
func (w *world) describe(r roster.Roster) (words []string) {
	word := func(m roster.Member) string {
		text := m.Machine
		if key := w.names[m.Key]; key != m.Machine {
			text += "=" + key
		}
		if m.Admin {
			text += "*"
		}
		if m.Provisional {
			text += "?"
		}
		return strings.Join(append([]string{text}, m.Tags...), "+")
	}
	for _, m := range r.Members {
		words = append(words, word(m))
	}
	for _, m := range r.Contested {
		words = append(words, "~"+word(m))
	}
	for key := range r.Revoked {
		words = append(words, "-"+w.names[key])
	}
	return slices.Sorted(slices.Values(words))
}

// want checks the roster, also with the entries backwards, and with only those that count.
func (w *world) want(words string) {
	w.t.Helper()
	v := w.verdict()
	testkit.DeepEqual(w.t, w.describe(v.Roster), slices.Sorted(strings.FieldsSeq(words)))
	others := slices.Clone(w.entries)
	slices.Reverse(others)
	testkit.DeepEqual(w.t, roster.Judge(w.fleet, others).Roster, v.Roster)
	testkit.DeepEqual(w.t, roster.Judge(w.fleet, counting(v, others)).Roster, v.Roster)
}

func counting(v *roster.Verdict, entries []roster.Signed) []roster.Signed {
	return slices.DeleteFunc(slices.Clone(entries), func(e roster.Signed) bool { return !v.Counts(e.ID) })
}

func (w *world) wantState(invite roster.Signed, state roster.InviteState) {
	w.t.Helper()
	i, _ := w.verdict().Invitation(invite.ID)
	testkit.Equal(w.t, i.State, state)
}

// wantIgnored checks that no machine would store the entries.
func (w *world) wantIgnored(entries ...roster.Signed) {
	w.t.Helper()
	for _, e := range counting(w.verdict(), entries) {
		w.t.Errorf("the %s entry by %s counts", e.Act, w.names[e.By])
	}
}

// stories each start from a fleet that has only its founder.
type stories map[string]func(w *world)

func (s stories) run(t *testing.T) {
	for name, story := range s {
		t.Run(name, func(t *testing.T) { story(newWorld(t)) })
	}
}
