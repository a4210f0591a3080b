package membership

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
)

// List is the roster, as of this machine's last cycle.
type List struct {
	// Fleet is empty if this machine has no roster.
	Fleet   roster.ID    `json:"fleet"`
	Members []Member     `json:"members"`
	Revoked []Revocation `json:"revoked"`
	Invites []OpenInvite `json:"invites"`
	// Contested are the keys that are no members because another claims their name too.
	Contested []Member `json:"contested,omitempty"`
	Warnings  []string `json:"warnings"`
}

// Member is a key in the roster.
type Member struct {
	Machine     string   `json:"machine"`
	Fingerprint string   `json:"fingerprint"`
	Tags        []string `json:"tags"`
	Admin       bool     `json:"admin"`
	Provisional bool     `json:"provisional"`
}

func memberOf(m roster.Member) Member {
	return Member{m.Machine, m.Key, sortedList(m.Tags), m.Admin, m.Provisional}
}

// Revocation is a key that is out of the fleet.
type Revocation struct {
	Machine     string `json:"machine"`
	Fingerprint string `json:"fingerprint"`
	// By is Machine if it left.
	By string    `json:"by"`
	At time.Time `json:"at"`
	// NotYetKnownTo are the members that have not published that they know.
	NotYetKnownTo []string `json:"not_yet_known_to"`
	// RetireOn are the machines outside the roster, where only `fleet retire` takes its grants away.
	RetireOn []string `json:"retire_on,omitempty"`
}

// OpenInvite is one that is neither settled nor cancelled. The keys of doubtful joins are
// left out, so that a person fetches the fingerprint from the machine itself.
type OpenInvite struct {
	Machine   string             `json:"machine"`
	Tags      []string           `json:"tags"`
	Admin     bool               `json:"admin"`
	InvitedBy string             `json:"invited_by"`
	Expires   time.Time          `json:"expires"`
	State     roster.InviteState `json:"state"`
}

// List reads local files only.
func (m *Membership) List() (List, error) {
	known, err := m.peers.View()
	r := known.Roster
	list := List{Fleet: r.Fleet, Members: []Member{}, Revoked: revocations(known), Invites: []OpenInvite{}, Warnings: []string{}}
	for _, name := range slices.Sorted(maps.Keys(r.Members)) {
		list.Members = append(list.Members, memberOf(r.Members[name]))
	}
	for _, member := range r.Contested {
		list.Contested = append(list.Contested, memberOf(member))
	}
	for _, i := range r.Invites {
		if i.State == roster.Open && known.Now.After(i.Expires) {
			i.State = roster.Expired
		}
		list.Invites = append(list.Invites, OpenInvite{i.Machine, sortedList(i.Tags), i.Admin, i.InviterName, i.Expires, i.State})
	}
	slices.SortStableFunc(list.Invites, func(a, b OpenInvite) int { return cmp.Compare(a.Machine, b.Machine) })
	list.Warnings = append(list.Warnings, slices.Concat(known.RosterWarnings(), known.KeyWarnings())...)
	return list, err
}

// revocations compares each member's digest with those of the first so many revocations. A member whose digest is none of those counts as knowing none.
func revocations(known peers.View) []Revocation {
	all := known.Roster.Revocations()
	counts := make(map[string]int)
	for n := range len(all) + 1 {
		counts[roster.DigestOf(all[:n])] = n
	}
	members := slices.Sorted(maps.Keys(known.Roster.Members))
	list := []Revocation{}
	for n, r := range all {
		unaware := slices.DeleteFunc(slices.Clone(members), func(name string) bool {
			d := known.Peers[name].Descriptor
			return name == known.Self.Name || d != nil && d.Roster != nil && counts[d.Roster.Revocations] > n
		})
		list = append(list, Revocation{r.Machine, r.Key, r.By, r.At, sortedList(unaware), withoutRoster(known, r.Machine)})
	}
	return list
}
