package forge

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

const someToken = "a-secret-of-some-length"

// inMemory stands in for the network, so that waits can run on a fake clock.
type inMemory http.HandlerFunc

func (h inMemory) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	h(recorder, r)
	response := recorder.Result()
	response.Request = r
	return response, nil
}

// eachKind runs test on both kinds of forge, with a fake clock. It sets handler before any call.
func eachKind(t *testing.T, test func(t *testing.T, f *Forge, handler *inMemory)) {
	for _, kind := range []string{"github", "gitea"} {
		t.Run(kind, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				handler, client := new(inMemory), newClient(someToken)
				client.Transport.(*transport).next = handler
				f := &Forge{place: Place{"http://forge.invalid", "o/r"}, api: &gitea{client, "http://forge.invalid", "/repos/o/r"}}
				if kind == "github" {
					f.api, _ = newGitHub(client, "http://forge.invalid/", "o/r")
				}
				test(t, f, handler)
			})
		})
	}
}

func TestShortRateLimitIsWaitedOut(t *testing.T) {
	eachKind(t, func(t *testing.T, f *Forge, handler *inMemory) {
		start := time.Now()
		*handler = func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodGet {
				fmt.Fprint(w, "[]")
				return
			}
			body, _ := io.ReadAll(r.Body)
			if time.Since(start) < 7*time.Second {
				w.Header().Set("Retry-After", "4")
				w.WriteHeader(http.StatusForbidden)
				return
			}
			fmt.Fprintf(w, `{"title": %q}`, fmt.Sprint(strings.Contains(string(body), "the title")))
		}
		pull, _, err := f.Propose(t.Context(), Proposal{Branch: "b", Base: "main", Title: "the title"})
		testkit.Must(t, err)
		testkit.DeepEqual(t, []any{pull.Title, time.Since(start)}, []any{"true", 8 * time.Second})
	})
}

func TestLongRateLimitIsReportedAndRespected(t *testing.T) {
	for name, c := range map[string]struct {
		status int
		header http.Header
		body   string
		wait   time.Duration
	}{
		"primary, by another clock": {403, http.Header{"X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": {"1200"}, "Date": {"Thu, 01 Jan 1970 00:00:00 GMT"}}, "", 20 * time.Minute},
		"secondary":                 {429, http.Header{"Retry-After": {"90"}}, "", 90 * time.Second},
		"secondary, with no time":   {403, nil, `{"message": "You have exceeded a secondary rate limit."}`, time.Minute},
		"a proxy's":                 {429, nil, "<html>", time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, f *Forge, handler *inMemory) {
				calls := 0
				*handler = func(w http.ResponseWriter, _ *http.Request) {
					calls++
					if calls > 1 {
						fmt.Fprint(w, "[]")
						return
					}
					for name, values := range c.header {
						w.Header()[name] = values
					}
					w.WriteHeader(c.status)
					fmt.Fprint(w, c.body)
				}
				for range 2 {
					_, err := f.Issues(t.Context())
					fails(t, err, fault.Busy, "Try again in "+c.wait.String())
				}
				time.Sleep(c.wait)
				_, err := f.Issues(t.Context())
				testkit.Must(t, err)
			})
		})
	}
}

func TestBadReplies(t *testing.T) {
	reply := func(status int, header, body string) inMemory {
		return func(w http.ResponseWriter, _ *http.Request) {
			if name, value, ok := strings.Cut(header, ": "); ok {
				w.Header().Set(name, value)
			}
			w.WriteHeader(status)
			fmt.Fprint(w, body)
		}
	}
	for name, c := range map[string]struct {
		reply inMemory
		code  fault.Code
		words string
	}{
		"a limit that never lifts": {reply(429, "Retry-After: 1", ""), fault.Busy, "rate limit"},
		"an outage":                {reply(502, "", "<html>"), fault.Unreachable, "it answered 502"},
		"a login page":             {reply(200, "", "<html>"), fault.Unreachable, "invalid character"},
		"no permission":            {reply(403, "", `{"message": "no\u001b[2J `+someToken+`"}`), fault.Refused, "[2J [masked]"},
		"another server":           {reply(302, "Location: http://elsewhere.invalid/x", ""), fault.BadSettings, "redirects to http://elsewhere.invalid/x"},
		"a list with no end":       {reply(200, `Link: <http://forge.invalid/?page=2>; rel="next"`, "[{}"+strings.Repeat(",{}", 99)+"]"), fault.TooLarge, "5000"},
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, f *Forge, handler *inMemory) {
				*handler = c.reply
				_, err := f.Issues(t.Context())
				fails(t, err, c.code, c.words)
				testkit.DeepEqual(t, strings.Contains(err.Error(), "\x1b"), false)
			})
		})
	}
}

func TestOnlyProposalsAreWritten(t *testing.T) {
	var calls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	defer server.Close()
	for _, request := range []string{"PUT /pulls/1/merge", "POST /pulls/1/merge", "POST /pulls/1/reviews", "POST /merges", "PATCH /git/refs/heads/main", "DELETE /pulls"} {
		method, path, _ := strings.Cut(request, " ")
		testkit.DeepEqual(t, fault.Is(call(t.Context(), newClient(someToken), method, server.URL+"/repos/o/r"+path, nil, nil), fault.Internal), true)
	}
	testkit.DeepEqual(t, calls.Load(), 0)
}
