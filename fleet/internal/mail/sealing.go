package mail

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

func (m *Mail) requiresSealing() bool { return m.self.Settings.Seal == settings.SealRequire }

// Sealings tells the mailbox how letters go to each machine. It is good for one visit.
func (m *Mail) Sealings() mailbox.Sealings {
	view := sync.OnceValues(m.peers.View)
	return func(ctx context.Context, visit *mailbox.Visit, machine string) (mailbox.Sealing, error) {
		known, err := view()
		if err != nil {
			return mailbox.Sealing{Why: m.self.Explain(err)}, nil
		}
		s, err := known.CurrentSealing(ctx, visit, machine)
		s.Required = m.requiresSealing()
		switch {
		case s.Required && s.Takes == mailbox.PlainMail:
			s.Takes, s.Why = mailbox.Undecided, s.Why+", and SEAL is require here"
		case s.Required && s.Takes == mailbox.BareMail:
			s.Takes = mailbox.Undecided
		}
		return s, err
	}
}

// ResealClosed sends the machines that have a new sealing key the closed letters that still wait in their inboxes.
func (m *Mail) ResealClosed(ctx context.Context, c *local.Cycle, visit *mailbox.Visit) error {
	return c.WarnUnlessOutage("Sealing letters to a new key", m.peers.EachRekeyed(func(name string, key *sealing.PublicKey) error {
		return m.self.Box.ResealClosed(ctx, visit, name, key)
	}))
}

// plan is what is known, when a letter is written, of how it will go. The rest is decided as it leaves.
type plan struct {
	// sealed names the recipients to which it will never go plain.
	sealed map[string]bool
	// plain names those that were just seen to take plain mail.
	plain []string
}

// plan looks at the remote, which may be nil, only where that is worth delaying the letter's acceptance.
func (m *Mail) plan(ctx context.Context, visit local.LazyVisit, to []string, hasParcels bool) (plan, error) {
	known, err := m.peers.View()
	if err != nil {
		return plan{}, err
	}
	p := plan{sealed: make(map[string]bool)}
	var unsealed []string
	newcomer := false // The remote has been reached already to find it.
	takes := make(map[string]mailbox.Takes)
	for _, name := range to {
		takes[name] = known.Sealing(name).Takes
		if takes[name] != mailbox.SealedMail {
			unsealed, newcomer = append(unsealed, name), newcomer || !slices.Contains(known.Others, name)
		}
	}
	var current map[string]mailbox.Sealing
	if len(unsealed) > 0 && visit != nil && (hasParcels || newcomer || m.requiresSealing()) {
		if v, err := visit(); err == nil {
			current, _ = mailbox.Sealings(known.CurrentSealing).Of(ctx, v, unsealed) // In an outage, the letter is queued.
		}
	}
	for _, name := range to {
		s, isCurrent := current[name]
		if isCurrent {
			takes[name] = s.Takes
		}
		p.sealed[name] = takes[name] == mailbox.SealedMail || m.requiresSealing()
		if takes[name] == mailbox.PlainMail && (isCurrent || m.requiresSealing()) {
			p.plain = append(p.plain, name)
		}
	}
	return p, nil
}

// MayQuote reports whether a letter to that machine may repeat the topic of another. That of a sealed one never goes plain.
func MayQuote(known peers.View, sealed bool, to string) bool {
	return !sealed || known.Self.Settings.Seal == settings.SealRequire || known.Sealing(to).Takes == mailbox.SealedMail
}

func plainRefused(names []string) error {
	return fault.New(fault.Refused, "nothing was sent, since SEAL is require and no sealing key is published by %s", strings.Join(names, ", ")).
		Fix("Upgrade Fleetpost there, or remove its SEAL=off, and run `fleet sync` there. To send plain mail, set SEAL=on here.")
}

// plainWarning tells the sender who gets a letter plain, or may.
func plainWarning(known peers.View, sent mailbox.Sent) string {
	var plain, undecided, sentences []string
	for _, d := range sent.Deliveries {
		if d.Sealed {
			continue
		}
		switch takes := known.Sealing(d.To).Takes; {
		case d.WentPlain() || takes == mailbox.PlainMail:
			plain = append(plain, d.To)
		case takes != mailbox.SealedMail:
			undecided = append(undecided, d.To)
		}
	}
	what := "it"
	if len(sent.Attachments) > 0 {
		what = "it and its attachments"
	}
	switch {
	case len(plain) > 0:
		sentences = append(sentences, fmt.Sprintf("This letter is not sealed for %s, for lack of a sealing key there, so whoever reads the storage can read %s.", strings.Join(plain, ", "), what))
	case sent.HasPlainParcels():
		sentences = append(sentences, "Its attachments are not sealed, so whoever reads the storage can read them.")
	}
	if len(undecided) > 0 {
		sentences = append(sentences, fmt.Sprintf("It is not known yet whether %s can take sealed mail. If not, the letter goes plain.", strings.Join(undecided, ", ")))
	}
	return strings.Join(sentences, " ")
}
