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

// maxSetBack is how far the clock may go back without a schedule starting afresh.
const maxSetBack = 3 * time.Hour

// schedulesFormat is that of state/schedule.json, which is by action. Without it, each schedule starts afresh.
const schedulesFormat statefile.Format[map[string]scheduleState] = 1

var schedulesFile = damage.File{Name: layout.Schedule}

// scheduleState is how far one schedule has come.
type scheduleState struct {
	Schedule string `json:"schedule"`
	// Since is when it last asked for a run, or was first seen.
	Since time.Time `json:"since"`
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
		after := make(map[string]scheduleState)
		for _, action := range scheduled {
			state, runErr := a.runIfDue(log, action, before[action.Name])
			after[action.Name], err = state, fault.Join(err, runErr)
		}
		if maps.Equal(before, after) {
			return err
		}
		return fault.Join(err, schedulesFormat.Save(a.self.Path(layout.Schedule), after))
	})
}

func (a *Actions) runIfDue(log *local.Journal, action definition, state scheduleState) (scheduleState, error) {
	now := time.Now().UTC()
	if state.Schedule != action.Schedule.text || state.Since.Sub(now) > maxSetBack {
		return scheduleState{action.Schedule.text, now}, nil
	}
	due := action.Schedule.next(state.Since.Local())
	if due.IsZero() || due.After(now) {
		return state, nil
	}
	book, _, err := a.jobs.Ledger.Read()
	if err != nil || book.Find(func(e *ledger.Entry) bool { return isUnderWay(e) && a.actionOf(e) == action.Name }) != nil {
		return state, err
	}
	id := mailbox.Digest(fmt.Append(nil, a.self.Name, " ", action.Name, " ", due.Unix()))[:letter.IDLength]
	if err := (jobs.Scheduled{ID: id, Order: &order{Action: action.Name, self: a.self}, Notify: action.Notify}).Record(a.jobs); err != nil {
		return state, err
	}
	log.Say("job %s (run %s): scheduled for %s", id, action.Name, due.Format("2006-01-02 15:04 MST"))
	return scheduleState{action.Schedule.text, now}, nil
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

// Alerts gives a line for each schedule whose last run has failed. It stays the same while the runs go on failing.
func (a *Actions) Alerts() (lines []string) {
	schedules, _, _ := damage.Load(a.self.Damage, schedulesFile, schedulesFormat.Load) // A cycle reports what cannot be read.
	if len(schedules) == 0 {
		return nil
	}
	book, _, _ := a.jobs.Ledger.Read()
	failed := make(map[string]bool)
	for _, e := range book.Jobs {
		// A run by hand that succeeds shows the trouble to be over too.
		if e.Side == ledger.Local && e.State == ledger.Succeeded || e.Scheduled && e.State.Final() && e.State != ledger.Cancelled {
			failed[a.actionOf(e)] = e.State != ledger.Succeeded
		}
	}
	for _, name := range slices.Sorted(maps.Keys(schedules)) {
		if failed[name] {
			lines = append(lines, fmt.Sprintf("The last scheduled run of %s did not succeed. `fleet jobs` lists it.", name))
		}
	}
	return lines
}

func (a *Actions) checkSchedules(defined file, d *doctor.Diagnosis) {
	known, _ := a.peers.View() // The doctor has already reported it if it cannot be read.
	for _, action := range defined.actions {
		for _, name := range action.Notify {
			if err := known.CheckOther(name); err != nil && !a.self.Is(name) {
				d.Warn("actions", action.Name+" cannot notify: "+err.Error(), fault.From(err).Hint)
			}
		}
	}
}
