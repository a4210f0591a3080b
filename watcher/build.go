package watcher

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
	"github.com/fleetpost/fleetpost/watcher/internal/runtimes"
)

// sourceFailure is a failure that trying the same source again would probably repeat.
type sourceFailure struct {
	error
	service string
	// inBuild may have had an outside cause, such as a package registry that was down.
	inBuild bool
}

func (f sourceFailure) Unwrap() error { return f.error }

// build gives each step its artifact, and the plan its fingerprint.
func (t *turn) build(ctx context.Context, plan *storedPlan) error {
	covered := []any{t.config.Machine, plan.Commit}
	for i := range plan.Steps {
		s := &plan.Steps[i]
		if !s.Shared && !t.reuse(ctx, &s.Release) {
			if err := t.buildRelease(ctx, &s.Release); err != nil {
				return err
			}
		}
		covered = append(covered, s.service(), s.Release.Digest, s.Release.Spec.Settings, s.Release.Secrets, s.Replaces)
	}
	plan.Fingerprint = digest(covered...)
	return nil
}

// reuse takes what an earlier plan built from the same commit and inputs, if it is untouched. A build can record its commit.
func (t *turn) reuse(ctx context.Context, r *record.Release) bool {
	for _, plan := range t.Plans {
		for _, s := range plan.Steps {
			built := s.Release
			if s.Shared || s.service() != r.Spec.Service || built.Commit != r.Commit || buildInputs(built.Tree, built.Spec.Settings) != buildInputs(r.Tree, r.Spec.Settings) {
				continue
			}
			r.Spec.Artifact, r.Digest = built.Spec.Artifact, built.Digest
			if now, err := runtimes.For(t.config.Dir, r.Spec).Digest(ctx); err == nil && now == built.Digest {
				return true
			}
		}
	}
	return false
}

func (t *turn) buildRelease(ctx context.Context, r *record.Release) error {
	service := r.Spec.Service
	r.Spec.Artifact = service + "-" + strings.ToLower(rand.Text()[:10])
	runtime := runtimes.For(t.config.Dir, r.Spec)
	// An engine that is down is not a failure of the source.
	if _, err := runtime.Present(ctx); err != nil {
		return err
	}
	t.Artifacts = append(t.Artifacts, r.Spec)
	if err := t.save(); err != nil {
		return err
	}
	t.tell(ctx, "build", service, "building %s from %.12s", service, r.Commit)
	// Nor is a submodule or an LFS file that cannot be fetched.
	checkout, err := t.checkOut(ctx, r.Commit, service, r.Spec.Settings)
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeoutCause(ctx, t.config.BuildTimeout, fmt.Errorf("it did not end within %s", t.config.BuildTimeout))
	defer cancel()
	output := t.newOutput(ctx, service)
	masked := secrets.NewWriter(output, slices.Concat(t.hidden, runtimes.ProxyPasswords()))
	r.Digest, err = runtime.Build(limited, checkout, masked)
	err = errors.Join(err, masked.Close())
	if err == nil || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	err = output.quote(err)
	return sourceFailure{fault.New(fault.Failed, "the build of %s failed: %w", service, err).Fix("Nothing that runs was changed. Correct it, and plan again."), service, true}
}

// checkOut writes a service's path and inputs into a new folder, which stands for the repository's root. No path gives an empty one.
func (t *turn) checkOut(ctx context.Context, commit, service string, settings runtimes.Settings) (dir string, err error) {
	dir = filepath.Join(t.config.path(scratchDir), rand.Text())
	if settings.Path == "" {
		return dir, os.Mkdir(dir, 0o755)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, fetchTimeout, fault.New(fault.Unreachable, "it did not end within %s", fetchTimeout))
	defer cancel()
	paths, err := t.repo.Paths(ctx, commit, settings.Path, settings.Inputs)
	if err != nil {
		return "", err
	}
	err = t.repo.CheckOut(ctx, git.Checkout{
		Commit: commit, Dir: dir, Folders: paths, Origin: t.config.origin(),
		Fetching: func(what string) { t.tell(ctx, "fetch", service, "fetching %s", what) },
	})
	if err != nil {
		return "", fmt.Errorf("checking out %s: %w", service, err)
	}
	return dir, nil
}
