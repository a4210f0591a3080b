package fleet

import (
	"context"

	"github.com/fleetpost/fleetpost/fleet/internal/agents"
	"github.com/fleetpost/fleetpost/fleet/internal/alerts"
	"github.com/fleetpost/fleetpost/fleet/internal/doctor"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/action"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/deploy"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/selfdev"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/fleet/internal/membership"
	"github.com/fleetpost/fleetpost/fleet/internal/paging"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/internal/timer"
	"github.com/fleetpost/fleetpost/fleet/settings"
	"github.com/fleetpost/fleetpost/selfdev/agent"
)

// The inputs and results of operations. Each is defined and documented in the package that owns it.
//
//nolint:revive // It would have a comment repeated here for each.
type (
	Page        = paging.Page
	More        = paging.More
	Identity    = local.Identity
	Diagnosis   = doctor.Diagnosis
	Setting     = doctor.Setting
	Briefing    = alerts.Briefing
	WakeOptions = alerts.WakeOptions

	Request         = mail.Request
	Note            = mail.Note
	Answer          = mail.Answer
	Withdrawal      = mail.Withdrawal
	AgentCount      = mail.AgentCount
	ThreadReading   = mail.ThreadReading
	WaitFor         = mail.WaitFor
	Receipt         = mail.Receipt
	Summary         = mail.Summary
	Reading         = mail.Reading
	Attachment      = mail.Attachment
	Handling        = mail.Handling
	OutstandingSend = mail.OutstandingSend
	HistoryQuery    = mail.HistoryQuery
	History         = mail.History
	PastLetter      = mail.PastLetter
	Waited          = mail.Waited

	Member     = peers.Member
	Trust      = peers.Trust
	TrustList  = peers.TrustList
	Retirement = peers.Retirement

	InviteRequest = membership.InviteRequest
	Invited       = membership.Invited
	TagRequest    = membership.TagRequest
	Tagged        = membership.Tagged
	RevokeRequest = membership.RevokeRequest
	Revoked       = membership.Revoked
	AdminAct      = membership.Act
	Roster        = membership.List
	RosterMember  = membership.Member
	Revocation    = membership.Revocation
	OpenInvite    = membership.OpenInvite

	Dispatch   = jobs.Dispatch
	Watch      = jobs.Watch
	Rollout    = jobs.Rollout
	Wave       = jobs.Wave
	Output     = jobs.Output
	Preview    = jobs.Preview
	LeftOut    = ledger.LeftOut
	Job        = jobs.Job
	JobSummary = jobs.Summary
	JobList    = jobs.List
	JobState   = ledger.State

	ActionRequest = action.Request
	ActionResult  = action.Result

	Source          = deploy.Source
	ValidateRequest = deploy.ValidateRequest
	PlanRequest     = deploy.PlanRequest
	DeployRequest   = deploy.DeployRequest
	RollbackRequest = deploy.RollbackRequest
	ServiceRequest  = deploy.ServiceRequest
	ExecRequest     = deploy.ExecRequest
	LogsRequest     = deploy.LogsRequest
	Logs            = deploy.Logs
	Services        = deploy.Services
	ServiceSummary  = deploy.ServiceSummary
	ServiceVersion  = deploy.Version
	Watching        = deploy.Watching
	Releases        = deploy.Releases
	Release         = deploy.Release

	SelfDev       = selfdev.Local
	ChangeRequest = selfdev.Request
	ChangeResult  = agent.Result
	Review        = selfdev.Review
	AuditQuery    = selfdev.AuditQuery
	IndexQuery    = selfdev.IndexQuery
	Indexed       = selfdev.Indexed
	Renewal       = selfdev.Renewal

	TimerInstaller = timer.Installer
	TimerOptions   = timer.Options
	Timer          = timer.Shown
	InstalledTimer = timer.Installed
	RemovedTimer   = timer.Removed
)

// The states of a job, the ends of a wait, and two defaults.
const (
	JobQueued    = ledger.Queued
	JobPending   = ledger.Pending
	JobRunning   = ledger.Running
	JobSucceeded = ledger.Succeeded
	JobFailed    = ledger.Failed
	JobRefused   = ledger.Refused
	JobExpired   = ledger.Expired
	JobCancelled = ledger.Cancelled
	Asleep       = jobs.Asleep
	Proven       = ledger.Proven
	InProbation  = ledger.InProbation

	NewMail        = mail.NewMail
	AnswerArrived  = mail.AnswerArrived
	NeedsInput     = mail.NeedsInput
	OverLimit      = mail.OverLimit
	HandledSilent  = mail.HandledSilent
	ExpiredWaiting = mail.ExpiredWaiting
	TakenBack      = mail.TakenBack
	TimedOut       = mail.TimedOut

	DefaultPoll   = timer.DefaultPoll
	UsualReleases = deploy.UsualReleases
)

// HistoryStates are the states that a [HistoryQuery] can ask for.
func HistoryStates() []string { return mail.HistoryStates() }

// Address joins an agent, which may be "", and its machine.
func Address(agent, machine string) string { return mail.Address(agent, machine) }

// CheckAgent refuses a bad name in the flag --as, or else in FLEETPOST_AGENT.
func CheckAgent(flag string) error {
	_, err := agents.Chosen(flag)
	return err
}

// IsOneName reports whether a selector is one machine's plain name.
func IsOneName(selector string) bool { return peers.IsOneName(selector) }

// ValidateCheckout checks the working copy that holds the working directory. It needs no settings, and records no job.
func ValidateCheckout(ctx context.Context, source settings.Source) (Job, error) {
	return deploy.ValidateCheckout(ctx, "", settings.ManifestPath(source))
}
