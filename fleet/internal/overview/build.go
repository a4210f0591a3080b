package overview

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/mail"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const (
	// maxText and maxName bound, in bytes, what another machine can put in a sentence and in a cell.
	maxText = 400
	maxName = 80
	// cycleSlack allows for a slow cycle, and for a timer that starts late.
	cycleSlack = 5 * time.Minute
)

// Facts are what an overview is made from.
type Facts struct {
	Now    time.Time
	Self   Member
	Others []Member

	// Failure is set if this machine's last cycle failed, and TimerStopped if it has long tried none.
	Failure      *local.Failure
	TimerStopped bool
	// Letters are those that wait here, oldest first.
	Letters []mail.Summary
	// OwnerTasks last until the owner acts. Warnings are the rest of what status warns of.
	OwnerTasks, Warnings []string
	// Jobs and Groups are newest first.
	Jobs, Groups []jobs.Summary

	// Undo gives the command that takes a halted rollout back, or "". It is asked only of those that are shown.
	Undo func(group string) string
	// Mask hides secrets.
	Mask func(text string) string
}

// Member is what is known of one machine.
type Member struct {
	Name      string
	Tags      []string
	LastCycle *time.Time
	// Descriptor is empty for a machine that has published none.
	Descriptor descriptors.Machine
	// Busy is set if it has said that it takes no more work, which may be another machine's.
	Busy bool
	// KeyWarning is set if it publishes another key than the one that is believed.
	KeyWarning string
}

// builder makes one overview.
type builder struct {
	Facts
	members []Member
	// jobsOf has each group's jobs, and halts the rollouts whose halt needs attention.
	jobsOf map[string][]jobs.Summary
	halts  []jobs.Summary
	// cleaned spares masking the same topic for each of a thousand machines.
	cleaned map[string]string
}

// Build works out the overview.
func Build(facts Facts) Overview {
	b := builder{Facts: facts, members: append([]Member{facts.Self}, facts.Others...), jobsOf: map[string][]jobs.Summary{}, cleaned: map[string]string{}}
	for _, job := range b.Jobs {
		b.jobsOf[job.Group] = append(b.jobsOf[job.Group], job)
	}
	b.halts = b.standingHalts()
	b.Letters, b.Warnings = b.otherLetters(), b.otherWarnings()
	attention := b.attention()
	return Overview{
		Machine: name(b.Self.Name), AsOf: b.Now.UTC().Truncate(time.Second),
		Attention: attention, Machines: b.machines(attention), Groups: b.groups(), Timeline: b.timeline(),
	}
}

// text makes any text fit to be shown. It masks first, since a secret that has been cut is no longer recognised.
func (b builder) text(raw string) string {
	clean, found := b.cleaned[raw]
	if !found {
		clean = cut(plaintext.Line(b.Mask(raw)), maxText)
		b.cleaned[raw] = clean
	}
	return clean
}

// word is text for a cell.
func (b builder) word(raw string) string { return cut(b.text(raw), maxName) }

// name cleans a machine's name, a tag or an id. Those are not masked, or a weak password could hide a machine.
func name(raw string) string { return cut(plaintext.Line(raw), maxName) }

func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return plaintext.Cut(text, limit) + "…"
}

func (b builder) machines(attention []Item) []Machine {
	failing := map[string]bool{}
	for _, item := range attention {
		for _, machine := range item.Machines {
			failing[machine] = failing[machine] || item.Level == Error
		}
	}
	counts := map[string]JobCounts{}
	for _, job := range b.Jobs {
		if !job.State.Final() || b.endedLately(job) {
			counts[job.Machine] = counts[job.Machine].Plus(countOf(job.State, 1))
		}
	}
	machines := make([]Machine, len(b.members))
	for i, member := range b.members {
		m := Machine{
			Machine: name(member.Name), Tags: []string{}, LastCycle: member.LastCycle, Jobs: counts[member.Name], Services: b.services(member),
			Version: b.word(member.Descriptor.Version), Platform: b.word(strings.Trim(member.Descriptor.OS+"/"+member.Descriptor.Arch, "/")),
		}
		for _, tag := range member.Tags {
			m.Tags = append(m.Tags, name(tag))
		}
		m.State = b.state(member, failing[m.Machine], member.Busy || m.Jobs.Running > 0)
		machines[i] = m
	}
	order := States()
	slices.SortFunc(machines[1:], func(x, y Machine) int {
		return cmp.Or(slices.Index(order, x.State)-slices.Index(order, y.State), strings.Compare(x.Machine, y.Machine))
	})
	return machines
}

func (b builder) state(m Member, failing, busy bool) State {
	switch {
	case failing:
		return Failing
	case b.isOverdue(m):
		return Overdue
	case busy:
		return Busy
	case m.LastCycle == nil || m.Descriptor.CycleSeconds <= 0 && b.hasMissed(m, local.IdlePeriod):
		return Quiet
	}
	return OK
}

func (b builder) isOverdue(m Member) bool {
	if m.Name == b.Self.Name {
		return b.TimerStopped
	}
	period := time.Duration(m.Descriptor.CycleSeconds) * time.Second
	return period > 0 && b.hasMissed(m, period)
}

// hasMissed goes by this machine's last cycle. Otherwise a laptop that has slept would find the whole fleet overdue.
func (b builder) hasMissed(m Member, period time.Duration) bool {
	return m.LastCycle != nil && b.Self.LastCycle != nil && b.Self.LastCycle.Sub(*m.LastCycle) > 2*period+cycleSlack
}

func (b builder) services(m Member) []Service {
	services := []Service{}
	for _, s := range m.deployment().Services {
		services = append(services, Service{
			Name: b.word(s.Name), State: descriptors.ServiceState(name(string(s.State))), Health: descriptors.Health(name(string(s.Health))),
			Release: s.Release, Commit: b.word(s.Commit), Problem: b.text(s.Problem), Alert: s.Alert,
		})
	}
	return services
}

func (m Member) deployment() descriptors.Deployment {
	if m.Descriptor.Deployment == nil {
		return descriptors.Deployment{}
	}
	return *m.Descriptor.Deployment
}

func (b builder) groups() []Group {
	groups := []Group{}
	for _, g := range b.Groups {
		inProbation := g.Waves > 0 && g.Verdict == ledger.InProbation
		if g.State.Final() && !inProbation && !slices.ContainsFunc(b.halts, func(halted jobs.Summary) bool { return halted.ID == g.ID }) {
			continue
		}
		group := Group{
			ID: name(g.ID), State: g.State, Kind: name(g.Kind), Topic: b.topic(g), To: name(g.To), Machines: []string{},
			Created: g.Created, Counts: g.Counts, Note: whyPending(b.jobsOf[g.ID]), Waves: g.Waves,
		}
		for _, job := range b.jobsOf[g.ID] {
			group.Machines = append(group.Machines, name(job.Machine))
		}
		slices.Sort(group.Machines)
		if group.IsRollout() {
			group.Places = placesOf(b.jobsOf[g.ID])
		}
		if g.Halt != nil {
			group.HaltedIn = g.Halt.Wave
		}
		groups = append(groups, group)
	}
	return groups
}

func (b builder) topic(job jobs.Summary) string { return b.word(cmp.Or(job.Topic, job.Kind)) }

func (b builder) endedLately(job jobs.Summary) bool {
	return job.State.Final() && b.Now.Sub(b.endOf(job)) <= lately
}

// endOf is when a job ended. One that expired before it left this machine has no record of that.
func (b builder) endOf(job jobs.Summary) time.Time {
	if job.Ended == nil && job.Expires != nil && job.Expires.Before(b.Now) {
		return *job.Expires
	}
	return local.TimeOf(cmp.Or(job.Ended, job.Started, job.Created))
}
