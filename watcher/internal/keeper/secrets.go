package keeper

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
)

const presentFormat statefile.Format[record.Values] = 1

// vault holds a service's secrets. An earlier release starts with the present values, since the ones
// that it kept may have been revoked. It gets those only where the present ones may be the fault.
type vault struct {
	root, service string
	// present are the newest values that the service was given.
	present record.Values
	// kept are, by release, the values with which it was deployed or last served.
	kept map[int]record.Values
	// onTrial says that the live release has yet to show that its kept values are any better.
	onTrial bool
}

func openVault(root, service string, state *record.Service) *vault {
	v := &vault{root: root, service: service, kept: map[int]record.Values{}}
	for _, release := range state.Releases {
		v.kept[release.Number] = record.KeptSecrets(root, service, release.Number)
	}
	stored, _, _ := presentFormat.Load(v.presentFile()) // The live release's values stand in for it.
	v.present = overlay(v.kept[state.Live], stored)
	return v
}

func (v *vault) presentFile() string {
	return filepath.Join(record.SecretsDir(v.root, v.service), "present.json")
}

// overlay gives each name its value in the last layer that has it.
func overlay(layers ...record.Values) record.Values {
	all := record.Values{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

func only(names []string, values record.Values) record.Values {
	values = maps.Clone(values)
	maps.DeleteFunc(values, func(name, _ string) bool { return !slices.Contains(names, name) })
	return values
}

// newest gives a release the newest values, which may be those that came with an order.
func (v *vault) newest(release *record.Release, ordered record.Values) record.Values {
	return only(release.Spec.Settings.Secrets, overlay(v.kept[release.Number], v.present, ordered))
}

// replaced names the secrets for which a release has kept another value than those. With none kept, it names none.
func (v *vault) replaced(release *record.Release, values record.Values) []string {
	if len(v.kept[release.Number]) == 0 {
		return nil
	}
	return v.kept[release.Number].Differing(values, release.Spec.Settings.Secrets)
}

// supply takes the values that came with an order.
func (v *vault) supply(values record.Values) error { return v.setPresent(overlay(v.present, values)) }

func (v *vault) setPresent(values record.Values) error {
	if maps.Equal(values, v.present) {
		return nil
	}
	if err := presentFormat.Save(v.presentFile(), values); err != nil {
		return err
	}
	v.present = values
	return nil
}

func (v *vault) keep(release int, values record.Values) error {
	if maps.Equal(values, v.kept[release]) {
		return nil
	}
	v.kept[release] = values
	return record.SecretsFormat.Save(record.SecretsFile(v.root, v.service, release), values)
}

// forget deletes the values that no kept release needs. What fails is tried again after the next save.
func (v *vault) forget(state *record.Service) {
	_ = v.setPresent(only(state.SecretNames(), v.present))
	needed := []string{v.presentFile()}
	for number := range v.kept {
		if release := state.Release(number); release == nil || release.Pruned {
			delete(v.kept, number)
		} else {
			needed = append(needed, record.SecretsFile(v.root, v.service, number))
		}
	}
	dir := record.SecretsDir(v.root, v.service)
	entries, _ := os.ReadDir(dir) // There is none for a service without secrets.
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); !slices.Contains(needed, path) {
			_ = os.Remove(path)
		}
	}
}

// valuesFor gives the secrets with which a release should be running.
func (k *keeper) valuesFor(release *record.Release) record.Values {
	var ordered record.Values
	var goesBack bool
	switch a := k.attempt; {
	case a != nil && a.release == release.Number:
		ordered, goesBack = a.order.Secrets, a.oldSecrets != nil
	case release.Number == k.state.Live:
		goesBack = k.state.OldSecrets != nil
	default: // A standby has the values that it would go live with.
		goesBack = k.onlyValuesChanged(k.state.Current(), release, nil) != nil
	}
	if kept := k.vault.kept[release.Number]; goesBack && len(kept) > 0 {
		return kept
	}
	return k.vault.newest(release, ordered)
}

// oldSecrets is a return to kept values.
type oldSecrets struct {
	names []string
	why   string
}

// onlyValuesChanged gives the return to kept values without which going from one release to the other would change nothing.
func (k *keeper) onlyValuesChanged(from, to *record.Release, ordered record.Values) *oldSecrets {
	if from == nil || to == nil || !record.SameSource(from, to) {
		return nil
	}
	replaced := k.vault.replaced(to, k.vault.newest(to, ordered))
	if len(k.vault.kept[from.Number].Differing(k.vault.kept[to.Number], replaced)) == 0 {
		return nil
	}
	return &oldSecrets{replaced, fmt.Sprintf("release %d differs from it in nothing else", from.Number)}
}

// wentBack is called after a rollback from a release to the one that is live now.
func (k *keeper) wentBack(from int) {
	k.vault.onTrial = false
	if old := k.onlyValuesChanged(k.state.Release(from), k.state.Current(), nil); old != nil {
		k.state.UseOldSecrets(old.names, old.why)
	}
}

// retryWithKept takes a run that never became healthy, and reports whether it is started again with its kept values.
func (k *keeper) retryWithKept(r *run, failure error) bool {
	if _, blameless := errors.AsType[outage](failure); blameless || r.ready {
		return false
	}
	old := oldSecrets{k.vault.replaced(&r.release, r.values), "it did not come up with the present one: " + brief(failure)}
	switch {
	case len(old.names) == 0:
		if k.isLive(r) && k.vault.onTrial {
			k.vault.onTrial, k.state.OldSecrets = false, nil // The present values were not the fault.
		}
		return false
	case k.isCandidate(r):
		k.attempt.oldSecrets = &old
	case k.isLive(r):
		k.vault.onTrial = true
		k.state.UseOldSecrets(old.names, old.why)
		k.save()
		for _, s := range k.waiting {
			s.rejected = fault.New(fault.Failed, "%s: %s", k.service, k.state.Last.Text).
				Fix("Correct %s in WATCHER_SECRETS_FILE, and run `fleet service restart %s`.", strings.Join(old.names, " and "), k.service)
			s.culprit = r
		}
	default:
		return false
	}
	k.tell("start", "release %d did not come up with the present value of %s", r.release.Number, strings.Join(old.names, " and "))
	return true
}

// keepValues stores a run's values once it has the traffic, since it is healthy with them.
func (k *keeper) keepValues(r *run) {
	k.vault.onTrial = false
	if err := k.vault.keep(r.release.Number, r.values); err != nil {
		k.log.Add(0, "saving the secrets: "+err.Error())
	}
}
