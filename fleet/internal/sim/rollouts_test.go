//go:build unix

package sim

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
)

// rollout is what one `fleet deploy --then` asks for, and what the model has seen of it.
type rollout struct {
	*task
	// selectors has the machines of --to and of each --then.
	selectors [][]string
	batch     share
	need      int
	probation time.Duration
	fates     map[string]fate
	// sleeper is a machine whose timer seldom runs until the others have had their turn, or "".
	sleeper string

	// deploys has each machine's, once it has started.
	deploys   map[string]*deploy
	cancelled bool
	signal    haltSignal
}

// share is a --batch. The zero value is none.
type share struct {
	number    int
	isPercent bool
}

func (s share) String() string {
	switch {
	case s.number == 0:
		return ""
	case s.isPercent:
		return fmt.Sprintf("%d%%", s.number)
	}
	return strconv.Itoa(s.number)
}

func (s share) of(total int) int {
	switch {
	case s.number == 0:
		return total
	case s.isPercent:
		return (s.number*total + 99) / 100
	}
	return s.number
}

// waves is the model's own reading of the command, since one that is killed tells nothing.
func (r *rollout) waves() [][]string {
	waves := [][]string{r.selectors[0]}
	for _, selector := range r.selectors[1:] {
		placed := slices.Concat(waves...)
		fresh := slices.DeleteFunc(slices.Clone(selector), func(name string) bool { return slices.Contains(placed, name) })
		waves = slices.AppendSeq(waves, slices.Chunk(fresh, r.batch.of(len(fresh))))
	}
	return waves
}

func (r *rollout) machines() []string { return slices.Concat(r.waves()...) }

// waveOf counts from 1, and is 0 for a machine that has no part in it.
func (r *rollout) waveOf(machine string) int {
	return 1 + slices.IndexFunc(r.waves(), func(wave []string) bool { return slices.Contains(wave, machine) })
}

func (r *rollout) needOf(wave []string) int { return share{r.need, true}.of(len(wave)) }

func (r *rollout) dispatch() fleet.Dispatch {
	d := fleet.Dispatch{To: strings.Join(r.selectors[0], ","), Until: r.until, Rollout: jobs.Rollout{Batch: r.batch.String()}}
	for _, selector := range r.selectors[1:] {
		d.Then = append(d.Then, strings.Join(selector, ","))
	}
	if r.need < 100 {
		d.Need = share{r.need, true}.String()
	}
	return d
}

// rollouts has all that users have set about sending, oldest first.
type rollouts struct {
	w   *world
	all []*rollout
}

// named gives the rollout whose name is in a text, or nil.
func (rs *rollouts) named(text string) *rollout { return rs.of(rs.w.tasks.named(text)) }

func (rs *rollouts) of(t *task) *rollout {
	if i := slices.IndexFunc(rs.all, func(r *rollout) bool { return r.task == t }); i >= 0 {
		return rs.all[i]
	}
	return nil
}

// releasesOn gives the deploys that have switched on one computer.
func (rs *rollouts) releasesOn(m *machine) (releases []*deploy) {
	for _, r := range rs.all {
		if d := r.deploys[m.name]; d != nil && d.on == m && d.switched {
			releases = append(releases, d)
		}
	}
	return releases
}

// letterOf gives a rollout's job for one machine, if that has been written to its inbox.
func (rs *rollouts) letterOf(r *rollout, machine string) (job signedLetter, mailed bool) {
	for id, sent := range rs.w.mailed {
		if sent.task == r.task && sent.to == machine {
			return rs.w.secrecy.letters[id], true
		}
	}
	return job, false
}

func (rs *rollouts) submit(r *rollout) *process {
	w := rs.w
	r.shape, r.name, r.deploys = inWaves, fmt.Sprintf("arg-%d-", w.started), make(map[string]*deploy)
	rs.all, w.tasks.all = append(rs.all, r), append(w.tasks.all, r.task)
	d := r.dispatch()
	var job fleet.Job
	command := fmt.Sprintf("deploy --ref %s --to %s --then %s --batch %q --need %q --until %q (probation %s)", r.name, d.To, strings.Join(d.Then, " --then "), d.Batch, d.Need, d.Until, r.probation)
	p := w.start(r.from, command, func(ctx context.Context, f *fleet.Machine) (err error) {
		job, err = f.Jobs.Submit(ctx, d, &standInOrder{Commit: r.name}, nil)
		return err
	})
	p.accepted = func() {
		r.id = job.ID
		w.reached[rolloutSent]++
		w.log(p.name, "it is the rollout %s", r.id)
		for _, sent := range job.Jobs {
			r.jobs, w.jobs = append(r.jobs, sent.Summary), append(w.jobs, sent.Summary)
			w.secrecy.checkReport(r.from, delivery{sent.ID, sent.To}, *sent.Sealed, strings.Join(job.Warnings, " "))
			if sent.Wave != r.waveOf(sent.To) {
				w.violated("%s is in wave %d of %s, whose waves should be %v", sent.To, sent.Wave, r.name, r.waves())
			}
		}
		w.expect(len(r.jobs) == len(r.machines()), "each machine of "+r.name+" has a job")
	}
	return p
}

// cancel stops the whole of an accepted rollout, or one job of it.
func (rs *rollouts) cancel(r *rollout, id string) *process {
	r.cancelled = true
	rs.w.reached[rolloutCancelled]++
	return rs.w.cancel(fleet.JobSummary{ID: id, From: r.from.name})
}

// sync is a cycle. A sender's user then looks at the jobs.
func (rs *rollouts) sync(m *machine) *process {
	if !slices.ContainsFunc(rs.all, func(r *rollout) bool { return r.from == m }) {
		return rs.w.sync(m, true)
	}
	return rs.w.start(m, "sync --wait, and jobs", func(ctx context.Context, f *fleet.Machine) error {
		result, err := f.SyncAndWait(ctx)
		rs.noteNews(m, result.Log)
		listed, groups, _ := f.Jobs.All() // A ledger that cannot be read shows nothing.
		rs.checkShown(m, slices.Concat(listed, groups))
		return err
	})
}

// checkShown holds what a machine calls proven against the truth.
func (rs *rollouts) checkShown(m *machine, shown []fleet.JobSummary) {
	w := rs.w
	for _, s := range shown {
		r := rs.named(s.Topic)
		if r == nil || s.Headline() != "proven" {
			continue
		}
		machines := []string{s.To}
		if s.IsGroup() {
			machines = r.machines()
		}
		for _, name := range machines {
			if !r.deploys[name].isProven(w.now) {
				w.violated("%s shows %s of %s as proven, and on %s it is not", m.name, s.ID, r.name, name)
			}
		}
		w.reached[shownProven]++
	}
}
