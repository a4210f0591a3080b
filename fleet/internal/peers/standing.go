package peers

import (
	"fmt"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/mailbox"
)

// pin gives the key that is believed for a name. The roster is laid over the stored pins and never
// changes them, so a join or a revocation that is undone leaves things as they were.
func (known View) pin(name string) pin {
	p, member := known.pins[name], known.Roster.Members[name]
	revoked := known.Roster.IsRevoked(p.Fingerprint)
	switch {
	case member.Key != "" && member.Key == p.Fingerprint:
		p.State = Confirmed
	case member.Key != "" && (p.State != Confirmed || revoked):
		p = pin{Fingerprint: member.Key, State: Confirmed}
	case revoked:
		p.State = Revoked
	case p.State != Confirmed && known.Roster.RevokedNames[name] != "":
		p = pin{Fingerprint: known.Roster.RevokedNames[name], State: Revoked}
	}
	return p
}

// member gives the roster's entry for a name, unless another key is confirmed for it here.
func (known View) member(name string) roster.Member {
	member := known.Roster.Members[name]
	if known.differsFromRoster(name) || name == known.Self.Name && member.Key != known.Own.Key {
		return roster.Member{}
	}
	return member
}

func (known View) differsFromRoster(name string) bool {
	member, found := known.Roster.Members[name]
	return found && member.Key != known.pin(name).Fingerprint
}

// IsMember reports whether the key that is believed for a name is a member's.
func (known View) IsMember(name string) bool { return known.member(name).Key != "" }

// IsRevoked reports whether a name's last key is revoked, and no other has taken its place.
func (known View) IsRevoked(name string) bool {
	return len(known.Roster.Revoked) > 0 && known.pin(name).State == Revoked
}

// IsInvited reports whether a name has an invite that is neither settled nor cancelled.
func (known View) IsInvited(name string) bool {
	return slices.ContainsFunc(known.Roster.Invites, func(i roster.Invitation) bool { return i.Machine == name })
}

// IsOutsider reports whether there is a roster, and a machine is none of these: a member, one whose key
// is confirmed here, or one in FLEET that has no key.
func (known View) IsOutsider(name string) bool {
	p := known.pin(name)
	return known.Roster.Exists() && p.State != Confirmed && (p.Fingerprint != "" || !slices.Contains(known.Self.Settings.Fleet, name))
}

// Standing is a machine's place in the roster.
type Standing string

// A machine that is not in the roster may still have a key that is confirmed here.
const (
	Admin       Standing = "admin"
	PlainMember Standing = "member"
	Provisional Standing = "provisional"
	NotMember   Standing = "not-member"
)

func (known View) standing(name string) Standing {
	switch member := known.member(name); {
	case !known.Roster.Exists():
		return ""
	case member.Key == "":
		return NotMember
	case member.Provisional:
		return Provisional
	case member.Admin:
		return Admin
	}
	return PlainMember
}

// OthersWithRoster names the machines that publish a roster, and have not left it.
func (known View) OthersWithRoster() []string {
	return slices.DeleteFunc(slices.Clone(known.Others), func(name string) bool {
		d := known.Peers[name].Descriptor
		return d == nil || d.Roster == nil || d.Roster.Out
	})
}

// HasRoster reports whether another machine publishes that it has this machine's roster, member or not.
func (known View) HasRoster(name string) bool {
	d := known.Peers[name].Descriptor
	return d != nil && d.Roster != nil && d.Roster.Fleet == known.Roster.Fleet
}

// maxLetterHeads bounds the entries that a letter names.
const maxLetterHeads = 16

// LetterHeads names the newest entries, for a letter.
func (p *Peers) LetterHeads() []roster.ID {
	s, _ := p.summary() // A cycle reports what is wrong with it.
	return s.Roster.Heads[:min(len(s.Roster.Heads), maxLetterHeads)]
}

// BehindWarning says so if a member's letter names an entry that this machine lacks.
func (known View) BehindWarning(from string, heads []roster.ID) string {
	if !known.lacksAny(heads) || !known.IsMember(from) {
		return ""
	}
	return fmt.Sprintf("%s knows of a change to the roster that has not arrived here, which may be a revocation. If `fleet sync` does not bring it, someone may be holding it back.", from)
}

// hasLostEntries reports whether the stored roster was damaged or put back, and cycles have not made up for that.
func (known View) hasLostEntries() bool {
	return known.Roster.IsLost() || known.lacksAny(known.Serial.RosterHeads)
}

// ClosesInvite reports whether it is this machine whose cycles close an invite.
func (known View) ClosesInvite(i roster.Invitation) bool {
	return i.Inviter == known.Own.Key || i.Closer != "" && known.Self.Has(CloserKey(i.Key))
}

// CloserKey is the file of the key that closes the invite with that one-time key.
func CloserKey(inviteKey string) string {
	return layout.CloserKey(mailbox.Digest([]byte(inviteKey))[:16])
}

// Doubts has a line for each suspended key, and for each doubtful join on the machines where a person may settle it.
func (known View) Doubts() []string {
	lines := known.suspensions()
	for _, i := range known.Roster.Invites {
		_, isOurs := i.JoinOf(known.Own.Key)
		if i.State != roster.Doubtful || known.IsMember(i.Machine) || !isOurs && !known.ClosesInvite(i) && !known.member(known.Self.Name).Admin {
			continue
		}
		why := fmt.Sprintf("%d keys have used its token", len(i.Joins))
		if len(i.Joins) == 1 {
			why = fmt.Sprintf("%s did not see it before the invite expired on %s", i.InviterName, i.Expires.Format(time.RFC3339))
		}
		lines = append(lines, fmt.Sprintf("The join of %[1]s is in doubt, since %[2]s. Run `fleet id` on %[1]s, and where it was invited `fleet trust add %[1]s --fingerprint F`. `fleet revoke %[1]s` turns it down.", i.Machine, why))
	}
	return lines
}

// RosterWarnings are the doubts, and what else is wrong with the roster or with this machine's place in it.
func (known View) RosterWarnings() []string {
	warnings, r, me := known.Doubts(), known.Roster, known.Self.Name
	for _, member := range r.Contested {
		warnings = append(warnings, fmt.Sprintf("The key %s is no member, since another also claims the name %s. An admin can run `fleet revoke FINGERPRINT` for the wrong one.", member.Key, member.Machine))
	}
	ours := slices.IndexFunc(r.Invites, func(i roster.Invitation) bool {
		_, found := i.JoinOf(known.Own.Key)
		return found
	})
	switch {
	case known.hasLostEntries():
		warnings = append(warnings, "This machine has lost entries of the roster, which may be revocations, so no grant counts. Run `fleet sync` on an admin, and then here. "+
			"If this stays though `fleet roster` shows the same on both, run `fleet trust confirm`.")
	case !r.Exists():
	case r.IsRevoked(known.Own.Key):
		warnings = append(warnings, fmt.Sprintf("This machine's key is revoked. To bring it back, run `fleet invite %s` on an admin.", me))
	case ours >= 0 && r.Invites[ours].State == roster.Provisional && known.Now.After(r.Invites[ours].Expires):
		warnings = append(warnings, fmt.Sprintf("This machine's invite has expired, and its join is not known to be settled. Run where it was invited: fleet trust add %s --fingerprint %s", me, known.Own.Key))
	case !known.IsMember(me) && ours < 0:
		warnings = append(warnings, fmt.Sprintf("This machine is no member of its fleet. Run `fleet invite %s` on an admin.", me))
	}
	return warnings
}
