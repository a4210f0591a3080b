package proxy

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestNoRequestFailsWhileSwitching(t *testing.T) {
	testkit.Long(t)
	const connections, switches, requestsEach = 32, 20, 100
	for name, tcp := range map[string]bool{"http": false, "tcp": true} {
		t.Run(name, func(t *testing.T) {
			p := start(t, Options{TCP: tcp}) // No holding, which could hide a gap.
			var served atomic.Int64
			release := func(n int) *httptest.Server {
				return serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if tcp {
						w.Header().Set("Connection", "close")
					}
					named(strconv.Itoa(n)+" ")(w, r)
					served.Add(1)
				}))
			}
			live := release(0)
			p.Switch(address(live))

			var load sync.WaitGroup
			var stop atomic.Bool
			var newest atomic.Int64
			defer load.Wait()
			defer stop.Store(true)
			for range connections {
				client := newClient(t)
				load.Go(func() {
					for !stop.Load() {
						atLeast := int(newest.Load())
						got := post(client, p, "sent")
						number, body, _ := strings.Cut(got.body, " ")
						if n, _ := strconv.Atoi(number); got.err != nil || body != "sent" || n < atLeast {
							t.Errorf("with release %d live: %+v", atLeast, got)
							return
						}
					}
				})
			}
			for n := 1; n <= switches; n++ {
				enough := served.Load() + requestsEach
				testkit.Eventually(t, "more requests", func() bool { return served.Load() >= enough || t.Failed() })
				next := release(n)
				old := p.Switch(address(next))
				newest.Store(int64(n))
				testkit.Equal(t, old.Drain(t.Context()), true)
				live.CloseClientConnections()
				live.Close()
				live = next
			}
		})
	}
}

func TestHeldUntilATargetTakesConnections(t *testing.T) {
	for name, c := range map[string]struct {
		tcp    bool
		before string
	}{
		"http, none": {false, ""}, "http, dead": {false, dead(t)},
		"tcp, none": {true, ""}, "tcp, dead": {true, dead(t)},
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t, Options{TCP: c.tcp, Hold: testkit.Timeout})
			p.Switch(c.before)
			client := newClient(t)
			answer := later(func() reply { return post(client, p, " with its body") })
			pending(t, answer)
			old := p.Switch(address(serve(t, named("next"))))
			testkit.Equal(t, testkit.Receive(t, answer), ok("next with its body"))
			testkit.Equal(t, old.Drain(t.Context()), true)
		})
	}
}

func TestHeldWhileAReleaseRestartsOnItsPort(t *testing.T) {
	first := serve(t, named("first"))
	p := start(t, Options{Hold: testkit.Timeout})
	p.Switch(address(first))
	first.Close()
	answer := later(func() reply { return post(newClient(t), p, "") })
	pending(t, answer)

	listener, err := net.Listen("tcp", address(first))
	testkit.Must(t, err)
	second := &httptest.Server{Listener: listener, Config: &http.Server{Handler: named("second")}}
	second.Start()
	defer second.Close()
	testkit.Equal(t, testkit.Receive(t, answer), ok("second"))
}

func TestHoldEnds(t *testing.T) {
	p := start(t, Options{Hold: redial})
	p.Switch(dead(t))
	client := newClient(t)
	for range 3 { // The unread body must not spoil the connection for the next request.
		testkit.Equal(t, post(client, p, "unread"), reply{status: http.StatusServiceUnavailable, body: "The service is not running.\n"})
	}
}

func TestRequestThatArrivedIsNotRepeated(t *testing.T) {
	var calls atomic.Int64
	p := inFront(t, func(http.ResponseWriter, *http.Request) {
		calls.Add(1)
		panic(http.ErrAbortHandler)
	})
	testkit.Equal(t, post(newClient(t), p, "pay once").status, http.StatusBadGateway)
	testkit.Equal(t, calls.Load(), 1)
}

// slow starts a request, which the service answers once finish is called.
func slow(t *testing.T, p *Proxy) (service string, answer <-chan reply, finish func()) {
	arrived, finished := make(chan bool), make(chan bool)
	service = address(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength == 0 {
			arrived <- true
			select {
			case <-finished:
			case <-r.Context().Done():
				return
			}
		}
		named("slow")(w, r)
	})))
	p.Switch(service)
	client := newClient(t)
	answer = later(func() reply { return post(client, p, "") })
	testkit.Receive(t, arrived)
	return service, answer, func() { close(finished) }
}

func TestDrainWaitsForRequests(t *testing.T) {
	p := start(t, Options{})
	_, answer, finish := slow(t, p)
	old := p.Switch(address(serve(t, named("new"))))
	drained := later(func() bool { return old.Drain(t.Context()) })
	testkit.Equal(t, post(newClient(t), p, ""), ok("new"))
	pending(t, drained)
	finish()
	testkit.Equal(t, testkit.Receive(t, answer), ok("slow"))
	testkit.Equal(t, testkit.Receive(t, drained), true)
}

func TestDrainCutsOffOnlyWhatCameBeforeItsSwitch(t *testing.T) {
	p := start(t, Options{})
	service, answer, _ := slow(t, p)
	old := p.Switch(dead(t))
	p.Switch(service)
	testkit.Equal(t, old.Drain(expired()), false)
	testkit.Equal(t, testkit.Receive(t, answer).status, http.StatusBadGateway)
	testkit.Equal(t, post(newClient(t), p, " again"), ok("slow again"))
}

func TestShutdownLetsRequestsFinishAndFreesTheAddress(t *testing.T) {
	p, err := Listen("127.0.0.1:0", Options{})
	testkit.Must(t, err)
	_, answer, finish := slow(t, p)

	_, err = Listen(p.Addr(), Options{})
	if !fault.Is(err, fault.Busy) || !strings.Contains(err.Error(), p.Addr()) {
		t.Fatalf("a taken port gave %v", err)
	}
	down := later(func() bool { p.Shutdown(t.Context()); return true })
	pending(t, down)
	finish()
	testkit.Equal(t, testkit.Receive(t, answer), ok("slow"))
	testkit.Receive(t, down)

	successor, err := Listen(p.Addr(), Options{})
	testkit.Must(t, err)
	successor.Shutdown(t.Context())
}
