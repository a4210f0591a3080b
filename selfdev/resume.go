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
	w.state.Attempts.Open = false
	conflicts, err := w.catchUp(ctx, found)
	if err != nil {
		return Opening{}, err
	}
	unchanged, err := w.repo.git.treeOf(ctx, w.state.Base)
	if err != nil {
		return Opening{}, err
	}
	return Opening{w.name, w.branch(), found.baseBranch, w.state.Tree != unchanged, w.attemptsLeft(), conflicts}, w.unpack(ctx)
}

// catchUp moves the task onto what the remote now has, and takes the unsent work along.
// It leaves the workspace packed, and names the files that got conflict markers.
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
	next.Origin, next.Pushed = found.task, found.task != ""
	if found.task == "" || holds(found.base, found.task) {
		next.Origin = found.base
	}
	switch unsent := old.Head != old.Origin && !holds(next.Origin, old.Head); {
	case old.Head == "":
		next.Head = next.Origin
		next.Tree, err = w.repo.git.treeOf(ctx, next.Origin)
	case unsent && found.task == "" && !old.Pushed:
		next.Origin = old.Origin // Its commits went out as a bundle, which the next one must continue.
	case unsent && holds(old.Head, next.Origin):
		// Its commits already follow all that the remote has.
	default:
		since := old.Head
		if unsent {
			since = old.Origin
		}
		next.Head = next.Origin
		next.Tree, conflicts, err = w.repo.git.carry(ctx, since, old.Tree, next.Origin)
		if next.Origin == found.base && old.Head != old.Base {
			next.Attempts = attempts{} // A person merged the branch or threw it away, so this is new work.
		}
	}
	if err := fault.Join(gitErr, err); err != nil {
		return nil, err
	}
	next.Base, err = w.repo.git.Output(ctx, "merge-base", found.base, next.Head)
	if err != nil {
		return nil, fmt.Errorf("%s shares no history with %s: %w", w.branch(), found.baseBranch, err)
	}
	set, err := w.loadProtected(ctx, found.base, next.Tree)
	if err != nil {
		return nil, err
	}
	w.state, w.tips, w.protected = next, found, set
	return conflicts, w.keep(ctx)
}

// refresh takes in what people have done since the start: commits on the task's branch, and changes to what is protected.
func (w *workspace) refresh(ctx context.Context) error {
	found, err := w.repo.fetch(ctx, w.branch())
	if err != nil || found == w.tips {
		return err
	}
	if found.task != w.tips.task {
		conflicts, err := w.catchUp(ctx, found)
		if err == nil && len(conflicts) > 0 {
			return fault.New(fault.Refused, "people have added commits to %s that conflict with this work in %s", w.branch(), strings.Join(conflicts, ", ")).
				Fix("Those files now hold both versions. Edit them into one, and submit again.")
		}
		return err
	}
	set, err := w.loadProtected(ctx, found.base, w.state.Tree)
	if err != nil {
		return err
	}
	w.tips, w.protected = found, set
	return w.pack(ctx) // The next workspace gets the new rules.
}
