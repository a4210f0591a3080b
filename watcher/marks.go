package watcher

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/watcher/internal/record"
	"github.com/fleetpost/fleetpost/watcher/internal/source"
)

// retryPauses come between the tries of a build that fails. The first ends with the next cycle.
var retryPauses = []time.Duration{0, time.Minute, 5 * time.Minute, 30 * time.Minute}

// mark records a version of a service's source that following must skip: it was tried, or a person decided against it.
type mark struct {
	Source  string `json:"source"`
	Failure string `json:"failure,omitempty"`
	// Builds counts the times that its build has failed, and Built is the last of them.
	Builds int       `json:"builds,omitempty"`
	Built  time.Time `json:"built,omitzero"`
	// With is a service that failed in the same deploy. This one is tried again when that one is.
	With       string `json:"with,omitempty"`
	WithSource string `json:"with_source,omitempty"`
}

// marked reports whether following has dealt with the service's source at the head.
func (s *state) marked(service string) bool {
	m, found := s.Marks[service]
	return found && m.Source == s.Sources[service] && m.WithSource == s.Sources[m.With]
}

// retryDue reports whether the build that held a marked service back has had its pause.
func (s *state) retryDue(service string) bool {
	m := s.Marks[service]
	if m.With != "" {
		m = s.Marks[m.With]
	}
	// A clock that was set back must not stretch the pause.
	return 0 < m.Builds && m.Builds <= len(retryPauses) && time.Since(m.Built).Abs() >= retryPauses[m.Builds-1]
}

// blame marks the source that failed, so that following neither tries it again nor ships the rest of its plan without it.
func (t *turn) blame(plan *storedPlan, err error) {
	failure, found := errors.AsType[sourceFailure](err)
	isHeads := func(s step) bool { return sourceOf(&s.Release) == t.Sources[s.service()] }
	if !found || !slices.ContainsFunc(plan.Steps, func(s step) bool { return s.service() == failure.service && isHeads(s) }) {
		return
	}
	for _, s := range plan.Steps {
		if name := s.service(); name != failure.service && isHeads(s) && (!t.marked(name) || t.retryDue(name)) {
			t.Marks[name] = mark{Source: t.Sources[name], With: failure.service, WithSource: t.Sources[failure.service]}
		}
	}
	last, attempt := t.Marks[failure.service], ""
	next := mark{Source: t.Sources[failure.service]}
	if !t.marked(failure.service) {
		last = mark{}
	}
	// Source that a person decided against is not shipped because their own try at it failed.
	if decided := last.Source != "" && last.Builds == 0 && last.With == ""; failure.inBuild && !decided && t.config.Follow {
		next.Builds, next.Built = min(last.Builds, len(retryPauses))+1, time.Now().UTC()
		attempt = fmt.Sprintf(", try %d of %d", next.Builds, len(retryPauses)+1)
	}
	next.Failure = t.brief(fmt.Sprintf("commit %.12s%s: %v", plan.Commit, attempt, err))
	t.Marks[failure.service] = next
}

// decidedBefore stands in for a mark that was lost. It reports whether the service's record
// leaves any doubt that a person or a keeper has turned the head's source down.
func (t *turn) decidedBefore(w desiredService, service *record.Service) bool {
	if t.Marks[w.Name].Source != "" {
		return false
	}
	if service.Live == 0 {
		wasRemoved := service.Turns > 0 && len(service.Releases) == 0
		return wasRemoved || service.Lost
	}
	return slices.ContainsFunc(service.Releases, func(r record.Release) bool {
		// Format 1 knew a source by git's tree alone, and had another default for the standby.
		r.Spec.Settings.Standby = w.settings.Standby
		return r.Commit == t.Head || source.StoredTree(r.Tree) == source.StoredTree(w.tree) && digest(r.Spec.Settings) == digest(w.settings)
	})
}
