package files

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
)

// Change is a write or a deletion that has passed every check and has not yet been made.
type Change struct {
	// Path is what will change, with links followed.
	Path string
	// Creates says that there is no such file yet.
	Creates bool
	// NewBytes is how much new text the agent gave.
	NewBytes int

	deletes bool
	data    []byte
	mode    fs.FileMode
}

// Write plans to replace a file's content, or to make the file. One that exists keeps its
// encoding, its line endings and, unless executable is given, its mode.
func (e Editor) Write(ctx context.Context, name, content string, executable *bool) (Change, error) {
	resolved, err := e.changeable(name, true)
	if err != nil {
		return Change{}, err
	}
	old, mode, err := e.load(resolved)
	change := Change{Path: resolved, NewBytes: len(content), mode: mode}
	if fault.Is(err, fault.NotFound) {
		change.Creates, change.mode = true, 0o644
	} else if err != nil {
		return Change{}, err
	}
	change.data, err = e.replace(ctx, resolved, old, content)
	if err != nil {
		return Change{}, err
	}
	if executable != nil {
		change.mode &^= 0o111
		if *executable {
			change.mode |= 0o111
		}
	}
	return change, nil
}

func (e Editor) replace(ctx context.Context, path string, old []byte, content string) ([]byte, error) {
	if isBinary(old) {
		old = nil // It has no encoding or line endings to keep.
	}
	t, err := decode(path, old)
	if err != nil {
		return nil, err
	}
	if t.unknownEncoding() {
		return nil, t.errUnknownEncoding("writing all of it would damage its other characters")
	}
	if err := t.checkNoCutLine(content); err != nil {
		return nil, err
	}
	if t.mark != "" && !strings.HasPrefix(t.raw, "\ufeff") {
		content = strings.TrimPrefix(content, "\ufeff")
	}
	return e.save(ctx, t, content)
}

// NewBytes is the size of those lines of content that the file at a resolved path lacks.
func (f *Folder) NewBytes(resolved string, content []byte) (size int) {
	old, _, _ := f.load(resolved) // If there is none, every line is new.
	had := make(map[string]int)
	for _, l := range splitLines(string(old)) {
		had[l.text]++
	}
	for _, l := range splitLines(string(content)) {
		had[l.text]--
		if had[l.text] < 0 {
			size += len(l.text) + len(l.end)
		}
	}
	return size
}

// Delete plans to remove a file. Of a link it removes the link.
func (f *Folder) Delete(name string) (Change, error) {
	resolved, err := f.changeable(name, false)
	if err != nil {
		return Change{}, err
	}
	info, err := f.stat(resolved)
	if err != nil {
		return Change{}, err
	}
	if info.IsDir() {
		return Change{}, fault.New(fault.BadInput, "%q is a folder", resolved).Fix("Delete its files one by one. The folder goes with the last.")
	}
	return Change{Path: resolved, deletes: true}, nil
}

// Move checks that a file or folder can get a new name, and gives both paths with links followed.
// What is in a folder is for the caller to check.
func (f *Folder) Move(from, to string) (source, target string, err error) {
	source, err = f.changeable(strings.TrimSuffix(from, "/"), false)
	if err != nil {
		return "", "", err
	}
	target, err = f.changeable(strings.TrimSuffix(to, "/"), false)
	if err != nil {
		return "", "", err
	}
	moved, err := f.stat(source)
	if err != nil {
		return "", "", err
	}
	switch there, err := f.stat(target); {
	case strings.HasPrefix(target+"/", source+"/"):
		return "", "", fault.New(fault.BadInput, "%q cannot be moved into itself", source)
	case err == nil && !os.SameFile(moved, there): // Where case makes no difference, it is the same.
		return "", "", fault.New(fault.Exists, "%q is already there", target).Fix("Give the whole new path. To replace a file, delete it first.")
	case err != nil && !fault.Is(err, fault.NotFound):
		return "", "", err
	case strings.HasSuffix(to, "/") && !moved.IsDir():
		return "", "", fault.New(fault.BadInput, "%q names a folder, not a file", to).Fix("Give the file's whole new path.")
	}
	return source, target, nil
}

// Apply makes a change, whole or not at all.
func (f *Folder) Apply(change Change) error {
	if change.deletes {
		err := f.root.Remove(change.Path)
		for dir := path.Dir(change.Path); dir != "." && f.root.Remove(dir) == nil; {
			dir = path.Dir(dir)
		}
		return err
	}
	err := errors.Join(f.root.RemoveAll(Staged), f.root.WriteFile(Staged, change.data, change.mode), f.root.MkdirAll(path.Dir(change.Path), 0o755))
	if err == nil {
		err = f.root.Rename(Staged, change.Path)
	}
	return errors.Join(err, f.root.RemoveAll(Staged))
}
