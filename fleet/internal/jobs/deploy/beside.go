package deploy

import (
	"context"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/doctor"
)

// besideWatcher is what the kinds of job share that look into running services. They can last for hours, so each
// has a worker of its own, and none takes the watcher's turn. Grants, secrets and checks are those of [Deploys].
type besideWatcher struct{ deploys *Deploys }

// Grants implements [jobs.Kind].
func (besideWatcher) Grants() []string { return nil }

// Secrets implements [jobs.Kind].
func (besideWatcher) Secrets() []string { return nil }

// Check implements [jobs.Kind].
func (besideWatcher) Check(context.Context, *doctor.Diagnosis) {}

// Describe says that there is a watcher, unless [Deploys] has done so.
func (b besideWatcher) Describe(self *descriptors.Machine) (warning string) {
	if self.Deployment != nil {
		return ""
	}
	return b.deploys.Describe(self)
}
