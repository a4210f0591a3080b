package agent

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/clip"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/selfdev/internal/planner"
)

const (
	tokenVariable = "FLEET_MCP_TOKEN"
	externalRules = "Use only the tools of the MCP server \"" + serverName + "\": your own folder is empty. " +
		"To finish, stop and describe the change for its reviewer. To give up, call give_up."
)

// inherited is enough for a program to find its own login and the network, and holds no credential of the machine's.
func inherited() []string {
	names := strings.Fields(`PATH HOME USER LOGNAME LANG LC_ALL TZ TMPDIR XDG_CONFIG_HOME XDG_DATA_HOME XDG_CACHE_HOME CLAUDE_CONFIG_DIR CODEX_HOME
		SystemRoot ComSpec PATHEXT TEMP TMP USERPROFILE APPDATA LOCALAPPDATA ProgramFiles`)
	// The gateway is reached directly, and so is what the owner exempts. Programs differ in the spelling that they read.
	direct := cmp.Or(os.Getenv("NO_PROXY"), os.Getenv("no_proxy"))
	if direct != "*" { // That means everything only when it stands alone.
		direct = strings.TrimPrefix(direct+",127.0.0.1,localhost", ",")
	}
	return append(proc.Inherit(slices.Concat(names, proc.ProxyVariables(), proc.CertificateVariables())...), "NO_PROXY="+direct, "no_proxy="+direct)
}

// launcher gives the command of an external agent, which will run in the empty folder dir.
type launcher func(c Config, e endpoint, dir string) (*exec.Cmd, error)

func launchers() map[string]launcher {
	return map[string]launcher{
		"claude": launchClaude, "codex": launchCodex,
		"command": func(c Config, _ endpoint, _ string) (*exec.Cmd, error) { return proc.Shell(c.Command), nil },
	}
}

func (c Config) checkProgram() error {
	if c.Planner != "command" {
		if _, err := exec.LookPath(c.Planner); err != nil {
			return fault.New(fault.BadSettings, "%s is not on the PATH", c.Planner).Fix("Install %s and log in, as the user who runs the cycle.", c.Planner)
		}
	} else if strings.TrimSpace(c.Command) == "" {
		return fault.New(fault.BadSettings, "the planner command needs SELF_DEV_AGENT_COMMAND").Fix("Set SELF_DEV_AGENT_COMMAND to the agent's command line.")
	}
	return nil
}

func (c Config) modelArguments() []string {
	if c.Model == "" {
		return nil
	}
	return []string{"--model", c.Model}
}

// drive runs the agent, and again with the gate's findings for as long as its claim does not hold.
func (launch launcher) drive(ctx context.Context, r *run, brief string) error {
	_, ended, err := r.pendingClaim(ctx)
	for !ended {
		summary, failure := launch.once(ctx, r, brief)
		if failure != nil {
			return failure
		}
		var feedback string
		feedback, err = r.claim(ctx, summary)
		ended = feedback == ""
	}
	return err
}

// externalTask is all that an external agent knows when it starts, since it remembers nothing of its last start.
func (r *run) externalTask(brief string) string {
	left := r.budgets()
	task := policy + "\n" + externalRules + "\n\n" + brief + left.section()
	if last := r.meter.read().TurnedBack; last != nil {
		task += "## Your last try\n\nYou finished, but the work was turned back. Your edits are still in place.\n\n"
		if last.Summary != "" {
			task += "### Your summary then\n\n" + last.Summary + "\n\n"
		}
		task += "### Why it was turned back\n\n" + last.Feedback + "\n\n"
	}
	return r.withoutPaths(strings.TrimSpace(task+left.reminder()) + "\n")
}

// once gives what the agent printed, if it exited with 0.
func (launch launcher) once(ctx context.Context, r *run, brief string) (summary string, err error) {
	r.meter.step()
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	task := r.externalTask(brief)
	r.meter.use(planner.Usage{Input: planner.Tokens(task)})
	dir, err := os.MkdirTemp("", "fleetpost-agent-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // It is in the system's temporary folder.
	e, err := r.serve(ctx)
	if err != nil {
		return "", err
	}
	defer e.close()
	cmd, err := launch(r.config, e, dir)
	if err != nil {
		return "", err
	}
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(task)
	cmd.Env = append(append(cmd.Env, inherited()...), "FLEET_MCP_URL="+e.url, tokenVariable+"="+e.token)
	hidden := append([]string{e.token}, r.config.Secrets...)
	said, complained := clip.New(maxSummaryBytes/2), clip.New(2000)
	stdout, stderr := secrets.NewWriter(said, hidden), secrets.NewWriter(complained, hidden)
	cmd.Stdout, cmd.Stderr = stdout, stderr

	event.Tell(ctx, "agent", "starting the external agent (%s)", r.config.Planner)
	err = proc.Run(ctx, cmd, mark(r.request.Dir))
	_, _ = stdout.Close(), stderr.Close() // They write to memory.
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		words := r.safe(strings.TrimSpace(said.String()+"\n"+complained.String()), maxSummaryBytes)
		err = fault.New(codeGaveUp, "the agent ended with %v: %s", exit, cmp.Or(words, "it printed nothing")).Fix("Fix what stopped it, and resume the task.")
	}
	return said.String(), err
}
