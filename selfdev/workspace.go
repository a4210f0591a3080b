package selfdev

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/fleetpost/fleetpost/descriptors/protected"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/scratch"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/selfdev/internal/files"
)

// workspace is a task's work: its stored state, and the folder in which an agent edits it. One process has it at a time.
//
// The folder is a git tree, unpacked. It appears and disappears by one rename, so a crash leaves it whole or absent.
// Its files are as git stores them: attributes apply to what the agent changes, and to the copies in which commands run.
type workspace struct {
	repo      *Repository
	name, dir string
	release   func()

	// inUse is held for any use of what follows. See [locked].
	inUse     *semaphore.Weighted
	state     taskState
	tips      tips
	protected *protected.Set
	folder    *files.Folder // nil while it is packed
	closed    bool
}

const taskFormat statefile.Format[taskState] = 1

// taskState is all that lasts of a task, besides the git objects that it names.
type taskState struct {
	// Base is the newest commit of the base branch that the task's history holds.
	Base string `json:"base"`
	// Origin is the commit that the remote already has: what follows it is self-dev's own.
	Origin string `json:"origin"`
	// Pushed says that the remote had the task's branch when last seen.
	Pushed bool   `json:"pushed"`
	Head   string `json:"head"`
	// Salvaged is the last commit that was made of unfinished work.
	Salvaged string `json:"salvaged,omitempty"`
	// Tree is the work. While there is a workspace, that may be ahead of it.
	Tree     string    `json:"tree"`
	Attempts attempts  `json:"attempts"`
	Saved    time.Time `json:"saved"`
}

// claim takes a task's lock and reads its state.
func (r *Repository) claim(ctx context.Context, name string, timeout time.Duration) (*workspace, error) {
	wait, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	lock := filepath.Join(r.dir, "locks", name)
	release, err := statefile.TryLock(lock)
	if err == nil && release == nil {
		release, err = statefile.Lock(wait, lock)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fault.New(fault.Busy, "another agent is working on %s", name).Fix("Wait for it to finish, or end its session.")
	}
	if err != nil {
		return nil, err
	}
	w := &workspace{repo: r, name: name, dir: r.taskDir(name), release: release, inUse: semaphore.NewWeighted(1)}
	w.state, _, err = taskFormat.Load(w.path("state.json"))
	if err != nil {
		release()
		return nil, err
	}
	return w, nil
}

func (r *Repository) taskDir(name string) string { return filepath.Join(r.dir, "tasks", name) }

// locked runs work as the only user of the workspace.
func locked[T any](ctx context.Context, w *workspace, work func() (T, error)) (result T, err error) {
	if w.inUse.Acquire(ctx, 1) != nil {
		return result, context.Cause(ctx)
	}
	defer w.inUse.Release(1)
	if w.closed {
		return result, w.errClosed()
	}
	return work()
}

// unpacked is [locked] for work that needs the folder.
func unpacked[T any](ctx context.Context, w *workspace, work func() (T, error)) (T, error) {
	return locked(ctx, w, func() (none T, err error) {
		if err := w.unpack(ctx); err != nil {
			return none, err
		}
		return work()
	})
}

func (w *workspace) close() error {
	_ = w.inUse.Acquire(context.Background(), 1) // That context never ends.
	defer w.inUse.Release(1)
	if w.closed {
		return nil
	}
	w.closed = true
	defer w.release()
	return w.pack(context.Background())
}

func (w *workspace) errClosed() error {
	return fault.New(fault.Refused, "the task %s has been closed", w.name).Fix("Start it again.")
}

func (w *workspace) path(name string) string { return filepath.Join(w.dir, name) }

func (w *workspace) root() string    { return w.path("workspace") }
func (w *workspace) git() git.Repo   { return w.repo.git.at(w.root(), w.path("index")) }
func (w *workspace) branch() string  { return branchPrefix + w.name }
func (w *workspace) keptRef() string { return "refs/kept/" + w.name }

func (w *workspace) save() error {
	w.state.Saved = time.Now().UTC()
	return taskFormat.Save(w.path("state.json"), w.state)
}

// unpack makes the folder, unless it is there.
func (w *workspace) unpack(ctx context.Context) (err error) {
	if w.folder != nil {
		return nil
	}
	if !statefile.Exists(w.root()) {
		moving, index := w.path("moving"), w.path("index")
		if err := errors.Join(scratch.Remove(moving), os.MkdirAll(moving, 0o700), removeIndex(index)); err != nil {
			return err
		}
		if err := w.repo.git.at(moving, index).Run(ctx, "read-tree", "--reset", "-u", w.state.Tree); err != nil {
			return err
		}
		if err := os.Rename(moving, w.root()); err != nil {
			return err
		}
	}
	w.folder, err = files.Open(w.root(), w.protected)
	return err
}

// pack keeps the folder's content in the clone, and removes it.
func (w *workspace) pack(ctx context.Context) error {
	if w.folder != nil {
		_ = w.folder.Close() // Nothing was written through the handle itself.
		w.folder = nil
	}
	if err := errors.Join(scratch.Remove(w.path("moving")), scratch.Remove(w.path("run"))); err != nil {
		return err
	}
	if _, err := os.Stat(w.root()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if _, err := w.snapshot(ctx); err != nil {
		return err
	}
	if err := w.keep(ctx); err != nil {
		return err
	}
	if err := os.Rename(w.root(), w.path("moving")); err != nil {
		return err
	}
	return scratch.Remove(w.path("moving"))
}

// snapshot gives the git tree of the work as it stands.
func (w *workspace) snapshot(ctx context.Context) (string, error) {
	if _, err := os.Stat(w.root()); errors.Is(err, fs.ErrNotExist) {
		return w.state.Tree, nil
	}
	if err := errors.Join(statefile.Remove(w.path("index.lock")), statefile.Remove(filepath.Join(w.root(), files.Staged))); err != nil {
		return "", err
	}
	// Forced, or a file that is tracked in spite of .gitignore would be lost once deleted and written again.
	if err := w.git().Run(ctx, "add", "--all", "--force"); err != nil {
		return "", err
	}
	tree, err := w.git().Output(ctx, "write-tree")
	if err != nil {
		return "", err
	}
	tree, err = w.normalise(ctx, tree)
	if err != nil {
		return "", err
	}
	w.state.Tree = tree
	return tree, nil
}

// keep saves the state, and holds the objects that it names against git's housekeeping.
func (w *workspace) keep(ctx context.Context) error {
	kept, err := w.repo.git.commit(ctx, w.state.Tree, w.state.Head, "Work in progress")
	if err != nil {
		return err
	}
	if err := w.repo.git.setRef(ctx, w.keptRef(), kept); err != nil {
		return err
	}
	return w.save()
}

// normalise gives the workspace's tree with the files that differ from the last commit as `git add` would store them.
func (w *workspace) normalise(ctx context.Context, tree string) (string, error) {
	changes, err := w.repo.git.changes(ctx, w.state.Head, tree)
	if err != nil {
		return "", err
	}
	var entries []git.Entry
	for _, change := range changes {
		id, err := w.normalised(ctx, change)
		if err != nil {
			return "", err
		}
		if id != change.newID {
			entries = append(entries, git.Entry{Mode: change.newMode, ID: id, Path: change.Path})
		}
	}
	if len(entries) == 0 {
		return tree, nil
	}
	return w.repo.git.editTree(ctx, w.path("edit-index"), tree, entries)
}

// normalised gives the blob to store. A file that was committed unconverted stays so, or an edit of one line would change others.
func (w *workspace) normalised(ctx context.Context, change FileChange) (string, error) {
	if !strings.HasPrefix(change.newMode, "100") || change.newID == change.oldID {
		return change.newID, nil
	}
	content, err := os.ReadFile(filepath.Join(w.root(), filepath.FromSlash(change.Path)))
	if err != nil || !bytes.Contains(content, []byte("\r\n")) && !bytes.Contains(content, []byte("$Id:")) {
		return change.newID, err
	}
	if strings.HasPrefix(change.oldMode, "100") {
		var old bytes.Buffer
		if err := w.repo.git.Stream(ctx, nil, &old, "cat-file", "blob", change.oldID); err != nil {
			return "", err
		}
		if id, err := w.git().Add(ctx, change.Path, old.Bytes()); err != nil || id != change.oldID {
			return change.newID, err
		}
	}
	return w.git().Add(ctx, change.Path, content)
}
