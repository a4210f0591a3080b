// Package parallel runs independent work concurrently, and reports every failure.
package parallel

import (
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/fleetpost/fleetpost/internal/fault"
)

const maxFailures = 5

// Each calls work for every item, at most limit at once. It returns every
// failure, up to maxFailures: when a remote fails, the rest only repeat it.
func Each[T any](limit int, items []T, work func(i int, item T) error) error {
	var group errgroup.Group
	group.SetLimit(limit)
	errs := make([]error, len(items))
	for i, item := range items {
		group.Go(func() error {
			defer fault.Recover(&errs[i])
			errs[i] = work(i, item)
			return nil
		})
	}
	_ = group.Wait() // The failures are in errs.
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	return fault.Join(errs[:min(len(errs), maxFailures)]...)
}

// UntilFailure is [Each] for work that is of no use once one item has failed. What has begun by then is finished.
func UntilFailure[T any](limit int, items []T, work func(i int, item T) error) error {
	var failed atomic.Bool
	return Each(limit, items, func(i int, item T) error {
		if failed.Load() {
			return nil
		}
		err := work(i, item)
		failed.CompareAndSwap(false, err != nil)
		return err
	})
}

// All runs every step at once.
func All(steps ...func() error) error {
	return Each(len(steps), steps, func(_ int, step func() error) error { return step() })
}
