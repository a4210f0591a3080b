package loopback

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
)

type (
	interceptor func(req *http.Request, forward func() int) (status int)
	sender      func(*http.Request) (*http.Response, error)
)

// roundTrip lets f decide what becomes of req. It holds both bodies in memory, so that
// a forwarded request takes effect whole whatever f does to the client. A nil f streams.
func (f interceptor) roundTrip(send sender, req *http.Request) (*http.Response, error) {
	if f == nil {
		return send(req)
	}
	detached := req.Clone(context.WithoutCancel(req.Context()))
	if req.Body != nil {
		body, err := io.ReadAll(req.Body)
		if err != nil {
			return nil, err
		}
		req.Body, detached.Body = replay(body), replay(body)
	}
	forward := sync.OnceValues(func() (*http.Response, error) { return fetchWhole(send, detached) })
	var forwarded atomic.Bool
	status := f(req, func() int {
		forwarded.Store(true)
		resp, err := forward() //nolint:bodyclose // the body is in memory
		if err != nil {
			return http.StatusBadGateway
		}
		return resp.StatusCode
	})
	if status == 0 && req.Method == http.MethodGet && !forwarded.Load() {
		return send(req) // To hold a large download would look like silence to the client.
	}
	if status == 0 {
		return forward()
	}
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: http.NoBody}, nil
}

func fetchWhole(send sender, req *http.Request) (*http.Response, error) {
	resp, err := send(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	resp.Body = replay(body)
	return resp, nil
}

func replay(body []byte) io.ReadCloser { return io.NopCloser(bytes.NewReader(body)) }
