package watcher

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors/manifest"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
	"github.com/fleetpost/fleetpost/watcher/internal/runtimes"
)

const (
	keptPlans     = 10
	listedCommits = 20
)

// PlanRequest asks what deploying a commit would change.
type PlanRequest struct {
	Source
	// Only names services. Empty means all of this machine's.
	Only []string
	// Except names services that a later request has taken over.
	Except []string
}

// Plan is what a deploy would do. All that it needs is built.
type Plan struct {
	Fingerprint string `json:"fingerprint"`
	Commit      string `json:"commit"`
	Subject     string `json:"subject"`
	// Services is in the order of the deploy.
	Services []Change `json:"services"`
}

// Action is what a plan does to a service.
type Action string

// The actions. A service that has left the manifest is Unlisted, and runs on until a person removes it.
const (
	Create    Action = "create"
	Update    Action = "update"
	Unchanged Action = "unchanged"
	Unlisted  Action = "unlisted"
)

// Change is a plan's entry for one service.
type Change struct {
	Service   string `json:"service"`
	Action    Action `json:"action"`
	Protected bool   `json:"protected,omitempty"`
	// Replaces is the live release, and FromCommit its commit.
	Replaces   int    `json:"replaces,omitempty"`
	FromCommit string `json:"from_commit,omitempty"`
	// Why gives the reasons in words.
	Why []string `json:"why,omitempty"`
	// Commits gives the short id and subject of the newest commits to its path or inputs that are not live.
	Commits []string `json:"commits,omitempty"`
	// Settings names the manifest's keys that change, such as "listen" or "env.GREETING".
	Settings []string `json:"settings,omitempty"`
	// Refusal is why a deploy would be refused, as things stand.
	Refusal *fault.Error `json:"refusal,omitempty"`
}

// storedPlan is a plan with what it takes to apply it.
type storedPlan struct {
	Plan
	OffBranch bool   `json:"off_branch,omitempty"`
	Steps     []step `json:"steps"`

	// superseded has those of the request's services that are in its Except.
	superseded []string
}

// step is one new release.
type step struct {
	Release  record.Release `json:"release"`
	Replaces int            `json:"replaces"`
	// Shared says that it has the live release's artifact, in which that may have written since.
	Shared bool       `json:"shared,omitempty"`
	Data   dataChange `json:"data,omitzero"`
}

func (p *storedPlan) change(service string) *Change {
	return &p.Services[slices.IndexFunc(p.Services, func(c Change) bool { return c.Service == service })]
}

func (s step) service() string { return s.Release.Spec.Service }

func (r PlanRequest) check() error {
	for _, name := range r.Only {
		if err := manifest.CheckName(name); err != nil {
			return err
		}
	}
	return r.Source.check()
}

// Plan builds the services whose inputs have changed, and changes nothing that runs. The last ten plans are kept.
func (w *Watcher) Plan(ctx context.Context, request PlanRequest) (Plan, error) {
	if err := request.check(); err != nil {
		return Plan{}, err
	}
	return inTurn(ctx, w, func(t *turn) (Plan, error) {
		plan, err := t.draft(ctx, request)
		if err == nil {
			err = t.build(ctx, plan)
		}
		if err != nil {
			return Plan{}, err
		}
		records, err := w.records()
		if err != nil {
			return Plan{}, err
		}
		t.describeData(ctx, plan, records)
		t.describeMigrations(plan, records)
		others := slices.DeleteFunc(t.Plans, func(p storedPlan) bool { return p.Fingerprint == plan.Fingerprint })
		t.Plans = append([]storedPlan{*plan}, others[:min(len(others), keptPlans-1)]...)
		return plan.Plan, nil
	})
}

func (t *turn) draft(ctx context.Context, request PlanRequest) (*storedPlan, error) {
	commit, err := t.resolve(ctx, request.Source)
	if err != nil {
		return nil, err
	}
	only, lost, err := t.narrow(ctx, commit, request)
	if err != nil {
		return nil, err
	}
	plan, err := t.compare(ctx, commit, only)
	if err == nil {
		plan.OffBranch, plan.superseded = request.OffBranch, lost
	}
	return plan, err
}

// compare finds all that differs from what is live, and all that stands in the way, before anything is built.
func (t *turn) compare(ctx context.Context, commit string, only []string) (*storedPlan, error) {
	if err := t.checkSigner(ctx, commit); err != nil {
		return nil, err
	}
	desired, err := t.desiredAt(ctx, commit)
	if err != nil {
		return nil, err
	}
	var listed []string
	for _, w := range desired {
		listed = append(listed, w.Name)
	}
	for _, name := range only {
		if !slices.Contains(listed, name) {
			return nil, fault.New(fault.NotFound, "commit %.12s has no service %s for %s", commit, name, t.config.Machine).
				Fix("Its services there are: %s.", cmp.Or(strings.Join(listed, ", "), "none"))
		}
	}
	records, err := t.watcher.records()
	if err != nil {
		return nil, err
	}
	tip, err := t.repo.Log(ctx, "", commit, 1)
	if err != nil {
		return nil, err
	}
	plan := &storedPlan{Plan: Plan{Commit: commit, Subject: t.subject(tip[0].Subject), Services: []Change{}}}
	for _, w := range desired {
		if len(only) == 0 || slices.Contains(only, w.Name) {
			if err := t.compareService(ctx, plan, w, cmp.Or(records[w.Name], &record.Service{}), listed); err != nil {
				return nil, err
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(records)) {
		if live := records[name].Current(); live != nil && len(only) == 0 && !slices.Contains(listed, name) {
			why := fmt.Sprintf("it has left the manifest, and stays until `fleet service remove %s`", name)
			plan.Services = append(plan.Services, Change{Service: name, Action: Unlisted, Replaces: live.Number, FromCommit: live.Commit, Why: []string{why}})
		}
	}
	plan.noteLeftOut(listed, records)
	return plan, nil
}

// noteLeftOut says where a service would start without one that it should come after.
func (p *storedPlan) noteLeftOut(listed []string, records map[string]*record.Service) {
	for _, s := range p.Steps {
		change := p.change(s.service())
		for _, other := range s.Release.Spec.Settings.After {
			runs := records[other] != nil && records[other].Runs()
			if slices.Contains(listed, other) && !runs && !slices.Contains(p.services(), other) {
				change.Why = append(change.Why, fmt.Sprintf("it comes after %s, which does not run and which this plan does not start", other))
			}
		}
	}
}

func (o *operation) subject(text string) string { return plaintext.Cut(o.mask(text), 120) }

func (t *turn) compareService(ctx context.Context, plan *storedPlan, w desiredService, service *record.Service, listed []string) error {
	if err := t.checkFiles(ctx, plan.Commit, w); err != nil {
		return err
	}
	values, err := t.secretsOf(w.Name, w.Secrets)
	if err != nil {
		return err
	}
	change := Change{Service: w.Name, Action: Create, Protected: w.Protected, Why: []string{"it has no live release"}}
	next := step{Release: record.Release{
		Commit: plan.Commit, Subject: plan.Subject, Tree: w.tree, Secrets: t.digestSecrets(values),
		Spec: runtimes.Spec{Service: w.Name, Settings: w.settings, Host: runtimes.Host()},
	}, Data: dataChangeOf(t.config.Dir, w, service.Current(), listed)}
	if live := service.Current(); live != nil {
		change, err = t.difference(ctx, live, &next)
		if err != nil {
			return err
		}
	}
	switch {
	case service.Stopped && change.Action == Unchanged:
		change.Why = append(change.Why, fmt.Sprintf("it is stopped, and stays so until `fleet service restart %s`", w.Name))
	case service.Stopped:
		change.Why = append(change.Why, "it is stopped, and this starts it")
	}
	plan.Services = append(plan.Services, change)
	if change.Action != Unchanged {
		plan.Steps = append(plan.Steps, next)
	}
	return nil
}

// difference says why next should replace live, and gives it the same artifact if that will do.
func (t *turn) difference(ctx context.Context, live *record.Release, next *step) (Change, error) {
	r, settings := &next.Release, next.Release.Spec.Settings
	change := Change{
		Service: next.service(), Action: Update, Protected: settings.Protected || live.Spec.Settings.Protected,
		Replaces: live.Number, FromCommit: live.Commit, Settings: changedSettings(live.Spec.Settings, settings),
	}
	if live.Tree != r.Tree {
		paths, err := t.repo.Paths(ctx, r.Commit, cmp.Or(settings.Path, "."), settings.Inputs)
		if err != nil {
			return change, err
		}
		commits, err := t.repo.Log(ctx, live.Commit, r.Commit, listedCommits, paths...)
		if err != nil {
			return change, err
		}
		for _, commit := range commits {
			change.Commits = append(change.Commits, fmt.Sprintf("%.12s %s", commit.ID, t.subject(commit.Subject)))
		}
		change.Why = append(change.Why, "its source changed")
		if forward, _ := t.repo.IsAncestor(ctx, live.Commit, r.Commit); !forward { // A commit that is gone is no ancestor.
			change.Why = append(change.Why, fmt.Sprintf("the live commit, %.12s, is not in this one's history", live.Commit))
		}
	}
	if len(change.Settings) > 0 {
		change.Why = append(change.Why, "its settings changed: "+strings.Join(change.Settings, ", "))
	}
	if names := slices.DeleteFunc(t.outdatedSecrets(live), func(name string) bool { return !slices.Contains(settings.Secrets, name) }); len(names) > 0 {
		change.Why = append(change.Why, "its secrets changed: "+strings.Join(names, ", "))
	}
	next.Replaces = live.Number
	if buildInputs(live.Tree, live.Spec.Settings) == buildInputs(r.Tree, settings) {
		r.Spec.Artifact, r.Digest = live.Spec.Artifact, live.Digest
		present, err := runtimes.For(t.config.Dir, r.Spec).Present(ctx)
		if err != nil {
			return change, err
		}
		next.Shared = present
		if !present {
			change.Why = append(change.Why, record.BuildGone)
		}
	}
	if len(change.Why) == 0 {
		change.Action = Unchanged
	}
	return change, nil
}
