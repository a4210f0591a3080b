package selfdev

import (
	"context"
	"slices"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/lists"
)

// open fetches the repository, brings the work up to date with it, and makes the folder.
func (w *workspace) open(ctx context.Context) (Opening, error) {
	event.Tell(ctx, "fetch", "fetching %s", w.repo.remote.URL)
	found, err := w.repo.fetch(ctx, w.branch())
	if err != nil {
		return Opening{}, err
	}
	w.takeRenewal()
	update, err := w.update(ctx, found)
	if err != nil {
		return Opening{}, err
	}
	unchanged, err := w.repo.git.treeOf(ctx, w.state.Base)
	if err != nil {
		return Opening{}, err
	}
	return Opening{w.name, update, w.state.Tree != unchanged, w.attemptsLeft()}, w.unpack(ctx)
}

// ancestry answers several questions about history, and keeps git's errors for one check after them.
type ancestry struct {
	git clone
	err error
}

func (a *ancestry) holds(ctx context.Context, descendant, ancestor string) bool {
	is, err := a.git.IsAncestor(ctx, ancestor, descendant)
	a.err = fault.Join(a.err, err)
	return is
}

// catchUp moves the task onto what the remote now has of its branch, and takes the unsent work along. It leaves the workspace packed.
// Afresh says that people have merged the branch or thrown it away.
func (w *workspace) catchUp(ctx context.Context, found tips) (afresh bool, err error) {
	if err := w.pack(ctx); err != nil {
		return false, err
	}
	old, history := w.state, ancestry{git: w.repo.git}
	old.Conflicts, err = w.repo.git.unresolved(ctx, old)
	if err != nil {
		return false, err
	}
	tip := old.tipIn(found)
	squashed, err := w.repo.git.squashed(ctx, tip, found.base)
	if err != nil {
		return false, err
	}
	if squashed {
		found.branch.restarts, found.task = found.branch.restarts+1, ""
		if old.Head != "" && history.holds(ctx, tip, old.Head) {
			old.Origin = old.Head // None of its commits is left to send.
		}
	}
	next, since := old.onto(ctx, found, &history)
	afresh = squashed || next.Head == found.base && old.Head != old.Base && (old.Pushed || history.holds(ctx, found.base, old.Head))
	if afresh {
		next.Attempts = attempts{}
	}
	next.Base, err = w.repo.git.Output(ctx, "merge-base", found.base, next.Head)
	if git.ExitCode(err) == 1 {
		return false, fault.New(fault.Failed, "%s shares no history with %s", found.branch, found.baseBranch).Fix("Delete that branch. The task keeps the edits that it has not submitted.")
	}
	if err != nil {
		return false, err
	}
	if old.Head == "" {
		next.Tree, err = w.repo.git.treeOf(ctx, next.Head)
	} else {
		next, err = w.carry(ctx, old, next, since, found.base, &history)
	}
	if err := fault.Join(history.err, err); err != nil {
		return false, err
	}
	return afresh, w.moveTo(ctx, next, found)
}

// onto chooses the commit on which the work goes on. What the work has changed since the commit since is to be carried there.
func (s taskState) onto(ctx context.Context, found tips, history *ancestry) (next taskState, since string) {
	next = s
	next.Origin, next.Pushed, next.Restarts = found.task, found.task != "", found.branch.restarts
	if found.task == "" || history.holds(ctx, found.base, found.task) {
		next.Origin = found.base
	}
	since = s.Head
	if unsent := s.Head != s.Origin && !history.holds(ctx, next.Origin, s.Head); unsent {
		// Its commits are kept only if they would bring back nothing that people have taken out of the remote.
		switch intact := history.holds(ctx, found.base, s.Base); {
		case intact && found.task == "" && !s.Pushed:
			next.Origin = s.Origin // They went out as a bundle, which the next one must continue.
			return next, since
		case intact && history.holds(ctx, s.Head, next.Origin) && history.holds(ctx, next.Origin, s.Origin):
			return next, since // They already follow all that the remote has.
		}
		since = s.Origin
	}
	if s.Head == s.Base && next.Origin == found.base && hasMarkers(s.Conflicts) && history.holds(ctx, found.base, s.Base) {
		next.Origin = s.Origin // Moving on would put new markers inside those.
	}
	next.Head = next.Origin
	return next, since
}

// carry gives next the tree of the old work, moved from the commit since to next's head.
func (w *workspace) carry(ctx context.Context, old, next taskState, since, base string, history *ancestry) (taskState, error) {
	intact := history.holds(ctx, base, old.Base)
	if intact && history.holds(ctx, old.Base, next.Base) {
		next.Base = old.Base // The work keeps a merge that it has not committed.
	}
	switch {
	case intact && since == next.Head:
		return next, nil
	case intact && len(old.Conflicts) == 0 && history.holds(ctx, next.Head, since):
		// History has only grown, so git can join the two.
		work, err := w.repo.git.commit(ctx, old.Tree, "Unsent work", since, old.Base)
		if err != nil {
			return next, err
		}
		return w.repo.git.merged(ctx, next, next.Head, work, nil)
	}
	return w.replay(ctx, old, next, since, !intact)
}

// replay takes only the agent's own edits along: what the work has beyond the commit since, merged with the old base commit.
func (w *workspace) replay(ctx context.Context, old, next taskState, since string, baseRewritten bool) (taskState, error) {
	c := w.repo.git
	before, _, err := c.merge(ctx, old.Base, since)
	if err != nil {
		return next, err
	}
	// A conflict that holds no unsent work is left behind, and found again if it still exists.
	sent := slices.DeleteFunc(slices.Clone(old.Conflicts), func(c conflict) bool { return !c.Sent })
	edited, err := w.takenBack(ctx, old.Tree, before, lists.Among(conflictPaths(sent)))
	if err != nil {
		return next, err
	}
	after, conflicts, err := c.merge(ctx, next.Base, next.Head)
	if err != nil {
		return next, err
	}
	// Markers name commits. The same conflict must read the same, or the agent's resolution would conflict with it.
	same, err := c.sameButForMarkers(ctx, before, after, conflicts)
	if err != nil {
		return next, err
	}
	after, err = w.takenBack(ctx, after, before, lists.Among(same))
	if err != nil {
		return next, err
	}
	next.Conflicts, err = c.withConflicts(ctx, old.Conflicts, after, conflicts, func(string) bool { return true })
	if err != nil {
		return next, err
	}
	people, work, err := c.siblings(ctx, before, after, edited)
	if err != nil {
		return next, err
	}
	isKnown := lists.Among(conflictPaths(next.Conflicts))
	next, err = c.merged(ctx, next, people, work, nil)
	for i, found := range next.Conflicts {
		next.Conflicts[i].Purged = found.Purged || baseRewritten && !found.Marked && !isKnown(found.Path)
	}
	return next, err
}

// takenBack gives tree with the chosen paths as the tree or commit before has them.
func (w *workspace) takenBack(ctx context.Context, tree, before string, chosen func(path string) bool) (string, error) {
	changes, err := w.repo.git.changes(ctx, before, tree)
	if err != nil {
		return "", err
	}
	changes = slices.DeleteFunc(changes, func(c FileChange) bool { return !chosen(c.Path) })
	return w.repo.git.editTree(ctx, w.path("edit-index"), tree, undoing(changes))
}

// tipIn is the newest commit of the branch that people can have merged: the remote's, or else the one in the last bundle.
// It is empty if the task has made none.
func (s taskState) tipIn(found tips) string {
	if found.task == "" && s.Head != s.Base {
		return s.Head
	}
	return found.task
}

// moveTo gives a packed workspace a new state, and the rules of the base branch as it was found.
func (w *workspace) moveTo(ctx context.Context, next taskState, found tips) error {
	set, err := w.loadProtected(ctx, found.base, next.Tree)
	if err != nil {
		return err
	}
	if next.Restarts != w.state.Restarts {
		_ = w.repo.git.Run(ctx, "update-ref", "-d", w.branch().ref()) // It only holds objects.
	}
	if next.Tree != w.state.Tree {
		w.revision.Add(1)
	}
	w.state, w.tips, w.protected = next, found, set
	w.normaliser.blobs = nil // The attributes may have changed.
	return w.keep(ctx)
}

// refresh takes in what people have done since the start: changes to what is protected and, if they have changed or squashed the task's branch, all else.
func (w *workspace) refresh(ctx context.Context) (Update, error) {
	found, err := w.repo.fetch(ctx, w.branch())
	if err != nil || found == w.tips {
		return Update{}, err
	}
	squashed, err := w.repo.git.squashed(ctx, w.state.tipIn(found), found.base)
	if err != nil {
		return Update{}, err
	}
	// A push must not bring back what people have taken out of the base branch.
	intact, err := w.repo.git.IsAncestor(ctx, w.state.Base, found.base)
	if err != nil {
		return Update{}, err
	}
	if found.task != w.tips.task || squashed || !intact {
		return w.update(ctx, found)
	}
	if err := w.pack(ctx); err != nil { // The next workspace gets the new rules.
		return Update{}, err
	}
	return Update{}, w.moveTo(ctx, w.state, found)
}
