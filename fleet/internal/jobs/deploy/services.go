package deploy

import (
	"cmp"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/fault"
)

// Published says whose word a piece of status is, and how old.
type Published struct {
	Machine string `json:"machine"`
	// AsOf is now for this machine, and for another its last cycle that this one has seen.
	AsOf       time.Time `json:"as_of"`
	AgeSeconds int       `json:"age_seconds"`
}

// Watching is a watcher and its branch. The fields are those of [descriptors.Deployment].
type Watching struct {
	Published
	Branch     string `json:"branch,omitempty"`
	Head       string `json:"head,omitempty"`
	Follow     bool   `json:"follow"`
	Undeployed int    `json:"undeployed"`
	FetchError string `json:"fetch_error,omitempty"`
	Rewritten  string `json:"rewritten,omitempty"`
	Problem    string `json:"problem,omitempty"`

	MissingSecrets []descriptors.MissingSecrets `json:"missing_secrets,omitempty"`
}

// Service is a service on some machine.
type Service struct {
	Published
	descriptors.Service
}

// Services is what watchers run.
type Services struct {
	Watchers []Watching `json:"watchers"`
	Services []Service  `json:"services"`
	// Summary compares the machines, service by service.
	Summary []ServiceSummary `json:"summary"`
}

// Release is a release on some machine.
type Release struct {
	Published
	descriptors.Release
}

// UsualReleases is how many the commands and tools list unless told otherwise.
const UsualReleases = 20

// Releases is newest first.
type Releases struct {
	Releases []Release `json:"releases"`
	Total    int       `json:"total"`
}

type publishedDeployment struct {
	Published
	*descriptors.Deployment
}

// deployments gives the status of the watchers that a selector matches. With none it gives that of all, this machine first.
func (d *Deploys) deployments(selector string) (found []publishedDeployment, err error) {
	if selector == d.self.Name && !d.isWatcher() {
		return nil, noWatcher(selector)
	}
	known, err := d.peers.View()
	if err != nil {
		return nil, err
	}
	terms, names := peers.ParseSelector(selector), append([]string{d.self.Name}, known.Others...)
	if selector != "" {
		names, err = known.Select(terms)
		if err != nil {
			return nil, err
		}
	}
	for _, name := range names {
		asOf, status := known.Now, (*descriptors.Deployment)(nil)
		if p := known.Peers[name]; name == d.self.Name {
			status = d.deployment()
		} else if p.Descriptor != nil {
			asOf, status = cmp.Or(p.LastCycle, p.Descriptor.Published), p.Descriptor.Deployment
		}
		switch {
		case status != nil:
			found = append(found, publishedDeployment{Published{name, asOf.UTC().Truncate(time.Second), max(int(known.Now.Sub(asOf).Seconds()), 0)}, status})
		case slices.Contains(terms, name):
			return nil, noWatcher(name)
		}
	}
	if selector != "" && len(found) == 0 {
		return nil, fault.New(fault.Refused, "no machine of %.60q has a deploy watcher", selector).Fix("`fleet services` lists those that have one.")
	}
	return found, nil
}

// Services reads local files only. With no selector it covers every watcher.
func (d *Deploys) Services(selector string) (Services, error) {
	deployments, err := d.deployments(selector)
	list := Services{Watchers: []Watching{}, Services: []Service{}, Summary: summarise(deployments)}
	for _, p := range deployments {
		list.Watchers = append(list.Watchers, Watching{p.Published, p.Branch, p.Head, p.Follow, p.Undeployed, p.FetchError, p.Rewritten, p.Problem, p.MissingSecrets})
		for _, service := range p.Services {
			if p.Machine != d.self.Name {
				service.Last = jobs.AimAt(p.Machine, service.Last)
			}
			list.Services = append(list.Services, Service{p.Published, service})
		}
	}
	return list, err
}

// Releases reads local files only. With no selector it covers every watcher, and with a count of zero gives all.
func (d *Deploys) Releases(selector string, count int) (Releases, error) {
	if count < 0 {
		return Releases{}, fault.New(fault.BadInput, "cannot list %d releases", count).Fix("Give a count above 0, or 0 for all.")
	}
	deployments, err := d.deployments(selector)
	all := []Release{}
	for _, p := range deployments {
		for _, release := range p.Releases {
			all = append(all, Release{p.Published, release})
		}
	}
	if len(deployments) > 1 { // One machine's are in order whatever its clock has done.
		slices.SortStableFunc(all, func(a, b Release) int { return b.Created.Compare(a.Created) })
	}
	return Releases{all[:min(cmp.Or(count, len(all)), len(all))], len(all)}, err
}
