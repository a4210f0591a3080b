package agent

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/secrets"
	"github.com/fleetpost/fleetpost/selfdev"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
	"github.com/fleetpost/fleetpost/selfdev/internal/planner"
	"github.com/fleetpost/fleetpost/selfdev/internal/servers"
)

// Config is what the machine's owner has decided. No request can widen any of it.
type Config struct {
	selfdev.Config

	// Planner is "openai", "openai-chat" or "anthropic", or an external agent: "claude", "codex" or "command".
	Planner, Model, BaseURL, Key string
	// Command is a line for the system's shell.
	Command     string
	ServersFile string
	Allow       []string

	// The budgets of one run, all above zero.
	MaxSteps, MaxTokens int
	MaxTime             time.Duration
	// ContextTokens bounds the index's excerpts. WindowTokens bounds one request to a model; zero is its API's default.
	ContextTokens, WindowTokens int

	// answerWithin lets a test have a slow call without waiting for the usual limit.
	answerWithin time.Duration
}

// ReadForge is the permission that an agent needs to read an issue.
const ReadForge = string(gateway.ReadForge)

// Narrow gives those of the allowed permissions that only names, or all if it names none.
func Narrow(allow, only []string) []string {
	return slices.DeleteFunc(slices.Clone(allow), func(name string) bool { return len(only) > 0 && !slices.Contains(only, name) })
}

// CanDeliver says which permissions are lacking for any change to be made and tested.
func CanDeliver(allow []string) error {
	return Config{Allow: allow}.permissions().Require("a tested change", gateway.ReadFiles, gateway.WriteFiles, gateway.Exec)
}

func (c Config) permissions() (allow gateway.Permissions) {
	for _, name := range c.Allow {
		allow = append(allow, gateway.Permission(name))
	}
	return allow
}

// ServerSecrets gives the credentials in a servers file, so that the caller can keep them from leaving the machine.
func ServerSecrets(file string) []string {
	attachable, _ := servers.Load(file) // No server of a bad file is started.
	return attachable.Secrets()
}

// Check checks the agent's own settings. It starts nothing and uses no network.
func (c Config) Check() error {
	_, _, err := c.prepare()
	return err
}

func (c Config) prepare() (driver, servers.File, error) {
	attachable, err := servers.Load(c.ServersFile)
	if err != nil {
		return nil, attachable, err
	}
	known := slices.Concat(gateway.BuiltIn(), attachable.Permissions())
	for _, permission := range c.permissions() {
		if !known.Has(permission) {
			return nil, attachable, fault.New(fault.BadSettings, "no tool has the permission %q", permission).Fix("The permissions are %s.", known)
		}
	}
	if launch, external := launchers()[c.Planner]; external {
		return launch.drive, attachable, c.checkProgram()
	}
	model, err := planner.New(planner.Options{API: c.Planner, Model: c.Model, Key: c.Key, BaseURL: c.BaseURL, WindowTokens: c.WindowTokens})
	return loop{model}.drive, attachable, err
}

// Ready says whether a request could work here, in words fit to publish. It uses no network.
func Ready(ctx context.Context, c Config) descriptors.SelfDev {
	mask := func(text string) string {
		return strings.TrimSpace(secrets.Mask(text, slices.Concat(c.Secrets, []string{c.Key, c.Token})))
	}
	sandbox, problems := selfdev.Ready(ctx, c.Config)
	ready := descriptors.SelfDev{Planner: c.Planner, Model: mask(c.Model), Allow: c.Allow, TestCommand: mask(c.TestCommand), Sandbox: sandbox}
	for _, err := range append(problems, c.Check()) {
		if err != nil {
			ready.Problems = append(ready.Problems, descriptors.Problem{Message: mask(err.Error()), Hint: fault.From(err).Hint})
		}
	}
	return ready
}
