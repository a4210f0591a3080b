package descriptors

import (
	"slices"
	"strings"
	"time"
)

// Deployment is what a watcher says of its services. It is bounded, holds no secret,
// and stays the same while nothing happens.
type Deployment struct {
	// Branch is the watched branch, and Head its commit at the last fetch. A watcher that takes
	// only bundles has no branch, and its head is the commit last deployed.
	Branch string `json:"branch,omitempty"`
	Head   string `json:"head,omitempty"`
	Follow bool   `json:"follow"`
	// Repository is the first commit of its history. It tells the services of one name in two repositories apart.
	Repository string `json:"repository,omitempty"`
	// Undeployed counts the branch's commits that change a service and are not live.
	Undeployed int `json:"undeployed"`
	// Commits are in the watcher's repository with all of their history, so a bundle can leave them out.
	Commits    []string `json:"commits,omitempty"`
	FetchError string   `json:"fetch_error,omitempty"`
	// Rewritten is the commit that the branch lost when it last moved, if it did not move forward.
	Rewritten string `json:"rewritten,omitempty"`
	// Problem says why the head is not deployed, such as a bad manifest, signature or build.
	Problem  string    `json:"problem,omitempty"`
	Services []Service `json:"services"`
	// MissingSecrets has the services, live or at the head, that name a secret for which the machine has no value.
	MissingSecrets []MissingSecrets `json:"missing_secrets,omitempty"`
	// Releases is newest first.
	Releases []Release `json:"releases"`
	// LastRollback counts the rollbacks by a person. An intent carries it, to say which of them its sender knew of.
	LastRollback int `json:"last_rollback,omitempty"`
}

// MissingSecrets gives names only, as they stand in the manifest.
type MissingSecrets struct {
	Service string   `json:"service"`
	Secrets []string `json:"secrets"`
}

// Printed comes before a program's own output, wherever the text of a failure has that.
const Printed = "It printed:"

// WithoutOutput is what may be published. Builds and services print what only sealed mail should carry.
func (d Deployment) WithoutOutput() *Deployment {
	d.Services, d.Releases = slices.Clone(d.Services), slices.Clone(d.Releases)
	texts := []*string{&d.Problem}
	for i := range d.Services {
		texts = append(texts, &d.Services[i].Last, &d.Services[i].Problem)
	}
	for i := range d.Releases {
		texts = append(texts, &d.Releases[i].Reason)
	}
	for _, text := range texts {
		if cause, _, found := strings.Cut(*text, Printed); found {
			*text = strings.TrimSpace(cause) + " (what it printed is shown only on that machine)"
		}
	}
	return &d
}

// ServiceState says whether a service runs.
type ServiceState string

// The states of a service.
const (
	ServiceRunning ServiceState = "running"
	// ServiceDegraded has failed with nothing proven to go back to. Its keeper restarts it.
	ServiceDegraded ServiceState = "degraded"
	// ServiceStopped was stopped by a person.
	ServiceStopped ServiceState = "stopped"
	// ServiceDown has lost its keeper, which the next cycle restarts, or else has a Problem.
	ServiceDown ServiceState = "down"
	// ServiceUndeployed has no live release, since none has come up yet.
	ServiceUndeployed ServiceState = "undeployed"
)

// Health is the result of the live release's last check.
type Health string

// The results of a check. A service that does not run has none.
const (
	HealthStarting Health = "starting"
	Healthy        Health = "healthy"
	Unhealthy      Health = "unhealthy"
)

// Service is one deployed service.
type Service struct {
	Name   string       `json:"name"`
	State  ServiceState `json:"state"`
	Health Health       `json:"health,omitempty"`
	// Release, Commit and Listen are those of the live release.
	Release int    `json:"release,omitempty"`
	Commit  string `json:"commit,omitempty"`
	Listen  string `json:"listen,omitempty"`
	// SourceCommit last changed the live release's files or its entry in the manifest, overrides aside.
	// Machines that agree in it run the same source, whichever commits they were deployed from.
	SourceCommit string `json:"source_commit,omitempty"`
	// Last says what last happened to it, and LastAt when.
	Last   string    `json:"last,omitempty"`
	LastAt time.Time `json:"last_at,omitzero"`
	// KeeperRestarted is when its keeper last came back from being killed, since the last switch or restart.
	KeeperRestarted time.Time `json:"keeper_restarted,omitzero"`
	// OldSecrets names the secrets whose values are not those that the machine has now.
	OldSecrets []string `json:"old_secrets,omitempty"`
	// Problem is what only a person can fix, and Fix the command for that. With Alert it raises its machine's signal.
	Problem string `json:"problem,omitempty"`
	Fix     string `json:"fix,omitempty"`
	Alert   bool   `json:"alert,omitempty"`
}

// ReleaseState says how a release has fared.
type ReleaseState string

// The states of a release.
const (
	ReleaseProbation ReleaseState = "probation"
	ReleaseProven    ReleaseState = "proven"
	// ReleaseRolledBack was live, and was left for an earlier one: by its keeper, a person or an aborted deploy.
	ReleaseRolledBack ReleaseState = "rolled-back"
	// ReleaseFailed never got traffic.
	ReleaseFailed ReleaseState = "failed"
	// ReleaseSuperseded was replaced during its probation.
	ReleaseSuperseded ReleaseState = "superseded"
)

// Release is one build of a service with its settings. Its number is unique on its machine.
type Release struct {
	Number  int          `json:"number"`
	Service string       `json:"service"`
	Commit  string       `json:"commit"`
	Subject string       `json:"subject,omitempty"`
	State   ReleaseState `json:"state"`
	Created time.Time    `json:"created"`
	Live    bool         `json:"live"`
	// Kept says that its build is still there, so that it can be rolled back to.
	Kept bool `json:"kept"`
	// Reason says why it failed or was rolled back.
	Reason string `json:"reason,omitempty"`
}
