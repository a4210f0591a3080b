// Package selfdev is the kind of job that asks a machine's agent for a change to the code,
// and the owner's own commands for self-dev.
package selfdev

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/doctor"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/selfdev"
	"github.com/fleetpost/fleetpost/selfdev/agent"
)

// readinessTimeout keeps a sandbox that hangs from holding up the cycle.
const readinessTimeout = time.Minute

// Agent is this machine's unattended agent, and its requests to those of others.
type Agent struct {
	self  *local.Machine
	peers *peers.Peers
	jobs  *jobs.Jobs
}

// Open touches no file.
func Open(self *local.Machine, known *peers.Peers, j *jobs.Jobs) *Agent {
	return &Agent{self, known, j}
}

// Role implements [jobs.Kind].
func (*Agent) Role() string { return kind }

// Grants implements [jobs.Kind].
func (*Agent) Grants() []string { return []string{"selfdev"} }

// NewOrder implements [jobs.Kind].
func (a *Agent) NewOrder(name string) jobs.Order {
	if name != kind {
		return nil
	}
	return &order{agent: a}
}

// Secrets are those of the agent's MCP servers.
func (a *Agent) Secrets() []string { return agent.ServerSecrets(a.self.Settings.ServersFile) }

// Describe says whether the agent is ready, and what keeps it from being so.
func (a *Agent) Describe(d *descriptors.Machine) (warning string) {
	d.SelfDev = a.readiness()
	return ""
}

// readiness is what this machine publishes of its agent, and nil if it has none.
func (a *Agent) readiness() *descriptors.SelfDev {
	config, err := a.config()
	if fault.Is(err, fault.NoSettings) {
		return nil // `fleet init` has yet to write them.
	}
	if err != nil {
		failure := a.self.Describe(err)
		return &descriptors.SelfDev{Problems: []descriptors.Problem{{Message: failure.Message, Hint: failure.Hint}}}
	}
	if config.Planner == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), readinessTimeout)
	defer cancel()
	return new(agent.Ready(ctx, config))
}

func (a *Agent) config() (agent.Config, error) {
	s, err := a.self.Settings.SelfDev()
	if err != nil || s.Planner == "" {
		return agent.Config{}, err
	}
	return agentConfig(s, selfDevConfig(s, a.self.Secrets())), nil
}

func agentConfig(s *settings.SelfDev, repository selfdev.Config) agent.Config {
	key := s.OpenAIKey
	if s.Planner == "anthropic" {
		key = s.AnthropicKey
	}
	return agent.Config{
		Config: repository, Planner: s.Planner, Model: s.Model, BaseURL: s.BaseURL, Key: key,
		Command: s.AgentCommand, ServersFile: s.ServersFile, Allow: s.Allow,
		MaxSteps: s.MaxSteps, MaxTokens: s.MaxTokens, MaxTime: s.MaxTime, ContextTokens: s.ContextTokens, WindowTokens: s.WindowTokens,
	}
}

func selfDevConfig(s *settings.SelfDev, mailboxSecrets []string) selfdev.Config {
	return selfdev.Config{
		Dir: filepath.Join(s.LocalRoot, layout.SelfDev), Remote: s.Remote, Checkout: s.WorkDir, BaseBranch: s.BaseBranch, ManifestPath: s.ManifestPath,
		ForgeURL: s.ForgeURL, FullName: s.FullName, Token: s.Token,
		TestCommand: s.TestCommand, SetupCommand: s.SetupCommand, CommandsFile: s.CommandsFile,
		TestTimeout: s.TestTimeout, Memory: s.Memory, Disk: s.Disk,
		SandboxOff: s.SandboxOff, ReadOnly: s.ReadOnly, Hidden: s.OwnFiles(), MaxAttempts: s.MaxAttempts,
		Secrets: slices.Concat(s.Secrets, mailboxSecrets),
	}
}

// Check implements [jobs.Kind].
func (a *Agent) Check(ctx context.Context, d *doctor.Diagnosis) { Check(ctx, d, a.self.Secrets()) }

// Check is the doctor's check of self-dev, with or without a mailbox. It adds nothing on a machine that has no self-dev settings.
func Check(ctx context.Context, d *doctor.Diagnosis, mailboxSecrets []string) {
	loaded, err := settings.LoadSelfDev(d.Source)
	if err != nil {
		// A file that cannot be read at all has been reported already.
		if !d.HasSaid(err.Error()) {
			d.Failed("self-dev settings", err)
		}
		return
	}
	for _, notice := range loaded.Notices {
		if !d.HasSaid(notice) {
			d.Warn("self-dev settings", notice, "Correct the file, or name it with --config.")
		}
	}
	if !loaded.Wanted {
		return
	}
	s := NewLocal(loaded, mailboxSecrets)
	for _, f := range selfdev.Doctor(ctx, s.config) {
		f.Check = "self-dev " + f.Check
		d.Add(f)
	}
	checkAgent(d, s.Agent())
}

func checkAgent(d *doctor.Diagnosis, config agent.Config) {
	const check = "self-dev agent"
	if config.Planner == "" || d.Failed(check, config.Check()) {
		return
	}
	if err := agent.CanDeliver(config.Allow); err != nil {
		d.Warn(check, "no request by mail can work: "+err.Error(), fault.From(err).Hint)
	} else if config.Remote == "" {
		d.Warn(check, "SELF_DEV_REPO_REMOTE is not set, so a request works on whichever checkout a cycle starts in", "Set it: a timer starts in none.")
	} else {
		d.Pass(check, "%s, with %s", config.Planner, strings.Join(config.Allow, ", "))
	}
}
