// Package files reads and changes the files of a workspace, and nothing outside it.
//
// Every path is checked twice: as it was given, and as it is once symbolic links are followed.
// All access goes through [os.Root]. A caller makes one call at a time.
package files

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/fleetpost/fleetpost/descriptors/protected"
	"github.com/fleetpost/fleetpost/internal/fault"
)

const (
	maxLinks = 40
	// MaxFileBytes is the size of the largest file that can be read or changed.
	MaxFileBytes = 16 << 20
)

// Staged is where a write is put together. The name is protected, so it is never an agent's file.
const Staged = ".fleetpost-staged"

// Folder is an open workspace.
type Folder struct {
	root      *os.Root
	protected *protected.Set
}

// Open opens dir, in which the paths of set cannot be changed.
func Open(dir string, set *protected.Set) (*Folder, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	return &Folder{root, set}, nil
}

// Close lets go of the folder.
func (f *Folder) Close() error { return f.root.Close() }

// Resolve gives the canonical path that name leads to, which need not exist.
func (f *Folder) Resolve(name string) (string, error) { return f.resolve(name, true) }

// resolve follows the links in name, the last one only if asked to.
func (f *Folder) resolve(name string, last bool) (string, error) {
	canonical, err := protected.Canonical(name)
	if err != nil {
		return "", err
	}
	refuse := func(why string) (string, error) {
		return "", fault.New(fault.Refused, "%q goes through a symbolic link that %s", canonical, why).Fix("Work on files inside the repository.")
	}
	at, rest := ".", strings.Split(canonical, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(at, rest[0])
		rest = rest[1:]
		if !fs.ValidPath(next) {
			return refuse("leads out of the workspace")
		}
		target, err := f.root.Readlink(next)
		if err != nil || !last && len(rest) == 0 {
			at = next // It is no link. Whatever else is wrong with it, using it will tell.
			continue
		}
		links++
		if links > maxLinks {
			return refuse("never ends")
		}
		target = filepath.ToSlash(target)
		if path.IsAbs(target) || filepath.VolumeName(target) != "" {
			return refuse("leads out of the workspace")
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	if again, err := protected.Canonical(at); err != nil || again != at {
		return refuse("leads to a path that is not allowed")
	}
	return at, nil
}

// changeable is [Folder.resolve] for a path that is about to change.
func (f *Folder) changeable(name string, last bool) (string, error) {
	// For the root, an error that names one of the protected paths in it would mislead.
	canonical, _ := protected.Canonical(name)
	if err := f.protected.Check(name); err != nil && canonical != "." {
		return "", err
	}
	if canonical == "." || strings.HasSuffix(name, "/") {
		return "", fault.New(fault.BadInput, "%q names a folder, not a file", name).Fix("Give a file's path. Folders come and go with their files.")
	}
	resolved, err := f.resolve(name, last)
	if err != nil {
		return "", err
	}
	if err := f.protected.Check(resolved); err != nil {
		return "", fmt.Errorf("%q leads through a symbolic link, and %w", name, err)
	}
	return resolved, nil
}

// load reads an ordinary file at a resolved path.
func (f *Folder) load(resolved string) ([]byte, fs.FileMode, error) {
	info, err := f.stat(resolved)
	switch {
	case err != nil:
		return nil, 0, err
	case !info.Mode().IsRegular():
		return nil, 0, fault.New(fault.BadInput, "%q is not an ordinary file", resolved).Fix("list_files shows what a folder holds.")
	case info.Size() > MaxFileBytes:
		return nil, 0, fault.New(fault.TooLarge, "%q is %d bytes, and the limit is %d", resolved, info.Size(), MaxFileBytes)
	}
	data, err := f.root.ReadFile(resolved)
	return data, info.Mode().Perm(), err
}

func (f *Folder) stat(resolved string) (fs.FileInfo, error) {
	info, err := f.root.Lstat(resolved)
	switch {
	case errors.Is(err, syscall.ENOTDIR):
		return nil, fault.New(fault.BadInput, "%q goes through a file as if it were a folder", resolved)
	case errors.Is(err, fs.ErrNotExist):
		return nil, fault.New(fault.NotFound, "there is no file %q", resolved).Fix("Paths start at the repository's root. list_files and search find them.")
	}
	return info, err
}

// IsFile reports whether an ordinary file is at a resolved path.
func (f *Folder) IsFile(resolved string) bool {
	info, err := f.stat(resolved)
	return err == nil && info.Mode().IsRegular()
}

// Fingerprint differs whenever the file at name does. It is empty for what cannot be read.
func (f *Folder) Fingerprint(name string) string {
	resolved, err := f.Resolve(name)
	if err != nil {
		return ""
	}
	data, mode, err := f.load(resolved)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%o %x", mode, sha256.Sum256(data))
}
