package deploy

import (
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/lists"
	"github.com/fleetpost/fleetpost/watcher"
)

// Undo implements [jobs.Judge]. It includes a machine that has gone back by itself, since its other services may not have.
func (d *Deploys) Undo(book *ledger.Book, deploys []*ledger.Entry) (command string, takenOver bool) {
	sentTo := make(map[string][]*ledger.Entry)
	for _, e := range book.Jobs {
		if e.Side == ledger.Sent && hasSwitched(*e) && e.Order().Kind == "deploy" {
			sentTo[e.Letter.To[0]] = append(sentTo[e.Letter.To[0]], e)
		}
	}
	type step struct {
		watcher.Back
		machine string
	}
	var steps []step
	for _, e := range deploys {
		own, spared := spareLater(d.resultOf(*e), d.decidedAfter(e, sentTo[e.Letter.To[0]]))
		takenOver = takenOver || spared
		for _, back := range own {
			// These are another machine's words, and go into a command.
			if checkAnyService(back.Service) == nil && (watcher.IsShortID(back.Commit) || back.Commit == "" && back.Service != "") {
				steps = append(steps, step{back, e.Letter.To[0]})
			}
		}
	}
	slices.SortStableFunc(steps, func(a, b step) int { return strings.Compare(a.machine, b.machine) })
	var commands []string
	for _, same := range lists.GroupBy(steps, func(s step) watcher.Back { return s.Back }) {
		var machines []string
		for _, s := range same {
			machines = append(machines, s.machine)
		}
		commands = append(commands, commandFor(same[0].Back)+" --to "+strings.Join(machines, ","))
	}
	return strings.Join(commands, " && "), takenOver
}

// decidedAfter gives the services that a later one of a machine's deploys has changed, or has wanted as they are.
func (d *Deploys) decidedAfter(e *ledger.Entry, all []*ledger.Entry) (services []string) {
	for _, other := range all {
		if other.Letter.Created.After(e.Letter.Created) {
			for _, release := range d.resultOf(*other).Live() {
				services = append(services, release.Service)
			}
		}
	}
	return services
}

// spareLater gives the way back from a deploy without those services, and reports whether it had any of them.
func spareLater(deploy watcher.Result, decided []string) (steps []watcher.Back, spared bool) {
	if len(decided) == 0 {
		return deploy.Back, false
	}
	for _, back := range deploy.Back {
		for _, release := range deploy.Live() {
			switch {
			case back.Service != release.Service && (back.Service != "" || release.Commit != deploy.Commit):
			case slices.Contains(decided, release.Service):
				spared = true
			default:
				steps = append(steps, watcher.Back{Service: release.Service, Commit: back.Commit})
			}
		}
	}
	return steps, spared
}

// Undone implements [jobs.Judge]. The count of rollbacks tells a descriptor that is newer than the deploy.
func (d *Deploys) Undone(e ledger.Entry, target descriptors.Machine) bool {
	if target.Deployment == nil || target.Deployment.LastRollback == 0 {
		return false
	}
	result := d.resultOf(e)
	return target.Deployment.LastRollback > result.LastRollback && slices.ContainsFunc(result.Live(), func(then descriptors.Release) bool {
		return slices.ContainsFunc(target.Deployment.Releases, func(now descriptors.Release) bool { return now.Number == then.Number && !now.Live })
	})
}

// ongoingWarnings name the rollouts that a rollback of some of their machines leaves running.
func (d *Deploys) ongoingWarnings(rollback jobs.Job) (warnings []string) {
	targets := map[string]bool{rollback.Machine: true}
	for _, job := range rollback.Jobs {
		targets[job.Machine] = true
	}
	book, _, _ := d.jobs.Ledger.Read() // The rollback has just been recorded in it.
	members := slices.DeleteFunc(book.Jobs, func(e *ledger.Entry) bool { return e.Side != ledger.Sent || e.Order().Wave == 0 })
	for _, rollout := range lists.GroupBy(members, func(e *ledger.Entry) string { return e.Order().Group }) {
		g := book.Group(rollout[0].Order().Group)
		isTarget := func(e *ledger.Entry) bool { return targets[e.Letter.To[0]] }
		goesOn := func(e *ledger.Entry) bool { return !e.State.Final() && !e.CancelAsked && !isTarget(e) }
		if g != nil && g.Halt == nil && slices.ContainsFunc(rollout, isTarget) && slices.ContainsFunc(rollout, goesOn) {
			warnings = append(warnings, "Rollout "+g.ID+" may go on to other machines until this one has heard of the rollback. `fleet cancel "+g.ID+"` stops it now.")
		}
	}
	return warnings
}

func commandFor(back watcher.Back) string {
	switch {
	case back.Commit == "":
		return "fleet service remove " + back.Service
	case back.Service == "":
		return "fleet rollback --ref " + back.Commit
	}
	return "fleet rollback --ref " + back.Commit + " --service " + back.Service
}
