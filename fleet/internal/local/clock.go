package local

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/internal/safeguard"
	"github.com/fleetpost/fleetpost/mailbox"
)

const (
	// A clock that has moved by more than this since the last cycle must be confirmed. A weekend is less.
	maxClockStep = 3 * 24 * time.Hour
	// If nothing can confirm it, a clock is believed once it has run this long without another jump.
	clockTrial    = 24 * time.Hour
	maxClockTrial = 30 * 24 * time.Hour
)

// answerLife is how long an answer waits to be handled.
const answerLife = 30 * 24 * time.Hour

// clockRecord is how far this machine's clock is believed.
type clockRecord struct {
	// Believed is the last time that it showed and that there was no reason to doubt.
	Believed time.Time `json:"believed,omitzero"`
	// Doubted is the time that it showed when its trial began, and Pulses the others' as they were then.
	Doubted time.Time   `json:"doubted,omitzero"`
	Pulses  []time.Time `json:"pulses,omitempty"`
}

func near(a, b time.Time) bool { return a.Sub(b).Abs() <= maxClockStep }

// believed is the time of the last cycle if the record has no clock.
func (r CycleRecord) believed() time.Time {
	if r.Clock.Believed.IsZero() {
		return r.Succeeded
	}
	return r.Clock.Believed
}

// Passed is the latest time that is known to have passed: the clock's, unless that has jumped
// ahead and no cycle has confirmed it. Whatever expires, forgets or deletes goes by this.
func (m *Machine) Passed() time.Time {
	record, _ := m.LastCycle() // A cycle reports what is wrong with it.
	now, believed := time.Now(), record.believed()
	if !believed.IsZero() && now.Sub(believed) > maxClockStep && !safeguard.Removed(safeguard.ClockCheck) {
		return believed
	}
	return now
}

// AnswerExpiry is the date for an answer or a status. A clock that has fallen back must not make one that has already expired.
func (m *Machine) AnswerExpiry() time.Time {
	record, _ := m.LastCycle() // A cycle reports what is wrong with it.
	if believed := record.believed(); time.Until(believed) > maxClockStep {
		return believed.Add(answerLife)
	}
	return time.Now().Add(answerLife)
}

// CheckClock decides whether the clock is believed. It makes no request unless the clock has jumped.
func (c *Cycle) CheckClock(ctx context.Context, visit *mailbox.Visit) error {
	now, last := time.Now().UTC(), c.Record.believed()
	if last.IsZero() {
		if own := visit.PulseTimes(ctx, c.self.Name); len(own) > 0 {
			last = own[0]
		}
	}
	if last.IsZero() || near(now, last) {
		c.Record.Clock = clockRecord{Believed: now}
		return nil
	}
	c.Record.Clock.Believed = last
	if c.confirmClock(ctx, visit, now) {
		c.Record.Clock = clockRecord{Believed: now}
	} else {
		c.Warn("This machine's clock says %s, but its last trusted cycle was on %s, and nothing in the shared folder confirms the new date. "+
			"No letter, job or attachment is dropped for its age until another machine's cycle agrees or the clock has run on for a day. If it is wrong, correct it.",
			now.Format(time.DateOnly), last.Format(time.DateOnly))
	}
	return c.self.saveCycle(c.Record) // The rest of the cycle reads it.
}

// confirmClock asks the storage's own clock, or else the other machines' pulses, or else waits for the clock to run on steadily.
func (c *Cycle) confirmClock(ctx context.Context, visit *mailbox.Visit, now time.Time) bool {
	if server, err := visit.ServerTime(ctx); err != nil || !server.IsZero() {
		return err == nil && near(now, server)
	}
	clock := &c.Record.Clock
	pulses := visit.PulseTimes(ctx, slices.DeleteFunc(visit.Folders(), func(name string) bool { return name == c.self.Name })...)
	tried := now.Sub(clock.Doubted)
	onTrial := tried >= 0 && tried <= maxClockTrial
	agrees := func(pulse time.Time) bool {
		return near(pulse, now) || onTrial && pulse.After(clock.Doubted) && pulse.Before(now)
	}
	if slices.ContainsFunc(pulses, agrees) {
		return true
	}
	// A new pulse that does not agree suggests that this clock is wrong.
	isNew := func(pulse time.Time) bool { return !slices.ContainsFunc(clock.Pulses, pulse.Equal) }
	if !onTrial || slices.ContainsFunc(pulses, isNew) {
		clock.Doubted, clock.Pulses = now, pulses
		return false
	}
	return tried >= clockTrial
}

// Timestamp gives a time for JSON: whole seconds in UTC, and null for none.
func Timestamp(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	t = t.UTC().Truncate(time.Second)
	return &t
}

// TimeOf undoes [Timestamp].
func TimeOf(t *time.Time) time.Time { return *cmp.Or(t, new(time.Time)) }

// Sleep waits for the time or for wake, which may be nil, and reports false if ctx ended instead.
func Sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
