package watcher

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/watcher/internal/control"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
	"github.com/fleetpost/fleetpost/watcher/internal/runtimes"
)

const (
	stateFile    = "state.json"
	stateVersion = 1
)

const stateFormat statefile.Format[state] = 1

// state is what the watcher knows beyond its keepers' records. Only the operation whose turn it is writes it.
type state struct {
	// Version is 0 in what format 1 stored.
	Version int `json:"version,omitempty"`
	// Key makes the digests of secrets useless for guessing them.
	Key string `json:"key"`

	Branch     string       `json:"branch,omitempty"`
	Head       string       `json:"head,omitempty"`
	Rewritten  string       `json:"rewritten,omitempty"`
	FetchError *fault.Error `json:"fetch_error,omitempty"`
	// BadManifest and Blocked are why the head is not followed, though no service's source has failed.
	BadManifest string `json:"bad_manifest,omitempty"`
	Blocked     string `json:"blocked,omitempty"`
	Undeployed  int    `json:"undeployed"`
	// Sources identifies each service's source at the last head that had a usable manifest.
	Sources map[string]string `json:"sources"`
	Marks   map[string]mark   `json:"marks"`
	Commits []string          `json:"commits,omitempty"`
	// RepoChecked is when the repository was last searched for damage.
	RepoChecked time.Time `json:"repo_checked,omitzero"`

	// Plans is newest first.
	Plans []storedPlan `json:"plans,omitempty"`
	// Artifacts lists whatever may exist on disk or in the engine, from before its build begins.
	Artifacts   []runtimes.Spec `json:"artifacts,omitempty"`
	LastRelease int             `json:"last_release"`

	// Rollbacks gives the value that LastRollback took at each service's last rollback by a person.
	Rollbacks    map[string]int `json:"rollbacks"`
	LastRollback int            `json:"last_rollback"`

	ForStatus statusNotes `json:"for_status,omitzero"`

	Pending        *switchover `json:"pending,omitempty"`
	Endings        []ending    `json:"endings,omitempty"`
	FollowFailures []Outcome   `json:"follow_failures,omitempty"`
}

// localFile gives a file of the watcher's, and where it is reported if it is damaged: in the folder above.
func (w *Watcher) localFile(name string) (damage.Log, damage.File) {
	return damage.Open(filepath.Dir(w.config.Dir)), damage.File{Name: filepath.Base(w.config.Dir) + "/" + name}
}

// load sets a damaged file aside. The keepers' records make up for most of it: see [turn.catchUp].
func (w *Watcher) load() (*state, error) {
	log, file := w.localFile(stateFile)
	file.Cost = "the stored plans are lost, and following ships no source that was deployed before"
	file.Fix = "See `fleet services`, and run `fleet plan` again if a plan was waiting."
	s, found, err := damage.Load(log, file, stateFormat.Load)
	if !found {
		s.Version = stateVersion
	}
	s.Sources, s.Marks, s.Rollbacks = orEmpty(s.Sources), orEmpty(s.Marks), orEmpty(s.Rollbacks)
	return &s, err
}

func orEmpty[V any](m map[string]V) map[string]V {
	if m == nil {
		return map[string]V{}
	}
	return m
}

// upgrade carries the marks of format 1 over, whose sources were identified otherwise. If they lapsed, following
// would deploy source that has not changed, even source that was rolled back. It must run before the head moves.
func (t *turn) upgrade(ctx context.Context) error {
	if t.Version >= stateVersion {
		return nil
	}
	var desired []desiredService
	if t.Head != "" {
		desired, _ = t.desiredAt(ctx, t.Head) // Without sources, [turn.decidedBefore] stands in for the marks.
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	holding := maps.Clone(t.Marks)
	maps.DeleteFunc(holding, func(name string, _ mark) bool { return !t.marked(name) })
	clear(t.Sources)
	for _, w := range desired {
		t.Sources[w.Name] = w.source()
	}
	for name, m := range holding {
		m.Source, m.WithSource = t.Sources[name], t.Sources[m.With]
		holding[name] = m
	}
	for _, plan := range t.Plans {
		for i := range plan.Steps {
			s := &plan.Steps[i]
			s.Release.Spec.Settings.Standby = false // It may have been only the default.
			if service, err := record.Load(t.config.Dir, s.service()); err == nil && service.Live != 0 {
				s.Data.Former = service.Current().Spec.Settings.Data
			}
		}
	}
	t.Marks, t.Version = holding, stateVersion
	return nil
}

// catchUp reconciles the state with the keepers' records, since either may have been lost or restored from a backup.
func (t *turn) catchUp() (failure error) {
	records, unreadable := t.watcher.records()
	issued := t.LastRelease
	for name, service := range records {
		for _, release := range service.Releases {
			t.LastRelease = max(t.LastRelease, release.Number)
			if release.Number > issued {
				delete(t.Marks, name)
			}
			if !release.Pruned && !slices.ContainsFunc(t.Artifacts, func(spec runtimes.Spec) bool { return spec.Artifact == release.Spec.Artifact }) {
				t.Artifacts = append(t.Artifacts, release.Spec)
			}
		}
		if service.LastRollback > t.Rollbacks[name] {
			t.Rollbacks[name], t.LastRollback = service.LastRollback, max(t.LastRollback, service.LastRollback)
			delete(t.Marks, name)
		}
	}
	for name, m := range t.Marks {
		if wasLive := m.Failure == "" && m.With == ""; wasLive && records[name] == nil && unreadable == nil {
			failure = errors.Join(failure, (&record.Service{Lost: true}).Save(t.config.Dir, name))
		}
	}
	return failure
}

// records gives the keepers' states by service. One that cannot be read is left out, and is the error.
func (w *Watcher) records() (map[string]*record.Service, error) {
	names, failure := record.Names(w.config.Dir)
	all := map[string]*record.Service{}
	for _, name := range names {
		service, err := record.Load(w.config.Dir, name)
		if err == nil && service.Lost && control.Greet(record.Dir(w.config.Dir, name)).Version != 0 {
			service, err = record.Load(w.config.Dir, name) // A keeper that runs rewrites it before it greets.
		}
		if err != nil {
			failure = err
		} else {
			all[name] = service
		}
	}
	return all, failure
}

// newest keeps the end of a list.
func newest[T any](list []T, limit int) []T { return list[max(len(list)-limit, 0):] }
