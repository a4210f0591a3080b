package cmd_test

import (
	"math/rand/v2"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

// A killer runs `fleet` on the laptop, and may kill it.
type killer func(args ...string)

// trials each prepare some mail, let one command be killed, and check what one cycle makes of that.
func trials() map[string]func(*survivors, killer) {
	return map[string]func(*survivors, killer){
		"send": (*survivors).send, "cycle": (*survivors).cycle, "handle": (*survivors).handle, "reply": (*survivors).reply,
	}
}

func TestKilledAtEveryRequest(t *testing.T) {
	t.Parallel()
	for kind, start := range map[string]func(testing.TB) *loopback.Remote{"s3": loopback.S3, "webdav": loopback.WebDAV} {
		for command, trial := range trials() {
			t.Run(kind+"/"+command, func(t *testing.T) {
				t.Parallel()
				s := newSurvivors(t, start(t))
				s.reachedRemote = true
				for n := 1; ; n++ {
					var method string
					s.try(trial, func(args ...string) { method = s.killAtRequest(n, false, args) })
					switch method {
					case "":
						if n == 1 {
							t.Error("the command made no request")
						}
						return
					case http.MethodGet, http.MethodHead, "PROPFIND": // They have no effect to take.
					default:
						s.try(trial, func(args ...string) { s.killAtRequest(n, true, args) })
					}
				}
			})
		}
	}
}

// killAtRequest gives the method of the nth request, or "" if the command made fewer.
func (s *survivors) killAtRequest(n int, tookEffect bool, args []string) (method string) {
	var count atomic.Int64
	var serving sync.RWMutex
	victim := make(chan *os.Process, 1)
	s.remote.Intercept(func(req *http.Request, forward func() int) int {
		serving.RLock()
		defer serving.RUnlock()
		switch nth := int(count.Add(1)); {
		case nth < n:
			forward()
			return 0
		case nth == n:
			method = req.Method
			if tookEffect {
				forward()
			}
			s.t.Logf("killing at request %d, %s %s; it took effect: %t", n, req.Method, req.URL, tookEffect)
			_ = (<-victim).Kill() // The exit status shows whether it landed.
		}
		return http.StatusServiceUnavailable
	})
	run := s.laptop.start(args...)
	victim <- run.cmd.Process
	run.wait()
	serving.Lock()
	defer serving.Unlock()
	s.remote.Intercept(nil)
	if method == "" {
		run.exits(0, exitNews)
	} else if !run.wasKilled() {
		s.t.Fatalf("the kill at request %d did not land: %v", n, run.cmd.ProcessState)
	}
	return method
}

func TestKilledAtAnyMoment(t *testing.T) {
	t.Parallel()
	const kills = 15
	for command, trial := range trials() {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			s := newSurvivors(t, loopback.Local(t))
			// A run is mostly start-up, so the moments are drawn from the time after that.
			var idle, whole time.Duration
			timed := func(args ...string) time.Duration {
				began := time.Now()
				s.laptop.fleet(args...).exits(0, exitNews)
				return time.Since(began)
			}
			s.try(trial, func(args ...string) { idle, whole = timed("--version"), timed(args...) })
			moments := rand.New(rand.NewPCG(1, 2))
			for tries, landed := 0, 0; landed < kills; tries++ {
				if tries == 10*kills {
					t.Fatalf("only %d of %d kills landed", landed, tries)
				}
				s.try(trial, func(args ...string) {
					earliest := min(idle, whole) * 3 / 4
					moment := earliest + time.Duration(moments.Float64()*float64(whole-earliest))
					run := s.laptop.start(args...)
					defer time.AfterFunc(moment, func() { _ = run.cmd.Process.Kill() }).Stop()
					t.Logf("kill after %s: %v", moment, run.wait().cmd.ProcessState)
					if run.wasKilled() {
						landed++
					} else {
						run.exits(0, exitNews)
						whole = moment // It ended before that, so aim earlier.
					}
				})
			}
		})
	}
}
