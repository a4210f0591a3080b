package selfdev

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

// clone is this machine's copy of the repository, which all of its tasks share.
type clone struct{ git.Repo }

// at gives the clone with a work tree and an index of its own.
func (c clone) at(workTree, index string) git.Repo {
	return git.Repo{Dir: c.Dir, WorkTree: workTree, Env: append(slices.Clone(c.Env), "GIT_INDEX_FILE="+index)}
}

// blob gives a file's content, less a final newline.
func (c clone) blob(ctx context.Context, id string) (string, error) {
	return c.Output(ctx, "cat-file", "blob", id)
}

// store makes a blob of exactly that content.
func (c clone) store(ctx context.Context, content string) (id string, err error) {
	return c.Feed(ctx, content, "hash-object", "-w", "--no-filters", "--stdin")
}

func (c clone) treeOf(ctx context.Context, commit string) (string, error) {
	return c.Output(ctx, "rev-parse", "--verify", commit+"^{tree}")
}

func (c clone) commit(ctx context.Context, tree, message string, parents ...string) (string, error) {
	args := []string{"commit-tree", "--no-gpg-sign"}
	for _, parent := range slices.Compact(parents) {
		args = append(args, "-p", parent)
	}
	return c.Feed(ctx, message+"\n", append(args, tree)...)
}

func (c clone) setRef(ctx context.Context, ref, commit string) error {
	c.clearLock(ref)
	return c.Run(ctx, "update-ref", ref, commit)
}

// clearLock removes what a killed git left beside a ref that only the caller writes.
func (c clone) clearLock(ref string) {
	_ = statefile.Remove(filepath.Join(c.Dir, ref+".lock")) // Git will report one that stays.
}

// byPath lists all of a commit or a tree.
func (c clone) byPath(ctx context.Context, tree string) (map[string]git.Entry, error) {
	entries, err := c.Entries(ctx, tree)
	found := make(map[string]git.Entry, len(entries))
	for _, entry := range entries {
		found[entry.Path] = entry
	}
	return found, err
}

func (c clone) changes(ctx context.Context, from, to string, only ...string) ([]FileChange, error) {
	raw, err := c.Output(ctx, append([]string{"diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", from, to, "--"}, only...)...)
	changes := []FileChange{}
	for parts := splitNUL(raw); err == nil && len(parts) >= 2; parts = parts[2:] {
		change := FileChange{Path: parts[1], Test: testPath.MatchString(parts[1])}
		_, err = fmt.Sscanf(parts[0], ":%s %s %s %s %s", &change.oldMode, &change.newMode, &change.oldID, &change.newID, &change.Status)
		change.Status = cmp.Or(map[string]string{"A": "added", "D": "deleted"}[change.Status], "modified")
		changes = append(changes, change)
	}
	return changes, err
}

// editTree gives tree with the entries put in, or removed where their mode is 0. It works in the file index.
func (c clone) editTree(ctx context.Context, index, tree string, entries []git.Entry) (_ string, err error) {
	if err := removeIndex(index); err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, removeIndex(index)) }()
	var listing strings.Builder
	for _, e := range entries {
		fmt.Fprintf(&listing, "%s %s\t%s\x00", e.Mode, e.ID, e.Path)
	}
	repo := c.at(filepath.Dir(index), index)
	if err := repo.Run(ctx, "read-tree", tree); err != nil {
		return "", err
	}
	if _, err := repo.Feed(ctx, listing.String(), "update-index", "-z", "--index-info"); err != nil {
		return "", err
	}
	return repo.Output(ctx, "write-tree")
}

func removeIndex(index string) error {
	return errors.Join(statefile.Remove(index), statefile.Remove(index+".lock"))
}

// siblings makes commits of two trees that have only the tree before in common, so that a merge joins just what each changed in it.
func (c clone) siblings(ctx context.Context, before, first, second string) (firstCommit, secondCommit string, err error) {
	parent, err := c.commit(ctx, before, "Before")
	if err != nil {
		return "", "", err
	}
	firstCommit, err = c.commit(ctx, first, "The remote", parent)
	if err != nil {
		return "", "", err
	}
	secondCommit, err = c.commit(ctx, second, "Unsent work", parent)
	return firstCommit, secondCommit, err
}

// merge gives the tree of two commits merged. Where they conflict, it has markers with the first one's lines first.
func (c clone) merge(ctx context.Context, first, second string) (tree string, conflicts []string, err error) {
	out, err := c.Output(ctx, "merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", first, second)
	if parts := splitNUL(out); len(parts) > 0 && (err == nil || git.ExitCode(err) == 1) {
		return parts[0], parts[1:], nil
	}
	return "", nil, fmt.Errorf("joining the work to new commits, which needs git 2.38: %w", err)
}

// literally is the pathspec of one path and all that is under it.
func literally(path string) string {
	if path == "." {
		return ":/"
	}
	return ":(literal)" + path
}

func splitNUL(listing string) []string {
	return strings.FieldsFunc(listing, func(r rune) bool { return r == 0 })
}
