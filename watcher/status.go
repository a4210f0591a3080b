package watcher

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/watcher/internal/control"
	"github.com/fleetpost/fleetpost/watcher/internal/record"
)

// listedReleases bounds status, but for the releases that can be rolled back to, which are all listed.
const listedReleases = 50

// listedMissing bounds the services that lack secrets, and the names for each.
const listedMissing = 30

const recordLost = "the record of its releases was lost"

// Status reads local files, and runs no program. If some cannot be read, the error comes with
// what the others say, and is also the status's Problem.
func (w *Watcher) Status() (descriptors.Deployment, error) {
	o := w.begin()
	s, err := w.load()
	records, unreadable := w.records()
	status := descriptors.Deployment{
		Head: s.Head, Undeployed: s.Undeployed, Commits: s.Commits, Rewritten: s.Rewritten, LastRollback: s.LastRollback,
		Repository: s.ForStatus.Repository, MissingSecrets: o.missingSecrets(s.ForStatus.Secrets, records),
		Problem: s.problem(), Services: []descriptors.Service{}, Releases: []descriptors.Release{},
	}
	if w.config.hasBranch() {
		status.Branch, status.Follow = w.config.Branch, w.config.Follow
	}
	if s.FetchError != nil {
		status.FetchError = s.FetchError.Message
	}
	err = errors.Join(err, unreadable)
	if err != nil {
		status.Problem = o.brief(err.Error())
	}
	var releases []descriptors.Release
	for _, name := range slices.Sorted(maps.Keys(records)) {
		service := records[name]
		status.LastRollback = max(status.LastRollback, service.LastRollback)
		if len(service.Releases) > 0 || service.Lost {
			described := o.describeService(name, service)
			described.SourceCommit = s.ForStatus.Origins[service.Live].Commit
			status.Services = append(status.Services, described)
		}
		for _, release := range service.Releases {
			if release.State != record.Candidate {
				releases = append(releases, o.describeRelease(service, &release))
			}
		}
	}
	slices.SortFunc(releases, func(a, b descriptors.Release) int { return b.Number - a.Number })
	for i, release := range releases {
		if i < listedReleases || release.Kept {
			status.Releases = append(status.Releases, release)
		}
	}
	return status, err
}

func (s *state) problem() string {
	for _, name := range slices.Sorted(maps.Keys(s.Marks)) {
		if failure := s.Marks[name].Failure; failure != "" && s.marked(name) {
			return cmp.Or(s.BadManifest, s.Blocked, failure)
		}
	}
	return cmp.Or(s.BadManifest, s.Blocked)
}

func (o *operation) describeService(name string, service *record.Service) descriptors.Service {
	described := descriptors.Service{Name: name, State: descriptors.ServiceUndeployed, Last: o.brief(service.Last.Text), LastAt: service.Last.Time.Truncate(time.Second)}
	live := service.Current()
	if service.Lost {
		described.State = descriptors.ServiceDown
		described.Problem, described.Alert = "it is down, since "+recordLost, true
		described.Fix = fmt.Sprintf("fleet deploy --only %s --ref COMMIT", name)
	}
	if live == nil {
		return described
	}
	described.KeeperRestarted = service.Revived.Truncate(time.Second)
	described.Release, described.Commit, described.Listen = live.Number, live.Commit, live.Spec.Settings.Listen
	switch {
	case service.Stopped:
		described.State = descriptors.ServiceStopped
	case !control.Alive(record.Dir(o.config.Dir, name)):
		described.State = descriptors.ServiceDown
	case service.Degraded:
		described.State, described.Health = descriptors.ServiceDegraded, service.Health
	default:
		described.State, described.Health = descriptors.ServiceRunning, service.Health
	}
	switch {
	case service.Stopped:
	case service.Degraded && live.Reason == record.BuildGone:
		described.Problem, described.Alert = "it is down, since "+record.BuildGone, true
		described.Fix = fmt.Sprintf("fleet deploy --only %s --ref %.12s", name, live.Commit)
	case service.Degraded && service.Left != 0:
		described.Problem = fmt.Sprintf("it is down, since release %d does not come up in the place of release %d, which failed", live.Number, service.Left)
		described.Fix, described.Alert = fmt.Sprintf("fleet rollback --release %d", service.Left), true
	default:
		o.describeSecrets(&described, service)
	}
	return described
}

func (o *operation) describeSecrets(described *descriptors.Service, service *record.Service) {
	// One that is starting may have other values than it last served with.
	names := service.OldSecrets
	if o.config.SecretsFile != "" && service.Health != descriptors.HealthStarting {
		names = o.outdatedSecrets(service.Current())
	}
	if len(names) == 0 {
		return
	}
	described.OldSecrets, described.Fix = names, "fleet service restart "+described.Name
	listed := strings.Join(names, " and ")
	missing := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return o.secrets[name] != "" })
	described.Alert = true
	switch {
	case o.secretsErr != nil:
		described.Problem = o.brief(fmt.Sprintf("it keeps its last value of %s until this is fixed: %v", listed, o.secretsErr))
	case len(missing) > 0 && o.config.SecretsFile != "":
		described.Problem = fmt.Sprintf("it keeps a value of %s that is gone from WATCHER_SECRETS_FILE, so add one there", strings.Join(missing, " and "))
	case slices.ContainsFunc(service.OldSecrets, func(name string) bool { return slices.Contains(names, name) }):
		described.Problem = fmt.Sprintf("it went back to an old value of %s, which may have been revoked, so check WATCHER_SECRETS_FILE", listed)
	default:
		described.Problem, described.Alert = fmt.Sprintf("its value of %s is not the one in WATCHER_SECRETS_FILE", listed), false
	}
}

// missingSecrets looks at the file as it is now, so that adding a value needs no fetch to count.
func (o *operation) missingSecrets(atHead map[string][]string, records map[string]*record.Service) (missing []descriptors.MissingSecrets) {
	if o.config.Remote == "" && o.config.SecretsFile == "" {
		return nil // Its settings are invalid, and may well name a file.
	}
	needed := orEmpty(maps.Clone(atHead))
	for name, service := range records {
		if live := service.Current(); live != nil {
			needed[name] = slices.Concat(needed[name], live.Spec.Settings.Secrets)
		}
	}
	for _, service := range slices.Sorted(maps.Keys(needed)) {
		names := slices.Compact(slices.Sorted(slices.Values(needed[service])))
		names = slices.DeleteFunc(names, func(name string) bool { return o.secrets[name] != "" })
		if len(names) > 0 && len(missing) < listedMissing {
			missing = append(missing, descriptors.MissingSecrets{Service: service, Secrets: names[:min(len(names), listedMissing)]})
		}
	}
	return missing
}

func (o *operation) describeRelease(service *record.Service, r *record.Release) descriptors.Release {
	return descriptors.Release{
		Number: r.Number, Service: r.Spec.Service, Commit: r.Commit, Subject: r.Subject, State: r.State, Created: r.Created,
		Live: r.Number == service.Live, Kept: !r.Pruned, Reason: o.brief(r.Reason),
	}
}
