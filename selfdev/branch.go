package selfdev

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

const (
	branchPrefix = "selfdev/"

	// These bound the search for the commit in which a branch was squashed.
	maxSquashCandidates = 100
	maxSquashPaths      = 100
)

// branch is one of a task's: first selfdev/NAME, and after each squash merge NAME.2, NAME.3 and so on.
// No task's name has a dot, so those are never another task's.
type branch struct {
	task     string
	restarts int
}

var laterBranch = lazyregexp.New(`^(` + branchPrefix + `.+)\.([2-9]|[1-9][0-9]{1,5})$`)

// parseBranch does not check the task's name.
func parseBranch(name string) (b branch) {
	if parts := laterBranch.FindStringSubmatch(name); parts != nil {
		number, _ := strconv.Atoi(parts[2]) // It has only digits.
		name, b.restarts = parts[1], number-1
	}
	b.task = strings.TrimPrefix(name, branchPrefix)
	return b
}

func (b branch) String() string {
	if b.restarts == 0 {
		return branchPrefix + b.task
	}
	return fmt.Sprintf("%s%s.%d", branchPrefix, b.task, b.restarts+1)
}

func (b branch) ref() string { return "refs/heads/" + b.String() }

// latest is b, unless the remote has a later branch of the task, which another machine may have begun.
func (b branch) latest(heads git.Heads) branch {
	for name := range heads.Branches {
		if other := parseBranch(name); other.task == b.task && other.restarts > b.restarts {
			b = other
		}
	}
	return b
}

// squashed reports whether base has the changes of the commit tip without its history, as after a squash or a rebase.
// Later commits may have changed the same lines again, so it looks for a commit that merging tip would not alter.
func (c clone) squashed(ctx context.Context, tip, base string) (bool, error) {
	if tip == "" {
		return false, nil
	}
	fork, err := c.Output(ctx, "merge-base", base, tip)
	if git.ExitCode(err) == 1 || fork == tip || fork == base {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	changes, err := c.changes(ctx, fork, tip)
	if err != nil || len(changes) == 0 {
		return false, err
	}
	touching := []string{"rev-list", "--first-parent", "--reverse", fork + ".." + base, "--"}
	for _, change := range changes[:min(len(changes), maxSquashPaths)] {
		touching = append(touching, literally(change.Path))
	}
	listing, err := c.Output(ctx, touching...)
	if err != nil {
		return false, err
	}
	candidates := strings.Fields(listing)
	for _, candidate := range append([]string{base}, candidates[:min(len(candidates), maxSquashCandidates)]...) {
		merged, conflicts, err := c.merge(ctx, candidate, tip)
		if err != nil {
			return false, err
		}
		if len(conflicts) > 0 {
			continue
		}
		if tree, err := c.treeOf(ctx, candidate); err != nil || tree == merged {
			return err == nil, err
		}
	}
	return false, nil
}
