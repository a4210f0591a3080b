//go:build unix

package sim

import (
	"context"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/doctor"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	faults "github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

// fate is what becomes of a rollout's release on one machine, if nothing comes between.
type fate string

const (
	holdsUp     fate = "holds up"
	failsAtOnce fate = "fails at once"
	failsLate   fate = "fails late"
	// The power fails in the middle of these deploys. The second has a release that holds up.
	cutBeforeSwitch fate = "is cut off before its switch"
	cutAfterSwitch  fate = "is cut off after its switch"
)

func (f fate) isGood() bool { return f == holdsUp || f == cutAfterSwitch }

// deploy is the truth about one start of a rollout's job. No upheaval changes it.
type deploy struct {
	on *machine
	// asked is its job's date, and ends the true time at which its probation does.
	asked, ends time.Time
	fate        fate
	// superseded is set if another rollout had the machine first, or took it in probation.
	switched, superseded bool
	// forgotten is set once a watcher has found its record gone.
	forgotten bool
}

func (d *deploy) isProven(now time.Time) bool {
	return d != nil && d.switched && d.fate.isGood() && !d.superseded && !now.Before(d.ends)
}

// standIn is a watcher that runs no process. It has one service, and a file for each release, which upheavals can take.
type standIn struct{ p *process }

const (
	standInKind = "stand-in"
	releasesDir = "releases/"
)

func (*standIn) Role() string                             { return standInKind }
func (*standIn) Grants() []string                         { return nil } // It uses the real watcher's.
func (*standIn) Describe(*descriptors.Machine) string     { return "" }
func (*standIn) Secrets() []string                        { return nil }
func (*standIn) Check(context.Context, *doctor.Diagnosis) {}

func (*standIn) Undone(ledger.Entry, descriptors.Machine) bool { return false }

func (s *standIn) Undo(_ *ledger.Book, succeeded []*ledger.Entry) (command string, takenOver bool) {
	var machines []string
	for _, e := range succeeded {
		r, name := s.p.world.rollouts.named(e.Letter.Topic), e.Letter.To[0]
		if d := r.deploys[name]; d == nil || !d.switched {
			s.p.world.violated("%s would take %s back on %s, which never switched to it", s.p.name, r.name, name)
		}
		machines = append(machines, name)
	}
	if len(machines) == 0 {
		return "", false
	}
	return "fleet rollback --to " + strings.Join(machines, ","), false
}

func (s *standIn) NewOrder(name string) jobs.Order {
	if name != standInKind {
		return nil
	}
	return &standInOrder{watcher: s}
}

func (s *standIn) releaseFile(job string) string {
	return s.p.machine.path("root/" + releasesDir + job)
}

func (s *standIn) hasRelease(job string) bool {
	text, _ := os.ReadFile(s.releaseFile(job)) // One that is missing or damaged is lost.
	return string(text) == job
}

func (s *standIn) Verdict(e ledger.Entry) *ledger.Verdict {
	w := s.p.world
	r := w.rollouts.named(e.Letter.Topic)
	failure := func(code faults.Code, why string) *ledger.Verdict {
		return &ledger.Verdict{State: ledger.Unproven, Error: faults.New(code, "%s", why)}
	}
	switch d := r.deploys[s.p.machine.name]; {
	case s.p.machine.unplugged():
		return nil
	case d == nil:
		w.violated("%s asks for the verdict of job %s, which never ran", s.p.name, e.Letter.ID)
		return nil
	case !s.hasRelease(e.Letter.ID):
		d.forgotten = true
		return failure(faults.Damaged, "its record was lost")
	case d.superseded:
		return failure(faults.Superseded, "another deploy replaced it in probation")
	case w.now.Before(d.ends):
		return nil
	case d.fate == failsLate:
		w.reached[failedLate]++
		return failure(faults.Failed, "it failed in probation")
	}
	return &ledger.Verdict{State: ledger.Proven}
}

// standInOrder deploys a commit, which is the name of its rollout.
type standInOrder struct {
	Commit  string `json:"commit"`
	watcher *standIn
}

func (o *standInOrder) Profile() jobs.Profile {
	return jobs.Profile{Kind: standInKind, Grant: "deploy", Summary: "deploy " + o.Commit, Bare: true, Provable: true}
}

func (*standInOrder) Check(descriptors.Machine) error          { return nil }
func (*standInOrder) CheckWaiting([]descriptors.Machine) error { return nil }
func (*standInOrder) Probation(context.Context) time.Duration  { return 0 }

func (o *standInOrder) Run(_ context.Context, run *jobs.Run) (any, error) {
	p, job := o.watcher.p, run.Entry.Letter
	w, m := p.world, p.machine
	if m.unplugged() {
		return nil, errKilled
	}
	r := w.rollouts.named(o.Commit)
	d := &deploy{on: m, asked: job.Created, ends: w.now.Add(r.probation), fate: r.fates[m.name]}
	w.log(p.name, "  deploys %s (job %s), which %s", r.name, job.ID, d.fate)
	gate{w, p, r}.checkStart(job.ID)
	others := w.rollouts.releasesOn(m)
	r.deploys[m.name] = d
	switch {
	case slices.ContainsFunc(others, func(other *deploy) bool { return other.asked.After(d.asked) }):
		d.superseded = true
		w.reached[crossed]++
		return nil, faults.New(faults.Superseded, "a later deploy has come first")
	case d.fate == failsAtOnce:
		return nil, faults.New(faults.Failed, "its release did not start")
	case d.fate == cutBeforeSwitch:
		m.unplug()
		return nil, errKilled
	}
	d.switched = true
	for _, other := range others {
		if w.now.Before(other.ends) {
			other.superseded = true
			w.reached[crossed]++
		}
	}
	err := statefile.Write(o.watcher.releaseFile(job.ID), []byte(job.ID))
	if d.fate == cutAfterSwitch {
		m.unplug()
	}
	return nil, err
}

func (o *standInOrder) Recover(_ context.Context, run *jobs.Run) (any, error) {
	if !o.watcher.hasRelease(run.Entry.Letter.ID) {
		return nil, jobs.CutOff()
	}
	return nil, nil
}
