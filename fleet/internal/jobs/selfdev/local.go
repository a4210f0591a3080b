package selfdev

import (
	"context"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/until"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/selfdev"
	"github.com/fleetpost/fleetpost/selfdev/agent"
	"github.com/fleetpost/fleetpost/selfdev/audit"
)

// Local is self-dev as this machine's owner and interactive agents use it. It needs no mailbox settings.
type Local struct {
	settings *settings.SelfDev
	config   selfdev.Config
}

// NewLocal keeps mailboxSecrets, as well as self-dev's own, out of every change.
func NewLocal(s *settings.SelfDev, mailboxSecrets []string) *Local {
	return &Local{s, selfDevConfig(s, mailboxSecrets)}
}

// Settings are those that it was opened with.
func (s *Local) Settings() *settings.SelfDev { return s.settings }

// Repository is the one that the settings or the working directory name.
func (s *Local) Repository(ctx context.Context) (*selfdev.Repository, error) {
	return selfdev.Open(ctx, s.config)
}

// Session gives an interactive agent its tools. The caller must close it.
func (s *Local) Session(actor string) (*selfdev.Session, error) {
	return selfdev.NewSession(s.config, actor)
}

// AuditQuery chooses entries of the audit log. The zero value chooses all.
type AuditQuery struct {
	// Task is an issue's number or a short name, and Since a time as people type it.
	Task, Since string
	RefusedOnly bool
	// Last keeps only that many of the newest.
	Last int
}

// Audit reads the log of what agents asked for, oldest first.
func (s *Local) Audit(query AuditQuery) (logged audit.Excerpt, err error) {
	if query.Last < 0 {
		return logged, fault.New(fault.BadInput, "the number of entries cannot be negative").Fix("Give 0 for all.")
	}
	chosen := audit.Query{RefusedOnly: query.RefusedOnly, Last: query.Last}
	if query.Task != "" {
		chosen.Task, err = selfdev.TaskName(query.Task)
		if err != nil {
			return logged, err
		}
	}
	chosen.Since, err = until.ParseAnySince(query.Since, time.Now())
	if err != nil {
		return logged, err
	}
	return audit.Read(s.config.AuditFile(), chosen)
}

// Renewal is the result of [Local.Renew].
type Renewal struct {
	Task     string `json:"task"`
	Attempts int    `json:"attempts"`
}

// Renew gives a task its attempts back. It is for a person, and no agent's tool calls it.
func (s *Local) Renew(ctx context.Context, task string) (Renewal, error) {
	name, err := selfdev.TaskName(task)
	if err != nil {
		return Renewal{}, err
	}
	repo, err := s.Repository(ctx)
	if err != nil {
		return Renewal{}, err
	}
	return Renewal{name, s.settings.MaxAttempts}, repo.Renew("owner", name)
}

// Agent is how the unattended agent is configured. Its Planner is empty on a machine that has none.
func (s *Local) Agent() agent.Config { return agentConfig(s.settings, s.config) }
