package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/selfdev/index"
)

const rounds = 5

// timeIndex times whole calls of Open, from the file on disk to the file on disk.
func timeIndex(ctx context.Context, corpus string, options index.Options, query string) error {
	if err := copyAged(corpus, options.Dir); err != nil {
		return err
	}
	var cold, edited, searched []time.Duration
	for round := range rounds {
		if err := statefile.Remove(options.File); err != nil {
			return err
		}
		start := time.Now()
		x, err := index.Open(ctx, options)
		if err != nil {
			return err
		}
		cold = append(cold, time.Since(start))

		start = time.Now()
		results := x.Search(index.Query{Text: query, Tokens: 4000})
		searched = append(searched, time.Since(start))
		if len(results) == 0 {
			return fmt.Errorf("nothing in %s matches %q", corpus, query)
		}
		if err := edit(filepath.Join(options.Dir, results[0].Path), round); err != nil {
			return err
		}
		start = time.Now()
		x, err = index.Open(ctx, options)
		if err != nil {
			return err
		}
		edited = append(edited, time.Since(start))
		if x.Stats.Indexed != 1 {
			return fmt.Errorf("one edit had %d files indexed", x.Stats.Indexed)
		}
	}
	info, err := os.Stat(options.File)
	if err != nil {
		return err
	}
	fmt.Printf("\nMedians of %d: cold %v, after one edit %v, first search with excerpts %v. On disk: %.1f MB.\n",
		rounds, median(cold), median(edited), median(searched), float64(info.Size())/1e6)
	return nil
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

func edit(path string, round int) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, fmt.Appendf(data, "// edit %d\n", round), 0o600)
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2].Round(time.Millisecond)
}
