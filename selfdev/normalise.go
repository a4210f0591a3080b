package selfdev

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/git"
)

// normalise gives the workspace's tree with the files that the agent wrote as `git add` would store them.
func (w *workspace) normalise(ctx context.Context, tree string) (string, error) {
	changes, err := w.repo.git.changes(ctx, w.state.Head, tree)
	if err != nil {
		return "", err
	}
	if err := w.convertNew(ctx, changes); err != nil {
		return "", err
	}
	var entries []git.Entry
	for _, change := range changes {
		if id := w.normalised[change.version()]; id != change.newID {
			entries = append(entries, git.Entry{Mode: change.newMode, ID: id, Path: change.Path})
		}
	}
	if len(entries) == 0 {
		return tree, nil
	}
	return w.repo.git.editTree(ctx, w.path("edit-index"), tree, entries)
}

// fileVersion is a path with one content.
type fileVersion struct{ path, blob string }

func (c FileChange) version() fileVersion { return fileVersion{c.Path, c.newID} }

// convertNew finds the blob to store for each version that it has not seen, since every search and listing takes a snapshot.
func (w *workspace) convertNew(ctx context.Context, changes []FileChange) error {
	found, had := make(map[fileVersion]string), make(map[string]bool)
	for _, change := range changes {
		had[change.oldID] = true
	}
	var convertible []FileChange
	for _, change := range changes {
		id, seen := w.normalised[change.version()]
		if !seen {
			id = change.newID
		}
		found[change.version()] = id
		if seen || !isFile(change.newMode) || had[change.newID] { // What was only moved stays as it is.
			continue
		}
		content, err := w.onDisk(change.Path)
		if err != nil {
			return err
		}
		if isConvertible(content) {
			convertible = append(convertible, change)
		}
	}
	convertible, err := w.agentsOwn(ctx, convertible)
	if err != nil {
		return err
	}
	for _, change := range convertible {
		content, err := w.onDisk(change.Path)
		if err != nil {
			return err
		}
		found[change.version()], err = w.blobOf(ctx, change.Path, content, git.Entry{Mode: change.oldMode, ID: change.oldID})
		if err != nil {
			return err
		}
	}
	w.normalised = found
	return nil
}

// agentsOwn keeps the files that an attribute converts, but not those that a merge of the base branch brought as they are.
func (w *workspace) agentsOwn(ctx context.Context, changes []FileChange) ([]FileChange, error) {
	if len(changes) == 0 {
		return nil, nil
	}
	converted, err := w.repo.git.ConvertedOnAdd(ctx, w.state.Tree, pathsOf(changes))
	if err != nil {
		return nil, err
	}
	inBase, err := w.repo.git.byPath(ctx, w.state.Base)
	changes = slices.DeleteFunc(changes, func(c FileChange) bool { return !converted[c.Path] || inBase[c.Path].ID == c.newID })
	for i, change := range changes {
		if base := inBase[change.Path]; change.Status == "added" && base.ID != "" {
			changes[i].oldMode, changes[i].oldID = base.Mode, base.ID
		}
	}
	return changes, err
}

func (w *workspace) onDisk(path string) ([]byte, error) {
	return os.ReadFile(filepath.Join(w.root(), filepath.FromSlash(path)))
}

func isFile(mode string) bool { return strings.HasPrefix(mode, "100") }

func isConvertible(content []byte) bool {
	return bytes.Contains(content, []byte("\r\n")) || bytes.Contains(content, []byte("$Id:"))
}

// blobOf stores a file's new content. One that was committed unconverted stays so, or an edit of one line would change others.
func (w *workspace) blobOf(ctx context.Context, path string, content []byte, old git.Entry) (string, error) {
	converts := isConvertible(content)
	if converts && isFile(old.Mode) {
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
