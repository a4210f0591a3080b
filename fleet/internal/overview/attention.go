package overview

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lists"
)

// attention puts first the kinds of which there are few, so that many failed jobs cannot push a letter off the screen.
func (b builder) attention() []Item {
	return append([]Item{}, slices.Concat(
		b.ownCycle(), b.fromStatus(KindOwner, Error, b.OwnerTasks), b.changedKeys(), b.haltedRollouts(), b.letters(), b.overdue(),
		b.serviceTroubles(), b.incompleteGroups(), b.failedJobs(), b.fromStatus(KindWarning, Warning, b.Warnings),
	)...)
}

func (b builder) ownCycle() []Item {
	self := []string{name(b.Self.Name)}
	switch {
	case b.Failure != nil:
		return []Item{{
			Kind: KindCycle, Level: Error, Message: "This machine's last cycle failed", Detail: b.text(b.Failure.Message),
			Machines: self, At: local.Timestamp(b.Failure.At), Command: "fleet status",
		}}
	case b.TimerStopped:
		return []Item{{
			Kind: KindCycle, Level: Warning, Message: "This machine is overdue for a cycle", Detail: "What it knows of the others may be out of date",
			Machines: self, At: b.Self.LastCycle, Command: "fleet sync",
		}}
	}
	return nil
}

func (b builder) fromStatus(kind ItemKind, level Level, messages []string) (items []Item) {
	for _, message := range messages {
		first, rest, _ := strings.Cut(b.text(message), ". ")
		items = append(items, Item{Kind: kind, Level: level, Message: strings.TrimSuffix(first, "."), Detail: rest, Command: "fleet status"})
	}
	return items
}

func (b builder) changedKeys() []Item {
	item := Item{Kind: KindKey, Level: Error, Command: "fleet status"}
	for _, m := range b.Others {
		if m.KeyWarning != "" {
			item.Machines, item.Detail = append(item.Machines, name(m.Name)), b.text(m.KeyWarning)
		}
	}
	if len(item.Machines) == 0 {
		return nil
	}
	item.Message = "The key of " + item.Machines[0] + " has changed"
	if len(item.Machines) > 1 {
		item.Message, item.Detail = "The keys of "+someMachines(item.Machines)+" have changed", listOf(item.Machines)
	}
	return []Item{item}
}

func (b builder) letters() []Item {
	if len(b.Letters) == 0 {
		return nil
	}
	newest := b.Letters[len(b.Letters)-1]
	about := fmt.Sprintf("“%s” from %s", b.word(cmp.Or(newest.Topic, newest.Name)), name(cmp.Or(newest.From, "an unknown sender")))
	if !newest.Verified {
		about += " (" + newest.LabelText() + ")"
	}
	item := Item{Kind: KindLetters, Level: Notice, Message: "A letter is waiting", Detail: about, At: newest.Modified, Command: "fleet read " + name(newest.ID)}
	if len(b.Letters) > 1 {
		item.Message, item.Detail, item.Command = plural(len(b.Letters), "letter")+" are waiting", about+" is the newest", "fleet status --all"
	}
	return []Item{item}
}

func (b builder) overdue() []Item {
	item := Item{Kind: KindOverdue, Level: Warning, Command: "fleet status"}
	for _, m := range b.Others {
		if b.isOverdue(m) {
			item.Machines, item.At = append(item.Machines, name(m.Name)), m.LastCycle
		}
	}
	switch len(item.Machines) {
	case 0:
		return nil
	case 1:
		item.Message, item.Detail = item.Machines[0]+" is overdue for a cycle", "It may be asleep or offline"
	default:
		item.Message, item.Detail, item.At = someMachines(item.Machines)+" are overdue for a cycle", listOf(item.Machines), nil
	}
	return []Item{item}
}

// serviceTrouble is something wrong with a watcher, or with one of its services.
type serviceTrouble struct {
	machine, what, why string
	level              Level
}

// serviceTroubles has one item for the same trouble on any number of machines.
func (b builder) serviceTroubles() (items []Item) {
	var troubles []serviceTrouble
	for _, m := range b.members {
		troubles = append(troubles, b.troublesOf(m)...)
	}
	for _, same := range lists.GroupBy(troubles, func(t serviceTrouble) string { return t.what }) {
		item := Item{Kind: KindService, Level: same[0].level, Detail: same[0].why, Command: "fleet services --to " + same[0].machine}
		for _, t := range same {
			item.Machines = append(item.Machines, t.machine)
		}
		item.Message = same[0].what + " on " + someMachines(item.Machines)
		if len(same) > 1 {
			item.Detail, item.Command = listOf(item.Machines), "fleet services"
		}
		items = append(items, item)
	}
	return items
}

func (b builder) troublesOf(m Member) (troubles []serviceTrouble) {
	machine, deployment := name(m.Name), m.deployment()
	for i, s := range b.services(m) {
		why := cmp.Or(s.Problem, b.text(deployment.Services[i].Last))
		switch {
		case b.isCauseOfHalt(m.Name, s):
		case s.IsFailing():
			troubles = append(troubles, serviceTrouble{machine, s.Name + " is " + s.Condition(), why, Error})
		case s.Problem != "":
			troubles = append(troubles, serviceTrouble{machine, s.Name + " has a problem", why, Warning})
		}
	}
	if b.isAboutHaltedCommit(m.Name, deployment.Problem) {
		deployment.Problem = ""
	}
	if why := cmp.Or(deployment.Problem, deployment.FetchError); why != "" {
		troubles = append(troubles, serviceTrouble{machine, "Deploying is held up", b.text(why), Warning})
	}
	return troubles
}

// incompleteGroups have failed though none of their jobs has, since a machine was left out. Only the latest of a kind counts.
func (b builder) incompleteGroups() (items []Item) {
	type key struct{ topic, to string }
	for _, same := range lists.GroupBy(b.Groups, func(g jobs.Summary) key { return key{g.Topic, g.To} }) {
		if g := same[0]; g.State == ledger.Failed && g.Halt == nil && tally(g.Counts).Failed == 0 && b.endedLately(g) {
			items = append(items, Item{
				Kind: KindGroup, Level: Error, Message: "“" + b.topic(g) + "” did not reach every machine", Detail: b.errorOf(g),
				At: local.Timestamp(b.endOf(g)), Command: "fleet job " + name(g.ID),
			})
		}
	}
	return items
}

// failedJobs has one item for a group, and one for the other jobs that have the same topic.
func (b builder) failedJobs() (items []Item) {
	groups := map[string]jobs.Summary{}
	for _, group := range b.Groups {
		groups[group.ID] = group
	}
	type key struct{ group, topic string }
	keyOf := func(job jobs.Summary) key {
		if _, isOurs := groups[job.Group]; isOurs {
			return key{group: job.Group}
		}
		return key{topic: job.Topic}
	}
	failures := slices.DeleteFunc(b.standingFailures(), func(job jobs.Summary) bool { return groups[job.Group].Halt != nil })
	for _, same := range lists.GroupBy(failures, keyOf) {
		newest := same[0]
		item := Item{Kind: KindJob, Level: Error, Detail: b.errorOf(newest), At: local.Timestamp(b.endOf(newest)), Command: "fleet job " + name(newest.ID)}
		for _, job := range same {
			item.Machines = append(item.Machines, name(job.Machine))
		}
		slices.Sort(item.Machines)
		what, where := "“"+b.topic(newest)+"”", someMachines(item.Machines)
		if newest.Scheduled {
			what = "Scheduled " + what
		}
		if len(same) > 1 {
			item.Detail, item.Command = listOf(item.Machines), "fleet jobs"
		}
		if group, isOurs := groups[newest.Group]; isOurs {
			item.Kind, item.Command = KindGroup, "fleet job "+name(group.ID)
			if len(same) > 1 {
				where = number(len(same)) + " of " + plural(tally(group.Counts).Total(), "machine")
			}
		}
		item.Message = what + " " + howEnded(same) + " on " + where
		items = append(items, item)
	}
	return items
}

// standingFailures are the jobs that have ended badly lately, unless a later job with that topic has since ended on that machine.
// So a retry that succeeds clears the failure, and a schedule that keeps failing counts once.
func (b builder) standingFailures() (failures []jobs.Summary) {
	type key struct{ machine, topic string }
	decided := map[key]bool{}
	for _, job := range b.Jobs {
		k := key{job.Machine, job.Topic}
		if !job.State.Final() || job.State == ledger.Cancelled || decided[k] {
			continue
		}
		decided[k] = true
		if job.Unsuccessful() && b.endedLately(job) {
			failures = append(failures, job)
		}
	}
	return failures
}

func (b builder) errorOf(job jobs.Summary) string { return b.causeOf(job.Error) }

// causeOf leaves out what a build or a service printed, as a descriptor does, since the page is made to be shown.
func (b builder) causeOf(err *fault.Error) string {
	if err == nil {
		return ""
	}
	message, _, _ := strings.Cut(err.Message, descriptors.Printed)
	return b.text(message)
}

func howEnded(failures []jobs.Summary) string {
	state := failures[0].State
	switch {
	case slices.ContainsFunc(failures, func(job jobs.Summary) bool { return job.State != state }):
		return "failed"
	case state == ledger.Refused:
		return "was refused"
	}
	return string(state)
}
