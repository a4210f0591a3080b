package selfdev

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"

	"github.com/fleetpost/fleetpost/descriptors/protected"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/selfdev/internal/files"
	"github.com/fleetpost/fleetpost/selfdev/internal/survey"
)

// What a command may change at once. The changes are read into memory, and a person has to review them.
const (
	maxCommandFiles = 1000
	maxCommandBytes = 64 << 20
)

// takeChanges applies what a command did to its surveyed copy of tree.
func takeChanges(ctx context.Context, w *workspace, before survey.Survey, tree string) (written, error) {
	now, err := w.snapshot(ctx)
	if err != nil {
		return written{}, err
	}
	if now != tree {
		return written{}, fault.New(fault.Stale, "the work was edited while it ran").Fix("Run it again.")
	}
	difference, err := before.Compare()
	if err != nil {
		return written{}, err
	}
	tracked, err := w.repo.git.byPath(ctx, tree)
	if err != nil {
		return written{}, err
	}
	isOutside := madeBySetUp(w.protected, tracked)
	made, err := worthKeeping(ctx, w, before, slices.DeleteFunc(difference.Added, func(f survey.File) bool { return isOutside(path.Dir(f.Path)) }))
	if err != nil {
		return written{}, err
	}
	changed := slices.Concat(made, slices.DeleteFunc(difference.Changed, func(f survey.File) bool { return isOutside(f.Path) }))
	removed := slices.DeleteFunc(difference.Removed, isOutside)
	if err := checkCommandChanges(w, changed, removed); err != nil {
		return written{}, err
	}
	edit, err := storeChanges(ctx, w, before, changed, tracked)
	if err != nil {
		return written{}, err
	}
	for _, name := range removed {
		edit.entries = slices.Insert(edit.entries, 0, removal(tracked[name]))
	}
	return applyEdit(ctx, w, edit)
}

// madeBySetUp tells the files and folders that a copy has, and the work has not.
func madeBySetUp(rules *protected.Set, tracked map[string]git.Entry) func(name string) bool {
	inWork := map[string]bool{".": true}
	for name := range tracked {
		for ; !inWork[name]; name = path.Dir(name) {
			inWork[name] = true
		}
	}
	return func(name string) bool {
		_, isSubmodules := rules.Covering(name, inSubmodule)
		return !inWork[name] && !isSubmodules
	}
}

// worthKeeping gives the new files that `git add` would take, but for caches.
func worthKeeping(ctx context.Context, w *workspace, before survey.Survey, added []survey.File) ([]survey.File, error) {
	dropIgnored := func(found []survey.File) ([]survey.File, error) {
		var paths []string
		for _, file := range found {
			paths = append(paths, file.Pattern())
		}
		ignored, err := w.ignored(ctx, paths)
		return slices.DeleteFunc(found, func(f survey.File) bool { return ignored[f.Pattern()] }), err
	}
	added, err := dropIgnored(added) // An ignored folder may hold any number of files.
	if err != nil {
		return nil, err
	}
	made, err := before.Within(added, 100*maxCommandFiles)
	if errors.Is(err, survey.ErrTooMany) {
		return nil, errTooManyFiles()
	}
	if err != nil {
		return nil, err
	}
	return dropIgnored(made)
}

func errTooManyFiles() error {
	return fault.New(fault.TooLarge, "it changed more than %d files", maxCommandFiles).Fix("Run it on fewer, or say what a person should run.")
}

// checkCommandChanges refuses from names and sizes alone, before anything is read.
func checkCommandChanges(w *workspace, changed []survey.File, removed []string) error {
	if len(changed)+len(removed) > maxCommandFiles {
		return errTooManyFiles()
	}
	if err := w.checkChangeable(append(survey.Paths(changed), removed...)); err != nil {
		return fault.From(err).Fix("Give the command only the files that it should change, or say what a person should change in that one.")
	}
	var total int64
	for _, file := range changed {
		total += file.Size
		switch {
		case file.Mode&fs.ModeSymlink != 0:
			return errLink(file.Path)
		case !file.Mode.IsRegular():
			return fault.New(fault.Refused, "%q is not an ordinary file", file.Path)
		case file.Size > files.MaxFileBytes:
			return fault.New(fault.TooLarge, "%q is %d bytes, and the limit is %d", file.Path, file.Size, files.MaxFileBytes)
		case total > maxCommandBytes:
			return fault.New(fault.TooLarge, "the files that it changed have more than %d bytes", maxCommandBytes)
		}
	}
	return nil
}

// storeChanges puts a command's files in the clone. They count as the bytes that differ, as an edit would.
func storeChanges(ctx context.Context, w *workspace, before survey.Survey, changed []survey.File, tracked map[string]git.Entry) (edit treeEdit, err error) {
	contents := make(map[string][]byte, len(changed))
	for _, file := range changed {
		contents[file.Path], err = before.Read(file)
		if err != nil {
			return edit, err
		}
	}
	contents, err = w.repo.git.Decoded(ctx, w.state.Tree, contents)
	if err != nil {
		return edit, err
	}
	for _, file := range changed {
		old, content := tracked[file.Path], contents[file.Path]
		id, err := w.normaliser.blobOf(ctx, file.Path, content, old)
		if err != nil {
			return edit, err
		}
		entry := git.Entry{Mode: modeOf(file.Mode, old), ID: id, Path: file.Path}
		if entry.ID != old.ID || entry.Mode != old.Mode {
			edit.entries, edit.bytes = append(edit.entries, entry), edit.bytes+w.folder.NewBytes(file.Path, content)
		}
		if old.ID == "" {
			edit.created = append(edit.created, file.Path)
		}
	}
	return edit, nil
}
