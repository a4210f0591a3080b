package fleet

import (
	"context"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/mailbox"
)

// SyncResult is what a cycle did.
type SyncResult struct {
	SomethingNew bool   `json:"something_new"`
	Log          string `json:"log"`
	Status       Status `json:"status"`
}

// Sync runs one cycle. If it fails, the result still says what it did first.
func (m *Machine) Sync(ctx context.Context) (result SyncResult, err error) {
	var log local.Journal
	foundFolder, err := m.exchange(ctx, &log, true) // A cycle that was asked for always leaves its pulse.
	if foundFolder {
		err = fault.Join(err, m.moveParcelsAndMail(ctx, &log))
	}
	result.Log, result.SomethingNew = log.Take()
	status, statusErr := m.Status(Page{})
	result.Status = status
	return result, fault.Join(err, statusErr)
}

// SyncAndWait is [Machine.Sync], and then stays until the workers have finished, telling of their progress.
func (m *Machine) SyncAndWait(ctx context.Context) (SyncResult, error) {
	waitForWorkers := m.workers.Follow()
	result, syncErr := m.Sync(ctx)
	if result.Log != "" {
		event.Tell(ctx, "cycle", "%s", result.Log)
	}
	waitForWorkers(ctx)
	status, err := m.Status(Page{})
	result.Status = status
	return result, fault.Join(syncErr, ctx.Err(), err)
}

// exchange moves the mail under the mail lock and then, even if that failed, starts the workers.
// It reports whether it found this machine's folder, after which parcels can move whatever else failed.
func (m *Machine) exchange(ctx context.Context, log *local.Journal, pulse bool) (foundFolder bool, err error) {
	began := time.Now()
	c, unlock, err := m.self.BeginCycle(ctx, log)
	if err != nil {
		if ctx.Err() == nil && !fault.Is(err, fault.BadSettings) { // The local folder may be another machine's.
			err = fault.Join(err, m.workers.Start(log)) // Services must be restarted even if no cycle can run.
		}
		return false, err
	}
	c.PulseDue = pulse
	if failure := c.Record.Failure; failure != nil && failure.Code == fault.Unreachable && failure.At.After(began) && failure.At.Before(time.Now()) {
		err = &failure.Error // The cycle that we waited for has just found that out.
	} else {
		err = c.Finish(m.moveMail(ctx, c))
	}
	fresh, signalErr := m.announce(c)
	unlock()
	workersErr := m.workers.Start(log)
	m.Alerts.Notify(ctx, fresh)
	return c.FoundFolder, fault.Join(err, m.self.AddFailure(fault.Join(signalErr, workersErr)))
}

// announce raises the signal. A cycle that could not look may still find letters that one before it fetched just before it was killed.
func (m *Machine) announce(c *local.Cycle) ([]Summary, error) {
	if !c.FoundFolder {
		if err := m.Mail.NoteArrivals(c); err != nil {
			return nil, err
		}
	}
	return m.Alerts.Refresh(c.Journal)
}

// moveMail is the cycle's exchange with the shared folder. Once it knows that the
// folder is the right one, a step that fails holds up none of the others.
func (m *Machine) moveMail(ctx context.Context, c *local.Cycle) error {
	box := m.self.Box
	visit, publish, err := m.publisher.Arrive(ctx, c)
	if err != nil {
		return fault.Join(err, box.CouldNotLook())
	}
	c.FoundFolder = true
	err = fault.Join(
		m.marks.Watch(c, visit),
		m.learnOfOthers(ctx, c, visit),
		m.deliver(ctx, c, visit),
		box.Fetch(ctx, visit),
		m.Mail.NoteArrivals(c),
		m.Jobs.Take(ctx, c, visit),
		parallel.All(func() error { return m.Jobs.Receipts.Keep(ctx, c, visit) }, func() error { return m.workers.LowerFlags(ctx, c, visit) }),
		m.fileHandled(ctx, c, visit),
		c.FetchProtocolChanges(ctx, visit),
		m.Jobs.NoteStarted(),
		m.marks.PublishChanges(ctx, visit, visit.Own()),
		parallel.All(func() error { return publish(ctx) }, func() error { return box.SweepParcels(ctx, visit) }),
		m.Jobs.Ledger.Forget(m.self.Passed()),
	)
	var problems []string
	for _, problem := range visit.Problems() {
		problems = append(problems, m.self.Explain(problem))
	}
	for _, problem := range local.FirstWarnings(problems) {
		c.Warn("%s", problem)
	}
	return fault.Join(err, c.DismissCaches())
}

// learnOfOthers closes no invite unless it has seen every join.
func (m *Machine) learnOfOthers(ctx context.Context, c *local.Cycle, visit *mailbox.Visit) error {
	err := m.Peers.Refresh(ctx, c, visit, m.Mail.Awaited())
	if err == nil {
		err = m.Roster.CloseInvites(c)
	}
	return fault.Join(err, m.Jobs.EndRevoked(), m.Mail.WithdrawFromRevoked(c))
}

func (m *Machine) deliver(ctx context.Context, c *local.Cycle, visit *mailbox.Visit) error {
	changes, err := m.self.Box.Deliver(ctx, visit, m.Mail.Sealings())
	c.Changes(changes)
	return fault.Join(err, m.Mail.ResealClosed(ctx, c, visit))
}

func (m *Machine) fileHandled(ctx context.Context, c *local.Cycle, visit *mailbox.Visit) error {
	filed, err := m.self.Box.FileHandled(ctx, visit)
	c.PulseDue = c.PulseDue || len(filed) > 0 // Their senders wait for that.
	for _, name := range filed {
		c.Say("moved to handled/: %s", name)
	}
	return err
}

// moveParcelsAndMail keeps mail moving during a long transfer, since a timer starts
// no second run while this one lasts.
func (m *Machine) moveParcelsAndMail(ctx context.Context, log *local.Journal) error {
	moved := make(chan error, 1)
	go func() { moved <- m.moveParcels(ctx, log) }()
	for {
		select {
		case err := <-moved:
			return err
		case <-time.After(time.Minute):
			_, _ = m.exchange(ctx, log, false) // Status tells of a failure, and the transfer may still succeed.
		}
	}
}

func (m *Machine) moveParcels(ctx context.Context, log *local.Journal) error {
	return m.self.AddFailure(fault.Join(m.self.Box.Tidy(), m.Jobs.Sent.Tend(ctx, log), m.Mail.MoveParcels(ctx, log, m.Jobs.CloseStatuses)))
}
