package parallel_test

import (
	"errors"
	"sync"
	"testing"

	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestUntilFailureDoesEveryItemIfNoneFails(t *testing.T) {
	items := []string{"a", "b", "c", "d", "e"}
	done := make([]string, len(items))
	testkit.Must(t, parallel.UntilFailure(2, items, func(i int, item string) error {
		done[i] += item
		return nil
	}))
	testkit.DeepEqual(t, done, items)
}

func TestUntilFailureBeginsNothingAfterAFailure(t *testing.T) {
	broken := errors.New("broken")
	var begun []error
	err := parallel.UntilFailure(1, []error{nil, broken, nil, nil}, func(_ int, outcome error) error {
		begun = append(begun, outcome)
		return outcome
	})
	testkit.DeepEqual(t, errors.Is(err, broken), true)
	testkit.DeepEqual(t, begun, []error{nil, broken})
}

func TestUntilFailureReportsAllThatHadBegun(t *testing.T) {
	const limit = 2
	outcomes := []error{errors.New("first"), errors.New("second"), errors.New("third")}
	var running sync.WaitGroup
	running.Add(limit)
	err := parallel.UntilFailure(limit, outcomes, func(i int, outcome error) error {
		if i < limit {
			running.Done()
			running.Wait()
		}
		return outcome
	})
	for i, outcome := range outcomes {
		if errors.Is(err, outcome) != (i < limit) {
			t.Errorf("for the %v item, got: %v", outcome, err)
		}
	}
}
