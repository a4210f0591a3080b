package watcher

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
	"github.com/fleetpost/fleetpost/watcher/internal/source"
)

// Back is one step in taking a deploy back: a rollback to a commit, of one service or of all.
// A service that had no release before has no commit.
type Back struct {
	Service string `json:"service,omitempty"`
	Commit  string `json:"commit,omitempty"`
}

// wayBack is one step if a single commit describes what the services are to go back to, and otherwise one for each service that must.
func (t *turn) wayBack(ctx context.Context, plan *storedPlan) (steps []Back) {
	records, _ := t.watcher.records() // The switch reports one that cannot be read.
	wanted := make(map[string]*record.Release)
	for name, service := range records {
		wanted[name] = service.Current()
	}
	for _, change := range plan.Services {
		switch before := releaseBefore(change, records[change.Service], plan.Commit); {
		case change.Action == Create:
			steps = append(steps, Back{Service: change.Service})
		case before != nil && before.Commit != plan.Commit:
			wanted[change.Service], steps = before, append(steps, Back{change.Service, before.Commit})
		}
	}
	if len(steps) == 0 || slices.ContainsFunc(steps, func(b Back) bool { return b.Commit == "" }) {
		return steps
	}
	newest := &record.Release{}
	for _, release := range wanted {
		if release != nil && release.Number > newest.Number {
			newest = release
		}
	}
	_, targets, err := t.targetsAt(ctx, newest.Commit, "")
	isLeftOut := func(b Back) bool {
		return !slices.ContainsFunc(targets, func(to target) bool { return to.release.Spec.Service == b.Service })
	}
	isUnwanted := func(to target) bool {
		want := wanted[to.release.Spec.Service]
		return want == nil || !record.SameSource(want, to.release)
	}
	if err != nil || slices.ContainsFunc(steps, isLeftOut) || slices.ContainsFunc(targets, isUnwanted) {
		return steps
	}
	return []Back{{Commit: newest.Commit}}
}

// releaseBefore gives what a service had before it got that commit, or nil. Like a keeper, it prefers a proven release.
// The commit may be live already, as on a canary that follows its branch.
func releaseBefore(change Change, service *record.Service, commit string) *record.Release {
	if service == nil || service.Current() == nil {
		return nil
	}
	switch live := service.Current(); {
	case change.Action == Update && live.State == descriptors.ReleaseProven:
		return live
	case change.Action == Update:
		return cmp.Or(service.Fallback(), live)
	case change.Action == Unchanged && live.Commit == commit:
		return service.Fallback()
	}
	return nil
}

// targetsAt gives the releases that put the deployed services, or that one, as a commit has them. A service that the
// commit left unchanged has the release of an earlier one. They are in the order of a deploy.
func (t *turn) targetsAt(ctx context.Context, ref, only string) (commit string, targets []target, err error) {
	deployed, err := t.watcher.deployed(only)
	if err != nil {
		return "", nil, err
	}
	commit, err = t.deployedCommit(ctx, ref, deployed)
	if err != nil {
		return "", nil, err
	}
	desired, err := t.desiredAt(ctx, commit)
	if err != nil { // The repository may have lost the commit. Its releases still name it.
		for _, name := range slices.Sorted(maps.Keys(deployed)) {
			desired = append(desired, desiredService{})
			desired[len(desired)-1].Name = name
		}
	}
	for _, w := range desired {
		service := deployed[w.Name]
		if service == nil {
			continue
		}
		release := bestKept(service, func(r *record.Release) bool { return r.Commit == commit || sourceOf(r) == w.source() })
		if release == nil {
			return "", nil, t.notKept(w.Name, commit, len(deployed) > 1)
		}
		targets = append(targets, target{service, release})
	}
	if len(targets) == 0 {
		return "", nil, t.notKept(strings.Join(slices.Sorted(maps.Keys(deployed)), ", "), commit, false)
	}
	return commit, targets, nil
}

func (t *turn) notKept(service, commit string, hasOthers bool) error {
	hint := "Nothing was changed. `fleet releases` lists those that are kept, and `fleet deploy --ref " + commit + "` builds it."
	if hasOthers {
		hint += " --service takes back one service alone."
	}
	return fault.New(fault.NotFound, "%s keeps no release of %s as commit %.12s has it", t.config.Machine, service, commit).Fix("%s", hint)
}

// deployedCommit asks no server, since a rollback must work while that is down.
func (t *turn) deployedCommit(ctx context.Context, ref string, deployed map[string]*record.Service) (string, error) {
	if source.IsCommitID(ref) {
		return ref, nil
	}
	if commit, err := t.commitNamed(ctx, ref); err == nil {
		return commit, nil
	}
	commits := make(map[string]bool)
	for _, service := range deployed {
		for _, r := range service.Releases {
			if IsShortID(ref) && strings.HasPrefix(r.Commit, ref) {
				commits[r.Commit] = true
			}
		}
	}
	if len(commits) != 1 {
		return "", fault.New(fault.NotFound, "%s names no one commit that %s knows", ref, t.config.Machine).Fix("Give one that `fleet releases` lists.")
	}
	return slices.Collect(maps.Keys(commits))[0], nil
}

// bestKept prefers the live release, then the newest proven one, and then the newest. It is nil if none fits.
func bestKept(service *record.Service, fits func(*record.Release) bool) (best *record.Release) {
	for i := range service.Releases {
		switch r := &service.Releases[i]; {
		case r.Pruned || r.State == descriptors.ReleaseFailed || r.State == record.Candidate || !fits(r):
		case r.Number == service.Live:
			return r
		case best == nil || best.State != descriptors.ReleaseProven || r.State == descriptors.ReleaseProven:
			best = r
		}
	}
	return best
}
