package fleet

import (
	"errors"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/deploy"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/fleet/internal/paging"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/mailbox"
)

// Status is everything that waits on this machine or for it. A [Page] applies to each of its three
// lists. Letters are listed oldest first, but paged from the newest, so the first page has the news.
type Status struct {
	Machine string `json:"machine"`
	// Agent is the one whose letters these are. If there is none, the lists have all.
	Agent        string `json:"agent,omitempty"`
	Config       string `json:"config"`
	SignalRaised bool   `json:"signal_raised"`
	// Standing and Tags are this machine's, if it has a roster.
	Standing peers.Standing `json:"roster,omitempty"`
	Tags     []string       `json:"tags,omitempty"`
	// Doubts counts the doubtful joins and the suspended keys that wait for a person here.
	Doubts int `json:"roster_doubts,omitempty"`

	PendingCount    int       `json:"pending_count"`
	PendingRequests []Summary `json:"pending_requests"`
	// Others and their sum count the letters that wait for other agents, and OthersSent the open ones that those have sent.
	Others      []AgentCount `json:"others,omitempty"`
	OthersCount int          `json:"others_count,omitempty"`
	OthersSent  int          `json:"others_sent,omitempty"`
	// OutstandingSends has the open letters first, then those that closed in the last days.
	OutstandingSends []OutstandingSend `json:"outstanding_sends"`
	OutstandingCount int               `json:"outstanding_count"`
	// QueuedCount is the sends, and UnfiledCount the handled letters, that the shared folder has yet to learn of.
	QueuedCount  int `json:"queued_count"`
	UnfiledCount int `json:"unfiled_count"`

	ProtocolChangePending bool     `json:"protocol_change_pending"`
	Fleet                 []Member `json:"fleet"`
	FleetCount            int      `json:"fleet_count"`
	Retired               []string `json:"retired,omitempty"`

	// Deployed is this machine's own services, if it is a watcher.
	Deployed *Services `json:"deployed,omitempty"`

	// LastSync is when a cycle last succeeded. LastFailure is set if one has failed since.
	LastSync    *time.Time     `json:"last_sync"`
	LastFailure *local.Failure `json:"last_failure"`
	Warnings    []string       `json:"warnings"`
	// NeedsOwner is set while the machine is paused after a restore, or a damaged file is reported.
	NeedsOwner bool `json:"needs_owner,omitempty"`
	More
}

// Waiting reports whether anything needs a person or an agent.
func (s Status) Waiting() bool {
	alert := s.Deployed != nil && slices.ContainsFunc(s.Deployed.Services, func(service deploy.Service) bool { return service.Alert })
	return s.PendingCount > 0 || s.ProtocolChangePending || s.Doubts > 0 || alert
}

// Status reads local files only. It lists the letters of this process's agent first, and only counts those of other agents.
func (m *Machine) Status(page Page) (Status, error) { return m.status(page, false) }

// StatusOfAll lists every agent's letters.
func (m *Machine) StatusOfAll(page Page) (Status, error) { return m.status(page, true) }

func (m *Machine) status(page Page, all bool) (Status, error) {
	known, contents, mailErr := m.Mail.Contents()
	last, cycleErr := m.self.LastCycle()
	raised, rulesChanged, signalErr := m.Alerts.State()
	if err := errors.Join(page.Check(), mailErr, cycleErr, signalErr); err != nil {
		return Status{}, err
	}
	stuck := slices.Concat(mail.Stuck(contents.Sent), mail.AwaitingKey(known, contents.Waiting), mail.Unfetched(contents.Waiting), m.Jobs.Stuck(known, contents.Waiting))
	for _, alarm := range m.jobAlerts() {
		stuck = append(stuck, alarm.String())
	}
	stuck = local.FirstWarnings(stuck)
	inbox := m.Mail.Inbox(known, contents, all)
	s := Status{
		Machine: m.self.Name, Config: m.self.Settings.Path, SignalRaised: raised, ProtocolChangePending: rulesChanged,
		PendingCount: len(inbox.Letters), Others: inbox.Others, OthersCount: inbox.OthersCount(), UnfiledCount: contents.Unfiled, FleetCount: len(known.Others),
		Fleet: []Member{}, Retired: known.Retired,
		LastSync: local.Timestamp(last.Succeeded), LastFailure: last.Failure,
		Warnings: []string{},
	}
	if !all {
		s.Agent = m.Agents.Name
	}
	me := known.Member(m.self.Name)
	s.Standing, s.Tags, s.Doubts = me.Standing, me.Tags, len(known.Doubts())
	var tasks []string
	for _, task := range known.OwnerTasks() {
		tasks, s.NeedsOwner = append(tasks, m.self.Explain(task)), true
	}
	s.Warnings = append(s.Warnings, slices.Concat(m.self.Settings.Notices, local.FirstWarnings(tasks), last.Warnings, m.Alerts.Warnings(), stuck, known.KeyWarnings(), known.GrantWarnings(), local.FirstWarnings(known.RosterWarnings()))...)
	s.PendingRequests = inbox.Page(page, &s.More)
	s.addSends(mail.Outstanding(known, contents.Sent), m.Agents.Is, page)
	m.Jobs.AddStates(s.OutstandingSends)
	for _, name := range paging.Cut(known.Others, page, &s.More) {
		s.Fleet = append(s.Fleet, known.Member(name))
	}
	if own, err := m.Deploys.Services(m.self.Name); err == nil {
		s.Deployed = &own
	}
	return s, nil
}

func (s *Status) addSends(all []OutstandingSend, isOwn func(agent string) bool, page Page) {
	var listed []OutstandingSend
	for _, send := range all {
		if send.State == mailbox.Queued {
			s.QueuedCount++
		}
		if s.Agent == "" || send.FromAgent == "" || isOwn(send.FromAgent) {
			listed = append(listed, send)
		} else if !send.Final {
			s.OthersSent++
		}
	}
	s.OutstandingSends, s.OutstandingCount = mail.CutSends(listed, page, &s.More), len(listed)
}
