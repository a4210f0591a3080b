package watcher

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
)

const (
	// priorityLock is held by a person's rollback or stop, which should not wait for a followed commit's build.
	priorityLock = "hurry.lock"
	// maxUndeployed bounds the count, and the history that is read for it.
	maxUndeployed = 1000
)

// Follow fetches the branch, and with [Config.Follow] deploys the services whose source has changed. It leaves
// alone those that are protected or stopped, and source that was tried before or that a person decided against.
// A build that fails is tried a few more times. A commit that cannot be deployed is an error, and once an [Outcome].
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
			t.Blocked = t.brief(strings.TrimSuffix(err.Error()+". "+fault.From(err).Hint, ". "))
		}
		t.noteFailure(failure.service, err)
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
			paths, err = t.repo.Paths(ctx, t.Head, cmp.Or(w.Path, "."))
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
