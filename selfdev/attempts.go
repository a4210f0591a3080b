package selfdev

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/selfdev/internal/files"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

// What one attempt may write.
const (
	maxWrites       = 200
	maxWrittenBytes = 4 << 20
)

// attempts counts rounds of edits. The first accepted write after a start or a test run opens one.
type attempts struct {
	Used int  `json:"used"`
	Open bool `json:"open"`
	// Writes and Bytes are those of the open attempt.
	Writes int `json:"writes"`
	Bytes  int `json:"bytes"`
}

// charged gives the count after one more write.
func (a attempts) charged(task string, bytes, limit int) (attempts, error) {
	if bytes > maxWrittenBytes {
		return a, fault.New(fault.TooLarge, "that is %d bytes, and one attempt may write %d", bytes, maxWrittenBytes)
	}
	if !a.Open {
		if a.Used >= limit {
			return a, fault.New(gateway.OverBudget, "all %d attempts at %s are used, so nothing more can be written", limit, task).
				Fix("Submit if the tests pass, or report what you found. A person gives more with `fleet selfdev renew %s`.", task)
		}
		a = attempts{Used: a.Used + 1, Open: true}
	}
	a.Writes, a.Bytes = a.Writes+1, a.Bytes+bytes
	if a.Writes > maxWrites || a.Bytes > maxWrittenBytes {
		return a, fault.New(gateway.OverBudget, "one attempt may make %d writes of %d bytes in all, and this would pass that", maxWrites, maxWrittenBytes).
			Fix("Run the tests, which ends the attempt.")
	}
	return a, nil
}

func (w *workspace) attemptsLeft() int {
	return max(w.repo.config.maxAttempts()-w.state.Attempts.Used, 0)
}

// written is the result of the tools that write.
type written struct {
	Path string `json:"path"`
	// Did is "created", "changed" or "deleted".
	Did          string `json:"did"`
	Line         int    `json:"line,omitempty"`
	Attempt      int    `json:"attempt"`
	AttemptsLeft int    `json:"attempts_left"`
}

func (w written) Summary() string {
	return fmt.Sprintf("%s %s in attempt %d", w.Did, w.Path, w.Attempt)
}

// apply counts a change before it is made, so that a crash cannot leave it uncounted.
func (w *workspace) apply(ctx context.Context, change files.Change, did string, bytes int) (written, error) {
	if change.Creates {
		if err := w.checkNotIgnored(ctx, change.Path); err != nil {
			return written{}, err
		}
		did = "created"
	}
	w.takeRenewal()
	next, err := w.state.Attempts.charged(w.name, bytes, w.repo.config.maxAttempts())
	if err != nil {
		return written{}, err
	}
	w.state.Attempts = next
	if err := w.save(); err != nil {
		return written{}, err
	}
	return written{Path: change.Path, Did: did, Attempt: next.Used, AttemptsLeft: w.attemptsLeft()}, w.folder.Apply(change)
}

// Renew gives a task its attempts back, at a person's request. An open task has them at its next write.
func (r *Repository) Renew(actor, task string) error {
	name, err := TaskName(task)
	if err != nil {
		return err
	}
	return r.config.gateway(actor, func() string { return name }, nil, gateway.Hooks{}).Do("renew", nil, func() (string, error) {
		dir := r.taskDir(name)
		if !statefile.Exists(dir) {
			return "", fault.New(fault.NotFound, "%s has no task %s on this machine", r.remote.URL, name).Fix("`fleet selfdev audit` shows the tasks' names.")
		}
		return "", statefile.Write(filepath.Join(dir, renewalFile), nil)
	})
}

// renewalFile tells whichever process has the task that it was renewed.
const renewalFile = "renewed"

func (w *workspace) takeRenewal() {
	if os.Remove(w.path(renewalFile)) == nil {
		w.state.Attempts = attempts{}
	}
}

func (w *workspace) endAttempt(run TestRun) (TestRun, error) {
	w.state.Attempts.Open, run.AttemptsLeft = false, w.attemptsLeft()
	return run, w.save()
}
