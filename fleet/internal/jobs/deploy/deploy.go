// Package deploy is the kind of job that the deploy watcher does: validate, plan, deploy, roll back,
// control a service and read its logs. Its worker also tends the services and follows the branch.
package deploy

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/watcher"
)

// The first arguments with which the watcher runs this program again. A keeper outlives an
// upgrade and then starts the announce command, so these never change.
const (
	KeeperCommand   = "__keeper"
	AnnounceCommand = "__announce"
)

// Deploys is this machine's watcher, and its requests to those of others.
type Deploys struct {
	self  *local.Machine
	peers *peers.Peers
	mail  *mail.Mail
	jobs  *jobs.Jobs
	// changed tells the signal and the other machines, between cycles, that the services here have changed.
	changed func(context.Context)
}

// Open touches no file.
func Open(self *local.Machine, known *peers.Peers, letters *mail.Mail, j *jobs.Jobs, changed func(context.Context)) *Deploys {
	return &Deploys{self, known, letters, j, changed}
}

// Role implements [jobs.Kind].
func (*Deploys) Role() string { return "watcher" }

// Grants implements [jobs.Kind].
func (*Deploys) Grants() []string { return []string{"inspect", "deploy"} }

// Describe gives the status of the watcher and its services.
func (d *Deploys) Describe(self *descriptors.Machine) (warning string) {
	self.Deployment = d.deployment()
	return ""
}

// Secrets are those of the services, which run on whatever is wrong with the watcher's settings.
func (d *Deploys) Secrets() []string { return d.keepers().Secrets() }

func noWatcher(machine string) error {
	return fault.New(fault.Refused, "%s has no deploy watcher", machine).Fix("Set REPO_REMOTE in its settings, or name a machine that has one.")
}

func (d *Deploys) isWatcher() bool {
	s, _ := d.self.Settings.Watcher()
	return s.Remote != ""
}

func (d *Deploys) watcher() (*watcher.Watcher, error) {
	s, err := d.self.Settings.Watcher()
	if err != nil {
		return nil, err
	}
	if s.Remote == "" {
		return nil, noWatcher(d.self.Name)
	}
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	config := watcher.Config{
		Dir: d.self.Path(layout.Watcher), Machine: d.self.Name, Remote: s.Remote, Branch: s.Branch, Follow: s.Follow, Token: s.Token,
		Manifest: s.ManifestPath, SecretsFile: s.SecretsFile, AllowedSigners: s.AllowedSigners, BuildTimeout: s.BuildTimeout,
		Mask: d.self.Secrets(), Keeper: []string{program, KeeperCommand},
	}
	// A keeper passes on no environment, so its hook must find the same machine from the file alone.
	fromEnvironment := slices.ContainsFunc(d.self.Settings.Origins(), func(o settings.Origin) bool { return o.From == "environment" })
	if !d.self.Settings.MailOnly && !fromEnvironment && os.Getenv("REPO_REMOTE") == "" {
		config.Hook = []string{program, AnnounceCommand, d.self.Settings.Path}
	}
	return watcher.New(config)
}

// keepers works also for a watcher that [Deploys.watcher] refuses.
func (d *Deploys) keepers() watcher.Keepers {
	s, _ := d.self.Settings.Watcher()
	program, _ := os.Executable() // Without it, starting a keeper fails and says so.
	return watcher.KeepersOf(watcher.Config{Dir: d.self.Path(layout.Watcher), SecretsFile: s.SecretsFile, Mask: d.self.Settings.Secrets(), Keeper: []string{program, KeeperCommand}})
}

// deployment is what this machine publishes of its services, or nil if it is no watcher.
func (d *Deploys) deployment() *descriptors.Deployment {
	if !d.isWatcher() {
		return nil
	}
	w, err := d.watcher()
	if err != nil {
		status := d.keepers().Status()
		status.Problem = d.self.Describe(err).Message
		return &status
	}
	status, _ := w.Status() // The error is its Problem.
	return &status
}

// Alerts gives a line for each service here that needs a person.
func (d *Deploys) Alerts() (lines []string) {
	for _, service := range cmp.Or(d.deployment(), &descriptors.Deployment{}).Services {
		if service.Alert {
			lines = append(lines, fmt.Sprintf("%s: %s. Run `%s`.", service.Name, service.Problem, service.Fix))
		}
	}
	return lines
}
