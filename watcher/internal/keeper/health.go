package keeper

import (
	"errors"
	"fmt"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const (
	// missesToRestart is how many failed checks in a row restart an instance that has no release to fall back to.
	missesToRestart = 3
	firstBackoff    = 250 * time.Millisecond
	maxBackoff      = time.Minute
)

// retry is when a release that failed may be started again.
type retry struct {
	pause time.Duration
	at    time.Time
}

func (k *keeper) isCandidate(r *run) bool { return k.attempt != nil && k.attempt.run == r }

func (k *keeper) isLive(r *run) bool { return r.release.Number == k.state.Live && k.state.Runs() }

// checked handles the result of one health check.
func (k *keeper) checked(r *run, err error) {
	switch {
	case r.spent:
	case !r.ready:
		k.starting(r, err)
	case err == nil:
		k.passed(r)
	default:
		k.missed(r, fmt.Errorf("a health check failed: %w", err))
	}
}

func (k *keeper) starting(r *run, err error) {
	if err != nil {
		if r.lastMiss == nil || r.passes > 0 || r.lastMiss.Error() != err.Error() {
			k.tell("check", "release %d is not healthy yet: %s", r.release.Number, brief(err))
		}
		r.passes, r.lastMiss = 0, err
		return
	}
	r.passes++
	r.ready, r.checked = r.passes >= r.needs, time.Now()
	k.tell("check", "release %d passed check %d of %d", r.release.Number, r.passes, r.needs)
}

func (k *keeper) overdue(r *run) {
	if r.ready || r.spent {
		return
	}
	err := fmt.Errorf("it was not healthy within %s", r.release.Spec.Settings.Health.StartWithin)
	if r.lastMiss != nil {
		err = fmt.Errorf("%w: %w", err, r.lastMiss)
	}
	k.died(r, err)
}

func (k *keeper) passed(r *run) {
	// However long the machine slept between two checks, only one interval was observed.
	health := r.release.Spec.Settings.Health
	observed := min(time.Since(r.checked), health.Interval+health.Timeout)
	r.checked, r.misses = time.Now(), 0
	if k.serving != r || !k.isLive(r) {
		return
	}
	k.unsaved = k.unsaved || k.state.Current().State == descriptors.ReleaseProbation
	if proven := k.state.Pass(observed); proven || k.state.Health != descriptors.Healthy {
		k.state.Recover()
		k.save()
	}
}

func (k *keeper) missed(r *run, err error) {
	r.checked = time.Now()
	r.misses++
	if r.misses >= missesToRestart {
		k.died(r, err)
		return
	}
	if !k.isLive(r) {
		return
	}
	k.state.Health = descriptors.Unhealthy
	if k.state.Current().State == descriptors.ReleaseProbation {
		k.fail(err)
	} else {
		k.save()
	}
}

// died handles the end of a run: it exited, could not start, or was given up on.
func (k *keeper) died(r *run, err error) {
	wasSpent := r.spent
	r.spent, r.dead = true, true
	switch {
	case wasSpent, k.retryWithKept(r, err):
	case k.isCandidate(r):
		k.reject(err)
	case k.isLive(r):
		k.backOff(r.release.Number, time.Since(r.began))
		k.fail(err)
	default:
		k.backOff(r.release.Number, time.Since(r.began))
		k.log.Add(0, fmt.Sprintf("the standby, release %d, failed: %v", r.release.Number, err))
	}
}

// fail records a failure of the live release.
func (k *keeper) fail(err error) {
	failed := k.state.Live
	if _, blameless := errors.AsType[outage](err); blameless {
		k.state.Degrade(brief(err))
	} else {
		k.state.Fail(brief(err))
	}
	if k.state.Live != failed {
		k.state.Health = descriptors.HealthStarting
		delete(k.retries, k.state.Live)
		k.wentBack(failed)
		if k.serving != nil && k.serving.release.Number == failed {
			k.serving.sick = true
		}
		// Traffic goes back before the disk is waited for.
		k.route()
	}
	k.save()
	for _, s := range k.waiting {
		s.liveFailed = fmt.Errorf("release %d of %s failed: %w", failed, k.service, err)
	}
}

func (k *keeper) backOff(release int, lived time.Duration) {
	next := &retry{pause: firstBackoff}
	if last := k.retries[release]; last != nil && lived < maxBackoff {
		next.pause = min(2*last.pause, maxBackoff)
	}
	next.at, k.retries[release] = time.Now().Add(next.pause), next
	time.AfterFunc(next.pause, func() { k.change(func() {}) })
}

func (k *keeper) backingOff(release int) bool {
	return k.retries[release] != nil && time.Now().Before(k.retries[release].at)
}

// brief is a reason as it is stored.
func brief(err error) string { return plaintext.Cut(plaintext.Line(err.Error()), 300) }
