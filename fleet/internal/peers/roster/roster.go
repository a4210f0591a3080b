package roster

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/mailbox"
)

// Roster is what a set of entries comes to. The zero value is that of a machine which has none.
type Roster struct {
	Fleet ID `json:"fleet,omitempty"`
	// Recovery is the recovery key. It is empty while the founding entry is missing.
	Recovery string `json:"recovery,omitempty"`
	// Members is by name.
	Members map[string]Member `json:"members,omitempty"`
	// Contested are the keys that would be members, if another did not claim their name too.
	Contested []Member `json:"contested,omitempty"`
	// Revoked is by key. RevokedNames has the key that was revoked last under each name.
	Revoked      map[string]Revocation `json:"revoked,omitempty"`
	RevokedNames map[string]string     `json:"revoked_names,omitempty"`
	// Invites are those that are open, provisional or doubtful.
	Invites []Invitation `json:"invites,omitempty"`
	// Heads are the newest entries that count, joins aside.
	Heads []ID `json:"heads,omitempty"`
}

// Member is a key that belongs to the fleet.
type Member struct {
	Machine string `json:"machine"`
	Key     string `json:"key"`
	// Tags are sorted.
	Tags  []string `json:"tags,omitempty"`
	Admin bool     `json:"admin,omitempty"`
	// Provisional is set until its invite is closed. It holds no grant by tag, and its acts as an admin wait.
	Provisional bool `json:"provisional,omitempty"`
	// Published is the time below which no descriptor of it is believed.
	Published time.Time `json:"published,omitzero"`
}

// Revocation says that a key is out of the fleet.
type Revocation struct {
	Machine string `json:"machine"`
	Key     string `json:"key"`
	// By is the revoker's name, which is Machine if it left.
	By string    `json:"by"`
	At time.Time `json:"at"`
	// Entry is the one that counts.
	Entry ID `json:"entry"`
}

// Left reports whether the key revoked itself, and no other has since.
func (r Revocation) Left() bool { return r.Key != "" && r.By == r.Machine }

// InviteState is what has become of an invite.
type InviteState string

// The states of an invite. No clock takes part, so one is open until an entry closes it.
const (
	Open        InviteState = "open"
	Provisional InviteState = "provisional"
	// Doubtful means that two keys joined, or that the inviter first saw the join after the expiry.
	Doubtful  InviteState = "doubtful"
	Settled   InviteState = "settled"
	Expired   InviteState = "expired"
	Cancelled InviteState = "cancelled"
)

// Invitation is an invite, and what has become of it.
type Invitation struct {
	ID      ID          `json:"id"`
	Machine string      `json:"machine"`
	Key     string      `json:"key"`
	Tags    []string    `json:"tags,omitempty"`
	Admin   bool        `json:"admin,omitempty"`
	Expires time.Time   `json:"expires"`
	State   InviteState `json:"state"`
	// Inviter is a key, and InviterName that key's machine.
	Inviter     string `json:"inviter"`
	InviterName string `json:"inviter_name"`
	Closer      string `json:"closer,omitempty"`
	// Joins has one for each key that has joined, or only the one that stands.
	Joins []Joining `json:"joins,omitempty"`
	// Closes are those that a new one must override.
	Closes []ID `json:"closes,omitempty"`
}

// Joining is a key's join on an invite.
type Joining struct {
	ID  ID     `json:"id"`
	Key string `json:"key"`
}

// JoinOf finds a key's join.
func (i Invitation) JoinOf(key string) (Joining, bool) {
	at := slices.IndexFunc(i.Joins, func(j Joining) bool { return j.Key == key })
	if at < 0 {
		return Joining{}, false
	}
	return i.Joins[at], true
}

// Exists reports whether the machine has taken up a roster.
func (r Roster) Exists() bool { return r.Fleet != "" }

// IsLost reports whether the machine has taken up a roster, and lacks its entries.
func (r Roster) IsLost() bool { return r.Exists() && r.Recovery == "" }

// IsRevoked reports whether a key is.
func (r Roster) IsRevoked(key string) bool {
	_, revoked := r.Revoked[key]
	return revoked
}

// Revocations gives them oldest first.
func (r Roster) Revocations() []Revocation {
	return slices.SortedFunc(maps.Values(r.Revoked), func(a, b Revocation) int { return cmp.Or(a.At.Compare(b.At), cmp.Compare(a.Key, b.Key)) })
}

// DigestOf gives a digest of the revoked keys, whatever their order, or "" for none.
func DigestOf(revocations []Revocation) string {
	if len(revocations) == 0 {
		return ""
	}
	keys := make([]string, len(revocations))
	for i, revocation := range revocations {
		keys[i] = revocation.Key + "\n"
	}
	slices.Sort(keys)
	return mailbox.Digest([]byte(strings.Join(keys, "")))
}

// TakesFrom reports whether a key has lost something since earlier: it was revoked, or a tag no longer gives it grants.
func (r Roster) TakesFrom(earlier Roster) bool {
	for key := range r.Revoked {
		if !earlier.IsRevoked(key) {
			return true
		}
	}
	for name, was := range earlier.Members {
		now := r.Members[name]
		lost := func(tag string) bool {
			_, found := slices.BinarySearch(now.Tags, tag)
			return !found
		}
		if !was.Provisional && (now.Key != was.Key || now.Provisional || slices.ContainsFunc(was.Tags, lost)) {
			return true
		}
	}
	return false
}
