package selfdev

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/fleetpost/fleetpost/internal/scratch"
	"github.com/fleetpost/fleetpost/selfdev/index"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

const (
	// keptFor is how long a task that nobody starts keeps its unsent work and its count of attempts.
	keptFor = 30 * 24 * time.Hour
	// claimTimeout is longer than another process takes to tidy a task.
	claimTimeout = 3 * time.Second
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
	repo    *Repository
	gateway *gateway.Gateway
	allow   gateway.Permissions
	opening Opening
	work    *workspace
	runner  *runner
	gate    *testGate
}

// Opening is how a task stood when it was started.
type Opening struct {
	Task string `json:"task"`
	Update
	// Resumed says that the task already differs from the base branch.
	Resumed      bool `json:"resumed"`
	AttemptsLeft int  `json:"attempts_left"`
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
		task, err = r.start(ctx, name, a.Renew, g, a.Allow)
		if err != nil {
			return "", err
		}
		summary := "working on " + task.Branch()
		if notes := task.opening.Notes(); notes != "" {
			summary += ". " + notes
		}
		return summary, g.Add(r.config.workTools(func() (*Task, error) { return task, nil }, r.commands)...)
	})
	if err != nil && task != nil {
		return nil, errors.Join(err, task.Close())
	}
	return task, err
}

func (c Config) gateway(actor string, task func() string, allow gateway.Permissions, hooks gateway.Hooks) *gateway.Gateway {
	return gateway.New(gateway.Options{Actor: actor, Task: task, Allow: allow, Secrets: c.secrets(), AuditFile: c.AuditFile(), Hooks: hooks})
}

func (r *Repository) start(ctx context.Context, name string, renew bool, g *gateway.Gateway, allow gateway.Permissions) (*Task, error) {
	w, err := r.claim(ctx, name, claimTimeout)
	if err != nil {
		return nil, err
	}
	if renew {
		w.state.Attempts = attempts{}
	}
	opening, err := w.open(ctx)
	if err != nil {
		w.release()
		return nil, err
	}
	r.tidy(ctx)
	runner := newRunner(w)
	return &Task{repo: r, gateway: g, allow: allow, opening: opening, work: w, runner: runner, gate: &testGate{runner: runner}}, nil
}

// Name is the task's name, as [TaskName] spells it.
func (t *Task) Name() string { return t.work.name }

// Branch is the only branch that the task can push. It changes if the task finds that it was squash-merged.
func (t *Task) Branch() string { return t.work.branch().String() }

// AttemptsLeft is how many more rounds of edits the gate may fail.
func (t *Task) AttemptsLeft() int { return t.work.attemptsLeft() }

// Revision grows whenever the work changes, by any tool.
func (t *Task) Revision() int64 { return t.work.revision.Load() }

// Opening says how the task stood when it was started.
func (t *Task) Opening() Opening { return t.opening }

// Gateway has the tools that read, edit and run the work. More can be added to it.
func (t *Task) Gateway() *gateway.Gateway { return t.gateway }

// Dir is the workspace, for the program's own reading; an agent is never told of it.
// It has no .git, and is removed when the task is submitted or closed.
func (t *Task) Dir() string { return t.work.root() }

// Close stops any test run, removes the workspace and lets go of the task. Its work is kept for the next start.
func (t *Task) Close() error {
	t.runner.abandon()
	_ = t.runner.running.Acquire(context.Background(), 1) // That context never ends.
	defer t.runner.running.Release(1)
	return t.work.close()
}

// tidy removes the workspaces that crashes left, and forgets tasks that were given up long ago.
// What it cannot do now, the next start tries again.
func (r *Repository) tidy(ctx context.Context) {
	entries, _ := os.ReadDir(filepath.Join(r.dir, "tasks"))
	for _, entry := range entries {
		w, err := r.claim(ctx, entry.Name(), 0)
		if err != nil {
			continue
		}
		if w.putAway(ctx) == nil && time.Since(w.state.Saved) > keptFor && scratch.Remove(w.dir) == nil {
			_ = r.git.Run(ctx, "update-ref", "-d", w.keptRef())
			_ = r.git.Run(ctx, "update-ref", "-d", w.branch().ref())
		}
		w.release()
	}
}

// Relevant gives excerpts of the files that text is most likely about, in at most so many tokens.
// It checks no permission: the caller puts it behind the gateway.
func (t *Task) Relevant(ctx context.Context, text string, tokens int) (string, error) {
	changed, err := t.work.changedPaths(ctx)
	if err != nil {
		return "", err
	}
	return unpacked(ctx, t.work, func() (string, error) {
		past := index.History{Repo: t.repo.git.Repo, Commit: t.work.state.Base}
		x, err := index.Open(ctx, index.Options{Dir: t.Dir(), File: filepath.Join(t.repo.dir, "index"), History: past, Secrets: t.repo.config.secrets()})
		if err != nil {
			return "", err
		}
		return x.Brief(index.Query{Text: text, Tokens: tokens, Changed: changed}), nil
	})
}
