package selfdev

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/scratch"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/selfdev/internal/excerpt"
	"github.com/fleetpost/fleetpost/selfdev/internal/sandbox"
)

// Run is how one of the owner's commands ended.
type Run struct {
	Passed   bool   `json:"passed"`
	Command  string `json:"command"`
	ExitCode int    `json:"exit_code"`
	// Stopped names the limit that ended the run, if one did.
	Stopped string `json:"stopped,omitempty"`
	// Failures are the first lines that say what failed, each after its number in the whole output.
	Failures []string `json:"failures,omitempty"`
	// Output is the head and tail of what it printed, and the failures between them, masked.
	Output string `json:"output"`
	// Truncated says that it printed more than Output has.
	Truncated bool    `json:"truncated,omitempty"`
	Seconds   float64 `json:"seconds"`
	// Sandbox is "bubblewrap", "sandbox-exec" or "off".
	Sandbox string `json:"sandbox"`
}

func (r Run) whyFailed() string {
	const notFound = 127 // a shell's exit code
	if r.ExitCode == notFound && r.Sandbox != string(sandbox.Off) {
		return "exit code 127, a program was not found; the sandbox shows one outside the system's folders only if the owner lists its folder in SELF_DEV_SANDBOX_PATHS"
	}
	return cmp.Or(r.Stopped, fmt.Sprintf("exit code %d", r.ExitCode))
}

// outcome completes a sentence about what was run.
func (r Run) outcome() string {
	if r.Passed {
		return fmt.Sprintf("passed in %.1f s", r.Seconds)
	}
	return "failed: " + r.whyFailed()
}

func (r *Run) shorten(limit int) {
	r.Output, r.Truncated = excerpt.Of(r.Output, limit), r.Truncated || len(r.Output) > limit
}

// report leads with the failures, unless the output is too short to hide them.
func (r Run) report() string {
	const shortLines = 30
	var text strings.Builder
	if len(r.Failures) > 0 && strings.Count(r.Output, "\n") > shortLines {
		fmt.Fprintf(&text, "[Failures, by line of the output]\n%s\n", strings.Join(r.Failures, "\n"))
	}
	fmt.Fprintf(&text, "$ %s\n%s", r.Command, strings.TrimRight(r.Output, "\n"))
	if r.Truncated {
		text.WriteString("\n[read_output searches and pages the whole output.]")
	}
	return text.String()
}

// runner runs the owner's commands for one task, one at a time, each on a copy that is then thrown away.
type runner struct {
	work *workspace
	// closing ends when the task is being closed, which stops a run.
	closing context.Context
	abandon context.CancelFunc
	// running is held for a run. Whoever also needs the workspace's lock takes this one first.
	running *semaphore.Weighted
	// logged is the command whose output the log has, or nil.
	logged atomic.Pointer[string]
}

func newRunner(work *workspace) *runner {
	closing, abandon := context.WithCancel(context.Background())
	return &runner{work: work, closing: closing, abandon: abandon, running: semaphore.NewWeighted(1)}
}

// exclusively runs work as the runner's only user, until the task is closed.
func exclusively[T any](ctx context.Context, r *runner, work func(context.Context) (T, error)) (result T, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(r.closing, func() { cancel(r.work.errClosed()) })()
	if r.running.Acquire(ctx, 1) != nil {
		return result, context.Cause(ctx)
	}
	defer r.running.Release(1)
	return work(ctx)
}

// folders are removed, cache included, when the task is submitted or closed.
func (r *runner) folders() sandbox.Folders {
	dir := r.work.path("run")
	return sandbox.Folders{Run: filepath.Join(dir, "job"), Cache: filepath.Join(dir, "cache"), Dependencies: filepath.Join(r.work.repo.dir, "dependencies")}
}

// withCopy gives use a copy of tree that has what the set-up command made, and removes it afterwards.
func (r *runner) withCopy(ctx context.Context, state taskState, tree string, use func(sandbox.Folders) error) (err error) {
	repo, folders := r.work.repo, r.folders()
	_ = scratch.Remove(filepath.Join(repo.dir, "cache")) // Tasks once shared it. It is never read, and the next run tries again.
	defer func() { err = errors.Join(err, scratch.Remove(folders.Run)) }()
	if err := repo.checkOutForRun(ctx, state.Head, tree, folders.Work()); err != nil {
		return err
	}
	if _, err := r.setUp(ctx, state.Base, &folders); err != nil {
		return err
	}
	return use(folders)
}

// run runs a job whose folders are ready, and keeps all that it prints. Its limits are the owner's, unless it has a time of its own.
func (r *runner) run(ctx context.Context, step string, job sandbox.Job) (Run, error) {
	config := r.work.repo.config
	box, err := r.work.repo.sandbox()
	if err != nil {
		return Run{}, err
	}
	if err := box.Check(ctx); err != nil {
		return Run{}, err
	}
	limits := config.limits()
	limits.Time = cmp.Or(job.Time, limits.Time)
	job.Limits, job.Log = limits, r.work.logFile()
	command := secrets.Mask(job.Command, config.secrets())
	event.Tell(ctx, step, "running %s", command)
	r.logged.Store(&command)
	outcome, err := box.Run(ctx, job)
	return Run{
		Passed: outcome.Passed(), Command: command, ExitCode: outcome.ExitCode, Stopped: outcome.Stopped,
		Failures: outcome.Failures, Output: outcome.Output, Truncated: outcome.Truncated,
		Seconds: outcome.Duration.Round(time.Millisecond).Seconds(), Sandbox: string(box.Kind),
	}, err
}
