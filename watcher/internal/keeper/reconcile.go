package keeper

import (
	"maps"
	"slices"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
)

// reconcile switches to a candidate that is ready, routes the traffic, and stops and starts what the state asks for.
func (k *keeper) reconcile() {
	k.markOutdated()
	if a := k.attempt; a != nil && a.run != nil && a.run.ready {
		k.promote()
		k.markOutdated()
	}
	k.route()
	if k.front.proxy != nil {
		k.front.proxy.Expect(k.serving == nil && !k.state.Degraded)
	}
	wanted := k.wanted()
	for _, r := range k.runs {
		isWanted := slices.ContainsFunc(wanted, func(w *record.Release) bool { return w.Number == r.release.Number })
		if !r.retiring && r != k.serving && (r.spent || !isWanted) {
			k.retire(r)
		}
	}
	for _, release := range wanted {
		clashes := slices.ContainsFunc(k.runs, func(r *run) bool { return record.Exclusive(&r.release, release) })
		awaitsSecrets := k.expecting && len(release.Spec.Settings.Secrets) > 0 // The first order brings their present values.
		if clashes || awaitsSecrets || k.runOf(release.Number) != nil || k.backingOff(release.Number) {
			continue
		}
		if a := k.attempt; a != nil && a.release == release.Number {
			a.run = k.launch(release, a.needs)
		} else {
			k.launch(release, 1)
		}
	}
}

// markOutdated gives up the runs whose secrets are no longer the right ones.
func (k *keeper) markOutdated() {
	for _, r := range k.runs {
		r.spent = r.spent || !maps.Equal(r.values, k.valuesFor(&r.release))
	}
	if a := k.attempt; a != nil && a.run != nil && a.run.spent {
		a.run = nil
	}
}

// wanted gives the releases that should be running.
func (k *keeper) wanted() []*record.Release {
	if k.closing {
		return nil
	}
	var candidate *record.Release
	if k.attempt != nil {
		candidate = k.state.Release(k.attempt.release)
	}
	live, standby := k.state.Wanted()
	return slices.DeleteFunc([]*record.Release{candidate, live, standby}, func(r *record.Release) bool {
		return r == nil || candidate != nil && r != candidate && record.Exclusive(r, candidate)
	})
}

func (k *keeper) runOf(release int) *run {
	for _, r := range k.runs {
		if r.release.Number == release && !r.spent {
			return r
		}
	}
	return nil
}

// route gives the traffic to the live release once it is ready. Until then whatever has it keeps it, if it may.
func (k *keeper) route() {
	live := k.state.Current()
	if k.closing || !k.state.Runs() {
		k.closeFront()
		return
	}
	if !k.backingOff(live.Number) {
		if err := k.openFront(live.Spec.Settings); err != nil {
			k.switchTo(nil)
			k.backOff(live.Number, 0)
			k.fail(outage{err})
		}
	}
	next, displaced := k.runOf(live.Number), !slices.Contains(k.wanted(), live)
	switch current := k.serving; {
	case displaced || !k.front.fits(live.Spec.Settings):
		k.switchTo(nil)
	case next != nil && next.ready:
		if current == next {
			return
		}
		k.switchTo(next)
		k.keepValues(next)
		if next.misses == 0 {
			k.state.Recover()
			k.save()
		}
	case current != nil && (current.dead || current.sick || k.state.Degraded || record.Exclusive(&current.release, live)):
		k.switchTo(nil)
	}
}

// promote is the commit point: the candidate becomes live by one rename.
func (k *keeper) promote() {
	a := k.attempt
	err := k.openFront(a.run.release.Spec.Settings)
	if err == nil {
		// These are stored first, or a kill could leave the new release with the last one's values.
		err = k.vault.supply(a.order.Secrets)
	}
	if err == nil {
		err = k.commit(func(s *record.Service) {
			s.Activate(a.release, a.order.Operation, a.order.Requester)
			s.Health, s.LastRollback = descriptors.Healthy, max(s.LastRollback, a.order.LastRollback)
			s.Pass(0)
			if a.oldSecrets != nil {
				s.UseOldSecrets(a.oldSecrets.names, a.oldSecrets.why)
			}
		})
	}
	if err != nil {
		k.reject(err)
		return
	}
	k.attempt, a.session.switched = nil, true
	k.tell("switch", "release %d is live", a.release)
}
