package selfdev

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors/protected"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/lists"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/internal/userpath"
	"github.com/fleetpost/fleetpost/selfdev/internal/files"
	"github.com/fleetpost/fleetpost/selfdev/internal/scripts"
)

const (
	linkMode      = "120000"
	submoduleMode = "160000"

	// These are the reasons for which a path is protected whose content is not in the workspace.
	inSubmodule = "a submodule"
	inLFS       = "kept in Git LFS"
)

// loadProtected reads the rules from the base branch, where only people's merges arrive.
func (w *workspace) loadProtected(ctx context.Context, base, tree string) (*protected.Set, error) {
	c := w.repo.config
	set, err := protected.Load(ctx, w.repo.git.Repo, base, c.ManifestPath, slices.Concat(scripts.Of(c.TestCommand), scripts.Of(c.SetupCommand))...)
	if err != nil {
		return nil, err
	}
	set.Add(files.Staged, "Fleetpost's own")
	for _, script := range w.repo.commands.Scripts() {
		set.Add(script, "a script that one of the owner's commands runs")
	}
	if path, inCheckout := userpath.Inside(userpath.Resolve(c.Checkout), userpath.Resolve(c.CommandsFile)); inCheckout && c.CommandsFile != "" && c.Checkout != "" {
		set.Add(path, "the owner's list of commands")
	}
	entries, err := w.repo.git.Entries(ctx, tree)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if entry.IsSubmodule() {
			set.Add(entry.Path, inSubmodule)
		}
	}
	conversions, err := w.repo.git.Conversions(ctx, base)
	for _, file := range conversions {
		if file.LFS {
			set.Add(file.Path, inLFS)
		}
	}
	return set, err
}

// checkInWorkspace refuses a path at which an agent would find a pointer or an empty folder, and take that for the content.
func (w *workspace) checkInWorkspace(name string) error {
	path, err := w.folder.Resolve(name)
	if err != nil {
		return err
	}
	if rule, found := w.protected.Covering(path, inSubmodule, inLFS); found {
		return fault.New(fault.NotFound, "%q is not in the workspace: it is %s", path, rule).Fix("The tests get its content, which can be neither read nor changed here.")
	}
	return nil
}

func (w *workspace) isProtected(path string) bool {
	_, is := w.protected.Match(path)
	return is
}

func (w *workspace) protectedAmong(changes []FileChange) []string {
	return slices.DeleteFunc(pathsOf(changes), func(path string) bool { return !w.isProtected(path) })
}

// checkChangeable is for paths as git will have them, so another spelling of one is refused too.
func (w *workspace) checkChangeable(paths []string) error {
	for _, path := range paths {
		if err := w.protected.Check(path); err != nil {
			return err
		}
		if strings.Contains(path, `\`) {
			return fault.New(fault.Refused, "the path %q holds a backslash, which Windows takes for a folder's end", path)
		}
	}
	return nil
}

func errLink(path string) error {
	return fault.New(fault.Refused, "%q is a submodule or a new symbolic link", path).Fix("Only a person can make that change.")
}

// checkNew refuses new files that the repository's people would never have committed.
func (w *workspace) checkNew(ctx context.Context, paths ...string) error {
	if err := w.checkNotInLFS(ctx, paths...); err != nil {
		return err
	}
	ignored, err := w.ignored(ctx, paths)
	for _, path := range paths {
		isTracked := func(commit string) bool { return w.repo.git.Run(ctx, "cat-file", "-e", commit+":"+path) == nil }
		if ignored[path] && !isTracked(w.state.Origin) && !isTracked(w.state.Base) {
			return fault.New(fault.Refused, "%q is ignored by .gitignore, so it does not belong in a commit", path).Fix("Choose another path.")
		}
	}
	return err
}

// ignored says which paths the workspace's .gitignore files cover. A folder's path ends in a slash.
func (w *workspace) ignored(ctx context.Context, paths []string) (map[string]bool, error) {
	found := make(map[string]bool)
	if len(paths) == 0 {
		return found, nil
	}
	// The ./ keeps a name that starts with a colon from being read as a pathspec's magic.
	listing, err := w.git().Feed(ctx, "./"+strings.Join(paths, "\x00./")+"\x00", "check-ignore", "--no-index", "--stdin", "-z")
	if git.ExitCode(err) == 1 {
		return found, nil
	}
	for _, path := range splitNUL(listing) {
		found[strings.TrimPrefix(path, "./")] = true
	}
	return found, err
}

// checkNotInLFS refuses files of which a commit would hold only a pointer, which neither a reviewer nor the scan can read.
func (w *workspace) checkNotInLFS(ctx context.Context, paths ...string) error {
	found, err := w.repo.git.InLFS(ctx, w.state.Tree, paths...)
	if err != nil || len(found) == 0 {
		return err
	}
	return fault.New(fault.Refused, "%q belongs in Git LFS, to which self-dev does not write", found[0]).Fix("Choose another path, or say what a person should add.")
}

// inspect checks all that the last snapshot would add to the remote, however it came into the tree. Diff is how that differs from the base commit.
func (w *workspace) inspect(ctx context.Context, diff []FileChange) error {
	if err := w.protected.CheckManifest(); err != nil {
		return err
	}
	changes, err := w.ownChanges(ctx)
	if err != nil {
		return err
	}
	had, differs := amongOldBlobs(changes), lists.Among(pathsOf(diff))
	var written []string
	for _, change := range changes {
		if err := w.protected.Check(change.Path); err != nil {
			return fault.From(err).Fix("Undo the change with revert_file, and say what a person should change in it.")
		}
		if !differs(change.Path) {
			continue // It was reverted.
		}
		if change.oldMode == submoduleMode || change.newMode == submoduleMode || change.newMode == linkMode {
			return errLink(change.Path)
		}
		if change.Status == "deleted" {
			continue
		}
		written = append(written, change.Path)
		added := ""
		if !had(change.newID) { // A file that was only moved adds no line.
			added, err = w.repo.git.addedLines(ctx, change)
			if err != nil {
				return err
			}
		}
		if err := w.repo.config.checkNoSecret(fmt.Sprintf("%q", change.Path), change.Path+"\n"+added); err != nil {
			return err
		}
		if setAside.MatchString(change.Path) && change.Status == "added" {
			return fault.New(fault.Refused, "%q is a file that a merge set aside", change.Path).Fix("Move it to a name that is free, or delete it.")
		}
		if conflictMarker.MatchString(added) {
			return fault.New(fault.Refused, "%q still holds conflict markers", change.Path).Fix("Edit the lines from <<<<<<< to >>>>>>> into one version.")
		}
	}
	return w.checkNotInLFS(ctx, written...)
}

func (c Config) checkNoSecret(where, text string) error {
	if what, found := secrets.Find(text, c.secrets()); found {
		return fault.New(fault.HoldsSecret, "%s holds %s", where, what).Fix("Take it out. A test can put a made-up value together from parts.")
	}
	return nil
}

// addedLines compares the files themselves, because a patch would skip UTF-16 and binary ones.
func (c clone) addedLines(ctx context.Context, change FileChange) (string, error) {
	had := make(map[string]bool)
	if change.Status != "added" {
		old, err := c.blob(ctx, change.oldID)
		if err != nil {
			return "", err
		}
		for line := range strings.SplitSeq(plaintext.Decode([]byte(old)), "\n") {
			had[line] = true
		}
	}
	content, err := c.blob(ctx, change.newID)
	var added strings.Builder
	for line := range strings.SplitSeq(plaintext.Decode([]byte(content)), "\n") {
		if !had[line] {
			added.WriteString(line + "\n")
		}
	}
	return added.String(), err
}
