//go:build unix

package sim

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type verb string

const (
	list      verb = "list"
	stat      verb = "stat"
	read      verb = "read"
	writeHalf verb = "half-write"
	write     verb = "write"
	copyFile  verb = "copy"
	move      verb = "move"
	remove    verb = "remove"
	mkdir     verb = "mkdir"
)

func (v verb) writes() bool { return v != list && v != stat && v != read }

// request is a call to the drive that has yet to be served.
type request struct {
	verb verb
	what string
	// caller tells a command's request from the same one by its worker, for which it is empty.
	caller string
	effect func(access) error
	answer chan error
}

// process is one command on one machine. It has a bubble to itself, and so its own clock,
// and runs only within [process.advance].
type process struct {
	world   *world
	machine *machine
	name    string
	// fragile is set if it is to be stopped, and perhaps killed, at its local commits.
	fragile bool
	// accepted is called if it ends by itself and without an error.
	accepted func()
	// joins is set for `fleet join`. knows has the entries that were stored before it began, or by it.
	joins   bool
	knows   entries
	outlook outlook
	looks   looks

	orders       chan func()
	idle, exited chan struct{}
	cancel       context.CancelFunc

	mu       sync.Mutex
	requests []*request
	dead     bool

	// err may be read once ended is set.
	ended atomic.Bool
	err   error
}

type callerKey struct{}

var errKilled = errors.New("the process was killed")

// launch readies work, which begins at the first advance.
func (p *process) launch(clock time.Time, work func(context.Context) error) {
	p.orders, p.idle, p.exited = make(chan func()), make(chan struct{}), make(chan struct{})
	go func() {
		defer close(p.exited)
		synctest.Test(p.world.t, func(*testing.T) {
			time.Sleep(time.Until(clock))
			ctx, cancel := context.WithCancel(context.WithValue(context.Background(), callerKey{}, p.name))
			defer cancel()
			p.cancel = cancel
			begin := sync.OnceFunc(func() {
				go func() {
					p.err = work(ctx)
					p.ended.Store(true)
				}()
				synctest.Wait()
			})
			// These channels were made outside the bubble, so its clock stands still while it waits on them.
			for order := range p.orders {
				begin()
				order()
				synctest.Wait()
				p.idle <- struct{}{}
			}
		})
	}()
}

// advance does order inside the bubble, and returns when the process can go no further.
func (p *process) advance(order func()) {
	running.Store(p)
	p.orders <- order
	<-p.idle
}

// waiting gives the open requests, in an order that owes nothing to Go's scheduler.
func (p *process) waiting() []*request {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.SortedFunc(slices.Values(p.requests), func(a, b *request) int {
		return cmp.Or(cmp.Compare(a.what, b.what), cmp.Compare(a.verb, b.verb), cmp.Compare(a.caller, b.caller))
	})
}

// ask waits for the simulation to serve a request.
func ask[T any](ctx context.Context, p *process, v verb, what string, effect func(access) (T, error)) (T, error) {
	var result, none T
	caller, _ := ctx.Value(callerKey{}).(string)
	r := &request{v, what, caller, func(a access) (err error) {
		result, err = effect(a)
		return err
	}, make(chan error, 1)}
	p.mu.Lock()
	p.requests = append(p.requests, r)
	if p.dead {
		r.answer <- errKilled
	}
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.requests = slices.DeleteFunc(p.requests, func(other *request) bool { return other == r })
	}()
	select {
	case err := <-r.answer:
		if err != nil {
			return none, err
		}
		return result, nil
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// kill is SIGKILL. Goroutines cannot be killed, so they are cut off from the disk and
// the drive, and left to run into the ground, which frees their locks.
func (p *process) kill() {
	p.machine.kills++
	p.machine.unplug()
	p.advance(func() {
		p.mu.Lock()
		p.dead = true
		for _, r := range p.requests {
			r.answer <- errKilled
		}
		p.mu.Unlock()
		p.cancel()
	})
	for !p.ended.Load() {
		p.advance(func() { time.Sleep(time.Second) })
	}
	p.machine.plugIn()
}
