package selfdev

import (
	"context"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors/protected"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lists"
)

// revertFile undoes the agent's work on a file or folder. A link stands for its target, unless the link itself has changed.
func revertFile(ctx context.Context, w *workspace, in pathArguments) (written, error) {
	path, err := protected.Canonical(in.Path)
	if err != nil {
		return written{}, err
	}
	if strings.TrimSpace(in.Path) == "" {
		return written{}, fault.New(fault.BadInput, "the path is empty").Fix("Name a file or folder. A dot reverts all of the work.")
	}
	if err := w.protected.CheckManifest(); err != nil {
		return written{}, err
	}
	if _, err := w.snapshot(ctx); err != nil {
		return written{}, err
	}
	changes, err := revertible(ctx, w, path)
	if target, unresolved := w.folder.Resolve(path); err == nil && len(changes) == 0 && unresolved == nil && target != path {
		path = target
		changes, err = revertible(ctx, w, path)
	}
	if err != nil {
		return written{}, err
	}
	if len(changes) == 0 {
		if err := w.protected.Check(path); err != nil && path != "." {
			return written{}, err
		}
		return written{}, fault.New(fault.NotFound, "%q has no change to revert", path).Fix("The diff tool shows what has changed. A file that a person committed on the branch can only be edited back.")
	}
	if err := checkNothingDisplaced(ctx, w, changes); err != nil {
		return written{}, err
	}
	result, err := applyEdit(ctx, w, treeEdit{entries: undoing(changes)})
	result.Path, result.Did = path, "reverted"
	return result, err
}

// revertible gives the changes under path since the base commit. Of a file that a person has changed on the task's branch,
// or that is protected by now, it gives only what the agent has not sent.
func revertible(ctx context.Context, w *workspace, path string) ([]FileChange, error) {
	all, err := w.repo.git.changes(ctx, w.state.Base, w.state.Tree, literally(path))
	if err != nil {
		return nil, err
	}
	own, err := w.ownChanges(ctx, literally(path))
	if err != nil {
		return nil, err
	}
	byPeople, err := w.repo.git.changedByPeople(ctx, w.state.Base, w.state.Head)
	isPeoples := lists.Among(byPeople)
	isKept := func(c FileChange) bool { return isPeoples(c.Path) || w.isProtected(c.Path) }
	return append(slices.DeleteFunc(all, isKept), slices.DeleteFunc(own, func(c FileChange) bool { return !isKept(c) })...), err
}

// changedByPeople finds the paths of a branch's commits that a person wrote or amended.
func (c clone) changedByPeople(ctx context.Context, base, head string) ([]string, error) {
	listing, err := c.Output(ctx, "log", "--no-merges", "--format=%H %ae %ce", base+".."+head, "--")
	if err != nil {
		return nil, err
	}
	var commits strings.Builder
	for line := range strings.Lines(listing) {
		if commit, people, _ := strings.Cut(strings.TrimSpace(line), " "); people != botEmail+" "+botEmail {
			commits.WriteString(commit + "\n")
		}
	}
	names, err := c.Feed(ctx, commits.String(), "diff-tree", "--stdin", "-r", "-z", "--no-commit-id", "--name-only")
	return splitNUL(names), err
}

// checkNothingDisplaced refuses to put back a file whose folder's name a new file has taken, since git would drop that one.
func checkNothingDisplaced(ctx context.Context, w *workspace, undone []FileChange) error {
	tree, err := w.repo.git.editTree(ctx, w.path("edit-index"), w.state.Tree, undoing(undone))
	if err != nil {
		return err
	}
	isMeant := lists.Among(pathsOf(undone))
	changes, err := w.repo.git.changes(ctx, w.state.Tree, tree)
	for _, change := range changes {
		if !isMeant(change.Path) {
			return fault.New(fault.Exists, "%q is in the way", change.Path).Fix("Move or delete it first.")
		}
	}
	return err
}
