//go:build unix

package rolloutbench

import (
	"flag"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

var (
	machines = flag.Int("machines", 1000, "the size of the benchmark's fleet, from 5")
	sample   = flag.Int("sample", 3, "how many of each wave take every cycle, from 2")
)

// BenchmarkRollout counts the rounds and requests of a rollout in five waves, with a probation of 30 minutes at a 5-minute timer.
func BenchmarkRollout(b *testing.B) {
	if *machines < 5 || *sample < 2 {
		b.Fatal("-machines must be at least 5, and -sample at least 2")
	}
	r := newRollout(b, plan{machines: *machines, probation: 6, sample: *sample})
	b.Logf("set-up: %.0f s on the processor", processorTime(b).Seconds())
	all := timed(b, "the sender's command", r.send).total()
	timeViews(b, r)
	for !r.isProven() {
		r.takeRound()
		b.Logf("round %d: %.0f s on the processor so far", r.round, processorTime(b).Seconds())
	}
	r.checkOrder()
	all = all.plus(logTargets(b, r))

	last := r.waves[len(r.waves)-1][0]
	logLaterCycle(b, last, "while the sender is off")
	all = all.plus(timed(b, "the sender's cycle, beyond a quiet one", func() tally { return r.sender.sync().beyond(r.sender.quiet) }).total())
	r.checkSender()
	all = all.plus(timed(b, "its next, beyond a quiet one", func() tally { return r.sender.sync().beyond(r.sender.quiet) }).total())
	timeViews(b, r)
	logLaterCycle(b, last, "once the sender has its verdict")

	b.Logf("in all, with the estimates: %s", all)
	b.Logf("a quiet cycle: %s", last.quiet)
	b.Logf("%d of those: %s", r.round*r.machines, last.quiet.times(float64(r.round*r.machines)))
	b.Logf("the whole run: %.0f s on the processor", processorTime(b).Seconds())
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(r.round), "rounds")
	b.ReportMetric(all.requests(), "estimated-requests")
}

// logTargets gives the estimate for them all.
func logTargets(b *testing.B, r *rollout) cost {
	cycles, byOwnWork := 0, make(map[float64]int)
	for _, m := range r.targets() {
		cycles += m.cycles
		byOwnWork[m.spent[ownWork].requests()]++
	}
	b.Logf("%d rounds are %d cycles, of which %d were run", r.round, r.round*r.machines, cycles)
	for i, w := range r.waves {
		sample := w.sampled()
		b.Logf("wave %d: %d machines deployed in round %d, and were proven in round %d. The requests of each of its sample:", i+1, len(w), w[0].watcher.deployedIn, w[0].watcher.provenIn)
		for p := range purposes {
			var counts string
			for _, m := range sample {
				counts += fmt.Sprintf(" %5.0f", m.spent[p].requests())
			}
			b.Logf("  %-28s%s", p, counts)
		}
	}
	all := r.estimate()
	b.Logf("measured on every target:\n  %-28s%s", ownWork, r.targets().spent()[ownWork])
	b.Logf("  how many targets made each number of those: %v", byOwnWork)
	b.Logf("estimated from the sample:")
	for p := range purposes {
		b.Logf("  %-28s%s", p, all[p])
	}
	return all.total()
}

// logLaterCycle shows what the rollout goes on costing a target.
func logLaterCycle(b *testing.B, m *machine, when string) {
	m.sync() // It takes in what has changed since its last.
	b.Logf("a target's later cycle %s, beyond a quiet one: %s", when, m.sync().beyond(m.quiet).total())
}

func timeViews(b *testing.B, r *rollout) {
	timed(b, "fleet job", func() tally {
		return r.sender.command(func(opened *fleet.Machine) error {
			_, err := opened.Jobs.Get(r.id)
			return err
		})
	})
	timed(b, "fleet overview", func() tally {
		return r.sender.command(func(opened *fleet.Machine) error {
			_, err := opened.Overview()
			return err
		})
	})
}

func timed(b *testing.B, what string, work func() tally) tally {
	before := processorTime(b)
	t := work()
	b.Logf("%s: %s; %.2f s on the processor", what, t.total(), (processorTime(b) - before).Seconds())
	return t
}

// processorTime includes the bucket's.
func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	testkit.Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// TestASmallRolloutEndsInOrder keeps the benchmark working. One machine of each later wave is outside the sample.
func TestASmallRolloutEndsInOrder(t *testing.T) {
	testkit.Long(t)
	r := newRollout(t, plan{machines: 13, probation: 2, sample: 2})
	r.send()
	for !r.isProven() {
		r.takeRound()
	}
	r.checkOrder()
	r.sender.sync()
	r.checkSender()
	testkit.Equal(t, len(r.targets().sampled()), 9)
	testkit.Equal(t, r.round, 5*(2+1))
	testkit.Equal(t, r.estimate()[verdictReads].requests(), 3*(1+4+7+10))
}
