package remote

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
)

func withState(path, dir string) *Remote {
	r := New(path)
	r.KeepStateIn(dir)
	return r
}

func TestRetryAfterIsReadInBothForms(t *testing.T) {
	t.Parallel()
	for value, want := range map[string]time.Duration{
		"120": 2 * time.Minute, "": 0, "soon": 0, "-5": 0,
		"Thu, 01 Jan 2004 00:05:00 GMT": 5 * time.Minute, // By the server's clock, however far off ours is.
	} {
		if got := retryAfter(http.Header{"Retry-After": {value}, "Date": {"Thu, 01 Jan 2004 00:00:00 GMT"}}); got != want {
			t.Errorf("%q gave %s, want %s", value, got, want)
		}
	}
}

func TestThrottlingWithNoTimeBacksOffFurtherAndFurther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		pause := func(asked time.Duration) time.Duration {
			r := withState("cloud:", dir)
			r.pauses.reload()
			_ = r.pauses.throttle(asked) // It always gives the pause as an error.
			length := r.pauses.get().remaining()
			time.Sleep(length)
			return length
		}
		for _, seconds := range []time.Duration{10, 20, 40, 80, 160, 320, 640, 900, 900} {
			if got := pause(0); got != seconds*time.Second {
				t.Fatalf("got a pause of %s, want %s", got, seconds*time.Second)
			}
		}
		time.Sleep(time.Hour)
		if got := pause(0); got != 10*time.Second {
			t.Errorf("after a quiet hour the pause is %s", got)
		}
		if got := pause(1000 * time.Hour); got != 24*time.Hour {
			t.Errorf("a header held up mail for %s", got)
		}
	})
}

func TestARefusedLoginIsTriedAgainAfterItsPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := withState(t.TempDir(), t.TempDir())
		_ = r.explain(errors.New("401 Unauthorized")) // It begins the pause.
		time.Sleep(14 * time.Minute)
		if err := r.stillRefused(r.pauses.reload()); !fault.Is(err, fault.LoginExpired) {
			t.Errorf("after 14 minutes: %v", err)
		}
		time.Sleep(time.Minute)
		if err := r.stillRefused(r.pauses.reload()); err != nil {
			t.Errorf("after 15 minutes: %v", err)
		}
	})
}

func TestOnlyASoundPauseOfThisRemoteHoldsItBack(t *testing.T) {
	t.Parallel()
	r := withState(t.TempDir(), t.TempDir())
	defer r.Close()
	if err := os.MkdirAll(filepath.Dir(r.pauses.path), 0o700); err != nil { // The cases come in any order.
		t.Fatal(err)
	}
	stored := func(since time.Time, digest string) func() error {
		return func() error {
			return pauseFormat.Save(r.pauses.path, pause{Since: since, Until: since.Add(time.Hour), Digest: digest})
		}
	}
	for name, c := range map[string]struct {
		plant  func() error
		paused bool
	}{
		"sound":               {stored(time.Now(), r.pathDigest()), true},
		"of another remote":   {stored(time.Now(), New("other:").pathDigest()), false},
		"from a clock far on": {stored(time.Now().AddDate(1, 0, 0), r.pathDigest()), false},
		"zeroed":              {func() error { return os.WriteFile(r.pauses.path, make([]byte, 100), 0o600) }, false},
	} {
		if err := c.plant(); err != nil {
			t.Fatal(err)
		}
		if _, err := r.Visit(t.Context(), time.Minute); (err != nil) != c.paused {
			t.Errorf("with a pause that is %s, a visit gave %v", name, err)
		}
	}
}
