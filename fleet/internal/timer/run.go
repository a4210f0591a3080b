package timer

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

// commandTimeout is how long a scheduler's command may take.
const commandTimeout = 30 * time.Second

// run gives what a command printed, even if it failed. The error quotes its complaint.
func run(ctx context.Context, command ...string) (string, error) {
	return feed(ctx, "", command...)
}

func feed(ctx context.Context, input string, command ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), "LC_ALL=C") // Some answers are read.
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	cmd.WaitDelay = time.Second
	err := cmd.Run()
	if err == nil {
		return stdout.String(), nil
	}
	complaint := strings.TrimSpace(plaintext.Cut(plaintext.Line(stderr.String()), 500))
	if complaint != "" {
		complaint = ": " + complaint
	}
	return stdout.String(), fault.New(fault.Failed, "`%s` failed: %w%s", strings.Join(command, " "), cmp.Or(ctx.Err(), err), complaint).
		Fix("Check that this user can run %s, or choose another scheduler with `fleet timer install --scheduler`.", command[0])
}

// exitCode is that of the command that err is about, or -1 if it did not run to its end.
func exitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return -1
}
