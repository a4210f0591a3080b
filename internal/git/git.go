// Package git runs the git program on repositories whose content is not trusted.
//
// No command runs a hook, a file system monitor, a filter, a diff driver or a prompt. Only the
// commands that take a [Remote] read the user's own git settings, for SSH, proxies and credentials.
package git

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/clip"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/secrets"
)

const maxMessageBytes = 4096

// Repo is a repository. Copy it to use the same one with another work tree or index.
type Repo struct {
	Dir      string   // git's own directory; absolute
	WorkTree string   // absolute; empty for commands that need none
	Env      []string // further variables, such as GIT_INDEX_FILE or GIT_AUTHOR_NAME
}

// Run runs a command that uses no network. Text from outside must have passed [CheckRef], or follow "--".
func (r Repo) Run(ctx context.Context, args ...string) error {
	return r.Stream(ctx, nil, nil, args...)
}

// Output is [Repo.Run] that gives what the command printed, less a final newline.
func (r Repo) Output(ctx context.Context, args ...string) (string, error) {
	return r.local(args).output(ctx, nil)
}

// Feed is [Repo.Output] for a command that reads input.
func (r Repo) Feed(ctx context.Context, input string, args ...string) (string, error) {
	return r.local(args).output(ctx, strings.NewReader(input))
}

// Stream is [Repo.Run] with input and output, either of which may be nil.
func (r Repo) Stream(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	return r.local(args).run(ctx, stdin, stdout)
}

// ExitCode gives the status with which git exited, or -1 if err is not about that.
func ExitCode(err error) int {
	if exit, ok := errors.AsType[*exitError](err); ok {
		return exit.code
	}
	return -1
}

type exitError struct {
	code    int
	message string
}

func (e *exitError) Error() string { return e.message }

// command is one run of git.
type command struct {
	dir      string
	options  []string // before the verb
	settings []string
	args     []string
	env      []string
	token    string
}

func (r Repo) local(args []string) command {
	c := command{
		dir:      r.WorkTree,
		options:  []string{"--git-dir=" + r.Dir},
		settings: []string{"core.attributesFile=/dev/null", "core.excludesFile=/dev/null"},
		args:     args,
		env:      append([]string{"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1"}, r.Env...),
	}
	if r.WorkTree != "" {
		c.options = append(c.options, "--work-tree="+r.WorkTree)
	}
	return c
}

// fixedSettings outrank every configuration file. Git for Windows also understands /dev/null.
var fixedSettings = []string{
	"core.hooksPath=/dev/null", "core.fsmonitor=", "core.protectHFS=true", "core.protectNTFS=true", "core.quotePath=false",
	"submodule.recurse=false", "protocol.allow=never",
	// Housekeeping in the background would be killed with the command that started it.
	"gc.autoDetach=false", "maintenance.autoDetach=false",
}

var fixedEnv = []string{
	"LC_ALL=C", "GIT_NO_REPLACE_OBJECTS=1", "GIT_EDITOR=:",
	"GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "SSH_ASKPASS_REQUIRE=never", "GCM_INTERACTIVE=never",
}

func (c command) output(ctx context.Context, stdin io.Reader) (string, error) {
	var out strings.Builder
	err := c.run(ctx, stdin, &out)
	return strings.TrimSuffix(out.String(), "\n"), err
}

func (c command) run(ctx context.Context, stdin io.Reader, stdout io.Writer) error {
	args := append([]string{"--no-pager"}, c.options...)
	for _, setting := range slices.Concat(fixedSettings, c.settings) {
		args = append(args, "-c", setting)
	}
	cmd := exec.Command("git", append(args, c.args...)...)
	cmd.Dir, cmd.Env = c.dir, slices.Concat(slices.DeleteFunc(os.Environ(), steersGit), fixedEnv, c.env)
	message := clip.New(maxMessageBytes)
	masked := secrets.NewWriter(message, []string{c.token})
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, masked

	err := proc.Run(ctx, cmd, "")
	if errors.Is(err, exec.ErrNotFound) {
		return fault.New(fault.Failed, "git is not on the PATH").Fix("Install git.")
	}
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return err
	}
	_ = masked.Close() // It writes to memory.
	said := strings.TrimSpace(plaintext.Block(strings.ReplaceAll(message.String(), "\r", "")))
	if said == "" {
		said = exit.Error()
	}
	return fault.New(fault.Failed, "git %s: %w", c.verb(), &exitError{exit.ExitCode(), said})
}

// verb skips the settings that a caller put first.
func (c command) verb() string {
	args := c.args
	for len(args) > 2 && args[0] == "-c" {
		args = args[2:]
	}
	return args[0]
}

// steersGit picks out variables such as GIT_DIR, which we inherit when a hook or an editor starts us.
// Those that say how to reach a server stay.
func steersGit(entry string) bool {
	name, isGits := strings.CutPrefix(strings.ToUpper(entry), "GIT_")
	kept := []string{"SSH", "SSL_", "PROXY_", "HTTP_", "EXEC_PATH=", "CONFIG_GLOBAL=", "CONFIG_SYSTEM=", "CONFIG_NOSYSTEM="}
	return isGits && !slices.ContainsFunc(kept, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
