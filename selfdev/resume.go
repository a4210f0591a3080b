package selfdev

import (
	"context"
	"fmt"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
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
func (w *workspace) catchUp(ctx context.Context, found tips) error {
	if err := w.pack(ctx); err != nil {
		return err
	}
	old, history := w.state, ancestry{git: w.repo.git}
	tip := w.state.tipIn(found)
	squashed, err := w.repo.git.squashed(ctx, tip, found.base)
	if err != nil {
		return err
	}
	if squashed {
		found.branch.restarts, found.task = found.branch.restarts+1, ""
		if old.Head != "" && history.holds(ctx, tip, old.Head) {
			old.Origin = old.Head // None of its commits is left to send.
		}
	}
	next, since := old.onto(ctx, found, &history)
	next.Base, err = w.repo.git.Output(ctx, "merge-base", found.base, next.Head)
	if err != nil {
		return fmt.Errorf("%s shares no history with %s: %w", found.branch, found.baseBranch, err)
	}
	if old.Head == "" {
		next.Tree, err = w.repo.git.treeOf(ctx, next.Head)
	} else {
		next, err = w.carry(ctx, old, next, since, found.base, &history)
	}
	if err := fault.Join(history.err, err); err != nil {
		return err
	}
	return w.moveTo(ctx, next, found)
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
	next.Head = next.Origin
	if next.Origin == found.base && s.Head != s.Base {
		next.Attempts = attempts{} // A person merged the branch or threw it away, so this is new work.
	}
	return next, since
}

// carry gives next the tree of the old work, moved from the commit since to next's head.
func (w *workspace) carry(ctx context.Context, old, next taskState, since, base string, history *ancestry) (taskState, error) {
	conflicts, err := w.repo.git.unresolved(ctx, old)
	if err != nil {
		return next, err
	}
	grew := history.holds(ctx, next.Head, since) && history.holds(ctx, base, old.Base)
	if grew && (since == next.Head || len(conflicts) == 0) {
		// History has only grown, so git can join the two, and the work keeps any merge that it has not committed.
		if history.holds(ctx, old.Base, next.Base) {
			next.Base = old.Base
		}
		if since == next.Head {
			return next, nil
		}
		work, err := w.repo.git.commit(ctx, old.Tree, "Unsent work", since, old.Base)
		if err != nil {
			return next, err
		}
		return w.merged(ctx, next, next.Head, work, nil)
	}

	// Otherwise only the agent's own edits go along. Such a merge is left behind, to be made afresh.
	before, _, err := w.repo.git.merge(ctx, old.Base, since)
	if err != nil {
		return next, err
	}
	edited, err := w.withoutConflicts(ctx, before, old.Tree, conflicts)
	if err != nil {
		return next, err
	}
	people, work, err := w.repo.git.siblings(ctx, before, next.Head+"^{tree}", edited)
	if err != nil {
		return next, err
	}
	return w.merged(ctx, next, people, work, nil)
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
func (w *workspace) refresh(ctx context.Context) error {
	found, err := w.repo.fetch(ctx, w.branch())
	if err != nil || found == w.tips {
		return err
	}
	squashed, err := w.repo.git.squashed(ctx, w.state.tipIn(found), found.base)
	if err != nil {
		return err
	}
	// A push must not bring back what people have taken out of the base branch.
	intact, err := w.repo.git.IsAncestor(ctx, w.state.Base, found.base)
	if err != nil {
		return err
	}
	if found.task != w.tips.task || squashed || !intact {
		_, err := w.update(ctx, found)
		return err
	}
	if err := w.pack(ctx); err != nil { // The next workspace gets the new rules.
		return err
	}
	return w.moveTo(ctx, w.state, found)
}
