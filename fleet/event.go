package fleet

import (
	"context"
	"sync"
	"time"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/mailbox"
)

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
