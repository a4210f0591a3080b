package fleet_test

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

// slotScript notes how many jobs run beside it, and lasts until it is let go.
const slotScript = `mkdir -p "$DIR/running/$FLEET_JOB"
ls "$DIR/running" | wc -l >> "$DIR/crowds"
until [ -e "$DIR/end" ] || [ -e "$DIR/end-$FLEET_JOB" ]; do sleep 0.05; done
rmdir "$DIR/running/$FLEET_JOB"`

const slotFlag = ".pulse/desktop.busy-actions"

// slotShop is a workshop whose jobs last until the test ends them.
type slotShop struct {
	*workshop
	actions string
}

// newSlotShop leaves parallel out if slots is 0.
func newSlotShop(r *rig, slots int, more ...string) slotShop {
	w := newWorkshop(r, slotScript, more...)
	s := slotShop{w, testkit.ReadFile(r.t, w.path("actions.yaml"))}
	if slots > 0 {
		s.setSlots(slots)
	}
	r.t.Cleanup(s.endAll)
	return s
}

func (s slotShop) setSlots(slots int) {
	testkit.WriteFile(s.t, s.path("next.yaml"), fmt.Sprintf("parallel: %d\n%s", slots, s.actions))
	testkit.Must(s.t, os.Rename(s.path("next.yaml"), s.path("actions.yaml")))
}

func (s slotShop) endAll()       { testkit.WriteFile(s.t, s.path("end"), "") }
func (s slotShop) end(id string) { testkit.WriteFile(s.t, s.path("end-"+id), "") }

// send lets the desktop take in so many jobs.
func (s slotShop) send(jobs int) (ids []string) {
	s.t.Helper()
	for range jobs {
		ids = append(ids, s.ask().ID)
	}
	s.desktop.sync()
	return ids
}

// awaitRunning waits until just those jobs run.
func (s slotShop) awaitRunning(ids ...string) {
	s.t.Helper()
	testkit.EventuallyEqual(s.t, strings.Join(slices.Sorted(slices.Values(ids)), " "), func() string {
		entries, _ := os.ReadDir(s.path("running")) // The first job makes it.
		var running []string
		for _, entry := range entries {
			running = append(running, entry.Name())
		}
		return strings.Join(running, " ")
	})
}

func (s slotShop) awaitBusy(want bool) {
	s.t.Helper()
	testkit.Eventually(s.t, fmt.Sprint("the busy flag to be ", want), func() bool { return exists(s.onDisk(slotFlag)) == want })
}

// finish checks that the jobs succeed, and that no more than limit have ever run at once.
func (s slotShop) finish(limit int, ids ...string) {
	s.t.Helper()
	s.endAll()
	for _, id := range ids {
		succeeded(s.t, s.outcome(id))
	}
	if peak := slices.Max(strings.Fields(testkit.ReadFile(s.t, s.path("crowds")))); peak > fmt.Sprint(limit) {
		s.t.Fatalf("%s jobs ran at once, want at most %d", peak, limit)
	}
	equal(s.t, "the busy flag is left", exists(s.onDisk(slotFlag)), false)
}

func TestParallelJobsStartOldestFirst(t *testing.T) {
	t.Parallel()
	for written, slots := range map[int]int{0: 1, 3: 3} {
		t.Run(fmt.Sprint(slots), func(t *testing.T) {
			t.Parallel()
			s := newSlotShop(localRig(t), written)
			ids := s.send(slots + 2)
			for first := range 2 {
				s.awaitRunning(ids[first : first+slots]...)
				s.awaitBusy(true)
				equal(t, "the next job", s.desktop.job(ids[first+slots]).State, fleet.JobPending)
				s.end(ids[first])
			}
			s.awaitRunning(ids[2:]...)
			s.finish(slots, ids...)
			equal(t, "runs", s.runs(), len(ids))
			equal(t, "it takes itself for a copy", s.desktop.status().NeedsOwner, false)
		})
	}
}

func TestParallelJobsTakeAFreeSlotAndAreCancelledAlone(t *testing.T) {
	t.Parallel()
	s := newSlotShop(s3Rig(t), 2)
	first := s.send(1)[0]
	s.awaitRunning(first)
	testkit.Eventually(t, "the running status", func() bool { s.laptop.sync(); return s.laptop.job(first).State == fleet.JobRunning })
	equal(t, "requests for the flag with a slot free", strings.Count(strings.Join(s.Requests(), "\n"), slotFlag), 0)

	second := s.send(1)[0]
	s.awaitRunning(first, second)
	s.awaitBusy(true)
	s.desktop.sync()
	equal(t, "a cycle leaves a live worker's flag", exists(s.onDisk(slotFlag)), true)
	s.laptop.cancel(first)
	s.desktop.sync()
	s.awaitBusy(false)
	s.finish(2, second)
	ended(t, s.laptop.job(first), fleet.JobCancelled, fault.Cancelled, "while it was running")
}

func TestParallelCanBeRaisedWhileAJobRuns(t *testing.T) {
	t.Parallel()
	s := newSlotShop(localRig(t), 1)
	ids := s.send(2)
	s.awaitRunning(ids[0])
	s.setSlots(2)
	s.awaitRunning(ids...)
	s.finish(2, ids...)
}

func TestParallelJobThatWasPutOffDoesNotWaitForALongOne(t *testing.T) {
	t.Parallel()
	s := newSlotShop(s3Rig(t), 2)
	long := s.send(1)[0]
	s.awaitRunning(long)
	var failed atomic.Bool
	s.failWhere(http.StatusBadRequest, func(req *http.Request) bool {
		return req.Method == http.MethodPut && strings.Contains(req.URL.Path, "/desktop/serial-") && !failed.Swap(true)
	})
	putOff := s.send(1)[0]
	testkit.Eventually(t, "the second job to start", func() bool { s.desktop.sync(); return s.runs() == 2 })
	equal(t, "its first start failed", failed.Load(), true)
	s.awaitRunning(long, putOff)
	s.finish(2, long, putOff)
}
