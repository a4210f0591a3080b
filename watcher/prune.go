package watcher

import (
	"context"
	"errors"
	"slices"

	"github.com/fleetpost/fleetpost/watcher/internal/runtimes"
)

// listedKept bounds the commits that status lists.
const listedKept = 20

// prune discards the artifacts and commits that no kept release needs, nor any plan that could still be applied.
func (t *turn) prune(ctx context.Context) (failure error) {
	records, err := t.watcher.records()
	if err != nil {
		return err // A record that cannot be read may need anything.
	}
	needed := map[string]bool{}
	var commits []string
	for _, plan := range t.Plans {
		overtaken := slices.ContainsFunc(plan.Steps, func(s step) bool {
			service := records[s.service()]
			return service != nil && service.Live != s.Replaces
		})
		commits = append(commits, plan.Commit)
		for _, s := range plan.Steps {
			needed[s.Release.Spec.Artifact] = needed[s.Release.Spec.Artifact] || !overtaken
		}
	}
	for _, service := range records {
		for _, release := range service.Releases {
			if !release.Pruned {
				needed[release.Spec.Artifact], commits = true, append(commits, release.Commit)
			}
		}
	}
	t.Artifacts = slices.DeleteFunc(t.Artifacts, func(spec runtimes.Spec) bool {
		if needed[spec.Artifact] || t.inUse(spec.Artifact) {
			return false
		}
		err := runtimes.For(t.config.Dir, spec).Discard(ctx)
		failure = errors.Join(failure, err)
		return err == nil
	})
	slices.Sort(commits)
	if t.Head != "" {
		commits = slices.Insert(slices.DeleteFunc(commits, func(commit string) bool { return commit == t.Head }), 0, t.Head)
	}
	kept, err := t.repo.Keep(ctx, slices.Compact(commits))
	if err == nil {
		t.Commits = kept[:min(len(kept), listedKept)]
	}
	return errors.Join(failure, err)
}
