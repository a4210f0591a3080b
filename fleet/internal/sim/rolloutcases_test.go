//go:build unix

package sim

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
)

// rolloutScenario has the laptop send a rollout to the desktop and the newcomer, and then to a third.
// The desktop's release fails late. After the steps it checks every invariant.
func rolloutScenario(t *testing.T, kind traits, need int, steps func(w *world, r *rollout, failing, proven, waiting *machine)) {
	const last = "web-1"
	w := foundOf(t, []string{laptop, desktop, newcomer, last}).copy(t, 0, kind)
	w.onlyJobs, w.rollouts = true, &rollouts{w: w}
	r := &rollout{
		task: &task{from: w.machine(laptop), until: "3d"}, selectors: [][]string{{desktop, newcomer}, {last}}, need: need,
		fates: map[string]fate{desktop: failsLate, newcomer: holdsUp, last: holdsUp},
	}
	w.complete(w.rollouts.submit(r))
	steps(w, r, w.machine(desktop), w.machine(newcomer), w.machine(last))
	outcomes{w, make(map[string]view)}.calm()
	w.report()
}

func TestAVerdictWhoseMoveGetsNoAnswerStays(t *testing.T) {
	rolloutScenario(t, traits{Partial: true, AdmitsPartial: true}, 50, func(w *world, r *rollout, failing, proven, waiting *machine) {
		w.strike(w.sync(failing, true), errorAfter, move, ".verdict")
		w.cycle(proven)
		w.cycle(waiting)
		w.expect(r.deploys[waiting.name] == nil, "the failure keeps the next wave from starting")
	})
}

func TestAWithheldFailureLetsAWaveStartOnlyIfNotAllAreNeeded(t *testing.T) {
	for _, need := range []int{50, 100} {
		rolloutScenario(t, traits{}, need, func(w *world, r *rollout, failing, proven, waiting *machine) {
			w.cycle(failing)
			w.forger.clearWay(r, waiting.name, verdictWithheld)
			w.expect(w.faults[verdictWithheld] == 1, "the failure is withheld")
			w.cycle(proven)
			w.cycle(waiting)
			w.expect((w.reached[failureHidden] == 1) == (need < 100), "the next wave starts only below 100%")
		})
	}
}

func TestAFailedVerdictThatOvertakesItsStatusRaisesTheSignalOnce(t *testing.T) {
	rolloutScenario(t, traits{}, 100, func(w *world, r *rollout, failing, _, _ *machine) {
		w.script = func(req *request) fault {
			if req.verb == write && parent(req.what) == inbox(laptop) && w.faults[delayed] == 0 {
				return delayed
			}
			return noFault
		}
		w.complete(w.sync(failing, true))
		w.complete(w.rollouts.sync(r.from))
		sent := w.drive.present(inbox(laptop))
		w.expect(slices.ContainsFunc(sent, func(v version) bool { return v.came.public.After(w.now) }), "the final status is still hidden")
		w.expect(r.signal.raised == 1, "the verdict alone halts the rollout")
	})
}

func TestAMachineThatIsRestoredInProbationHaltsItsRollout(t *testing.T) {
	rolloutScenario(t, traits{}, 100, func(w *world, r *rollout, m, _, _ *machine) {
		r.probation = time.Hour
		w.upheaval.backUp(m)
		w.script = func(req *request) fault {
			if req.verb == move && strings.HasPrefix(req.what, inbox(m.name)) {
				return errorBefore // Its job stays in the inbox.
			}
			return noFault
		}
		w.complete(w.sync(m, true))
		w.script = nil
		o := outcomes{w, make(map[string]view)}
		o.attend(r.from)
		job, _ := o.find(r, laptop, m.name)
		w.expect(job.Verdict == fleet.InProbation && len(w.drive.present(inbox(m.name))) > 0, "the sender has heard of the switch, and the job is not filed")
		w.upheaval.restore(m)
	})
}

// Some of these are too rare for the quick set of seeds.
func TestNoForgeryGetsAWavePastAFailure(t *testing.T) {
	for _, how := range forgeries() {
		rolloutScenario(t, traits{}, 100, func(w *world, r *rollout, failing, proven, waiting *machine) {
			w.cycle(failing)
			w.cycle(proven)
			w.forger.clearWay(r, waiting.name, how)
			job, known := w.cycle(waiting).job(r.jobs[len(r.jobs)-1].ID)
			w.expect(w.faults[how] > 0 && known && job.State == fleet.JobPending, "the next wave waits after "+string(how))
		})
	}
}
