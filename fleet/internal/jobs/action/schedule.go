package action

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fleetpost/fleetpost/fleet/internal/doctor"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

const (
	// maxSetBack is how far the clock may go back without a schedule starting afresh.
	maxSetBack = 3 * time.Hour
	timeLayout = "2006-01-02 15:04 MST"
)

// schedulesFormat is that of state/schedule.json, which is by action. Without it, each schedule starts afresh.
const schedulesFormat statefile.Format[map[string]scheduleState] = 1

var schedulesFile = damage.File{Name: layout.Schedule}

// scheduleState is how far one schedule has come.
type scheduleState struct {
	Schedule string `json:"schedule"`
	// Since is when it last asked for a run, or was first seen.
	Since time.Time `json:"since"`
	// Failed is whether its last run did. The runs of a frequent schedule push that one out of the ledger.
	Failed bool `json:"failed,omitempty"`
}

// Schedule implements [jobs.Scheduler]. However many of an action's times have passed, it asks for one run.
func (a *Actions) Schedule(log *local.Journal) error {
	defined, err := load(a.self.Settings.ActionsFile)
	scheduled := slices.DeleteFunc(defined.actions, func(d definition) bool { return d.Schedule == nil })
	if err != nil || len(scheduled) == 0 && !a.self.Has(layout.Schedule) {
		return nil //nolint:nilerr // A cycle warns of a bad file, and its runs are made up once it is right.
	}
	return statefile.Locked(a.self.Path(layout.Schedule), func() error {
		before, _, err := damage.Load(a.self.Damage, schedulesFile, schedulesFormat.Load)
		if err != nil {
			return err
		}
		book, _, err := a.jobs.Ledger.Read()
		if err != nil {
			return err
		}
		after := make(map[string]scheduleState)
		failed := a.failures(before, book)
		for _, action := range scheduled {
			since, runErr := a.runIfDue(log, &book, action, before[action.Name])
			after[action.Name] = scheduleState{action.Schedule.text, since, failed[action.Name]}
			err = fault.Join(err, runErr)
		}
		if maps.Equal(before, after) {
			return err
		}
		return fault.Join(err, schedulesFormat.Save(a.self.Path(layout.Schedule), after))
	})
}

// start is the time after which the schedule's next run comes.
func (s scheduleState) start(of *schedule, now time.Time) time.Time {
	if s.Schedule != of.text || s.Since.Sub(now) > maxSetBack {
		return now
	}
	return s.Since
}

// runIfDue gives the new [scheduleState.Since].
func (a *Actions) runIfDue(log *local.Journal, book *ledger.Book, action definition, state scheduleState) (time.Time, error) {
	now := time.Now().UTC()
	since := state.start(action.Schedule, now)
	due := action.Schedule.next(since.Local())
	if due.IsZero() || due.After(now) || book.Find(func(e *ledger.Entry) bool { return isUnderWay(e) && a.actionOf(e) == action.Name }) != nil {
		return since, nil
	}
	id, earlier := a.runAt(book, action.Name, due, now)
	if earlier != nil { // The state was not saved then, or the clock has been back. A later time may be due too.
		state.Since = slices.MaxFunc([]time.Time{earlier.Recorded, due.UTC()}, time.Time.Compare)
		return a.runIfDue(log, book, action, state)
	}
	if err := (jobs.Scheduled{ID: id, Order: &order{Action: action.Name, self: a.self}, Notify: action.Notify}).Record(a.jobs); err != nil {
		return since, err
	}
	log.Say("job %s (run %s): scheduled for %s", id, action.Name, due.Format(timeLayout))
	return now, nil
}

// runAt gives the id of the run for that time, and its job if the ledger has it. One that came early, by a clock that was far ahead, does not count.
func (a *Actions) runAt(book *ledger.Book, action string, due, now time.Time) (id string, earlier *ledger.Entry) {
	// A job's id also marks its processes, so no other installation on this computer may come to the same.
	id = fmt.Sprint(a.self.Settings.LocalRoot, " ", action, " ", due.Unix())
	for {
		id = mailbox.Digest([]byte(id))[:letter.IDLength]
		earlier = book.Find(func(e *ledger.Entry) bool { return e.Scheduled && e.Letter.ID == id })
		if earlier == nil || earlier.Recorded.Sub(now) <= maxSetBack {
			return id, earlier
		}
	}
}

func isUnderWay(e *ledger.Entry) bool {
	return e.Side != ledger.Sent && e.State == ledger.Running || e.Scheduled && !e.State.Final()
}

// actionOf is empty for a job of another kind.
func (a *Actions) actionOf(e *ledger.Entry) string {
	o, _ := a.jobs.OrderOf(e.Letter) // One that cannot be read runs nothing.
	if o, isAction := o.(*order); isAction {
		return o.Action
	}
	return ""
}

// failures says of each action whether its last scheduled run has failed.
func (a *Actions) failures(schedules map[string]scheduleState, book ledger.Book) map[string]bool {
	failed := make(map[string]bool)
	for name, state := range schedules {
		failed[name] = state.Failed
	}
	for _, e := range book.Jobs {
		// A run by hand that succeeds shows the trouble to be over too.
		if e.Side == ledger.Local && e.State == ledger.Succeeded || e.Scheduled && e.State.Final() && e.State != ledger.Cancelled {
			failed[a.actionOf(e)] = e.State != ledger.Succeeded
		}
	}
	return failed
}

// Alerts gives a line for each schedule whose last run has failed. It stays the same while the runs go on failing.
func (a *Actions) Alerts() (lines []string) {
	schedules, _, _ := damage.Load(a.self.Damage, schedulesFile, schedulesFormat.Load) // A cycle reports what cannot be read.
	if len(schedules) == 0 {
		return nil
	}
	book, _, _ := a.jobs.Ledger.Read()
	failed := a.failures(schedules, book)
	for _, name := range slices.Sorted(maps.Keys(schedules)) {
		if failed[name] {
			lines = append(lines, fmt.Sprintf("The last scheduled run of %s did not succeed. `fleet jobs` lists it.", name))
		}
	}
	return lines
}

// checkSchedules says when each runs next, and what would keep it from that or from telling of a failure.
func (a *Actions) checkSchedules(defined file, d *doctor.Diagnosis) {
	const check = "schedules"
	scheduled := slices.DeleteFunc(slices.Clone(defined.actions), func(d definition) bool { return d.Schedule == nil })
	states, _, err := damage.Load(a.self.Damage, schedulesFile, schedulesFormat.Load)
	if len(scheduled) == 0 || d.Failed(check, err) {
		return
	}
	now := time.Now()
	for _, action := range scheduled {
		if due := action.Schedule.next(states[action.Name].start(action.Schedule, now).Local()); due.After(now) {
			d.Pass(check, "%s runs next at %s", action.Name, due.Format(timeLayout))
		} else {
			d.Pass(check, "%s has been due since %s", action.Name, due.Format(timeLayout))
		}
	}
	if !a.self.Has(layout.Timer) {
		d.Warn(check, "only a cycle starts a scheduled run, and there is no timer", "Run `fleet timer install`, unless something else runs `fleet sync` or `fleet watch`.")
	}
	known, _ := a.peers.View() // The doctor has already reported it if it cannot be read.
	for _, action := range scheduled {
		for _, name := range action.Notify {
			if err := known.CheckOther(name); err != nil && !a.self.Is(name) {
				d.Warn(check, action.Name+" cannot notify: "+err.Error(), fault.From(err).Hint)
			}
		}
	}
}
