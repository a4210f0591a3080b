package peers

import (
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/mailbox"
)

// A descriptor has up to this many entries, if they fit in that many bytes.
const (
	maxInline      = 8
	maxInlineBytes = 16 << 10
)

// Announcement is what this machine publishes of the roster.
type Announcement struct {
	Key    string              `json:"key"`
	Roster *descriptors.Roster `json:"roster"`
	// FileSize is that of its roster file, if it has one.
	FileSize int `json:"file_size,omitempty"`
	// NotBefore is the time below which the others believe no descriptor of this machine.
	NotBefore time.Time `json:"not_before,omitzero"`
}

// Announcement reads what this machine is to publish.
func (p *Peers) Announcement() (Announcement, error) {
	s, err := p.summary()
	return s.Own, err
}

func (b *Book) announcement() Announcement {
	v := b.Verdict()
	revocations := v.Revocations()
	a := Announcement{Key: b.Key, Roster: &descriptors.Roster{Fleet: v.Fleet, Revocations: roster.DigestOf(revocations), Out: v.IsRevoked(b.Key)}}
	var own, rivals []string
	for _, e := range b.Entries() {
		switch {
		case e.By == b.Key && (e.Act == roster.Found || e.Act == roster.Join):
			own, a.NotBefore = []string{e.Line}, e.Published
		case e.By == b.Key && e.Act == roster.Revoke && e.Key == b.Key:
			own = append(own, e.Line)
		case e.Act == roster.Join && isRival(v, e):
			rivals = append(rivals, e.Line)
		}
		if e.Act == roster.Revoke && v.Revoked[e.Key].Entry == e.ID {
			a.Roster.LastRevocations = append(a.Roster.LastRevocations, e.ID)
		}
	}
	a.Roster.LastRevocations = a.Roster.LastRevocations[max(len(a.Roster.LastRevocations)-maxInline, 0):]
	a.Roster.Entries = latest(slices.Concat(rivals, own))
	if v.IsAdmin(b.Key) || b.Relays || len(b.orphans) > 0 {
		file := b.File()
		a.Roster.Entries = latest(b.Counting())
		a.Roster.Heads, a.Roster.SHA256, a.FileSize = v.Heads, mailbox.Digest(file), len(file)
	}
	return a
}

// isRival reports whether a join is one of several on an invite that is still open. The later
// one overwrites the earlier in the shared folder, so the inviter may learn of that only from others.
func isRival(v *roster.Verdict, join roster.Signed) bool {
	i, _ := v.Invitation(join.Invite)
	return i.State == roster.Doubtful && len(i.Closes) == 0
}

// latest gives the last lines, as many as fit in a descriptor.
func latest(lines []string) []string {
	first, size := len(lines), 0
	for ; first > 0 && len(lines)-first < maxInline; first-- {
		size += len(lines[first-1])
		if size > maxInlineBytes {
			break
		}
	}
	return lines[first:]
}

// noteOrphans finds the entries that a member no longer publishes, as after a restore, and that no admin does.
// This machine may have the only copy. It reports whether they have changed.
func (b *Book) noteOrphans(looks []look) bool {
	v, orphans := b.Verdict(), slices.Clone(b.orphans)
	var adminHeads []roster.ID
	for _, l := range looks {
		member, heads := v.Members[l.name], l.Offers.heads()
		if member.Admin {
			adminHeads = append(adminHeads, heads...)
		}
		if len(l.earlierHeads) > 0 && l.fetched.Signer == member.Key && !slices.ContainsFunc(heads, func(id roster.ID) bool { return !b.Has(id) }) {
			orphans = append(orphans, b.notAmong(l.earlierHeads, heads)...)
		}
	}
	if len(orphans) == 0 || v.IsAdmin(b.Key) {
		return false
	}
	earlier := b.orphans
	b.orphans = sortedSet(b.notAmong(orphans, adminHeads))
	return !slices.Equal(earlier, b.orphans)
}

// notAmong gives those of the entries that count, and that the heads do not name, directly or not.
func (b *Book) notAmong(ids, heads []roster.ID) []roster.ID {
	named := make(map[roster.ID]bool)
	for _, id := range heads {
		named[id] = true
	}
	for _, e := range slices.Backward(b.Entries()) {
		for _, id := range e.After {
			named[id] = named[id] || named[e.ID]
		}
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id roster.ID) bool { return named[id] || !b.Verdict().Counts(id) })
}
