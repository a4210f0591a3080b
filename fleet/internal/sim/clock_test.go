//go:build unix

package sim

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
)

// onEachClock runs a test on a drive that has a clock of its own, one that keeps its writers' times, and one with no times.
func onEachClock(t *testing.T, test func(*testing.T, traits)) {
	for _, kind := range []traits{{Times: time.Second, ServerTimes: true}, {Times: time.Second}, {}} {
		t.Run(fmt.Sprintf("%s,%t", kind.Times, kind.ServerTimes), func(t *testing.T) { test(t, kind) })
	}
}

// cycle runs one that must succeed, and gives the machine's view after it.
func (w *world) cycle(m *machine) (v view) {
	w.complete(w.start(m, "sync --wait", func(ctx context.Context, f *fleet.Machine) error {
		result, err := f.SyncAndWait(ctx)
		jobs, _ := f.Jobs.List(fleet.Page{}) // The cycle has read the ledger.
		v = view{Status: result.Status, jobs: jobs.Jobs}
		return err
	}))
	return v
}

func (v view) doubtsItsClock() bool {
	return slices.ContainsFunc(v.Warnings, func(warning string) bool { return strings.Contains(warning, "clock says") })
}

func (w *world) expect(holds bool, what string) {
	if !holds {
		w.violated("expected that %s", what)
	}
}

func TestACycleWithTheClockAYearOffDestroysNothing(t *testing.T) {
	onEachClock(t, func(t *testing.T, kind traits) {
		for _, by := range []time.Duration{year, -year} {
			scenario(t, kind, func(w *world, laptop, desktop *machine) {
				w.complete(w.runAction(laptop, desktop.name, "work", "9d"))
				w.cycle(desktop)
				w.cycle(laptop)
				w.complete(w.send(laptop, desktop.name, true))
				w.complete(w.runAction(laptop, desktop.name, "work", "9d"))
				w.strike(w.send(laptop, desktop.name, true), errorBefore, list, "/")
				w.mustRun[w.jobs[1].ID] = true

				for _, m := range []*machine{laptop, desktop} {
					w.upheaval.leap(m, by)
					for range 2 {
						v := w.cycle(m)
						_, remembers := v.job(w.jobs[0].ID)
						w.expect(v.doubtsItsClock() && remembers, m.name+" doubts its clock, and forgets no job")
					}
					w.upheaval.leap(m, 0)
					w.expect(!w.cycle(m).doubtsItsClock(), m.name+" believes the corrected clock")
				}
			})
		}
	})
}

func TestALedgerThatIsMadeAnewAYearAheadRefusesNoLaterJob(t *testing.T) {
	onEachClock(t, func(t *testing.T, kind traits) {
		scenario(t, kind, func(w *world, _, desktop *machine) {
			testkit.Must(t, os.Remove(desktop.path("disk/state/ledger.json")))
			w.upheaval.leap(desktop, year)
			w.cycle(desktop)
			w.expect(desktop.filesOf("state/ledger.json")[0] == "state/ledger.json", "there is a new ledger")
		})
	})
}

func TestAMachineThatSleptForAYearRecovers(t *testing.T) {
	onEachClock(t, func(t *testing.T, kind traits) {
		for _, alone := range []bool{false, true} {
			w := found(t).copy(t, 0, kind)
			laptop, desktop := w.machine(laptop), w.machine(desktop)
			w.strike(w.send(laptop, desktop.name, false), errorBefore, list, "/")
			w.now = w.now.Add(year)
			if !alone {
				w.cycle(desktop)
			}
			v := w.cycle(laptop)
			if w.expect(v.doubtsItsClock() == (alone && !kind.ServerTimes), "it doubts only with no second opinion"); v.doubtsItsClock() {
				w.now = w.now.Add(25 * time.Hour)
				v = w.cycle(laptop)
			}
			w.expect(!v.doubtsItsClock() && v.OutstandingSends[0].State == mailbox.Expired, "it believes the date, and its old letter expires")
			w.report()
		}
	})
}
