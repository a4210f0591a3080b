package membership

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
)

// Leave revokes this machine's own key. It fails unless that has reached the shared folder.
// An admin's key is then deleted: with no clock, a later holder could sign a leave that seems to be an earlier one.
func (m *Membership) Leave(ctx context.Context) (notes []string, err error) {
	leaves, wasAdmin := false, false
	done, err := m.change(ctx, func(e *edit) error {
		if !e.known.Roster.Exists() {
			e.notes = append(e.notes, "This machine has no roster, so no key was revoked. Run on each other machine: fleet retire "+m.self.Name)
			return errUnchanged
		}
		if err := e.checkRoster(); err != nil {
			return err
		}
		if r, revoked := e.before.Revoked[e.book.Key]; revoked && (!r.Left() || !m.self.Has(layout.Key)) {
			return errUnchanged
		}
		if e.unreached != nil {
			return m.self.Describe(e.unreached)
		}
		leaves, wasAdmin = true, e.before.IsAdmin(e.book.Key)
		return e.leave()
	})
	if err == nil && leaves && done.unpublished == nil {
		done.unpublished = m.publisher.CheckPublished(ctx)
	}
	if done.unpublished != nil {
		return nil, m.self.Describe(done.unpublished).Fix("The other machines may not know yet that this one has left. Run `fleet leave` again.")
	}
	if err != nil || !wasAdmin {
		return done.notes, err
	}
	return append(done.notes, "Its key was an admin's, and is deleted. Delete any backup of it too."), m.self.DeleteKey()
}

func (e *edit) leave() error {
	key, err := e.known.Self.Key()
	if err != nil || e.before.IsRevoked(key.Fingerprint()) {
		return err
	}
	if err := e.closeDue(); err != nil { // Its open invites end with it.
		return err
	}
	w := e.book.Writer(key, time.Now())
	if !e.before.IsAdmin(key.Fingerprint()) {
		for _, join := range e.book.Entries() {
			if join.Act == roster.Join && join.By == key.Fingerprint() {
				w.After = []roster.ID{join.ID}
			}
		}
	}
	if _, err := w.Write(roster.Entry{Act: roster.Revoke, Machine: e.known.Self.Name, Key: key.Fingerprint()}); err != nil {
		return err
	}
	members := slices.Collect(maps.Values(e.book.Verdict().Members))
	if len(members) > 0 && !slices.ContainsFunc(members, func(m roster.Member) bool { return m.Admin }) {
		e.notes = append(e.notes, "The fleet now has no admin. Only the recovery key can change its roster.")
	}
	if others := withoutRoster(e.known, ""); len(others) > 0 {
		e.notes = append(e.notes, retireNote(e.known.Self.Name, others))
	}
	return nil
}
