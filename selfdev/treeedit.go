package selfdev

import (
	"context"
	"io/fs"
	"runtime"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors/protected"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
)

const (
	fileMode       = "100644"
	executableMode = "100755"
)

// treeEdit is a change to any number of files, made in git so that a crash leaves all of it or none.
type treeEdit struct {
	// entries are as [clone.editTree] takes them. The caller has checked them against the protected paths.
	entries []git.Entry
	// created are the paths among them that the repository has not had.
	created []string
	// bytes is what it costs of an attempt's budget.
	bytes int
}

// applyEdit counts as one write. The workspace must be unpacked, and unchanged since its last snapshot.
func (w *workspace) applyEdit(ctx context.Context, edit treeEdit) (written, error) {
	if len(edit.entries) == 0 {
		return written{}, nil
	}
	if err := w.checkNew(ctx, edit.created...); err != nil {
		return written{}, err
	}
	tree, err := w.repo.git.editTree(ctx, w.path("edit-index"), w.state.Tree, edit.entries)
	if err != nil {
		return written{}, err
	}
	result, err := w.charge(edit.bytes)
	if err != nil {
		return written{}, err
	}
	for _, entry := range edit.entries {
		result.Files = append(result.Files, entry.Path)
	}
	result.Files = slices.Compact(slices.Sorted(slices.Values(result.Files)))
	return result, w.replace(ctx, tree)
}

func removal(entry git.Entry) git.Entry { return git.Entry{Mode: "0", ID: entry.ID, Path: entry.Path} }

// undoing gives the entries that take changes back. An added file's old mode is 0, which removes it.
func undoing(changes []FileChange) (entries []git.Entry) {
	for _, change := range changes {
		entries = append(entries, git.Entry{Mode: change.oldMode, ID: change.oldID, Path: change.Path})
	}
	return entries
}

// modeOf is git's mode for a file on disk. Windows cannot say whether one is executable, so it stays as it was.
func modeOf(mode fs.FileMode, old git.Entry) string {
	if mode&0o100 != 0 || runtime.GOOS == "windows" && old.Mode == executableMode {
		return executableMode
	}
	return fileMode
}

type moveArguments struct {
	From string `json:"from" jsonschema:"a file or folder"`
	To   string `json:"to" jsonschema:"its whole new path"`
}

func (w *workspace) moveFile(ctx context.Context, in moveArguments) (written, error) {
	from, to, err := w.folder.Move(in.From, in.To)
	if err != nil {
		return written{}, err
	}
	tree, err := w.snapshot(ctx)
	if err != nil {
		return written{}, err
	}
	entries, err := w.repo.git.Entries(ctx, tree)
	if err != nil {
		return written{}, err
	}
	var edit treeEdit
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Path+"/", from+"/") {
			continue
		}
		moved := git.Entry{Mode: entry.Mode, ID: entry.ID, Path: to + strings.TrimPrefix(entry.Path, from)}
		if err := w.checkChangeable([]string{entry.Path, moved.Path}); err != nil {
			return written{}, err
		}
		if entry.Mode == linkMode {
			return written{}, errLink(moved.Path)
		}
		edit.entries, edit.created = append(edit.entries, removal(entry), moved), append(edit.created, moved.Path)
	}
	if len(edit.entries) == 0 {
		return written{}, fault.New(fault.NotFound, "there is no file %q", from).Fix("Spell it as list_files does.")
	}
	result, err := w.applyEdit(ctx, edit)
	result.Path, result.Did, result.From, result.Files = to, "moved", from, nil
	return result, err
}

// revertFile gives a file or folder the content that it has in the base commit.
// Of a protected path it undoes only the agent's own change, made before the path was protected, and never a person's.
func (w *workspace) revertFile(ctx context.Context, in pathArguments) (written, error) {
	path, err := protected.Canonical(in.Path)
	if err != nil {
		return written{}, err
	}
	if strings.TrimSpace(in.Path) == "" {
		return written{}, fault.New(fault.BadInput, "the path is empty").Fix("Name a file or folder. A dot reverts all of the work.")
	}
	tree, err := w.snapshot(ctx)
	if err != nil {
		return written{}, err
	}
	changes, err := w.repo.git.changes(ctx, w.state.Base, tree, literally(path))
	if err != nil {
		return written{}, err
	}
	own, err := w.ownChanges(ctx, literally(path))
	if err != nil {
		return written{}, err
	}
	changes = append(
		slices.DeleteFunc(changes, func(c FileChange) bool { return w.isProtected(c.Path) }),
		slices.DeleteFunc(own, func(c FileChange) bool { return !w.isProtected(c.Path) })...)
	if len(changes) == 0 {
		if err := w.protected.Check(path); err != nil && path != "." {
			return written{}, err
		}
		return written{}, fault.New(fault.NotFound, "%q has no change to revert", path).Fix("The diff tool shows what has changed.")
	}
	entries := undoing(changes)
	if err := w.checkNothingDisplaced(ctx, entries); err != nil {
		return written{}, err
	}
	result, err := w.applyEdit(ctx, treeEdit{entries: entries})
	result.Path, result.Did = path, "reverted"
	return result, err
}

// checkNothingDisplaced refuses to put back a file whose folder's name a new file has taken, since git would drop that one.
func (w *workspace) checkNothingDisplaced(ctx context.Context, entries []git.Entry) error {
	tree, err := w.repo.git.editTree(ctx, w.path("edit-index"), w.state.Tree, entries)
	if err != nil {
		return err
	}
	changes, err := w.repo.git.changes(ctx, w.state.Tree, tree)
	for _, change := range changes {
		if !slices.ContainsFunc(entries, func(e git.Entry) bool { return e.Path == change.Path }) {
			return fault.New(fault.Exists, "%q is in the way", change.Path).Fix("Move or delete it first.")
		}
	}
	return err
}
