package selfdev

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/scratch"
)

// checkOutForRun makes the throwaway copy in which a command runs: tree, as work on top of the commit head.
func (r *Repository) checkOutForRun(ctx context.Context, head, tree, dir string) error {
	commit, err := r.git.committed(ctx, head, tree)
	if err != nil {
		return err
	}
	if err := errors.Join(scratch.Remove(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	return r.git.CheckOut(ctx, git.Checkout{
		Commit: commit, Dir: dir, Origin: r.remote,
		Fetching: func(what string) { event.Tell(ctx, "fetch", "fetching %s", what) },
	})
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
	return c.commit(ctx, ids[2], "Work in progress", ids[0])
}
