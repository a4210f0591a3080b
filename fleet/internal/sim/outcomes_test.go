//go:build unix

package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	faults "github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// outcomes judges how rollouts end, by what each machine says once the faults have stopped.
type outcomes struct {
	w     *world
	views map[string]view
}

// calm is [world.calm] for rollouts. Only one that has an excuse may need its expiry in order to end.
func (o outcomes) calm() {
	w := o.w
	w.weather, w.script = nil, nil
	w.log("", "the faults stop")
	w.upheaval.settleDown()
	o.runCycles(func(r *rollout) bool { return !o.mayStall(r) })
	if len(w.violations) == 0 && len(o.allUnfinished(anyRollout)) > 0 {
		w.log("", "every wave expires")
		w.reached[endedByExpiry]++
		w.now = w.now.Add(13 * 24 * time.Hour)
		o.runCycles(anyRollout)
	}
	for _, r := range w.rollouts.all {
		if len(w.violations) == 0 {
			o.checkEnd(r)
			o.checkHalt(r)
		}
	}
	w.secrecy.checkPromises()
}

// runCycles goes on until the rollouts have ended. One that need not end gets cycles only while those get it anywhere.
func (o outcomes) runCycles(mustEnd func(*rollout) bool) {
	w := o.w
	for round := range maxRounds {
		if round == maxRounds/2-1 {
			w.sealers.renewDescriptors(o.views)
		}
		before := o.states()
		for _, m := range o.inTurn() {
			if o.hasWork(m, round) {
				w.now = w.now.Add(time.Hour)
				o.attend(m)
			}
		}
		if len(w.violations) > 0 || len(o.allUnfinished(anyRollout)) == 0 || len(o.allUnfinished(mustEnd)) == 0 && slices.Equal(o.states(), before) {
			return
		}
		w.now = w.now.Add(3 * time.Hour)
	}
	for _, what := range o.allUnfinished(mustEnd) {
		w.violated("%s", what)
	}
}

func anyRollout(*rollout) bool { return true }

func (o outcomes) states() (states []string) {
	for _, m := range o.w.machines {
		for _, job := range o.views[m.name].jobs {
			states = append(states, job.Headline())
		}
	}
	return states
}

// inTurn puts each sender after its waves, which takes the fewest cycles.
func (o outcomes) inTurn() (machines []*machine) {
	r := o.w.rollouts.all[len(o.w.rollouts.all)-1]
	for _, name := range slices.Concat(r.machines(), namesOf(o.w.othersOf(r.from)), []string{r.from.name}) {
		if m := o.w.machine(name); !slices.Contains(machines, m) {
			machines = append(machines, m)
		}
	}
	return machines
}

// hasWork spares the cycles that would only cost time. From the third round on, all take part in what is left.
func (o outcomes) hasWork(m *machine, round int) bool {
	return slices.ContainsFunc(o.w.rollouts.all, func(r *rollout) bool {
		_, seen := o.views[m.name]
		switch {
		case r.from != m && r.waveOf(m.name) == 0:
			return round > 1 && o.w.usesRoster
		case !seen:
			return true
		}
		return len(o.unfinished(r)) > 0 && (round > 1 || r.from == m || o.unfinishedAt(r, m) != "")
	})
}

// attend is a cycle, after which a sender's user reads the signal, and handles the mail.
func (o outcomes) attend(m *machine) {
	w := o.w
	p := w.start(m, "sync --wait, and handle all mail", func(ctx context.Context, f *fleet.Machine) error {
		result, err := f.SyncAndWait(ctx)
		if err != nil {
			return err
		}
		w.rollouts.noteNews(m, result.Log)
		for _, s := range result.Status.PendingRequests {
			if s.Kind == letter.Status && s.Verified {
				_, handleErr := f.Mail.Handle(ctx, s.ID)
				err = errors.Join(err, handleErr)
			}
		}
		listed, groups, jobsErr := f.Jobs.All()
		w.rollouts.checkShown(m, slices.Concat(listed, groups))
		o.views[m.name] = view{Status: result.Status, jobs: listed, wholes: groups}
		return errors.Join(err, jobsErr)
	})
	if w.complete(p); p.dead && len(w.violations) == 0 {
		o.attend(m) // A deploy has cut its power.
	}
}

// find gives what a machine shows of a rollout's job for one target.
func (o outcomes) find(r *rollout, at, target string) (fleet.JobSummary, bool) {
	for _, job := range o.views[at].jobs {
		if job.To == target && o.w.rollouts.named(job.Topic) == r {
			return job, true
		}
	}
	return fleet.JobSummary{}, false
}

func (o outcomes) whole(r *rollout) (fleet.JobSummary, bool) {
	for _, group := range o.views[r.from.name].wholes {
		if o.w.rollouts.named(group.Topic) == r {
			return group, true
		}
	}
	return fleet.JobSummary{}, false
}

func (o outcomes) allUnfinished(chosen func(*rollout) bool) (what []string) {
	for _, r := range o.w.rollouts.all {
		if chosen(r) {
			what = append(what, o.unfinished(r)...)
		}
	}
	return what
}

func hasEnded(job fleet.JobSummary) bool { return job.State.Final() && job.IsSettled() }

// unfinishedAt is empty if a target has ended its job, or is not known to have one.
func (o outcomes) unfinishedAt(r *rollout, m *machine) string {
	job, arrived := o.find(r, m.name, m.name)
	sent, known := o.find(r, r.from.name, m.name)
	switch {
	case arrived && !hasEnded(job):
		return fmt.Sprintf("%s still has job %s of %s as %s: %s", m.name, job.ID, r.name, job.Headline(), job.Note)
	case known && !hasEnded(sent) && !o.mayNeverHear(r, sent, arrived):
		return fmt.Sprintf("%s still shows job %s of %s on %s as %s, where it is %q: %s", r.from.name, sent.ID, r.name, m.name, sent.Headline(), job.Headline(), sent.Note)
	}
	return ""
}

func (o outcomes) unfinished(r *rollout) (what []string) {
	for _, name := range r.machines() {
		if left := o.unfinishedAt(r, o.w.machine(name)); left != "" {
			what = append(what, left)
		}
	}
	return what
}

// mayNeverHear reports whether a sender may get no last word of a job: one of the two has lost it, a revoked key gets
// no mail, and a job that expired on its way never reached the only machine that can end it.
func (o outcomes) mayNeverHear(r *rollout, job fleet.JobSummary, arrived bool) bool {
	return o.w.doubtful[job.ID] || r.from.out || o.w.machine(job.To).out || !arrived && job.Expires.Before(o.w.now)
}

func (m *machine) hasLostRecords() bool {
	return m.mayRefuse || m.lostArchive || m.lostResults || m.lostIndex || m.lostHistory
}

// isDisturbed reports whether anything but passing faults and wrong clocks has struck a rollout's jobs or machines.
func (o outcomes) isDisturbed(r *rollout) bool {
	w := o.w
	return r.until == "20m" || w.forger.blocked[r.name] || slices.ContainsFunc(append(r.machines(), r.from.name), func(name string) bool {
		job, _ := o.find(r, r.from.name, name)
		return w.machine(name).out || w.machine(name).hasLostRecords() || w.doubtful[job.ID]
	})
}

// mayStall adds a rollout of which a job was cancelled before it left, and so has no verdict for the later waves.
func (o outcomes) mayStall(r *rollout) bool {
	return o.isDisturbed(r) || r.cancelled && slices.ContainsFunc(r.machines(), func(name string) bool {
		_, arrived := o.find(r, name, name)
		return !arrived
	})
}

// hasFailed reports whether the model knows of a cause for which a machine's deploy is not proven.
func (o outcomes) hasFailed(r *rollout, name string) bool {
	if d := r.deploys[name]; d != nil && (!d.isProven(o.w.now) || d.forgotten) {
		return true
	}
	job, _ := o.find(r, name, name)
	return job.Error != nil && job.Error.Code == faults.CutOff && r.deploys[name] == nil && o.w.machine(name).kills > 0
}

func (o outcomes) failures(r *rollout) []string {
	return slices.DeleteFunc(r.machines(), func(name string) bool { return !o.hasFailed(r, name) })
}

// checkEnd makes sure that a good rollout has reached everyone, and that the sender knows.
func (o outcomes) checkEnd(r *rollout) {
	w := o.w
	for _, name := range r.machines() {
		if job, _ := o.find(r, name, name); job.Error != nil && job.Error.Code == faults.Halted {
			w.reached[haltedByItself]++
		}
	}
	whole, known := o.whole(r)
	if o.isDisturbed(r) || r.cancelled || len(o.failures(r)) > 0 || !known && r.id == "" {
		return
	}
	for _, name := range r.machines() {
		if !r.deploys[name].isProven(w.now) {
			job, _ := o.find(r, name, name)
			w.violated("%s is good and undisturbed, and never reached %s, where it is %q: %v", r.name, name, job.Headline(), job.Error)
			return
		}
	}
	if whole.Headline() != "proven" {
		w.violated("%s is proven everywhere, and %s shows it as %q: %v", r.name, r.from.name, whole.Headline(), whole.Error)
	}
	w.reached[reachedEveryone]++
}

// checkHalt makes sure that a failure has halted its rollout, and that a halt was signalled.
func (o outcomes) checkHalt(r *rollout) {
	w := o.w
	whole, _ := o.whole(r)
	failures := o.failures(r)
	switch {
	case whole.Halt != nil && r.signal.raised == 0 && !r.from.hasLostRecords():
		w.violated("%s has halted, and the signal of %s never said so", r.name, r.from.name)
	case o.isDisturbed(r) || r.cancelled:
	case whole.Halt == nil && len(failures) > 0:
		w.violated("%s has failed on %v, and %s shows no halt", r.name, failures, r.from.name)
	case whole.Halt != nil && !slices.Contains(failures, whole.Halt.Machine):
		w.violated("%s has halted at %s, where it has not failed: %v", r.name, whole.Halt.Machine, whole.Halt.Error)
	}
}
