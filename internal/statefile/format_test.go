package statefile_test

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

const countFormat statefile.Format[int] = 1

// counts is version 2 of a file that held a single count.
type counts []int

func (c *counts) Migrate(_ int, state []byte) error {
	*c = counts{0}
	return json.Unmarshal(state, &(*c)[0])
}

func TestOneFileChangesItsFormatAlone(t *testing.T) {
	const countsFormat statefile.Format[counts] = 2
	changed, other := filepath.Join(t.TempDir(), "changed.json"), filepath.Join(t.TempDir(), "other.json")
	testkit.Must(t, countFormat.Save(changed, 7))
	testkit.Must(t, countFormat.Save(other, 8))

	migrated, _, err := countsFormat.Load(changed)
	if !slices.Equal(migrated, counts{7}) || err != nil {
		t.Fatalf("the old version gave %v, %v", migrated, err)
	}
	testkit.Must(t, countsFormat.Save(changed, append(migrated, 9)))
	if got, _, err := countsFormat.Load(changed); !slices.Equal(got, counts{7, 9}) || err != nil {
		t.Errorf("the new version gave %v, %v", got, err)
	}
	if _, _, err := countFormat.Load(changed); !fault.Is(err, fault.NewerFormat) {
		t.Errorf("an older reader got %v", err)
	}
	if got, _, err := countFormat.Load(other); got != 8 || err != nil {
		t.Errorf("the other file gave %v, %v", got, err)
	}
}
