package mailbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"runtime"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/safeguard"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/remote"
	"github.com/fleetpost/fleetpost/mailbox/sealing"
)

// batch bounds the open files, and the work that a kill makes the next run repeat.
const batch = 200

// Change reports that a letter's state for one recipient has changed.
type Change struct {
	Name, To string
	Kind     letter.Kind
	State    State
	// Plain is set if the letter has just left, and the storage can read it or its attachments.
	Plain bool
}

// courier uploads letters and attachments during one visit, and follows up on them.
type courier struct {
	box      *Box
	visit    *Visit
	sealings Sealings
	// answers has what sealings said of each machine.
	answers map[string]Sealing
}

func (b *Box) courier(v *Visit, sealings Sealings) *courier {
	return &courier{b, v, sealings, make(map[string]Sealing)}
}

// transition is what a visit learns about one letter's delivery to one recipient.
type transition struct {
	letter *Sent
	before Delivery
	after  Delivery
}

func transitionsOf(letters []*Sent, keep func(Delivery) bool) (transitions []*transition) {
	for _, sent := range letters {
		for _, d := range sent.Deliveries {
			if keep(d) {
				transitions = append(transitions, &transition{sent, d, d})
			}
		}
	}
	return transitions
}

// record commits transitions, except where another process learnt more meanwhile.
func (b *Box) record(transitions []*transition) (changes []Change, err error) {
	var ids []string
	learnt := make(map[[2]string]*transition)
	for _, t := range transitions {
		if t.after != t.before {
			learnt[[2]string{t.letter.ID, t.before.To}] = t
			ids = append(ids, t.letter.ID)
		}
	}
	if len(learnt) == 0 {
		return nil, nil
	}
	err = b.updateSent(slices.Compact(ids), func(s *Sent, d *Delivery) {
		if t := learnt[[2]string{s.ID, d.To}]; t != nil && *d == t.before {
			if t.after.State != d.State {
				plain := d.State == Queued && t.after.State == Pending && (t.after.WentPlain() || s.HasPlainParcels())
				changes = append(changes, Change{s.NameAt(t.after), d.To, s.Kind, t.after.State, plain})
			}
			// Whatever lost the letter may have lost its parcels, which must go first.
			s.ParcelsUp = s.ParcelsUp && t.after.Resends == d.Resends
			*d, t.before = t.after, t.after
		}
	})
	return changes, err
}

// Send uploads queued letters, their attachments first. It needs no mail lock.
func (b *Box) Send(ctx context.Context, v *Visit, sealings Sealings, progress Progress, letters ...Sent) (changes []Change, err error) {
	c := b.courier(v, sealings)
	for _, sharing := range ByParcels(letters) {
		if !sharing[0].AwaitsParcels() {
			continue
		}
		lost, err := c.uploadParcels(ctx, sharing[0], progress)
		changes = append(changes, lost...)
		if err != nil {
			return changes, err
		}
	}
	queued := make([]*Sent, len(letters))
	for i := range letters {
		queued[i] = &letters[i]
	}
	uploaded, err := c.uploadAll(ctx, queued, func(d Delivery) bool { return !d.Tried || d.Misses > 0 })
	return append(changes, uploaded...), err
}

// Deliver follows up the open letters and then uploads the queued ones, so that a
// letter whose upload went unrecorded is found rather than sent twice. Letters that
// await their parcels are left to [Box.Send].
func (b *Box) Deliver(ctx context.Context, v *Visit, sealings Sealings) ([]Change, error) {
	c := b.courier(v, sealings)
	outboxErr := b.reconcileOutbox()
	changes, unseen, followErr := c.followUp(ctx)
	ix, err := b.load()
	if err != nil {
		return changes, err
	}
	parcelsErr := c.followUpParcels(ctx, ix.sent.All(), unseen)
	queued := slices.DeleteFunc(ix.sent.All(), func(s *Sent) bool { return s.State() != Queued })
	uploaded, err := c.uploadAll(ctx, queued, func(d Delivery) bool { return !d.Tried || !unseen[d.To] })
	return append(changes, uploaded...), fault.Join(outboxErr, followErr, parcelsErr, err)
}

func (c *courier) uploadAll(ctx context.Context, letters []*Sent, due func(Delivery) bool) (changes []Change, err error) {
	for some := range slices.Chunk(letters, batch) {
		uploaded, uploadErr := c.upload(ctx, some, due)
		changes, err = append(changes, uploaded...), fault.Join(err, uploadErr)
	}
	return changes, err
}

func (c *courier) upload(ctx context.Context, letters []*Sent, due func(Delivery) bool) ([]Change, error) {
	// A letter's lock keeps a send and a cycle from both uploading it.
	var held []string
	for _, sent := range letters {
		unlock, err := statefile.TryLock(c.box.files.path(sent.lockFile()))
		if err := c.visit.passOver(err, "Letter %s cannot be uploaded", sent.ID); err != nil {
			return nil, err
		}
		if unlock != nil {
			defer unlock()
			held = append(held, sent.ID)
		}
	}
	ix, err := c.box.load()
	if err != nil {
		return nil, err
	}
	transitions := transitionsOf(ix.sentWith(held), func(d Delivery) bool { return d.State == Queued && due(d) })
	if err := c.ask(ctx, transitions); err != nil {
		return nil, err
	}
	passed := c.box.Passed()
	leaving := make([]*transition, len(transitions))
	if err := parallel.Each(runtime.GOMAXPROCS(0), transitions, func(i int, t *transition) error {
		if c.prepare(t, passed) {
			leaving[i] = t
		}
		return nil
	}); err != nil {
		return nil, err
	}
	closed, err := c.box.record(transitions)
	if err != nil {
		return nil, err
	}
	// One that was withdrawn meanwhile did not get its mark.
	leaving = slices.DeleteFunc(leaving, func(t *transition) bool { return t == nil || t.before != t.after })
	uploadErr := parallel.Each(c.visit.Parallel(), leaving, func(_ int, t *transition) error {
		switch err := c.uploadOne(ctx, t); {
		case remote.IsOutage(err):
			return err
		case err != nil:
			t.after.Why = c.box.Explain(err)
		default:
			t.after.State, t.after.Why, t.after.Misses = Pending, "", 0
		}
		return nil
	})
	uploaded, err := c.box.record(leaving)
	return append(closed, uploaded...), errors.Join(uploadErr, err)
}

// prepare seals a queued letter and marks it as about to be uploaded, or notes why it is not.
func (c *courier) prepare(t *transition, passed time.Time) (leaves bool) {
	route := c.route(t)
	switch {
	case t.letter.Expired(passed):
		t.after.State = Expired
	case !c.visit.Has(t.before.To):
		t.after.Why = fmt.Sprintf("%s has no folder in the shared folder; `fleet init` on that machine makes it", t.before.To)
	case route.waits():
		t.after.Why = route.why
	case t.letter.AwaitsParcels() || route.plain && t.letter.hasSealedParcels():
		t.after.Why = cmp.Or(t.letter.Refused.Why, "its attachments are not uploaded yet")
	default:
		return c.pack(t, route.key)
	}
	return false
}

// pack checks a letter's copy in the outbox, and seals it if there is a key.
func (c *courier) pack(t *transition, key *sealing.PublicKey) (leaves bool) {
	whole, err := c.box.verifySent(t.letter.ID, t.letter.outboxCopy())
	if err == nil && !whole && !safeguard.Removed(safeguard.OutboxCheck) {
		t.after.State, t.after.Why = Lost, "its copy in the outbox is missing or damaged"
		return false
	}
	if err == nil && key != nil {
		t.after.Envelope, err = c.box.files.seal(t.letter, t.before, key)
		t.after.Sealed = t.before.Sealed || err == nil && !t.before.Tried
	}
	if err != nil {
		t.after.Why = c.box.Explain(err)
		return false
	}
	t.after.Tried = true
	return true
}

func (c *courier) uploadOne(ctx context.Context, t *transition) error {
	size := t.letter.sizeAt(t.after)
	file, err := statefile.Open(c.box.files.path(t.letter.fileAt(t.after)))
	if err != nil {
		return err
	}
	defer file.Close()
	return c.visit.folder.Upload(ctx, path.Join(inboxDir(t.after.To), t.letter.NameAt(t.after)), remote.Content{
		Size: size, Open: func() (io.Reader, error) { return io.NewSectionReader(file, 0, size), nil },
	})
}
