package watcher

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
)

// Verdict says how the probation of a deploy stands, from local files. It has ended well once every service of
// the deploy is proven, unchanged ones included, and badly as soon as one of them no longer can be.
func (w *Watcher) Verdict(deployed Result) (ended bool, failure *fault.Error) {
	if len(deployed.Superseded) > 0 {
		return true, fault.New(fault.Superseded, "a later request took %s over, so not all of the commit was tried", strings.Join(deployed.Superseded, ", "))
	}
	records, unreadable := w.records()
	s, err := w.load()
	if err != nil {
		return false, nil //nolint:nilerr // Status tells of it, and the verdict waits.
	}
	ended = true
	for _, release := range deployed.Live() {
		service := records[release.Service]
		// A switch that is under way may yet be taken back.
		if s.Pending != nil && slices.Contains(s.Pending.Services, release.Service) || service == nil && unreadable != nil {
			ended = false
			continue
		}
		proven, failure := standingOf(cmp.Or(service, &record.Service{}), release, deployed.LastRollback)
		if failure != nil {
			failure.Message = w.begin().brief(release.Service + ": " + failure.Message)
			return true, failure
		}
		ended = ended && proven
	}
	return ended, nil
}

// standingOf takes the count of rollbacks as it was when the release was deployed.
func standingOf(service *record.Service, deployed descriptors.Release, lastRollback int) (proven bool, failure *fault.Error) {
	switch r := service.Release(deployed.Number); {
	case r == nil || r.Commit != deployed.Commit:
		return false, fault.New(fault.Failed, "it was removed, or its record was lost, before release %d was proven", deployed.Number)
	case service.LastRollback > lastRollback:
		return false, fault.New(fault.RolledBack, "a person rolled release %d back", r.Number)
	case r.State == descriptors.ReleaseRolledBack:
		return false, fault.New(fault.RolledBack, "release %d failed in probation, and was rolled back: %s", r.Number, r.Reason)
	case r.Number == service.Live && service.Degraded:
		return false, fault.New(fault.Degraded, "release %d is degraded: %s", r.Number, r.Reason)
	case r.State == descriptors.ReleaseProven:
		return true, nil
	case r.State != descriptors.ReleaseProbation:
		return false, fault.New(fault.Superseded, "another deploy replaced release %d in probation", r.Number)
	case service.Stopped:
		return false, fault.New(fault.Cancelled, "a person stopped release %d in probation", r.Number)
	}
	return false, nil
}
