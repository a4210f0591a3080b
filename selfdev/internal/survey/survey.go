// Package survey tells what a command has done to its copy of a repository.
//
// It never asks the copy's git, whose settings the command could write, and it follows no link.
package survey

import (
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Survey is a folder as it once was, but for git's own files.
type Survey struct {
	dir   string
	top   fs.FileInfo
	paths map[string]state
}

type state struct {
	// mode is the type, and for a file whether it is executable.
	mode fs.FileMode
	size int64
	// content is a file's hash, or a link's target.
	content string
}

// Take reads all of dir.
func Take(dir string) (Survey, error) {
	top, err := os.Lstat(dir)
	if err != nil {
		return Survey{}, err
	}
	s := Survey{dir, top, make(map[string]state)}
	return s, s.walk(".", func(path string, info fs.FileInfo) (enter bool, err error) {
		now := stateOf(info)
		now.content, err = s.content(path, info)
		s.paths[path] = now
		return true, err
	})
}

// File is a path as it is now.
type File struct {
	// Path has forward slashes.
	Path string
	Mode fs.FileMode
	Size int64
}

// Pattern is the path as .gitignore matches it: a folder's ends in a slash.
func (f File) Pattern() string {
	if f.Mode.IsDir() {
		return f.Path + "/"
	}
	return f.Path
}

// Paths gives each file's path.
func Paths(files []File) (paths []string) {
	for _, file := range files {
		paths = append(paths, file.Path)
	}
	return paths
}

// Difference is how the folder differs from its survey.
type Difference struct {
	// Added has a new folder, but not what is in it.
	Added, Changed []File
	// Removed has no folders. What became a folder, or stopped being one, is both removed and added.
	Removed []string
}

// Compare reads a file only if it has kept its size, so its cost does not depend on what the command wrote.
func (s Survey) Compare() (d Difference, err error) {
	kept := make(map[string]bool)
	err = s.walk(".", func(path string, info fs.FileInfo) (enter bool, err error) {
		file, now := File{path, info.Mode(), info.Size()}, stateOf(info)
		before, known := s.paths[path]
		if !known || before.mode.IsDir() != info.IsDir() {
			d.Added = append(d.Added, file)
			return false, nil
		}
		kept[path] = true
		if now.mode == before.mode && now.size == before.size {
			now.content, err = s.content(path, info)
		}
		if now != before {
			d.Changed = append(d.Changed, file)
		}
		return true, err
	})
	for path, before := range s.paths {
		if !kept[path] && !before.mode.IsDir() {
			d.Removed = append(d.Removed, path)
		}
	}
	slices.Sort(d.Removed)
	return d, err
}

// ErrTooMany is the error of [Survey.Within] past its limit.
var ErrTooMany = errors.New("too many files")

// Within gives those of the added that are not folders, and the files in those that are, unless a folder is a cache.
func (s Survey) Within(added []File, limit int) (files []File, err error) {
	for _, top := range added {
		err := s.walk(top.Path, func(path string, info fs.FileInfo) (enter bool, err error) {
			if info.IsDir() {
				return !s.isCache(path), nil
			}
			files = append(files, File{path, info.Mode(), info.Size()})
			if len(files) > limit {
				return false, ErrTooMany
			}
			return false, nil
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}

// isCache knows the folders that tools mark as theirs, and that few repositories therefore ignore.
func (s Survey) isCache(folder string) bool {
	_, err := os.Lstat(filepath.Join(s.at(folder), "CACHEDIR.TAG"))
	return err == nil || filepath.Base(folder) == "__pycache__"
}

func (s Survey) at(path string) string { return filepath.Join(s.dir, filepath.FromSlash(path)) }

func (s Survey) walk(top string, visit func(path string, info fs.FileInfo) (enter bool, err error)) error {
	return filepath.Walk(s.at(top), func(at string, info fs.FileInfo, err error) error {
		switch {
		case err != nil:
			return err
		case at == s.dir && (!info.IsDir() || !os.SameFile(info, s.top)):
			return errors.New("the command replaced its own folder")
		case at == s.dir:
			return nil
		}
		enter := false
		if info.Name() != ".git" {
			path, _ := filepath.Rel(s.dir, at) // It lies within.
			enter, err = visit(filepath.ToSlash(path), info)
		}
		if err == nil && !enter && info.IsDir() {
			return fs.SkipDir
		}
		return err
	})
}

func stateOf(info fs.FileInfo) state {
	if !info.Mode().IsRegular() {
		return state{mode: info.Mode().Type()}
	}
	return state{mode: info.Mode() & 0o100, size: info.Size()}
}

func (s Survey) content(path string, info fs.FileInfo) (string, error) {
	if info.Mode()&fs.ModeSymlink != 0 {
		return os.Readlink(s.at(path))
	}
	if !info.Mode().IsRegular() {
		return "", nil
	}
	file, err := os.Open(s.at(path))
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return string(sum.Sum(nil)), err
}

// Read gives the content of an ordinary file that [Survey.Compare] or [Survey.Within] found.
func (s Survey) Read(file File) ([]byte, error) { return os.ReadFile(s.at(file.Path)) }
