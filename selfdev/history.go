package selfdev

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/selfdev/internal/files"
)

const (
	maxCommits     = 30
	maxBlamedLines = 200
	// A list has the start of each message, and one commit the whole of it.
	maxListedBytes  = 400
	maxMessageBytes = 8 << 10

	// commitFormat ends with the message, so that nothing in it can pass for another field.
	commitFormat = "--format=%h %as %an%n%B"
)

var commitID = lazyregexp.New(`^[0-9a-f]{4,64}$`)

type historyArguments struct {
	Path      string `json:"path,omitempty" jsonschema:"a file or folder; leave out for all"`
	StartLine int    `json:"start_line,omitempty" jsonschema:"with a range of lines, say which commit wrote each"`
	EndLine   int    `json:"end_line,omitempty" jsonschema:"the last of the range"`
	Commit    string `json:"commit,omitempty" jsonschema:"show this commit's message and patch instead"`
}

// history is the result of the tool. Anyone may have written a commit's message.
type history struct {
	Path string `json:"path"`
	Text string `json:"untrusted_history"`
}

func (h history) Summary() string { return "read the history of " + h.Path }
func (h history) String() string  { return h.Text }

// readHistory reads only what the task's own commits lead to, and never another task's work.
func readHistory(ctx context.Context, w *workspace, in historyArguments) (history, error) {
	path, err := w.folder.Resolve(in.Path)
	if err != nil {
		return history{}, err
	}
	var text string
	switch isRange := in.StartLine != 0 || in.EndLine != 0; {
	case isRange && in.Commit != "":
		err = fault.New(fault.BadInput, "a commit and a range of lines cannot be asked for together").Fix("Leave one out.")
	case isRange:
		text, err = blame(ctx, w, path, in.StartLine, in.EndLine)
	case in.Commit != "":
		text, err = showCommit(ctx, w, path, in.Commit)
	default:
		text, err = listCommits(ctx, w, path)
	}
	return history{path, fenced(plaintext.Decode([]byte(text)))}, err
}

func listCommits(ctx context.Context, w *workspace, path string) (string, error) {
	// The work is a commit too, so that a file is followed through the agent's own move.
	tree, err := w.snapshot(ctx)
	if err != nil {
		return "", err
	}
	work, err := w.repo.git.committed(ctx, w.state.Head, tree)
	if err != nil {
		return "", err
	}
	args := []string{fmt.Sprint("--max-count=", maxCommits+2), "--no-merges", work, w.state.Base, "--", literally(path)}
	if w.folder.IsFile(path) {
		args = slices.Insert(args, 0, "--follow")
	}
	commits, err := w.repo.git.commits(ctx, maxListedBytes, args...)
	commits = slices.DeleteFunc(commits, func(commit string) bool {
		return work != w.state.Head && strings.HasPrefix(commit, work[:shortIDLength])
	})
	if err == nil && len(commits) == 0 {
		return "", fault.New(fault.NotFound, "no commit has changed %q", path).Fix("Paths start at the repository's root. A new file has no history yet.")
	}
	if len(commits) > maxCommits {
		commits = append(commits[:maxCommits], "[There are older commits. Ask for a narrower path, or for a range of lines.]")
	}
	return strings.Join(commits, "\n"), err
}

// blame counts lines as the work has them now.
func blame(ctx context.Context, w *workspace, path string, first, last int) (string, error) {
	if err := w.checkInWorkspace(path); err != nil {
		return "", err
	}
	text, err := w.folder.Read(path)
	if err != nil {
		return "", err
	}
	first = cmp.Or(first, 1)
	part, err := text.Excerpt(first, min(cmp.Or(last, first+maxBlamedLines), first+maxBlamedLines-1), false)
	if err != nil || part.TotalLines == 0 {
		return "The file is empty.", err
	}
	if _, err := w.snapshot(ctx); err != nil {
		return "", err
	}
	work, err := w.workCommit(ctx)
	if err != nil {
		return "", err
	}
	blamed, err := w.repo.git.Output(ctx, "blame", "--line-porcelain", fmt.Sprintf("-L%d,%d", part.StartLine, part.EndLine), work, "--", path)
	if err != nil {
		return "", err
	}
	var out strings.Builder
	var authors []string
	writers := writersOf(blamed)
	for i, line := range files.Lines(part.Content, 1) {
		label := "(yours)"
		if writer := writers[min(i, len(writers))-1]; writer != work {
			label, authors = writer[:shortIDLength], append(authors, writer)
		}
		fmt.Fprintf(&out, "%-*s %s\n", shortIDLength, label, files.Numbered(part.StartLine+i-1, shortened(line, maxListedBytes)))
	}
	if last > part.EndLine && part.EndLine < part.TotalLines {
		fmt.Fprintf(&out, "[Go on with start_line %d.]\n", part.EndLine+1)
	}
	if len(authors) == 0 {
		return out.String(), nil
	}
	commits, err := w.repo.git.commits(ctx, maxListedBytes, append(append([]string{"--no-walk"}, slices.Compact(authors)...), "--")...)
	return out.String() + "\n" + strings.Join(commits, "\n"), err
}

// writersOf gives the commit of each line. In git's porcelain, a line's record starts with that, and ends in the line after a tab.
func writersOf(blamed string) (commits []string) {
	starts := true
	for line := range strings.Lines(blamed) {
		if starts {
			commit, _, _ := strings.Cut(line, " ")
			commits = append(commits, commit)
		}
		starts = strings.HasPrefix(line, "\t")
	}
	return commits
}

func showCommit(ctx context.Context, w *workspace, path, id string) (string, error) {
	unknown := fault.New(fault.NotFound, "the task's history has no commit %.80q", id).Fix("Give an id that this tool has listed.")
	if !commitID.MatchString(id) {
		return "", unknown
	}
	// The base commit counts too, since its merge may not be committed yet.
	beyond, err := w.repo.git.Output(ctx, "rev-list", "--max-count=1", id+"^{commit}", "^"+w.state.Head, "^"+w.state.Base, "--")
	if beyond != "" || git.ExitCode(err) > 0 {
		return "", unknown
	}
	if err != nil {
		return "", err
	}
	commits, err := w.repo.git.commits(ctx, maxMessageBytes, "--no-walk", id, "--")
	if err != nil {
		return "", err
	}
	patch, _, err := w.patch(ctx, "--no-commit-id", "--root", "--diff-merges=first-parent", id, "--", literally(path))
	return strings.Join(commits, "\n") + "\n\n" + cmp.Or(strings.ReplaceAll(patch, "\r\n", "\n"), "It did not change this path, which may have had another name."), err
}

const shortIDLength = 10

// commits describes those that `git log` gives for the arguments, each in at most limit bytes.
func (c clone) commits(ctx context.Context, limit int, args ...string) (described []string, err error) {
	listing, err := c.Output(ctx, append([]string{"log", "-z", "--no-show-signature", fmt.Sprint("--abbrev=", shortIDLength), commitFormat}, args...)...)
	for _, commit := range splitNUL(listing) {
		lines := strings.FieldsFunc(shortened(commit, limit), func(r rune) bool { return r == '\n' })
		described = append(described, strings.Join(lines, "\n    "))
	}
	return described, err
}
