package selfdev

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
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
	inUse      *semaphore.Weighted
	state      taskState
	tips       tips
	protected  *protected.Set
	folder     *files.Folder // nil while it is packed
	closed     bool
	normaliser *normaliser

	// These can be read without the lock: the state as it was last saved, and how often the work has changed.
	saved    atomic.Pointer[taskState]
	revision atomic.Int64
}

const taskFormat statefile.Format[taskState] = 1

// taskState is all that lasts of a task, besides the git objects that it names.
type taskState struct {
	// Base is the newest commit of the base branch that the work has taken in. Until that merge is committed, Head lacks it.
	Base string `json:"base"`
	// Origin is the commit that the remote already has: what follows it is self-dev's own.
	Origin string `json:"origin"`
	// Pushed says that the remote had the task's branch when last seen.
	Pushed bool   `json:"pushed"`
	Head   string `json:"head"`
	// Restarts counts the branches of the task that were squash-merged.
	Restarts int `json:"restarts,omitempty"`
	// Conflicts are those of its merges. See [clone.unresolved].
	Conflicts []conflict `json:"conflicts,omitempty"`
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
	w.saved.Store(new(w.state))
	w.normaliser = &normaliser{clone: r.git, workTree: w.git(), editIndex: w.path("edit-index")}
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
	return w.putAway(context.Background())
}

// putAway leaves only what the next start needs.
func (w *workspace) putAway(ctx context.Context) error {
	return errors.Join(w.pack(ctx), statefile.Remove(w.logFile()))
}

// current gives the state, with the work as it stands.
func (w *workspace) current(ctx context.Context) (taskState, error) {
	return locked(ctx, w, func() (taskState, error) {
		_, err := w.snapshot(ctx)
		return w.state, err
	})
}

func (w *workspace) errClosed() error {
	return fault.New(fault.Refused, "the task %s has been closed", w.name).Fix("Start it again.")
}

func (w *workspace) path(name string) string { return filepath.Join(w.dir, name) }

func (w *workspace) root() string    { return w.path("workspace") }
func (w *workspace) git() git.Repo   { return w.repo.git.at(w.root(), w.path("index")) }
func (w *workspace) logFile() string { return w.path("output") }
func (w *workspace) branch() branch  { return branch{w.name, w.saved.Load().Restarts} }
func (w *workspace) keptRef() string { return "refs/kept/" + w.name }

func (w *workspace) save() error {
	w.state.Saved = time.Now().UTC()
	w.saved.Store(new(w.state))
	return taskFormat.Save(w.path("state.json"), w.state)
}

// unpack makes the folder, unless it is there.
func (w *workspace) unpack(ctx context.Context) (err error) {
	if w.folder != nil {
		return nil
	}
	if !statefile.Exists(w.root()) {
		if err := errors.Join(scratch.Remove(w.path("moving")), os.MkdirAll(w.path("moving"), 0o700), removeIndex(w.path("index"))); err != nil {
			return err
		}
		if err := w.moveIn(ctx); err != nil {
			return err
		}
	}
	w.folder, err = files.Open(w.root(), w.protected)
	return err
}

// moveIn brings the folder that is being moved up to the state's tree, and puts it in place.
func (w *workspace) moveIn(ctx context.Context) error {
	if err := w.repo.git.at(w.path("moving"), w.path("index")).Run(ctx, "read-tree", "--reset", "-u", w.state.Tree); err != nil {
		return err
	}
	return os.Rename(w.path("moving"), w.root())
}

// replace makes tree the work, straight after a snapshot. The folder is away while its files change, and only those that differ are written.
func (w *workspace) replace(ctx context.Context, tree string) error {
	w.closeFolder()
	if err := w.keep(ctx); err != nil {
		return err
	}
	if err := os.Rename(w.root(), w.path("moving")); err != nil {
		return err
	}
	// From here on it is made, even if the caller stops waiting.
	ctx = context.WithoutCancel(ctx)
	w.state.Tree = tree
	if err := w.keep(ctx); err != nil {
		return err
	}
	return w.moveIn(ctx)
}

func (w *workspace) closeFolder() {
	if w.folder != nil {
		_ = w.folder.Close() // Nothing was written through the handle itself.
		w.folder = nil
	}
}

// pack keeps the folder's content in the clone, and removes it.
func (w *workspace) pack(ctx context.Context) error {
	w.closeFolder()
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
	tree, err = w.normaliser.normalise(ctx, w.state, tree)
	if err != nil {
		return "", err
	}
	w.state.Tree = tree
	return tree, nil
}

// workCommit is the last snapshot as a commit that is on no branch.
func (w *workspace) workCommit(ctx context.Context) (string, error) {
	return w.repo.git.commit(ctx, w.state.Tree, "Work in progress", w.state.Head, w.state.Base)
}

// keep saves the state, and holds the objects that it names against git's housekeeping.
func (w *workspace) keep(ctx context.Context) error {
	kept, err := w.workCommit(ctx)
	if err != nil {
		return err
	}
	if err := w.repo.git.setRef(ctx, w.keptRef(), kept); err != nil {
		return err
	}
	return w.save()
}
