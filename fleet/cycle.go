package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/parallel"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
)

const (
	// mailLockWait outlasts any cycle but one that is moving a great deal.
	mailLockWait = 2 * time.Minute
	// pulsePeriod spaces out the pulses of a process that keeps cycling: some storage keeps every version of a file.
	pulsePeriod = 10 * time.Minute
)

// SyncResult is what a cycle did.
type SyncResult struct {
	SomethingNew bool   `json:"something_new"`
	Log          string `json:"log"`
	Status       Status `json:"status"`
}

// Shorten keeps the log's first lines and the first page of each list, and says what it left out.
func (r *SyncResult) Shorten(items int) {
	if lines := strings.Split(r.Log, "\n"); len(lines) > items {
		r.Log = fmt.Sprintf("%s\n… and %d more lines", strings.Join(lines[:items], "\n"), len(lines)-items)
	}
	s, page := &r.Status, Page{Limit: items}
	s.PendingRequests = cutNewest(s.PendingRequests, page, &s.More)
	s.OutstandingSends = cutSends(s.OutstandingSends, page, &s.More)
	s.Fleet = cut(s.Fleet, page, &s.More)
}

// Failure is why a cycle failed, and when.
type Failure struct {
	Error
	At time.Time `json:"at"`
}

// cycleRecord is state/cycle.json.
type cycleRecord struct {
	Succeeded     time.Time `json:"succeeded,omitzero"`
	Failure       *Failure  `json:"failure,omitempty"`
	Warnings      []string  `json:"warnings,omitempty"`
	ProtocolStamp string    `json:"protocol_stamp,omitempty"`
	// ProtocolSHA256 is the digest of the local copy, as it was fetched.
	ProtocolSHA256 string      `json:"protocol_sha256,omitempty"`
	Clock          clockRecord `json:"clock,omitzero"`
	// Files names the state files that there were.
	Files []string `json:"files,omitempty"`
}

func (m *Machine) cyclePath() string { return m.damage.Path(cycleFile) }

func (m *Machine) lastCycle() (cycleRecord, error) {
	record, _, err := damage.Load(m.damage, cycleFile, cycleFormat.Load)
	return record, err
}

// cycle is one run under the mail lock.
type cycle struct {
	*Machine
	*journal
	record cycleRecord
	// warnings stay in status until a cycle no longer finds them.
	warnings journal
	atHome   bool
}

// Sync runs one cycle. If it fails, the result still says what it did first.
func (m *Machine) Sync(ctx context.Context) (result SyncResult, err error) {
	var log journal
	m.lastPulse.Store(nil) // A cycle that was asked for always leaves its pulse.
	atHome, err := m.exchange(ctx, &log)
	if atHome {
		err = fault.Join(err, m.moveParcelsAndMail(ctx, &log))
	}
	result.Log, result.SomethingNew = log.take()
	status, statusErr := m.Status(Page{})
	result.Status = status
	return result, fault.Join(err, statusErr)
}

// moveParcelsAndMail keeps mail moving during a long transfer, since a timer starts
// no second run while this one lasts.
func (m *Machine) moveParcelsAndMail(ctx context.Context, log *journal) error {
	moved := make(chan error, 1)
	go func() { moved <- m.moveParcels(ctx, log) }()
	for {
		select {
		case err := <-moved:
			return err
		case <-time.After(time.Minute):
			_, _ = m.exchange(ctx, log) // Status tells of a failure, and the transfer may still succeed.
		}
	}
}

// exchange moves the mail under the mail lock and then, even if that failed, starts the workers.
// It reports whether it found this machine's folder, after which parcels can move whatever else failed.
func (m *Machine) exchange(ctx context.Context, log *journal) (atHome bool, err error) {
	began := time.Now()
	c, unlock, err := m.beginCycle(ctx, log)
	if err != nil {
		if ctx.Err() == nil && !fault.Is(err, fault.BadSettings) { // The local folder may be another machine's.
			err = fault.Join(err, m.startWorkers(log)) // Services must come back all the same.
		}
		return false, err
	}
	if failure := c.record.Failure; failure != nil && failure.Code == fault.Unreachable && failure.At.After(began) && failure.At.Before(time.Now()) {
		err = &failure.Error // The cycle that we waited for has just found that out.
	} else {
		err = c.finish(c.moveMail(ctx))
	}
	fresh, signalErr := m.refreshSignal(log)
	unlock()
	workersErr := m.startWorkers(log)
	notifyDesktop(ctx, fresh)
	return c.atHome, fault.Join(err, m.addFailure(fault.Join(signalErr, workersErr)))
}

// moveMail is the cycle's exchange with the shared folder. Once it knows that the
// folder is the right one, a step that fails holds up none of the others.
func (c *cycle) moveMail(ctx context.Context) error {
	visit, err := c.survey(ctx)
	if err == nil {
		err = visit.CheckHome()
	}
	if err == nil {
		visit, err = visit.MergeDoubled(ctx)
	}
	var publish func(context.Context) error
	if err == nil {
		publish, err = c.preparePublication(ctx, visit)
	}
	if err == nil {
		err = c.checkClock(ctx, visit)
	}
	if err != nil {
		return fault.Join(err, c.box.CouldNotLook())
	}
	c.atHome = true
	err = fault.Join(
		c.checkRestored(visit),
		c.deliver(ctx, visit),
		c.refreshPeers(ctx, visit),
		c.box.Fetch(ctx, visit),
		c.noteAnswers(),
		c.takeJobs(ctx, visit),
		c.fileHandled(ctx, visit),
		c.fetchProtocolChanges(ctx, visit),
		c.noteStartedJobs(),
		c.publishChanges(ctx, visit, visit.Own()),
		parallel.All(func() error { return publish(ctx) }, func() error { return c.box.SweepParcels(ctx, visit) }),
		c.ledger.Forget(c.passed()),
	)
	var problems []string
	for _, problem := range visit.Problems() {
		problems = append(problems, c.explain(problem))
	}
	for _, problem := range firstWarnings(problems) {
		c.warn("%s", problem)
	}
	return fault.Join(err, c.dismissCaches())
}

// checkRestored alerts once, when the machine finds that it has gone back in time. Status goes on saying so.
func (c *cycle) checkRestored(visit *mailbox.Visit) error {
	before, err := c.serial()
	if err != nil {
		return err
	}
	after, err := c.noticeRestore(visit.Own())
	if after.Paused && !before.Paused {
		c.alert("jobs are paused until this machine's grants are confirmed")
	}
	return err
}

func (m *Machine) mailLockPath() string { return m.path("state", "cycle.lock") }

func (m *Machine) beginCycle(ctx context.Context, log *journal) (c *cycle, unlock func(), err error) {
	wait, cancel := context.WithTimeout(ctx, mailLockWait)
	defer cancel()
	unlock, err = statefile.Lock(wait, m.mailLockPath())
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return nil, nil, fault.New(fault.Busy, "another cycle has been running for over %s", mailLockWait).
			Fix("It is still making progress. Try again when it has ended.")
	}
	if err != nil {
		return nil, nil, err
	}
	c = &cycle{Machine: m, journal: log}
	if err := c.begin(); err != nil {
		unlock()
		return nil, nil, err
	}
	return c, unlock, nil
}

func (c *cycle) begin() (err error) {
	c.record, err = c.lastCycle()
	if err != nil {
		return err
	}
	if err := c.reportMissing(c.record.Files); err != nil {
		return err
	}
	return c.box.Claim()
}

// finish records the cycle's outcome for status, and returns it fit to be shown.
func (c *cycle) finish(outcome error) error {
	if errors.Is(outcome, context.Canceled) {
		return outcome
	}
	now := time.Now().UTC()
	if c.atHome {
		c.record.Warnings = slices.Sorted(slices.Values(c.warnings.lines))
	} else if near(now, c.record.believed()) {
		c.record.Clock = clockRecord{Believed: now} // A clock that runs on through an outage has not jumped.
	}
	c.noteFiles()
	if outcome == nil {
		c.record.Succeeded, c.record.Failure = now, nil
		return cycleFormat.Save(c.cyclePath(), c.record)
	}
	c.remote.Close() // A connection or a cached folder may be what failed.
	failure := c.describe(outcome)
	c.record.Failure = &Failure{*failure, now}
	return fault.Join(failure, cycleFormat.Save(c.cyclePath(), c.record))
}

// addFailure lets status tell of what failed in a cycle after its mail had moved, and returns that fit to be shown.
func (m *Machine) addFailure(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	failure := m.describe(err)
	unlock, _ := statefile.TryLock(m.mailLockPath())
	if unlock == nil {
		return failure // The cycle that has begun meanwhile has the last word.
	}
	defer unlock()
	record, err := m.lastCycle()
	if err != nil {
		return fault.Join(failure, err)
	}
	all := error(failure)
	if record.Failure != nil {
		all = fault.Join(&record.Failure.Error, failure)
	}
	record.Failure = &Failure{*fault.From(all), time.Now().UTC()}
	return fault.Join(failure, cycleFormat.Save(m.cyclePath(), record))
}

// forgetFailure is for init, which has just put right what the last cycle failed on.
func (c *cycle) forgetFailure() error {
	c.record.Failure = nil
	if c.record.believed().IsZero() {
		c.record.Clock.Believed = time.Now().UTC()
	}
	c.noteFiles()
	return cycleFormat.Save(c.cyclePath(), c.record)
}

func (c *cycle) warn(format string, args ...any) { c.warnings.say(format, args...) }

func (c *cycle) deliver(ctx context.Context, visit *mailbox.Visit) error {
	changes, err := c.box.Deliver(ctx, visit)
	c.changes(changes)
	return err
}

func (c *cycle) fileHandled(ctx context.Context, visit *mailbox.Visit) error {
	filed, err := c.box.FileHandled(ctx, visit)
	for _, name := range filed {
		c.say("moved to handled/: %s", name)
	}
	return err
}
