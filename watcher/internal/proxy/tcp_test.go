package proxy

import (
	"io"
	"net"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

// connect gives both ends of a connection through a TCP proxy.
func connect(t *testing.T, p *Proxy) (client, service *net.TCPConn) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	defer listener.Close()
	p.Switch(listener.Addr().String())
	client = dial(t, p.Addr())
	accepted, err := listener.Accept()
	testkit.Must(t, err)
	t.Cleanup(func() { _ = accepted.Close() })
	return client, accepted.(*net.TCPConn)
}

func rest(t *testing.T, from io.Reader) string {
	t.Helper()
	text, err := io.ReadAll(from)
	testkit.Must(t, err)
	return string(text)
}

func TestTCPServiceMaySpeakFirstAndLast(t *testing.T) {
	p := start(t, Options{TCP: true})
	client, service := connect(t, p)
	say(t, service, "hello\x00")
	expect(t, client, "hello\x00")

	old := p.Switch("")
	drained := later(func() bool { return old.Drain(t.Context()) })
	say(t, client, "question")
	testkit.Must(t, client.CloseWrite())
	testkit.Equal(t, rest(t, service), "question")
	pending(t, drained)

	say(t, service, "answer")
	testkit.Must(t, service.Close())
	testkit.Equal(t, rest(t, client), "answer")
	testkit.Equal(t, testkit.Receive(t, drained), true)
}

func TestTCPDrainClosesBothEnds(t *testing.T) {
	p := start(t, Options{TCP: true})
	client, service := connect(t, p)
	testkit.Equal(t, p.Switch("").Drain(expired()), false)
	testkit.Equal(t, rest(t, client), "")
	testkit.Equal(t, rest(t, service), "")
}

func TestTCPHoldEnds(t *testing.T) {
	p := start(t, Options{TCP: true, Hold: redial})
	testkit.Equal(t, rest(t, dial(t, p.Addr())), "")
}
