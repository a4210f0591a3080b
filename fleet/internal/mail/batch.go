package mail

import (
	"context"
	"runtime"
	"slices"

	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/lists"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/parcel"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// Batch is letters that are accepted together, and carry the same attachments. Those with one ParcelID share one upload of them.
type Batch struct {
	// Drafts are addressed to machines by their plain names.
	Drafts []Draft
	// Files has the paths to attach. Sources are further files, which have been checked already.
	Files        []string
	Sources      []parcel.Source
	AllowSecrets bool
	// Link lets letters name earlier ones by their digests. Drafts with the same Stage are signed together,
	// and Link may alter them once those of the stage before are signed.
	Link func(signed []mailbox.Outgoing, next []*Draft) error
	// Queued, if set, is called before the letters can leave. Its error ends the send.
	Queued func([]mailbox.Sent) error
}

// Posted is what the sender of a batch should be told, as in a [Receipt].
type Posted struct{ Note, Warning string }

// Post queues the letters and tries the remote briefly.
func (b Batch) Post(ctx context.Context, m *Mail) (Posted, error) {
	if err := b.checkText(m.self); err != nil {
		return Posted{}, err
	}
	visit := m.self.BriefVisit(ctx)
	letters, err := b.accept(ctx, m, visit)
	if err == nil && b.Queued != nil {
		err = b.Queued(letters)
	}
	if err != nil {
		return Posted{}, err
	}
	v, sendErr := visit()
	if sendErr == nil {
		_, sendErr = m.self.Box.Send(ctx, v, m.Sealings(), transfer(ctx, "upload"), letters...)
	}
	known, contents, _ := m.Contents() // The letters are accepted, so a failure to read their state must not look like a failure to send.
	all := asOne(letters, contents.Sent)
	return Posted{queuedNote(m.self, all, sendErr), plainWarning(known, all)}, nil
}

// asOne describes letters, as they stand now, as if they were one to all their recipients.
func asOne(letters, latest []mailbox.Sent) mailbox.Sent {
	byID := make(map[string]mailbox.Sent, len(latest))
	for _, sent := range slices.Concat(letters, latest) {
		byID[sent.ID] = sent
	}
	all := mailbox.Sent{Header: letters[0].Header}
	for _, sent := range letters {
		all.Deliveries = append(all.Deliveries, byID[sent.ID].Deliveries...)
		all.PlainParcels = all.PlainParcels || byID[sent.ID].HasPlainParcels()
	}
	return all
}

func (b Batch) checkText(self *local.Machine) error {
	texts := make(map[string]bool)
	for _, d := range b.Drafts {
		if err := letter.CheckSize(len(d.Body)); err != nil {
			return err
		}
		texts[d.text()] = true
	}
	if b.AllowSecrets {
		return nil
	}
	scanner := self.Scanner()
	for text := range texts {
		if what, found := scanner.Find(text); found {
			return SecretError("the letter", &secrets.Found{What: what})
		}
	}
	return nil
}

func recipientsOf(drafts []Draft) (machines []string) {
	for _, d := range drafts {
		machines = append(machines, d.To...)
	}
	return machines
}

// accept refuses what may not be sent, and queues the rest.
func (b Batch) accept(ctx context.Context, m *Mail, visit local.LazyVisit) ([]mailbox.Sent, error) {
	if own, _ := m.peers.Announcement(); own.Roster != nil && own.Roster.Out { // Addressing has just read it.
		event.Tell(ctx, "notice", "This machine's key is revoked, so no member acts on what it sends.")
	}
	sources, err := m.Files.Sources(b.Files, b.AllowSecrets)
	if err != nil {
		return nil, err
	}
	defer CloseSources(sources)
	b.Sources = slices.Concat(sources, b.Sources)
	p, err := m.plan(ctx, visit, recipientsOf(b.Drafts), len(b.Sources) > 0)
	if err != nil {
		return nil, err
	}
	if m.requiresSealing() && len(p.plain) > 0 {
		return nil, plainRefused(p.plain)
	}
	return b.enqueue(ctx, m, p)
}

// enqueue copies the attachments, signs the letters and puts them in the outbox.
func (b Batch) enqueue(ctx context.Context, m *Mail, p plan) ([]mailbox.Sent, error) {
	key, err := m.self.Key()
	if err != nil {
		return nil, err
	}
	drafts := make([]*Draft, len(b.Drafts))
	for i, d := range b.Drafts {
		drafts[i] = &d
	}
	for _, sharing := range mailbox.ByParcels(drafts) {
		attachments, release, err := m.self.Box.Snapshot(ctx, sharing[0].Parcels(), b.Sources, transfer(ctx, "copy"))
		if err != nil {
			return nil, err
		}
		defer release()
		if err := p.attach(sharing, attachments); err != nil {
			return nil, err
		}
	}
	heads := m.peers.LetterHeads()
	var letters, signed []mailbox.Outgoing
	for i, stage := range lists.GroupBy(drafts, func(d *Draft) int { return d.Stage }) {
		if i > 0 {
			if err := b.Link(signed, stage); err != nil {
				return nil, err
			}
		}
		signed = make([]mailbox.Outgoing, len(stage))
		if err := parallel.Each(runtime.GOMAXPROCS(0), stage, func(i int, d *Draft) error {
			d.Roster = heads
			posting := mailbox.Posting{Sealed: p.sealed, Bare: d.Bare && !m.requiresSealing(), Handles: d.Handles, About: d.about, ReceiptSecret: d.ReceiptSecret}
			text, err := letter.Sign(d.Header, d.Body+letter.AttachmentsSection(d.Header, d.ParcelKey != "" && posting.SealsAll(d.Header)), key)
			signed[i] = mailbox.Outgoing{Header: d.Header, Signed: text, Posting: posting}
			return err
		}); err != nil {
			return nil, err
		}
		letters = append(letters, signed...)
	}
	return m.self.Box.Queue(letters...)
}

// attach gives drafts the attachments that they share, and a key for them unless they go plain.
func (p plan) attach(sharing []*Draft, attachments []letter.Attachment) error {
	if len(attachments) == 0 {
		return nil
	}
	var to []string
	keepUntil := "" // It names their folder, so letters that expire on different days must agree on it.
	for _, d := range sharing {
		to, keepUntil = append(to, d.To...), max(keepUntil, d.LastDayKept())
	}
	allSealed := !slices.ContainsFunc(to, func(name string) bool { return !p.sealed[name] })
	knownPlain := slices.ContainsFunc(p.plain, func(name string) bool { return slices.Contains(to, name) })
	secret := ""
	// Shared parcels cannot wait to see, since some of their letters would be reported as sealed.
	if allSealed || !knownPlain && len(sharing) == 1 {
		key, err := sealing.NewKey()
		if err != nil {
			return err
		}
		secret = key.Secret()
	}
	for _, d := range sharing {
		d.Attach(attachments)
		d.ParcelKey, d.KeepUntil = secret, keepUntil
	}
	return nil
}
