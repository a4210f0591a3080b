package agent

import (
	"cmp"
	"context"
	"path/filepath"
	"sync"
	"time"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
	"github.com/fleetpost/fleetpost/selfdev/internal/planner"
)

// clockSaves is how often the time spent is saved, and so the most that a crash can leave uncounted.
const clockSaves = 5 * time.Second

// Spent is what a run has used of its budgets.
type Spent struct {
	Steps int `json:"steps"`
	// The tokens of an external agent are only those that passed through the gateway.
	InputTokens  int     `json:"input_tokens"`
	OutputTokens int     `json:"output_tokens"`
	Seconds      float64 `json:"seconds"`
}

const progressFormat statefile.Format[progress] = 1

// progress is all that a run needs to go on after a crash. The work itself is the task's.
type progress struct {
	Remote string `json:"remote"`
	Spent  Spent  `json:"spent"`
	// Failures counts the failed calls since the last that worked.
	Failures  int            `json:"failures"`
	History   history        `json:"history,omitzero"`
	Protected []string       `json:"protected,omitempty"`
	Turns     []planner.Turn `json:"turns,omitempty"`
	// Claim is a claim of completion that has not been judged yet.
	Claim *string `json:"claim,omitempty"`
	// TurnedBack is the last claim that did not hold.
	TurnedBack *turnedBack `json:"turned_back,omitempty"`
}

// turnedBack is what an agent said of its work, and what the gate answered.
type turnedBack struct {
	Summary  string `json:"summary"`
	Feedback string `json:"feedback"`
}

// meter keeps a run's progress on disk, and ends its context when a limit is reached.
type meter struct {
	config  Config
	path    string
	resumed bool
	// began is when the run would have begun, had it never been cut off.
	began time.Time
	stop  context.CancelCauseFunc
	clock sync.WaitGroup

	mu    sync.Mutex
	state progress
	// lastTokens is what the latest step used.
	lastTokens int
	closed     bool
}

func startMeter(ctx context.Context, config Config, dir, remote string) (m *meter, limited context.Context, err error) {
	m = &meter{config: config, path: filepath.Join(dir, "progress.json")}
	m.state, m.resumed, err = progressFormat.Load(m.path)
	if err != nil {
		return nil, nil, err
	}
	m.state.Remote = cmp.Or(m.state.Remote, remote)
	if m.state.Remote != remote {
		return nil, nil, fault.New(fault.BadSettings, "the run began on %s, and the settings now name %s", m.state.Remote, remote).
			Fix("Set SELF_DEV_REPO_REMOTE, and resume the task.")
	}
	m.began = time.Now().Add(-time.Duration(m.state.Spent.Seconds * float64(time.Second)))
	limited, m.stop = context.WithCancelCause(ctx)
	if m.resumed {
		event.Tell(ctx, "resume", "going on after step %d, with what is left of the budgets", m.state.Spent.Steps)
		m.step() // So that a run which always crashes comes to an end.
	}
	m.clock.Go(func() {
		for limited.Err() == nil {
			select {
			case <-time.After(min(clockSaves, config.MaxTime-time.Since(m.began))):
				m.tick()
			case <-limited.Done():
			}
		}
	})
	return m, limited, nil
}

func (m *meter) close() {
	m.stop(nil)
	m.clock.Wait()
	m.tick()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
}

// change saves before it returns. A run whose progress cannot be saved stops.
func (m *meter) change(change func(*progress)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return // An external agent's last call may end after the run.
	}
	change(&m.state)
	elapsed := time.Since(m.began)
	m.state.Spent.Seconds = elapsed.Round(time.Millisecond).Seconds()
	if err := progressFormat.Save(m.path, m.state); err != nil {
		m.stop(err)
	}
	if elapsed >= m.config.MaxTime {
		m.stop(overBudget("SELF_DEV_MAX_TIME", "the budget of time, %s, is spent", m.config.MaxTime))
	}
}

func (m *meter) tick() { m.change(func(*progress) {}) }

func (m *meter) read() progress {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state
}

// step is charged before it is taken, so that a crash cannot leave it uncounted.
func (m *meter) step() {
	m.change(func(p *progress) {
		switch {
		case p.Spent.Steps >= m.config.MaxSteps:
			m.stop(overBudget("SELF_DEV_MAX_STEPS", "the budget of %d steps is spent", m.config.MaxSteps))
		case m.tokensLeft(p.Spent) <= 0:
			m.stop(overBudget("SELF_DEV_MAX_TOKENS", "the budget of %d tokens is spent", m.config.MaxTokens))
		default:
			p.Spent.Steps++
		}
	})
}

func (m *meter) tokensLeft(spent Spent) int {
	return m.config.MaxTokens - spent.InputTokens - spent.OutputTokens
}

func (m *meter) use(usage planner.Usage) {
	m.change(func(p *progress) {
		p.Spent.InputTokens += max(usage.Input, 0)
		p.Spent.OutputTokens += max(usage.Output, 0)
		m.lastTokens = usage.Input + usage.Output
	})
}

func overBudget(setting, format string, args ...any) error {
	return fault.New(gateway.OverBudget, format, args...).Fix("Resume the task, which renews its budgets, or raise %s.", setting)
}
