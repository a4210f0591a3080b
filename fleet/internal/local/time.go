package local

import (
	"cmp"
	"context"
	"time"
)

// Timestamp gives a time for JSON: whole seconds in UTC, and null for none.
func Timestamp(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	t = t.UTC().Truncate(time.Second)
	return &t
}

// TimeOf undoes [Timestamp].
func TimeOf(t *time.Time) time.Time { return *cmp.Or(t, new(time.Time)) }

// Sleep waits for the time or for wake, which may be nil, and reports false if ctx ended instead.
func Sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
