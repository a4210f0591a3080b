// Repair measures the configured planner on small repair tasks: scripts/bench repair [TASK...]
//
// Each task is a Go package with a fault and a failing test, which is protected. The
// planner, model, budgets and sandbox are those of the settings. The repository is a
// temporary one, and nothing is pushed.
package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/selfdev"
	"github.com/fleetpost/fleetpost/selfdev/agent"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "repair:", err, fault.From(err).Hint)
		os.Exit(1)
	}
}

func run(ctx context.Context, names []string) (err error) {
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	s, err := fleet.OpenSelfDev(settings.Source{})
	if err != nil {
		return err
	}
	config := s.Agent()
	if config.Planner == "" {
		return errors.New("no planner is configured: set SELF_DEV_PLANNER, as docs/selfdev-agent.md says")
	}
	scratch, err := os.MkdirTemp("", "fleetpost-repair-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	config.Allow, config.ServersFile = []string{"filesystem:read", "filesystem:write", "process:exec"}, ""
	config.Config = selfdev.Config{
		// One remote for all, so that they share a build cache.
		Dir: filepath.Join(scratch, "selfdev"), Remote: filepath.Join(scratch, "origin"), TestCommand: "go test ./...",
		TestTimeout: config.TestTimeout, MaxAttempts: config.MaxAttempts, Secrets: config.Secrets,
		SandboxOff: config.SandboxOff, ReadOnly: config.ReadOnly, Hidden: config.Hidden,
	}
	if problems := agent.Ready(ctx, config).Problems; len(problems) > 0 {
		return fault.New(fault.BadSettings, "%s", problems[0].Message).Fix("%s", problems[0].Hint)
	}
	return measure(ctx, config, chosen, scratch)
}

func choose(names []string) ([]task, error) {
	all := tasks()
	var known []string
	for _, t := range all {
		known = append(known, t.name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no task %q, only %v", name, known)
		}
	}
	return slices.DeleteFunc(all, func(t task) bool { return len(names) > 0 && !slices.Contains(names, t.name) }), nil
}

func measure(ctx context.Context, config agent.Config, chosen []task, scratch string) error {
	const row = "%-10s %6v %9v %8.0f  %s\n"
	fmt.Printf("Planner: %s %s\n\n%-10s %6s %9s %8s  outcome\n", config.Planner, config.Model, "task", "steps", "tokens", "seconds")
	repaired := 0
	for _, t := range chosen {
		if err := t.commit(ctx, config.Remote); err != nil {
			return err
		}
		config.BaseBranch = t.name
		dir := filepath.Join(scratch, t.name)
		result, err := agent.Run(ctx, config, agent.Request{
			Task: t.name, Topic: "Repair " + t.name, Want: t.report, Done: "The tests pass.", Dir: dir, Bundle: filepath.Join(dir, "bundle"),
		})
		outcome := "repaired"
		switch {
		case ctx.Err() != nil || fault.Is(err, fault.Unreachable) || fault.Is(err, fault.BadSettings):
			return err // That says nothing of the model.
		case err != nil:
			outcome = plaintext.Cut(plaintext.Line(err.Error()), 100)
		default:
			repaired++
		}
		fmt.Printf(row, t.name, result.Spent.Steps, result.Spent.InputTokens+result.Spent.OutputTokens, result.Spent.Seconds, outcome)
	}
	fmt.Printf("\nRepaired %d of %d.\n", repaired, len(chosen))
	return nil
}

//go:embed tasks/*.txtar
var archives embed.FS

// task is an archive: a bug report, then the files. One more, "solution", shows that
// it can be done and is given to no agent: a path, a line of that file, and its replacement.
type task struct {
	name, report string
	files        []txtar.File
	solution     []string
}

func tasks() (all []task) {
	entries, _ := archives.ReadDir("tasks") // They are compiled in.
	for _, entry := range entries {
		data, _ := archives.ReadFile("tasks/" + entry.Name())
		archive := txtar.Parse([]byte(strings.ReplaceAll(string(data), "\r\n", "\n")))
		t := task{name: strings.TrimSuffix(entry.Name(), ".txtar"), report: string(archive.Comment), files: []txtar.File{
			{Name: "go.mod", Data: []byte("module app\n\ngo 1.22\n")},
			{Name: "fleet_manifest.yaml", Data: []byte("version: 1\nprotected_paths: [\"**/*_test.go\"]\n")},
		}}
		for _, file := range archive.Files {
			if file.Name == "solution" {
				t.solution = strings.SplitN(strings.TrimSpace(string(file.Data)), "\n", 3)
			} else {
				t.files = append(t.files, file)
			}
		}
		all = append(all, t)
	}
	return all
}

func (t task) write(dir string) error { return txtar.Write(&txtar.Archive{Files: t.files}, dir) }

// commit makes the task a branch of the repository at origin.
func (t task) commit(ctx context.Context, origin string) error {
	repo, err := git.Init(ctx, origin)
	if err != nil {
		return err
	}
	repo.WorkTree = origin + "-" + t.name
	repo.Env = []string{"GIT_INDEX_FILE=" + filepath.Join(origin, "index-"+t.name)}
	if err := errors.Join(os.Mkdir(repo.WorkTree, 0o700), t.write(repo.WorkTree)); err != nil {
		return err
	}
	for _, args := range [][]string{
		{"symbolic-ref", "HEAD", "refs/heads/" + t.name}, {"add", "--all"},
		{"-c", "user.name=Repair", "-c", "user.email=repair@fleetpost.invalid", "commit", "--quiet", "--message", "Begin"},
	} {
		if err := repo.Run(ctx, args...); err != nil {
			return err
		}
	}
	return nil
}
