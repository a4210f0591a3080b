package selfdev

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/fleetpost/fleetpost/internal/git"
)

// normalise gives the workspace's tree with the files that differ from the last commit as `git add` would store them.
func (w *workspace) normalise(ctx context.Context, tree string) (string, error) {
	changes, err := w.repo.git.changes(ctx, w.state.Head, tree)
	if err != nil {
		return "", err
	}
	var entries []git.Entry
	for _, change := range changes {
		id, err := w.normalised(ctx, change)
		if err != nil {
			return "", err
		}
		if id != change.newID {
			entries = append(entries, git.Entry{Mode: change.newMode, ID: id, Path: change.Path})
		}
	}
	if len(entries) == 0 {
		return tree, nil
	}
	return w.repo.git.editTree(ctx, w.path("edit-index"), tree, entries)
}

func (w *workspace) normalised(ctx context.Context, change FileChange) (string, error) {
	if !strings.HasPrefix(change.newMode, "100") || change.newID == change.oldID {
		return change.newID, nil
	}
	content, err := os.ReadFile(filepath.Join(w.root(), filepath.FromSlash(change.Path)))
	if err != nil || !isConvertible(content) {
		return change.newID, err
	}
	return w.blobOf(ctx, change.Path, content, git.Entry{Mode: change.oldMode, ID: change.oldID})
}

func isConvertible(content []byte) bool {
	return bytes.Contains(content, []byte("\r\n")) || bytes.Contains(content, []byte("$Id:"))
}

// blobOf stores a file's new content. One that was committed unconverted stays so, or an edit of one line would change others.
func (w *workspace) blobOf(ctx context.Context, path string, content []byte, old git.Entry) (string, error) {
	converts := isConvertible(content)
	if converts && strings.HasPrefix(old.Mode, "100") {
		var before bytes.Buffer
		if err := w.repo.git.Stream(ctx, nil, &before, "cat-file", "blob", old.ID); err != nil {
			return "", err
		}
		id, err := w.git().Add(ctx, path, before.Bytes())
		if err != nil {
			return "", err
		}
		converts = id == old.ID
	}
	if converts {
		return w.git().Add(ctx, path, content)
	}
	return w.repo.git.store(ctx, string(content))
}
