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
	if len(w.violations) == 0 && len(o.overdue(anyRollout)) > 0 {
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
			if round == 0 && o.hasAnswered(m) {
				o.listJobs(m)
			}
			if o.hasWork(m, round) {
				w.now = w.now.Add(time.Hour)
				o.attend(m)
			}
		}
		if round == 0 && slices.ContainsFunc(w.rollouts.all, func(r *rollout) bool { return r.sleeper != "" }) {
			continue
		}
		if len(w.violations) > 0 || !slices.ContainsFunc(w.rollouts.all, o.isUnfinished) || round > 1 && len(o.overdue(mustEnd)) == 0 && slices.Equal(o.states(), before) {
			return
		}
		w.now = w.now.Add(3 * time.Hour)
	}
	for _, what := range o.overdue(mustEnd) {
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

// hasAnswered reports whether a machine has sent no rollout, and has left a verdict for each that it is in.
func (o outcomes) hasAnswered(m *machine) bool {
	return !slices.ContainsFunc(o.w.rollouts.all, func(r *rollout) bool {
		job, mailed := o.w.rollouts.letterOf(r, m.name)
		return r.from == m || r.waveOf(m.name) > 0 && (!mailed || len(o.w.forger.filesNamed(verdictPath(job))) == 0)
	}) && !m.upheaved
}

func (o outcomes) listJobs(m *machine) {
	o.w.complete(o.w.start(m, "jobs", func(_ context.Context, f *fleet.Machine) error { return o.look(f, m, fleet.Status{}) }))
}

func (o outcomes) look(f *fleet.Machine, m *machine, status fleet.Status) error {
	listed, groups, err := f.Jobs.All()
	o.w.rollouts.checkShown(m, slices.Concat(listed, groups))
	o.views[m.name] = view{Status: status, jobs: listed, wholes: groups}
	return err
}

// hasWork spares the cycles that would only cost time. From the third round on, all take part in what is left.
func (o outcomes) hasWork(m *machine, round int) bool {
	return slices.ContainsFunc(o.w.rollouts.all, func(r *rollout) bool {
		_, seen := o.views[m.name]
		switch {
		case r.from != m && r.waveOf(m.name) == 0:
			return round > 1 && o.w.usesRoster
		case round == 0 && r.sleeper == m.name:
			return false
		case !seen:
			return true
		}
		return o.isUnfinished(r) && (round > 1 || r.from == m || o.unfinishedAt(r, m) != "")
	})
}

// attend is a cycle, after which the machine's user reads the signal, and handles the statuses.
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
		return errors.Join(err, o.look(f, m, result.Status))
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

func hasEnded(job fleet.JobSummary) bool { return job.State.Final() && job.IsSettled() }

// unfinishedAt is empty if a target and the sender have ended its job, or do not know of one.
func (o outcomes) unfinishedAt(r *rollout, m *machine) string {
	job, arrived := o.find(r, m.name, m.name)
	sent, known := o.find(r, r.from.name, m.name)
	switch {
	case arrived && !hasEnded(job):
		return fmt.Sprintf("%s still has job %s of %s as %s: %s", m.name, job.ID, r.name, job.Headline(), job.Note)
	case known && !hasEnded(sent):
		return fmt.Sprintf("%s still shows job %s of %s on %s as %s, where it is %q: %s", r.from.name, sent.ID, r.name, m.name, sent.Headline(), job.Headline(), sent.Note)
	}
	return ""
}

func (o outcomes) isUnfinished(r *rollout) bool {
	return slices.ContainsFunc(o.w.machines, func(m *machine) bool { return o.unfinishedAt(r, m) != "" })
}

// overdue says what has yet to end of the chosen rollouts, and has no excuse.
func (o outcomes) overdue(chosen func(*rollout) bool) (what []string) {
	for _, r := range o.w.rollouts.all {
		for _, m := range o.w.machines {
			if left := o.unfinishedAt(r, m); left != "" && chosen(r) && !o.mayNeverHear(r, m) {
				what = append(what, left)
			}
		}
	}
	return what
}

// mayNeverHear reports whether a sender may get no last word of a job that is not under way at its target.
func (o outcomes) mayNeverHear(r *rollout, target *machine) bool {
	w := o.w
	job, arrived := o.find(r, target.name, target.name)
	sent, _ := o.find(r, r.from.name, target.name)
	switch {
	case arrived && !hasEnded(job):
		return false
	case r.from.out || target.out: // A revoked key gets no mail, and its word does not count.
		return true
	case !arrived: // Only the target can end a job, and it has lost this one or never got it.
		return w.doubtful[sent.ID] || sent.Expires.Before(w.now)
	}
	// The status may have been filed by a clone, or before the sender's records were set back.
	return w.doubtful[sent.ID] && (r.from.mayRefuse || target.clone != nil)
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
	if known && !whole.IsSettled() && whole.Halt == nil {
		w.reached[neverHeard]++
	}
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
