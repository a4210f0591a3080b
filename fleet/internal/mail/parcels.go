package mail

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
)

// parcelsAtOnce lets a small parcel pass a large one without swamping a slow link.
const parcelsAtOnce = 4

// MoveParcels is the part of a cycle that needs no mail lock. It fetches small attachments, sends the letters
// that were waiting for theirs to go up, and then calls moved. With none due it makes no request.
func (m *Mail) MoveParcels(ctx context.Context, log *local.Journal, moved func() error) error {
	known, contents, err := m.Contents()
	if err != nil {
		return err
	}
	incoming := slices.DeleteFunc(contents.Waiting, func(r mailbox.Received) bool {
		return len(m.self.Box.Uncached(r)) == 0 || !Judge(known, r).Believed()
	})
	outgoing := slices.DeleteFunc(contents.Sent, func(s mailbox.Sent) bool { return !s.AwaitsParcels() })
	if len(incoming)+len(outgoing) == 0 {
		return nil
	}
	visit, err := m.self.Visit(ctx, local.CycleTimeout)
	if err != nil {
		return err
	}
	sealings := m.Sealings()
	err = parallel.All(
		func() error { return m.cacheParcels(ctx, visit, incoming) },
		func() error {
			return parallel.Each(parcelsAtOnce, mailbox.ByParcels(outgoing), func(_ int, sharing []mailbox.Sent) error {
				changes, err := m.self.Box.Send(ctx, visit, sealings, transfer(ctx, "upload"), sharing...)
				log.Changes(changes)
				return err
			})
		},
	)
	for _, problem := range visit.Problems() {
		log.Say("%s", m.self.Explain(problem))
	}
	if err := fault.Join(err, moved()); err != nil {
		return err
	}
	_ = m.FileNow(ctx, local.Visited(visit)) // The next cycle does what this could not.
	return nil
}

func (m *Mail) cacheParcels(ctx context.Context, visit *mailbox.Visit, letters []mailbox.Received) error {
	unlock, err := statefile.TryLock(m.self.Path(layout.ParcelsLock))
	if unlock == nil {
		return err
	}
	defer unlock()
	return parallel.Each(visit.Parallel(), letters, func(_ int, r mailbox.Received) error { return m.self.Box.Cache(ctx, visit, r) })
}

// Unfetched names the waiting letters whose attachments cycles have failed to fetch, each with the cause.
func Unfetched(waiting []mailbox.Received) (warnings []string) {
	for _, r := range waiting {
		if r.FetchError != "" {
			warnings = append(warnings, fmt.Sprintf("An attachment of letter %s was not fetched: %s", r.ID, r.FetchError))
		}
	}
	return warnings
}

// transfer reports a transfer a few times a second. One that is over sooner says nothing.
func transfer(ctx context.Context, step string) mailbox.Progress {
	const every = 200 * time.Millisecond
	var mu sync.Mutex
	last, reported := time.Now(), false
	return func(name string, done, total int64) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(last) >= every || reported && done == total {
			last, reported = time.Now(), done < total
			event.Emit(ctx, event.Event{Time: last.UTC(), Step: step, Message: step + " " + name, Done: done, Total: total})
		}
	}
}
