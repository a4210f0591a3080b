// Package datadir keeps the directories that outlive a service's releases. It never deletes what a service wrote.
//
// An entry is a directory as the manifest's `data` names it, or one that services share, as [Shared] names it.
package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/internal/userpath"
)

// Store is the data directories of one service.
type Store struct{ root, service string }

// Of gives the store of a service of the watcher whose folder is root.
func Of(root, service string) Store { return Store{root, service} }

// Services lists those that have a store, removed ones too.
func Services(root string) (names []string) {
	entries, _ := os.ReadDir(Of(root, "").Dir("")) // There is none before the first data directory.
	for _, entry := range entries {
		if entry.Name() != sharedFolder {
			names = append(names, entry.Name())
		}
	}
	return names
}

// Dir is where an entry's files are.
func (s Store) Dir(entry string) string { return filepath.Join(s.root, "data", s.service, entry) }

// Holds reports whether an entry has a file that none of the others has. What cannot be read counts as one.
func (s Store) Holds(entry string, others ...string) (found bool) {
	var covered []string
	for _, other := range others {
		if dir, err := filepath.EvalSymlinks(s.Dir(other)); err == nil {
			covered = append(covered, dir)
		}
	}
	top, err := filepath.EvalSymlinks(s.Dir(entry))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	_ = filepath.WalkDir(top, func(path string, file fs.DirEntry, err error) error {
		target, _ := filepath.EvalSymlinks(path) // A link may be a former name.
		isCovered := slices.ContainsFunc(covered, func(dir string) bool { return userpath.Within(target, dir) })
		switch {
		case isCovered && err == nil && file.IsDir():
			return fs.SkipDir
		case isCovered || err == nil && file.IsDir():
			return nil
		}
		found = true
		return fs.SkipAll
	})
	return found
}

// Same reports whether two entries lead to one directory, as they do after [Store.Rename].
func (s Store) Same(a, b string) bool { return SameDir(s.Dir(a), s.Dir(b)) }

// SameDir is [Store.Same] for results of [Store.Dir], which may come from two stores.
func SameDir(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// Rename moves an entry's files to one that has none, and leaves a link for the releases that know the old name.
// It can be repeated.
func (s Store) Rename(from, to string) error {
	old, next := s.Dir(from), s.Dir(to)
	if s.Same(from, to) && !isLink(next) || !exists(old) {
		return nil
	}
	if err := errors.Join(removeEmpty(next), os.MkdirAll(filepath.Dir(next), 0o700)); err != nil {
		return err
	}
	if isLink(old) {
		// The directory is elsewhere, such as on another disk, so it only gets a second name.
		target, err := filepath.EvalSymlinks(old)
		if err != nil {
			return err
		}
		return os.Symlink(target, next)
	}
	if err := os.Rename(old, next); err != nil {
		return err
	}
	if IsShared(to) && !IsShared(from) {
		_ = os.Chmod(next, openToAll) // A container may have made it another user's.
	}
	target, _ := filepath.Rel(filepath.Dir(old), next) // Both are absolute.
	return os.Symlink(target, old)
}

// RenamedTo gives the one of those entries to which a former name leads, or "".
func (s Store) RenamedTo(former string, entries []string) string {
	for _, entry := range entries {
		if isLink(s.Dir(former)) && !isLink(s.Dir(entry)) && s.Same(former, entry) {
			return entry
		}
	}
	return ""
}

// Separate unlinks entries that have shared their files since a rename. The one that is in use keeps them.
func (s Store) Separate(entries, inUse []string) error {
	for _, former := range entries {
		link, other := former, s.RenamedTo(former, entries)
		if other == "" {
			continue
		}
		if slices.Contains(inUse, former) {
			if err := s.Rename(other, former); err != nil {
				return err
			}
			link = other
		}
		if err := os.Remove(s.Dir(link)); err != nil {
			return err
		}
	}
	return nil
}

// removeEmpty removes a link, or folders that hold nothing else.
func removeEmpty(dir string) error {
	if !isLink(dir) {
		entries, _ := os.ReadDir(dir) // Remove reports it.
		for _, entry := range entries {
			if entry.IsDir() {
				_ = removeEmpty(filepath.Join(dir, entry.Name()))
			}
		}
	}
	return statefile.Remove(dir)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func isLink(path string) bool {
	_, err := os.Readlink(path)
	return err == nil
}
