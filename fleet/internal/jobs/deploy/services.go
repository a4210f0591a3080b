package deploy

import (
	"cmp"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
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

// deployments gives one watcher's status, or with no name that of all, this machine first.
func (d *Deploys) deployments(machine string) (found []publishedDeployment, err error) {
	if machine == d.self.Name && !d.isWatcher() {
		return nil, noWatcher(machine)
	}
	known, err := d.peers.View()
	if err != nil {
		return nil, err
	}
	names := []string{machine}
	if machine == "" {
		names = append([]string{d.self.Name}, known.Others...)
	} else if machine != d.self.Name {
		if err := known.CheckOther(machine); err != nil {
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
		if status != nil {
			found = append(found, publishedDeployment{Published{name, asOf.UTC().Truncate(time.Second), max(int(known.Now.Sub(asOf).Seconds()), 0)}, status})
		}
	}
	if machine != "" && len(found) == 0 {
		return nil, noWatcher(machine)
	}
	return found, nil
}

// Services reads local files only. With no machine it covers every watcher.
func (d *Deploys) Services(machine string) (Services, error) {
	deployments, err := d.deployments(machine)
	list := Services{Watchers: []Watching{}, Services: []Service{}}
	for _, p := range deployments {
		list.Watchers = append(list.Watchers, Watching{p.Published, p.Branch, p.Head, p.Follow, p.Undeployed, p.FetchError, p.Rewritten, p.Problem})
		for _, service := range p.Services {
			if p.Machine != d.self.Name {
				service.Last = jobs.AimAt(p.Machine, service.Last)
			}
			list.Services = append(list.Services, Service{p.Published, service})
		}
	}
	return list, err
}

// Releases reads local files only. With no machine it covers every watcher, and with a count of zero gives all.
func (d *Deploys) Releases(machine string, count int) (Releases, error) {
	if count < 0 {
		return Releases{}, fault.New(fault.BadInput, "cannot list %d releases", count).Fix("Give a count above 0, or 0 for all.")
	}
	deployments, err := d.deployments(machine)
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
