// Package fleet is one machine of a fleet, and everything that it can be asked to do.
//
//	m, err := fleet.Open(settings.Source{})
//	if err != nil { ... }
//	defer m.Close()
//	sent, err := m.Mail.Send(ctx, fleet.Request{To: []string{"desktop"}, ...})
//	result, err := m.Sync(ctx)
//
// Each operation has a typed result, which is also the JSON document of the command
// and the MCP tool that call it. Only methods that take a context use the network.
// The program must import the rclone backends that it wants.
//
// This package only joins up those under internal, and holds what spans them: the cycle, status, init and join.
package fleet

import (
	"context"
	"errors"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/agents"
	"github.com/fleetpost/fleetpost/fleet/internal/alerts"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/action"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/deploy"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/selfdev"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/fleet/internal/membership"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/internal/publish"
	"github.com/fleetpost/fleetpost/fleet/internal/serial"
	"github.com/fleetpost/fleetpost/fleet/internal/timer"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/remote"
)

// Machine is this machine. Any number of processes may open it at once.
type Machine struct {
	Agents  *agents.Agents
	Mail    *mail.Mail
	Peers   *peers.Peers
	Roster  *membership.Membership
	Jobs    *jobs.Jobs
	Actions *action.Actions
	Deploys *deploy.Deploys
	Execs   *deploy.Execs
	Logs    *deploy.LogStreams
	SelfDev *selfdev.Agent
	Alerts  *alerts.Alerts
	Timer   *timer.Installer

	self      *local.Machine
	marks     *serial.Marks
	workers   *jobs.Workers
	publisher *publish.Publisher
}

// Open loads the settings. It makes no request and changes no file. The machine acts for no agent until m.Agents.SpeakAs.
func Open(source settings.Source) (*Machine, error) {
	loaded, err := settings.Load(source)
	if err != nil {
		return nil, err
	}
	return open(loaded)
}

// Reopen is [Open] for a server, which reads the settings for each call but need not decode
// unchanged mail again. The earlier machine may be nil, closed or in use.
func Reopen(earlier *Machine, source settings.Source) (*Machine, error) {
	m, err := Open(source)
	if err == nil && earlier != nil && earlier.self.Name == m.self.Name && earlier.Settings().LocalRoot == m.Settings().LocalRoot {
		m.self.Box = earlier.self.Box
	}
	return m, err
}

func open(s *settings.Settings) (*Machine, error) {
	self := local.Open(s)
	m := &Machine{self: self, Agents: agents.Open(self), marks: serial.Open(self), Timer: timer.Open(self)}
	m.Peers = peers.Open(self, m.marks)
	m.Mail = mail.Open(self, m.Peers, m.Agents)
	m.Jobs = jobs.Open(self, m.Peers, m.Mail, m.marks)
	m.workers = jobs.NewWorkers(m.Jobs)
	m.publisher = publish.Open(self, m.Peers, m.abilities)
	m.Roster = membership.Open(self, m.Peers, m.marks, m.publisher, m.rosterChanged)

	m.Actions = action.Open(self, m.Peers, m.Jobs)
	m.Deploys = deploy.Open(self, m.Peers, m.Mail, m.Jobs, m.servicesChanged)
	m.Execs, m.Logs = deploy.NewExecs(m.Deploys), deploy.NewLogStreams(m.Deploys)
	m.SelfDev = selfdev.Open(self, m.Peers, m.Jobs)
	m.Jobs.AddKinds(m.Actions, m.Deploys, m.Execs, m.Logs, m.SelfDev)
	m.Alerts = alerts.Open(self, m.Mail, m.Agents, m.Timer, protocolChangesPage, alerts.Standing{Services: m.Deploys.Alerts, Jobs: m.jobAlerts})

	// What a package needs from one that it may not import.
	self.Hooks = local.Hooks{
		BeforeFirstKey: m.Jobs.Begin, RoleSecrets: m.Jobs.Secrets, WhileCycling: m.while((*cycler).cycle), WhilePolling: m.while((*cycler).poll),
		LastingFiles: append(peers.Files(), mailbox.IndexFile(), ledger.File(), serial.File),
	}
	m.Peers.Granted, m.Peers.Settle = m.Actions.NoteUndefined, m.Roster.Settle
	m.Mail.BeforeHandle, m.Mail.Changed, m.Mail.Filed = m.Jobs.NoteStatuses, m.refreshSignal, m.publisher.Pulse
	return m, remote.Setenv(s.RcloneEnv)
}

func (m *Machine) abilities() (descriptors.Machine, []string) {
	self, warnings := m.abilitiesOf(m.Jobs.Kinds...)
	known, contents, _ := m.Mail.Contents() // The cycle's other steps report what cannot be read.
	self.UnknownKeys = jobs.UnknownKeys(known, contents.Waiting)
	return self, warnings
}

func (m *Machine) abilitiesOf(kinds ...jobs.Kind) (descriptors.Machine, []string) {
	self, warnings := m.Jobs.Abilities(kinds...)
	self.CycleSeconds, self.Agents = int(m.Timer.Period().Seconds()), m.Agents.Published()
	return self, warnings
}

func (m *Machine) jobAlerts() []local.Alarm {
	return append(local.Alarms(m.Actions.Alerts()), m.Jobs.Alarms()...)
}

func (m *Machine) refreshSignal() error {
	_, err := m.Alerts.Refresh(nil)
	return err
}

func (m *Machine) rosterChanged() error { return errors.Join(m.Jobs.EndRevoked(), m.refreshSignal()) }

// servicesChanged leaves what fails to the next cycle.
func (m *Machine) servicesChanged(ctx context.Context) {
	_ = m.refreshSignal()
	m.publisher.Republish(ctx, func(self *descriptors.Machine) { m.Deploys.Describe(self) })
	m.Alerts.Notify(ctx, nil)
}

// DetachWorkers makes cycles start their workers as processes that outlive them, by running
// this program again. Its main must then begin with [RunChild]. Without this, workers are
// goroutines that [Machine.Close] waits for.
func (m *Machine) DetachWorkers() { m.workers.Detached = true }

// Close waits for workers that were not detached, and drops the connections to the remote.
func (m *Machine) Close() {
	m.workers.Close()
	m.self.Remote.Close()
}

// Settings are those that the machine was opened with.
func (m *Machine) Settings() *settings.Settings { return m.self.Settings }

// ID gives this machine's name and key.
func (m *Machine) ID() (Identity, error) { return m.self.ID() }

// OpenSelfDev loads self-dev's settings, and needs no others. It makes no request and changes no file.
func OpenSelfDev(source settings.Source) (*SelfDev, error) {
	loaded, err := settings.LoadSelfDev(source)
	if err != nil {
		return nil, err
	}
	var mailboxSecrets []string
	// Where there is a mailbox too, its key and its remote's logins must stay out of every change.
	if m, err := Open(settings.Source{Dir: source.Dir, Config: loaded.Path}); err == nil {
		defer m.Close()
		mailboxSecrets = m.self.Secrets()
	}
	return selfdev.NewLocal(loaded, mailboxSecrets), nil
}
