//go:build unix

package watcher_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/watcher"
)

// load keeps 32 connections busy until stop, which gives the number of answers and the failures.
func (r *rig) load() (stop func() (answers int64, failures []string)) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var (
		clients  sync.WaitGroup
		answers  atomic.Int64
		mu       sync.Mutex
		failures []string
	)
	ask := func(client *http.Client) error {
		// Go repeats a GET on a connection that broke, which would hide the failure. It does not repeat a POST.
		response, err := client.Post("http://"+r.address, "text/plain", strings.NewReader("order"))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, err := io.ReadAll(response.Body); err != nil || response.StatusCode != http.StatusOK || !strings.HasPrefix(string(body), "v") {
			return fmt.Errorf("%s %q %v", response.Status, body, err) //nolint:errorlint // err may be nil.
		}
		return nil
	}
	for range 32 {
		clients.Go(func() {
			client := &http.Client{Transport: &http.Transport{}}
			defer client.CloseIdleConnections()
			for ; ctx.Err() == nil; answers.Add(1) {
				if err := ask(client); err != nil {
					mu.Lock()
					failures = append(failures, err.Error())
					mu.Unlock()
				}
			}
		})
	}
	return func() (int64, []string) {
		cancel()
		clients.Wait()
		return answers.Load(), failures
	}
}

// Not parallel: it would starve the other tests.
func TestTwentyDeploysAndRollbacksFailNoRequest(t *testing.T) {
	r := newRig(t)
	r.ship("v0", proven)
	r.underLoad(func() {
		for n := 1; n <= 20; n++ {
			// Half go back to a warm standby, and half to a release that must be started.
			version := fmt.Sprint("v", n)
			r.ship(version, []string{proven, onTrial}[n%2], standby)
			testkit.Equal(t, r.answer(), version)
			r.rollBack()
			testkit.Equal(t, r.answer(), "v0")
		}
		r.do(watcher.Restart, "web")
	})
	testkit.Equal(t, r.running(), "keeper, web v0")
}

// underLoad fails if any request does meanwhile.
func (r *rig) underLoad(work func()) {
	r.t.Helper()
	stop := r.load()
	work()
	answers, failures := stop()
	r.t.Logf("%d requests, %d failed", answers, len(failures))
	if len(failures) > 0 || answers < 32 {
		r.t.Fatal(failures[:min(len(failures), 5)])
	}
}

func TestARollbackWithNoStandbyFailsNoRequest(t *testing.T) {
	forEachRuntime(t, func(r *rig, commit func(part, health string, keys ...string)) {
		commit("v0", proven)
		testkit.Must(r.t, r.tryDeploy(nil))
		for n := 1; n <= 2; n++ {
			commit(fmt.Sprint("v", n), onTrial)
			testkit.Must(r.t, r.tryDeploy(nil))
			testkit.Equal(r.t, r.copies(), 1)
			r.underLoad(func() {
				r.get("/sicken")
				testkit.EventuallyEqual(r.t, "v0", r.answer)
				testkit.EventuallyEqual(r.t, 1, r.copies)
			})
			contains(r.t, r.status().Releases[0].Reason, "gave 500")
		}
	})
}

func TestRequestsWaitForAsLongAsTheProvenReleaseMayTakeToStart(t *testing.T) {
	t.Parallel()
	const pastTheUsualHold = 32 * time.Second
	r := newRig(t)
	testkit.WriteFile(t, r.gate, "")
	r.ship("v1 gated", proven+", start_within: 5m")
	r.ship("v2", onTrial)
	testkit.Must(t, os.Remove(r.gate))
	r.get("/sicken")
	testkit.EventuallyEqual(t, "2 rolled-back, 1 proven live", r.releases)
	answer := make(chan string)
	go func() { answer <- r.answer() }()
	time.Sleep(pastTheUsualHold) // This is the fault: a slow start, by the clock of the keeper's process.
	testkit.WriteFile(t, r.gate, "")
	testkit.Equal(t, <-answer, "v1")
}

// crash kills a release in probation, and gives the time until the proven one has answered.
// No check is due for an hour, so only the exit can be what the keeper acts on.
func (r *rig) crash(version string) time.Duration {
	entry := strings.NewReplacer("interval: 40ms", "interval: 1h", "passes: 2", "passes: 1").Replace(r.entry("web", r.address, onTrial, standby))
	r.repo.Commit("Ship "+version, map[string]string{"web/part": version, "fleet_manifest.yaml": manifestOf(entry)})
	testkit.Must(r.t, r.tryDeploy(nil))
	var pid int
	_, err := fmt.Sscan(r.get("/pid"), &pid)
	testkit.Must(r.t, err)
	began := time.Now()
	testkit.Must(r.t, syscall.Kill(pid, syscall.SIGKILL))
	testkit.EventuallyEqual(r.t, "v0", r.answer)
	took := time.Since(began)
	// Traffic goes back first, and the record follows.
	testkit.EventuallyEqual(r.t, "it exited (signal: killed)", func() string { return r.status().Releases[0].Reason })
	return took
}

func TestACrashInProbationIsUndoneWithinASecond(t *testing.T) {
	r := newRig(t)
	r.ship("v0", proven)
	warm := r.get("/pid")
	var times []time.Duration
	for n := 1; n <= 5; n++ {
		times = append(times, r.crash(fmt.Sprint("v", n)))
	}
	testkit.Equal(t, r.get("/pid"), warm)
	slices.Sort(times)
	// The median, so that one stall of a busy machine is not a failure.
	t.Log(times)
	if times[2] > time.Second {
		t.Fatal("traffic was not back within a second")
	}
}

func TestTheSampleService(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	sample := filepath.Join("testdata", "hello")
	testkit.Must(t, os.CopyFS(r.repo.Path, os.DirFS(sample)))
	manifest, err := os.ReadFile(filepath.Join(sample, "fleet_manifest.yaml"))
	testkit.Must(t, err)
	cache, err := exec.Command("go", "env", "GOCACHE").Output()
	testkit.Must(t, err)
	commit := func(env, probation string) {
		env += fmt.Sprintf(", CGO_ENABLED: '0', GOCACHE: %q", strings.TrimSpace(string(cache)))
		edits := strings.NewReplacer("127.0.0.1:8081", r.address, "GREETING: hello", env, "passes: 2, probation: 3s", "passes: 1, "+probation)
		r.repo.Commit("Greet", map[string]string{"fleet_manifest.yaml": edits.Replace(string(manifest))})
	}
	commit("GREETING: hello", proven)
	r.follows("hello")
	testkit.Equal(t, r.answer(), "hello")
	commit("GREETING: oops, CRASH_AFTER: 3s", onTrial)
	r.follows("hello")
	testkit.EventuallyEqual(t, "2 rolled-back, 1 proven live", r.releases)
	testkit.Equal(t, r.answer(), "hello")
}
