package deploy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/internal/lists"
)

// ServiceSummary is one service on all the machines that deploy it from one repository.
type ServiceSummary struct {
	Service string `json:"service"`
	// Differs is set if there is more than one of Versions, of which the most common is first.
	Differs  bool      `json:"differs"`
	Versions []Version `json:"versions"`
	// MissingSecrets have no value on those machines. OldSecrets have another than the service runs with.
	MissingSecrets []SecretOn `json:"missing_secrets"`
	OldSecrets     []SecretOn `json:"old_secrets"`
}

// Version is the machines whose live releases have the same source.
type Version struct {
	// Commits are those that they were deployed from, the most common first.
	Commits  []string `json:"commits"`
	Machines []string `json:"machines"`
}

// SecretOn is a secret's name, and some machines.
type SecretOn struct {
	Secret   string   `json:"secret"`
	Machines []string `json:"machines"`
}

// placement is a service on one machine. It has no commit if it has no live release there.
type placement struct {
	descriptors.Service
	machine, repository string
	missing             []string
}

func placementsOf(p publishedDeployment) map[string]placement {
	all := make(map[string]placement)
	for _, service := range p.Services {
		all[service.Name] = placement{Service: service, machine: p.Machine, repository: p.Repository}
	}
	for _, lack := range p.MissingSecrets {
		all[lack.Service] = placement{all[lack.Service].Service, p.Machine, p.Repository, lack.Secrets}
	}
	return all
}

// summarise sorts by the services' names.
func summarise(deployments []publishedDeployment) []ServiceSummary {
	byName := make(map[string][]placement)
	for _, p := range deployments {
		for name, placed := range placementsOf(p) {
			byName[name] = append(byName[name], placed)
		}
	}
	summaries := []ServiceSummary{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		for _, placed := range byRepository(byName[name]) {
			versions := versionsOf(placed)
			summaries = append(summaries, ServiceSummary{
				Service: name, Differs: len(versions) > 1, Versions: versions,
				MissingSecrets: secretsOn(placed, func(p placement) []string { return p.missing }),
				OldSecrets:     secretsOn(placed, placement.outdated),
			})
		}
	}
	return summaries
}

// outdated leaves out the secrets that are gone from the machine, which count as missing.
func (p placement) outdated() []string {
	return slices.DeleteFunc(slices.Clone(p.OldSecrets), func(name string) bool { return slices.Contains(p.missing, name) })
}

// byRepository puts a machine that names no repository, as under an older release, with the majority.
func byRepository(placed []placement) [][]placement {
	named := slices.DeleteFunc(slices.Clone(placed), func(p placement) bool { return p.repository == "" })
	if len(named) == 0 {
		return [][]placement{placed}
	}
	usual := commonestFirst(named, func(p placement) string { return p.repository })[0][0].repository
	return commonestFirst(placed, func(p placement) string { return cmp.Or(p.repository, usual) })
}

// versionsOf takes two commits for one source if any machine says that they are.
func versionsOf(placed []placement) []Version {
	live := slices.DeleteFunc(slices.Clone(placed), func(p placement) bool { return p.Commit == "" })
	sameAs := make(map[string]string)
	source := func(commit string) string {
		for sameAs[commit] != "" {
			commit = sameAs[commit]
		}
		return commit
	}
	for _, p := range live {
		if from, to := source(p.Commit), source(cmp.Or(p.SourceCommit, p.Commit)); from != to {
			sameAs[from] = to
		}
	}
	versions := []Version{}
	for _, same := range commonestFirst(live, func(p placement) string { return source(p.Commit) }) {
		var version Version
		for _, p := range same {
			version.Machines = append(version.Machines, p.machine)
		}
		for _, ofCommit := range commonestFirst(same, func(p placement) string { return p.Commit }) {
			version.Commits = append(version.Commits, ofCommit[0].Commit)
		}
		versions = append(versions, version)
	}
	return versions
}

func secretsOn(placed []placement, names func(placement) []string) []SecretOn {
	machines := make(map[string][]string)
	for _, p := range placed {
		for _, name := range names(p) {
			machines[name] = append(machines[name], p.machine)
		}
	}
	secrets := []SecretOn{}
	for _, name := range slices.Sorted(maps.Keys(machines)) {
		secrets = append(secrets, SecretOn{name, machines[name]})
	}
	return secrets
}

func commonestFirst(placed []placement, key func(placement) string) [][]placement {
	sets := lists.GroupBy(placed, key)
	slices.SortStableFunc(sets, func(a, b []placement) int { return len(b) - len(a) })
	return sets
}
