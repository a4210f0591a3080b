package jobs

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/fault"
)

// Tally words a group's counts, as "17 succeeded, 1 failed, 2 pending". It is empty for a job.
func (j Summary) Tally() string {
	var parts []string
	for _, state := range []ledger.State{ledger.Succeeded, ledger.Failed, ledger.Refused, ledger.Expired, ledger.Cancelled, ledger.Running, ledger.Pending, ledger.Queued} {
		if count := j.Counts[state]; count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, state))
		}
	}
	return strings.Join(parts, ", ")
}

// IsGroup reports whether this sums up several jobs.
func (j Summary) IsGroup() bool { return j.Counts != nil }

// sumUp describes a group by its jobs.
func sumUp(g *ledger.Group, jobs []Summary) Summary {
	first := jobs[0]
	s := Summary{
		ID: g.ID, Kind: first.Kind, Topic: first.Topic, From: first.From, FromAgent: first.FromAgent, To: g.To,
		Created: first.Created, Expires: jobs[len(jobs)-1].Expires, Sealed: new(true), Counts: make(map[ledger.State]int),
	}
	var unsuccessful []string
	for _, job := range jobs {
		s.Counts[job.State]++
		s.Waves = max(s.Waves, job.Wave)
		*s.Sealed = *s.Sealed && *job.Sealed
		s.CancelAsked, s.MayHaveNews = s.CancelAsked || job.CancelAsked, s.MayHaveNews || job.MayHaveNews
		if job.Started != nil && (s.Started == nil || job.Started.Before(*s.Started)) {
			s.Started = job.Started
		}
		if job.Ended != nil && (s.Ended == nil || job.Ended.After(*s.Ended)) {
			s.Ended = job.Ended
		}
		if job.Unsuccessful() {
			unsuccessful = append(unsuccessful, job.Machine)
		}
	}
	s.State = stateOfGroup(s.Counts, len(jobs))
	var missed []string
	for _, l := range g.LeftOut {
		if l.Named {
			missed = append(missed, l.Machine)
		}
	}
	switch {
	case !s.State.Final():
		s.Ended, s.Note = nil, "Of its jobs: "+s.Tally()+"."
	case len(unsuccessful) > 0:
		s.Error = fault.New(codeOfGroup(s.State, jobs), "%d of its %d jobs did not succeed: those on %s", len(unsuccessful), len(jobs), someOf(unsuccessful)).
			Fix("Each job's error says why.")
	case len(missed) > 0:
		s.State, s.Error = ledger.Failed, fault.New(fault.Refused, "the job was asked for on %s, and could not be sent there", someOf(missed)).Fix("The reason is with the machines that were left out.")
	}
	if s.State != ledger.Succeeded {
		s.Halt = g.Halt
	}
	if s.Halt != nil && s.State.Final() {
		s.Error = fault.New(fault.Halted, "the rollout has halted %s", haltWords(*s.Halt)).Fix("`fleet job %s` says how to take it back.", g.ID)
	}
	s.Verdict = verdictOfGroup(s, jobs)
	return s
}

// verdictOfGroup is empty unless it is a rollout, or one of its jobs has a verdict or awaits it.
func verdictOfGroup(group Summary, jobs []Summary) ledger.VerdictState {
	counts := make(map[ledger.VerdictState]int)
	for _, job := range jobs {
		counts[job.Verdict]++
	}
	switch {
	case group.Waves == 0 && counts[""] == len(jobs):
		return ""
	case group.Halt != nil || group.Unsuccessful() || counts[ledger.Unproven] > 0 || slices.ContainsFunc(jobs, Summary.Unsuccessful):
		return ledger.Unproven
	case counts[ledger.Proven] == len(jobs):
		return ledger.Proven
	case counts[ledger.InProbation] > 0 || !group.State.Final():
		return ledger.InProbation
	}
	return "" // One of its machines runs an older release.
}

// HaltLine is empty unless this is a rollout that has halted.
func (j Summary) HaltLine() string {
	if j.Halt == nil {
		return ""
	}
	return "It has halted " + haltWords(*j.Halt) + "."
}

// stateOfGroup is final when every job's is.
func stateOfGroup(counts map[ledger.State]int, total int) ledger.State {
	unstarted := counts[ledger.Queued] + counts[ledger.Pending]
	switch {
	case counts[ledger.Queued] == total:
		return ledger.Queued
	case counts[ledger.Running] > 0:
		return ledger.Running
	case unstarted > 0:
		return ledger.Pending
	case counts[ledger.Succeeded] == total:
		return ledger.Succeeded
	case counts[ledger.Cancelled]+counts[ledger.Succeeded] == total:
		return ledger.Cancelled
	}
	return ledger.Failed
}

func codeOfGroup(state ledger.State, jobs []Summary) fault.Code {
	switch {
	case state != ledger.Cancelled:
		return fault.Failed
	case slices.ContainsFunc(jobs, func(job Summary) bool { return job.Error != nil && job.Error.Code == fault.Halted }):
		return fault.Halted
	}
	return fault.Cancelled
}
