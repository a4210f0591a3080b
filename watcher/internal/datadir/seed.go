package datadir

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/scratch"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/internal/userpath"
	"github.com/fleetpost/fleetpost/watcher/internal/tree"
)

// staging is in a data directory while its seed is being copied, so that a copy that was cut off is made again.
const staging = ".fleetpost-seed"

// openToAll lets in whichever user an image runs as.
const openToAll = 0o777

// placeholders only keep a folder in git. Some programs, such as initdb, refuse a directory that has one.
var placeholders = []string{".gitkeep", ".keep", ".gitignore", ".placeholder", ".empty"}

// Seeds is the folder in which a build leaves what it has at each entry's path.
func Seeds(root, artifact string) string { return filepath.Join(root, "seeds", artifact) }

const entriesFormat statefile.Format[entries] = 1

// entries has every entry with which a release was started, and the digest of the seed that it got, if any.
type entries map[string]string

func (s Store) entriesFile() string { return filepath.Join(s.root, "entries", s.service+".json") }

func (s Store) loadEntries() entries {
	if all, _, _ := entriesFormat.Load(s.entriesFile()); all != nil {
		return all
	}
	return entries{} // The live release's entries are recorded again at its next start.
}

// Known lists the entries with which any release was started, even one that is forgotten.
func (s Store) Known() []string { return slices.Sorted(maps.Keys(s.loadEntries())) }

func seedNames(seed string) (names []string) {
	entries, _ := os.ReadDir(seed) // Most entries have none.
	for _, entry := range entries {
		if !slices.Contains(placeholders, entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// Make makes a mount's directory, and gives it its seed if it is new, or empty and has never had one. With anyUser,
// or if it is shared, it is open to whichever user an image runs as. The folders above it keep this machine's other users out.
func (s Store) Make(ctx context.Context, mount Mount, seeds string, anyUser bool) error {
	home, name := s.home(mount.Entry)
	err := home.makeDir(ctx, name, filepath.Join(seeds, mount.Path), anyUser || home != s)
	if err != nil || home == s {
		return err
	}
	return s.makeDir(ctx, mount.Entry, "", true) // The directory is there, so this only makes the entry known.
}

func (s Store) makeDir(ctx context.Context, entry, seed string, anyUser bool) error {
	dir := s.Dir(entry)
	if slices.Contains(s.Known(), entry) && exists(dir) && !s.takesSeed(entry, seed) {
		return nil
	}
	return statefile.Locked(s.entriesFile(), func() (err error) {
		all, takesSeed := s.loadEntries(), s.takesSeed(entry, seed)
		digest := all[entry]
		if !exists(dir) {
			err = os.MkdirAll(dir, 0o700)
			if err == nil && anyUser {
				err = os.Chmod(dir, openToAll)
			}
		}
		if err == nil && takesSeed {
			digest, err = copySeed(ctx, seed, dir, anyUser)
		}
		if err == nil {
			all[entry] = digest
			_ = entriesFormat.Save(s.entriesFile(), all) // A full disk must not keep a service down.
		}
		return err
	})
}

func (s Store) takesSeed(entry, seed string) bool {
	if len(seedNames(seed)) == 0 {
		return false
	}
	dir := s.Dir(entry)
	_, cutOff := os.Lstat(filepath.Join(dir, staging))
	inner := slices.DeleteFunc(s.Known(), func(other string) bool { return s.Dir(other) == dir || !userpath.Within(s.Dir(other), dir) })
	return !exists(dir) || cutOff == nil || s.loadEntries()[entry] == "" && !s.Holds(entry, inner...)
}

// copySeed replaces nothing, and keeps the directory itself, which a running container may have mounted.
// It gives the digest that the directory has if it holds nothing else.
func copySeed(ctx context.Context, seed, dir string, anyUser bool) (digest string, err error) {
	files := filepath.Join(dir, staging, "files")
	if err := scratch.Remove(files); err != nil {
		return "", err
	}
	if err := errors.Join(os.CopyFS(files, os.DirFS(seed)), copyModes(seed, files, anyUser)); err != nil {
		return "", err
	}
	for _, name := range placeholders {
		_ = os.Remove(filepath.Join(files, name)) // Most are not there.
	}
	if info, err := os.Stat(dir); err == nil {
		_ = os.Chmod(files, info.Mode()) // At worst the digest matches nothing.
	}
	digest, err = tree.Digest(ctx, files)
	if err != nil {
		return "", err
	}
	for _, name := range seedNames(seed) {
		target := filepath.Join(dir, name)
		if _, err := os.Lstat(target); err == nil {
			continue
		}
		if err := os.Rename(filepath.Join(files, name), target); err != nil {
			return "", err
		}
	}
	return digest, scratch.Remove(filepath.Dir(files))
}

func copyModes(from, to string, anyUser bool) error {
	return filepath.Walk(from, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.Mode()&fs.ModeSymlink != 0 {
			return err
		}
		mode := info.Mode().Perm() | 0o600
		if anyUser {
			mode = (mode >> 6) * 0o111 // The owner's rights, for all.
		}
		return os.Chmod(filepath.Join(to, strings.TrimPrefix(path, from)), mode)
	})
}

// Untouched reports whether an entry holds the seed that it got, and nothing else.
func (s Store) Untouched(ctx context.Context, entry string) bool {
	home, name := s.home(entry)
	digest := home.loadEntries()[name]
	if digest == "" || isLink(s.Dir(entry)) {
		return false
	}
	now, err := tree.Digest(ctx, s.Dir(entry))
	return err == nil && now == digest
}

// Unseed removes an entry that is [Store.Untouched], so that it gets a new seed.
func (s Store) Unseed(ctx context.Context, entry string) error {
	if !s.Untouched(ctx, entry) {
		return nil
	}
	return scratch.Remove(s.Dir(entry))
}

// Unused gives a file of the seed that the mount lacks and will not get, or "".
func (s Store) Unused(mount Mount, seeds string) (unused string) {
	home, name := s.home(mount.Entry)
	seed := filepath.Join(seeds, mount.Path)
	if len(seedNames(seed)) == 0 || home.takesSeed(name, seed) {
		return ""
	}
	_ = fs.WalkDir(os.DirFS(seed), ".", func(path string, file fs.DirEntry, err error) error {
		if err != nil || file.IsDir() || slices.Contains(placeholders, file.Name()) || exists(filepath.Join(home.Dir(name), path)) {
			return err
		}
		unused = filepath.Join(mount.Path, path)
		return fs.SkipAll
	})
	return unused
}
