package membership

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/internal/peers/roster"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// Admission is a token that was found good for this machine.
type Admission struct {
	// TakesOver is set if the machine's folder may be taken from the key that it has now.
	TakesOver bool
	// NeedsNewKey is set if this machine's key is revoked.
	NeedsNewKey bool
	// Roster is as the inviter and the admins have published it.
	Roster roster.Roster

	membership *Membership
	token      roster.Token
	log        *roster.Log
}

// Admit checks a token against the shared folder, and writes nothing. It also looks for the joins of the named machines.
func (m *Membership) Admit(ctx context.Context, visit *mailbox.Visit, token roster.Token, names ...string) (*Admission, error) {
	stored, err := m.peers.Roster()
	if err != nil {
		return nil, err
	}
	var key string
	if m.self.Has(layout.Key) {
		id, err := m.self.ID()
		if err != nil {
			return nil, err
		}
		key = id.Fingerprint
	}
	if member := stored.Members[m.self.Name]; stored.Fleet != token.Fleet && key != "" && member.Key == key {
		return nil, fault.New(fault.Exists, "this machine is a member of another fleet").Fix("Run `fleet leave` first. It then joins with a new key.")
	}
	g := gathering{visit: visit, log: roster.NewLog(token.Fleet), keys: make(map[string]string)}
	if err := g.gather(ctx, append([]string{token.From, token.Machine}, names...)); err != nil {
		return nil, err
	}
	v := g.log.Verdict()
	if _, found := v.Invitation(token.Invite); !found && g.unread != nil {
		return nil, g.unread
	}
	isRevoked := func(key string) bool { return v.IsRevoked(key) || stored.IsRevoked(key) }
	a := &Admission{token.Replace || isRevoked(g.keys[token.Machine]), isRevoked(key), v.Roster, m, token, g.log}
	if a.NeedsNewKey {
		key = ""
	}
	return a, a.check(key)
}

// check passes a token that this key has used already, so that a join which was cut off can be run again.
func (a *Admission) check(key string) error {
	token, v := a.token, a.log.Verdict()
	again := "Ask for a new one: fleet invite " + token.Machine
	i, found := v.Invitation(token.Invite)
	_, isOurs := i.JoinOf(key)
	switch {
	case v.IsLost():
		return fault.New(fault.NotFound, "%s does not hold the roster of the token's fleet", a.membership.self.Remote).
			Fix("If that is another fleet's folder, name the right one with --remote. Otherwise run `fleet sync` on %s, after its own inviter if it has only just joined, and try again.", token.From)
	case !found:
		return fault.New(fault.NotFound, "the token's invite is not in force").
			Fix("Run `fleet sync` on %s, and try again. If that machine is revoked, ask another admin for a new token.", token.From)
	case i.Machine != token.Machine || i.Key != token.Seed.Key().Fingerprint():
		return fault.New(fault.BadInput, "the token does not match its invite, which is for %s", i.Machine).Fix("%s", again)
	case i.State == roster.Cancelled:
		return fault.New(fault.Cancelled, "the invite of %s was cancelled", i.Machine).Fix("%s", again)
	case isOurs:
		return nil
	case len(i.Joins) > 0:
		return fault.New(fault.Refused, "the token was used already, and works only once").
			Fix("If %[1]s was reinstalled, ask for a new one: fleet invite %[1]s --replace. If someone else has used it, run `fleet revoke %[1]s` on %[2]s.", i.Machine, token.From)
	case i.State == roster.Expired || time.Now().After(i.Expires):
		return fault.New(fault.Expired, "the invite of %s expired at %s", i.Machine, i.Expires.Format(time.RFC3339)).Fix("%s", again)
	}
	return nil
}

// Enter takes up the roster, with this machine's join in it. The caller publishes that.
func (a *Admission) Enter(c *local.Cycle) error {
	m, token := a.membership, a.token
	key, keyErr := m.self.Key()
	book, bookErr := m.peers.Book()
	if err := fault.Join(keyErr, bookErr); err != nil {
		return err
	}
	if book == nil || book.Verdict().Fleet != token.Fleet {
		book = peers.NewBook(token.Fleet, "")
	}
	book.Key = key.Fingerprint()
	book.Merge(a.log.Entries())
	isOurs := func(e roster.Signed) bool {
		return e.Act == roster.Join && e.Invite == token.Invite && e.By == book.Key
	}
	if !book.Has(token.Invite) {
		return fault.New(fault.Cancelled, "the token's invite is no longer in force, as this machine knows").Fix("Ask for a new one: fleet invite %s", token.Machine)
	}
	if !slices.ContainsFunc(book.Entries(), isOurs) {
		join, err := roster.Sign(roster.Entry{
			Act: roster.Join, Fleet: token.Fleet, Created: time.Now().UTC().Truncate(time.Second), After: []roster.ID{token.Invite},
			Machine: token.Machine, Invite: token.Invite, Published: m.publisher.NextTime(),
		}, key, token.Seed.Key())
		if err != nil {
			return err
		}
		book.Add(join)
	}
	return m.peers.Adopt(c, book)
}

// gathering reads a roster from the shared folder, for a machine that has not taken it up.
type gathering struct {
	visit   *mailbox.Visit
	log     *roster.Log
	offered []roster.Signed
	// keys has each machine that was read, with the key that it publishes.
	keys map[string]string
	// unread is why a roster file was passed over.
	unread error
}

// gather reads the named machines' entries, and those of every admin that they lead to.
func (g *gathering) gather(ctx context.Context, names []string) error {
	for len(names) > 0 {
		for _, name := range names {
			switch err := g.read(ctx, name); {
			case remote.IsOutage(err):
				return err
			case fault.Is(err, fault.TooLarge):
				g.unread = fault.From(fmt.Errorf("the roster of %s cannot be used: %w", name, err)).Fix("Run `fleet sync` on %s, which writes it again.", name)
			}
		}
		names = nil
		for name, member := range g.log.Verdict().Members {
			if _, read := g.keys[name]; member.Admin && !read {
				names = append(names, name)
			}
		}
	}
	return nil
}

func (g *gathering) read(ctx context.Context, name string) error {
	g.keys[name] = ""
	if !g.visit.Has(name) {
		return nil
	}
	pages, err := g.visit.PagesOf(ctx, name)
	if err != nil {
		return err
	}
	lines, rosterErr := peers.ReadEntries(ctx, pages)
	file, err := pages.Read(ctx, mailbox.DescriptorFile)
	d, _ := peers.OpenDescriptor(file) // One that cannot be read offers nothing.
	if d.Roster != nil {
		lines = append(lines, d.Roster.Entries...)
	}
	g.keys[name] = d.Signer
	g.offered = append(g.offered, g.log.Read(lines)...)
	g.log.Merge(g.offered)
	if rosterErr != nil && !errors.Is(rosterErr, remote.ErrNotFound) {
		return rosterErr
	}
	return err
}
