package membership

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// CloseInvites is the step of a cycle that closes this machine's used and expired invites.
func (m *Membership) CloseInvites(c *local.Cycle) error {
	r, err := m.peers.Roster()
	if len(r.Invites) == 0 {
		return err
	}
	known, err := m.peers.View()
	if err != nil || !slices.ContainsFunc(r.Invites, func(i roster.Invitation) bool { return isDue(known, i) }) {
		return err
	}
	e, err := m.begin(c)
	if err != nil || e.book == nil {
		return err
	}
	if err := e.closeDue(); err != nil {
		return err
	}
	return m.save(e)
}

// isDue lets an invite wait while it has expired only by a clock that may be wrong.
func isDue(known peers.View, i roster.Invitation) bool {
	inTime := len(i.Joins) > 0 && !known.Now.After(i.Expires)
	return len(i.Closes) == 0 && (inTime || known.Passed.After(i.Expires)) && known.ClosesInvite(i)
}

// closeDue lets a join stand only if it is the only one, and is seen before the expiry. The date that it bears is its signer's word.
func (e *edit) closeDue() error {
	v := e.book.Verdict()
	due := slices.DeleteFunc(slices.Clone(v.Invites), func(i roster.Invitation) bool { return !isDue(e.known, i) })
	if len(due) == 0 {
		return nil
	}
	if err := e.checkRoom(); err != nil {
		e.Warn("No invite is closed: %s", e.known.Self.Explain(err))
		return nil
	}
	w := e.book.Writer(nil, time.Now())
	for _, i := range due {
		entry := i.Closing("")
		switch {
		case len(i.Joins) == 0:
			e.Say("the invite of %s has expired", i.Machine)
		case len(i.Joins) > 1 || e.known.Now.After(i.Expires):
		case v.IsRevoked(i.Joins[0].Key):
			entry = i.Cancelling()
		default:
			entry = i.Closing(i.Joins[0].ID)
			e.Say("%s has joined the fleet", i.Machine)
		}
		if _, err := e.writeClose(w, v, i, entry); err != nil {
			return err
		}
	}
	return nil
}

// writeClose signs with the first key here that may close the invite, and reports whether there is one.
func (e *edit) writeClose(w *roster.Writer, v *roster.Verdict, i roster.Invitation, entry roster.Entry) (written bool, err error) {
	key, err := e.known.Self.Key()
	if e.writer != nil {
		key = e.writer.Key
	}
	switch {
	case err != nil:
		return false, err
	case v.MayClose(key.Fingerprint(), i) && !v.IsRevoked(key.Fingerprint()):
	case i.Closer != "" && e.known.Self.Has(peers.CloserKey(i.Key)):
		key, err = signing.LoadOrCreate(e.known.Self.Path(peers.CloserKey(i.Key)))
	default:
		return false, nil
	}
	if err != nil {
		return false, err
	}
	closer := *w
	closer.Key = key
	_, err = closer.Write(entry)
	w.After = closer.After
	return true, err
}

// cancelInvites cancels those for a name. It leaves a note for one that is not this machine's to cancel, unless its join is revoked anyway.
func (e *edit) cancelInvites(name string, revoked ...string) (cancelled int, err error) {
	for _, i := range e.before.Invites {
		if i.Machine != name {
			continue
		}
		written, err := e.writeClose(e.writer, e.before, i, i.Cancelling())
		switch {
		case err != nil:
			return 0, err
		case written:
			cancelled++
		case i.State != roster.Provisional || !slices.Contains(revoked, i.Joins[0].Key):
			e.notes = append(e.notes, "The invite that "+i.InviterName+" made for "+name+" is still open. Only that admin, or one above it, can cancel it.")
		}
	}
	return cancelled, nil
}

// dropCloserKeys deletes those that have done their work, so that a later thief cannot close the invite another way.
func (e *edit) dropCloserKeys() (err error) {
	for _, i := range e.before.Invites {
		stillOpen := func(other roster.Invitation) bool { return other.ID == i.ID }
		if i.Closer != "" && !slices.ContainsFunc(e.book.Verdict().Invites, stillOpen) {
			file := e.known.Self.Path(peers.CloserKey(i.Key))
			err = errors.Join(err, statefile.Remove(file), statefile.Remove(file+".lock"))
		}
	}
	return err
}

// Settle lets the join of that key stand, if it is provisional or in doubt, and this machine may close its invite.
func (m *Membership) Settle(ctx context.Context, name, fingerprint string) error {
	r, rosterErr := m.peers.Roster()
	own, ownErr := m.peers.Announcement()
	member := r.Members[name]
	if err := fault.Join(rosterErr, ownErr); err != nil || own.FileSize == 0 || member.Key == fingerprint && !member.Provisional {
		return err // Only a machine that publishes a roster file closes invites.
	}
	done, err := m.change(ctx, func(e *edit) error {
		if err := e.checkRoster(); err != nil {
			return err
		}
		for _, i := range e.before.Invites {
			join, found := i.JoinOf(fingerprint)
			if !found || i.Machine != name || e.before.IsRevoked(fingerprint) {
				continue
			}
			written, err := e.writeClose(e.book.Writer(nil, time.Now()), e.before, i, i.Closing(join.ID))
			if written || err != nil {
				e.notes = append(e.notes, "The join of "+name+" is settled.")
				return err
			}
			e.notes = append(e.notes, "This does not settle the join of "+name+". Only "+i.InviterName+", or an admin above it, can.")
		}
		return errUnchanged
	})
	for _, note := range m.notesOf(done) {
		event.Tell(ctx, "notice", "%s", note)
	}
	return err
}
