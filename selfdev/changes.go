package selfdev

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors/protected"
	"github.com/fleetpost/fleetpost/internal/clip"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/lists"
	"github.com/fleetpost/fleetpost/internal/secrets"
)

const maxPatchBytes = 48 << 10

var testPath = lazyregexp.New(`(^|/)((?i:tests?|__tests__|specs?|testdata|fixtures|__snapshots__|e2e)/|` +
	`(test[_.-]|conftest\.|(jest|vitest)\.config\.)[^/]*$)|([_.-](tests?|spec)|Tests?)\.\w+$`)

// FileChange is one file of a [Diff]. A rename is a deletion and an addition.
type FileChange struct {
	Path string `json:"path"`
	// Status is "added", "modified" or "deleted".
	Status string `json:"status"`
	// Test says that the path looks like a test's.
	Test bool `json:"test,omitempty"`

	oldMode, newMode, oldID, newID string
}

func pathsOf(changes []FileChange) (paths []string) {
	for _, change := range changes {
		paths = append(paths, change.Path)
	}
	return paths
}

// amongOldBlobs tests for what the changed files held before. A new version that is among them was only moved.
func amongOldBlobs(changes []FileChange) func(id string) bool {
	var ids []string
	for _, change := range changes {
		ids = append(ids, change.oldID)
	}
	return lists.Among(ids)
}

// Diff is how a task's work differs from the base branch, its commits included.
type Diff struct {
	Files []FileChange `json:"files"`
	// Patch is a unified diff. Of a long one it is the head and the tail, and Truncated is set.
	Patch     string `json:"patch"`
	Truncated bool   `json:"truncated,omitempty"`
	// Unsent says that there is work that no commit holds yet.
	Unsent bool `json:"unsent"`
}

// Summary is for the audit log.
func (d Diff) Summary() string { return fmt.Sprint("files that differ: ", len(d.Files)) }

func (d Diff) String() string {
	if len(d.Files) == 0 {
		return "Nothing has changed."
	}
	if !d.Truncated {
		return d.Patch
	}
	var out strings.Builder
	for _, file := range d.Files {
		fmt.Fprintln(&out, file.Status, file.Path)
	}
	return out.String() + "[The patch is cut. Ask for one path at a time.]\n" + d.Patch
}

// Diff gives the whole change so far.
func (t *Task) Diff(ctx context.Context) (Diff, error) {
	diff, err := t.work.diff(ctx, "")
	diff.Patch = secrets.Mask(diff.Patch, t.repo.config.secrets())
	return diff, err
}

func (w *workspace) diff(ctx context.Context, under string) (Diff, error) {
	under, err := protected.Canonical(under)
	if err != nil {
		return Diff{}, err
	}
	return locked(ctx, w, func() (diff Diff, err error) {
		tree, err := w.snapshot(ctx)
		if err != nil {
			return Diff{}, err
		}
		diff.Files, err = w.repo.git.changes(ctx, w.state.Base, tree, literally(under))
		if err != nil {
			return Diff{}, err
		}
		committed, err := w.repo.git.treeOf(ctx, w.state.Head)
		if err != nil {
			return Diff{}, err
		}
		diff.Unsent = tree != committed
		diff.Patch, diff.Truncated, err = w.patch(ctx, w.state.Base, tree, "--", literally(under))
		return diff, err
	})
}

// patch is what `git diff-tree` prints for the arguments, masked. Of a long one it gives the head and the tail.
func (w *workspace) patch(ctx context.Context, args ...string) (patch string, truncated bool, err error) {
	kept := clip.New(maxPatchBytes)
	masked := secrets.NewWriter(kept, w.repo.config.secrets())
	err = errors.Join(w.repo.git.Stream(ctx, nil, masked, append([]string{"diff-tree", "-r", "-p", "-M"}, args...)...), masked.Close())
	return kept.String(), kept.Omitted() > 0, err
}

// changedPaths lists the paths that the task's work has changed.
func (w *workspace) changedPaths(ctx context.Context) ([]string, error) {
	state, err := w.current(ctx)
	if err != nil {
		return nil, err
	}
	changes, err := w.repo.git.changes(ctx, state.Base, state.Tree)
	return pathsOf(changes), err
}
