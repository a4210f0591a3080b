package watcher

import (
	"context"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/watcher/internal/source"
)

const (
	fetchTimeout = 30 * time.Minute
	// optionalFetchTimeout is for a fetch that an operation can do without.
	optionalFetchTimeout = 15 * time.Second
)

// Source says which commit a request is about.
type Source struct {
	// Ref is a commit, a tag or the watched branch. Empty means the branch's head.
	Ref string
	// OffBranch allows a commit that is not on the watched branch, and so lets the requester run any code here.
	OffBranch bool
	// Bundle is a file from [MakeBundle]. It needs OffBranch, and a full commit id as Ref.
	Bundle string
}

func (s Source) check() error {
	switch {
	case s.Bundle != "" && !s.OffBranch:
		return fault.New(fault.Refused, "this request may not bring commits of its own").Fix("A bundle needs the deploy grant.")
	case s.Bundle != "" && !source.IsCommitID(s.Ref):
		return fault.New(fault.BadInput, "a bundle must come with the full id of its commit, not %.80q", s.Ref)
	case s.Ref != "":
		return git.CheckRef(s.Ref)
	}
	return nil
}

// resolve gives the commit of a request, if the request may use it.
func (t *turn) resolve(ctx context.Context, s Source) (string, error) {
	if s.OffBranch && source.IsCommitID(s.Ref) {
		return s.Ref, t.receive(ctx, s)
	}
	// A commit that is known to be on the branch can be deployed while the server is down.
	if err := t.fetch(ctx, fetchTimeout); err != nil && (!source.IsCommitID(s.Ref) || t.checkOnBranch(ctx, s.Ref) != nil) {
		return "", err
	}
	if t.Head == "" {
		return "", fault.New(fault.NotFound, "%s takes only bundles, and has deployed none yet", t.config.Machine).Fix("Send the commit with --bundle.")
	}
	commit, err := t.commitNamed(ctx, s.Ref)
	if fault.Is(err, fault.NotFound) {
		return "", t.config.notOnBranch(s.Ref)
	}
	if err != nil || s.OffBranch {
		return commit, err
	}
	return commit, t.checkOnBranch(ctx, commit)
}

// commitNamed looks a ref up in what was last fetched.
func (t *turn) commitNamed(ctx context.Context, ref string) (string, error) {
	name, _, _ := strings.Cut(strings.ReplaceAll(ref, "^", "~"), "~")
	if branch := t.config.Branch; name == "" || name == "HEAD" || name == branch || name == "origin/"+branch || name == "refs/heads/"+branch {
		ref = t.Head + ref[len(name):]
	}
	return t.repo.Resolve(ctx, ref)
}

func (t *turn) receive(ctx context.Context, s Source) error {
	// The bundle may build on newer commits, and what the branch holds now must not undo this deploy later.
	_ = t.fetch(ctx, optionalFetchTimeout)
	if s.Bundle != "" {
		t.tell(ctx, "fetch", "", "reading the bundle")
		if err := t.repo.Unbundle(ctx, s.Bundle, s.Ref); err != nil {
			return err
		}
	}
	return t.repo.CheckWhole(ctx, s.Ref)
}

func (t *turn) checkOnBranch(ctx context.Context, commit string) error {
	on, err := t.repo.IsAncestor(ctx, commit, t.Head)
	if on || err != nil && git.ExitCode(err) < 0 {
		return err
	}
	return t.config.notOnBranch(commit)
}

func (c Config) notOnBranch(ref string) error {
	if !c.hasBranch() {
		return fault.New(fault.Refused, "%s takes only bundles, and has not deployed %s", c.Machine, ref).Fix("Send the commit with --bundle.")
	}
	return fault.New(fault.Refused, "%s is not on %s, the branch that %s watches", ref, c.Branch, c.Machine).
		Fix("Check the name. If it is right, merge and push it, or send it with --bundle, which needs the deploy grant.")
}

// fetch learns where the branch is. A failure is kept for status.
func (t *turn) fetch(ctx context.Context, timeout time.Duration) error {
	if !t.config.hasBranch() {
		t.Branch, t.FetchError, t.Rewritten = "", nil, ""
		return nil
	}
	if t.Branch != t.config.Branch {
		t.Branch, t.Head = t.config.Branch, ""
	}
	t.tell(ctx, "fetch", "", "fetching %s", t.Branch)
	limited, cancel := context.WithTimeoutCause(ctx, timeout, fault.New(fault.Unreachable, "git fetch did not end within %s", timeout))
	defer cancel()
	head, err := t.repo.FetchBranch(limited, t.config.origin(), t.Branch)
	if fault.Is(err, fault.NotFound) {
		err = fault.New(fault.NotFound, "the repository has no branch %s", t.Branch).Fix("Push it, or name another with WATCHER_BRANCH.")
	}
	if err != nil {
		// Git's messages include timings, and status must not change with each failure.
		if failure := fault.From(err); ctx.Err() == nil && (t.FetchError == nil || t.FetchError.Code != failure.Code) {
			t.FetchError = &fault.Error{Code: failure.Code, Message: t.brief(failure.Message)}
		}
		return err
	}
	t.FetchError = nil
	if head == t.Head {
		return nil
	}
	t.Rewritten = ""
	if t.Head != "" {
		if forward, _ := t.repo.IsAncestor(ctx, t.Head, head); !forward { // A commit that is gone is no ancestor.
			t.Rewritten = t.Head
			t.tell(ctx, "fetch", "", "%s was rewritten, and no longer holds %.12s", t.Branch, t.Head)
		}
	}
	t.Head, t.Blocked = head, ""
	return t.survey(ctx)
}

func (t *turn) checkSigner(ctx context.Context, commit string) error {
	if t.config.AllowedSigners == "" {
		return nil
	}
	return t.repo.Verify(ctx, commit, t.config.AllowedSigners)
}
