package selfdev

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors/protected"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lists"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

// Update is what came of bringing a task up to date with its repository.
type Update struct {
	Branch     string `json:"branch"`
	BaseBranch string `json:"base_branch"`
	// Afresh says that the task's last branch was squash-merged, so that Branch is a new one.
	Afresh bool `json:"afresh,omitempty"`
	// Merged counts the base branch's commits that the work took in, and MergedFiles names some of the files that they changed.
	Merged      int    `json:"merged_commits,omitempty"`
	MergedFiles string `json:"merged_files,omitempty"`
	// NotMerged says why the base branch could not be merged.
	NotMerged string `json:"not_merged,omitempty"`
	// Conflicts are files in which the work met other people's commits.
	Conflicts []string `json:"conflicts,omitempty"`
	// NowProtected are paths that the work changed before they became protected.
	NowProtected []string `json:"now_protected,omitempty"`
}

// Notes tell an agent what happened, and what it must do about it. They are empty if nothing did.
func (u Update) Notes() string {
	var notes []string
	if u.Afresh {
		notes = append(notes, fmt.Sprintf("The earlier work is in %s now, so the task starts afresh as %s.", u.BaseBranch, u.Branch))
	}
	if u.Merged > 0 {
		notes = append(notes, fmt.Sprintf("Merged %s, with new commits: %d. They changed: %s.", u.BaseBranch, u.Merged, u.MergedFiles))
	}
	if u.NotMerged != "" {
		notes = append(notes, u.NotMerged)
	}
	if len(u.Conflicts) > 0 {
		notes = append(notes, fmt.Sprintf("The work conflicts with new commits in: %s. Resolve the conflict markers there: people's version comes first, and yours second. "+
			"A file with no markers is binary, or one side deleted it.", plaintext.Line(strings.Join(u.Conflicts, ", "))))
	}
	if len(u.NowProtected) > 0 {
		notes = append(notes, fmt.Sprintf("These changed paths are protected now, so use revert_file on them before you submit: %s.", named(u.NowProtected)))
	}
	return strings.Join(notes, "\n")
}

// update takes in the task's branch, and then the base branch. A merge that only a person can make is left out.
func (w *workspace) update(ctx context.Context, found tips) (u Update, err error) {
	before := w.state
	u.Conflicts, err = w.catchUp(ctx, found)
	if err != nil {
		return u, err
	}
	conflicts, err := w.mergeBase(ctx)
	u.Conflicts = slices.Compact(slices.Sorted(slices.Values(append(u.Conflicts, conflicts...))))
	u.Branch, u.BaseBranch, u.Afresh = w.branch().String(), found.baseBranch, w.state.Restarts > found.branch.restarts
	if err == nil {
		u.NowProtected, err = w.changedAndProtected(ctx)
	}
	if protected.PathIn(err) != "" {
		u.NotMerged, err = err.Error()+". "+fault.From(err).Hint, nil
	}
	if err != nil || before.Base == "" || before.Base == w.state.Base {
		return u, err
	}
	u.Merged, u.MergedFiles, err = w.repo.git.between(ctx, before.Base, w.state.Base)
	return u, err
}

// between counts the commits that to has and from lacks, and names some of the files that differ.
func (c clone) between(ctx context.Context, from, to string) (commits int, files string, err error) {
	count, err := c.Output(ctx, "rev-list", "--count", from+".."+to)
	if err != nil {
		return 0, "", err
	}
	commits, _ = strconv.Atoi(count) // Git prints a number.
	changes, err := c.changes(ctx, from, to)
	if len(changes) == 0 {
		return commits, "no file", err
	}
	return commits, plaintext.Line(lists.Some(pathsOf(changes), 20)), err
}

// mergeBase merges the base branch into a packed workspace. The merge is committed with the next submission.
func (w *workspace) mergeBase(ctx context.Context) (conflicts []string, err error) {
	next := w.state
	if next.Base == w.tips.base {
		return nil, nil
	}
	work, err := w.workCommit(ctx)
	if err != nil {
		return nil, err
	}
	next.Base = w.tips.base
	next.Tree, conflicts, err = w.repo.git.merge(ctx, next.Base, work)
	if err != nil {
		return nil, err
	}
	if err := w.checkResolvable(conflicts); err != nil {
		return nil, err
	}
	if _, err := w.peoplesTree(ctx, next); err != nil {
		return nil, err
	}
	return conflicts, w.moveTo(ctx, next, w.tips)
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

// peoplesTree is the task without what self-dev has yet to send: the remote's branch, merged with the base commit.
// Whatever the work has beyond it is the agent's. Where the two conflict, it has the base commit's version.
func (w *workspace) peoplesTree(ctx context.Context, state taskState) (string, error) {
	tree, conflicts, err := w.repo.git.merge(ctx, state.Base, state.Origin)
	if err != nil || len(conflicts) == 0 {
		return tree, err
	}
	if err := w.checkResolvable(conflicts); err != nil {
		return "", err
	}
	changes, err := w.repo.git.changes(ctx, state.Base, tree)
	if err != nil {
		return "", err
	}
	changes = slices.DeleteFunc(changes, func(c FileChange) bool { return !slices.Contains(conflicts, c.Path) })
	return w.repo.git.editTree(ctx, w.path("edit-index"), tree, undoing(changes))
}

// ownChanges lists what the agent has changed and not yet sent.
func (w *workspace) ownChanges(ctx context.Context, only ...string) ([]FileChange, error) {
	peoples, err := w.peoplesTree(ctx, w.state)
	if err != nil {
		return nil, err
	}
	return w.repo.git.changes(ctx, peoples, w.state.Tree, only...)
}

func (w *workspace) changedAndProtected(ctx context.Context) ([]string, error) {
	changes, err := w.ownChanges(ctx)
	return slices.DeleteFunc(pathsOf(changes), func(path string) bool { return !w.isProtected(path) }), err
}

// baseUpdate is the result of update_base.
type baseUpdate struct {
	Update
	// SetUp says that the set-up command was run for the new base commit.
	SetUp bool `json:"ran_setup,omitempty"`
}

func (u baseUpdate) Summary() string {
	return fmt.Sprintf("commits of %s merged: %d; conflicts: %d", u.BaseBranch, u.Merged, len(u.Conflicts))
}

func (u baseUpdate) String() string {
	text := u.Notes()
	if u.Merged == 0 {
		text = fmt.Sprintf("The work already has all of %s.\n%s", u.BaseBranch, text)
	}
	if u.SetUp {
		text += "\nThe set-up command ran, and passed."
	}
	return strings.TrimSpace(text)
}

// updateBase runs the set-up command at once, so that its failure is not taken for the tests'.
func (t *Task) updateBase(ctx context.Context, _ struct{}) (baseUpdate, error) {
	w := t.work
	return exclusively(ctx, t.runner, func(ctx context.Context) (result baseUpdate, err error) {
		var base string
		result.Update, err = locked(ctx, w, func() (Update, error) {
			found, err := w.repo.fetch(ctx, w.branch())
			base = found.base
			if err != nil || found == w.tips && base == w.state.Base {
				return Update{Branch: w.branch().String(), BaseBranch: found.baseBranch}, err
			}
			return w.update(ctx, found)
		})
		if err != nil {
			return result, err
		}
		if result.NotMerged != "" {
			return result, fault.New(fault.Refused, "%s", result.Notes())
		}
		result.SetUp, err = t.runner.setUp(ctx, base, nil)
		if err != nil {
			return result, fmt.Errorf("%s\nThen %w", result, err)
		}
		return result, nil
	})
}
