package watcher

import (
	"maps"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/watcher/internal/datadir"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
)

// sharers are the services with which a step may share a directory: those of its plan, and those that run.
type sharers struct {
	root    string
	steps   []step
	records map[string]*record.Service
}

// dataMoves gives the manifest's renamings, and a move for each directory of the service's own that becomes shared.
func (s step) dataMoves(root string) map[string]string {
	store, moves := datadir.Of(root, s.service()), map[string]string{}
	maps.Copy(moves, s.Data.Renamed)
	for dir, name := range s.Release.Spec.Settings.SharedData {
		for from, to := range s.Data.Renamed {
			if to == dir {
				moves[from] = datadir.Shared(name)
			}
		}
		// A container that has the outer directory could not follow a link that leads out of it.
		holdsIt := func(outer string) bool { return strings.HasPrefix(store.Dir(dir), store.Dir(outer)+"/") }
		if !slices.Contains(s.Data.Dropped, dir) && !slices.ContainsFunc(slices.Concat(s.Data.Former, store.Known()), holdsIt) {
			moves[dir] = datadir.Shared(name)
		}
	}
	// The files behind a link to shared data are no longer the service's own.
	maps.DeleteFunc(moves, func(from, _ string) bool { return !datadir.IsShared(from) && store.MovedTo(from) != "" })
	return moves
}

// usersOf gives the releases that run with a shared entry, under any name.
func (h sharers) usersOf(entry string) (users []*record.Release) {
	if !datadir.IsShared(entry) {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(h.records)) {
		service := h.records[name]
		isIt := func(theirs string) bool { return datadir.Of(h.root, name).Same(theirs, entry) }
		if service.Runs() && slices.ContainsFunc(service.Current().Spec.Settings.Entries(), isIt) {
			users = append(users, service.Current())
		}
	}
	return users
}

// checkMoveToShared fails if a directory cannot take the place of a shared one that is blank.
func (r *dataReview) checkMoveToShared(from, to string) error {
	if !datadir.IsShared(to) {
		return nil
	}
	for _, other := range r.steps {
		theirs := datadir.Of(r.root, other.service())
		for source, target := range other.dataMoves(r.root) {
			if target == to && theirs.Holds(source, to) && !datadir.SameDir(theirs.Dir(source), r.store.Dir(from)) {
				return r.cannotMove(from, to, "the "+describeEntry(source)+" of "+other.service()+" would move there too")
			}
		}
	}
	for _, user := range r.usersOf(to) {
		// Its mount would stay on the directory that is replaced.
		if name := user.Spec.Service; user.Spec.Settings.Container != nil {
			return fault.New(fault.Refused, "the %s of %s cannot become the %s while the container of %s has that open", describeEntry(from), r.service(), describeEntry(to), name).
				Fix("Run `fleet service stop %s`, deploy again, and then run `fleet service restart %[1]s`.", name)
		}
	}
	return nil
}
