package loopback

import (
	"context"
	"io"
	"sync/atomic"
	"time"
)

// stepsPerSecond keeps a slow body moving steadily, so that it never looks stalled.
const stepsPerSecond = 20

// pacedBody reads no faster than rate, in bytes a second, unless that is 0.
type pacedBody struct {
	io.ReadCloser
	ctx   context.Context
	rate  *atomic.Int64
	ended bool
}

func (b *pacedBody) Read(p []byte) (int, error) {
	// The transport reads once past the end of a request's body. By then the server may have
	// closed it to start the response, and the error would cut that response short.
	if b.ended {
		return 0, io.EOF
	}
	rate := b.rate.Load()
	if rate > 0 {
		p = p[:min(len(p), int(rate/stepsPerSecond)+1)]
	}
	n, err := b.ReadCloser.Read(p)
	b.ended = err == io.EOF
	if rate > 0 {
		if err := sleep(b.ctx, time.Duration(n)*time.Second/time.Duration(rate)); err != nil {
			return 0, err
		}
	}
	return n, err
}
