package index_test

import (
	"context"
	"path"
	"regexp"
	"strings"

	"github.com/fleetpost/fleetpost/internal/git"
)

// change is a question for the benchmark, and its answers.
type change struct {
	Query string   `json:"query"`
	Files []string `json:"files"`
	// Parent is the commit whose tree is searched, if the change comes from a history.
	Parent string `json:"parent,omitempty"`
	// Modified are all the files that it modified, source or not, if it comes from a history.
	Modified []string `json:"-"`
}

// The benchmark has its own idea of a source file, so that a change to the index cannot move the goal.
var (
	sourceExtension = regexp.MustCompile(`^\.(?:go|py|[cm]?[jt]sx?|vue|svelte|rs|java|kt|scala|[ch](?:pp)?|cc|cs|rb|php|swift)$`)
	besideSource    = regexp.MustCompile(`(?:^|/)(?:tests?|__tests?__|testing|testdata|fixtures|docs?|examples?|vendor)/|` +
		`(?:^|/)test[_-][^/]*$|[._-](?:test|spec)(?:-d)?\.\w+$`)
	routineSubject = regexp.MustCompile(`(?i)^(?:\w+(?:\(.*\))?: )?(?:release|bump|revert|prepare|v?\d+\.\d+)`)
)

func isSource(name string) bool {
	return sourceExtension.MatchString(path.Ext(name)) && !besideSource.MatchString(name)
}

// pickChanges gives the newest commits that touch at most 20 files and modify 1 to 5 that count.
// It leaves out merges, bots, releases and reverts.
func pickChanges(ctx context.Context, repo git.Repo, tip string, limit int, counts func(string) bool) (changes []change, err error) {
	log, err := repo.Output(ctx, "log", "--max-count=5000", "--min-parents=1", "--no-merges", "--no-renames", "--no-show-signature",
		"--name-status", "-z", "--format=%x00%x00%P%n%an%n%B", tip, "--")
	for entry := range strings.SplitSeq(log, "\x00\x00\x00") {
		fields := strings.Split(strings.Trim(entry, "\x00"), "\x00")
		parent, rest, _ := strings.Cut(fields[0], "\n")
		author, message, _ := strings.Cut(rest, "\n")
		c := change{Query: strings.TrimSpace(message), Parent: parent}
		for i := 1; i+1 < len(fields); i += 2 {
			if strings.TrimSpace(fields[i]) != "M" {
				continue
			}
			c.Modified = append(c.Modified, fields[i+1])
			if counts(fields[i+1]) {
				c.Files = append(c.Files, fields[i+1])
			}
		}
		routine := strings.Contains(author, "[bot]") || routineSubject.MatchString(c.Query)
		if len(changes) < limit && !routine && len(c.Files) >= 1 && len(c.Files) <= 5 && len(fields)/2 <= 20 {
			changes = append(changes, c)
		}
	}
	return changes, err
}
