package loopback

import (
	"io"
	"net"
	"sync"
	"testing"
)

// startRelay joins each connection through the gate to one of its own to the current server.
func startRelay(t testing.TB, gate *gate, current func() server) {
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := gate.Accept()
			if err != nil {
				return
			}
			server := current()
			upstream, err := net.Dial("tcp", server.addr)
			if err != nil {
				t.Errorf("loopback: %v", err)
				_ = client.Close()
				continue
			}
			running.Go(func() { pour(expiringConn{upstream, server.disk}, client) })
			running.Go(func() { pour(client, upstream) })
		}
	})
	t.Cleanup(func() {
		_ = gate.Close()
		running.Wait()
	})
}

// expiringConn takes every write for a new request, since SSH hides where one begins.
type expiringConn struct {
	net.Conn
	disk *disk
}

func (c expiringConn) Write(p []byte) (int, error) {
	c.disk.expireListings()
	return c.Conn.Write(p)
}

func pour(to, from net.Conn) {
	_, _ = io.Copy(to, from)
	_ = to.Close()
}
