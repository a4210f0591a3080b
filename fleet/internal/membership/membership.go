// Package membership is what people do to the roster: invite, join, tag, revoke and leave. It also closes
// this machine's invites. Package roster has the rules, and package peers stores and applies the result.
package membership

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/fleet/internal/publish"
	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

// Membership is this machine's part in its fleet's roster.
type Membership struct {
	self      *local.Machine
	peers     *peers.Peers
	marks     *serial.Marks
	publisher *publish.Publisher
	// changed is called when this machine has changed the roster.
	changed func() error
}

// Open touches no file.
func Open(self *local.Machine, known *peers.Peers, marks *serial.Marks, publisher *publish.Publisher, changed func() error) *Membership {
	return &Membership{self, known, marks, publisher, changed}
}

// edit is one change to the roster, made under the mail lock.
type edit struct {
	*local.Cycle
	known peers.View
	// book is nil if this machine has no roster, and before is what it came to when the edit began.
	book   *peers.Book
	before *roster.Verdict
	// unreached is why the book may be out of date.
	unreached error

	// writer is set by [edit.signAs]. Its acts wait if it is an admin whose join is still provisional.
	writer *roster.Writer
	waits  bool
	notes  []string
}

// errUnchanged ends an edit that has nothing to store.
var errUnchanged = errors.New("the roster is unchanged")

// outcome is what became of an edit that was stored.
type outcome struct {
	// unpublished is why the change has not reached the shared folder yet.
	unpublished error
	notes       []string
}

// change fetches the newest entries, lets act add to them, and publishes the result. It fetches no mail
// and starts no job, so that nothing runs for a key which is about to be revoked.
func (m *Membership) change(ctx context.Context, act func(*edit) error) (outcome, error) {
	c, unlock, err := m.self.BeginCycle(ctx, &local.Journal{})
	if err != nil {
		return outcome{}, err
	}
	defer unlock()
	publish, unreached := m.fetch(ctx, c)
	e, err := m.begin(c)
	if err == nil {
		e.unreached = unreached
		err = act(e)
	}
	if errors.Is(err, errUnchanged) {
		return outcome{notes: e.notes}, nil
	}
	if err == nil && unreached == nil {
		err = e.closeDue()
	}
	if err == nil {
		err = m.save(e)
	}
	if err != nil {
		return outcome{}, err
	}
	if e.waits {
		e.notes = append(e.notes, "This machine's join is provisional, so the change waits until its inviter, and then this machine, have run a cycle.")
	}
	unpublished, unfinished := unreached, m.changed()
	if publish != nil && c.RosterRead {
		unpublished, unfinished = publish(ctx), fault.Join(unfinished, m.marks.PublishChangesNow(ctx))
	}
	if unpublished == nil && unfinished != nil {
		e.notes = append(e.notes, m.self.LeftToCycle("The change is published", "", unfinished))
	}
	return outcome{unpublished, e.notes}, nil
}

// fetch gives no way to publish if it did not find this machine's folder.
func (m *Membership) fetch(ctx context.Context, c *local.Cycle) (publish func(context.Context) error, err error) {
	r, err := m.peers.Roster()
	if err == nil && !r.Exists() {
		err = m.peers.ForgetDescriptors() // An older release stored them without their rosters.
	}
	if err != nil {
		return nil, err
	}
	visit, publish, err := m.publisher.Arrive(ctx, c)
	if err != nil {
		return nil, err
	}
	return publish, m.peers.Refresh(ctx, c, visit, nil)
}

func (m *Membership) begin(c *local.Cycle) (*edit, error) {
	known, viewErr := m.peers.View()
	book, bookErr := m.peers.Book()
	e := &edit{Cycle: c, known: known, book: book}
	if book != nil {
		e.before = book.Verdict()
	}
	return e, fault.Join(viewErr, bookErr)
}

func (m *Membership) save(e *edit) error {
	if !e.known.Roster.Exists() {
		return m.peers.Adopt(e.Cycle, e.book)
	}
	if err := m.peers.SaveBook(e.book); err != nil {
		return err
	}
	return e.dropCloserKeys()
}

// notesOf adds a note if the change is left to a later cycle.
func (m *Membership) notesOf(o outcome) []string {
	if o.unpublished != nil {
		return append(o.notes, m.self.LeftToCycle("No other machine knows of this yet. It is stored here", "", o.unpublished))
	}
	return append([]string{}, o.notes...)
}

func (e *edit) checkRoster() error {
	switch {
	case !e.known.Roster.Exists():
		return peers.NoRosterError()
	case e.book == nil || e.before.IsLost():
		return fault.New(fault.Damaged, "this machine has lost the roster's entries").Fix("Run `fleet sync` on an admin, and then here.")
	}
	return nil
}

// signAs chooses the recovery key if one is given, or else this machine's, which must be an admin's.
func (e *edit) signAs(recoveryKey *signing.Key) error {
	if err := e.checkRoster(); err != nil {
		return err
	}
	if recoveryKey != nil {
		if recoveryKey.Fingerprint() != e.before.Recovery {
			return fault.New(fault.Refused, "that is the recovery key of another fleet").Fix("Give the one that was shown when this fleet's first machine was invited.")
		}
		e.book.Relays, e.writer = true, e.book.Writer(recoveryKey, time.Now())
		return nil
	}
	key, err := e.known.Self.Key()
	if err != nil {
		return err
	}
	me := e.before.Members[e.known.Self.Name]
	e.waits = me.Key == key.Fingerprint() && me.Admin && me.Provisional
	if e.before.IsRevoked(key.Fingerprint()) {
		return fault.New(fault.Refused, "this machine's key is revoked").Fix("%s", e.askAnAdmin())
	}
	if !e.before.IsAdmin(key.Fingerprint()) && !e.waits {
		return fault.New(fault.Refused, "%s is not an admin of its fleet", e.known.Self.Name).Fix("%s", e.askAnAdmin())
	}
	e.writer = e.book.Writer(key, time.Now())
	return nil
}

func (e *edit) askAnAdmin() string {
	admins := slices.DeleteFunc(slices.Sorted(maps.Keys(e.before.Members)), func(name string) bool { return !e.before.Members[name].Admin })
	if len(admins) == 0 {
		return "No admin is left. Give the recovery key with `--recovery-key -`."
	}
	return "Run this on " + strings.Join(admins, " or ") + ", or give the recovery key with `--recovery-key -`."
}

func (e *edit) signer() string { return e.writer.Key.Fingerprint() }

// checkRank fails unless may allows the signer to act on a key. An admin whose acts wait can only reach plain members.
func (e *edit) checkRank(may func(by, key string) bool, name, key string) error {
	if may(e.signer(), key) || e.waits && !e.before.IsAdmin(key) {
		return nil
	}
	return fault.New(fault.Refused, "%s is an admin that this machine did not make", name).
		Fix("Run this on the admin that invited it, or on one above that, or give the recovery key with `--recovery-key -`.")
}

// checkRoom keeps half of a roster file free for revocations.
func (e *edit) checkRoom() error {
	if len(e.book.File()) <= roster.MaxRoster {
		return nil
	}
	return fault.New(fault.TooLarge, "the roster is over %d MiB, so it takes only revocations", roster.MaxRoster>>20).
		Fix("If a stolen admin has filled it, `fleet revoke NAME --since TIME` drops its entries.")
}

func parseRecoveryKey(text string) (*signing.Key, error) {
	if text == "" {
		return nil, nil
	}
	return roster.ParseRecoveryKey(text)
}
