package remote

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rclone/rclone/fs"
	"github.com/rclone/rclone/lib/env"
	"github.com/rclone/rclone/lib/rest"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

const (
	// loginPause is how long refused credentials are left alone. A server may ban a machine that keeps trying.
	loginPause = 15 * time.Minute
	// maxPause is the longest that a Retry-After header can hold up mail.
	maxPause = 24 * time.Hour
	// shortPause is waited out, where a longer one ends the visit.
	shortPause = 3 * time.Second
	// firstBackOff is for a remote that throttles without saying for how long. It doubles each time.
	firstBackOff = 10 * time.Second
	maxBackOff   = 15 * time.Minute
	// backOffMemory is how long a remote must go without throttling for the doubling to start over.
	backOffMemory = 5 * time.Minute
)

const pauseFormat statefile.Format[pause] = 1

// pause is a time in which a remote is left alone.
type pause struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	// Digest is that of the settings to which the pause applies.
	Digest string `json:"digest"`
	// Refusal is set if the cause is a refused login and not throttling.
	Refusal *fault.Error `json:"refusal,omitempty"`
}

// remaining is zero if the clock has been set back since the pause began.
func (p pause) remaining() time.Duration {
	now := time.Now()
	if now.Before(p.Since) || p.Until.Sub(p.Since) > maxPause {
		return 0
	}
	return max(p.Until.Sub(now), 0)
}

// pauses keeps a remote's last pause, and shares it with other processes through a file.
// The file is a cache: losing it costs one early request, so no failure to read or write it is an error.
type pauses struct {
	remote *Remote
	path   string

	mu   sync.Mutex
	last pause
	// unsaved says that the file is older than last, as on a full disk.
	unsaved bool
}

func (s *pauses) get() pause {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last
}

// reload learns what other processes have met.
func (s *pauses) reload() pause {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.path != "" && !s.unsaved {
		s.last, _, _ = pauseFormat.Load(s.path)
	}
	return s.last
}

// begin starts a pause, under s.mu.
func (s *pauses) begin(length time.Duration, digest string, refusal *fault.Error) {
	now := time.Now().UTC()
	s.last = pause{Since: now, Until: now.Add(min(length, maxPause)), Digest: digest, Refusal: refusal}
	if s.path != "" {
		s.unsaved = pauseFormat.Save(s.path, s.last) != nil
	}
}

func (s *pauses) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = pause{}
	if s.path != "" {
		s.unsaved = statefile.Remove(s.path) != nil
	}
}

func (s *pauses) refuseLogin(refusal *fault.Error) {
	digest := s.remote.loginDigest()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.begin(loginPause, digest, refusal)
}

// throttle pauses for as long as the remote has asked, or backs off if that is zero. It gives the pause as an error.
func (s *pauses) throttle(asked time.Duration) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	earlier := s.last
	if !s.isThrottle(earlier) {
		earlier = pause{}
	}
	if left := earlier.remaining(); left > 0 && left >= asked {
		return s.throttled(earlier)
	}
	if asked <= 0 {
		asked = firstBackOff
		if time.Since(earlier.Until).Abs() < backOffMemory {
			asked = min(max(asked, 2*earlier.Until.Sub(earlier.Since)), maxBackOff)
		}
	}
	s.begin(asked, s.remote.pathDigest(), nil)
	return s.throttled(s.last)
}

func (s *pauses) isThrottle(p pause) bool {
	return p.Refusal == nil && p.Digest != "" && p.Digest == s.remote.pathDigest()
}

func (s *pauses) throttled(p pause) error {
	return outage{fault.New(fault.Throttled, "%s is getting too many requests, and is left alone until %s", s.remote, p.Until.Format(time.RFC3339)).
		Fix("Queued mail is kept, and the first cycle after that sends it. If this happens often, run cycles less often.")}
}

// throttledSince gives the error for a pause for throttling that has begun since then, or nil.
func (s *pauses) throttledSince(then time.Time) error {
	last := s.get()
	if !s.isThrottle(last) || last.Since.Before(then) || last.Since.After(time.Now()) {
		return nil
	}
	return s.throttled(last)
}

// await waits out a short pause for throttling, and fails during a long one.
func (s *pauses) await(ctx context.Context) error {
	for {
		last := s.get()
		left := last.remaining()
		if left == 0 || !s.isThrottle(last) {
			return nil
		}
		if left > shortPause {
			return s.throttled(last)
		}
		select {
		case <-time.After(left):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// stillRefused gives the refusal that these same credentials have lately met, or nil.
func (r *Remote) stillRefused(last pause) error {
	if last.Refusal == nil || last.remaining() == 0 || last.Digest != r.loginDigest() {
		return nil
	}
	return outage{last.Refusal}
}

// RetryLogin ends the pause after a refused login, for someone who may have put things right on the server.
func (r *Remote) RetryLogin() {
	last := r.pauses.reload()
	if last.Refusal == nil {
		return
	}
	r.pauses.mu.Lock()
	defer r.pauses.mu.Unlock()
	r.pauses.begin(0, last.Digest, last.Refusal)
}

func (r *Remote) pathDigest() string { return fmt.Sprintf("%x", sha256.Sum256([]byte(r.path))) }

// loginDigest changes with any option of the remote or of one that it wraps, and with any file that an option names.
func (r *Remote) loginDigest() string {
	digest := sha256.New()
	if loadConfig() == nil {
		writeSettings(digest, r.path, 0)
	}
	return fmt.Sprintf("%x", digest.Sum(nil))
}

func writeSettings(to io.Writer, path string, depth int) {
	fmt.Fprintln(to, path)
	info, _, _, config, err := fs.ConfigFs(path)
	if err != nil || depth > maxLayers {
		return
	}
	options := info.Options.NonDefault(config)
	fmt.Fprintln(to, options.String())
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if strings.HasSuffix(name, "_file") {
			content, _ := statefile.ReadFile(env.ShellExpand(options[name])) // A missing one differs from what was refused.
			fmt.Fprintf(to, "%x\n", content)
		}
	}
	mapWrapped(info, config, func(wrapped string) string {
		writeSettings(to, wrapped, depth+1)
		return wrapped
	})
}

// watchAnswers puts a [pausingTransport] into a backend's HTTP clients, before the backend is used.
// rclone has no hook for responses, and its WebDAV errors drop their headers, so the clients are found by reflection.
func watchAnswers(backend fs.Fs, pauses *pauses) {
	for _, client := range httpClients(reflect.ValueOf(backend)) {
		if _, watched := client.Transport.(*pausingTransport); !watched && client.Transport != nil {
			client.Transport = &pausingTransport{client.Transport, pauses}
		}
	}
}

func httpClients(holder reflect.Value) (clients []*http.Client) {
	if holder.Kind() != reflect.Pointer || holder.Elem().Kind() != reflect.Struct {
		return nil
	}
	for i := range holder.Elem().NumField() {
		switch field := holder.Elem().Field(i); {
		case field.Type() == reflect.TypeFor[*http.Client]() && !field.IsNil():
			clients = append(clients, (*http.Client)(field.UnsafePointer()))
		case field.Type() == reflect.TypeFor[*rest.Client]():
			clients = append(clients, httpClients(field)...)
		}
	}
	return clients
}

// pausingTransport obeys Retry-After for every request, rclone's own retries included.
type pausingTransport struct {
	next   http.RoundTripper
	pauses *pauses
}

func (t *pausingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := t.pauses.await(req.Context()); err != nil {
		if req.Body != nil {
			_ = req.Body.Close() // A transport must, and nothing was read.
		}
		return nil, err
	}
	resp, err := t.next.RoundTrip(req)
	if err == nil && (resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode == http.StatusServiceUnavailable) {
		if asked := retryAfter(resp.Header); asked > 0 {
			_ = t.pauses.throttle(asked) // The backend must see the answer itself.
		}
	}
	return resp, err
}

// retryAfter reads the header's seconds or its date. A date counts from the server's own, as ours may be wrong.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return until.Sub(now)
}
