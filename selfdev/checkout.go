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
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/scratch"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/selfdev/internal/sandbox"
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

const setUpFormat statefile.Format[setUp] = 1

// setUp records the last run of the set-up command that succeeded.
type setUp struct {
	Base    string `json:"base"`
	Command string `json:"command"`
	// Made lists what it added to its checkout, such as node_modules.
	Made []string `json:"made"`
}

// isWhole reports whether what the run left is still there.
func (s setUp) isWhole(folders sandbox.Folders) bool {
	paths := []string{folders.Dependencies, folders.Work()}
	for _, name := range s.Made {
		paths = append(paths, filepath.Join(folders.Work(), name))
	}
	return !slices.ContainsFunc(paths, func(path string) bool {
		_, err := os.Lstat(path)
		return err != nil
	})
}

// supply gives a test's copy the results of the set-up command, which runs once for each base commit.
func (r *Repository) supply(ctx context.Context, box *sandbox.Sandbox, base string, test sandbox.Folders) error {
	if r.config.SetupCommand == "" {
		return nil
	}
	dir := filepath.Join(r.dir, "setup")
	unlock, err := statefile.Lock(ctx, dir+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	// Set-up has the network, so it must not use the cache that tests write.
	folders := sandbox.Folders{Run: filepath.Join(dir, "run"), Cache: filepath.Join(dir, "cache"), Dependencies: test.Dependencies}
	record := filepath.Join(dir, "state.json")
	last, _, err := setUpFormat.Load(record)
	if err != nil && !fault.Is(err, fault.Damaged) { // A damaged record costs one more run.
		return err
	}
	if command := secrets.Mask(r.config.SetupCommand, r.config.secrets()); last.Base != base || last.Command != command || !last.isWhole(folders) {
		if err := errors.Join(statefile.Remove(record), scratch.Remove(folders.Run)); err != nil {
			return err
		}
		event.Tell(ctx, "setup", "running %s", command)
		made, err := r.runSetUp(ctx, box, base, folders, filepath.Join(dir, "index"))
		if err != nil {
			return err
		}
		last = setUp{Base: base, Command: command, Made: made}
		if err := setUpFormat.Save(record, last); err != nil {
			return err
		}
	}
	return sandbox.CopyMissing(folders.Work(), test.Work(), last.Made)
}

func (r *Repository) runSetUp(ctx context.Context, box *sandbox.Sandbox, base string, folders sandbox.Folders, index string) (made []string, err error) {
	if err := r.checkOutForRun(ctx, base, base, folders.Work(), index); err != nil {
		return nil, err
	}
	outcome, err := box.Run(ctx, sandbox.Job{Command: r.config.SetupCommand, Folders: folders, Limits: r.config.limits(), SetUp: true})
	if err != nil {
		return nil, err
	}
	if !outcome.Passed() {
		return nil, fault.New(fault.Failed, "the set-up command failed on the base commit (%s):\n%s", whyFailed(outcome.Stopped, outcome.ExitCode, box.Kind), outcome.Output).
			Fix("No edit can fix this. The machine's owner must correct SELF_DEV_SETUP_COMMAND, which runs with the network and no credentials.")
	}
	return untracked(folders.Work(), index)
}
