package selfdev

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/scratch"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/selfdev/internal/sandbox"
)

// TestRun is the evidence of one run of the owner's test command.
type TestRun struct {
	Passed   bool   `json:"passed"`
	Command  string `json:"command"`
	ExitCode int    `json:"exit_code"`
	// Stopped names the limit that ended the run, if one did.
	Stopped string `json:"stopped,omitempty"`
	// Output is the head and tail of what it printed, and the failures between them, masked.
	Output  string  `json:"output"`
	Seconds float64 `json:"seconds"`
	// Tree is the id of the git tree that was tested.
	Tree string `json:"tree"`
	// Sandbox is "bubblewrap", "sandbox-exec" or "off".
	Sandbox      string `json:"sandbox"`
	AttemptsLeft int    `json:"attempts_left"`

	// fresh says that the run began with an empty cache, so that no earlier run can have swayed it.
	fresh bool
}

// Summary is the outcome in a few words.
func (r TestRun) Summary() string {
	if r.Passed {
		return fmt.Sprintf("the tests passed in %.1f s", r.Seconds)
	}
	return "the tests failed: " + whyFailed(r.Stopped, r.ExitCode, sandbox.Kind(r.Sandbox))
}

func whyFailed(stopped string, exitCode int, kind sandbox.Kind) string {
	const notFound = 127 // a shell's exit code
	if exitCode == notFound && kind != sandbox.Off {
		return "exit code 127, a program was not found; the sandbox shows one outside the system's folders only if the owner lists its folder in SELF_DEV_SANDBOX_PATHS"
	}
	return cmp.Or(stopped, fmt.Sprintf("exit code %d", exitCode))
}

func (r TestRun) String() string {
	return fmt.Sprintf("$ %s\n%s\n[%s; attempts left: %d]", r.Command, strings.TrimRight(r.Output, "\n"), r.Summary(), r.AttemptsLeft)
}

// runTests leaves the workspace free for other calls while the tests run on their copy.
// Failing tests are a result, not an error.
func (t *Task) runTests(ctx context.Context) (TestRun, error) {
	if err := t.repo.config.needTestCommand(); err != nil {
		return TestRun{}, err
	}
	return tester(ctx, t, func(ctx context.Context) (TestRun, error) {
		state, err := locked(ctx, t, func() (taskState, error) {
			_, err := t.snapshot(ctx)
			return t.state, err
		})
		if err != nil {
			return TestRun{}, err
		}
		if t.lastRun, err = t.test(ctx, state, state.Tree); err != nil {
			return TestRun{}, err
		}
		return locked(context.WithoutCancel(ctx), t, func() (TestRun, error) { return t.endAttempt(t.lastRun) })
	})
}

// evidence gives a test run of the work: the last one, if that passed and will do. The caller is the task's [tester].
func (t *Task) evidence(ctx context.Context, needFresh bool) (_ TestRun, err error) {
	switch last := t.lastRun; {
	case last.Passed && last.Tree == t.state.Tree && (last.fresh || !needFresh):
	case needFresh:
		t.lastRun, err = t.testAfresh(ctx, t.state, t.state.Tree)
	default:
		t.lastRun, err = t.test(ctx, t.state, t.state.Tree)
	}
	return t.lastRun, err
}

func (t *Task) endAttempt(run TestRun) (TestRun, error) {
	t.state.Attempts.Open, run.AttemptsLeft = false, t.attemptsLeft()
	return run, t.save()
}

// folders lie in the one that goes when the task is submitted or closed, and the cache with it.
func (t *Task) folders() sandbox.Folders {
	dir := t.path("run")
	return sandbox.Folders{Run: filepath.Join(dir, "job"), Cache: filepath.Join(dir, "cache"), Dependencies: filepath.Join(t.repo.dir, "dependencies")}
}

// testAfresh is [Task.test] without what earlier runs, of code that is no longer in the diff, left in the cache.
func (t *Task) testAfresh(ctx context.Context, state taskState, tree string) (TestRun, error) {
	if err := scratch.Remove(t.folders().Cache); err != nil {
		return TestRun{}, err
	}
	return t.test(ctx, state, tree)
}

// test runs the owner's command on a copy of tree, which is then thrown away.
func (t *Task) test(ctx context.Context, state taskState, tree string) (_ TestRun, err error) {
	r := t.repo
	box, err := r.sandbox()
	if err != nil {
		return TestRun{}, err
	}
	if err := box.Check(ctx); err != nil {
		return TestRun{}, err
	}
	_ = scratch.Remove(filepath.Join(r.dir, "cache")) // Tasks once shared it. It is never read, and the next run tries again.
	folders := t.folders()
	cached, cacheErr := os.ReadDir(folders.Cache)
	fresh := len(cached) == 0 && (cacheErr == nil || os.IsNotExist(cacheErr))
	defer func() { err = errors.Join(err, scratch.Remove(folders.Run)) }()
	if err := r.checkOutForRun(ctx, state.Head, tree, folders.Work(), t.path("run-index")); err != nil {
		return TestRun{}, err
	}
	if err := r.supply(ctx, box, state.Base, folders); err != nil {
		return TestRun{}, err
	}
	command := secrets.Mask(r.config.TestCommand, r.config.secrets())
	event.Tell(ctx, "test", "running %s", command)
	outcome, err := box.Run(ctx, sandbox.Job{Command: r.config.TestCommand, Folders: folders, Limits: r.config.limits()})
	if err != nil {
		return TestRun{}, err
	}
	return TestRun{
		Passed: outcome.Passed(), Command: command, ExitCode: outcome.ExitCode, Stopped: outcome.Stopped, Output: outcome.Output,
		Seconds: outcome.Duration.Round(time.Millisecond).Seconds(), Tree: tree, Sandbox: string(box.Kind), fresh: fresh,
	}, nil
}
