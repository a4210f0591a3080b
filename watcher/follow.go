package watcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
	"github.com/fleetpost/fleetpost/watcher/internal/source"
)

const (
	// priorityLock is held by a person's rollback or stop, which should not wait for a followed commit's build.
	priorityLock = "hurry.lock"
	// maxUndeployed bounds the count, and the history that is read for it.
	maxUndeployed = 1000
)

// Follow fetches the branch, and with [Config.Follow] deploys the services whose source has changed. It leaves
// alone those that are protected or stopped, and source that was tried before or that a person decided against.
// A build that fails is tried a few more times, and a migration that was cut off waits for a person.
// A commit that cannot be deployed is an error, and once an [Outcome].
func (w *Watcher) Follow(ctx context.Context) (Result, error) {
	if !w.config.hasBranch() {
		return Result{}, nil
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go w.giveWay(ctx, cancel)
	return inTurn(ctx, w, func(t *turn) (Result, error) {
		if err := t.fetch(ctx, fetchTimeout); err != nil {
			return Result{}, err
		}
		t.Blocked = ""
		if !t.config.Follow {
			return Result{}, nil
		}
		result, err := t.follow(ctx)
		if err == nil || ctx.Err() != nil {
			return result, err
		}
		failure, blamed := errors.AsType[sourceFailure](err)
		if !blamed {
			t.Blocked = t.briefWithFix(err)
		}
		t.noteFailure(t.Head, failure.service, err)
		return result, err
	})
}

func (t *turn) follow(ctx context.Context) (Result, error) {
	desired, err := t.desiredAt(ctx, t.Head)
	records, unreadable := t.watcher.records()
	if err := fault.Join(err, unreadable); err != nil {
		return Result{}, err
	}
	var due []string
	for _, w := range desired {
		t.Sources[w.Name] = w.source()
		service := cmp.Or(records[w.Name], &record.Service{})
		switch live := service.Current(); {
		case t.marked(w.Name) && !t.retryDue(w.Name):
		case live != nil && sourceOf(live) == w.source(), t.decidedBefore(w, service):
			t.Marks[w.Name] = mark{Source: w.source()}
		case w.Protected || live != nil && live.Spec.Settings.Protected || service.Stopped:
		default:
			due = append(due, w.Name)
		}
	}
	if len(due) == 0 {
		return Result{}, nil
	}
	// The others wait too, since they may need what the migration makes.
	if cutOff := t.unfinishedMigrations().first(due...); cutOff != nil {
		return Result{}, cutOff
	}
	plan, err := t.compare(ctx, t.Head, due)
	if err != nil {
		return Result{}, err
	}
	return t.ship(ctx, plan, Intent{})
}

// takePriority makes a running [Watcher.Follow] stop, until done is called.
func (w *Watcher) takePriority(ctx context.Context) (done func()) {
	unlock, err := statefile.Lock(ctx, w.config.path(priorityLock))
	if err != nil {
		return func() {} // Whatever is wrong, the turn's own lock reports it.
	}
	return unlock
}

// giveWay cancels following when a person's request holds the priority lock.
func (w *Watcher) giveWay(ctx context.Context, cancel context.CancelCauseFunc) {
	for held := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(200 * time.Millisecond):
		}
		unlock, err := statefile.TryLock(w.config.path(priorityLock))
		held++
		if unlock != nil || err != nil {
			held = 0
		}
		if unlock != nil {
			unlock()
		}
		// A lock that is seen held only once may be another follower making this same check.
		if held == 2 {
			cancel(errors.New("following gave way to a person's request"))
		}
	}
}

// survey compares the head with what is live, so that status has only to read the result.
func (t *turn) survey(ctx context.Context) error {
	t.BadManifest, t.Undeployed = "", 0
	if t.Head == "" || !t.config.hasBranch() {
		return nil
	}
	desired, err := t.desiredAt(ctx, t.Head)
	if err != nil && !fault.Is(err, fault.Failed) {
		t.BadManifest = t.brief(err.Error())
		return context.Cause(ctx)
	}
	records, unreadable := t.watcher.records()
	if err := fault.Join(err, unreadable); err != nil {
		return err
	}
	clear(t.Sources)
	for _, w := range desired {
		t.Sources[w.Name] = w.source()
	}
	undeployed := map[string]bool{}
	for _, w := range desired {
		live := cmp.Or(cmp.Or(records[w.Name], &record.Service{}).Current(), &record.Release{})
		if sourceOf(live) == w.source() {
			continue
		}
		var paths []string
		if live.Tree != w.tree {
			paths, err = t.repo.Paths(ctx, t.Head, cmp.Or(w.Path, "."), w.settings.Inputs)
			if err != nil {
				return err
			}
		}
		if digest(live.Spec.Settings) != digest(w.settings) {
			paths = append(paths, t.config.Manifest)
		}
		commits, err := t.repo.Log(ctx, live.Commit, t.Head, maxUndeployed, paths...)
		if err != nil {
			return err
		}
		for _, commit := range commits {
			undeployed[commit.ID] = true
		}
	}
	t.Undeployed = min(len(undeployed), maxUndeployed)
	return nil
}

// retryPauses come between the tries of a build that fails. The first ends with the next cycle.
var retryPauses = []time.Duration{0, time.Minute, 5 * time.Minute, 30 * time.Minute}

// mark records a version of a service's source that following must skip: it was tried, or a person decided against it.
type mark struct {
	Source  string `json:"source"`
	Failure string `json:"failure,omitempty"`
	// Builds counts the times that its build has failed, and Built is the last of them.
	Builds int       `json:"builds,omitempty"`
	Built  time.Time `json:"built,omitzero"`
	// With is a service that failed in the same deploy. This one is tried again when that one is.
	With       string `json:"with,omitempty"`
	WithSource string `json:"with_source,omitempty"`
}

// marked reports whether following has dealt with the service's source at the head.
func (s *state) marked(service string) bool {
	m, found := s.Marks[service]
	return found && m.Source == s.Sources[service] && m.WithSource == s.Sources[m.With]
}

// retryDue reports whether the build that held a marked service back has had its pause.
func (s *state) retryDue(service string) bool {
	m := s.Marks[service]
	if m.With != "" {
		m = s.Marks[m.With]
	}
	// A clock that was set back must not stretch the pause.
	return 0 < m.Builds && m.Builds <= len(retryPauses) && time.Since(m.Built).Abs() >= retryPauses[m.Builds-1]
}

// blame marks the source that failed, so that following neither tries it again nor ships the rest of its plan without it.
func (t *turn) blame(plan *storedPlan, err error) {
	failure, found := errors.AsType[sourceFailure](err)
	isHeads := func(s step) bool { return sourceOf(&s.Release) == t.Sources[s.service()] }
	if !found || !slices.ContainsFunc(plan.Steps, func(s step) bool { return s.service() == failure.service && isHeads(s) }) {
		return
	}
	for _, s := range plan.Steps {
		if name := s.service(); name != failure.service && isHeads(s) && (!t.marked(name) || t.retryDue(name)) {
			t.Marks[name] = mark{Source: t.Sources[name], With: failure.service, WithSource: t.Sources[failure.service]}
		}
	}
	last, attempt := t.Marks[failure.service], ""
	next := mark{Source: t.Sources[failure.service]}
	if !t.marked(failure.service) {
		last = mark{}
	}
	// Source that a person decided against is not shipped because their own try at it failed.
	if decided := last.Source != "" && last.Builds == 0 && last.With == ""; failure.inBuild && !decided && t.config.Follow {
		next.Builds, next.Built = min(last.Builds, len(retryPauses))+1, time.Now().UTC()
		attempt = fmt.Sprintf(", try %d of %d", next.Builds, len(retryPauses)+1)
	}
	next.Failure = t.brief(fmt.Sprintf("commit %.12s%s: %v", plan.Commit, attempt, err))
	t.Marks[failure.service] = next
}

// decidedBefore stands in for a mark that was lost. It reports whether the service's record
// leaves any doubt that a person or a keeper has turned the head's source down.
func (t *turn) decidedBefore(w desiredService, service *record.Service) bool {
	if t.Marks[w.Name].Source != "" {
		return false
	}
	if service.Live == 0 {
		wasRemoved := service.Turns > 0 && len(service.Releases) == 0
		return wasRemoved || service.Lost
	}
	return slices.ContainsFunc(service.Releases, func(r record.Release) bool {
		// Format 1 knew a source by git's tree alone, had no inputs, and had another default for the standby.
		r.Spec.Settings.Standby = w.settings.Standby
		sameTree := r.Tree == w.tree || len(w.Inputs) == 0 && source.StoredTree(r.Tree) == source.StoredTree(w.tree)
		return r.Commit == t.Head || sameTree && digest(r.Spec.Settings) == digest(w.settings)
	})
}
