package keeper

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/internal/clip"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
	"github.com/fleetpost/fleetpost/watcher/internal/runtimes"
	"github.com/fleetpost/fleetpost/watcher/internal/servicelog"
)

// run is one life of a release, from its start until all of it has ended.
type run struct {
	release record.Release
	values  record.Values
	// needs is the number of good checks in a row that make it ready.
	needs  int
	cancel context.CancelFunc
	// watched closes when it is no longer being started or checked.
	watched chan struct{}
	output  *output

	// The rest is under the keeper's lock.
	instance       *runtimes.Instance
	began, checked time.Time
	passes, misses int
	lastMiss       error
	ready          bool
	// A spent run will never be live again, but may serve until its successor is ready. A dead one cannot serve.
	spent, dead, retiring bool
	// A sick run has failed its probation, so requests wait for its successor.
	sick bool
	// drained closes when the traffic that it had is over.
	drained chan struct{}
}

// output takes what an instance prints, already masked and in whole lines.
type output struct {
	log     *servicelog.Log
	release int
	excerpt *clip.Buffer
	masked  *secrets.Writer
}

func (o *output) Write(lines []byte) (int, error) {
	o.log.Add(o.release, string(lines))
	return o.excerpt.Write(lines)
}

// outage is a failure to start that is not the release's, such as a container engine that is not up yet.
type outage struct{ error }

func (k *keeper) newRun(release *record.Release, values record.Values) *run {
	r := &run{
		release: *release, values: values, watched: make(chan struct{}), began: time.Now(),
		output: &output{log: k.log, release: release.Number, excerpt: clip.New(2000)},
	}
	r.output.masked = secrets.NewWriter(r.output, slices.Collect(maps.Values(values)))
	return r
}

func (k *keeper) launch(release *record.Release, needs int) *run {
	r := k.newRun(release, k.valuesFor(release))
	r.needs = needs
	k.tell("start", "starting release %d", release.Number)
	k.follow(r, func(ctx context.Context) error {
		instance, err := k.start(ctx, r)
		if err != nil {
			return err
		}
		k.change(func() { r.instance, r.began = instance, time.Now() })
		return k.watch(ctx, r, instance)
	})
	return r
}

// adopt goes on with the instance that was serving when the last keeper died, if it still should, and gives it.
func (k *keeper) adopt(s *takeover) []runtimes.Handle {
	if !k.state.Runs() || k.state.Live != s.Release {
		_ = s.output.Close() // A nil one does nothing.
		return nil
	}
	live := k.state.Current()
	r := k.newRun(live, k.vault.kept[live.Number])
	instance, err := runtimes.For(k.root, live.Spec).Adopt(s.Instance, s.output, r.values, r.output.masked)
	if err != nil {
		_ = s.output.Close()
		return nil
	}
	r.instance, r.ready, r.checked = instance, true, time.Now()
	k.follow(r, func(ctx context.Context) error { return k.watch(ctx, r, instance) })
	// It serves even if it is about to be replaced.
	k.switchTo(r)
	return []runtimes.Handle{s.Instance}
}

// follow adds a run to the keeper's list until it is retired. life returns the reason why the run ended.
func (k *keeper) follow(r *run, life func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.Background())
	k.runs, r.cancel = append(k.runs, r), cancel
	go func() {
		defer close(r.watched)
		if err := life(ctx); ctx.Err() == nil {
			k.change(func() { k.died(r, err) })
		}
	}()
}

func (k *keeper) start(ctx context.Context, r *run) (*runtimes.Instance, error) {
	<-k.sweep.done
	runtime := runtimes.For(k.root, r.release.Spec)
	present, err := runtime.Present(ctx)
	if err == nil && r.release.Spec.Settings.Container != nil {
		err = k.sweep.containers(ctx, runtime)
	}
	switch {
	case err != nil:
		return nil, outage{err}
	case !present:
		return nil, errors.New(record.BuildGone)
	case len(r.values) < len(r.release.Spec.Settings.Secrets):
		return nil, outage{fmt.Errorf("its secrets are gone, and `fleet service restart %s` reads them again", k.service)}
	}
	instance, err := runtime.Start(ctx, r.values, r.output.masked)
	if err != nil {
		return nil, fmt.Errorf("it could not be started: %w", err)
	}
	return instance, nil
}

// watch checks an instance until it exits or is retired.
func (k *keeper) watch(ctx context.Context, r *run, instance *runtimes.Instance) error {
	const firstPause, maxStartPause = 10 * time.Millisecond, time.Second
	health := r.release.Spec.Settings.Health
	running, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		select {
		case <-instance.Exited():
			stop()
		case <-running.Done():
		}
	}()
	late := time.AfterFunc(health.StartWithin, func() { k.change(func() { k.overdue(r) }) })
	defer late.Stop()
	// Until its first answer it is asked more often, so that a restart is not an interval long.
	for pause, answered := firstPause, false; running.Err() == nil; {
		err := instance.Check(running)
		answered = answered || err == nil
		if answered {
			pause = health.Interval
		} else {
			pause = min(pause*3/2, maxStartPause, health.Interval)
		}
		if answered && err != nil {
			sleep(running, 20*time.Millisecond) // If it is exiting, that says more than a refused connection.
		}
		if running.Err() == nil {
			k.change(func() { k.checked(r, err) })
		}
		sleep(running, pause)
	}
	if ctx.Err() != nil {
		return nil
	}
	asked, how := instance.Exit()
	if asked {
		// At a shutdown everything is asked to end at once, the keeper too. That is no failure of the release.
		sleep(ctx, 250*time.Millisecond)
	}
	return how
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// retire ends a run once its traffic is over.
func (k *keeper) retire(r *run) {
	r.retiring, r.spent = true, true
	r.cancel()
	drained, named := r.drained, k.named
	k.inBackground(func() {
		<-r.watched
		<-named
		if drained != nil {
			<-drained
		}
		if r.instance == nil {
			return
		}
		if err := errors.Join(r.instance.Stop(), r.output.masked.Close()); err != nil {
			k.log.Add(0, fmt.Sprintf("stopping release %d: %v", r.release.Number, err))
		}
	}, func() {
		k.runs = slices.DeleteFunc(k.runs, func(other *run) bool { return other == r })
	})
}
