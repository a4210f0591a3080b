package watcher

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/descriptors/manifest"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/watcher/internal/source"
)

// Pin gives the full id of the commit that ref names in the checkout that holds dir, so that a request means
// the same whenever it is read. An empty ref is HEAD. A full id needs no checkout. It works on Windows.
func Pin(ctx context.Context, dir, ref string) (string, error) {
	ref = cmp.Or(ref, "HEAD")
	if err := git.CheckRef(ref); err != nil || source.IsCommitID(ref) {
		return ref, err
	}
	repo, err := discover(ctx, dir)
	if err != nil {
		return "", err
	}
	return repo.Resolve(ctx, ref)
}

// IsCommitID reports whether text is a full id.
func IsCommitID(text string) bool { return source.IsCommitID(text) }

var shortID = lazyregexp.New(`^[0-9a-f]{7,64}$`)

// IsShortID reports whether ref may be the start of a commit's id, as `fleet releases` shows it.
func IsShortID(ref string) bool { return shortID.MatchString(ref) }

// ServicesAt gives the manifest of a commit, with only those services if any are named. It has none if the checkout that holds dir cannot tell.
func ServicesAt(ctx context.Context, dir, commit, manifestPath string, only []string) *manifest.Manifest {
	repo, err := git.Discover(ctx, dir)
	if err != nil {
		return &manifest.Manifest{}
	}
	m, err := manifest.AtCommit(ctx, repo, commit, cmp.Or(manifestPath, manifest.FileName))
	if err != nil {
		return &manifest.Manifest{}
	}
	m.Services = slices.DeleteFunc(m.Services, func(s manifest.Service) bool { return len(only) > 0 && !slices.Contains(only, s.Name) })
	return m
}

func discover(ctx context.Context, dir string) (git.Repo, error) {
	repo, err := git.Discover(ctx, dir)
	if fault.Is(err, fault.NotFound) {
		err = fault.From(err).Fix("Run this in a checkout of the repository. Without --bundle, a full commit id needs none, and nor does `fleet plan` for the head of the watched branch.")
	}
	return repo, err
}

// IsUnpushed reports whether the checkout that holds dir has a commit that is neither in what it last saw of the
// target's branch, on any remote, nor in what the target last fetched. It asks no server, and is false if it cannot tell.
func IsUnpushed(ctx context.Context, dir, commit string, target descriptors.Deployment) bool {
	repo, err := git.Discover(ctx, dir)
	if err != nil || !source.IsCommitID(commit) {
		return false
	}
	listing, err := repo.Output(ctx, "for-each-ref", "--format=%(refname)", "refs/remotes")
	if err != nil || listing == "" {
		return false
	}
	pushed := strings.Fields(listing)
	watched := slices.DeleteFunc(slices.Clone(pushed), func(ref string) bool {
		_, branch, _ := strings.Cut(strings.TrimPrefix(ref, "refs/remotes/"), "/")
		return branch != target.Branch
	})
	if len(watched) > 0 { // A clone of one other branch has only that to go by.
		pushed = watched
	}
	if source.IsCommitID(target.Head) {
		pushed = append(pushed, target.Head)
	}
	missing, err := repo.Feed(ctx, commit+"\n^"+strings.Join(pushed, "\n^")+"\n", "rev-list", "--max-count=1", "--ignore-missing", "--stdin")
	return err == nil && missing != ""
}

// MakeBundle writes a git bundle of commit from the checkout that holds dir, and changes nothing there. It leaves out
// the history of have, which is the target's [descriptors.Deployment.Commits]. It gives the number of commits
// in the bundle; with none, the target lacks nothing and nothing is written. It works on Windows.
func MakeBundle(ctx context.Context, dir, commit string, have []string, to io.Writer) (commits int, err error) {
	repo, err := discover(ctx, dir)
	if err != nil {
		return 0, err
	}
	commit, err = repo.Resolve(ctx, commit)
	if err != nil {
		return 0, err
	}
	var wanted, listing strings.Builder
	fmt.Fprintln(&wanted, commit)
	for _, id := range have {
		if source.IsCommitID(id) { // The list comes from another machine.
			fmt.Fprintln(&wanted, "^"+id)
		}
	}
	if err := repo.Stream(ctx, strings.NewReader(wanted.String()), &listing, "rev-list", "--boundary", "--ignore-missing", "--stdin"); err != nil {
		return 0, err
	}
	// `git bundle create` takes only commits that have a ref, so the header of gitformat-bundle(5) is written here.
	header, revisions := "# v2 git bundle\n", commit+"\n"
	for line := range strings.Lines(listing.String()) {
		if prerequisite, is := strings.CutPrefix(line, "-"); is {
			header, revisions = header+line, revisions+"^"+prerequisite
		} else {
			commits++
		}
	}
	if commits == 0 {
		return 0, nil
	}
	if _, err := fmt.Fprintf(to, "%s%s HEAD\n\n", header, commit); err != nil {
		return 0, err
	}
	return commits, repo.Stream(ctx, strings.NewReader(revisions), to, "pack-objects", "--quiet", "--revs", "--thin", "--delta-base-offset", "--stdout")
}
