package fleet_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	_ "github.com/rclone/rclone/backend/pcloud" //nolint:depguard // An OAuth backend whose every address can be set to loopback.

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
)

// overHTTP runs test on the remotes whose requests can be counted and intercepted.
func overHTTP(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	t.Parallel()
	for name, start := range map[string]func(testing.TB) *loopback.Remote{"s3": loopback.S3, "webdav": loopback.WebDAV} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t, start(t)))
		})
	}
}

// failWhere answers the requests that match with status.
func (r *rig) failWhere(status int, match func(*http.Request) bool) {
	r.Intercept(func(req *http.Request, _ func() int) int {
		if match(req) {
			return status
		}
		return 0
	})
}

func TestRefusedLoginShowsInStatus(t *testing.T) {
	overHTTP(t, func(t *testing.T, r *rig) {
		laptop, _ := r.pair()
		r.failWhere(http.StatusUnauthorized, func(*http.Request) bool { return true })
		mentions(t, laptop.send("desktop", "Locked out").Note, "fleet remote")
		_, err := laptop.Sync(t.Context())
		refused(t, err, fault.LoginExpired, "fleet remote")
		status := laptop.status()
		equal(t, "failure", status.LastFailure.Code, fault.LoginExpired)
		equal(t, "failed since the last success", status.LastFailure.At.After(*status.LastSync), true)
		equal(t, "the password is shown", strings.Contains(status.LastFailure.Message, "not-a-secret"), false)
	})
}

func TestExpiredOAuthLoginShowsInStatus(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, `{"error": "invalid_grant", "error_description": "Token has been expired or revoked."}`)
	}))
	defer server.Close()
	testkit.WriteFile(t, os.Getenv("RCLONE_CONFIG"), fmt.Sprintf(`[cloud]
type = pcloud
hostname = %s
token_url = %s/token
token = {"access_token": "made-up-access", "refresh_token": "made-up-refresh", "expiry": "2020-01-01T00:00:00Z"}
`, server.Listener.Addr(), server.URL))

	laptop, _ := localRig(t).pair()
	laptop.configure("RCLONE_REMOTE=cloud:")
	_, err := laptop.Sync(t.Context())
	refused(t, err, fault.LoginExpired, "`fleet remote reconnect cloud`")
	mentions(t, laptop.status().LastFailure.Hint, "reconnect cloud")
	mentions(t, laptop.send("desktop", "Locked out").Note, "reconnect cloud")
}

// cutAtWrite loses the link at the nth write, which takes effect first if landed is set.
// The result restores the link, and says whether that many writes were made.
func (r *rig) cutAtWrite(n int32, landed bool) (restore func() bool) {
	var writes atomic.Int32
	r.Intercept(func(req *http.Request, forward func() int) int {
		if slices.Contains([]string{"PUT", "MOVE", "DELETE"}, req.Method) && writes.Add(1) == n && landed {
			forward()
		}
		if writes.Load() >= n {
			return http.StatusForbidden // rclone would spend seconds retrying a 5xx.
		}
		return 0
	})
	return func() bool {
		r.Intercept(nil)
		return writes.Load() >= n
	}
}

// atEveryWrite repeats attempt with the link lost before, and then after, each of its writes.
func atEveryWrite(t *testing.T, attempt func(n int32, landed bool) (wasCut bool)) {
	t.Helper()
	n := int32(1)
	for attempt(n, false) && attempt(n, true) {
		n++
	}
	if n < 3 {
		t.Fatalf("only %d writes were met", n-1)
	}
}

func TestReplyCutOffAtAnyWriteLosesAndDoublesNothing(t *testing.T) {
	overHTTP(t, func(t *testing.T, r *rig) {
		laptop, desktop := r.pair()
		var asked []string
		atEveryWrite(t, func(n int32, landed bool) bool {
			sent := laptop.send("desktop", fmt.Sprint("Write ", n, landed))
			asked = append(asked, sent.Filename)
			desktop.sync()
			restore := r.cutAtWrite(n, landed)
			answer := desktop.reply(sent.ID, "Done.")
			wasCut := restore()

			// An answer that landed is handled before its sender learns that it did.
			laptop.sync()
			early := laptop.waiting()
			laptop.handle(early...)
			equal(t, "news for the one who answered", desktop.sync().SomethingNew, false)
			laptop.sync()
			holds(t, "answers", append(early, laptop.waiting()...), answer.Filename)
			equal(t, "state", laptop.stateOf(sent.ID), mailbox.Answered)
			laptop.handle(answer.ID)
			holds(t, "inboxes", append(r.files("desktop/inbox"), r.files("laptop/inbox")...))
			holds(t, "handled/", r.files("desktop/inbox/handled"), asked...)
			return wasCut
		})
	})
}

func TestPublishingCutOffAtAnyWriteIsFinishedNextCycle(t *testing.T) {
	overHTTP(t, func(t *testing.T, r *rig) {
		laptop, desktop := r.pair()
		atEveryWrite(t, func(n int32, landed bool) bool {
			page := fmt.Sprintf("Write %d, landed %5t", n, landed)
			testkit.WriteFile(t, desktop.local("self/capabilities.md"), page)
			restore := r.cutAtWrite(n, landed)
			_, err := desktop.Sync(t.Context())
			wasCut := restore()
			equal(t, "the cycle failed", err != nil, wasCut)
			holds(t, "laptop's warnings", laptop.sync().Status.Warnings)
			holds(t, "desktop's warnings", desktop.sync().Status.Warnings)
			laptop.sync()
			equal(t, "capabilities", testkit.ReadFile(t, laptop.local("fleet/desktop/capabilities.md")), page)
			equal(t, "pulses", len(r.files(".pulse")), 2)
			return wasCut
		})
	})
}

func TestOneFailingRequestHoldsUpNoOtherMail(t *testing.T) {
	overHTTP(t, func(t *testing.T, r *rig) {
		laptop, desktop := r.pair()
		asked := desktop.send("laptop", "Followed up")
		stuck, fine := laptop.send("desktop", "Stuck"), laptop.send("desktop", "Fine")
		r.failWhere(http.StatusForbidden, func(req *http.Request) bool {
			return strings.Contains(req.URL.Path, stuck.ID) || strings.Contains(req.URL.Path+req.URL.Query().Get("prefix"), "laptop/inbox")
		})
		for range 3 {
			desktop.sync()
			mentions(t, desktop.warnings(), stuck.Filename, "cannot be fetched", "inbox of laptop cannot be listed")
			equal(t, "state", desktop.stateOf(asked.ID), mailbox.Unknown)
		}
		holds(t, "waiting", desktop.waiting(), fine.Filename)

		r.Intercept(nil)
		desktop.sync()
		holds(t, "waiting", desktop.waiting(), fine.Filename, stuck.Filename)
		equal(t, "state", desktop.stateOf(asked.ID), mailbox.Pending)
	})
}

func TestInitCutOffAtAnyWriteCanBeRunAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, loopback.S3(t))
	for allowed := int64(0); ; allowed++ {
		var writes atomic.Int64
		r.failWhere(http.StatusForbidden, func(req *http.Request) bool { return req.Method == http.MethodPut && writes.Add(1) > allowed })
		m := r.blank(fmt.Sprint("machine-", allowed))
		if _, err := m.init(fleet.Setup{}); err == nil {
			equal(t, "some init was cut off", allowed > 0, true)
			return
		}
		if allowed == 0 {
			equal(t, "settings written for a remote that takes no writes", exists(m.config), false)
		}
		r.Intercept(nil)
		_, err := m.init(fleet.Setup{})
		testkit.Must(t, err)
		holds(t, "warnings", m.sync().Status.Warnings)
	}
}

func TestOneFailingRequestHoldsUpNoParcel(t *testing.T) {
	t.Parallel()
	r := newRig(t, loopback.WebDAV(t))
	laptop, desktop := r.pair()
	stuck := laptop.send("desktop", "Stuck")
	r.Refuse()
	queued := desktop.attach("laptop", onDesk(t, "notes", "as sent")...)
	r.Restore()
	r.failWhere(http.StatusForbidden, func(req *http.Request) bool { return strings.Contains(req.URL.Path, stuck.ID) })
	desktop.sync()
	mentions(t, desktop.warnings(), stuck.Filename, "403")
	equal(t, "state", desktop.stateOf(queued.ID), mailbox.Pending)
}
