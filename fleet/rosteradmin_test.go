package fleet_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

// admin is someone who changes the roster at a machine. Each command must succeed.
type admin struct {
	t  *testing.T
	at *machine
}

func (m *machine) admin() admin { return admin{m.t, m} }

func (a admin) invite(name string, changes ...func(*fleet.InviteRequest)) (token string) {
	a.t.Helper()
	request := fleet.InviteRequest{Machines: []string{name}}
	for _, change := range changes {
		change(&request)
	}
	invited, err := a.at.Roster.Invite(a.t.Context(), request)
	testkit.Must(a.t, err)
	return invited.Invites[0].Token
}

// awaitExpiry waits until the invite for a name has expired, and runs no cycle.
func (a admin) awaitExpiry(name string) {
	a.t.Helper()
	testkit.Eventually(a.t, "the invite to expire", func() bool { return a.at.listing().inviteState(name) == roster.Expired })
}

// admit gives a new member whose join is settled, and which knows that.
func (a admin) admit(name string, changes ...func(*fleet.InviteRequest)) *machine {
	a.t.Helper()
	member := a.at.rig.unused(name).enter(a.invite(name, changes...))
	syncEach(a.at, member)
	return member
}

func (a admin) revokeWith(request fleet.RevokeRequest) fleet.Revoked {
	a.t.Helper()
	revoked, err := a.at.Roster.Revoke(a.t.Context(), request)
	testkit.Must(a.t, err)
	return revoked
}

func (a admin) revoke(name string) fleet.Revoked {
	a.t.Helper()
	return a.revokeWith(fleet.RevokeRequest{Machine: name})
}

// retag takes a change such as "+gpu" or "-gpu".
func (a admin) retag(selector, change string) fleet.Tagged {
	a.t.Helper()
	request := fleet.TagRequest{Machines: []string{selector}, Add: []string{change[1:]}}
	if change[0] == '-' {
		request.Add, request.Remove = nil, request.Add
	}
	tagged, err := a.at.Roster.Tag(a.t.Context(), request)
	testkit.Must(a.t, err)
	return tagged
}

// outgrowDescriptor writes more entries than a descriptor holds, so that the others need the roster file.
func (a admin) outgrowDescriptor() {
	a.t.Helper()
	var names []string
	for n := range 9 {
		names = append(names, fmt.Sprint("spare-", n))
	}
	_, err := a.at.Roster.Invite(a.t.Context(), fleet.InviteRequest{Machines: names})
	testkit.Must(a.t, err)
}

// listing is the roster as one machine listed it at one moment.
type listing struct {
	fleet.Roster
	t  *testing.T
	by string
}

func (m *machine) listing() listing {
	m.t.Helper()
	list, err := m.Roster.List()
	testkit.Must(m.t, err)
	return listing{list, m.t, m.name}
}

// hasMembers checks the members, each written as its name, then "+tag" for each tag, "!" for an admin and "?" if provisional.
func (l listing) hasMembers(want ...string) {
	l.t.Helper()
	var got []string
	for _, member := range l.Members {
		text := strings.Join(append([]string{member.Machine}, member.Tags...), "+")
		if member.Admin {
			text += "!"
		}
		if member.Provisional {
			text += "?"
		}
		got = append(got, text)
	}
	holds(l.t, "the members that "+l.by+" lists", got, want...)
}

func (l listing) hasRevoked(want ...string) {
	l.t.Helper()
	var got []string
	for _, revocation := range l.Revoked {
		got = append(got, revocation.Machine)
	}
	holds(l.t, "the revoked that "+l.by+" lists", got, want...)
}

// inviteState is empty for an invite that is not listed.
func (l listing) inviteState(name string) roster.InviteState {
	l.t.Helper()
	for _, invite := range l.Invites {
		if invite.Machine == name {
			return invite.State
		}
	}
	return ""
}
