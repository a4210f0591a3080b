package watcher

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/watcher/internal/keeper"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
)

const (
	acknowledgedFile = "acknowledged.json"
	keptOutcomes     = 60
)

// OutcomeKind says what happened.
type OutcomeKind string

// The kinds of outcome. FollowFailed is a followed commit that could not be deployed, or any whose migration a crash cut off.
const (
	Proven          OutcomeKind = record.Proven
	RolledBack      OutcomeKind = record.RolledBack
	Degraded        OutcomeKind = record.Degraded
	OldSecrets      OutcomeKind = record.OldSecrets
	KeeperRestarted OutcomeKind = record.Revived
	FollowFailed    OutcomeKind = "failed"
)

// Outcome is something that happened while nobody was waiting for it.
type Outcome struct {
	// ID is the same each time that it is listed.
	ID   string      `json:"id"`
	Kind OutcomeKind `json:"kind"`
	Time time.Time   `json:"time"`
	// Service is empty for a commit that failed as a whole, and Release is zero for any FollowFailed.
	Service string `json:"service,omitempty"`
	Release int    `json:"release,omitempty"`
	Commit  string `json:"commit"`
	// Requester is [Intent.Requester], and empty for a followed commit.
	Requester string `json:"requester,omitempty"`
	Message   string `json:"message"`
}

const acknowledgedFormat statefile.Format[[]string] = 1

// Outcomes lists those that are not yet acknowledged, oldest first. Each service keeps its last 60.
// If one service's record cannot be read, the error comes with the outcomes of the others.
func (w *Watcher) Outcomes() ([]Outcome, error) {
	log, file := w.localFile(acknowledgedFile)
	acknowledged, _, err := damage.Load(log, file, acknowledgedFormat.Load)
	if err != nil {
		return nil, err
	}
	all, err := w.allOutcomes()
	s, unreadable := w.load()
	o := w.begin()
	all = slices.DeleteFunc(all, func(outcome Outcome) bool {
		mayBeTakenBack := s.Pending != nil && slices.Contains(s.Pending.Services, outcome.Service)
		return mayBeTakenBack || slices.Contains(acknowledged, outcome.ID)
	})
	for i := range all {
		all[i].Message = o.mask(all[i].Message)
	}
	return all, errors.Join(err, unreadable)
}

func (w *Watcher) allOutcomes() ([]Outcome, error) {
	s, err := w.load()
	records, unreadable := w.records()
	all := s.FollowFailures
	for name, service := range records {
		for _, o := range service.Outcomes {
			all = append(all, Outcome{o.ID, OutcomeKind(o.Kind), o.Time, name, o.Release, o.Commit, o.Requester, name + ": " + o.Message})
		}
	}
	slices.SortStableFunc(all, func(a, b Outcome) int { return a.Time.Compare(b.Time) })
	return all, errors.Join(err, unreadable)
}

// Acknowledge takes outcomes off the list, once they are safely passed on.
func (w *Watcher) Acknowledge(ids ...string) error {
	log, file := w.localFile(acknowledgedFile)
	return damage.Update(log, file, acknowledgedFormat, func(acknowledged *[]string) error {
		*acknowledged = append(*acknowledged, ids...)
		if all, err := w.allOutcomes(); err == nil {
			*acknowledged = slices.DeleteFunc(*acknowledged, func(id string) bool {
				return !slices.ContainsFunc(all, func(o Outcome) bool { return o.ID == id })
			})
		}
		return nil
	})
}

// noteFailure makes a commit's failure an outcome, once for each kind of failure.
func (t *turn) noteFailure(commit, service string, err error) {
	id := fmt.Sprintf("commit-%.12s-%s", commit, digest(service, fault.From(err).Code)[:6])
	if slices.ContainsFunc(t.FollowFailures, func(o Outcome) bool { return o.ID == id }) {
		return
	}
	what := fmt.Sprintf("commit %.12s", commit)
	if commit == t.Head && t.Branch != "" {
		what += " of " + t.Branch
	}
	message := t.mask(fmt.Sprintf("%s was not deployed: %v", what, err))
	outcome := Outcome{ID: id, Kind: FollowFailed, Time: time.Now().UTC(), Service: service, Commit: commit, Message: message}
	t.FollowFailures = newest(append(t.FollowFailures, outcome), keptOutcomes)
	if t.save() == nil {
		_ = keeper.RunHook(t.config.Dir) // The next cycle finds it too.
	}
}
