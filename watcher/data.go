package watcher

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/watcher/internal/datadir"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
)

// dataChange is what a step knows of its service's data directories, besides those that it will have.
type dataChange struct {
	// Former are the live release's.
	Former []string `json:"former,omitempty"`
	// Renamed and Dropped are what the manifest says has become of earlier ones.
	Renamed map[string]string `json:"renamed,omitempty"`
	Dropped []string          `json:"dropped,omitempty"`
	// Departed are the services with data that the manifest no longer lists. A new service may be one of them by another name.
	Departed []string `json:"departed,omitempty"`
}

func dataChangeOf(root string, w desiredService, live *record.Release, listed []string) dataChange {
	change := dataChange{Renamed: w.RenamedData, Dropped: w.DroppedData}
	if live != nil {
		change.Former = live.Spec.Settings.Data
	} else {
		change.Departed = slices.DeleteFunc(datadir.Services(root), func(name string) bool { return slices.Contains(listed, name) })
	}
	return change
}

// dataReview is what a step would do to the files that are there now.
type dataReview struct {
	step
	store datadir.Store
	// added are the entries that the live release does not have.
	added []string
	notes []string
}

// reviewData says what becomes of each directory that holds files. It fails if a deploy would hide some.
func (s step) reviewData(ctx context.Context, root string) (notes []string, refusal error) {
	r := &dataReview{step: s, store: datadir.Of(root, s.service()), added: s.addedData()}
	if err := r.checkRenamed(ctx); err != nil {
		return r.notes, err
	}
	if err := r.checkFormer(ctx); err != nil {
		return r.notes, err
	}
	for _, other := range s.Data.Departed {
		theirs := datadir.Of(root, other)
		for _, entry := range r.added {
			if theirs.Holds(entry) && r.isBlank(ctx, entry) && !slices.Contains(s.Data.Dropped, entry) {
				return r.notes, fault.New(fault.Refused, "%s would start with an empty %s, while %s, which has left the manifest, has files there", s.service(), entry, other).
					Fix("If it is the same service, run `fleet service remove %s`, and move %s to %s. If not, write `dropped_data: [%s]` in the entry of %s.",
						other, theirs.Dir(entry), r.store.Dir(entry), entry, s.service())
			}
		}
	}
	return r.notes, nil
}

func (s step) addedData() []string {
	return slices.DeleteFunc(slices.Clone(s.Release.Spec.Settings.Data), func(entry string) bool { return slices.Contains(s.Data.Former, entry) })
}

func (r *dataReview) note(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

// isBlank reports whether the service has written nothing in an entry.
func (r *dataReview) isBlank(ctx context.Context, entry string) bool {
	return !r.store.Holds(entry) || slices.Contains(r.added, entry) && r.store.Untouched(ctx, entry)
}

func (r *dataReview) checkRenamed(ctx context.Context) error {
	for _, from := range slices.Sorted(maps.Keys(r.Data.Renamed)) {
		switch to := r.Data.Renamed[from]; {
		case !r.store.Holds(from, to):
		case r.isBlank(ctx, to):
			r.note("the files of its data directory %s move to %s", from, to)
		default:
			return fault.New(fault.Refused, "the data directory %s of %s cannot be renamed to %s, since both hold files", from, r.service(), to).
				Fix("Move the files that you want from %s to %s, and write `dropped_data: [%s]` in place of the renaming.", r.store.Dir(from), r.store.Dir(to), from)
		}
	}
	return nil
}

func (r *dataReview) checkFormer(ctx context.Context) error {
	entries, known := r.Release.Spec.Settings.Data, r.store.Known()
	kept := slices.AppendSeq(slices.Clone(entries), maps.Keys(r.Data.Renamed))
	var blank []string
	var filledByHand bool
	for _, entry := range r.added {
		switch other := r.store.RenamedTo(entry, entries); {
		case other != "":
			r.note("its data directory %s starts empty, also for a release from before that became %s", entry, other)
		case slices.Contains(slices.Collect(maps.Values(r.Data.Renamed)), entry):
		case r.isBlank(ctx, entry):
			blank = append(blank, entry)
		default:
			filledByHand = filledByHand || !slices.Contains(known, entry)
		}
	}
	earlier := slices.DeleteFunc(known, func(entry string) bool {
		// Beside a live release, what others left matters only if something empty may be taking its place.
		return slices.Contains(r.Data.Former, entry) || r.Replaces != 0 && len(blank) == 0 || r.store.Untouched(ctx, entry)
	})
	for _, entry := range slices.Concat(r.Data.Former, earlier) {
		switch {
		case !r.store.Holds(entry, kept...):
		case filledByHand && len(blank) == 0 || !r.store.Holds(entry, slices.Concat(kept, r.Data.Dropped)...):
			r.note("its data directory %s is no longer used, and its files stay on the disk", entry)
		default:
			return r.wouldHide(entry, append(blank, "NEW_NAME")[0])
		}
	}
	return nil
}

func (r *dataReview) wouldHide(entry, successor string) error {
	refusal := fault.New(fault.Refused, "the data directory %s of %s holds files, which the new release would not see", entry, r.service())
	if strings.HasPrefix(r.store.Dir(successor), r.store.Dir(entry)+"/") {
		return refusal.Fix("Move them within %s, or write `dropped_data: [%s]` in the service's entry to go on without them.", r.store.Dir(entry), entry)
	}
	return refusal.Fix("In the service's entry, write `renamed_data: {%s: %s}` to move them, or `dropped_data: [%[1]s]` to go on without them.", entry, successor)
}

// describeData adds to a plan that is built what would become of the data.
func (t *turn) describeData(ctx context.Context, plan *storedPlan) {
	for _, s := range plan.Steps {
		change, store := plan.change(s.service()), datadir.Of(t.config.Dir, s.service())
		notes, refusal := s.reviewData(ctx, t.config.Dir)
		change.Why = append(change.Why, notes...)
		if refusal != nil {
			change.Refusal = fault.From(refusal)
		}
		for _, entry := range s.Release.Spec.Settings.Data {
			file := store.Unused(entry, datadir.Seeds(t.config.Dir, s.Release.Spec.Artifact))
			if file == "" || slices.Contains(s.addedData(), entry) && store.Untouched(ctx, entry) {
				continue // It lacks nothing, or starts again from its seed.
			}
			change.Why = append(change.Why, fmt.Sprintf("it will not see its own %s, since only a new data directory gets such files", t.subject(file)))
		}
	}
}

// arrangeData renames what the manifest says. The live release goes on seeing its files.
func (s step) arrangeData(ctx context.Context, root string) (failure error) {
	store := datadir.Of(root, s.service())
	for _, entry := range s.addedData() {
		failure = errors.Join(failure, store.Unseed(ctx, entry)) // A release that never came up may have left its seed.
	}
	for from, to := range s.Data.Renamed {
		if store.Holds(from, to) || store.Same(from, to) || !store.Holds(to) {
			failure = errors.Join(failure, store.Rename(from, to))
		}
	}
	if err := errors.Join(failure, store.Separate(s.Release.Spec.Settings.Data, s.Data.Former)); err != nil {
		return fmt.Errorf("arranging the data of %s: %w", s.service(), err)
	}
	return nil
}
