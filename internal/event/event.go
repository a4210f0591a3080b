// Package event carries the progress of a slow operation to whoever started it.
package event

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// Event is one step of progress in an operation that takes a while.
type Event struct {
	Time    time.Time `json:"time"`
	Step    string    `json:"step"`
	Service string    `json:"service,omitempty"`
	Message string    `json:"message"`
	// Done and Total count bytes, in the events of a transfer.
	Done  int64 `json:"done,omitempty"`
	Total int64 `json:"total,omitempty"`
}

type progressKey struct{}

// WithProgress returns a context whose events go to report, one at a time.
func WithProgress(ctx context.Context, report func(Event)) context.Context {
	var mu sync.Mutex
	return context.WithValue(ctx, progressKey{}, func(e Event) {
		mu.Lock()
		defer mu.Unlock()
		report(e)
	})
}

// Emit passes an event to the function given to [WithProgress], if there is one.
func Emit(ctx context.Context, e Event) {
	if report, ok := ctx.Value(progressKey{}).(func(Event)); ok {
		report(e)
	}
}

// Tell emits a step that is happening now.
func Tell(ctx context.Context, step, format string, args ...any) {
	Emit(ctx, Event{Time: time.Now().UTC(), Step: step, Message: fmt.Sprintf(format, args...)})
}
