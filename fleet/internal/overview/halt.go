package overview

import (
	"slices"
	"strconv"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// A halt also shows as a letter, as failed jobs, as a warning of status, and at times as a degraded service or a watcher's problem.
// Its item stands for all of those.

// standingHalts are the rollouts that have halted lately or still raise the signal, and that nobody has dealt with.
func (b builder) standingHalts() (halted []jobs.Summary) {
	for _, g := range b.Groups {
		if g.Halt == nil {
			continue
		}
		isRaised := slices.ContainsFunc(b.Warnings, func(warning string) bool { return warnsOf(warning, g) })
		if (isRaised || b.Now.Sub(g.Halt.At) <= lately) && !b.isDealtWith(g) {
			halted = append(halted, g)
		}
	}
	return halted
}

func warnsOf(warning string, g jobs.Summary) bool {
	return g.Halt != nil && strings.HasPrefix(warning, "Rollout "+g.ID+" ")
}

// isDealtWith reports whether a later request has succeeded on each machine that switched, or if none did, where it halted.
// The command that takes the rollout back would then undo that request.
func (b builder) isDealtWith(g jobs.Summary) bool {
	left := map[string]bool{}
	for _, job := range b.jobsOf[g.ID] {
		if job.Verdict != "" {
			left[job.Machine] = true
		}
	}
	if len(left) == 0 {
		left[g.Halt.Machine] = true
	}
	for _, job := range b.Jobs { // Their order is finer than their times.
		if job.Group == g.ID {
			break
		}
		replaces := job.Kind == "deploy" || job.Kind == "rollback" || job.Kind == "service" && strings.HasPrefix(job.Topic, "service remove ")
		if replaces && job.State == ledger.Succeeded {
			delete(left, job.Machine)
		}
	}
	return len(left) == 0
}

func (b builder) haltedRollouts() (items []Item) {
	for _, g := range b.halts {
		at := name(g.Halt.Machine)
		item := Item{
			Kind: KindRollout, Level: Error, Message: "“" + b.topic(g) + "” has halted at " + at + ", in wave " + strconv.Itoa(g.Halt.Wave),
			Detail: b.causeOf(g.Halt.Error), Machines: []string{at}, At: local.Timestamp(g.Halt.At), Command: "fleet job " + name(g.ID),
			Undo: plaintext.Line(b.Undo(g.ID)),
		}
		if g.Halt.Error.Code == fault.Superseded { // Nothing is wrong with that machine.
			item.Level = Warning
		}
		for _, job := range b.jobsOf[g.ID] {
			if job.Unsuccessful() && job.State != ledger.Cancelled && job.Machine != g.Halt.Machine {
				item.Machines = append(item.Machines, name(job.Machine))
			}
		}
		if others := item.Machines[1:]; len(others) > 0 {
			slices.Sort(others)
			item.Message += ", and failed on " + someMachines(others) + " too"
		}
		items = append(items, item)
	}
	return items
}

// otherWarnings leaves out those of halts.
func (b builder) otherWarnings() []string {
	return slices.DeleteFunc(slices.Clone(b.Warnings), func(warning string) bool {
		return slices.ContainsFunc(b.Groups, func(g jobs.Summary) bool { return warnsOf(warning, g) })
	})
}

// otherLetters leaves out the statuses of a rollout whose halt is an item.
func (b builder) otherLetters() []mail.Summary {
	return slices.DeleteFunc(slices.Clone(b.Letters), func(l mail.Summary) bool {
		return l.Kind == letter.Status && l.Verified && slices.ContainsFunc(b.halts, func(g jobs.Summary) bool {
			return slices.ContainsFunc(b.jobsOf[g.ID], func(job jobs.Summary) bool { return job.ID == l.InReplyTo && job.Machine == l.From })
		})
	})
}

// isCauseOfHalt reports whether an item already says that this service is degraded.
func (b builder) isCauseOfHalt(machine string, s Service) bool {
	return s.State == descriptors.ServiceDegraded && slices.ContainsFunc(b.halts, func(g jobs.Summary) bool {
		return g.Halt.Machine == machine && g.Halt.Error.Code == fault.Degraded && strings.HasPrefix(g.Halt.Error.Message, s.Name+": ")
	})
}

// isAboutHaltedCommit reports whether a watcher's problem is that a halted rollout's commit has failed there.
func (b builder) isAboutHaltedCommit(machine, problem string) bool {
	return problem != "" && slices.ContainsFunc(b.halts, func(g jobs.Summary) bool {
		commit := g.Topic[strings.LastIndex(g.Topic, " ")+1:] // A deploy's topic ends with it.
		return strings.HasPrefix(problem, "commit "+commit+": ") &&
			slices.ContainsFunc(b.jobsOf[g.ID], func(job jobs.Summary) bool { return job.Machine == machine && job.State == ledger.Failed })
	})
}
