package selfdev

import (
	"context"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/mcplimit"
	"github.com/fleetpost/fleetpost/selfdev/internal/files"
)

type readArguments struct {
	Path        string `json:"path" jsonschema:"from the repository's root"`
	StartLine   int    `json:"start_line,omitempty" jsonschema:"counted from 1"`
	EndLine     int    `json:"end_line,omitempty" jsonschema:"the last to read"`
	LineNumbers bool   `json:"line_numbers,omitempty" jsonschema:"put its number before each line"`
}

type listArguments struct {
	Path   string `json:"path,omitempty" jsonschema:"only under this folder"`
	Glob   string `json:"glob,omitempty" jsonschema:"such as *.go or src/**/*.ts"`
	Offset int    `json:"offset,omitempty" jsonschema:"how many to skip"`
}

type searchArguments struct {
	Query      string `json:"query" jsonschema:"exact text, within one line"`
	Regex      bool   `json:"regex,omitempty" jsonschema:"read query as an RE2 regular expression"`
	IgnoreCase bool   `json:"ignore_case,omitempty" jsonschema:"match capitals too"`
	Path       string `json:"path,omitempty" jsonschema:"only in this file or folder"`
	Glob       string `json:"glob,omitempty" jsonschema:"such as *.go"`
	Context    int    `json:"context,omitempty" jsonschema:"lines to give on each side of a match"`
}

type writeArguments struct {
	Path       string `json:"path" jsonschema:"from the repository's root"`
	Content    string `json:"content" jsonschema:"the whole file"`
	Executable *bool  `json:"executable,omitempty" jsonschema:"leave out to keep the mode"`
}

type editArguments struct {
	Path  string       `json:"path" jsonschema:"from the repository's root"`
	Old   string       `json:"old,omitempty" jsonschema:"text that occurs exactly once"`
	New   *string      `json:"new,omitempty" jsonschema:"what takes its place"`
	All   bool         `json:"all,omitempty" jsonschema:"replace every occurrence"`
	Edits []files.Edit `json:"edits,omitempty" jsonschema:"in place of old and new; each is made on the result of the one before"`
}

// edits takes an empty old and new beside a list for absent, since some clients fill in every argument.
func (in editArguments) edits() ([]files.Edit, error) {
	switch {
	case len(in.Edits) == 0 && in.New != nil:
		return []files.Edit{{Old: in.Old, New: *in.New, All: in.All}}, nil
	case len(in.Edits) > 0 && in.Old == "" && !in.All && (in.New == nil || *in.New == ""):
		return in.Edits, nil
	}
	return nil, fault.New(fault.BadInput, "edit_file takes either old, new and all, or edits").Fix(`Give both old and new, or edits: [{"old": "…", "new": "…"}].`)
}

type pathArguments struct {
	Path string `json:"path" jsonschema:"from the repository's root"`
}

type diffArguments struct {
	Path string `json:"path,omitempty" jsonschema:"only this file or folder"`
}

func (w *workspace) editor() files.Editor {
	return files.Editor{Folder: w.folder, Git: w.git(), Secrets: w.repo.config.secrets()}
}

func readFile(ctx context.Context, w *workspace, in readArguments) (files.Excerpt, error) {
	if err := w.checkInWorkspace(in.Path); err != nil {
		return files.Excerpt{}, err
	}
	text, err := w.folder.Read(in.Path)
	if err != nil {
		return files.Excerpt{}, err
	}
	all, err := text.Excerpt(in.StartLine, in.EndLine, in.LineNumbers)
	if err != nil {
		return all, err
	}
	allLines := all.EndLine - all.StartLine + 1
	return mcplimit.Page(mcplimit.ResultBytes(ctx), allLines, func(lines int) (files.Excerpt, error) {
		if lines == allLines {
			return all, nil
		}
		return text.Excerpt(all.StartLine, all.StartLine+lines-1, in.LineNumbers)
	})
}

func chooseFiles(ctx context.Context, w *workspace, under, glob string) (dir string, paths []string, err error) {
	if err := w.checkInWorkspace(under); err != nil {
		return "", nil, err
	}
	tree, err := w.snapshot(ctx)
	if err != nil {
		return "", nil, err
	}
	listing, err := w.repo.git.Output(ctx, "ls-tree", "-r", "-z", "--name-only", tree)
	if err != nil {
		return "", nil, err
	}
	return w.folder.Choose(splitNUL(listing), under, glob)
}

func listFiles(ctx context.Context, w *workspace, in listArguments) (files.Listing, error) {
	dir, paths, err := chooseFiles(ctx, w, in.Path, in.Glob)
	return mcplimit.Page(mcplimit.ResultBytes(ctx), files.MaxListed, func(limit int) (files.Listing, error) {
		return files.List(paths, dir, in.Offset, limit), err
	})
}

func search(ctx context.Context, w *workspace, in searchArguments) (files.Matches, error) {
	query, err := files.NewQuery(in.Query, in.Regex, in.IgnoreCase, in.Context)
	if err != nil {
		return files.Matches{}, err
	}
	_, paths, err := chooseFiles(ctx, w, in.Path, in.Glob)
	if err != nil {
		return files.Matches{}, err
	}
	return w.folder.Search(ctx, paths, query)
}

func writeFile(ctx context.Context, w *workspace, in writeArguments) (written, error) {
	change, err := w.editor().Write(ctx, in.Path, in.Content, in.Executable)
	if err != nil {
		return written{}, err
	}
	return applyChange(ctx, w, change, "changed")
}

func editFile(ctx context.Context, w *workspace, in editArguments) (written, error) {
	edits, err := in.edits()
	if err != nil {
		return written{}, err
	}
	change, lines, err := w.editor().Edit(ctx, in.Path, edits)
	if err != nil {
		return written{}, err
	}
	result, err := applyChange(ctx, w, change, "changed")
	result.Line = lines[0]
	if len(lines) > 1 {
		result.Lines = lines
	}
	return result, err
}

func deleteFile(ctx context.Context, w *workspace, in pathArguments) (written, error) {
	change, err := w.folder.Delete(in.Path)
	if err != nil {
		return written{}, err
	}
	return applyChange(ctx, w, change, "deleted")
}

// applyChange makes a change to one file.
func applyChange(ctx context.Context, w *workspace, change files.Change, did string) (written, error) {
	if change.Creates {
		if err := w.checkNew(ctx, change.Path); err != nil {
			return written{}, err
		}
		did = "created"
	}
	result, err := w.charge(change.NewBytes)
	if err != nil {
		return written{}, err
	}
	result.Path, result.Did = change.Path, did
	return result, w.folder.Apply(change)
}
