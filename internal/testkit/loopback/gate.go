package loopback

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

const anyPort = "127.0.0.1:0"

type gateState int

const (
	passing gateState = iota
	refusing
	hanging
)

// gate is the listener that clients reach. It goes on listening in every state,
// so that no other test is handed its port.
type gate struct {
	net.Listener
	accepted atomic.Int64

	mu    sync.Mutex
	state gateState
	conns map[*gatedConn]struct{}
}

func newGate(t testing.TB) *gate {
	t.Helper()
	listener, err := net.Listen("tcp", anyPort)
	testkit.Must(t, err)
	return &gate{Listener: listener, conns: map[*gatedConn]struct{}{}}
}

func (g *gate) Accept() (net.Conn, error) {
	for {
		accepted, err := g.Listener.Accept()
		if err != nil {
			return nil, err
		}
		g.accepted.Add(1)
		conn := &gatedConn{Conn: accepted, gate: g}
		g.mu.Lock()
		g.conns[conn] = struct{}{}
		kept := g.apply(conn)
		g.mu.Unlock()
		if kept {
			return conn, nil
		}
	}
}

// Close also drops the connections, which clients would otherwise keep in their pools.
func (g *gate) Close() error {
	g.set(refusing)
	return g.Listener.Close()
}

func (g *gate) set(state gateState) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.state = state
	for conn := range g.conns {
		g.apply(conn)
	}
}

// apply brings conn into the gate's state, under g.mu. One that hung has lost bytes,
// so it can never pass again.
func (g *gate) apply(conn *gatedConn) (kept bool) {
	switch {
	case g.state == hanging:
		conn.hung.Store(true)
	case g.state == refusing || conn.hung.Load():
		conn.reset()
		delete(g.conns, conn)
		return false
	}
	return true
}

// gatedConn swallows everything, in both directions, once it has hung.
type gatedConn struct {
	net.Conn
	gate *gate
	hung atomic.Bool
}

func (c *gatedConn) Read(p []byte) (int, error) {
	for {
		n, err := c.Conn.Read(p)
		if err != nil || !c.hung.Load() {
			return n, err
		}
	}
}

func (c *gatedConn) Write(p []byte) (int, error) {
	if c.hung.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

// Close leaves a hung connection for the gate to drop, since closing it would be an answer.
func (c *gatedConn) Close() error {
	c.gate.mu.Lock()
	defer c.gate.mu.Unlock()
	if c.hung.Load() {
		return nil
	}
	delete(c.gate.conns, c)
	return c.Conn.Close()
}

func (c *gatedConn) reset() {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0)
	}
	_ = c.Conn.Close()
}
