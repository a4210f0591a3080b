package index_test

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/selfdev/index"
)

// BenchmarkIndex measures the index on real changes, beside plain BM25. It never writes to what it is given.
//
//	scripts/bench index REPOSITORY [COMMIT]
//	scripts/bench index CHANGES.jsonl CORPUS
//
// The first takes its changes from a git history. In the second, each line of CHANGES.jsonl is
// {"query": a commit's subject, "files": [the files it changed]}, and CORPUS is a folder from before those commits.
func BenchmarkIndex(b *testing.B) {
	info, err := os.Stat(flag.Arg(0))
	switch {
	case err == nil && info.IsDir() && flag.NArg() <= 2:
		measureHistory(b, flag.Arg(0), cmp.Or(flag.Arg(1), "HEAD"))
	case flag.NArg() == 2:
		measureList(b, readChanges(b, flag.Arg(0)), flag.Arg(1))
	default:
		b.Fatal("usage: scripts/bench index REPOSITORY [COMMIT], or scripts/bench index CHANGES.jsonl CORPUS")
	}
}

// measureHistory asks for each change in the tree of its parent, with the history up to that parent.
func measureHistory(b *testing.B, dir, ref string) {
	dir, err := filepath.Abs(dir)
	testkit.Must(b, err)
	repo, err := git.Discover(b.Context(), dir)
	if err != nil {
		repo = git.Repo{Dir: dir} // It may be bare.
	}
	tip, err := repo.Resolve(b.Context(), ref)
	testkit.Must(b, err)
	changes, err := pickChanges(b.Context(), repo, tip, 150, isSource)
	testkit.Must(b, err)
	if len(changes) == 0 {
		b.Fatalf("no commit of %s modifies 1 to 5 source files", dir)
	}
	tree := &replay{repo: repo, dir: b.TempDir(), baseline: bm25{}}
	options := index.Options{Dir: tree.dir, File: filepath.Join(b.TempDir(), "index")}
	var ours, baseline, anyFile hits
	for _, c := range changes {
		tree.moveTo(b, c.Parent)
		options.History = index.History{Repo: repo, Commit: c.Parent}
		x, _ := timeOpen(b, options)
		found := paths(x, index.Query{Text: c.Query})
		ours.add(c, found)
		anyFile.add(change{Files: c.Modified}, found)
		baseline.add(c, tree.baseline.search(c.Query))
	}
	fmt.Printf("%d changes up to %.9s. A changed source file is first, in the top 5, in the top 10:\nindex  %v\nBM25   %v\n", len(changes), tip, &ours, &baseline)
	fmt.Printf("Any modified file:\nindex  %v\n", &anyFile)
	timeIndex(b, tree.dir, options.History, changes[0].Query)
}

// measureList gives BM25 an advantage: it sees only the kinds of file that occur among the answers.
func measureList(b *testing.B, changes []change, corpus string) {
	kinds, plain := make(map[string]bool), bm25{}
	for _, c := range changes {
		for _, name := range c.Files {
			kinds[filepath.Ext(name)] = true
		}
	}
	testkit.Must(b, fs.WalkDir(os.DirFS(corpus), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && kinds[filepath.Ext(name)] && !strings.HasPrefix(name, ".git/") {
			plain.add(name, testkit.ReadFile(b, filepath.Join(corpus, name)))
		}
		return err
	}))
	x, _ := timeOpen(b, index.Options{Dir: corpus})
	fmt.Printf("The index searches %d files; BM25 only the %d of the kinds that were changed.\n", x.Stats.Files, len(plain))
	report := func(what string, changes []change) {
		var ours, baseline hits
		for _, c := range changes {
			ours.add(c, paths(x, index.Query{Text: c.Query}))
			baseline.add(c, plain.search(c.Query))
		}
		fmt.Printf("\n%d %s. A changed file is first, in the top 5, in the top 10:\nindex  %v\nBM25   %v\n", len(changes), what, &ours, &baseline)
	}
	report("queries", changes)
	report("without their prefix", withoutPrefix(changes))
	timeIndex(b, corpus, index.History{}, changes[0].Query)
}

func readChanges(b *testing.B, path string) (changes []change) {
	for i, line := range strings.Split(plaintext.Decode([]byte(testkit.ReadFile(b, path))), "\n") {
		if strings.TrimSpace(line) == "" {
			continue
		}
		var c change
		if err := json.Unmarshal([]byte(line), &c); err != nil || c.Query == "" || len(c.Files) == 0 {
			b.Fatalf(`%s:%d is not {"query": "...", "files": ["..."]}`, path, i+1)
		}
		changes = append(changes, c)
	}
	if len(changes) == 0 {
		b.Fatalf("%s has no changes", path)
	}
	return changes
}

func withoutPrefix(changes []change) []change {
	changes = slices.Clone(changes)
	for i, c := range changes {
		if _, rest, found := strings.Cut(c.Query, ":"); found {
			changes[i].Query = strings.TrimSpace(rest)
		}
	}
	return changes
}

// hits counts the queries that had an answer among their first results.
type hits struct{ queries, first, top5, top10 float64 }

func (h *hits) add(c change, found []string) {
	within := func(top int) float64 {
		if slices.ContainsFunc(found[:min(top, len(found))], func(path string) bool { return slices.Contains(c.Files, path) }) {
			return 1
		}
		return 0
	}
	*h = hits{h.queries + 1, h.first + within(1), h.top5 + within(5), h.top10 + within(10)}
}

func (h *hits) String() string {
	return fmt.Sprintf("%5.1f%% %5.1f%% %5.1f%%", 100*h.first/h.queries, 100*h.top5/h.queries, 100*h.top10/h.queries)
}

// timeIndex times whole calls of Open, from the file on disk to the file on disk.
func timeIndex(b *testing.B, corpus string, history index.History, query string) {
	const rounds = 5
	options := index.Options{Dir: b.TempDir(), File: filepath.Join(b.TempDir(), "index"), History: history}
	testkit.Must(b, copyAged(corpus, options.Dir))
	var cold, edited, searched [rounds]time.Duration
	for round := range rounds {
		var x *index.Index
		testkit.Must(b, os.RemoveAll(options.File))
		x, cold[round] = timeOpen(b, options)

		start := time.Now()
		results := x.Search(index.Query{Text: query, Tokens: 4000})
		searched[round] = time.Since(start)
		if len(results) == 0 {
			b.Fatalf("nothing in %s matches %q", corpus, query)
		}

		file := filepath.Join(options.Dir, results[0].Path)
		testkit.WriteFile(b, file, fmt.Sprintf("%s// edit %d\n", testkit.ReadFile(b, file), round))
		x, edited[round] = timeOpen(b, options)
		if x.Stats.Indexed != 1 {
			b.Fatalf("one edit had %d files indexed", x.Stats.Indexed)
		}
	}
	info, err := os.Stat(options.File)
	testkit.Must(b, err)
	fmt.Printf("\nMedians of %d: cold %v, after one edit %v, first search with excerpts %v. On disk: %.1f MB.\n",
		rounds, median(cold[:]), median(edited[:]), median(searched[:]), float64(info.Size())/1e6)
}

func timeOpen(b *testing.B, options index.Options) (*index.Index, time.Duration) {
	start := time.Now()
	x, err := index.Open(b.Context(), options)
	testkit.Must(b, err)
	return x, time.Since(start)
}

// copyAged dates the copy back, as a checkout is: the index rereads files that were written a moment ago.
func copyAged(from, to string) error {
	if err := os.CopyFS(to, os.DirFS(from)); err != nil {
		return err
	}
	then := time.Now().Add(-time.Hour)
	return filepath.WalkDir(to, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		return os.Chtimes(path, then, then)
	})
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2].Round(time.Millisecond)
}
