package agent

import (
	"fmt"
	"strings"
	"time"
)

// A budget is low once a quarter of it is left, or what lowSteps take at the run's pace.
const lowSteps = 5

// budgets are what a run has left.
type budgets struct {
	steps, tokens, attempts int
	time                    time.Duration
	// low names those that will soon run out.
	low []string
}

// left is what remains of the meter's budgets, beside the task's attempts.
func (m *meter) left(attempts int) budgets {
	m.mu.Lock()
	spent, lastTokens := m.state.Spent, m.lastTokens
	m.mu.Unlock()
	return m.config.left(spent, time.Since(m.began), lastTokens, attempts)
}

func (c Config) left(spent Spent, elapsed time.Duration, lastTokens, attempts int) budgets {
	tokens := spent.InputTokens + spent.OutputTokens
	b := budgets{steps: max(c.MaxSteps-spent.Steps, 0), tokens: max(c.MaxTokens-tokens, 0), attempts: attempts, time: max(c.MaxTime-elapsed, 0)}
	// A model's requests grow, so the last says more than the mean. The first steps' time includes the clone, and says little.
	stepTokens := max(lastTokens, tokens/max(spent.Steps, 1))
	stepTime := elapsed / time.Duration(max(spent.Steps, lowSteps))
	if b.steps <= max(c.MaxSteps/4, lowSteps) {
		b.low = append(b.low, "steps")
	}
	if b.time <= max(c.MaxTime/4, lowSteps*stepTime) {
		b.low = append(b.low, "time")
	}
	if b.tokens <= max(c.MaxTokens/4, lowSteps*stepTokens) {
		b.low = append(b.low, "tokens")
	}
	// The last attempt is low, unless there never were more.
	if attempts <= c.MaxAttempts/4 || attempts == 1 && c.MaxAttempts != 1 {
		b.low = append(b.low, "attempts")
	}
	return b
}

func (b budgets) String() string {
	seconds := int(b.time.Seconds())
	clock := count(seconds, "second")
	if seconds >= 120 {
		clock = count(seconds/60, "minute")
	}
	return fmt.Sprintf("%s, %s, %s and %s", count(b.steps, "step"), clock, count(b.tokens, "token"), count(b.attempts, "attempt"))
}

func count(n int, unit string) string {
	if n != 1 {
		unit += "s"
	}
	return fmt.Sprint(n, " ", unit)
}

// reminder is empty until a budget is low. The file tools know it by its beginning, and refuse to write it into a file.
func (b budgets) reminder() string {
	if len(b.low) == 0 {
		return ""
	}
	return fmt.Sprintf("[Budgets left: %s. Running low: %s. Before one runs out, finish, or give up with a summary of what is done and what remains.]",
		b, strings.Join(b.low, ", "))
}

// section is the part of the brief that explains the budgets.
func (b budgets) section() string {
	return fmt.Sprintf("## Budgets\n\nYou have %s left. Each call is a step, and the time includes test runs. "+
		"An attempt is used only when run_tests or finishing fails after edits: a run that passes costs none, and run_command never does. "+
		"With no attempt left, nothing more can be written. Results will tell you when a budget runs low.\n\n", b)
}

func (r *run) budgets() budgets { return r.meter.left(r.task.AttemptsLeft()) }
