package selfdev

import (
	"context"
	"slices"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/lists"
)

var (
	conflictMarker = lazyregexp.New(`(?m)^(<{7}|>{7}) [0-9a-f]{40,64}\b`)
	// setAside is the name that git gives a file when the other side has made a folder in its place.
	setAside = lazyregexp.New(`~[0-9a-f]{40,64}(_\d+)?$`)
)

const howToResolve = "Between conflict markers, people's version comes first and yours second: edit them into one. " +
	"A file with none is binary, or one side deleted it, renamed its folder or made a folder of its name: edit, move or delete it, or leave it as it is."

// conflict is a file that a merge could not join.
type conflict struct {
	Path string `json:"path"`
	// Blob is what the merge left there. The conflict is resolved once that has changed, and has no markers.
	Blob string `json:"blob"`
	// Marked says that it shows in the file or its name, which so cannot be right as it is.
	Marked bool `json:"marked,omitempty"`
	// Purged says that people rewrote the base branch without the file.
	Purged bool `json:"purged,omitempty"`
	// Sent says that the file held no unsent work, so that the merge can be made again without loss.
	Sent bool `json:"sent,omitempty"`
}

func conflictPaths(conflicts []conflict) (paths []string) {
	for _, c := range conflicts {
		paths = append(paths, c.Path)
	}
	return paths
}

func hasMarkers(conflicts []conflict) bool {
	return slices.ContainsFunc(conflicts, func(c conflict) bool { return c.Marked })
}

func (c clone) conflictAt(ctx context.Context, entry git.Entry) (conflict, error) {
	content, err := c.blob(ctx, entry.ID)
	return conflict{Path: entry.Path, Blob: entry.ID, Marked: conflictMarker.MatchString(content) || setAside.MatchString(entry.Path)}, err
}

// unresolved gives those of a state's conflicts that its tree still has.
func (c clone) unresolved(ctx context.Context, state taskState) (left []conflict, err error) {
	if len(state.Conflicts) == 0 {
		return nil, nil
	}
	entries, err := c.byPath(ctx, state.Tree)
	if err != nil {
		return nil, err
	}
	for _, known := range state.Conflicts {
		switch entry := entries[known.Path]; {
		case entry.ID == known.Blob:
			left = append(left, known)
		case isFile(entry.Mode):
			edited, err := c.conflictAt(ctx, entry)
			if err != nil {
				return nil, err
			}
			if edited.Marked {
				left = append(left, edited)
			}
		}
	}
	return left, nil
}

// withConflicts adds those that a merge left at the paths of tree. If isSent is nil, any may hold unsent work.
func (c clone) withConflicts(ctx context.Context, known []conflict, tree string, paths []string, isSent func(path string) bool) ([]conflict, error) {
	if len(paths) == 0 {
		return known, nil
	}
	entries, err := c.byPath(ctx, tree)
	if err != nil {
		return nil, err
	}
	isNew := lists.Among(paths)
	all := slices.DeleteFunc(slices.Clone(known), func(c conflict) bool { return isNew(c.Path) })
	for _, path := range paths {
		if entries[path].ID == "" || entries[path].IsSubmodule() { // Of a file that both sides renamed, git also lists the old name.
			continue
		}
		found, err := c.conflictAt(ctx, entries[path])
		if err != nil {
			return nil, err
		}
		found.Sent = isSent != nil && isSent(path)
		all = append(all, found)
	}
	return all, nil
}

// sameButForMarkers keeps the paths at which two trees differ only in the commits that their conflict markers name.
func (c clone) sameButForMarkers(ctx context.Context, first, second string, paths []string) (same []string, err error) {
	changes, err := c.changes(ctx, first, second)
	isAsked := lists.Among(paths)
	for _, change := range changes {
		if !isAsked(change.Path) || !isFile(change.oldMode) || change.oldMode != change.newMode {
			continue
		}
		old, oldErr := c.blob(ctx, change.oldID)
		now, nowErr := c.blob(ctx, change.newID)
		if err := fault.Join(oldErr, nowErr); err != nil {
			return nil, err
		}
		if conflictMarker.ReplaceAllString(old, "$1") == conflictMarker.ReplaceAllString(now, "$1") {
			same = append(same, change.Path)
		}
	}
	return same, err
}

// merged gives the state with the merge of two commits as its work.
func (c clone) merged(ctx context.Context, state taskState, people, work string, isSent func(path string) bool) (taskState, error) {
	tree, paths, err := c.merge(ctx, people, work)
	if err != nil {
		return state, err
	}
	state.Tree = tree
	left, err := c.unresolved(ctx, state)
	if err != nil {
		return state, err
	}
	state.Conflicts, err = c.withConflicts(ctx, left, tree, paths, isSent)
	return state, err
}

// checkResolved refuses work that has conflicts. One with no markers can be right as it is, so it stops only one submission.
func (w *workspace) checkResolved(ctx context.Context) error {
	conflicts, err := w.repo.git.unresolved(ctx, w.state)
	if err != nil {
		return err
	}
	w.state.Conflicts = slices.DeleteFunc(slices.Clone(conflicts), func(c conflict) bool { return !c.Marked && !c.Purged })
	if len(conflicts) == 0 {
		return nil
	}
	if err := fault.Join(w.save(), w.checkResolvable(conflictPaths(conflicts))); err != nil {
		return err
	}
	if i := slices.IndexFunc(conflicts, func(c conflict) bool { return c.Purged }); i >= 0 {
		return fault.New(fault.Refused, "%q comes from a file that people have taken out of the history of %s", conflicts[i].Path, w.tips.baseBranch).
			Fix("Delete it, so that it is not published again.")
	}
	return fault.New(fault.Refused, "the work conflicts with people's commits in %s", listPaths(conflictPaths(conflicts))).Fix("%s Then submit again.", howToResolve)
}
