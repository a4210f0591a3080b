package selfdev

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

// The codes with which a submission is rejected, besides [fault.Refused] and [fault.HoldsSecret].
const (
	NoChange    fault.Code = "no_change"
	TestsFailed fault.Code = "tests_failed"
)

const (
	maxTitleBytes = 250
	maxBodyBytes  = 32 << 10
)

// submitTimeout leaves room for the two runs that the base commit's tests can take.
func (c Config) submitTimeout() time.Duration {
	return networkTimeout + c.gateTimeout() + 2*(c.testTimeout()+fileTimeout)
}

// Submission describes finished work.
type Submission struct {
	// Title, of up to 250 bytes, and Body, of up to 32 KiB, are those of the commit and the pull request.
	Title, Body string
	// Bundle is a file to write the branch to as a git bundle, or empty for none.
	Bundle string
}

// Delivery is what became of a submission.
type Delivery struct {
	// Warnings are what a reviewer must know first: that the base commit's tests fail, or that a script of the gate or a protected path changed.
	Warnings []string `json:"warnings,omitempty"`

	Branch     string `json:"branch"`
	BaseBranch string `json:"base_branch"`
	// Commit is the branch's tip, and Base the commit of the base branch that it builds on.
	Commit string       `json:"commit"`
	Base   string       `json:"base"`
	Files  []FileChange `json:"files"`
	// Tests is nil for work that was salvaged.
	Tests *TestRun `json:"tests,omitempty"`
	// BaseTests is nil unless the change touches tests, or what runs them.
	BaseTests *BaseTests `json:"base_tests,omitempty"`
	// GateScripts are the changed files that the test command runs, or that set up its runner.
	GateScripts []string `json:"gate_scripts,omitempty"`
	Pushed      bool     `json:"pushed"`
	// Bundled says that [Submission.Bundle] was written.
	Bundled     bool         `json:"bundled,omitempty"`
	PullRequest *PullRequest `json:"pull_request,omitempty"`
	// Message begins with the warnings, and says where the work is now.
	Message string `json:"message"`

	// protected are those of Files that commits on the remote's branch have changed, and self-dev could not.
	protected []string
}

// PullRequest is where a person reviews a branch.
type PullRequest struct {
	Number int    `json:"number"`
	URL    string `json:"url"`
	// Updated says that it was already open.
	Updated bool `json:"updated"`
}

// Summary is the message.
func (d Delivery) Summary() string { return d.Message }

// Submit checks the diff, scans it for secrets, passes the test gate and commits. It then delivers as far as the task's
// permissions go: a bundle if one is asked for, a push with git:push, and a pull request with github:write too.
// After an error the delivery says how far it came, and Submit can be called again.
func (t *Task) Submit(ctx context.Context, s Submission) (delivery Delivery, err error) {
	needs := []gateway.Permission{gateway.Exec}
	if s.Bundle == "" {
		needs = append(needs, gateway.Push)
	}
	err = t.gateway.Do("submit", needs, func() (string, error) {
		delivery, err = t.submit(ctx, s)
		return delivery.Message, err
	})
	return delivery, err
}

func (t *Task) submit(ctx context.Context, s Submission) (Delivery, error) {
	if err := t.repo.config.needTestCommand(); err != nil {
		return Delivery{}, err
	}
	return exclusively(ctx, t.runner, func(ctx context.Context) (Delivery, error) {
		return locked(ctx, t.work, func() (Delivery, error) { return t.deliver(ctx, s) })
	})
}

func (t *Task) deliver(ctx context.Context, s Submission) (d Delivery, err error) {
	var update Update
	if t.allow.Has(gateway.Push) {
		update, err = t.work.refresh(ctx)
		// A bundle needs no remote, and the push will report the same failure.
		if err != nil && (s.Bundle == "" || !fault.Is(err, fault.Unreachable)) {
			return d, err
		}
	}
	if meanwhile := update.Notes(); meanwhile != "" {
		defer func() {
			d.Message = strings.TrimSpace(d.Message + "\n" + meanwhile)
			if err != nil {
				err = fmt.Errorf("%w\n%s", err, meanwhile)
			}
		}()
	}
	if _, err := t.work.snapshot(ctx); err != nil {
		return d, err
	}
	if err := t.work.checkResolved(ctx); err != nil {
		return d, err
	}
	d, err = t.checked(ctx, &s)
	if err != nil {
		return d, err
	}
	if err := t.gate.pass(ctx, &d); err != nil {
		return d, err
	}
	defer func() { d.Message = d.afterWarnings(d.Message) }()
	if err := t.work.record(ctx, s, &d); err != nil {
		return d, err
	}
	if err := t.publish(ctx, s, &d); err != nil {
		return d, err
	}
	return d, t.work.pack(ctx)
}

// Salvage commits unfinished work and writes it to the bundle, so that a run which failed can hand over what it has.
// The work is checked and scanned but not tested, and is never pushed. With none, it fails with [NoChange].
func (t *Task) Salvage(ctx context.Context, s Submission) (delivery Delivery, err error) {
	err = t.gateway.Do("salvage", nil, func() (string, error) {
		delivery, err = locked(ctx, t.work, func() (Delivery, error) {
			if _, err := t.work.snapshot(ctx); err != nil {
				return Delivery{}, err
			}
			d, err := t.checked(ctx, &s)
			if err != nil {
				return d, err
			}
			changes, err := t.work.gateChanges(ctx, d.Files)
			if err != nil {
				return d, err
			}
			d.GateScripts = changes.scripts
			d.Warnings = d.warnings()
			s.Title = "Unfinished: " + s.Title
			d.Message = d.afterWarnings("The work so far is on " + d.Branch + ". It has not passed the tests, and was not pushed.")
			err = t.work.record(ctx, s, &d)
			return d, err
		})
		return delivery.Message, err
	})
	return delivery, err
}

// checked describes the last snapshot as a delivery, and refuses what must not leave this machine.
func (t *Task) checked(ctx context.Context, s *Submission) (d Delivery, err error) {
	s.Title, s.Body = plaintext.Line(s.Title), strings.TrimSpace(plaintext.Block(strings.ReplaceAll(s.Body, "\r\n", "\n")))
	s.Title, s.Body = withoutSkips(s.Title), withoutSkips(s.Body)
	if s.Title == "" || len(s.Title) > maxTitleBytes || len(s.Body) > maxBodyBytes {
		return d, fault.New(fault.BadInput, "the title must have 1 to %d bytes, and the body at most %d", maxTitleBytes, maxBodyBytes)
	}
	if err := t.repo.config.checkNoSecret("the title or the body", s.Title+"\n"+s.Body); err != nil {
		return d, err
	}
	d = Delivery{Branch: t.Branch(), BaseBranch: t.work.tips.baseBranch, Base: t.work.state.Base}
	d.Files, err = t.repo.git.changes(ctx, t.work.state.Base, t.work.state.Tree)
	if err != nil {
		return d, err
	}
	if len(d.Files) == 0 {
		return d, fault.New(NoChange, "nothing differs from %s, so there is nothing to submit", d.BaseBranch)
	}
	d.protected = t.work.protectedAmong(d.Files)
	return d, t.work.inspect(ctx, d.Files)
}

// record commits the tree that was checked, unless the branch already ends in it, and writes the bundle.
// Work that was salvaged and then passed as it stood gets an empty commit, so that the branch does not end in "Unfinished".
func (w *workspace) record(ctx context.Context, s Submission, d *Delivery) error {
	parents, err := w.parents(ctx)
	if err != nil {
		return err
	}
	committed, err := w.repo.git.treeOf(ctx, parents[0])
	if err != nil {
		return err
	}
	commit := parents[0]
	if len(parents) > 1 || committed != w.state.Tree || d.Tests != nil && w.state.Head == w.state.Salvaged {
		commit, err = w.repo.git.commit(ctx, w.state.Tree, strings.TrimSpace(s.Title+"\n\n"+s.Body), parents...)
		if err != nil {
			return err
		}
	}
	if commit != w.state.Head {
		w.state.Head = commit
		if d.Tests == nil {
			w.state.Salvaged = commit
		}
		if err := w.keep(ctx); err != nil {
			return err
		}
	}
	d.Commit = w.state.Head
	if s.Bundle != "" {
		err = w.bundle(ctx, s.Bundle)
		d.Bundled = err == nil
	}
	return err
}

// parents are those of the task's next commit. A merge of the base branch gets a commit of its own first,
// so that a reviewer can tell it from the agent's edits. One that conflicts cannot, since those edits resolve it.
func (w *workspace) parents(ctx context.Context) ([]string, error) {
	head, base := w.state.Head, w.state.Base
	if merged, err := w.repo.git.IsAncestor(ctx, base, head); err != nil || merged {
		return []string{head}, err
	}
	tree, conflicts, err := w.repo.git.merge(ctx, head, base)
	if err != nil || len(conflicts) > 0 {
		return []string{head, base}, err
	}
	// Nor can one that follows a rename into a protected path, which the agent has since reverted.
	later, err := w.repo.git.changes(ctx, tree, w.state.Tree)
	if err != nil || len(w.protectedAmong(later)) > 0 {
		return []string{head, base}, err
	}
	merge, err := w.repo.git.commit(ctx, tree, fmt.Sprintf("Merge %s into %s", w.tips.baseBranch, w.branch()), head, base)
	return []string{merge}, err
}

func (t *Task) publish(ctx context.Context, s Submission, d *Delivery) error {
	if !t.allow.Has(gateway.Push) {
		d.Message = fmt.Sprintf("The bundle holds %s. It was not pushed, since this task lacks %s.", d.Branch, gateway.Push)
		return nil
	}
	event.Tell(ctx, "push", "pushing %s", d.Branch)
	if err := t.repo.git.Push(ctx, t.repo.remote, d.Commit, t.Branch()); err != nil {
		return err
	}
	d.Pushed, t.work.state.Pushed, t.work.state.Origin, t.work.tips.task = true, true, d.Commit, d.Commit
	if err := t.work.save(); err != nil {
		return err
	}
	return t.propose(ctx, s, d)
}
