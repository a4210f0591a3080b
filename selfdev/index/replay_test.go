package index_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/git"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

// replay holds the ordinary files of one commit after another in a folder, and their source in a baseline.
// It is no checkout, which would write to the repository and run its filters.
type replay struct {
	repo     git.Repo
	dir      string
	baseline bm25
	// blobs are the ids of the files, by path.
	blobs map[string]string
	moves int
}

func (r *replay) moveTo(tb testing.TB, commit string) {
	listing, err := r.repo.Output(tb.Context(), "ls-tree", "-r", "-z", commit)
	testkit.Must(tb, err)
	blobs := make(map[string]string)
	var changed, ids []string
	for line := range strings.SplitSeq(listing, "\x00") {
		about, name, _ := strings.Cut(line, "\t")
		if strings.HasPrefix(about, "100") && filepath.IsLocal(name) {
			blobs[name] = strings.Fields(about)[2]
		}
		if blobs[name] != "" && blobs[name] != r.blobs[name] {
			changed, ids = append(changed, name), append(ids, blobs[name]+"\n")
		}
	}
	for name, id := range r.blobs {
		if blobs[name] != id {
			testkit.Must(tb, os.RemoveAll(filepath.Join(r.dir, name)))
			delete(r.baseline, name)
		}
	}
	r.blobs = blobs
	r.moves++
	var batch bytes.Buffer
	testkit.Must(tb, r.repo.Stream(tb.Context(), strings.NewReader(strings.Join(ids, "")), &batch, "cat-file", "--batch=%(objectsize)"))
	for _, name := range changed {
		header, _ := batch.ReadString('\n')
		var size int
		if _, err := fmt.Sscanf(header, "%d\n", &size); err == nil { // A partial clone lacks some.
			r.write(tb, name, string(batch.Next(size + 1)[:size]))
		}
	}
}

func (r *replay) write(tb testing.TB, name, content string) {
	path := filepath.Join(r.dir, name)
	testkit.Must(tb, os.RemoveAll(path)) // It may have been a folder.
	testkit.Must(tb, os.MkdirAll(filepath.Dir(path), 0o700))
	testkit.WriteFile(tb, path, content)
	// An old time of its own tells the index that the file has changed, and that it has settled.
	then := time.Date(2020, 1, 1, 0, r.moves, 0, 0, time.UTC)
	testkit.Must(tb, os.Chtimes(path, then, then))
	if isSource(name) {
		r.baseline.add(name, content)
	}
}
