package selfdev

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

// bundle writes the branch's commits to a file. Anyone who has the base branch can fetch from it.
func (w *workspace) bundle(ctx context.Context, file string) error {
	ref := w.branch().ref()
	if err := w.repo.git.setRef(ctx, ref, w.state.Head); err != nil {
		return err
	}
	staged, err := statefile.Stage(filepath.Dir(file), func(to io.Writer) error {
		return w.repo.git.Stream(ctx, nil, to, "bundle", "create", "--quiet", "-", ref, "^"+w.state.Base)
	})
	if err != nil {
		return err
	}
	defer os.Remove(staged) //nolint:errcheck // It is gone unless the rename failed.
	return statefile.Rename(staged, file)
}

// FetchBundle makes a task's branch in the checkout that holds dir, or moves it forward, and gives its commit.
// It checks nothing out, and runs nothing of the bundle.
func FetchBundle(ctx context.Context, dir, bundle, branchName string) (commit string, err error) {
	b := parseBranch(branchName)
	b.task, err = TaskName(b.task)
	if err != nil {
		return "", err
	}
	checkout, err := git.Discover(ctx, dir)
	if err != nil {
		return "", fault.From(err).Fix("Run this inside your checkout of the repository.")
	}
	bundle, err = filepath.Abs(bundle)
	if err != nil {
		return "", err
	}
	if err := checkout.Run(ctx, "bundle", "verify", bundle); err != nil {
		return "", fault.New(fault.BadInput, "the bundle does not fit this checkout: %w", err).Fix("Run `git fetch` first, in a checkout of the same repository.")
	}
	ref := b.ref()
	if err := checkout.Fetch(ctx, git.Remote{URL: bundle}, ref+":"+ref); err != nil {
		return "", fault.New(fault.Refused, "%s cannot be moved to the bundle's commit: %w", b, err).
			Fix("If that branch is checked out, switch to another. If it has commits of its own, or the base branch was rewritten, rename it.")
	}
	return checkout.Resolve(ctx, ref)
}
