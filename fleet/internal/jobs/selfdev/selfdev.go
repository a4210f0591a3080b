// Package selfdev is the kind of job that asks a machine's agent for a change to the code,
// and the owner's own commands for self-dev.
package selfdev

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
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
		TestCommand: s.TestCommand, SetupCommand: s.SetupCommand, TestTimeout: s.TestTimeout, Memory: s.Memory, Disk: s.Disk,
		SandboxOff: s.SandboxOff, ReadOnly: s.ReadOnly, Hidden: s.OwnFiles(), MaxAttempts: s.MaxAttempts,
		Secrets: slices.Concat(s.Secrets, mailboxSecrets),
	}
}
