package selfdev

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lists"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

// Update is what came of bringing a task up to date with its repository.
type Update struct {
	Branch     string `json:"branch"`
	BaseBranch string `json:"base_branch"`
	// Afresh says that the task's earlier commits were merged or thrown away. After a squash merge, Branch is a new one.
	Afresh bool `json:"afresh,omitempty"`
	// FromBranch is what people did on the task's branch, and FromBase what the work took in from the base branch.
	FromBranch *Incoming `json:"from_branch,omitempty"`
	FromBase   *Incoming `json:"from_base,omitempty"`
	// Problem is what stands in the way, such as a conflict that only a person can resolve.
	Problem string `json:"problem,omitempty"`
	// Conflicts are files in which the work met people's commits, and which are not resolved yet.
	Conflicts []string `json:"conflicts,omitempty"`
	// NowProtected are paths that the work changed before they became protected.
	NowProtected []string `json:"now_protected,omitempty"`
}

// Incoming is how a branch has moved.
type Incoming struct {
	Commits int `json:"commits"`
	// Rewritten says that it has lost commits too.
	Rewritten bool `json:"rewritten,omitempty"`
	// Files names the first of those that differ.
	Files string `json:"files"`
}

func (i Incoming) note(branch string) string {
	switch {
	case i.Rewritten:
		return fmt.Sprintf("People rewrote %s, and the work has followed it. That changed %s.", branch, i.Files)
	case i.Commits == 1:
		return fmt.Sprintf("Merged 1 new commit of %s, which changed %s.", branch, i.Files)
	}
	return fmt.Sprintf("Merged %d new commits of %s, which changed %s.", i.Commits, branch, i.Files)
}

// Notes tell an agent what happened, and what it must do about it. They are empty if nothing did.
func (u Update) Notes() string {
	var notes []string
	if u.Afresh {
		notes = append(notes, fmt.Sprintf("People have merged the earlier work or thrown it away, so the task starts afresh as %s, with only what was not submitted.", u.Branch))
	}
	if u.FromBranch != nil {
		notes = append(notes, u.FromBranch.note(u.Branch))
	}
	if u.FromBase != nil && !u.Afresh {
		notes = append(notes, u.FromBase.note(u.BaseBranch))
	}
	if u.Problem != "" {
		notes = append(notes, "Problem: "+u.Problem)
	}
	if len(u.Conflicts) > 0 {
		notes = append(notes, fmt.Sprintf("The work conflicts with new commits in: %s. %s", listPaths(u.Conflicts), howToResolve))
	}
	if len(u.NowProtected) > 0 {
		notes = append(notes, fmt.Sprintf("These changed paths are protected now, so use revert_file on them before you submit: %s.", listPaths(u.NowProtected)))
	}
	return strings.Join(notes, "\n")
}

func listPaths(paths []string) string { return plaintext.Line(lists.Some(paths, 20)) }

// update takes in the task's branch, and then the base branch. A merge that is refused is left out, and the rest goes on.
func (w *workspace) update(ctx context.Context, found tips) (u Update, err error) {
	before := w.state
	u.Afresh, err = w.catchUp(ctx, found)
	if err != nil {
		return u, err
	}
	err = w.mergeBase(ctx)
	if err == nil {
		u.NowProtected, err = w.changedAndProtected(ctx)
	}
	if fault.Is(err, fault.Refused) {
		u.Problem, err = err.Error()+". "+fault.From(err).Hint, nil
	}
	if err != nil {
		return u, err
	}
	u.Conflicts = slices.DeleteFunc(conflictPaths(w.state.Conflicts), w.isProtected)
	u.Branch, u.BaseBranch = w.branch().String(), found.baseBranch
	if before.Head == "" {
		return u, nil
	}
	if w.state.Head == found.task && w.state.Head != w.state.Base && w.state.Head != before.Head {
		u.FromBranch, err = w.repo.git.between(ctx, before.Origin, w.state.Head)
		if err != nil {
			return u, err
		}
	}
	u.FromBase, err = w.repo.git.between(ctx, before.Base, w.state.Base)
	return u, err
}

// between is nil if the two are the same commit.
func (c clone) between(ctx context.Context, from, to string) (*Incoming, error) {
	if from == to {
		return nil, nil //nolint:nilnil // Nothing came in.
	}
	counts, err := c.Output(ctx, "rev-list", "--count", "--left-right", from+"..."+to)
	if err != nil {
		return nil, err
	}
	var lost int
	incoming := Incoming{Files: "no file"}
	_, _ = fmt.Sscan(counts, &lost, &incoming.Commits) // Git prints two numbers.
	incoming.Rewritten = lost > 0
	changes, err := c.changes(ctx, from, to)
	if len(changes) > 0 {
		incoming.Files = listPaths(pathsOf(changes))
	}
	return &incoming, err
}

// baseUpdate is the result of update_base.
type baseUpdate struct {
	Update
	// SetUp says that the set-up command was run for the new base commit.
	SetUp bool `json:"ran_setup,omitempty"`
}

func (u baseUpdate) Summary() string {
	if u.FromBase == nil {
		return u.BaseBranch + " has nothing new"
	}
	return fmt.Sprintf("commits of %s merged: %d; conflicts: %d", u.BaseBranch, u.FromBase.Commits, len(u.Conflicts))
}

func (u baseUpdate) String() string {
	text := u.Notes()
	if u.FromBase == nil {
		text += fmt.Sprintf("\nThe work already has all of %s.", u.BaseBranch)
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
			if err != nil || found == w.tips && base == w.state.Base { // An update would cost the build cache.
				return Update{Branch: w.branch().String(), BaseBranch: found.baseBranch}, err
			}
			return w.update(ctx, found)
		})
		if err != nil {
			return result, err
		}
		if result.Problem != "" {
			return result, fault.New(fault.Refused, "%s", result.Notes())
		}
		result.SetUp, err = t.runner.setUp(ctx, base, nil)
		if err != nil {
			return result, fmt.Errorf("%s\nThen %w", result, err)
		}
		return result, nil
	})
}
