package forge

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/secrets"
)

const (
	requestTimeout = 90 * time.Second
	maxReplyBytes  = 32 << 20
	maxSaidBytes   = 500
	maxRedirects   = 5

	// A rate limit is waited out if it is this short, this many times.
	maxWait  = 10 * time.Second
	maxWaits = 3
	// What GitHub asks for when a limit comes with no time.
	defaultWait = time.Minute
)

// proposing is all that can be written, whatever else the client library offers.
var proposing = lazyregexp.New(`^(POST .*/pulls|PATCH .*/pulls/\d+)$`)

// transport gives every kind of forge the same token handling, rate limits and errors.
// Any reply of 400 or above becomes an error.
type transport struct {
	token     string
	next      http.RoundTripper
	notBefore atomic.Int64 // Unix milliseconds; asking during a limit can get a token banned
}

func newClient(token string) *http.Client {
	return &http.Client{Transport: &transport{token: token, next: http.DefaultTransport}, Timeout: requestTimeout, CheckRedirect: stayHome}
}

// stayHome follows a renamed repository, but takes the token to no other server.
func stayHome(next *http.Request, via []*http.Request) error {
	if first := via[0]; next.URL.Scheme != first.URL.Scheme || next.URL.Host != first.URL.Host || next.Method != first.Method || len(via) > maxRedirects {
		return fault.New(fault.BadSettings, "the forge redirects to %s://%s%s", next.URL.Scheme, next.URL.Host, next.URL.EscapedPath()).
			Fix("If it has moved, correct SELF_DEV_FORGE_URL or the repository's name.")
	}
	return nil
}

func (t *transport) RoundTrip(original *http.Request) (*http.Response, error) {
	if original.Method != http.MethodGet && !proposing.MatchString(original.Method+" "+original.URL.Path) {
		return nil, fault.New(fault.Internal, "self-dev may not %s %s", original.Method, original.URL.Path)
	}
	request := original.Clone(original.Context())
	if t.token != "" {
		request.Header.Set("Authorization", "Bearer "+t.token)
	}
	for waits := 0; ; waits++ {
		if err := t.waitOut(request.Context(), waits <= maxWaits); err != nil {
			return nil, err
		}
		response, err := t.next.RoundTrip(request)
		if err != nil {
			return nil, fault.New(fault.Unreachable, "%w", err).Fix("Check the forge's address and the network.")
		}
		response.Body = http.MaxBytesReader(nil, response.Body, maxReplyBytes)
		if response.StatusCode < http.StatusBadRequest {
			return response, nil
		}
		refusal := t.readRefusal(response)
		wait, limited := rateLimit(response, refusal.said)
		if !limited {
			return nil, refusal
		}
		t.notBefore.Store(time.Now().Add(wait).UnixMilli())
		if request.GetBody != nil {
			request.Body, err = request.GetBody()
			if err != nil {
				return nil, err
			}
		}
	}
}

func (t *transport) waitOut(ctx context.Context, mayWait bool) error {
	wait := time.Until(time.UnixMilli(t.notBefore.Load()))
	if wait > maxWait || !mayWait {
		return fault.New(fault.Busy, "the token has reached the forge's rate limit").Fix("Try again in %s.", wait.Round(time.Second))
	}
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// rateLimit measures by the server's clock, as ours may differ.
func rateLimit(response *http.Response, said string) (wait time.Duration, limited bool) {
	if response.StatusCode != http.StatusForbidden && response.StatusCode != http.StatusTooManyRequests {
		return 0, false
	}
	header := response.Header
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	if seconds, err := strconv.ParseInt(header.Get("Retry-After"), 10, 32); err == nil {
		return max(time.Duration(seconds)*time.Second, time.Second), true
	}
	if reset, err := strconv.ParseInt(header.Get("X-Ratelimit-Reset"), 10, 64); err == nil && header.Get("X-Ratelimit-Remaining") == "0" {
		return max(time.Unix(reset, 0).Sub(now), time.Second), true
	}
	return defaultWait, response.StatusCode == http.StatusTooManyRequests || strings.Contains(said, "rate limit")
}

// refusal is a reply that is no success.
type refusal struct {
	status int
	said   string
}

func (r *refusal) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("it answered %d: %s", r.status, r.said), ": ")
}

func (t *transport) readRefusal(response *http.Response) *refusal {
	defer response.Body.Close()
	var body struct {
		Message string
		Errors  []struct{ Field, Code, Message string }
	}
	_ = json.NewDecoder(response.Body).Decode(&body) // A page from a proxy adds nothing to the status.
	said := body.Message
	for _, detail := range body.Errors {
		if detail.Message != "" {
			said += "; " + detail.Message
		} else if detail.Field != "" {
			said += "; " + detail.Field + " is " + detail.Code
		}
	}
	return &refusal{response.StatusCode, plaintext.Cut(plaintext.Line(secrets.Mask(said, []string{t.token})), maxSaidBytes)}
}

func answered(err error, statuses ...int) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && slices.Contains(statuses, r.status)
}

// hidden reports that a thing is missing or that the token may not see it, which forges do not tell apart.
func hidden(err error) bool { return answered(err, http.StatusForbidden, http.StatusNotFound) }

func (f *Forge) explain(doing string, err error) error {
	if err == nil {
		return nil
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	known := fault.From(err)
	code, hint := known.Code, known.Hint
	switch {
	case answered(err, http.StatusUnauthorized):
		code, hint = fault.Refused, "Set SELF_DEV_GITHUB_TOKEN to a token of this forge that has not expired."
	case answered(err, http.StatusForbidden):
		code, hint = fault.Refused, "Give the account of SELF_DEV_GITHUB_TOKEN write access."
	case answered(err, http.StatusNotFound, http.StatusGone):
		code, hint = fault.NotFound, "Check the name or number, and that SELF_DEV_GITHUB_TOKEN is set and may see this repository."
	case answered(err, http.StatusBadRequest, http.StatusConflict, http.StatusUnprocessableEntity):
		code, hint = fault.BadInput, "Check that the branch is pushed and differs from its base."
	case code == fault.Failed:
		code, hint = fault.Unreachable, "Try again later. If it lasts, check the forge's address."
	}
	// GitHub hides a private repository from a token of the wrong kind.
	if f.api != nil && (answered(err, http.StatusForbidden) || f.fineGrained && hidden(err)) {
		hint += " Use " + f.api.tokenAdvice() + "."
	}
	return fault.New(code, "%s/%s: cannot %s: %w", f.place.Server, f.place.Repository, doing, err).Fix("%s", hint)
}

// call sends in, unless it is nil, and decodes the reply into out.
func call(ctx context.Context, client *http.Client, method, address string, in, out any) error {
	var body io.Reader
	if in != nil {
		encoded, err := json.Marshal(in)
		if err != nil {
			return err
		}
		body = bytes.NewReader(encoded)
	}
	request, err := http.NewRequestWithContext(ctx, method, address, body)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return json.NewDecoder(response.Body).Decode(out)
}
