package git

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
)

// verbatim outranks a repository's .gitattributes: files go in and out byte for byte,
// through no driver, and none can be hidden from a diff or an archive.
// [Repo.CheckOut] and [Repo.Add] apply the attributes that convert text.
const verbatim = "* -text -filter -ident !eol !working-tree-encoding !diff !merge -export-ignore -export-subst\n"

// Init makes a repository with no work tree in dir, or opens the one that is there.
// Two callers must not make the same one at once.
func Init(ctx context.Context, dir string) (Repo, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return Repo{}, err
	}
	r, attributes := Repo{Dir: dir}, filepath.Join(dir, "info", "attributes")
	// It is written last, so an Init that was cut short is done again.
	if content, _ := os.ReadFile(attributes); string(content) == verbatim {
		return r, nil
	}
	if err := os.MkdirAll(filepath.Dir(attributes), 0o700); err != nil {
		return Repo{}, err
	}
	if err := r.ClearLocks(); err != nil {
		return Repo{}, err
	}
	if err := r.Run(ctx, "init", "--quiet", "--bare", "--template="); err != nil {
		return Repo{}, err
	}
	return r, os.WriteFile(attributes, []byte(verbatim), 0o600)
}

// Discover finds the user's checkout that holds dir, or fails with [fault.NotFound].
// Its own settings can name filters, so use it to read refs, objects and settings, not its work tree.
func Discover(ctx context.Context, dir string) (Repo, error) {
	out, err := command{options: []string{"-C", dir}, args: []string{"rev-parse", "--absolute-git-dir", "--show-toplevel"}}.output(ctx, nil)
	if ExitCode(err) > 0 {
		return Repo{}, fault.New(fault.NotFound, "%s is not in a git checkout: %w", dir, err)
	}
	gitDir, workTree, _ := strings.Cut(out, "\n")
	return Repo{Dir: filepath.FromSlash(gitDir), WorkTree: filepath.FromSlash(workTree)}, err
}

// ClearLocks removes the lock files that a killed git left behind. The caller must be the repository's only user.
func (r Repo) ClearLocks() error {
	return filepath.WalkDir(r.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || filepath.Ext(path) != ".lock" {
			return err
		}
		return os.Remove(path)
	})
}

// Resolve gives the full id of the commit that ref names, or fails with [fault.NotFound].
func (r Repo) Resolve(ctx context.Context, ref string) (string, error) {
	if err := CheckRef(ref); err != nil {
		return "", err
	}
	commit, err := r.Output(ctx, "rev-parse", "--quiet", "--verify", ref+"^{commit}")
	if ExitCode(err) == 1 {
		return "", fault.New(fault.NotFound, "no commit is called %q", ref).Fix("Name a branch, a tag or a commit id.")
	}
	return commit, err
}

// IsAncestor reports whether the history of descendant, itself included, holds ancestor.
func (r Repo) IsAncestor(ctx context.Context, ancestor, descendant string) (bool, error) {
	err := r.Run(ctx, "merge-base", "--is-ancestor", "--end-of-options", ancestor, descendant)
	if ExitCode(err) == 1 {
		return false, nil
	}
	return err == nil, err
}

// ReadFile gives a file of a commit, by its path from the root. It fails with [fault.NotFound] only if the
// commit is there and the path is not, with [fault.TooLarge] past limit bytes, and with [fault.BadInput]
// for a folder, a link or a submodule.
func (r Repo) ReadFile(ctx context.Context, commit, path string, limit int64) ([]byte, error) {
	if err := CheckRef(commit); err != nil {
		return nil, err
	}
	if !fs.ValidPath(path) || path == "." {
		return nil, fault.New(fault.BadInput, "%q is not a path from the repository's root", path)
	}
	found, err := r.list(ctx, commit, "--", ":(literal)"+path)
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, fault.New(fault.NotFound, "commit %.12s has no %s", commit, path)
	case !found[0].isFile():
		return nil, fault.New(fault.BadInput, "%s is not an ordinary file in commit %.12s", path, commit).Fix("Commit the file itself, not a link or a folder.")
	case found[0].Size > limit:
		return nil, fault.New(fault.TooLarge, "%s is %d bytes, and the limit is %d", path, found[0].Size, limit)
	}
	var content bytes.Buffer
	err = r.Stream(ctx, nil, &content, "cat-file", "blob", found[0].ID)
	return content.Bytes(), err
}
