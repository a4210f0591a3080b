package selfdev

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/fleetpost/fleetpost/descriptors/protected"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/scratch"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/selfdev/gateway"
	"github.com/fleetpost/fleetpost/selfdev/internal/files"
)

const (
	// keptFor is how long a task that nobody starts keeps its unsent work and its count of attempts.
	keptFor = 30 * 24 * time.Hour
	// claimPatience outlasts another process's tidying.
	claimPatience = 3 * time.Second
)

// Assignment says which task an agent is to work on, and what it may do.
type Assignment struct {
	// Name is an issue's number or a short name. A task that was started before is resumed.
	Name string
	// Actor names the agent in the audit log.
	Actor string
	Allow gateway.Permissions
	Hooks gateway.Hooks
	// Renew gives back the attempts that were used. Only a person's request may set it.
	Renew bool
}

// Task is work on one branch. One process has it at a time, and its methods are safe for concurrent use.
type Task struct {
	repo      *Repository
	name, dir string
	release   func()
	gateway   *gateway.Gateway
	allow     gateway.Permissions
	opening   Opening
	// closing ends when the task is being closed, which stops a test run.
	closing context.Context
	abandon context.CancelFunc

	// testing is held for a test run, and working for any use of what follows. Whoever needs both takes testing first.
	testing, working *semaphore.Weighted
	lastRun          TestRun // under testing
	state            taskState
	tips             tips
	protected        *protected.Set
	folder           *files.Folder // nil while there is no workspace
	closed           bool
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

// Opening is how a task stood when it was started.
type Opening struct {
	Task       string `json:"task"`
	Branch     string `json:"branch"`
	BaseBranch string `json:"base_branch"`
	// Resumed says that the task already differs from the base branch.
	Resumed      bool `json:"resumed"`
	AttemptsLeft int  `json:"attempts_left"`
	// Conflicts are files in which unsent work met other people's commits. They hold conflict markers.
	Conflicts []string `json:"conflicts,omitempty"`
}

// Start fetches the repository and makes the task's workspace. The caller must close the task.
// It fails with [fault.Busy] while the task is open elsewhere.
func (r *Repository) Start(ctx context.Context, a Assignment) (task *Task, err error) {
	name, err := TaskName(a.Name)
	if err != nil {
		return nil, err
	}
	g := r.config.gateway(a.Actor, func() string { return name }, a.Allow, a.Hooks)
	err = g.Do("start", nil, func() (string, error) {
		if task, err = r.start(ctx, name, a.Renew); err != nil {
			return "", err
		}
		task.gateway, task.allow = g, a.Allow
		return "working on " + task.Branch(), g.Add(r.config.workTools(func() (*Task, error) { return task, nil })...)
	})
	if err != nil && task != nil {
		return nil, errors.Join(err, task.Close())
	}
	return task, err
}

func (c Config) gateway(actor string, task func() string, allow gateway.Permissions, hooks gateway.Hooks) *gateway.Gateway {
	return gateway.New(gateway.Options{Actor: actor, Task: task, Allow: allow, Secrets: c.secrets(), AuditFile: c.AuditFile(), Hooks: hooks})
}

func (r *Repository) start(ctx context.Context, name string, renew bool) (*Task, error) {
	t, err := r.claim(ctx, name, claimPatience)
	if err != nil {
		return nil, err
	}
	if renew {
		t.state.Attempts = attempts{}
	}
	if err := t.open(ctx); err != nil {
		t.release()
		return nil, err
	}
	r.tidy(ctx)
	return t, nil
}

// claim takes a task's lock and reads its state.
func (r *Repository) claim(ctx context.Context, name string, patience time.Duration) (*Task, error) {
	wait, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	lock := filepath.Join(r.dir, "locks", name)
	release, err := statefile.TryLock(lock)
	if err == nil && release == nil {
		if release, err = statefile.Lock(wait, lock); errors.Is(err, context.DeadlineExceeded) {
			err = fault.New(fault.Busy, "another agent is working on %s", name).Fix("Wait for it to finish, or end its session.")
		}
	}
	if err != nil {
		return nil, err
	}
	t := &Task{
		repo: r, name: name, dir: r.taskDir(name), release: release,
		testing: semaphore.NewWeighted(1), working: semaphore.NewWeighted(1),
	}
	t.closing, t.abandon = context.WithCancel(context.Background())
	if t.state, _, err = taskFormat.Load(t.path("state.json")); err != nil {
		release()
		return nil, err
	}
	return t, nil
}

func (t *Task) open(ctx context.Context) error {
	event.Tell(ctx, "fetch", "fetching %s", t.repo.remote.URL)
	found, err := t.repo.fetch(ctx, t.Branch())
	if err != nil {
		return err
	}
	t.takeRenewal()
	t.state.Attempts.Open = false
	conflicts, err := t.catchUp(ctx, found)
	if err != nil {
		return err
	}
	unchanged, err := t.treeOf(ctx, t.state.Base)
	if err != nil {
		return err
	}
	t.opening = Opening{t.name, t.Branch(), found.baseBranch, t.state.Tree != unchanged, t.attemptsLeft(), conflicts}
	return t.unpack(ctx)
}

// Name is the task's name, as [TaskName] spells it.
func (t *Task) Name() string { return t.name }

// Branch is the only branch that the task can push.
func (t *Task) Branch() string { return branchPrefix + t.name }

// Opening says how the task stood when it was started.
func (t *Task) Opening() Opening { return t.opening }

// Gateway has the tools that work on this task: read_file, list_files, search, write_file,
// edit_file, delete_file, diff and run_tests. More can be added to it.
func (t *Task) Gateway() *gateway.Gateway { return t.gateway }

// Dir is the workspace, for the program's own reading; an agent is never told of it.
// It has no .git, and is removed when the task is submitted or closed.
func (t *Task) Dir() string { return t.path("workspace") }

// Close stops any test run, removes the workspace and lets go of the task. Its work is kept for the next start.
func (t *Task) Close() error {
	t.abandon()
	ctx := context.Background()
	_ = t.testing.Acquire(ctx, 1) // That context never ends.
	defer t.testing.Release(1)
	_ = t.working.Acquire(ctx, 1)
	defer t.working.Release(1)
	if t.closed {
		return nil
	}
	t.closed = true
	defer t.release()
	return t.pack(ctx)
}

// tester runs work as the only one that tests the task, until the task is closed.
func tester[T any](ctx context.Context, t *Task, work func(context.Context) (T, error)) (result T, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(t.closing, func() { cancel(t.errClosed()) })()
	if t.testing.Acquire(ctx, 1) != nil {
		return result, context.Cause(ctx)
	}
	defer t.testing.Release(1)
	return work(ctx)
}

func (t *Task) errClosed() error {
	return fault.New(fault.Refused, "the task %s has been closed", t.name).Fix("Start it again.")
}

// locked runs work as the only user of the task's state and workspace.
func locked[T any](ctx context.Context, t *Task, work func() (T, error)) (result T, err error) {
	if t.working.Acquire(ctx, 1) != nil {
		return result, context.Cause(ctx)
	}
	defer t.working.Release(1)
	if t.closed {
		return result, t.errClosed()
	}
	return work()
}

func (r *Repository) taskDir(name string) string { return filepath.Join(r.dir, "tasks", name) }

func (t *Task) path(name string) string { return filepath.Join(t.dir, name) }

func (t *Task) save() error {
	t.state.Saved = time.Now().UTC()
	return taskFormat.Save(t.path("state.json"), t.state)
}

// tidy removes the workspaces that crashes left, and forgets tasks that were given up long ago.
// What it cannot do now, the next start tries again.
func (r *Repository) tidy(ctx context.Context) {
	entries, _ := os.ReadDir(filepath.Join(r.dir, "tasks"))
	for _, entry := range entries {
		t, err := r.claim(ctx, entry.Name(), 0)
		if err != nil {
			continue
		}
		if t.pack(ctx) == nil && time.Since(t.state.Saved) > keptFor && scratch.Remove(t.dir) == nil {
			_ = r.git.Run(ctx, "update-ref", "-d", t.keptRef())
			_ = r.git.Run(ctx, "update-ref", "-d", "refs/heads/"+t.Branch())
		}
		t.release()
	}
}
