package watcher

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/watcher/internal/control"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
	"github.com/fleetpost/fleetpost/watcher/internal/runtimes"
	"github.com/fleetpost/fleetpost/watcher/internal/servicelog"
)

// migrate runs a new release's migration. Only a turn runs one, so two never overlap.
func (t *turn) migrate(ctx context.Context, release record.Release) error {
	service := release.Spec.Service
	values, err := t.secretsOf(service, release.Spec.Settings.Secrets)
	if err != nil {
		return err
	}
	if err := t.prepareMigration(ctx, release.Spec); err != nil {
		return err
	}
	if err := t.beginMigration(release); err != nil {
		return fmt.Errorf("recording the migration of %s: %w", service, err)
	}
	output := t.newOutput(ctx, service)
	err = t.runMigration(ctx, release, values, output)
	if err != nil && ctx.Err() != nil {
		t.rejectRelease(ctx, release, "its migration was cut off")
		return fmt.Errorf("the migration of %s was cut off, and may be half done: %w", service, context.Cause(ctx))
	}
	t.forgetMigration(service)
	if err == nil {
		return nil
	}
	t.rejectRelease(ctx, release, "its migration failed: "+err.Error())
	failure := fault.New(fault.Failed, "the migration of %s failed: %w", service, output.quote(err)).
		Fix("What was live stays live, and what the migration changed stays changed. See `fleet logs --service %s`, correct it, and deploy again.", service)
	return sourceFailure{error: failure, service: service}
}

// prepareMigration finds what stands in the way through no fault of the migration.
func (t *turn) prepareMigration(ctx context.Context, spec runtimes.Spec) error {
	if err := runtimes.EndAbandoned(ctx, t.config.Dir); err != nil {
		return fmt.Errorf("the migration of %s cannot start, since an earlier one may still run: %w", spec.Service, err)
	}
	if _, err := runtimes.For(t.config.Dir, spec).Present(ctx); err != nil {
		return err
	}
	for _, other := range spec.Settings.After {
		if err := t.awaitService(ctx, other); err != nil {
			return fmt.Errorf("the migration of %s needs %s: %w", spec.Service, other, err)
		}
	}
	return context.Cause(ctx)
}

// awaitService returns when a service serves. It gives a keeper that runs no secrets, since new values would restart the service.
func (t *turn) awaitService(ctx context.Context, service string) error {
	await := control.Order{Verb: control.Await}
	err := control.Send(ctx, record.Dir(t.config.Dir, service), await, func(string, string) {})
	if errors.Is(err, control.ErrNoKeeper) || errors.Is(err, control.ErrLost) {
		return t.orderWithRetry(ctx, service, await)
	}
	return err
}

func (t *turn) runMigration(ctx context.Context, release record.Release, values map[string]string, output io.Writer) error {
	service, migration := release.Spec.Service, release.Spec.Settings.Migration
	dir := record.Dir(t.config.Dir, service)
	t.tell(ctx, "migrate", service, "%s: running the migration of release %d", service, release.Number)
	_, _ = fmt.Fprintf(&serviceOutput{dir: dir}, "running the migration of release %d", release.Number) // It never fails.
	late := fmt.Errorf("it did not end within %s, its migrate_timeout", migration.Timeout)
	limited, cancel := context.WithTimeoutCause(ctx, migration.Timeout, late)
	defer cancel()
	masked := secrets.NewWriter(io.MultiWriter(&serviceOutput{dir: dir, release: release.Number}, output), t.hidden)
	code, err := runtimes.For(t.config.Dir, release.Spec).Once(limited, migration.Command, values, masked)
	_ = masked.Close() // Its writers never fail.
	if err == nil && code != 0 {
		return fmt.Errorf("it exited with code %d", code)
	}
	return err
}

// rejectRelease lists a release that was never started among the failed ones.
func (t *turn) rejectRelease(ctx context.Context, release record.Release, reason string) {
	order := control.Order{Verb: control.Reject, Release: release, Reason: t.brief(reason)}
	_ = t.orderWithRetry(context.WithoutCancel(ctx), release.Spec.Service, order) // The deploy's own failure says the same.
}

// serviceOutput adds whole lines to a service's log. They go through its keeper if it has one, since a log has one writer.
type serviceOutput struct {
	dir     string
	release int
	// stuck says that the keeper did not answer, and must not hold up every line.
	stuck bool
}

func (s *serviceOutput) Write(lines []byte) (int, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	order := control.Order{Verb: control.Log, Release: record.Release{Number: s.release}, Text: string(lines)}
	if !s.stuck && control.Send(ctx, s.dir, order, func(string, string) {}) == nil {
		return len(lines), nil
	}
	s.stuck = s.stuck || ctx.Err() != nil
	log := servicelog.Open(s.dir)
	log.Add(s.release, string(lines))
	_ = log.Close() // A full disk must not fail the migration.
	return len(lines), nil
}

// checkAfter fails if a step would migrate without a service that it comes after.
func (p *storedPlan) checkAfter(s step, records map[string]*record.Service) error {
	if s.Release.Spec.Settings.Migration == nil {
		return nil
	}
	for _, name := range s.Release.Spec.Settings.After {
		const needs = "the migration of %s comes after %s, which %s"
		switch other := records[name]; {
		case slices.Contains(p.services(), name):
		case other == nil || other.Live == 0:
			return fault.New(fault.Refused, needs, s.service(), name, "is not deployed").Fix("Deploy %s first, or both together.", name)
		case other.Stopped:
			return fault.New(fault.Refused, needs, s.service(), name, "is stopped").Fix("Run `fleet service restart %s`.", name)
		case other.Degraded && other.Health == descriptors.Unhealthy:
			return fault.New(fault.Refused, needs, s.service(), name, "is not healthy").Fix("See `fleet logs --service %s`.", name)
		}
	}
	return nil
}

// describeMigrations adds to a plan the migrations that a deploy would run.
func (t *turn) describeMigrations(plan *storedPlan, records map[string]*record.Service) {
	for _, s := range plan.Steps {
		change, migration := plan.change(s.service()), s.Release.Spec.Settings.Migration
		if _, cutOff := t.unfinishedMigration(s.service()); cutOff {
			change.Why = append(change.Why, "its last migration was cut off, and may be half done")
		}
		if migration != nil {
			change.Why = append(change.Why, "the deploy will run its migration: "+t.subject(strings.Join(migration.Command, " ")))
		}
		if err := plan.checkAfter(s, records); err != nil && change.Refusal == nil {
			change.Refusal = fault.From(err)
		}
	}
}
