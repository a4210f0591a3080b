package watcher

import (
	"context"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
)

// Scope is the services that a request may change.
type Scope struct {
	All      bool
	Services []string
}

// Overlaps reports whether two requests may change the same service, so that the newer supersedes the older.
func (s Scope) Overlaps(other Scope) bool {
	shared := slices.ContainsFunc(s.Services, func(name string) bool { return slices.Contains(other.Services, name) })
	return shared || s.All && (other.All || len(other.Services) > 0) || other.All && len(s.Services) > 0
}

// Covers reports whether nothing of other is left once this scope is taken from it.
func (s Scope) Covers(other Scope) bool {
	return s.All || !other.All && !slices.ContainsFunc(other.Services, func(name string) bool { return !slices.Contains(s.Services, name) })
}

// With joins two scopes.
func (s Scope) With(other Scope) Scope {
	return Scope{s.All || other.All, slices.Concat(s.Services, other.Services)}
}

// Touches gives the scope of a request that is waiting, from local files alone.
// One that is malformed or names an unknown plan touches nothing.
func (w *Watcher) Touches(request DeployRequest) Scope {
	if request.check() != nil {
		return Scope{}
	}
	if request.Fingerprint == "" {
		return Scope{All: len(request.Only) == 0, Services: request.Only}
	}
	s, _ := w.load() // Deploy reports a state that cannot be read.
	for _, plan := range s.Plans {
		if plan.Fingerprint == request.Fingerprint {
			return Scope{Services: plan.services()}
		}
	}
	return Scope{}
}

// narrow gives the services that a request still has once its Except is taken away, and those that it has lost.
func (t *turn) narrow(ctx context.Context, commit string, request PlanRequest) (only, lost []string, err error) {
	if len(request.Except) == 0 {
		return request.Only, nil, nil
	}
	asked := request.Only
	if len(asked) == 0 {
		desired, err := t.desiredAt(ctx, commit)
		if err != nil {
			return nil, nil, err
		}
		for _, w := range desired {
			asked = append(asked, w.Name)
		}
	}
	for _, name := range asked {
		if slices.Contains(request.Except, name) {
			lost = append(lost, name)
		} else {
			only = append(only, name)
		}
	}
	if len(only) == 0 && len(lost) > 0 {
		return nil, nil, fault.New(fault.Superseded, "it was superseded by a later request for %s", strings.Join(lost, ", "))
	}
	return only, lost, nil
}
