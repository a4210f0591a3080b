package mailbox

import (
	"context"
	"errors"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/safeguard"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

const (
	// One listing may be stale, so a letter is sent again only after two have lacked it.
	missesBeforeResend = 2
	maxResends         = 3
	// workAllowance is how long after its expiry a letter is still followed if its recipient has reported progress.
	workAllowance = 30 * 24 * time.Hour
)

// followUp looks for the open letters that may have left: one listing for each recipient that is due,
// and a probe of handled/ for what that lacks. It also names the recipients it did not see.
func (c *courier) followUp(ctx context.Context) (changes []Change, unseen map[string]bool, err error) {
	ix, err := c.box.load()
	if err != nil {
		return nil, nil, err
	}
	open := transitionsOf(ix.sent.All(), Delivery.isFollowed)
	looks := newFollowUpLooks(c.visit, c.box.files, open)
	askErr := c.ask(ctx, slices.DeleteFunc(slices.Clone(open), func(t *transition) bool { return t.before.Envelope.Key == "" && t.before.State != Queued }))
	due := looks.choose(ix, c.isUrgent, c.box.Passed())
	unseen, lookErr := c.lookAt(ctx, due, open)
	for _, t := range open {
		if _, looked := slices.BinarySearch(due, t.before.To); looked {
			continue
		}
		unseen[t.before.To] = true
		if looks.isUnchanged(t.before.To) {
			t.recall()
		}
	}
	changes, err = c.box.record(open)
	if err == nil { // Otherwise what the looks showed is lost, and they are still due.
		looks.save(due, unseen)
	}
	return changes, unseen, fault.Join(askErr, lookErr, err)
}

func (d Delivery) isFollowed() bool { return d.State.Open() && d.Tried }

// isUrgent reports whether only a look stands between a letter and its next upload, so that it waits for no turn.
func (c *courier) isUrgent(t *transition) bool {
	d, now := t.before, c.route(t)
	switch {
	case d.State == Queued:
		return c.visit.Has(d.To) && !now.waits() && (d.Misses == 0 || !t.letter.AwaitsParcels())
	case d.Envelope.Key != "" && now.key != nil && now.key.ID() != d.Envelope.Key:
		return true
	}
	return d.Misses > 0 && d.Resends < maxResends
}

// lookAt learns where the letters to those recipients are, and names the recipients for which it could not.
func (c *courier) lookAt(ctx context.Context, sortedRecipients []string, open []*transition) (failed map[string]bool, err error) {
	inboxes, listErr := listInboxes(ctx, c.visit, sortedRecipients)
	due := slices.DeleteFunc(slices.Clone(open), func(t *transition) bool {
		_, isDue := slices.BinarySearch(sortedRecipients, t.before.To)
		return !isDue
	})
	var mu sync.Mutex
	passed := c.box.Passed()
	failed = make(map[string]bool)
	probeErr := parallel.Each(c.visit.Parallel(), due, func(_ int, t *transition) error {
		found, err := Unknown, error(nil)
		if inbox, listed := inboxes[t.before.To]; listed {
			found, err = c.find(ctx, t, inbox)
		}
		t.learn(found, passed)
		if found != Unknown {
			t.followKey(c.route(t))
		}
		mu.Lock()
		defer mu.Unlock()
		failed[t.before.To] = failed[t.before.To] || found == Unknown
		return c.visit.passOver(err, "Letter %s cannot be looked for at %s", t.letter.ID, t.before.To)
	})
	return failed, fault.Join(listErr, probeErr)
}

// listInboxes gives the sizes of the files in each recipient's inbox that could be listed.
func listInboxes(ctx context.Context, v *Visit, recipients []string) (map[string]map[string]int64, error) {
	var mu sync.Mutex
	inboxes := make(map[string]map[string]int64)
	return inboxes, parallel.Each(v.Parallel(), recipients, func(_ int, to string) error {
		listing, err := v.folder.List(ctx, inboxDir(to))
		if err != nil {
			return v.passOver(err, "The inbox of %s cannot be listed", to)
		}
		mu.Lock()
		defer mu.Unlock()
		inboxes[to] = make(map[string]int64, len(listing.Files))
		for _, file := range listing.Files {
			inboxes[to][file.Name] = max(file.Size, inboxes[to][file.Name])
		}
		return nil
	})
}

// mayNotHaveLeft reports whether a letter is looked for under its plain name although it may never have gone, as after the index was lost.
func (t *transition) mayNotHaveLeft() bool { return t.before.State == Queued && t.before.WentPlain() }

func (c *courier) find(ctx context.Context, t *transition, inbox map[string]int64) (State, error) {
	v, name := c.visit, t.letter.NameAt(t.before)
	whole := func(size int64) bool { return size > 0 && size == t.letter.sizeAt(t.before) || t.letter.Size == 0 }
	if size, listed := inbox[name]; listed && whole(size) {
		return Pending, nil
	}
	if t.mayNotHaveLeft() && !c.route(t).plain {
		return Missing, nil // To ask for that name would tell the storage its topic.
	}
	file, err := v.folder.Stat(ctx, path.Join(handledDir(t.before.To), name))
	switch {
	case err == nil && whole(file.Size) || safeguard.Removed(safeguard.HandledLookup):
		return Handled, nil
	case err == nil && t.letter.Kind == letter.Status:
		return v.findTwin(ctx, file)
	case err == nil || errors.Is(err, remote.ErrNotFound):
		return Missing, nil
	}
	return Unknown, err
}

// findTwin accepts a whole status of another size. A copy of this machine wrote it under the
// same id, so its recipient would take ours for a repeat.
func (v *Visit) findTwin(ctx context.Context, handled remote.File) (State, error) {
	data, err := v.folder.Read(ctx, handled, letter.MaxSealed)
	switch twin := letter.Parse(handled.Name, data); {
	case err == nil && (twin.Form == letter.Signed || twin.NeedsKey()):
		return Handled, nil
	case err == nil || errors.Is(err, remote.ErrNotFound) || fault.Is(err, fault.TooLarge):
		return Missing, nil
	}
	return Unknown, err
}

// learn decides a delivery's next state from where its letter was found.
func (t *transition) learn(found State, passed time.Time) {
	d := &t.after
	if d.Progress > 0 {
		passed = passed.Add(-workAllowance)
	}
	switch {
	case found == Handled:
		d.State = Handled
	case found != Unknown && t.letter.Expired(passed):
		d.State = Expired
	case found == Pending:
		d.State, d.Why, d.Misses = Pending, "", 0
	case d.State == Queued && found == Missing && t.letter.AwaitsParcels():
		d.Misses = max(d.Misses, 1) // So it may follow its parcels without another look.
	case d.State == Queued:
		// It still has to be uploaded.
	case found == Unknown:
		d.State = Unknown
	case t.letter.Size == 0 && d.Misses >= missesBeforeResend:
		d.State = Expired // Shell Fleetpost kept no copy to send again, and no date to stop looking.
	case t.letter.Size > 0 && d.Misses+1 >= missesBeforeResend && d.Resends < maxResends && !safeguard.Removed(safeguard.Resend):
		d.State, d.Resends = Queued, d.Resends+1
	default:
		d.State, d.Misses = Missing, min(d.Misses+1, missesBeforeResend)
	}
}

// recall gives a letter back the state that it had before an outage. Nothing has happened at its recipient since.
func (t *transition) recall() {
	switch d := &t.after; {
	case d.State != Unknown:
	case d.Misses > 0:
		d.State = Missing
	default:
		d.State = Pending
	}
}

// followKey queues an open letter again if its recipient has another key than the one that it is sealed to.
func (t *transition) followKey(now route) {
	d := &t.after
	switch {
	case !d.State.Open() || d.Envelope.Key == "":
	case now.waits():
		d.Why = now.why
	case now.key.ID() != d.Envelope.Key && !safeguard.Removed(safeguard.Reseal):
		d.State, d.Misses, d.Resends = Queued, 1, 0 // The miss lets it leave without another look.
	}
}
