package statefile_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

func TestACacheGivesWhatTheFileHoldsNow(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.json")
	var cache statefile.Cache[[]int]
	for _, step := range []struct {
		file string
		want []int
		code fault.Code
	}{
		{`{"format":1,"state":[1]}`, []int{1}, ""},
		{`{"format":1,"state":[1]}`, []int{1}, ""},
		{`{"format":1,"state":[2]}`, []int{2}, ""},
		{`{"format":2,"state":[2]}`, nil, fault.NewerFormat},
		{``, nil, fault.Damaged},
	} {
		if err := os.WriteFile(path, []byte(step.file), 0o600); err != nil {
			t.Fatal(err)
		}
		got, found, err := cache.Loader(1, slices.Clone)(path)
		if !found || !slices.Equal(got, step.want) || (err != nil || step.code != "") && !fault.Is(err, step.code) {
			t.Fatalf("%s gave %v, %v, %v", step.file, got, found, err)
		}
		clear(got)
	}
	if got, found, err := cache.Loader(1, slices.Clone)(path + ".absent"); got != nil || found || err != nil {
		t.Errorf("no file gave %v, %v, %v", got, found, err)
	}
}
