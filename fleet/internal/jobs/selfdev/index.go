package selfdev

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/internal/userpath"
	"github.com/fleetpost/fleetpost/selfdev/index"
)

// indexLife keeps the indexes of folders that are gone from piling up.
const indexLife = 30 * 24 * time.Hour

// IndexQuery names a folder, by default the working directory, and what to look for in it, if anything.
type IndexQuery struct {
	Dir, Query string
	Limit      int
}

// Indexed is a folder's index, and the files that match, best first.
type Indexed struct {
	Dir string `json:"dir"`
	index.Stats
	Results []index.Result `json:"results"`
}

// Index brings a folder's index up to date and searches it as the agent would. It writes nothing in the folder.
func (s *Local) Index(ctx context.Context, q IndexQuery) (Indexed, error) {
	if q.Limit < 0 {
		return Indexed{}, fault.New(fault.BadInput, "the number of results cannot be negative")
	}
	dir := cmp.Or(userpath.Absolute(q.Dir, s.settings.WorkDir), s.settings.WorkDir)
	id, indexes := sha256.Sum256([]byte(dir)), filepath.Join(s.config.Dir, "indexes")
	_ = statefile.Expire(indexes, indexLife) // What is left goes next time.
	x, err := index.Open(ctx, index.Options{
		Dir: dir, File: filepath.Join(indexes, fmt.Sprintf("%x", id[:6])), History: historyOf(ctx, dir), Secrets: s.config.Secrets,
	})
	if err != nil {
		return Indexed{}, err
	}
	indexed := Indexed{Dir: dir, Stats: x.Stats, Results: []index.Result{}}
	if q.Query != "" {
		indexed.Results = x.Search(index.Query{Text: q.Query, Limit: q.Limit, Tokens: s.settings.ContextTokens})
	}
	return indexed, nil
}

// historyOf gives the history of the checkout that holds dir. A folder that is in none has none.
func historyOf(ctx context.Context, dir string) index.History {
	checkout, err := git.Discover(ctx, dir)
	if err != nil {
		return index.History{}
	}
	dir, _ = filepath.EvalSymlinks(dir) // As git has.
	folder, err := filepath.Rel(checkout.WorkTree, dir)
	if err != nil {
		return index.History{}
	}
	if folder == "." {
		folder = ""
	}
	return index.History{Repo: checkout, Commit: "HEAD", Folder: filepath.ToSlash(folder)}
}
