package selfdev

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/scratch"
)

// checkOutForRun makes the throwaway copy in which a command runs: tree, as work on top of the commit head.
// It lists the copy's paths in the file index, which the command must not be able to reach.
func (r *Repository) checkOutForRun(ctx context.Context, head, tree, dir, index string) error {
	commit, err := r.git.committed(ctx, head, tree)
	if err != nil {
		return err
	}
	if err := errors.Join(scratch.Remove(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	err = r.git.CheckOut(ctx, git.Checkout{
		Commit: commit, Dir: dir, Origin: r.remote,
		Fetching: func(what string) { event.Tell(ctx, "fetch", "fetching %s", what) },
	})
	if err != nil {
		return err
	}
	var paths strings.Builder
	err = walkCopy(dir, func(path string) (enter bool) {
		paths.WriteString(path + "\x00")
		return true
	})
	if err != nil {
		return err
	}
	return os.WriteFile(index, []byte(paths.String()), 0o600)
}

// committed gives head, or a commit of tree on top of it, since tests may insist on a clean `git status`.
func (c clone) committed(ctx context.Context, head, tree string) (string, error) {
	out, err := c.Output(ctx, "rev-parse", head+"^{commit}", head+"^{tree}", tree+"^{tree}")
	if err != nil {
		return "", err
	}
	ids := strings.Fields(out)
	if ids[1] == ids[2] {
		return ids[0], nil
	}
	return c.commit(ctx, ids[2], ids[0], "Work in progress")
}

// untracked lists what a command has added to such a copy. It does not ask the copy's git, whose settings the command could write.
func untracked(dir, index string) (made []string, err error) {
	listing, err := os.ReadFile(index)
	if err != nil {
		return nil, err
	}
	had := slices.Sorted(slices.Values(splitNUL(string(listing))))
	err = walkCopy(dir, func(path string) (enter bool) {
		_, known := slices.BinarySearch(had, path)
		if !known {
			made = append(made, path)
		}
		return known
	})
	return made, err
}

// walkCopy visits the paths under dir, but for git's own.
func walkCopy(dir string, visit func(path string) (enter bool)) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		relative, _ := filepath.Rel(dir, path) // It lies within.
		if enter := entry.Name() != ".git" && visit(filepath.ToSlash(relative)); !enter && entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
}
