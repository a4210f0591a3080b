package selfdev

import (
	"context"
	"fmt"
	"strings"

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

// catchUp moves the task onto what the remote now has of its branch, and takes the unsent work along.
// It leaves the workspace packed, and names the files that conflict.
func (w *workspace) catchUp(ctx context.Context, found tips) (conflicts []string, err error) {
	if err := w.pack(ctx); err != nil {
		return nil, err
	}
	var gitErr error
	holds := func(descendant, ancestor string) bool {
		is, err := w.repo.git.IsAncestor(ctx, ancestor, descendant)
		gitErr = fault.Join(gitErr, err)
		return is
	}
	old, next := w.state, w.state
	tip := w.tipIn(found)
	squashed, err := w.repo.git.squashed(ctx, tip, found.base)
	if err != nil {
		return nil, err
	}
	if squashed {
		found.branch.restarts, found.task = found.branch.restarts+1, ""
		if old.Head != "" && holds(tip, old.Head) {
			old.Origin = old.Head // None of its commits is left to send.
		}
	}
	next.Origin, next.Pushed, next.Restarts = found.task, found.task != "", found.branch.restarts
	if found.task == "" || holds(found.base, found.task) {
		next.Origin = found.base
	}

	since, unsent := old.Head, old.Head != old.Origin && !holds(next.Origin, old.Head)
	switch {
	case old.Head == "":
		next.Head = next.Origin
	case unsent && found.task == "" && !old.Pushed:
		next.Origin = old.Origin // Its commits went out as a bundle, which the next one must continue.
	case unsent && holds(old.Head, next.Origin):
		// Its commits already follow all that the remote has.
	default:
		if unsent {
			since = old.Origin
		}
		next.Head = next.Origin
		if next.Origin == found.base && old.Head != old.Base {
			next.Attempts = attempts{} // A person merged the branch or threw it away, so this is new work.
		}
	}
	next.Base, err = w.repo.git.Output(ctx, "merge-base", found.base, next.Head)
	if err != nil {
		return nil, fmt.Errorf("%s shares no history with %s: %w", found.branch, found.baseBranch, err)
	}
	if old.Head == "" {
		next.Tree, err = w.repo.git.treeOf(ctx, next.Head)
	} else if since != next.Head {
		next.Tree, conflicts, err = w.repo.git.carry(ctx, since, side{old.Tree, old.Base}, side{next.Head + "^{tree}", next.Base})
	}
	if old.Head != "" && !holds(since, old.Base) && holds(old.Base, next.Base) && holds(found.base, old.Base) {
		next.Base = old.Base // The work has a merge of it that is not committed yet.
	}
	if err := fault.Join(gitErr, err); err != nil {
		return nil, err
	}
	return conflicts, w.moveTo(ctx, next, found)
}

// tipIn is the newest commit of the branch that people can have merged: the remote's, or else the one in the last bundle.
// It is empty if the task has made none.
func (w *workspace) tipIn(found tips) string {
	if found.task == "" && w.state.Head != w.state.Base {
		return w.state.Head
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
	return w.keep(ctx)
}

// refresh takes in what people have done since the start: commits on the task's branch, a squash merge of it, and changes to what is protected.
func (w *workspace) refresh(ctx context.Context) error {
	found, err := w.repo.fetch(ctx, w.branch())
	if err != nil || found == w.tips {
		return err
	}
	squashed, err := w.repo.git.squashed(ctx, w.tipIn(found), found.base)
	if err != nil {
		return err
	}
	if found.task == w.tips.task && !squashed {
		if err := w.pack(ctx); err != nil { // The next workspace gets the new rules.
			return err
		}
		return w.moveTo(ctx, w.state, found)
	}
	conflicts, err := w.catchUp(ctx, found)
	if err == nil && len(conflicts) > 0 {
		return fault.New(fault.Refused, "people have added commits to %s that conflict with this work in %s", w.branch(), strings.Join(conflicts, ", ")).
			Fix("Those files now hold both versions. Edit them into one, and submit again.")
	}
	return err
}
