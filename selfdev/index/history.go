package index

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/secrets"
)

const (
	maxCommits      = 3000
	maxLogBytes     = 16 << 20
	logTimeout      = 10 * time.Second
	maxSubjectBytes = 300
	// A commit of more files is a sweep, whose subject says little of any of them.
	maxCommitFiles = 30
	// A commit counts half once so many have followed it.
	halfAge = 500
)

// History says where the commits are that led to a tree.
type History struct {
	Repo git.Repo
	// Commit names the newest. Empty means that there is no history.
	Commit string
	// Folder is the tree's path from the repository's root, with slashes. Empty is the root.
	Folder string
}

// history is what is kept of a [History].
type history struct {
	Tip, Folder string
	// Commits are newest first.
	Commits []commit
}

type commit struct {
	Subject []term
	Paths   []string
}

// read gives kept if that is still current. A history only improves the order of the results,
// so one that is missing, damaged or slow gives what could be read, and no error.
func (h History) read(ctx context.Context, kept history) history {
	if h.Commit == "" {
		return history{}
	}
	tip, err := h.Repo.Resolve(ctx, h.Commit)
	if err != nil {
		return history{}
	}
	if tip == kept.Tip && h.Folder == kept.Folder {
		return kept
	}
	// A first commit changes every file, which says nothing. Finding renames would read the files.
	args := []string{"log", fmt.Sprint("--max-count=", maxCommits), "--min-parents=1", "--no-merges", "--no-renames",
		"--no-show-signature", "--encoding=UTF-8", "--format=%x00%s", "--name-only", "-z"}
	if h.Folder != "" {
		args = append(args, "--relative="+h.Folder+"/")
	}
	bounded, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	log := boundedLog{stop: cancel}
	err = h.Repo.Stream(bounded, nil, &log, append(args, tip, "--")...)
	if err != nil && bounded.Err() == nil {
		tip = "" // It failed before it met a bound, so the next try may get further.
	}
	return history{Tip: tip, Folder: h.Folder, Commits: parseLog(log.data.String())}
}

// boundedLog stops git once it has printed maxLogBytes.
type boundedLog struct {
	data bytes.Buffer
	stop func()
}

func (l *boundedLog) Write(data []byte) (int, error) {
	if l.data.Len() >= maxLogBytes {
		l.stop()
		return 0, errors.New("the log is too long")
	}
	return l.data.Write(data)
}

// parseLog reads fields that end in NUL. A commit is an empty one, its subject, and its paths.
func parseLog(log string) (commits []commit) {
	scanner := secrets.New(nil)
	for fields := strings.Split(log, "\x00"); len(fields) > 2; {
		subject, paths := fields[1], fields[2:]
		end := slices.Index(paths, "")
		if end < 0 {
			break // It was cut short.
		}
		paths, fields = paths[:end], paths[end:]
		if _, found := scanner.Find(subject); found || len(paths) == 0 || len(paths) > maxCommitFiles {
			continue
		}
		paths[0] = strings.TrimPrefix(paths[0], "\n")
		terms := termsOf(noise.ReplaceAllString(plaintext.Cut(subject, maxSubjectBytes), ""))
		commits = append(commits, commit{Subject: terms, Paths: paths})
	}
	return commits
}

// match scores the paths that were changed by commits whose subjects are like the query.
func (h history) match(terms []wanted) map[string]float64 {
	likeness, matches := make([]float64, len(h.Commits)), make([]float64, len(h.Commits))
	for _, w := range terms {
		clear(matches)
		for i, c := range h.Commits {
			if slices.Contains(c.Subject, w.term) {
				matches[i] = 1
			}
		}
		addMatches(likeness, matches, w.weight)
	}
	best := slices.Max(append(likeness, 0))
	scores := make(map[string]float64)
	for age, c := range h.Commits {
		if likeness[age] == 0 {
			continue
		}
		// The cube lets a few close commits outvote many that share one word.
		alike := likeness[age] / best
		vote := alike * alike * alike / math.Sqrt(float64(len(c.Paths))) / (1 + float64(age)/halfAge)
		for _, name := range c.Paths {
			scores[name] += vote
		}
	}
	for name, votes := range scores {
		scores[name] = math.Log1p(10 * votes)
	}
	return scores
}
