// Package proxy holds a service's listen address and passes its traffic to one release at a time.
//
//	p, err := proxy.Listen("127.0.0.1:8081", proxy.Options{Hold: 10 * time.Second})
//	old := p.Switch("127.0.0.1:40001") // from here on, nothing new reaches the old release
//	old.Drain(ctx)                     // and after this it may be stopped
package proxy

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
)

// redial is how soon a target that refused is tried again, since a release may restart on its port.
const redial = 50 * time.Millisecond

var errNoTarget = errors.New("no release takes connections")

// Options are fixed for the life of a [Proxy].
type Options struct {
	// TCP passes connections on as plain bytes. Each then stays with the target that it first reached.
	TCP bool
	// Hold is how long a request waits while there is no target, or none that takes connections.
	// After that it is answered 503, or in TCP mode closed, unless a target is expected.
	Hold time.Duration
}

// Proxy is safe for concurrent use.
type Proxy struct {
	listener *net.TCPListener
	server   *http.Server // nil in TCP mode
	hold     time.Duration
	expected atomic.Bool
	closing  chan struct{}
	life     context.Context // parent of every target's
	end      context.CancelFunc

	mu       sync.Mutex
	target   *Target
	switched chan struct{} // closed and replaced by each Switch
}

// Listen takes the address and serves it, at first with no target.
func Listen(address string, options Options) (*Proxy, error) {
	listener, err := Bind(address)
	if err != nil {
		return nil, err
	}
	return Serve(listener, options), nil
}

// Bind takes the address. Connections wait until it is served.
func Bind(address string) (*net.TCPListener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, cannotListen(address, err)
	}
	return listener.(*net.TCPListener), nil
}

// CheckFree fails as [Listen] would.
func CheckFree(address string) error {
	listener, err := Bind(address)
	if err != nil {
		return err
	}
	return listener.Close()
}

// Serve is [Listen] for an address that is already taken.
func Serve(listener *net.TCPListener, options Options) *Proxy {
	p := &Proxy{listener: listener, hold: options.Hold, closing: make(chan struct{}), switched: make(chan struct{})}
	p.life, p.end = context.WithCancel(context.Background())
	if options.TCP {
		go p.serveTCP()
	} else {
		p.server = p.newServer()
		go p.server.Serve(listener) //nolint:errcheck // It outlasts passing errors, and returns at Shutdown.
	}
	return p
}

func cannotListen(address string, err error) error {
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		err = failed.Err // The rest repeats the address.
	}
	if errors.Is(err, fs.ErrPermission) {
		return fault.New(fault.Refused, "this user may not listen on %s: %w", address, err).Fix("Give the service a listen port above 1023, and put a web server in front.")
	}
	return fault.New(fault.Busy, "cannot listen on %s: %w", address, err).Fix("Stop the program that holds this port, or give the service another listen address.")
}

// Listener is the socket that is being served.
func (p *Proxy) Listener() *net.TCPListener { return p.listener }

// Expect says whether a target is on its way. While one is, requests are held past [Options.Hold].
func (p *Proxy) Expect(expected bool) { p.expected.Store(expected) }

// Switch sends all further traffic, and any that is being held, to address (host:port).
// With "" it is held. The result is the previous target, or nil; drain it to free its connections.
// Switching back to an address that is still draining is safe: that drain ends only what came before.
func (p *Proxy) Switch(address string) *Target {
	var next *Target
	if address != "" {
		next = newTarget(p.life, address)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	previous := p.target
	p.target = next
	close(p.switched)
	p.switched = make(chan struct{})
	return previous
}

// Shutdown frees the address at once, lets requests finish until ctx ends, and cuts off the rest.
// Call it once.
func (p *Proxy) Shutdown(ctx context.Context) {
	close(p.closing)
	_ = p.listener.Close() // Nothing is buffered in a listener.
	if p.server != nil {
		_ = p.server.Shutdown(ctx) // It fails when ctx ends, and Close deals with what is left.
		defer p.server.Close()
	}
	p.Switch("").Drain(ctx)
	p.end()
}

// deliver calls send with the current target. While that fails with a [dialError],
// it waits for the next target, or for the same one to come back.
func (p *Proxy) deliver(ctx context.Context, send func(*Target) error) error {
	var giveUp time.Time
	for {
		expected := p.expected.Load() // It is read first, since it ends with the switch.
		switched, err := p.attempt(send)
		if _, unreached := errors.AsType[dialError](err); !unreached {
			return err
		}
		select {
		case <-switched:
			continue // There is a new target already, so this needs no holding.
		default:
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(p.hold)
		}
		if !expected && !time.Now().Before(giveUp) {
			return errNoTarget
		}
		select {
		case <-switched:
		case <-time.After(redial):
		case <-p.closing:
			return errNoTarget
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (p *Proxy) attempt(send func(*Target) error) (switched <-chan struct{}, err error) {
	p.mu.Lock()
	target, switched := p.target, p.switched
	if target == nil {
		p.mu.Unlock()
		return switched, dialError{errNoTarget}
	}
	// Counted under the lock, so a drain sees every request that began before its switch.
	target.busy.Add(1)
	p.mu.Unlock()
	defer target.busy.Done()
	return switched, send(target)
}
