package selfdev

import (
	"context"
	"fmt"
	"os"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/scratch"
	"github.com/fleetpost/fleetpost/selfdev/internal/sandbox"
)

// TestRun is the evidence of one run of the owner's test command.
type TestRun struct {
	Run
	// Tree is the id of the git tree that was tested.
	Tree         string `json:"tree"`
	AttemptsLeft int    `json:"attempts_left"`

	// fresh says that the run began with an empty cache, so that no earlier run can have affected it.
	fresh bool
	// base is the commit whose dependencies it had.
	base string
}

// Summary is the outcome in a few words.
func (r TestRun) Summary() string { return "the tests " + r.outcome() }

func (r TestRun) String() string {
	return fmt.Sprintf("[%s; attempts left: %d]\n%s", r.Summary(), r.AttemptsLeft, r.report())
}

// testGate runs the owner's test command on a task's work. Only its runs are evidence for a submission.
type testGate struct {
	*runner
	// lastRun is guarded by [exclusively].
	lastRun TestRun
}

// runTests leaves the workspace free for other calls while the tests run on their copy.
// Failing tests are a result, not an error.
func (g *testGate) runTests(ctx context.Context) (TestRun, error) {
	if err := g.work.repo.config.needTestCommand(); err != nil {
		return TestRun{}, err
	}
	return exclusively(ctx, g.runner, func(ctx context.Context) (TestRun, error) {
		state, err := g.work.current(ctx)
		if err != nil {
			return TestRun{}, err
		}
		g.lastRun, err = g.test(ctx, state, state.Tree)
		if err != nil {
			return TestRun{}, err
		}
		return locked(context.WithoutCancel(ctx), g.work, func() (TestRun, error) { return g.work.endRound(g.lastRun) })
	})
}

// evidence tests the work, or reuses the last run if it passed on the same tree. The caller is inside [exclusively].
func (g *testGate) evidence(ctx context.Context, needFresh bool) (_ TestRun, err error) {
	switch last := g.lastRun; {
	case last.Passed && last.Tree == g.work.state.Tree && last.base == g.work.state.Base && (last.fresh || !needFresh):
	case needFresh:
		g.lastRun, err = g.testAfresh(ctx, g.work.state, g.work.state.Tree)
	default:
		g.lastRun, err = g.test(ctx, g.work.state, g.work.state.Tree)
	}
	return g.lastRun, err
}

// testAfresh is [testGate.test] without what earlier runs, of code that is no longer in the diff, left in the cache.
func (g *testGate) testAfresh(ctx context.Context, state taskState, tree string) (TestRun, error) {
	if err := scratch.Remove(g.folders().Cache); err != nil {
		return TestRun{}, err
	}
	return g.test(ctx, state, tree)
}

// test runs the owner's command on a copy of tree.
func (g *testGate) test(ctx context.Context, state taskState, tree string) (TestRun, error) {
	cached, err := os.ReadDir(g.folders().Cache)
	result := TestRun{Tree: tree, base: state.Base, fresh: len(cached) == 0 && (err == nil || os.IsNotExist(err))}
	err = g.withCopy(ctx, state, tree, func(folders sandbox.Folders) (err error) {
		result.Run, err = g.run(ctx, "test", sandbox.Job{Command: g.work.repo.config.TestCommand, Folders: folders})
		return err
	})
	if err != nil {
		return TestRun{}, err
	}
	return result, nil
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
	run, err = g.work.endRound(run)
	if err != nil {
		return err
	}
	d.Tests = &run
	if !run.Passed {
		failure := fault.New(TestsFailed, "nothing was submitted, because %s; attempts left: %d\n%s", run.Summary(), run.AttemptsLeft, run.report())
		if run.AttemptsLeft == 0 {
			return failure.Fix("Report what you found. A person gives more attempts with `fleet selfdev renew %s`.", g.work.name)
		}
		return failure.Fix("Fix the failure, and submit again.")
	}
	d.GateScripts = changes.scripts
	d.BaseTests, err = g.runBaseTests(ctx, changes.trees)
	d.Warnings = d.warnings()
	return err
}
