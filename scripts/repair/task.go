package main

import (
	"context"
	"embed"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/fleetpost/fleetpost/internal/git"
)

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
