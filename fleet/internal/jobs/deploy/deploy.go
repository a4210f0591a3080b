// Package deploy is the kind of job that the deploy watcher does: validate, plan, deploy, roll back,
// control a service and read its logs. Its worker also tends the services and follows the branch.
package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/doctor"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/event"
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

// NewOrder implements [jobs.Kind].
func (d *Deploys) NewOrder(kind string) jobs.Order {
	o, known := map[string]watcherOrder{
		"validate": &validateOrder{}, "plan": &planOrder{}, "deploy": &deployOrder{},
		"rollback": &rollbackOrder{}, "service": &serviceOrder{}, "logs": &logsOrder{},
	}[kind]
	if !known {
		return nil
	}
	return &watcherJob{o, d}
}

// Describe gives the status of the watcher and its services.
func (d *Deploys) Describe(self *descriptors.Machine) (warning string) {
	self.Deployment = d.deployment()
	if self.Deployment != nil {
		self.Deployment = self.Deployment.WithoutOutput()
	}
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

// Due reports whether a service, the branch or an outcome needs the worker.
func (d *Deploys) Due() bool {
	w, err := d.watcher()
	if err != nil {
		return d.isWatcher() && d.keepers().Due()
	}
	outcomes, _ := w.Outcomes() // Status tells of a record that cannot be read.
	return w.Due() || len(outcomes) > 0
}

// Tend is the watcher's part of a cycle, around its jobs. What fails is in status, and holds up nothing else.
func (d *Deploys) Tend(ctx context.Context, runJobs func(), waiting func() []*ledger.Entry) {
	note := func(err error) {
		if err != nil {
			event.Tell(ctx, "failure", "%v", err)
		}
	}
	w, err := d.watcher()
	if err != nil {
		if d.isWatcher() {
			note(d.keepers().Restore(ctx))
		}
		runJobs() // They are refused with the reason.
		return
	}
	note(w.Restore(ctx))
	runJobs()
	note(follow(ctx, w, waiting))
	note(d.Announce(ctx))
}

// follow deploys the branch, but stops for a rollback or a stop that comes by mail. The watcher itself does so for one typed here.
func follow(ctx context.Context, w *watcher.Watcher, waiting func() []*ledger.Entry) error {
	urgent := func(e *ledger.Entry) bool {
		return e.State == ledger.Pending && (e.Letter.Job.Kind == "rollback" || e.Letter.Job.Kind == "service")
	}
	following, stop := context.WithCancelCause(ctx)
	var looking sync.WaitGroup
	defer looking.Wait()
	defer stop(nil)
	looking.Go(func() {
		for local.Sleep(following, jobs.PollEvery, nil) {
			if slices.ContainsFunc(waiting(), urgent) {
				stop(errors.New("following the branch was stopped for a person's request"))
			}
		}
	})
	_, err := w.Follow(following)
	return err
}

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
