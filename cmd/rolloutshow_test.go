package cmd_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

// visitor keeps asking one watcher's service. Its fields may be read once it has stopped.
type visitor struct {
	answers  int
	failures []error
	// versions has the answers in order, without repeats.
	versions []string
}

func (v *visitor) ask(h *farmHost) {
	version, err := h.ask("web")
	if err != nil {
		v.failures = append(v.failures, err)
		return
	}
	v.answers++
	v.versions = slices.Compact(append(v.versions, version))
}

// visit starts a visitor for each watcher.
func (f *farm) visit() (stop func() []visitor) {
	visitors, done := make([]visitor, len(f.hosts)), make(chan struct{})
	var running sync.WaitGroup
	for i, h := range f.hosts {
		visitors[i].ask(h)
		running.Go(func() {
			for pace := time.Tick(40 * time.Millisecond); ; {
				select {
				case <-pace:
					visitors[i].ask(h)
				case <-done:
					visitors[i].ask(h)
					return
				}
			}
		})
	}
	stop = sync.OnceValue(func() []visitor {
		close(done)
		running.Wait()
		return visitors
	})
	f.t.Cleanup(func() { stop() })
	return stop
}

// alone gives turns, and checks that nobody uses the storage between them.
func (f *farm) alone(hosts ...*farmHost) {
	f.t.Helper()
	for _, h := range hosts {
		if between := f.remote.Requests(); len(between) > 0 {
			f.t.Fatalf("before the turn of %s, somebody asked for %q", h.name, between)
		}
		turns(h)
		if len(f.remote.Requests()) == 0 {
			f.t.Fatalf("no request of %s was seen", h.name)
		}
	}
}

// switchWave has a wave deploy a version and keep it in probation.
func (f *farm) switchWave(wave []*farmHost, version string) {
	f.t.Helper()
	for _, h := range wave {
		h.hold(version)
		f.alone(h)
		testkit.Equal(f.t, h.answer("web"), version)
	}
}

// wantUntouched gives these watchers a turn in which they must not begin to deploy a version.
func (f *farm) wantUntouched(hosts []*farmHost, version string) {
	f.t.Helper()
	f.alone(hosts...)
	for _, h := range hosts {
		if strings.Contains(h.built(), version) {
			f.t.Fatalf("%s has built %s out of turn", h.name, version)
		}
	}
}

func TestRolloutsReachTenWatchersThatTakeTurns(t *testing.T) {
	t.Parallel()
	f := newFarm(t, loopback.S3(t), "canary", "w1", "w2", "w3", "w4", "w5", "w6", "w7", "w8", "w9")
	f.begin("web-1")
	waves := [][]*farmHost{f.hosts[:1], f.hosts[1:4], f.hosts[4:7], f.hosts[7:]}
	stop := f.visit()

	f.commit("web-2")
	good := f.send("deploy --ref main --to canary --then tag:web --batch 3")
	f.remote.Requests()
	for i, wave := range waves {
		f.switchWave(wave, "web-2")
		last := wave[len(wave)-1]
		for _, h := range wave[:len(wave)-1] {
			h.pass("web-2")
			f.alone(h)
		}
		// One probation that has not ended holds up all later waves.
		f.wantUntouched(slices.Concat(waves[i+1:]...), "web-2")
		last.pass("web-2")
		f.alone(last)
	}
	testkit.Equal(t, f.laptop.jobNow(good).Tally(), "10 pending") // It has been off all along.
	good = f.learn(good)
	testkit.Equal(t, fmt.Sprint(good.Tally(), ", ", good.Verdict), "10 succeeded, proven")
	f.wantNoSignal()

	f.commit("web-3")
	bad := f.send("deploy --ref main --to canary --then tag:web --batch 3")
	f.remote.Requests()
	f.switchWave(waves[0], "web-3")
	f.hosts[0].pass("web-3")
	f.alone(f.hosts[0])
	f.switchWave(waves[1], "web-3")
	f.hosts[1].pass("web-3")
	f.hosts[2].pass("web-3")
	f.hosts[3].fail("web-3")
	f.alone(waves[1]...)
	f.wantUntouched(f.hosts[4:], "web-3")
	bad = f.learn(bad)
	wantHalt(t, bad, "w3", 2, codeRolledBack)
	for _, job := range bad.Jobs[4:] {
		wantJob(t, job, fleet.JobCancelled, fault.Halted, "on w3 was not proven")
	}
	f.paste(f.wantOneSignal("at w3, in wave 2"))
	turns(f.hosts[:4]...)

	answers := 0
	for i, v := range stop() {
		want := "web-1 web-2"
		if i < 4 {
			want += " web-3 web-2"
		}
		if got := strings.Join(v.versions, " "); got != want || len(v.failures) > 0 {
			t.Errorf("%s has served %s, want %s; requests that failed: %v", f.hosts[i].name, got, want, v.failures)
		}
		t.Logf("%s: %d requests answered, %d failed", f.hosts[i].name, v.answers, len(v.failures))
		answers += v.answers
	}
	t.Logf("in all: %d requests answered", answers)
}
