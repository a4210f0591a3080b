package index_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/selfdev/index"
)

type change struct {
	Query string   `json:"query"`
	Files []string `json:"files"`
}

// BenchmarkIndex measures the index on real changes, beside plain BM25:
//
//	scripts/bench index CHANGES.jsonl CORPUS
//
// Each line of CHANGES.jsonl is {"query": a commit's subject, "files": [the files it changed]},
// and CORPUS is the repository from before those commits. CORPUS is copied, and never written.
func BenchmarkIndex(b *testing.B) {
	if flag.NArg() != 2 {
		b.Fatal("usage: scripts/bench index CHANGES.jsonl CORPUS")
	}
	changes, corpus := readChanges(b, flag.Arg(0)), flag.Arg(1)
	baseline, err := newBM25(os.DirFS(corpus), changes)
	testkit.Must(b, err)
	x, _ := timeOpen(b, index.Options{Dir: corpus})
	fmt.Printf("%d queries. The index searches %d files; BM25 only the %d of the kinds that were changed.\n\n", len(changes), x.Stats.Files, len(baseline.documents))
	search := func(query string) []string { return paths(x, index.Query{Text: query}) }
	testkit.Must(b, compare(changes, search, baseline.search))
	timeIndex(b, corpus, changes[0].Query)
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
	if len(changes) < 2 {
		b.Fatalf("%s needs at least two changes", path)
	}
	return changes
}

// compare also shows the even lines alone: the index's weights were tuned on the odd lines of rclone's changes.
func compare(changes []change, ours, baseline func(string) []string) error {
	var even []change
	for i := 1; i < len(changes); i += 2 {
		even = append(even, changes[i])
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "queries\tlines\tindex: first\ttop 5\ttop 10\tBM25: first\ttop 5\ttop 10")
	row := func(queries, lines string, changes []change) {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", queries, lines, hitRates(changes, ours), hitRates(changes, baseline))
	}
	row("whole", "all", changes)
	row("whole", "even", even)
	row("no prefix", "all", withoutPrefix(changes))
	row("no prefix", "even", withoutPrefix(even))
	return table.Flush()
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

func hitRates(changes []change, search func(string) []string) string {
	var rates [3]float64
	for _, c := range changes {
		rank := slices.IndexFunc(search(c.Query), func(path string) bool { return slices.Contains(c.Files, path) })
		for i, top := range []int{1, 5, 10} {
			if 0 <= rank && rank < top {
				rates[i] += 100 / float64(len(changes))
			}
		}
	}
	return fmt.Sprintf("%.1f%%\t%.1f%%\t%.1f%%", rates[0], rates[1], rates[2])
}

// timeIndex times whole calls of Open, from the file on disk to the file on disk.
func timeIndex(b *testing.B, corpus, query string) {
	const rounds = 5
	options := index.Options{Dir: b.TempDir(), File: filepath.Join(b.TempDir(), "index")}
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
