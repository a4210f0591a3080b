package selfdev

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/selfdev/internal/files"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
	"github.com/fleetpost/fleetpost/selfdev/internal/sandbox"
	"github.com/fleetpost/fleetpost/selfdev/internal/survey"
)

// What a command may change at once. The changes are read into memory, and a person has to review them.
const (
	maxCommandFiles = 1000
	maxCommandBytes = 64 << 20
)

type commandArguments struct {
	Name string                     `json:"name"`
	Args map[string]json.RawMessage `json:"args,omitempty"`
}

// values takes a number or a boolean as it was written, since a model sends one for a pattern of digits.
func (in commandArguments) values() map[string]string {
	values := make(map[string]string)
	for name, raw := range in.Args {
		text := string(raw)
		_ = json.Unmarshal(raw, &text) // The schema admits only those and strings.
		values[name] = text
	}
	return values
}

// commandRun is the result of run_command.
type commandRun struct {
	Name string `json:"name"`
	// Note says what became of the changes of a command that writes.
	Note    string   `json:"note,omitempty"`
	Changed []string `json:"changed,omitempty"`
	Run
}

func (c commandRun) Summary() string {
	return strings.TrimSpace(fmt.Sprintf("%s %s. %s", c.Name, c.outcome(), c.Note))
}

func (c commandRun) String() string { return "[" + c.Summary() + "]\n" + c.report() }

// runCommand costs no attempt, and is no evidence for the gate. A command that fails is a result, not an error.
func (t *Task) runCommand(ctx context.Context, in commandArguments) (result commandRun, err error) {
	command, err := t.repo.commands.Find(in.Name)
	if err != nil {
		return result, err
	}
	call, err := command.Call(in.values())
	if err == nil && command.Writes {
		err = t.allow.Require("the command "+command.Name, gateway.WriteFiles)
	}
	if err != nil {
		return result, err
	}
	return exclusively(ctx, t.runner, func(ctx context.Context) (commandRun, error) {
		state, err := t.work.current(ctx)
		if err != nil {
			return result, err
		}
		result.Name = command.Name
		err = t.runner.withCopy(ctx, state, state.Tree, func(folders sandbox.Folders) (err error) {
			job := sandbox.Job{Command: call.String(), Program: call.Words, Env: call.Env, Folders: folders, Limits: sandbox.Limits{Time: command.Timeout}}
			if command.Writes {
				return t.runWriter(ctx, job, state.Tree, &result)
			}
			result.Run, err = t.runner.run(ctx, "command", job)
			return err
		})
		return result, err
	})
}

// runWriter runs a job on its copy of tree, and makes the same changes to the work if it passes.
func (t *Task) runWriter(ctx context.Context, job sandbox.Job, tree string, result *commandRun) error {
	before, err := survey.Take(job.Work())
	if err != nil {
		return err
	}
	result.Run, err = t.runner.run(ctx, "command", job)
	if err != nil || !result.Passed {
		result.Note = "So none of its changes were applied."
		return err
	}
	applied, err := unpacked(ctx, t.work, func() (written, error) { return t.work.takeChanges(ctx, before, tree) })
	if err != nil {
		return fmt.Errorf("%s ran, but none of its changes were applied: %w", result.Name, err)
	}
	result.Changed, result.Note = applied.Files, "It changed nothing."
	if len(applied.Files) > 0 {
		result.Note = strings.TrimSpace(fmt.Sprintf("It changed %s. %s", named(applied.Files), applied.Note))
	}
	return nil
}

// takeChanges applies what a command did to its surveyed copy of tree.
func (w *workspace) takeChanges(ctx context.Context, before survey.Survey, tree string) (written, error) {
	now, err := w.snapshot(ctx)
	if err != nil {
		return written{}, err
	}
	if now != tree {
		return written{}, fault.New(fault.Stale, "the work was edited while it ran").Fix("Run it again.")
	}
	difference, err := before.Compare()
	if err != nil {
		return written{}, err
	}
	tracked, err := w.repo.git.byPath(ctx, tree)
	if err != nil {
		return written{}, err
	}
	isOutside := w.madeBySetUp(tracked)
	made, err := w.worthKeeping(ctx, before, slices.DeleteFunc(difference.Added, func(f survey.File) bool { return isOutside(path.Dir(f.Path)) }))
	if err != nil {
		return written{}, err
	}
	changed := slices.Concat(made, slices.DeleteFunc(difference.Changed, func(f survey.File) bool { return isOutside(f.Path) }))
	removed := slices.DeleteFunc(difference.Removed, isOutside)
	if err := w.checkCommandChanges(changed, removed); err != nil {
		return written{}, err
	}
	edit, err := w.store(ctx, before, changed, tracked)
	if err != nil {
		return written{}, err
	}
	for _, name := range removed {
		edit.entries = slices.Insert(edit.entries, 0, removal(tracked[name]))
	}
	return w.applyEdit(ctx, edit)
}

// madeBySetUp tells the files and folders that a copy has, and the work has not.
func (w *workspace) madeBySetUp(tracked map[string]git.Entry) func(name string) bool {
	inWork := map[string]bool{".": true}
	for name := range tracked {
		for ; !inWork[name]; name = path.Dir(name) {
			inWork[name] = true
		}
	}
	return func(name string) bool {
		_, isSubmodules := w.protected.Covering(name, inSubmodule)
		return !inWork[name] && !isSubmodules
	}
}

// worthKeeping gives the new files that `git add` would take, but for caches.
func (w *workspace) worthKeeping(ctx context.Context, before survey.Survey, added []survey.File) ([]survey.File, error) {
	dropIgnored := func(found []survey.File) ([]survey.File, error) {
		var paths []string
		for _, file := range found {
			paths = append(paths, file.Pattern())
		}
		ignored, err := w.ignored(ctx, paths)
		return slices.DeleteFunc(found, func(f survey.File) bool { return ignored[f.Pattern()] }), err
	}
	added, err := dropIgnored(added) // An ignored folder may hold any number of files.
	if err != nil {
		return nil, err
	}
	made, err := before.Within(added, 100*maxCommandFiles)
	if errors.Is(err, survey.ErrTooMany) {
		return nil, errTooManyFiles()
	}
	if err != nil {
		return nil, err
	}
	return dropIgnored(made)
}

func errTooManyFiles() error {
	return fault.New(fault.TooLarge, "it changed more than %d files", maxCommandFiles).Fix("Run it on fewer, or say what a person should run.")
}

// checkCommandChanges refuses from names and sizes alone, before anything is read.
func (w *workspace) checkCommandChanges(changed []survey.File, removed []string) error {
	if len(changed)+len(removed) > maxCommandFiles {
		return errTooManyFiles()
	}
	if err := w.checkChangeable(append(survey.Paths(changed), removed...)); err != nil {
		return fault.From(err).Fix("Give the command only the files that it should change, or say what a person should change in that one.")
	}
	var total int64
	for _, file := range changed {
		total += file.Size
		switch {
		case file.Mode&fs.ModeSymlink != 0:
			return errLink(file.Path)
		case !file.Mode.IsRegular():
			return fault.New(fault.Refused, "%q is not an ordinary file", file.Path)
		case file.Size > files.MaxFileBytes:
			return fault.New(fault.TooLarge, "%q is %d bytes, and the limit is %d", file.Path, file.Size, files.MaxFileBytes)
		case total > maxCommandBytes:
			return fault.New(fault.TooLarge, "the files that it changed have more than %d bytes", maxCommandBytes)
		}
	}
	return nil
}

// store puts a command's files in the clone. They count as the bytes that differ, as an edit would.
func (w *workspace) store(ctx context.Context, before survey.Survey, changed []survey.File, tracked map[string]git.Entry) (edit treeEdit, err error) {
	contents := make(map[string][]byte, len(changed))
	for _, file := range changed {
		contents[file.Path], err = before.Read(file)
		if err != nil {
			return edit, err
		}
	}
	contents, err = w.repo.git.Decoded(ctx, w.state.Tree, contents)
	if err != nil {
		return edit, err
	}
	for _, file := range changed {
		old, content := tracked[file.Path], contents[file.Path]
		id, err := w.blobOf(ctx, file.Path, content, old)
		if err != nil {
			return edit, err
		}
		entry := git.Entry{Mode: modeOf(file.Mode, old), ID: id, Path: file.Path}
		if entry.ID != old.ID || entry.Mode != old.Mode {
			edit.entries, edit.bytes = append(edit.entries, entry), edit.bytes+w.folder.NewBytes(file.Path, content)
		}
		if old.ID == "" {
			edit.created = append(edit.created, file.Path)
		}
	}
	return edit, nil
}
