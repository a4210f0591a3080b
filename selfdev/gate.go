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

	"golang.org/x/sync/semaphore"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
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

	// fresh says that the run began with an empty cache, so that no earlier run can have affected it.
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

// testGate runs the owner's test command on a task's work, one run at a time.
type testGate struct {
	work *workspace
	// closing ends when the task is being closed, which stops a run.
	closing context.Context
	abandon context.CancelFunc

	// running is held for a run, and guards lastRun. Whoever also needs the workspace's lock takes this one first.
	running *semaphore.Weighted
	lastRun TestRun
}

func newTestGate(work *workspace) *testGate {
	closing, abandon := context.WithCancel(context.Background())
	return &testGate{work: work, closing: closing, abandon: abandon, running: semaphore.NewWeighted(1)}
}

// withGate runs work as the gate's only user, until the task is closed.
func withGate[T any](ctx context.Context, g *testGate, work func(context.Context) (T, error)) (result T, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(g.closing, func() { cancel(g.work.errClosed()) })()
	if g.running.Acquire(ctx, 1) != nil {
		return result, context.Cause(ctx)
	}
	defer g.running.Release(1)
	return work(ctx)
}

// runTests leaves the workspace free for other calls while the tests run on their copy.
// Failing tests are a result, not an error.
func (g *testGate) runTests(ctx context.Context) (TestRun, error) {
	if err := g.work.repo.config.needTestCommand(); err != nil {
		return TestRun{}, err
	}
	return withGate(ctx, g, func(ctx context.Context) (TestRun, error) {
		state, err := locked(ctx, g.work, func() (taskState, error) {
			_, err := g.work.snapshot(ctx)
			return g.work.state, err
		})
		if err != nil {
			return TestRun{}, err
		}
		g.lastRun, err = g.test(ctx, state, state.Tree)
		if err != nil {
			return TestRun{}, err
		}
		return locked(context.WithoutCancel(ctx), g.work, func() (TestRun, error) { return g.work.endAttempt(g.lastRun) })
	})
}

// evidence tests the work, or reuses the last run if it passed on the same tree. The caller is inside [withGate].
func (g *testGate) evidence(ctx context.Context, needFresh bool) (_ TestRun, err error) {
	switch last := g.lastRun; {
	case last.Passed && last.Tree == g.work.state.Tree && (last.fresh || !needFresh):
	case needFresh:
		g.lastRun, err = g.testAfresh(ctx, g.work.state, g.work.state.Tree)
	default:
		g.lastRun, err = g.test(ctx, g.work.state, g.work.state.Tree)
	}
	return g.lastRun, err
}

// folders are removed, cache included, when the task is submitted or closed.
func (g *testGate) folders() sandbox.Folders {
	dir := g.work.path("run")
	return sandbox.Folders{Run: filepath.Join(dir, "job"), Cache: filepath.Join(dir, "cache"), Dependencies: filepath.Join(g.work.repo.dir, "dependencies")}
}

// testAfresh is [testGate.test] without what earlier runs, of code that is no longer in the diff, left in the cache.
func (g *testGate) testAfresh(ctx context.Context, state taskState, tree string) (TestRun, error) {
	if err := scratch.Remove(g.folders().Cache); err != nil {
		return TestRun{}, err
	}
	return g.test(ctx, state, tree)
}

// test runs the owner's command on a copy of tree, which is then thrown away.
func (g *testGate) test(ctx context.Context, state taskState, tree string) (_ TestRun, err error) {
	r := g.work.repo
	box, err := r.sandbox()
	if err != nil {
		return TestRun{}, err
	}
	if err := box.Check(ctx); err != nil {
		return TestRun{}, err
	}
	_ = scratch.Remove(filepath.Join(r.dir, "cache")) // Tasks once shared it. It is never read, and the next run tries again.
	folders := g.folders()
	cached, cacheErr := os.ReadDir(folders.Cache)
	fresh := len(cached) == 0 && (cacheErr == nil || os.IsNotExist(cacheErr))
	defer func() { err = errors.Join(err, scratch.Remove(folders.Run)) }()
	if err := r.checkOutForRun(ctx, state.Head, tree, folders.Work(), g.work.path("run-index")); err != nil {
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

// pass needs the work's own tests to pass. The base commit's may fail, since a change can rightly alter tests.
func (g *testGate) pass(ctx context.Context, d *Delivery) error {
	changes, err := g.work.gateChanges(ctx, d.Files)
	if err != nil {
		return err
	}
	// Whichever run has the base commit's tests starts with an empty cache.
	run, err := g.evidence(ctx, !changes.changesTests)
	if err != nil {
		return err
	}
	run, err = g.work.endAttempt(run)
	if err != nil {
		return err
	}
	d.Tests = &run
	if !run.Passed {
		return fault.New(TestsFailed, "nothing was submitted, because %s\n%s", run.Summary(), run.Output).Fix("Fix the failure, and submit again.")
	}
	d.GateScripts = changes.scripts
	d.BaseTests, err = g.runBaseTests(ctx, changes.trees)
	d.Warnings = d.warnings()
	return err
}
