package fleet

import (
	"errors"
	"runtime"
	"slices"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/overview"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/version"
	"github.com/fleetpost/fleetpost/mailbox"
)

// The overview and its parts, which package overview documents.
//
//nolint:revive // It would have a comment repeated here for each.
type (
	Overview        = overview.Overview
	OverviewItem    = overview.Item
	OverviewMachine = overview.Machine
	OverviewGroup   = overview.Group
	OverviewRow     = overview.Row
	OverviewPlace   = overview.Place
	OverviewWaveRow = overview.WaveRow
	MachineState    = overview.State
)

// The states of a machine in the overview, the levels of what needs attention, and the kind that is a halt.
const (
	MachineFailing = overview.Failing
	MachineOverdue = overview.Overdue
	MachineBusy    = overview.Busy
	MachineOK      = overview.OK
	MachineQuiet   = overview.Quiet

	LevelError   = overview.Error
	LevelWarning = overview.Warning
	ItemRollout  = overview.KindRollout
)

// Overview is the whole fleet, this machine included. It reads local files only.
func (m *Machine) Overview() (Overview, error) {
	status, err := m.StatusOfAll(Page{})
	if err != nil {
		return Overview{}, err
	}
	known, peersErr := m.Peers.View()
	jobs, groups, jobsErr := m.Jobs.All()
	if err := errors.Join(peersErr, jobsErr); err != nil {
		return Overview{}, err
	}
	facts := overview.Facts{
		Now: known.Now, Self: m.ownMember(status), Failure: status.LastFailure, Letters: status.PendingRequests,
		Jobs: jobs, Groups: groups, Undo: m.undoOf, Mask: m.self.Scanner().Mask,
	}
	_, facts.TimerStopped = m.Timer.Stopped()
	for _, member := range status.Fleet {
		facts.Others = append(facts.Others, otherMember(known, member))
	}
	facts.OwnerTasks, facts.Warnings = m.sortWarnings(known, status)
	return overview.Build(facts), nil
}

// undoOf is empty if the rollout's files cannot be read. `fleet job`, which its item names, then says why.
func (m *Machine) undoOf(group string) string {
	rollout, _ := m.Jobs.Get(group)
	return rollout.Undo
}

func (m *Machine) ownMember(status Status) overview.Member {
	self := descriptors.Machine{Version: version.String(), OS: runtime.GOOS, Arch: runtime.GOARCH}
	m.Deploys.Describe(&self)
	return overview.Member{Name: status.Machine, Tags: status.Tags, LastCycle: status.LastSync, Descriptor: self}
}

func otherMember(known peers.View, member Member) overview.Member {
	peer := known.Peers[member.Machine]
	other := overview.Member{Name: member.Machine, Tags: member.Tags, LastCycle: member.LastCycle, Busy: len(peer.Busy) > 0}
	if peer.Descriptor != nil {
		other.Descriptor = *peer.Descriptor
	}
	if member.KeyChanged {
		other.KeyWarning = known.ChangedKeyWarning(member.Machine)
	}
	return other
}

// sortWarnings divides those of status into what only the owner can settle, and the rest. It leaves out
// changed keys, which the overview tells by machine, and the settings' notices, which every command prints.
func (m *Machine) sortWarnings(known peers.View, status Status) (tasks, rest []string) {
	for _, task := range known.OwnerTasks() {
		tasks = append(tasks, m.self.Explain(task))
	}
	tasks = append(tasks, known.Doubts()...)
	told := slices.Concat(tasks, known.KeyWarnings(), m.self.Settings.Notices)
	rest = slices.DeleteFunc(status.Warnings, func(warning string) bool { return slices.Contains(told, warning) })
	if status.ProtocolChangePending {
		rest = slices.Insert(rest, 0, "The protocol has changed. Read "+mailbox.ProtocolFile+" in this machine's local folder.")
	}
	return tasks, rest
}
