package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
)

const (
	// Sent bytes vanish into socket buffers long before they arrive, so an upload
	// is given the time that a slow link needs to drain them.
	slowLinkBytesPerSecond = 16 << 10
	maxBufferedBytes       = 24 << 20
	// A listing's body cannot be watched, so one that has begun to arrive gets this long.
	answerGrace = 2 * time.Minute
	// smallTransfer takes a few seconds on a slow link.
	smallTransfer = 4 * slowLinkBytesPerSecond
)

// watchdog tells a dead remote from a slow one. Calls share a link, so progress
// in any of them is a reason for all to keep waiting.
type watchdog struct {
	timeout time.Duration
	heard   atomic.Int64 // Unix nanoseconds
	// gaveUp is why no further call is made.
	gaveUp atomic.Pointer[error]
}

// progress is how one call shows that it is getting somewhere.
type progress struct {
	watchdog *watchdog
	grace    atomic.Int64 // Nanoseconds that this call may be silent beyond the timeout.
	// freeSlot lets another call run beside this one.
	freeSlot func()
}

func (w *watchdog) hear() { w.heard.Store(time.Now().UnixNano()) }

func (p *progress) remaining(began time.Time) time.Duration {
	silent := min(time.Since(began), time.Since(time.Unix(0, p.watchdog.heard.Load())))
	return p.watchdog.timeout + time.Duration(p.grace.Load()) - silent
}

// call runs work until it ends or the remote falls silent. Some of rclone's waits
// ignore their context, so work is abandoned rather than awaited.
func call[T any](ctx context.Context, f *Folder, work func(context.Context, *progress) (T, error)) (T, error) {
	var none T
	if why := f.watchdog.gaveUp.Load(); why != nil {
		return none, *why
	}
	if err := ctx.Err(); err != nil {
		return none, err
	}
	workCtx, cancel := context.WithCancel(tune(ctx))
	defer cancel()

	type outcome struct {
		value T
		err   error
	}
	done, p, began := make(chan outcome, 1), &progress{watchdog: &f.watchdog}, time.Now()
	go func() {
		var result outcome
		defer func() { done <- result }()
		defer fault.Recover(&result.err)
		result.err = f.takeSlot(workCtx, p)
		if result.err == nil {
			result.value, result.err = work(workCtx, p)
		}
	}()
	for p.remaining(began) > 0 {
		select {
		case result := <-done:
			if result.err == nil || errors.Is(result.err, ErrNotFound) {
				f.watchdog.hear()
				return result.value, result.err
			}
			return none, f.failed(result.err, began)
		case <-ctx.Done():
			return none, ctx.Err()
		case <-time.After(p.remaining(began)):
		}
	}
	// A backend that is sitting out a pause is silent too.
	if err := f.remote.pauses.throttledSince(began); err != nil {
		return none, f.giveUp(err)
	}
	return none, f.giveUp(f.remote.unreachable(fmt.Errorf("no answer within %s", f.watchdog.timeout)))
}

// failed explains a call's error, and ends the visit if further calls would do harm.
func (f *Folder) failed(err error, began time.Time) error {
	err = f.remote.explain(err)
	// Only its Retry-After tells a 503 for throttling from any other.
	if throttled := f.remote.pauses.throttledSince(began); throttled != nil && fault.Is(err, fault.Unreachable) {
		err = throttled
	}
	if fault.Is(err, fault.LoginExpired) || fault.Is(err, fault.Throttled) {
		return f.giveUp(err)
	}
	return err
}

func (f *Folder) giveUp(why error) error {
	f.watchdog.gaveUp.CompareAndSwap(nil, &why)
	return why
}

// takeSlot waits until the connection has room for a call, which keeps its place until ctx ends.
func (f *Folder) takeSlot(ctx context.Context, p *progress) error {
	p.freeSlot = func() {}
	if f.connection == nil || f.connection.slots == nil {
		return nil
	}
	select {
	case f.connection.slots <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	p.freeSlot = sync.OnceFunc(func() { <-f.connection.slots })
	context.AfterFunc(ctx, p.freeSlot)
	if why := f.watchdog.gaveUp.Load(); why != nil {
		return *why
	}
	return nil
}

// transfers says that the call moves so many bytes. A large transfer gets a connection of its own, or letters would wait for it.
func (p *progress) transfers(size int64) {
	if size > smallTransfer {
		p.freeSlot()
	}
}

// awaitingBody grants [answerGrace] from the first byte of an HTTP response.
func (p *progress) awaitingBody(ctx context.Context) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotFirstResponseByte: func() { p.grace.Store(int64(answerGrace)) },
	})
}

// meter counts each read as progress.
type meter struct {
	io.Reader
	progress *progress
	sending  bool
	total    int64
}

func (m *meter) Read(buffer []byte) (int, error) {
	n, err := m.Reader.Read(buffer)
	if n > 0 {
		m.total += int64(n)
		m.progress.watchdog.hear()
	}
	if m.sending {
		m.progress.grace.Store(min(m.total, maxBufferedBytes) * int64(time.Second) / slowLinkBytesPerSecond)
	}
	return n, err
}
