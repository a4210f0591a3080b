package selfdev

import (
	"context"
	"slices"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

var (
	conflictMarker = lazyregexp.New(`(?m)^(<{7}|>{7}) [0-9a-f]{40,64}\b`)
	// setAside is the name that git gives a file when the other side has made a folder in its place.
	setAside = lazyregexp.New(`~[0-9a-f]{40,64}(_\d+)?$`)
)

const howToResolve = "Between conflict markers, people's version comes first and yours second: edit them into one. " +
	"A file with none is binary, or one side deleted it or made a folder of its name: edit, move or delete it, or leave it as it is."

// conflict is a file that a merge could not join.
type conflict struct {
	Path string `json:"path"`
	// Blob is what the merge left there. The conflict is resolved once that has changed.
	Blob string `json:"blob"`
	// Sent says that the file held no unsent work, so that the merge can be made again without loss.
	Sent bool `json:"sent,omitempty"`
}

func conflictPaths(conflicts []conflict) (paths []string) {
	for _, c := range conflicts {
		paths = append(paths, c.Path)
	}
	return paths
}

// unresolved gives those of a state's conflicts that the agent has not touched.
func (c clone) unresolved(ctx context.Context, state taskState) ([]conflict, error) {
	if len(state.Conflicts) == 0 {
		return nil, nil
	}
	entries, err := c.byPath(ctx, state.Tree)
	return slices.DeleteFunc(slices.Clone(state.Conflicts), func(c conflict) bool { return entries[c.Path].ID != c.Blob }), err
}

// marked keeps the conflicts that show in the file or its name, and so cannot be right as they are.
func (c clone) marked(ctx context.Context, conflicts []conflict) (kept []conflict, err error) {
	for _, found := range conflicts {
		content, err := c.blob(ctx, found.Blob)
		if err != nil {
			return nil, err
		}
		if conflictMarker.MatchString(content) || setAside.MatchString(found.Path) {
			kept = append(kept, found)
		}
	}
	return kept, nil
}

// merged gives the state with the merge of two commits as its work. If isSent is nil, any file may hold unsent work.
func (w *workspace) merged(ctx context.Context, state taskState, people, work string, isSent func(path string) bool) (taskState, error) {
	tree, paths, err := w.repo.git.merge(ctx, people, work)
	if err != nil {
		return state, err
	}
	state.Tree = tree
	state.Conflicts, err = w.repo.git.unresolved(ctx, state)
	if err != nil || len(paths) == 0 {
		return state, err
	}
	entries, err := w.repo.git.byPath(ctx, tree)
	state.Conflicts = slices.DeleteFunc(state.Conflicts, func(c conflict) bool { return slices.Contains(paths, c.Path) })
	for _, path := range paths {
		if entry := entries[path]; entry.ID != "" && !entry.IsSubmodule() { // Of a file that both sides renamed, git also lists the old name.
			state.Conflicts = append(state.Conflicts, conflict{path, entry.ID, isSent != nil && isSent(path)})
		}
	}
	return state, err
}

// withoutConflicts gives the work with those of its conflicts that hold no unsent work as the tree before has them.
func (w *workspace) withoutConflicts(ctx context.Context, before, work string, conflicts []conflict) (string, error) {
	changes, err := w.repo.git.changes(ctx, before, work)
	if err != nil {
		return "", err
	}
	changes = slices.DeleteFunc(changes, func(change FileChange) bool {
		return !slices.ContainsFunc(conflicts, func(c conflict) bool { return c.Sent && c.Path == change.Path })
	})
	return w.repo.git.editTree(ctx, w.path("edit-index"), work, undoing(changes))
}

// checkResolved refuses work whose conflicts the agent has not touched. One with no markers can be right as it is,
// so it stops only one submission.
func (w *workspace) checkResolved(ctx context.Context) error {
	conflicts, err := w.repo.git.unresolved(ctx, w.state)
	if err != nil {
		return err
	}
	lasting, err := w.repo.git.marked(ctx, conflicts)
	if err != nil {
		return err
	}
	w.state.Conflicts = lasting
	if len(conflicts) == 0 {
		return nil
	}
	refusal := fault.New(fault.Refused, "the work conflicts with people's commits in %s", listPaths(conflictPaths(conflicts))).Fix("%s Then submit again.", howToResolve)
	return fault.Join(w.save(), refusal)
}
