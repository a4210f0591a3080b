package fleet

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
)

// pollFormat is that of state/poll.json, which has the time at which any process last began a poll.
const pollFormat statefile.Format[time.Time] = 1

// poll is the step of a process that waits for mail. If nothing calls for a cycle, it costs one listing.
func (c *cycler) poll(ctx context.Context) {
	m := c.machine
	if m.takePoll(c.pause) && (m.needsCycle() || m.inboxChanged(ctx)) {
		c.cycle(ctx)
		return
	}
	if m.Jobs.AwaitsStart() {
		return // It is for the cycle of whichever process took the poll.
	}
	// A watcher follows its branch, and restarts its services, whether or not there is mail.
	var log local.Journal
	err := m.self.AddFailure(m.workers.Start(&log))
	if text, _ := log.Take(); ctx.Err() == nil && (text != "" || err != nil) {
		c.done(text, err)
	}
}

// takePoll reports false if another process has polled during this one's pause, so that all of them cost as much as the quickest.
func (m *Machine) takePoll(pause time.Duration) bool {
	path, mine := m.self.Path(layout.Poll), true
	_ = statefile.Locked(path, func() error { // Where the time cannot be kept, each polls for itself.
		last, _, err := pollFormat.Load(path)
		age := time.Since(last)
		mine = age < 0 || age >= pause
		// A cycle with mail-only settings starts no job, so it stands in for no other.
		if !mine || m.self.Settings.MailOnly || fault.Is(err, fault.NewerFormat) {
			return nil
		}
		return pollFormat.Save(path, time.Now().UTC())
	})
	return mine
}

// needsCycle reads local files only. A cycle reports what is wrong with one that cannot be read.
func (m *Machine) needsCycle() bool {
	known, contents, mailErr := m.Mail.Contents()
	last, cycleErr := m.self.LastCycle()
	if mailErr != nil || cycleErr != nil || last.Failure != nil || last.PulseIsOld() {
		return true
	}
	return mail.NeedsCycle(known, contents, m.self.Box) ||
		m.Jobs.AwaitsStart() ||
		slices.ContainsFunc(known.Roster.Invites, known.ClosesInvite) ||
		m.Alerts.HasUnsent() ||
		m.publisher.IsBehind(last.Succeeded, m.describeAgain)
}

// describeAgain leaves out self-dev, whose part of the descriptor takes a run of the sandbox.
func (m *Machine) describeAgain(self *descriptors.Machine) {
	now, _ := m.abilitiesOf(m.Actions, m.Deploys) // A cycle gives the warnings.
	self.Actions, self.Parallel, self.Deployment, self.Agents, self.CycleSeconds = now.Actions, now.Parallel, now.Deployment, now.Agents, now.CycleSeconds
}

// inboxChanged is also true if the inbox cannot be listed, so that a cycle records why.
func (m *Machine) inboxChanged(ctx context.Context) bool {
	if inbox := m.localInbox(); inbox != "" && !statefile.Exists(filepath.Dir(inbox)) {
		return true // A drive that is not mounted lists like an empty inbox.
	}
	folder, err := m.self.Remote.Visit(ctx, local.BriefTimeout)
	if err != nil {
		return ctx.Err() == nil
	}
	changed, err := m.self.Box.InboxChanged(ctx, folder)
	return changed || err != nil && ctx.Err() == nil
}
