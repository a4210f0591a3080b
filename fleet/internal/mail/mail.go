// Package mail is what people and agents do with letters: send, read, reply, handle, search and wait.
// It labels each letter by how far package peers believes its sender.
package mail

import (
	"slices"

	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// Mail is this machine's letters.
type Mail struct {
	self  *local.Machine
	peers *peers.Peers
	// BeforeHandle takes from the waiting letters whatever must not be lost when one is handled.
	BeforeHandle func(peers.View) error
	// Changed is called when letters have stopped waiting.
	Changed func() error
	// Confinement is nil unless [Mail.ConfineFiles] was called.
	Confinement *string
}

// Open touches no file.
func Open(self *local.Machine, known *peers.Peers) *Mail { return &Mail{self: self, peers: known} }

// Contents reads the mailbox, and what is needed to judge it.
func (m *Mail) Contents() (peers.View, mailbox.Contents, error) {
	known, knownErr := m.peers.View()
	contents, boxErr := m.self.Box.Contents()
	return known, contents, fault.Join(knownErr, boxErr)
}

// Awaited names the machines that have an open letter from this one.
func (m *Mail) Awaited() map[string]bool {
	contents, _ := m.self.Box.Contents() // The cycle's other steps report a mailbox that cannot be read.
	awaited := make(map[string]bool)
	for _, sent := range contents.Sent {
		for _, d := range sent.Deliveries {
			awaited[d.To] = awaited[d.To] || d.State.Open()
		}
	}
	return awaited
}

// WithdrawFromRevoked takes back what is still queued for a revoked machine, unless that is invited again.
func (m *Mail) WithdrawFromRevoked(c *local.Cycle) error {
	r, err := m.peers.Roster()
	if len(r.Revoked) == 0 {
		return err
	}
	known, err := m.peers.View()
	if err != nil {
		return err
	}
	changes, err := m.self.Box.WithdrawTo(func(name string) bool { return known.IsRevoked(name) && !known.IsInvited(name) })
	c.Changes(changes)
	return err
}

// NoteArrivals counts the answers that a cycle has fetched, and warns if a letter shows that the roster here is behind.
func (m *Mail) NoteArrivals(c *local.Cycle) error {
	known, contents, err := m.Contents()
	if err != nil {
		return err
	}
	for _, warning := range local.FirstWarnings(behind(known, contents.Waiting)) {
		c.Warn("%s", warning)
	}
	return m.noteAnswers(known, contents.Waiting)
}

// noteAnswers closes the sent letters that a believed answer replies to.
func (m *Mail) noteAnswers(known peers.View, waiting []mailbox.Received) error {
	return m.self.Box.MarkAnswered(slices.DeleteFunc(slices.Clone(waiting), func(r mailbox.Received) bool {
		return r.Kind != letter.Answer || r.InReplyTo == "" || r.Counted || !Judge(known, r).Believed()
	}))
}
