package fleet

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/ledger"
	"github.com/fleetpost/fleetpost/internal/damage"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/watcher"
)

// A deploy ends at the switch, and the ledger and its status keep that end. If a release then fails
// its probation, the job is shown as failed. That is worked out from its Later each time, since
// statuses come in any order and a degraded release may yet be proven.

// The error codes of a job whose release failed after the switch.
const (
	codeRolledBack fault.Code = "rolled_back"
	codeDegraded   fault.Code = "degraded"
)

// Headline is a job's state in one word. It is more exact than State for a release that failed after the switch.
func (j JobSummary) Headline() string {
	switch {
	case j.Error != nil && j.Error.Code == codeRolledBack:
		return string(watcher.RolledBack)
	case j.Error != nil && j.Error.Code == codeDegraded:
		return string(watcher.Degraded)
	}
	return string(j.State)
}

// FailedLater reports whether the job made a release live that was then rolled back, or is degraded.
func (j JobSummary) FailedLater() bool { return j.Headline() != string(j.State) }

// MayHaveNews reports whether a job that has ended can still get a Later: it made a release live on another machine.
func (j JobSummary) MayHaveNews() bool {
	return j.From != j.To && isSwitch(j.Kind) && (j.State == JobSucceeded || j.FailedLater())
}

func isSwitch(kind string) bool { return kind == "deploy" || kind == "rollback" }

func hasSwitched(e ledger.Entry) bool {
	return e.State == ledger.Succeeded && e.Letter.Job != nil && isSwitch(e.Letter.Job.Kind)
}

// hindsight knows what became of the releases that jobs made live. What it cannot read counts as no news.
type hindsight struct {
	machine *Machine
	// unannounced are the outcomes that no cycle has passed on yet.
	unannounced func() []watcher.Outcome
}

func (m *Machine) hindsight() hindsight {
	return hindsight{m, sync.OnceValue(func() (outcomes []watcher.Outcome) {
		if w, err := m.watcher(); err == nil {
			outcomes, _ = w.Outcomes()
		}
		return outcomes
	})}
}

// later gives a job's Later, oldest first.
func (h hindsight) later(e ledger.Entry) []event.Event {
	if e.Side == ledger.Sent {
		saved, _, _ := h.machine.savedReport(e.Key)
		return saved.Later
	}
	var fresh []event.Event
	if hasSwitched(e) {
		for _, outcome := range h.unannounced() { // First, since an outcome is filed before it leaves this list.
			if outcome.Requester == e.Key {
				fresh = append(fresh, eventOf(outcome))
			}
		}
	}
	filed, _, _ := damage.Load(h.machine.damage, laterFile(e.Key), laterFormat.Load)
	return mergeEvents(filed, fresh)
}

// revised gives a job as it is shown: failed, if one of its releases did not get through probation.
func (h hindsight) revised(e ledger.Entry) ledger.Entry {
	if !hasSwitched(e) {
		return e
	}
	later := h.later(e)
	if !slices.ContainsFunc(later, func(ev event.Event) bool { return ev.Step != string(watcher.Proven) }) {
		return e
	}
	var messages []string
	var worst event.Event
	for _, ev := range probations(h.machine.releasesOf(e), later) {
		if ev.Step == string(watcher.Proven) {
			continue
		}
		if messages = append(messages, ev.Message); worst.Step != string(watcher.RolledBack) {
			worst = ev
		}
	}
	if len(messages) == 0 {
		return e
	}
	code := codeDegraded
	if worst.Step == string(watcher.RolledBack) {
		code = codeRolledBack
	}
	e.State, e.Error = ledger.Failed, fault.New(code, "%s", strings.Join(messages, "\n"))
	e.Error.Hint = "See `fleet releases`."
	if checkServices(worst.Service) == nil { // The name is another machine's word, and goes into a command.
		e.Error.Hint = "See `fleet logs --service " + worst.Service + "`."
	}
	if e.Side == ledger.Sent {
		e.Error.Hint = aimAt(e.Letter.To[0], e.Error.Hint)
	}
	return e
}

// probations gives, for each service of which there is news, the event that says how its probation stands.
// What befalls a release once it is proven is no longer its job's doing.
func probations(releases []descriptors.Release, later []event.Event) (standing []event.Event) {
	for _, release := range releases {
		if release.State == descriptors.ReleaseProven {
			standing = append(standing, event.Event{Step: string(watcher.Proven), Service: release.Service})
		}
	}
	for _, e := range later {
		if !slices.Contains([]watcher.OutcomeKind{watcher.Proven, watcher.RolledBack, watcher.Degraded}, watcher.OutcomeKind(e.Step)) {
			continue
		}
		switch i := slices.IndexFunc(standing, func(s event.Event) bool { return s.Service == e.Service }); {
		case i < 0:
			standing = append(standing, e)
		case standing[i].Step == string(watcher.Degraded):
			standing[i] = e
		}
	}
	return standing
}

// releasesOf gives what a finished deploy or rollback made live, as it stood then.
func (m *Machine) releasesOf(e ledger.Entry) []descriptors.Release {
	saved, _, _ := m.savedReport(e.Key)
	var result watcher.Result
	_ = json.Unmarshal(saved.Result, &result) // A job without a result made nothing live.
	return result.Releases
}
