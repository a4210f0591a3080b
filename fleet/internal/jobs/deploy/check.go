package deploy

import (
	"context"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/doctor"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/watcher"
)

// Check implements [jobs.Kind].
func (d *Deploys) Check(_ context.Context, found *doctor.Diagnosis) {
	if !d.isWatcher() {
		return
	}
	if _, err := d.watcher(); found.Failed("watcher", err) {
		return
	}
	status := d.deployment()
	s, _ := d.self.Settings.Watcher()
	if doctor.OpenToOthers(s.SecretsFile) {
		found.Warn("watcher", "other users can read "+s.SecretsFile, doctor.ChmodFix(s.SecretsFile))
	}
	if status.FetchError != "" {
		found.Warn("watcher", "the last fetch failed: "+status.FetchError, "Check REPO_REMOTE, WATCHER_BRANCH and WATCHER_GITHUB_TOKEN, then run `fleet validate`.")
	} else if status.Head == "" && s.Remote != watcher.BundlesOnly {
		found.Warn("watcher", "nothing has been fetched from REPO_REMOTE yet", "Run `fleet validate`.")
	}
	known, _ := d.peers.View() // The doctor has already reported it if it cannot be read.
	for _, name := range s.Notify {
		if err := known.CheckOther(name); err != nil {
			found.Warn("watcher", "WATCHER_NOTIFY: "+err.Error(), fault.From(err).Hint)
		}
	}
	if status.Problem != "" {
		found.Warn("watcher", status.Problem, "Correct that, then push a commit or run `fleet deploy --ref`.")
	}
	for _, service := range status.Services {
		if service.Problem != "" {
			found.Warn("watcher", service.Name+": "+service.Problem, "Run `"+service.Fix+"`.")
		} else if service.State == descriptors.ServiceDown || service.State == descriptors.ServiceDegraded {
			found.Warn("watcher", service.Name+" is "+string(service.State), "Run `fleet sync --wait`, and see `fleet logs --service "+service.Name+"`.")
		}
	}
	found.Pass("watcher", "nothing is wrong with it or its services")
}
