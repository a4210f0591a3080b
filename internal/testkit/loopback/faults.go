package loopback

import (
	"net/http"
	"time"
)

// Refuse drops the open connections and resets each new one, until [Remote.Restore].
// For [Local] it puts an empty folder in place of the real one, like an unmounted drive.
func (r *Remote) Refuse() {
	if r.drive != nil {
		r.drive.unmount()
		return
	}
	r.gate.set(refusing)
}

// Hang keeps and accepts connections but passes nothing either way, until [Remote.Restore].
// It does not apply to [Local].
func (r *Remote) Hang() {
	if r.gate == nil {
		panic("loopback: a local folder cannot hang")
	}
	r.gate.set(hanging)
}

// Restore ends [Remote.Refuse] or [Remote.Hang], and drops the connections that hung.
// For [Local], whatever was written to the empty folder is gone.
func (r *Remote) Restore() {
	if r.drive != nil {
		r.drive.mount()
		return
	}
	r.gate.set(passing)
}

// Requests gives "METHOD path?query" for each HTTP request since the last call.
func (r *Remote) Requests() []string {
	return r.httpProxy().takeRequests()
}

// Connections counts those that were opened since the last call. On SFTP and FTP each is a login.
func (r *Remote) Connections() int { return int(r.gate.accepted.Swap(0)) }

// SetRetryAfter gives that header to the answers that [Remote.Intercept] makes up.
func (r *Remote) SetRetryAfter(value string) {
	r.httpProxy().retryAfter.Store(&value)
}

// Delay holds up each HTTP request by d.
func (r *Remote) Delay(d time.Duration) {
	r.httpProxy().delay.Store(int64(d))
}

// Throttle slows each HTTP request and response body, those under way included; 0 lifts it.
// A client's socket takes the first few MiB of an upload at once, whatever the rate.
func (r *Remote) Throttle(bytesPerSecond int) {
	r.httpProxy().rate.Store(int64(bytesPerSecond))
}

// Intercept hands each HTTP request to f, on the request's own goroutine; nil removes it.
// Calling forward performs the request, even if its client has since died, and gives its
// status. When f returns 0 the client gets the real response, whether or not f called
// forward; otherwise it gets that status and no body.
func (r *Remote) Intercept(f func(req *http.Request, forward func() int) (status int)) {
	r.httpProxy().setInterceptor(f)
}

func (r *Remote) httpProxy() *proxy {
	if r.proxy == nil {
		panic("loopback: this remote does not speak HTTP")
	}
	return r.proxy
}
