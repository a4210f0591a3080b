package selfdev

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

// What one attempt may write.
const (
	maxWrites       = 200
	maxWrittenBytes = 4 << 20
)

// attempts counts the rounds of edits that the gate failed. A round lasts from one run of the gate to the next.
type attempts struct {
	Used int `json:"used"`
	// Writes and Bytes are those of the round that is going on.
	Writes int `json:"round_writes"`
	Bytes  int `json:"round_bytes"`
}

// charged gives the count after one more write.
func (a attempts) charged(task string, bytes, limit int) (attempts, error) {
	if bytes > maxWrittenBytes {
		return a, fault.New(fault.TooLarge, "that is %d bytes, and one attempt may write %d", bytes, maxWrittenBytes)
	}
	if a.Used >= limit {
		return a, fault.New(gateway.OverBudget, "all %d attempts at %s are used, so nothing more can be written", limit, task).
			Fix("Submit if the tests pass, or report what you found. A person gives more with `fleet selfdev renew %s`.", task)
	}
	a.Writes, a.Bytes = a.Writes+1, a.Bytes+bytes
	if a.Writes > maxWrites || a.Bytes > maxWrittenBytes {
		return a, fault.New(gateway.OverBudget, "one attempt may make %d writes of %d bytes in all, and this would pass that", maxWrites, maxWrittenBytes).
			Fix("Run the tests, which ends the attempt.")
	}
	return a, nil
}

// warning is empty until a quarter or less of what the round may write is left.
func (a attempts) warning() string {
	writes, bytes := maxWrites-a.Writes, maxWrittenBytes-a.Bytes
	if writes > maxWrites/4 && bytes > maxWrittenBytes/4 {
		return ""
	}
	return fmt.Sprintf("This attempt has %d writes and %d bytes left. run_tests ends it.", writes, bytes)
}

// attemptsLeft needs no lock.
func (w *workspace) attemptsLeft() int {
	return max(w.repo.config.maxAttempts()-w.saved.Load().Attempts.Used, 0)
}

// written is the result of the tools that write.
type written struct {
	Path string `json:"path"`
	// Did is "created", "changed", "deleted", "moved" or "reverted".
	Did  string `json:"did"`
	From string `json:"from,omitempty"`
	// Line is where an edit begins, and Lines where each of several does.
	Line  int   `json:"line,omitempty"`
	Lines []int `json:"lines,omitempty"`
	// Files are those that changed, if that can be more than one.
	Files        []string `json:"files,omitempty"`
	Attempt      int      `json:"attempt"`
	AttemptsLeft int      `json:"attempts_left"`
	Note         string   `json:"note,omitempty"`
}

func (w written) Summary() string {
	if w.From != "" {
		w.Path = w.From + " to " + w.Path
	}
	return fmt.Sprintf("%s %s in attempt %d", w.Did, w.Path, w.Attempt)
}

// charge counts a write before it is made, so that a crash cannot leave it uncounted.
func (w *workspace) charge(bytes int) (written, error) {
	w.takeRenewal()
	next, err := w.state.Attempts.charged(w.name, bytes, w.repo.config.maxAttempts())
	if err != nil {
		return written{}, err
	}
	w.state.Attempts = next
	w.revision.Add(1)
	err = w.save()
	return written{Attempt: next.Used + 1, AttemptsLeft: w.attemptsLeft(), Note: next.warning()}, err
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

// endRound uses an attempt only if the gate failed after edits, so seeing a bug before fixing it costs none.
func (w *workspace) endRound(run TestRun) (TestRun, error) {
	w.takeRenewal()
	used := w.state.Attempts.Used
	if !run.Passed && w.state.Attempts.Writes > 0 {
		used++
	}
	w.state.Attempts = attempts{Used: used}
	err := w.save()
	run.AttemptsLeft = w.attemptsLeft()
	return run, err
}
