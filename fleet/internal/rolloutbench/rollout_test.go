//go:build unix

package rolloutbench

import (
	"fmt"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

const batchPercent = 25

// plan is the size of a run.
type plan struct {
	machines int
	// probation is in rounds, and sample is how many of each wave take every cycle. Both are at least 2.
	probation, sample int
}

// rollout is a canary and four batches, whose machines take turns while their sender is off.
//
// Every cycle of every machine would take over an hour. So only a sample of each wave sees the whole fleet, takes every
// cycle and searches for verdicts. The others take the cycles in which they have something to write.
type rollout struct {
	plan
	t      testing.TB
	dir    string
	bucket *bucket
	sender *machine
	waves  []wave
	round  int
	id     string
}

// wave is in the order of its turns.
type wave []*machine

func (w wave) sampled() wave {
	return slices.DeleteFunc(slices.Clone(w), func(m *machine) bool { return !m.seesAll })
}

func newRollout(t testing.TB, p plan) *rollout {
	r := &rollout{plan: p, t: t, dir: scratch(t), bucket: newBucket(t)}
	isolate(t, r.dir)
	usual := debug.SetGCPercent(400)
	t.Cleanup(func() { debug.SetGCPercent(usual) })
	r.sender = r.newMachine(senderName)
	r.sender.seesAll = true
	r.sender.sync() // Its descriptor does not change after this.
	r.addTargets()
	r.measureQuiet()
	return r
}

func (r *rollout) addTargets() {
	var sender fleet.Identity
	r.sender.command(func(opened *fleet.Machine) (err error) {
		sender, err = opened.ID()
		return err
	})
	targets := wave{r.newMachine("canary")}
	for i := 1; i < r.machines; i++ {
		targets = append(targets, r.newMachine(fmt.Sprintf("web-%04d", i)))
	}
	for _, m := range targets {
		m.command(func(opened *fleet.Machine) error {
			_, err := opened.Peers.TrustAdd(r.t.Context(), senderName, sender.Fingerprint, []string{grant})
			return err
		})
		m.sync() // It publishes the watcher.
	}
	r.waves = slices.AppendSeq([]wave{targets[:1]}, slices.Chunk(targets[1:], ledger.Share(batchPercent, r.machines-1)))
	for _, w := range r.waves {
		for i := range r.sample { // The first, the last, and evenly between.
			w[i*(len(w)-1)/(r.sample-1)].seesAll = true
		}
	}
}

func (r *rollout) targets() wave { return slices.Concat(r.waves...) }

// measureQuiet first lets those that see all get to know the fleet. The others are all alike, so one stands for them.
func (r *rollout) measureQuiet() {
	for _, m := range append(r.targets().sampled(), r.sender) {
		m.sync()
		m.quiet = m.sync().total()
	}
	var quiet cost
	for _, m := range r.targets() {
		if m.seesAll {
			continue
		}
		if quiet.requests() == 0 {
			quiet = m.sync().total()
		}
		m.quiet = quiet
	}
}

// send is `fleet deploy --to canary --then 'web-*' --batch 25%`.
func (r *rollout) send() tally {
	return r.sender.command(func(opened *fleet.Machine) error {
		d := jobs.Dispatch{To: "canary", Rollout: jobs.Rollout{Then: []string{"web-*"}, Batch: fmt.Sprint(batchPercent, "%")}}
		group, err := opened.Jobs.Submit(r.t.Context(), d, &order{Ref: commit, watcher: r.sender.watcher}, nil)
		if err == nil && (len(group.Warnings) > 0 || group.Counts[fleet.JobPending] != r.machines) {
			return fmt.Errorf("it sent %v, and warns: %q", group.Counts, group.Warnings)
		}
		r.id = group.ID
		return err
	})
}

func (r *rollout) isProven() bool {
	return !slices.ContainsFunc(r.targets(), func(m *machine) bool { return m.watcher.provenIn == 0 })
}

// takeRound spreads each wave's turns evenly, as timers would be. The last of a wave comes after all of the next one,
// which is the slowest order, and lets that whole wave start in one round.
func (r *rollout) takeRound() {
	if r.round == 2*len(r.waves)*(r.probation+1) {
		r.t.Fatalf("the rollout has not ended after %d rounds", r.round)
	}
	r.round++
	for i := range r.waves[1] {
		for _, w := range slices.Backward(r.waves[1:]) {
			if i < len(w) {
				r.takeTurn(w[i], w[0])
			}
		}
	}
	r.takeTurn(r.waves[0][0], r.waves[0][0])
}

// takeTurn has a machine outside the sample follow the first of its wave, and gives it the verdicts which that one has read.
func (r *rollout) takeTurn(m, first *machine) {
	started := first.watcher.deployedIn
	switch {
	case r.round == 1:
		m.cycle()
		m.findSearchFile()
	case m.seesAll:
		m.cycle()
	case r.round == started:
		testkit.WriteFile(r.t, m.searchFile, testkit.ReadFile(r.t, first.searchFile))
		m.cycle()
	case started > 0 && (r.round == started+1 || r.round == started+r.probation): // Its descriptor changes in both.
		m.cycle()
	default:
		r.bucket.pulse(m.name)
	}
}

// checkOrder goes by what the watchers did. A wave must start as one, or its sample would not speak for the rest.
func (r *rollout) checkOrder() {
	earlier, lastProven := 0, 0
	for i, w := range r.waves {
		for _, m := range w {
			if s := m.watcher; s.deploys != 1 || s.deployedIn <= lastProven || s.deployedIn != w[0].watcher.deployedIn {
				r.t.Errorf("%s of wave %d deployed %d times, last in round %d. Its wave began in round %d, and the one before was proven in round %d",
					m.name, i+1, s.deploys, s.deployedIn, w[0].watcher.deployedIn, lastProven)
			}
			if reads := m.spent[verdictReads].requests(); m.seesAll && reads != float64(earlier) {
				r.t.Errorf("%s read %g verdicts, for %d earlier machines", m.name, reads, earlier)
			}
		}
		for _, m := range w {
			lastProven = max(lastProven, m.watcher.provenIn)
		}
		earlier += len(w)
	}
	testkit.Equal(r.t, earlier, r.machines)
}

// checkSender goes by the statuses and verdicts that have come, which each target signed.
func (r *rollout) checkSender() {
	var group fleet.Job
	r.sender.command(func(opened *fleet.Machine) (err error) {
		group, err = opened.Jobs.Get(r.id)
		return err
	})
	if group.Verdict != ledger.Proven || group.Waves != len(r.waves) || len(group.Jobs) != r.machines {
		r.t.Errorf("the rollout has %d jobs in %d waves, and the verdict %q", len(group.Jobs), group.Waves, group.Verdict)
	}
	for _, job := range group.Jobs {
		isInWave := slices.ContainsFunc(r.waves[job.Wave-1], func(m *machine) bool { return m.name == job.Machine })
		if job.State != fleet.JobSucceeded || job.Verdict != ledger.Proven || !isInWave {
			r.t.Errorf("the job of %s in wave %d is %s, with the verdict %q", job.Machine, job.Wave, job.State, job.Verdict)
		}
	}
}

// estimate scales the sample up to the wave. It does so for the machines' own work too, since a listing that hides the crowd has fewer pages.
func (w wave) estimate() (all tally) {
	sample := w.sampled()
	for p, c := range sample.spent() {
		all[p] = c.times(float64(len(w)) / float64(len(sample)))
	}
	return all
}

func (w wave) spent() (sum tally) {
	for _, m := range w {
		sum = sum.plus(m.spent)
	}
	return sum
}

func (r *rollout) estimate() (all tally) {
	for _, w := range r.waves {
		all = all.plus(w.estimate())
	}
	return all
}
