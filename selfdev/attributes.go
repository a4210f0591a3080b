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

// normalised gives the blob to store. A file that was committed unconverted stays so, or an edit of one line would change others.
func (w *workspace) normalised(ctx context.Context, change FileChange) (string, error) {
	if !strings.HasPrefix(change.newMode, "100") || change.newID == change.oldID {
		return change.newID, nil
	}
	content, err := os.ReadFile(filepath.Join(w.root(), filepath.FromSlash(change.Path)))
	if err != nil || !bytes.Contains(content, []byte("\r\n")) && !bytes.Contains(content, []byte("$Id:")) {
		return change.newID, err
	}
	if strings.HasPrefix(change.oldMode, "100") {
		var old bytes.Buffer
		if err := w.repo.git.Stream(ctx, nil, &old, "cat-file", "blob", change.oldID); err != nil {
			return "", err
		}
		if id, err := w.git().Add(ctx, change.Path, old.Bytes()); err != nil || id != change.oldID {
			return change.newID, err
		}
	}
	return w.git().Add(ctx, change.Path, content)
}
