package selfdev

import (
	"context"
	"io/fs"
	"runtime"
	"slices"
	"strings"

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
func applyEdit(ctx context.Context, w *workspace, edit treeEdit) (written, error) {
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

func moveFile(ctx context.Context, w *workspace, in moveArguments) (written, error) {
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
	result, err := applyEdit(ctx, w, edit)
	result.Path, result.Did, result.From, result.Files = to, "moved", from, nil
	return result, err
}
