package watcher

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/fleetpost/fleetpost/descriptors/manifest"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
	"github.com/fleetpost/fleetpost/watcher/internal/runtimes"
)

// desiredService is a service as one commit wants it on this machine.
type desiredService struct {
	manifest.Service
	settings runtimes.Settings
	// tree is empty if the service has no path, or the commit lacks it.
	tree string
}

func (t *turn) desiredAt(ctx context.Context, commit string) (desired []desiredService, err error) {
	m, err := manifest.AtCommit(ctx, t.repo.Repo, commit, t.config.Manifest)
	if err != nil {
		return nil, err
	}
	for _, service := range m.For(t.config.Machine) {
		w := desiredService{Service: service, settings: settingsOf(service)}
		if service.Path != "" {
			w.tree, err = t.repo.Tree(ctx, commit, service.Path, w.settings.Inputs)
			if err != nil {
				return nil, err
			}
		}
		desired = append(desired, w)
	}
	return desired, nil
}

func settingsOf(s manifest.Service) runtimes.Settings {
	settings := runtimes.Settings{
		Path: s.Path, Protected: s.Protected, Listen: s.Listen,
		Process: (*runtimes.Process)(s.Process), Container: (*runtimes.Container)(s.Container),
		Replace: s.Strategy == manifest.Replace, Standby: s.Standby, After: s.After, Data: s.Data,
		Env: s.Env, Secrets: s.Secrets, Health: runtimes.Health(s.Health), Inputs: s.AllInputs(), SharedData: s.SharedData,
	}
	if len(s.Migrate) > 0 {
		settings.Migration = &runtimes.Migration{Command: s.Migrate, Timeout: s.MigrateTimeout}
	}
	return settings
}

// digest identifies values by their JSON.
func digest(values ...any) string {
	data, _ := json.Marshal(values) // They are plain data.
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:12])
}

// source identifies all that the repository says of the service.
func (w desiredService) source() string { return digest(w.tree, w.settings) }

func sourceOf(r *record.Release) string { return digest(r.Tree, r.Spec.Settings) }

// buildInputs identifies what a build depends on. Releases that agree in it share an artifact.
func buildInputs(tree string, s runtimes.Settings) string {
	// In Settings an empty list has the same JSON as nil, which is what it becomes once stored.
	inputs := runtimes.Settings{Data: s.Data, SharedData: s.SharedData, Inputs: s.Inputs}
	if s.Container != nil {
		inputs.Container = &runtimes.Container{Dockerfile: s.Container.Dockerfile, Image: s.Container.Image}
	} else {
		inputs.Process, inputs.Env = &runtimes.Process{Build: s.Process.Build}, s.Env
	}
	return digest(tree, inputs)
}

// changedSettings names the manifest's keys that differ. It gives no value of env, which may be private.
func changedSettings(old, next runtimes.Settings) (changes []string) {
	for _, key := range []struct {
		name      string
		old, next any
	}{
		{"path", old.Path, next.Path}, {"protected", old.Protected, next.Protected}, {"listen", old.Listen, next.Listen},
		{"process", old.Process, next.Process}, {"container", old.Container, next.Container},
		{"strategy", old.Replace, next.Replace}, {"standby", old.Standby, next.Standby}, {"health", old.Health, next.Health},
		{"after", fmt.Sprint(old.After), fmt.Sprint(next.After)}, {"data", fmt.Sprint(old.Data), fmt.Sprint(next.Data)},
		{"secrets", fmt.Sprint(old.Secrets), fmt.Sprint(next.Secrets)}, {"inputs", old.Inputs, next.Inputs},
		{"shared_data", old.SharedData, next.SharedData}, {"migrate", old.Migration, next.Migration},
	} {
		if digest(key.old) != digest(key.next) {
			changes = append(changes, key.name)
		}
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(old.Env)), maps.Keys(next.Env))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		was, had := old.Env[name]
		if is, has := next.Env[name]; was != is || had != has {
			changes = append(changes, "env."+name)
		}
	}
	return changes
}
