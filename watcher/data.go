package watcher

import (
	"cmp"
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

// dataChange is what a step knows of its service's data directories, besides those that it will have. It names them as package datadir does.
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
	change := dataChange{Renamed: map[string]string{}, Dropped: slices.Clone(w.DroppedData)}
	maps.Copy(change.Renamed, w.RenamedData)
	for from, to := range w.RenamedSharedData {
		change.Renamed[datadir.Shared(from)] = datadir.Shared(to)
	}
	for _, name := range w.DroppedSharedData {
		change.Dropped = append(change.Dropped, datadir.Shared(name))
	}
	if live != nil {
		change.Former = live.Spec.Settings.Entries()
	} else {
		change.Departed = slices.DeleteFunc(datadir.Services(root), func(name string) bool { return slices.Contains(listed, name) })
	}
	return change
}

// dataReview is what a step would do to the files that are there now.
type dataReview struct {
	step
	store datadir.Store
	sharers
	// moves maps the entries whose files are to move to their new ones.
	moves map[string]string
	// added are the entries that the live release does not have.
	added []string
	notes []string
}

func (h sharers) dataOf(s step) *dataReview {
	return &dataReview{step: s, store: datadir.Of(h.root, s.service()), sharers: h, moves: s.dataMoves(h.root), added: s.addedData()}
}

// check notes what becomes of each directory that holds files. It fails if a deploy would hide some.
func (r *dataReview) check(ctx context.Context) error {
	if err := r.checkMoves(ctx); err != nil {
		return err
	}
	if err := r.checkFormer(ctx); err != nil {
		return err
	}
	for _, other := range r.Data.Departed {
		theirs := datadir.Of(r.root, other)
		for _, mount := range r.Release.Spec.Settings.Mounts() {
			if dir := mount.Path; theirs.Holds(dir) && r.isBlank(ctx, mount.Entry) && !slices.Contains(r.Data.Dropped, dir) {
				return fault.New(fault.Refused, "%s would start with an empty %s, while %s, which has left the manifest, has files there", r.service(), dir, other).
					Fix("If it is the same service, run `fleet service remove %s`, and move %s to %s. If not, write `dropped_data: [%s]` in the entry of %s.",
						other, theirs.Dir(dir), r.store.Dir(mount.Entry), dir, r.service())
			}
		}
	}
	return nil
}

func (s step) addedData() []string {
	return slices.DeleteFunc(s.Release.Spec.Settings.Entries(), func(entry string) bool { return slices.Contains(s.Data.Former, entry) })
}

func (r *dataReview) note(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

// isBlank reports whether no service has written anything in an entry.
func (r *dataReview) isBlank(ctx context.Context, entry string) bool {
	return !r.store.Holds(entry) || r.startsAfresh(ctx, entry)
}

// startsAfresh reports whether an entry has only the seed that a release left there which is not live.
func (r *dataReview) startsAfresh(ctx context.Context, entry string) bool {
	return slices.Contains(r.added, entry) && len(r.usersOf(entry)) == 0 && r.store.Untouched(ctx, entry)
}

// describeEntry completes "its ..." or "the ...".
func describeEntry(entry string) string {
	if datadir.IsShared(entry) {
		return "shared data " + datadir.Name(entry)
	}
	return "data directory " + entry
}

// dropping is what the manifest must say to go on without an entry's files.
func dropping(entry string) string {
	if datadir.IsShared(entry) {
		return fmt.Sprintf("`dropped_shared_data: [%s]`", datadir.Name(entry))
	}
	return fmt.Sprintf("`dropped_data: [%s]`", entry)
}

func (r *dataReview) checkMoves(ctx context.Context) error {
	for _, from := range slices.Sorted(maps.Keys(r.moves)) {
		to := r.moves[from]
		if !r.store.Holds(from, to) {
			continue
		}
		if !r.isBlank(ctx, to) {
			return r.cannotMove(from, to, "both hold files")
		}
		if !datadir.IsShared(to) {
			r.note("the files of its %s move to %s", describeEntry(from), to)
			continue
		}
		if err := r.checkMoveToShared(from, to); err != nil {
			return err
		}
		r.note("the files of its %s move to the %s", describeEntry(from), describeEntry(to))
	}
	return nil
}

func (r *dataReview) cannotMove(from, to, why string) error {
	return fault.New(fault.Refused, "the %s of %s cannot become the %s, since %s", describeEntry(from), r.service(), describeEntry(to), why).
		Fix("Move the files that you want from %s to %s, and write %s in the service's entry, in place of any renaming.", r.store.Dir(from), r.store.Dir(to), dropping(from))
}

// checkAdded gives the added entries that may be taking the place of others, and whether a person has filled one.
func (r *dataReview) checkAdded(ctx context.Context) (successors []string, filledByHand bool) {
	for _, entry := range r.added {
		switch other, shared := r.store.RenamedTo(entry, r.Release.Spec.Settings.Data), r.store.MovedTo(entry); {
		case other != "" && !datadir.IsShared(entry):
			r.note("its data directory %s starts empty, also for a release from before that became %s", entry, other)
		case r.receives(entry):
		case shared != "":
			r.note("its %s is a link to the %s, where its files were moved", describeEntry(entry), describeEntry(shared))
		case r.isBlank(ctx, entry), datadir.IsShared(entry): // The files in a shared one may be another service's.
			successors = append(successors, entry)
		default:
			filledByHand = filledByHand || !slices.Contains(r.store.Known(), entry)
		}
	}
	return successors, filledByHand
}

func (r *dataReview) receives(entry string) bool {
	for from, to := range r.moves {
		if to == entry && (!datadir.IsShared(to) || r.store.Holds(from)) {
			return true
		}
	}
	return false
}

func (r *dataReview) checkFormer(ctx context.Context) error {
	kept := slices.AppendSeq(r.Release.Spec.Settings.Entries(), maps.Keys(r.moves))
	successors, filledByHand := r.checkAdded(ctx)
	earlier := slices.DeleteFunc(r.store.Known(), func(entry string) bool {
		// Beside a live release, what others left matters only if something may be taking its place.
		return slices.Contains(r.Data.Former, entry) || r.Replaces != 0 && len(successors) == 0 || r.store.Untouched(ctx, entry)
	})
	for _, entry := range slices.Concat(r.Data.Former, earlier) {
		switch {
		case !r.store.Holds(entry, kept...):
		case filledByHand && len(successors) == 0 || !r.store.Holds(entry, slices.Concat(kept, r.Data.Dropped)...):
			r.note("it no longer uses its %s, whose files stay on the disk", describeEntry(entry))
		default:
			return r.wouldHide(entry, append(successors, "NEW_NAME")[0])
		}
	}
	return nil
}

func (r *dataReview) wouldHide(entry, successor string) error {
	entry = cmp.Or(r.store.MovedTo(entry), entry)
	refusal := fault.New(fault.Refused, "the %s of %s holds files, which the new release would not see", describeEntry(entry), r.service())
	const either = "In the service's entry, write `%s: {%s: %s}` to move them, or %s to go on without them."
	path := r.pathOf(successor)
	switch inside := strings.HasPrefix(r.store.Dir(path), r.store.Dir(entry)+"/"); {
	case datadir.IsShared(entry) && datadir.IsShared(successor):
		return refusal.Fix(either, "renamed_shared_data", datadir.Name(entry), datadir.Name(successor), dropping(entry))
	case datadir.IsShared(entry) && !slices.Contains(r.added, successor):
		return refusal.Fix("Write %s in the service's entry to go on without them. Other services keep them.", dropping(entry))
	case datadir.IsShared(entry), datadir.IsShared(successor) && inside:
		return refusal.Fix("Copy those that belong in %s there from %s, and write %s in the service's entry.", r.store.Dir(successor), r.store.Dir(entry), dropping(entry))
	case inside:
		return refusal.Fix("Move them within %s, or write %s in the service's entry to go on without them.", r.store.Dir(entry), dropping(entry))
	}
	return refusal.Fix(either, "renamed_data", entry, path, dropping(entry))
}

// pathOf gives the directory in which the new release sees an entry.
func (r *dataReview) pathOf(entry string) string {
	for _, mount := range r.Release.Spec.Settings.Mounts() {
		if mount.Entry == entry {
			return mount.Path
		}
	}
	return entry
}

// describeData adds to a plan that is built what would become of the data.
func (t *turn) describeData(ctx context.Context, plan *storedPlan, records map[string]*record.Service) {
	for _, s := range plan.Steps {
		change, review := plan.change(s.service()), sharers{t.config.Dir, plan.Steps, records}.dataOf(s)
		if err := review.check(ctx); err != nil {
			change.Refusal = fault.From(err)
		}
		change.Why = append(change.Why, review.notes...)
		for _, mount := range s.Release.Spec.Settings.Mounts() {
			file := review.store.Unused(mount, datadir.Seeds(t.config.Dir, s.Release.Spec.Artifact))
			if file != "" && !review.startsAfresh(ctx, mount.Entry) {
				change.Why = append(change.Why, fmt.Sprintf("it will not see its own %s, since only a new data directory gets such files", t.subject(file)))
			}
		}
	}
}

// arrange moves what the manifest says. The live release goes on seeing its files.
func (r *dataReview) arrange(ctx context.Context) (failure error) {
	for _, entry := range r.added {
		if r.startsAfresh(ctx, entry) {
			failure = errors.Join(failure, r.store.Unseed(ctx, entry))
		}
	}
	for from, to := range r.moves {
		// An empty one moves too if it can, since the live release may yet write in it.
		if r.store.Holds(from, to) || r.store.Same(from, to) || !r.store.Holds(to) && r.checkMoveToShared(from, to) == nil {
			failure = errors.Join(failure, r.store.Rename(from, to))
		}
	}
	if err := errors.Join(failure, r.store.Separate(r.Release.Spec.Settings.Data, r.Data.Former)); err != nil {
		return fmt.Errorf("arranging the data of %s: %w", r.service(), err)
	}
	return nil
}
