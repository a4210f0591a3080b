package selfdev

import (
	"path/filepath"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
	"github.com/fleetpost/fleetpost/selfdev/index"
)

func TestAFolderIsSearchedWithItsCheckoutsHistory(t *testing.T) {
	repo := gittest.New(t)
	repo.Commit("Begin", map[string]string{"sub/a.go": ""})
	repo.Commit("Mend the orbit", map[string]string{"sub/b.go": ""})
	for dir, want := range map[string]string{repo.Path: "sub/b.go", filepath.Join(repo.Path, "sub"): "b.go"} {
		x, err := index.Open(t.Context(), index.Options{Dir: dir, History: historyOf(t.Context(), dir)})
		testkit.Must(t, err)
		if found := x.Search(index.Query{Text: "orbit"}); len(found) != 1 || found[0].Path != want {
			t.Errorf("%s gave %+v, want %s", dir, found, want)
		}
	}
}
