package loopback

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// proxy stands in front of an HTTP server to count, slow and intercept its requests.
type proxy struct {
	disk       *disk
	pool       *http.Transport
	delay      atomic.Int64 // a time.Duration
	rate       atomic.Int64 // bytes a second, or 0
	retryAfter atomic.Pointer[string]

	mu          sync.Mutex
	requests    []string
	interceptor interceptor
}

func startProxy(t testing.TB, gate *gate, server server) *proxy {
	p := &proxy{disk: server.disk, pool: &http.Transport{MaxIdleConnsPerHost: 128, DisableCompression: true}}
	quiet := slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	front := &httptest.Server{Listener: gate, Config: &http.Server{Handler: &httputil.ReverseProxy{
		// The Host header stays the client's: S3 signs it, and WebDAV compares it with Destination.
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", server.addr },
		Transport: p,
		ErrorLog:  quiet,
	}}}
	front.Start()
	t.Cleanup(func() {
		front.Close()
		p.pool.CloseIdleConnections()
	})
	return p
}

func (p *proxy) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx := req.Context()
	p.mu.Lock()
	p.requests = append(p.requests, req.Method+" "+req.URL.RequestURI())
	intercept := p.interceptor
	p.mu.Unlock()

	if err := sleep(ctx, time.Duration(p.delay.Load())); err != nil {
		return nil, err
	}
	if req.Body != nil {
		req = req.Clone(ctx)
		req.Body = &pacedBody{ReadCloser: req.Body, ctx: ctx, rate: &p.rate}
	}
	resp, err := intercept.roundTrip(p.send, req)
	if err != nil {
		return nil, err
	}
	if value := p.retryAfter.Load(); value != nil && resp.Body == http.NoBody && resp.StatusCode >= http.StatusBadRequest {
		resp.Header.Set("Retry-After", *value)
	}
	resp.Body = &pacedBody{ReadCloser: resp.Body, ctx: ctx, rate: &p.rate}
	return resp, nil
}

func (p *proxy) send(req *http.Request) (*http.Response, error) {
	p.disk.expireListings()
	return p.pool.RoundTrip(req)
}

func (p *proxy) takeRequests() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	requests := p.requests
	p.requests = nil
	return requests
}

func (p *proxy) setInterceptor(f interceptor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.interceptor = f
}

func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
