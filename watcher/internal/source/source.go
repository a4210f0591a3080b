// Package source is the watcher's own copy of the repository.
package source

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const keptRefs = "refs/kept/"

var commitID = lazyregexp.New(`^[0-9a-f]{40}$`)

// IsCommitID reports whether text is the full id of a commit.
func IsCommitID(text string) bool { return commitID.MatchString(text) }

// Repo has one user at a time.
type Repo struct{ git.Repo }

// FetchBranch brings the branch, wherever it has moved to, and the tags. It gives the branch's commit.
func (r Repo) FetchBranch(ctx context.Context, from git.Remote, branch string) (string, error) {
	const tracking = "refs/watched"
	if err := r.FetchWithTags(ctx, from, "+refs/heads/"+branch+":"+tracking); err != nil {
		return "", err
	}
	return r.Resolve(ctx, tracking)
}

// HasFile reports whether a commit has a file, or a link, at path.
func (r Repo) HasFile(ctx context.Context, commit, path string) (bool, error) {
	_, kind, err := r.entry(ctx, commit, path)
	return kind == "blob", err
}

// Kind is what lies at a path.
type Kind int

// The kinds.
const (
	Missing Kind = iota
	File
	Folder
	Link
	Submodule
)

// KindAt says what a commit has at path. It follows no link, and enters no submodule.
func (r Repo) KindAt(ctx context.Context, commit, path string) (Kind, error) {
	listing, err := r.Output(ctx, "ls-tree", commit, "--", ":(literal)"+path)
	switch mode, _, _ := strings.Cut(listing, " "); mode {
	case "":
		return Missing, err
	case "040000":
		return Folder, err
	case "120000":
		return Link, err
	case "160000":
		return Submodule, err
	}
	return File, err
}

func (r Repo) entry(ctx context.Context, commit, path string) (id, kind string, err error) {
	if path == "." {
		path = ""
	}
	out, err := r.Feed(ctx, commit+":"+path+"\n", "cat-file", "--batch-check=%(objectname) %(objecttype)")
	id, kind, _ = strings.Cut(out, " ")
	return id, kind, err
}

// Commit is a line of history.
type Commit struct{ ID, Subject string }

// Log gives the commits that to has and from lacks, newest first. With paths, only those that change one.
func (r Repo) Log(ctx context.Context, from, to string, limit int, paths ...string) (commits []Commit, err error) {
	args := []string{"log", "--format=%H %s", fmt.Sprint("--max-count=", limit), "--ignore-missing", to}
	if from != "" {
		args = append(args, "^"+from)
	}
	args = append(args, "--")
	for _, path := range paths {
		args = append(args, ":(literal)"+path)
	}
	out, err := r.Output(ctx, args...)
	for line := range strings.Lines(out) {
		id, subject, _ := strings.Cut(line, " ")
		commits = append(commits, Commit{id, plaintext.Line(subject)})
	}
	return commits, err
}

// Keep makes those commits, and no others but the branch's, outlast a rewritten history. It gives the ones that are here.
func (r Repo) Keep(ctx context.Context, commits []string) (kept []string, err error) {
	listing, err := r.Output(ctx, "for-each-ref", "--format=%(objectname)", keptRefs)
	if err != nil {
		return nil, err
	}
	have := strings.Fields(listing)
	var changes strings.Builder
	for _, commit := range have {
		if !slices.Contains(commits, commit) {
			fmt.Fprintf(&changes, "delete %s%s\n", keptRefs, commit)
		}
	}
	for _, commit := range commits {
		if !slices.Contains(have, commit) {
			if _, err := r.Resolve(ctx, commit); err != nil {
				continue // A repository that was made again lacks the commits of old releases.
			}
			fmt.Fprintf(&changes, "update %s%s %[2]s\n", keptRefs, commit)
		}
		kept = append(kept, commit)
	}
	if changes.Len() == 0 {
		return kept, nil
	}
	if err := r.Stream(ctx, strings.NewReader(changes.String()), nil, "update-ref", "--stdin"); err != nil {
		return nil, err
	}
	return kept, r.Run(ctx, "gc", "--auto", "--quiet")
}

// signerLine is not matched by a public key's own file, which is easily mistaken for a list of signers.
var signerLine = lazyregexp.New(`(?m)^[ \t]*[^#\s].*[ \t]\S+[ \t]+AAAA`)

// Verify accepts a commit only if it has an SSH signature by a key in the file allowedSigners.
func (r Repo) Verify(ctx context.Context, commit, allowedSigners string) error {
	keys, err := os.ReadFile(allowedSigners)
	signers := plaintext.Decode(keys)
	if err == nil && !signerLine.MatchString(signers) {
		err = fmt.Errorf("no line of %s has a name before its key", allowedSigners)
	}
	if err != nil {
		return fault.New(fault.BadSettings, "cannot read the allowed signers: %w", err).
			Fix("Point WATCHER_ALLOWED_SIGNERS at a file with lines such as `you@example.com ssh-ed25519 AAAA...`.")
	}
	clean := filepath.Join(r.Dir, "allowed_signers")
	if err := os.WriteFile(clean, []byte(signers), 0o600); err != nil {
		return err
	}
	// Other kinds of signature would be judged by whatever is in this user's keyring.
	err = r.Run(ctx, "-c", "gpg.ssh.allowedSignersFile="+clean, "-c", "gpg.openpgp.program=false", "-c", "gpg.x509.program=false",
		"-c", "gpg.minTrustLevel=fully", "verify-commit", commit)
	if git.ExitCode(err) > 0 {
		return fault.New(fault.Refused, "commit %.12s is not signed by an allowed signer", commit).
			Fix("Sign it with an SSH key that is in %s. Checking needs git 2.34 and ssh-keygen.", allowedSigners)
	}
	return err
}

// Unbundle takes in the objects of a bundle, which must hold commit. No ref changes.
func (r Repo) Unbundle(ctx context.Context, bundle, commit string) error {
	bundle, err := filepath.Abs(bundle)
	if err != nil {
		return err
	}
	heads, err := r.Output(ctx, "bundle", "unbundle", bundle)
	switch {
	case git.ExitCode(err) > 0 && strings.Contains(err.Error(), "prerequisite"):
		return fault.New(fault.NotFound, "the bundle builds on commits that this machine lacks").Fix("Run `fleet sync` to learn what it has, and send again.")
	case git.ExitCode(err) > 0:
		return fault.New(fault.Damaged, "the bundle cannot be read: %s", strings.ReplaceAll(err.Error(), bundle, "it")).Fix("Send it again with --bundle.")
	case err != nil:
		return err
	}
	for line := range strings.Lines(heads) {
		head, _, _ := strings.Cut(line, " ")
		if holds, _ := r.IsAncestor(ctx, commit, head); holds { // An unknown commit is an error.
			return nil
		}
	}
	return fault.New(fault.NotFound, "the bundle does not hold commit %.12s", commit).Fix("Send it again with --bundle.")
}

// CheckWhole fails unless every file and ancestor of a commit is here.
func (r Repo) CheckWhole(ctx context.Context, commit string) error {
	err := r.Run(ctx, "rev-list", "--quiet", "--objects", commit, "--not", "--all")
	if git.ExitCode(err) > 0 {
		return fault.New(fault.NotFound, "this machine lacks commit %.12s, or part of its history", commit).
			Fix("Send it with --bundle, from a checkout that is not shallow.")
	}
	return err
}
