package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
)

// Checkout asks for a commit's files as `git clone --recurse-submodules` with Git LFS would give them.
type Checkout struct {
	Commit string // a full id
	// Dir is absolute, and empty or not there.
	Dir string
	// Folders are those to write, from the root, and may be files too. With none, or with ".", everything is.
	Folders []string
	// Origin is where the repository came from. With no URL, nothing is fetched.
	Origin Remote
	// Fetching, if set, is told of each thing that needs the network.
	Fetching func(what string)
}

// CheckOut writes the files, and a .git for them that has no remote and shares no file with r.
// Submodules and LFS content are kept in r once fetched. If any cannot be had, it fails and names it.
func (r Repo) CheckOut(ctx context.Context, c Checkout) error {
	if slices.Contains(c.Folders, ".") {
		c.Folders = nil
	}
	if c.Fetching == nil {
		c.Fetching = func(string) {}
	}
	return checkout{Checkout: c, store: Repo{Dir: r.Dir}, origin: originOf(c.Origin)}.write(ctx)
}

// checkout is one repository's part of a [Checkout]: the top one's, or a submodule's.
type checkout struct {
	Checkout
	store  Repo
	origin origin
	// prefix leads from the top repository to this one. It is empty or ends in a slash.
	prefix string
}

func (c checkout) throwaway() Repo { return Repo{Dir: filepath.Join(c.Dir, ".git"), WorkTree: c.Dir} }

func (c checkout) write(ctx context.Context) error {
	conversions, err := c.store.Conversions(ctx, c.Commit)
	if err != nil {
		return err
	}
	if err := c.initThrowaway(ctx); err != nil {
		return err
	}
	if err := c.store.copyHistory(ctx, c.Commit, c.throwaway()); err != nil {
		return err
	}
	if err := c.writeFiles(ctx); err != nil {
		return err
	}
	var inLFS []Conversion
	for _, conversion := range conversions {
		switch {
		case !c.wants(conversion.Path):
		case conversion.Submodule:
			if err := c.writeSubmodule(ctx, conversion); err != nil {
				return err
			}
		case conversion.LFS:
			inLFS = append(inLFS, conversion)
		}
	}
	return c.writeLFS(ctx, inLFS)
}

func (c checkout) wants(path string) bool {
	return len(c.Folders) == 0 || slices.ContainsFunc(c.Folders, func(folder string) bool { return strings.HasPrefix(path+"/", folder+"/") })
}

// initThrowaway makes a repository whose settings define no filter, so attributes can apply in full.
func (c checkout) initThrowaway(ctx context.Context) error {
	if err := os.MkdirAll(c.Dir, 0o755); err != nil {
		return err
	}
	repo := c.throwaway()
	create := repo.local([]string{"init", "--quiet", "--template="})
	create.options = nil // With --work-tree, git may record a path that is wrong once the folder has moved.
	if err := create.run(ctx, nil, nil); err != nil {
		return err
	}
	// Installers of hooks expect the folder.
	return errors.Join(os.Mkdir(filepath.Join(repo.Dir, "hooks"), 0o755), os.Mkdir(filepath.Join(repo.Dir, "info"), 0o755))
}

var escapeGlob = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?")

// writeFiles uses a sparse checkout, in which the folders' parents still give their attributes and nothing counts as deleted.
func (c checkout) writeFiles(ctx context.Context) error {
	repo := c.throwaway()
	if len(c.Folders) > 0 {
		var patterns strings.Builder
		for _, folder := range c.Folders {
			fmt.Fprintf(&patterns, "/%s\n", escapeGlob.Replace(folder))
		}
		if err := os.WriteFile(filepath.Join(repo.Dir, "info", "sparse-checkout"), []byte(patterns.String()), 0o644); err != nil {
			return err
		}
		if err := repo.Run(ctx, "config", "core.sparseCheckout", "true"); err != nil {
			return err
		}
	}
	return repo.Run(ctx, "read-tree", "--reset", "-u", c.Commit)
}

// locate gives the place of a path that git has written. It refuses one that a link leads elsewhere,
// which a commit can arrange where the file system takes two of its names for one.
func (c checkout) locate(path string) (string, error) {
	at := c.Dir
	for name := range strings.SplitSeq(path, "/") {
		at = filepath.Join(at, name)
		info, err := os.Lstat(at)
		if err != nil {
			return "", err
		}
		if !info.IsDir() && !info.Mode().IsRegular() {
			return "", fault.New(fault.Refused, "%q lies behind a symbolic link", c.prefix+path).Fix("Rename one of the paths that differ only in case.")
		}
	}
	return at, nil
}

// maxFullHistoryKiB is the size of a repository above which a checkout leaves out the files of older commits.
const maxFullHistoryKiB = 100 << 10

// copyHistory gives another repository the commit as its HEAD, the tags, and what they lead to.
// Links to our files would let it change them, and copies of whole packs would hold others' unsent work.
func (r Repo) copyHistory(ctx context.Context, commit string, to Repo) error {
	size, err := r.sizeKiB(ctx)
	if err != nil {
		return err
	}
	return r.copyCommits(ctx, commit, to, size <= maxFullHistoryKiB)
}

func (r Repo) copyCommits(ctx context.Context, commit string, to Repo, withOldFiles bool) error {
	tags, err := r.Output(ctx, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
	if err != nil {
		return err
	}
	var tips, refs strings.Builder
	fmt.Fprintln(&tips, commit)
	fmt.Fprintf(&refs, "option no-deref\nupdate HEAD %s\n", commit)
	for line := range strings.Lines(tags) {
		id, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		fmt.Fprintln(&tips, id)
		fmt.Fprintf(&refs, "create %s %s\n", name, id)
	}
	var objects bytes.Buffer
	list := []string{"rev-list", "--objects", "--no-object-names", "--stdin"}
	if !withOldFiles {
		// A shallow history would be smaller, but would give wrong answers to `describe` and `rev-list --count`.
		if err := r.Stream(ctx, strings.NewReader(commit+"\n"+commit+"^@\n"), &objects, append(list, "--no-walk")...); err != nil {
			return err
		}
		list = append(list, "--filter=tree:0")
	}
	if err := r.Stream(ctx, strings.NewReader(tips.String()), &objects, list...); err != nil {
		return err
	}
	if err := to.packFrom(ctx, r, &objects); err != nil {
		return err
	}
	return to.Stream(ctx, strings.NewReader(refs.String()), nil, "-c", "core.logAllRefUpdates=false", "update-ref", "--stdin")
}

// packFrom copies the listed objects of source as they are stored, and seeks no new deltas.
func (r Repo) packFrom(ctx context.Context, source Repo, objects *bytes.Buffer) error {
	alternates := filepath.Join(r.Dir, "objects", "info", "alternates")
	if err := os.WriteFile(alternates, []byte(filepath.ToSlash(source.objects())+"\n"), 0o600); err != nil {
		return err
	}
	pack := filepath.Join(r.objects(), "pack", "pack")
	if err := r.Stream(ctx, objects, nil, "-c", "core.fsync=none", "pack-objects", "--quiet", "--window=0", "--delta-base-offset", pack); err != nil {
		return err
	}
	return os.Remove(alternates)
}

func (r Repo) objects() string { return filepath.Join(r.Dir, "objects") }

func (r Repo) sizeKiB(ctx context.Context) (total int, err error) {
	counts, err := r.Output(ctx, "count-objects", "-v")
	for line := range strings.SplitSeq(counts, "\n") {
		if name, value, _ := strings.Cut(line, ": "); name == "size" || name == "size-pack" {
			size, _ := strconv.Atoi(value) // Git prints a number.
			total += size
		}
	}
	return total, err
}
