package selfdev

import (
	"context"
	"slices"

	"github.com/fleetpost/fleetpost/descriptors/protected"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lists"
)

// mergeBase merges the base branch into a packed workspace, or fails with [fault.Refused] and changes nothing.
// It follows [workspace.catchUp]. The merge is committed with the next submission.
func (w *workspace) mergeBase(ctx context.Context) error {
	if err := w.protected.CheckManifest(); err != nil || w.state.Base == w.tips.base {
		return err
	}
	if err := w.checkNoMarkers(); err != nil {
		return err
	}
	isSent, err := w.sentConflicts(ctx)
	if err != nil {
		return err
	}
	work, err := w.workCommit(ctx)
	if err != nil {
		return err
	}
	next := w.state
	next.Base = w.tips.base
	next, err = w.repo.git.merged(ctx, next, next.Base, work, isSent)
	if err != nil {
		return err
	}
	if err := w.checkResolvable(conflictPaths(next.Conflicts)); err != nil {
		return err
	}
	if err := w.checkNothingMovesIn(ctx, next); err != nil {
		return err
	}
	return w.moveTo(ctx, next, w.tips)
}

// sentConflicts tells the paths that conflict with the base branch even without the unsent work, and that hold none of it.
func (w *workspace) sentConflicts(ctx context.Context) (func(path string) bool, error) {
	own, err := w.ownChanges(ctx)
	if err != nil {
		return nil, err
	}
	incoming, err := w.repo.git.changes(ctx, w.state.Base, w.tips.base)
	if err != nil {
		return nil, err
	}
	_, conflicts, err := w.repo.git.merge(ctx, w.tips.base, w.state.Origin)
	isConflict, isUnsent := lists.Among(conflicts), lists.Among(pathsOf(own))
	// If the base branch has renamed such a file, the unsent work can be under any name.
	mayHaveMoved := slices.ContainsFunc(incoming, func(c FileChange) bool { return c.Status == "deleted" && isUnsent(c.Path) })
	return func(path string) bool { return !mayHaveMoved && isConflict(path) && !isUnsent(path) }, err
}

// checkNoMarkers keeps a second merge from putting its markers inside those of the first.
func (w *workspace) checkNoMarkers() error {
	if err := w.checkResolvable(conflictPaths(w.state.Conflicts)); err != nil || !hasMarkers(w.state.Conflicts) {
		return err
	}
	return fault.New(fault.Refused, "%s has new commits, which are not merged while the work has conflicts", w.tips.baseBranch).Fix("Resolve them, and then call update_base.")
}

func (w *workspace) checkResolvable(conflicts []string) error {
	for _, path := range conflicts {
		if err := w.protected.Check(path); protected.PathIn(err) != "" {
			return fault.New(fault.Refused, "%s cannot be merged, because it conflicts with this work, and %w", w.tips.baseBranch, err).
				Fix("If the change to it is yours and was not submitted, use revert_file and then update_base. Otherwise a person must merge %s into %s.", w.tips.baseBranch, w.branch())
		}
	}
	return nil
}

// checkNothingMovesIn refuses a merge in which git follows a rename, and so takes a change that was pushed into a protected path.
func (w *workspace) checkNothingMovesIn(ctx context.Context, next taskState) error {
	before, err := w.pushedPaths(ctx, w.state)
	if err != nil {
		return err
	}
	after, err := w.pushedPaths(ctx, next)
	if err != nil {
		return err
	}
	return w.checkResolvable(slices.DeleteFunc(after, lists.Among(before)))
}

func (w *workspace) pushedPaths(ctx context.Context, state taskState) ([]string, error) {
	tree, err := w.remoteTree(ctx, state)
	if err != nil {
		return nil, err
	}
	changes, err := w.repo.git.changes(ctx, state.Base, tree)
	return pathsOf(changes), err
}

// remoteTree is the task without what self-dev has yet to send: the remote's branch, merged with the base commit.
// Whatever the work has beyond it is the agent's. Where the two conflict, it has the base commit's version.
func (w *workspace) remoteTree(ctx context.Context, state taskState) (string, error) {
	tree, conflicts, err := w.repo.git.merge(ctx, state.Base, state.Origin)
	if err != nil || len(conflicts) == 0 {
		return tree, err
	}
	if err := w.checkResolvable(conflicts); err != nil {
		return "", err
	}
	return w.takenBack(ctx, tree, state.Base, lists.Among(conflicts))
}

// ownChanges lists what the agent has changed and not yet sent.
func (w *workspace) ownChanges(ctx context.Context, only ...string) ([]FileChange, error) {
	remote, err := w.remoteTree(ctx, w.state)
	if err != nil {
		return nil, err
	}
	return w.repo.git.changes(ctx, remote, w.state.Tree, only...)
}

func (w *workspace) changedAndProtected(ctx context.Context) ([]string, error) {
	changes, err := w.ownChanges(ctx)
	return w.protectedAmong(changes), err
}
