package agent_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/selfdev/agent"
)

const reminder = "[Budgets left: "

func TestWhenABudgetIsLow(t *testing.T) {
	t.Parallel()
	usual := agent.Config{MaxSteps: 100, MaxTokens: 2_000_000, MaxTime: time.Hour}
	for name, c := range map[string]struct {
		spent                             agent.Spent
		lastTokens, attempts, maxAttempts int
		low                               string
	}{
		"at the start":             {attempts: 5},
		"over a quarter of each":   {spent: agent.Spent{Steps: 74, InputTokens: 1_400_000, Seconds: 2600}, lastTokens: 30_000, attempts: 2},
		"a quarter of each":        {spent: agent.Spent{Steps: 75, InputTokens: 1_400_000, OutputTokens: 100_000, Seconds: 2700}, attempts: 5, maxAttempts: 20, low: "steps, time, tokens, attempts"},
		"slow steps":               {spent: agent.Spent{Steps: 6, Seconds: 2100}, attempts: 5, low: "time"},
		"a slow clone":             {spent: agent.Spent{Steps: 1, Seconds: 900}, attempts: 5},
		"requests that have grown": {spent: agent.Spent{Steps: 40, InputTokens: 1_400_000}, lastTokens: 125_000, attempts: 5, low: "tokens"},
		"the last attempt":         {attempts: 1, low: "attempts"},
		"the last of two":          {attempts: 1, maxAttempts: 2, low: "attempts"},
		"the only attempt":         {attempts: 1, maxAttempts: 1},
		"no attempt":               {maxAttempts: 1, low: "attempts"},
	} {
		config := usual
		config.MaxAttempts = c.maxAttempts
		_, rest, _ := strings.Cut(config.Reminder(c.spent, c.lastTokens, c.attempts), "Running low: ")
		if low, _, _ := strings.Cut(rest, "."); low != c.low {
			t.Errorf("%s: low are %q, want %q", name, low, c.low)
		}
	}
	testkit.Equal(t, usual.Reminder(agent.Spent{Steps: 99, InputTokens: 2_000_500, Seconds: 3510}, 0, 3),
		"[Budgets left: 1 step, 90 seconds, 0 tokens and 3 attempts. Running low: steps, time, tokens. "+
			"Before one runs out, finish, or give up with a summary of what is done and what remains.]")
}

func TestAModelIsToldBeforeABudgetRunsOut(t *testing.T) {
	t.Parallel()
	for low, c := range map[string]struct {
		lower func(*agent.Config)
		// step is the first whose request has the reminder.
		step        int
		brief, left string
	}{
		"steps":    {func(c *agent.Config) { c.MaxSteps = 8 }, 4, "You have 8 steps, ", reminder + "5 steps, "},
		"tokens":   {func(c *agent.Config) { c.MaxTokens = 40_000 }, 4, "40000 tokens and 5 attempts left", "25000 tokens and 4 attempts. "},
		"attempts": {func(c *agent.Config) { c.MaxAttempts = 3 }, 5, "1000000 tokens and 3 attempts left", "980000 tokens and 1 attempt. "},
	} {
		t.Run(low, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.Config.MaxTime = 10 * time.Hour
			c.lower(&r.Config)
			r.model(func(_ context.Context, step int, told string) string {
				if strings.Contains(told, reminder) {
					return act("give_up", "Half of it is done.", "")
				}
				return []string{finish, write("app.txt", fmt.Sprintln("try", step))}[step%2]
			})
			testkit.Equal(t, r.fails(agent.GaveUp, "Half of it is done.").Spent.Steps, c.step)
			r.holds(r.requests()[0], c.brief, " minutes, ", "only when run_tests or finishing fails after edits", "run_command never does")
			r.holds(r.requests()[c.step-1], c.left, "Running low: "+low+".")
		})
	}
}

// releasedProgress is what the first release stored, with the remote and the turns left open.
const releasedProgress = `{"format": 1, "state": {"remote": %q, "failures": 0, "history": {"calls": {"0a1b2c3d4e5f6071": 1}, "changes": 1},
	"spent": {"steps": 60, "input_tokens": 300000, "output_tokens": 6000, "seconds": 1800}, "turns": [%s]}}`

func TestStoredProgressGivesItsNotesAndWhatIsLeft(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.Config.MaxSteps, r.Config.MaxTime = 70, 10*time.Hour
	var turns []string
	for step := 1; step <= 60; step++ {
		said := act("call", fmt.Sprintf("The cause is not in part %d.", step), "read_file", "path", "app.txt")
		turns = append(turns, fmt.Sprintf(`{"said": %q, "observed": %q}`, said, strings.Repeat("x", 4000)))
	}
	stored := fmt.Appendf(nil, releasedProgress, r.origin.Path, strings.Join(turns, ","))
	testkit.Must(t, os.WriteFile(filepath.Join(r.Request.Dir, "progress.json"), stored, 0o600))
	r.script(fix, finish)
	testkit.Equal(t, r.succeeds().Spent.Steps, 63)
	r.holds(r.requests()[0], "You have 9 steps, 56", " minutes, 694000 tokens and 5 attempts left", reminder+"9 steps",
		"steps are left out", `\n1. read_file: The cause is not in part 1.\n`)
}
