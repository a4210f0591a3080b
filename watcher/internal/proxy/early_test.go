package proxy

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

const (
	uploadBytes = 8 << 20
	uploads     = 60
	tooLarge    = "HTTP/1.1 413 Too Large\r\nConnection: close\r\n"
)

// refusal is what a service says before it hangs up on an upload, and the text in that.
type refusal struct{ raw, body string }

func refusals() map[string]refusal {
	page := strings.Repeat("too large ", 800) // More than one read's worth.
	return map[string]refusal{
		"no text":          {tooLarge + "Content-Length: 0\r\n\r\n", ""},
		"of stated length": {fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", tooLarge, len(page), page), page},
		"in chunks":        {fmt.Sprintf("%sTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", tooLarge, len(page), page), page},
		"up to the close":  {tooLarge + "\r\n" + page, page},
	}
}

func (r refusal) reply() reply { return reply{status: http.StatusRequestEntityTooLarge, body: r.body} }

// refusing starts a service that reads a request's head, answers and closes. The unread body makes that a reset.
func refusing(t *testing.T, answer string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if _, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
				_, _ = io.WriteString(conn, answer)
			}
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

// uploadRequests make each kind of large request.
func uploadRequests(p *Proxy) map[string]func() *http.Request {
	content := make([]byte, uploadBytes)
	plain := func() *http.Request {
		r, _ := http.NewRequest(http.MethodPost, "http://"+p.Addr(), bytes.NewReader(content))
		return r
	}
	return map[string]func() *http.Request{
		"of stated length": plain,
		"in chunks":        func() *http.Request { r := plain(); r.ContentLength = -1; return r },
		"announced":        func() *http.Request { r := plain(); r.Header.Set("Expect", "100-continue"); return r },
	}
}

// readReply passes over a "100 Continue".
func readReply(from io.Reader) reply {
	for buffered := bufio.NewReader(from); ; {
		response, err := http.ReadResponse(buffered, nil)
		if err != nil {
			return reply{err: err}
		}
		text, err := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if response.StatusCode != http.StatusContinue {
			return reply{response.StatusCode, string(text), err}
		}
	}
}

// wantRefused has that many clients upload at once, each in the way of send.
func wantRefused(t *testing.T, p *Proxy, clients int, want reply, send func(net.Conn, *http.Request) reply) {
	t.Helper()
	for kind, request := range uploadRequests(p) {
		replies := make([]reply, clients)
		var all sync.WaitGroup
		for i := range replies {
			conn := dial(t, p.Addr())
			all.Go(func() {
				replies[i] = send(conn, request())
				_ = conn.Close()
			})
		}
		all.Wait()
		for _, got := range replies {
			if got != want {
				t.Errorf("an upload %s got %d, %d bytes and %v", kind, got.status, len(got.body), got.err)
				break
			}
		}
	}
}

func readWhileSending(conn net.Conn, r *http.Request) reply {
	go r.Write(conn) //nolint:errcheck // The reply is what counts.
	return readReply(conn)
}

func readAfterSending(conn net.Conn, r *http.Request) reply {
	if err := r.Write(conn); err != nil {
		return reply{err: err}
	}
	return readReply(conn)
}

func TestEarlyAnswerIsPassedOn(t *testing.T) {
	testkit.Long(t)
	for name, refusal := range refusals() {
		t.Run(name, func(t *testing.T) {
			p := start(t, Options{})
			p.Switch(refusing(t, refusal.raw))
			wantRefused(t, p, uploads, refusal.reply(), readWhileSending)
		})
	}
}

func TestTCPEarlyAnswerIsPassedOn(t *testing.T) {
	testkit.Long(t)
	refusal := refusals()["of stated length"]
	p := start(t, Options{TCP: true})
	p.Switch(refusing(t, refusal.raw))
	wantRefused(t, p, uploads, refusal.reply(), readWhileSending)
	wantRefused(t, p, 2, refusal.reply(), readAfterSending)
	testkit.Equal(t, p.Switch("").Drain(t.Context()), true)
}

func TestEarlyAnswerEndsThoughTheUploadHasStopped(t *testing.T) {
	for name, refusal := range refusals() {
		t.Run(name, func(t *testing.T) {
			p := start(t, Options{})
			p.Switch(refusing(t, refusal.raw))
			conn := dial(t, p.Addr())
			say(t, conn, "PUT / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nstart\r\n")
			testkit.Equal(t, readReply(conn), refusal.reply())
		})
	}
}

func TestHangUpOnAnUploadIsABadGateway(t *testing.T) {
	p := start(t, Options{})
	p.Switch(refusing(t, ""))
	wantRefused(t, p, 2, reply{status: http.StatusBadGateway, body: "The service did not answer.\n"}, readWhileSending)
	testkit.Equal(t, p.Switch("").Drain(t.Context()), true)
}

func TestConnectionIsKeptAfterAWholeUpload(t *testing.T) {
	conn := dial(t, inFront(t, named("got ")).Addr())
	for _, body := range []string{"Content-Length: 2\r\n\r\nit", "Transfer-Encoding: chunked\r\n\r\n2\r\nit\r\n0\r\n\r\n", "Content-Length: 2\r\n\r\nit"} {
		say(t, conn, "PUT / HTTP/1.1\r\nHost: h\r\n"+body)
		testkit.Equal(t, readReply(conn), ok("got it"))
	}
}

func TestUpgradedConnectionEndsWhenItsServiceHangsUp(t *testing.T) {
	p := start(t, Options{})
	p.Switch(refusing(t, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: raw\r\n\r\n"))
	conn := dial(t, p.Addr())
	say(t, conn, "GET / HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: raw\r\n\r\n")
	expect(t, conn, "HTTP/1.1 101")
	go conn.Write(make([]byte, uploadBytes)) //nolint:errcheck // It is cut off.
	old := p.Switch("")
	testkit.Equal(t, testkit.Receive(t, later(func() bool { return old.Drain(t.Context()) })), true)
}
