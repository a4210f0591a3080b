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

// normaliser stores the files that an agent writes as `git add` would, under the repository's attributes.
type normaliser struct {
	clone     clone
	workTree  git.Repo
	editIndex string
	// blobs has the one to store for each changed file of the last snapshot.
	blobs map[fileVersion]string
}

// normalise takes the tree of the workspace's files as they are on disk, and gives the one to commit.
func (n *normaliser) normalise(ctx context.Context, state taskState, tree string) (string, error) {
	changes, err := n.clone.changes(ctx, state.Head, tree)
	if err != nil {
		return "", err
	}
	if err := n.convertNew(ctx, state, changes); err != nil {
		return "", err
	}
	var entries []git.Entry
	for _, change := range changes {
		if id := n.blobs[change.version()]; id != change.newID {
			entries = append(entries, git.Entry{Mode: change.newMode, ID: id, Path: change.Path})
		}
	}
	if len(entries) == 0 {
		return tree, nil
	}
	return n.clone.editTree(ctx, n.editIndex, tree, entries)
}

// fileVersion is a path with one content.
type fileVersion struct{ path, blob string }

func (c FileChange) version() fileVersion { return fileVersion{c.Path, c.newID} }

// convertNew finds the blob to store for each version that it has not seen, since every search and listing takes a snapshot.
func (n *normaliser) convertNew(ctx context.Context, state taskState, changes []FileChange) error {
	found, had := make(map[fileVersion]string), amongOldBlobs(changes)
	var convertible []FileChange
	for _, change := range changes {
		id, seen := n.blobs[change.version()]
		if !seen {
			id = change.newID
		}
		found[change.version()] = id
		if seen || !isFile(change.newMode) || had(change.newID) { // What was only moved stays as it is.
			continue
		}
		content, err := n.onDisk(change.Path)
		if err != nil {
			return err
		}
		if isConvertible(content) {
			convertible = append(convertible, change)
		}
	}
	convertible, err := n.agentsOwn(ctx, state, convertible)
	if err != nil {
		return err
	}
	for _, change := range convertible {
		content, err := n.onDisk(change.Path)
		if err != nil {
			return err
		}
		found[change.version()], err = n.blobOf(ctx, change.Path, content, git.Entry{Mode: change.oldMode, ID: change.oldID})
		if err != nil {
			return err
		}
	}
	n.blobs = found
	return nil
}

// agentsOwn keeps the files that an attribute converts, but not those that a merge of the base branch brought as they are.
func (n *normaliser) agentsOwn(ctx context.Context, state taskState, changes []FileChange) ([]FileChange, error) {
	if len(changes) == 0 {
		return nil, nil
	}
	converted, err := n.clone.ConvertedOnAdd(ctx, state.Tree, pathsOf(changes))
	if err != nil {
		return nil, err
	}
	inBase, err := n.clone.byPath(ctx, state.Base)
	changes = slices.DeleteFunc(changes, func(c FileChange) bool { return !converted[c.Path] || inBase[c.Path].ID == c.newID })
	for i, change := range changes {
		if base := inBase[change.Path]; change.Status == "added" && base.ID != "" {
			changes[i].oldMode, changes[i].oldID = base.Mode, base.ID
		}
	}
	return changes, err
}

func (n *normaliser) onDisk(path string) ([]byte, error) {
	return os.ReadFile(filepath.Join(n.workTree.WorkTree, filepath.FromSlash(path)))
}

func isFile(mode string) bool { return strings.HasPrefix(mode, "100") }

func isConvertible(content []byte) bool {
	return bytes.Contains(content, []byte("\r\n")) || bytes.Contains(content, []byte("$Id:"))
}

// blobOf stores a file's new content. One that was committed unconverted stays so, or an edit of one line would change others.
func (n *normaliser) blobOf(ctx context.Context, path string, content []byte, old git.Entry) (string, error) {
	converts := isConvertible(content)
	if converts && isFile(old.Mode) {
		var before bytes.Buffer
		if err := n.clone.Stream(ctx, nil, &before, "cat-file", "blob", old.ID); err != nil {
			return "", err
		}
		id, err := n.workTree.Add(ctx, path, before.Bytes())
		if err != nil {
			return "", err
		}
		converts = id == old.ID
	}
	if converts {
		return n.workTree.Add(ctx, path, content)
	}
	return n.clone.store(ctx, string(content))
}
