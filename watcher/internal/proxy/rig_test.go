package proxy

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

func start(t testing.TB, options Options) *Proxy {
	t.Helper()
	p, err := Listen("127.0.0.1:0", options)
	testkit.Must(t, err)
	t.Cleanup(func() { p.Shutdown(t.Context()) })
	return p
}

// inFront starts a service, and a proxy that points at it.
func inFront(t *testing.T, service http.HandlerFunc) *Proxy {
	t.Helper()
	p := start(t, Options{Hold: testkit.Timeout})
	p.Switch(address(serve(t, service)))
	return p
}

func serve(t testing.TB, handler http.Handler) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func address(server *httptest.Server) string { return server.Listener.Addr().String() }

// named answers with its name and the request's body.
func named(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = io.WriteString(w, name+string(body))
	}
}

// dead gives an address that refuses connections and that no other program can take:
// that of the calling end of a connection of our own.
func dead(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return dial(t, listener.Addr().String()).LocalAddr().String()
}

func dial(t *testing.T, address string) *net.TCPConn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	testkit.Must(t, err)
	testkit.Must(t, conn.SetDeadline(time.Now().Add(testkit.Timeout)))
	t.Cleanup(func() { _ = conn.Close() })
	return conn.(*net.TCPConn)
}

type reply struct {
	status int
	body   string
	err    error
}

func ok(body string) reply { return reply{status: http.StatusOK, body: body} }

// post is not repeated by the client, so every failure shows.
func post(client *http.Client, p *Proxy, body string) reply {
	response, err := client.Post("http://"+p.Addr(), "text/plain", strings.NewReader(body))
	if err != nil {
		return reply{err: err}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, string(text), err}
}

func newClient(t testing.TB) *http.Client {
	client := &http.Client{Transport: &http.Transport{DisableCompression: true}, Timeout: testkit.Timeout}
	t.Cleanup(client.CloseIdleConnections)
	return client
}

func later[T any](f func() T) <-chan T {
	result := make(chan T, 1)
	go func() { result <- f() }()
	return result
}

// pending fails if there is a result already, or after time enough for several redials.
func pending[T any](t *testing.T, result <-chan T) {
	t.Helper()
	select {
	case value := <-result:
		t.Fatalf("ended too soon, with %+v", value)
	case <-time.After(4 * redial):
	}
}

func expired() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func expect(t *testing.T, from io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(from, got)
	testkit.Must(t, err)
	testkit.Equal(t, string(got), want)
}

func say(t *testing.T, to io.Writer, text string) {
	t.Helper()
	_, err := io.WriteString(to, text)
	testkit.Must(t, err)
}

// Addr is the address being served, with the port that the system chose for ":0".
func (p *Proxy) Addr() string { return p.listener.Addr().String() }
