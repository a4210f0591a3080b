// Package index finds the files of a repository that a task is most likely about.
//
// An [Index] is one file on disk, brought up to date by [Open]. It holds hashes of
// words and never the text of a file or a commit. Ignored files, links, binaries and files that hold
// a secret are left out.
package index

import (
	"context"
	"crypto/sha256"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/parallel"
)

const (
	maxFileBytes = 1 << 20
	// A file may change again within one tick of its file system's clock, which on FAT is this long.
	clockTick = 2 * time.Second
)

// Options says what to index.
type Options struct {
	// Dir is the tree. It need not be a git checkout.
	Dir string
	// File keeps the index between runs, and may be shared by copies of one repository. Empty keeps nothing.
	File string
	// History is optional. With it, files rank higher that earlier commits of a like subject changed.
	History History
	// Secrets are this machine's secret values, which no excerpt shows.
	Secrets []string
}

// Stats says what [Open] found and did.
type Stats struct {
	// Files can be searched.
	Files int `json:"files"`
	// Indexed had content that the index had not seen before.
	Indexed int `json:"indexed"`
	// Skipped are binary, too large, unreadable or hold a secret. Ignored files are not counted.
	Skipped int `json:"skipped"`
}

// Index is a tree as it was when it was opened. It is safe for concurrent use.
type Index struct {
	Stats Stats

	options Options
	files   []file
	history history
	places  func() []place
}

// file is what is kept of one path. The fields are exported for gob.
type file struct {
	Path string
	Size int64
	// Modified is zero if it was too recent to vouch for the content.
	Modified int64
	Hash     [sha256.Size]byte
	Content  content
}

// Open brings the index up to date, reading only files whose size or time has changed.
func Open(ctx context.Context, options Options) (*Index, error) {
	root, err := os.OpenRoot(options.Dir)
	if err != nil {
		return nil, fault.New(fault.NotFound, "cannot index %s: %w", options.Dir, err).Fix("Name a repository's folder.")
	}
	defer root.Close()
	var before stored
	var files []file
	err = parallel.All(
		func() (err error) { before, err = load(options.File); return err },
		func() (err error) { files, err = walk(ctx, root); return err },
	)
	if err != nil {
		return nil, err
	}
	stale := before.carryOver(options.Dir, files)
	index := &Index{options: options}
	err = parallel.All(
		func() (err error) { index.Stats.Indexed, err = refresh(ctx, root, stale, before.byHash()); return err },
		func() error { index.history = options.History.read(ctx, before.History); return context.Cause(ctx) },
	)
	if err != nil {
		return nil, err
	}
	sameHistory := index.history.Tip == before.History.Tip && index.history.Folder == before.History.Folder
	if options.File != "" && (len(stale) > 0 || len(files) != len(before.Files) || !sameHistory) {
		if err := save(options.File, stored{Dir: options.Dir, Files: files, History: index.history}); err != nil {
			return nil, err
		}
	}
	for _, f := range files {
		if f.Content.Searchable {
			index.files = append(index.files, f)
		}
	}
	index.Stats.Files, index.Stats.Skipped = len(index.files), len(files)-len(index.files)
	index.places = sync.OnceValue(func() []place { return placesOf(index.files) })
	return index, nil
}

// refresh reads files, and counts those whose content is not among the known.
func refresh(ctx context.Context, root *os.Root, files []*file, known map[[sha256.Size]byte]content) (int, error) {
	var indexed atomic.Int64
	err := parallel.Each(runtime.GOMAXPROCS(0), files, func(_ int, f *file) error {
		if ctx.Err() != nil || f.Size > maxFileBytes || holdsCredentials(f.Path) {
			return context.Cause(ctx)
		}
		data, err := read(root, f.Path)
		if err != nil {
			f.Modified = 0 // Try again next time.
			return nil     //nolint:nilerr // It counts as skipped.
		}
		f.Hash = sha256.Sum256(data)
		c, seen := known[f.Hash]
		if !seen {
			c = analyse(data)
		}
		if !seen && c.Searchable {
			indexed.Add(1)
		}
		f.Content = c
		return nil
	})
	return int(indexed.Load()), err
}

// read refuses what has become a link since it was listed.
func read(root *os.Root, path string) ([]byte, error) {
	info, err := root.Lstat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return nil, fs.ErrInvalid
	}
	return root.ReadFile(path)
}
