package proxy

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/websocket"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestRequestAndReplyPassUnchanged(t *testing.T) {
	const target = "//a/../b%2Fc?x=1;y=%zz"
	p := inFront(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Content-Type"] = nil
		w.Header().Set("Trailer", "Sum")
		w.WriteHeader(http.StatusTeapot)
		fmt.Fprintf(w, "<html>%s %s %s %v", r.Method, r.Host, r.RequestURI, r.Header)
		w.Header().Set("Sum", "42")
	})
	conn := dial(t, p.Addr())
	say(t, conn, "PURGE "+target+" HTTP/1.1\r\nHost: shop.example\r\nCookie: a=b\r\nConnection: Hop\r\nHop: 1\r\n\r\n")
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	testkit.Must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testkit.Must(t, err)
	testkit.Equal(t, string(body), "<html>PURGE shop.example "+target+
		" map[Cookie:[a=b] X-Forwarded-For:[127.0.0.1] X-Forwarded-Host:[shop.example] X-Forwarded-Proto:[http]]")
	testkit.Equal(t, response.StatusCode, http.StatusTeapot)
	testkit.Equal(t, response.Header.Get("Content-Type"), "")
	testkit.Equal(t, response.Trailer.Get("Sum"), "42")
}

func TestForwardedHeadersAreBelievedOnlyFromThisMachine(t *testing.T) {
	for peer, want := range map[string]string{
		"127.0.0.1:1": "map[Forwarded:[for=x] X-Forwarded-For:[198.51.100.7, 127.0.0.1] X-Forwarded-Host:[claimed] X-Forwarded-Proto:[https]]",
		"[::1]:1":     "map[Forwarded:[for=x] X-Forwarded-For:[198.51.100.7, ::1] X-Forwarded-Host:[claimed] X-Forwarded-Proto:[https]]",
		"192.0.2.1:1": "map[X-Forwarded-For:[192.0.2.1] X-Forwarded-Host:[example.com] X-Forwarded-Proto:[http]]",
	} {
		r := httputil.ProxyRequest{In: httptest.NewRequest(http.MethodGet, "/", nil), Out: &http.Request{Header: http.Header{}}}
		r.In.RemoteAddr = peer
		r.In.Header = http.Header{"Forwarded": {"for=x"}, "X-Forwarded-For": {"198.51.100.7"}, "X-Forwarded-Host": {"claimed"}, "X-Forwarded-Proto": {"https"}}
		setForwarded(&r)
		testkit.Equal(t, fmt.Sprint(r.Out.Header), want)
	}
}

func TestReplyStreams(t *testing.T) {
	for name, header := range map[string][2]string{"events": {"Content-Type", "text/event-stream"}, "of stated length": {"Content-Length", "1000"}} {
		t.Run(name, func(t *testing.T) {
			hungUp := make(chan bool, 1)
			p := inFront(t, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set(header[0], header[1])
				fmt.Fprint(w, "first")
				w.(http.Flusher).Flush()
				<-r.Context().Done()
				hungUp <- true
			})
			response, err := newClient(t).Get("http://" + p.Addr())
			testkit.Must(t, err)
			expect(t, response.Body, "first")
			testkit.Must(t, response.Body.Close())
			testkit.Receive(t, hungUp)
		})
	}
}

func TestBodiesStreamBothWaysAtOnce(t *testing.T) {
	p := inFront(t, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		for lines := bufio.NewScanner(r.Body); lines.Scan(); {
			fmt.Fprint(w, strings.ToUpper(lines.Text()))
			w.(http.Flusher).Flush()
		}
	})
	conn := dial(t, p.Addr())
	say(t, conn, "POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n4\r\none\n\r\n")
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	testkit.Must(t, err)
	defer response.Body.Close()
	expect(t, response.Body, "ONE")
	say(t, conn, "4\r\ntwo\n\r\n0\r\n\r\n")
	expect(t, response.Body, "TWO")
}

func TestRefusalArrivesBeforeTheUpload(t *testing.T) {
	p := inFront(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusRequestEntityTooLarge) })
	conn := dial(t, p.Addr())
	say(t, conn, "PUT / HTTP/1.1\r\nHost: h\r\nContent-Length: 9000000\r\n\r\nthe start")
	expect(t, conn, "HTTP/1.1 413")
}

func TestReplyCutShortDoesNotLookWhole(t *testing.T) {
	p := inFront(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "half")
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	})
	if got := post(newClient(t), p, "x"); got.err == nil {
		t.Fatalf("got %+v", got)
	}
}

func TestWebSocketStaysWithItsReleaseUntilTheDrainEnds(t *testing.T) {
	p := inFront(t, websocket.Handler(func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }).ServeHTTP)
	socket, err := websocket.Dial("ws://"+p.Addr(), "", "http://"+p.Addr())
	testkit.Must(t, err)
	defer socket.Close()
	testkit.Must(t, socket.SetDeadline(time.Now().Add(testkit.Timeout)))
	say(t, socket, "before")
	expect(t, socket, "before")

	old := p.Switch(dead(t))
	say(t, socket, "after")
	expect(t, socket, "after")

	testkit.Equal(t, old.Drain(expired()), false)
	_, err = socket.Read(make([]byte, 1))
	testkit.Equal(t, err, io.EOF)
	testkit.Equal(t, old.Drain(t.Context()), true)
}
