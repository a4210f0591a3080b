package deploy

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors"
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
		upTo, later := d.historyAround(book, sentTo[e.Letter.To[0]], e)
		own, spared := spareLater(wayBack(upTo), upTo, later)
		takenOver = takenOver || spared
		for _, back := range own {
			// These are another machine's words, and go into a command.
			if checkAnyService(back.Service) == nil && (watcher.IsShortID(back.Commit) || back.Commit == "" && back.Service != "") {
				steps = append(steps, step{back, e.Letter.To[0]})
			}
		}
	}
	// A step for one service must have the last word.
	slices.SortStableFunc(steps, func(a, b step) int {
		return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.machine, b.machine))
	})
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

// historyAround takes one machine's deploys. upTo has e, after the unbroken run of halted rollouts before it.
func (d *Deploys) historyAround(book *ledger.Book, all []*ledger.Entry, e *ledger.Entry) (upTo, later []watcher.Result) {
	slices.SortStableFunc(all, func(a, b *ledger.Entry) int { return a.Letter.Created.Compare(b.Letter.Created) })
	at := slices.IndexFunc(all, func(other *ledger.Entry) bool { return other.Key == e.Key })
	first := at
	for first > 0 && cmp.Or(book.Group(all[first-1].Order().Group), &ledger.Group{}).Halt != nil {
		first--
	}
	for i := max(first, 0); i < len(all); i++ {
		if i <= at {
			upTo = append(upTo, d.resultOf(*all[i]))
		} else {
			later = append(later, d.resultOf(*all[i]))
		}
	}
	return upTo, later
}

// wayBack takes the last of these deploys back, and the earlier ones as long as each was still live when the next came.
// So a rollout that is sent again, or with a fix, does not go back to the commit that has halted before.
func wayBack(deploys []watcher.Result) []watcher.Back {
	if len(deploys) == 0 {
		return nil
	}
	last, earlier := deploys[len(deploys)-1], deploys[:len(deploys)-1]
	wasLive := func(before watcher.Result) bool {
		return slices.ContainsFunc(last.Back, func(b watcher.Back) bool { return b.Commit == before.Commit }) ||
			slices.ContainsFunc(last.Unchanged, func(r descriptors.Release) bool { return r.Commit == before.Commit })
	}
	if !slices.ContainsFunc(earlier, wasLive) {
		return last.Back
	}
	further := wayBack(earlier)
	own := slices.DeleteFunc(slices.Clone(last.Back), func(b watcher.Back) bool {
		return slices.ContainsFunc(further, func(f watcher.Back) bool { return f.Service == b.Service || f.Service == "" && b.Commit != "" })
	})
	return append(own, further...)
}

// spareLater leaves out the services that a later deploy has decided on, and reports whether there were any.
func spareLater(steps []watcher.Back, upTo, later []watcher.Result) (left []watcher.Back, spared bool) {
	if len(later) == 0 {
		return steps, false
	}
	decided := make(map[string]bool)
	for _, deploy := range later {
		for _, release := range slices.Concat(deploy.Releases, deploy.Unchanged) {
			decided[release.Service] = true
		}
	}
	for _, deploy := range upTo {
		for _, release := range deploy.Releases {
			i := slices.IndexFunc(steps, func(b watcher.Back) bool { return b.Service == release.Service })
			if i < 0 {
				i = slices.IndexFunc(steps, func(b watcher.Back) bool { return b.Service == "" })
			}
			switch {
			case i < 0:
			case decided[release.Service]:
				spared = true
			default:
				left, decided[release.Service] = append(left, watcher.Back{Service: release.Service, Commit: steps[i].Commit}), true
			}
		}
	}
	return left, spared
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
