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

// migration is the run of a new release's migrate command. Only a turn has one, so two never overlap.
type migration struct {
	*operation
	release record.Release
}

func (m migration) run(ctx context.Context) error {
	service, begun := m.release.Spec.Service, m.unfinishedMigrations()
	values, err := m.secretsOf(service, m.release.Spec.Settings.Secrets)
	if err != nil {
		return err
	}
	if err := m.prepare(ctx); err != nil {
		return err
	}
	if err := begun.add(m.release); err != nil {
		return fmt.Errorf("recording the migration of %s: %w", service, err)
	}
	output := m.newOutput(ctx, service)
	err = m.execute(ctx, values, output)
	if err != nil && ctx.Err() != nil {
		m.cutOff(ctx)
		return fmt.Errorf("the migration of %s was cut off, and may be half done: %w", service, context.Cause(ctx))
	}
	begun.remove(service)
	if err == nil {
		return nil
	}
	m.reject(ctx, "its migration failed: "+err.Error())
	failure := fault.New(fault.Failed, "the migration of %s failed: %w", service, output.quote(err)).
		Fix("What was live stays live, and what the migration changed stays changed. See `fleet logs --service %s`, correct it, and deploy again.", service)
	return sourceFailure{error: failure, service: service}
}

// prepare finds what stands in the way through no fault of the migration.
func (m migration) prepare(ctx context.Context) error {
	spec := m.release.Spec
	if err := runtimes.EndAbandoned(ctx, m.config.Dir); err != nil {
		return fmt.Errorf("the migration of %s cannot start, since an earlier one may still run: %w", spec.Service, err)
	}
	if _, err := runtimes.For(m.config.Dir, spec).Present(ctx); err != nil {
		return err
	}
	for _, other := range spec.Settings.After {
		if err := m.await(ctx, other); err != nil {
			return fmt.Errorf("the migration of %s needs %s: %w", spec.Service, other, err)
		}
	}
	return context.Cause(ctx)
}

// await returns when a service serves. It gives a keeper that runs no secrets, since new values would restart the service.
func (m migration) await(ctx context.Context, service string) error {
	order := control.Order{Verb: control.Await}
	err := control.Send(ctx, record.Dir(m.config.Dir, service), order, func(string, string) {})
	if errors.Is(err, control.ErrNoKeeper) || errors.Is(err, control.ErrLost) {
		return m.orderWithRetry(ctx, service, order)
	}
	return err
}

func (m migration) execute(ctx context.Context, values map[string]string, output io.Writer) error {
	spec, number := m.release.Spec, m.release.Number
	dir, timeout := record.Dir(m.config.Dir, spec.Service), spec.Settings.Migration.Timeout
	m.tell(ctx, "migrate", spec.Service, "%s: running the migration of release %d", spec.Service, number)
	_, _ = fmt.Fprintf(&serviceOutput{dir: dir}, "running the migration of release %d", number) // It never fails.
	limited, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it did not end within %s, its migrate_timeout", timeout))
	defer cancel()
	masked := secrets.NewWriter(io.MultiWriter(&serviceOutput{dir: dir, release: number}, output), m.hidden)
	code, err := runtimes.For(m.config.Dir, spec).Once(limited, spec.Settings.Migration.Command, values, masked)
	_ = masked.Close() // Its writers never fail.
	if err == nil && code != 0 {
		return fmt.Errorf("it exited with code %d", code)
	}
	return err
}

func (m migration) cutOff(ctx context.Context) {
	m.unfinishedMigrations().noteCutOff(m.release)
	m.reject(ctx, wasCutOff)
}

// reject lists the release, which was never started, among the failed ones.
func (m migration) reject(ctx context.Context, reason string) {
	order := control.Order{Verb: control.Reject, Release: m.release, Reason: m.brief(reason)}
	_ = m.orderWithRetry(context.WithoutCancel(ctx), m.release.Spec.Service, order) // The deploy's own failure says the same.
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
func (o *operation) describeMigrations(plan *storedPlan, records map[string]*record.Service) {
	for _, s := range plan.Steps {
		change, due := plan.change(s.service()), s.Release.Spec.Settings.Migration
		if _, cutOff := o.unfinishedMigrations().find(s.service()); cutOff {
			change.Why = append(change.Why, "its last migration was cut off, and may be half done")
		}
		if due != nil {
			change.Why = append(change.Why, "the deploy will run its migration: "+o.subject(strings.Join(due.Command, " ")))
		}
		if err := plan.checkAfter(s, records); err != nil && change.Refusal == nil {
			change.Refusal = fault.From(err)
		}
	}
}
