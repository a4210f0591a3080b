// Package overview is the whole fleet at one moment, as a document and as a web page.
// It reads no file: package fleet gathers the [Facts].
package overview

import (
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/duration"
)

const (
	// lately is how long a job that has ended is counted, and needs attention if it failed.
	lately = duration.Day
	// timelineSpan is how far back the timeline goes.
	timelineSpan = 7 * duration.Day
)

// Overview is what this machine knows of the fleet. Each text in it is one line, with no secret and no control character.
type Overview struct {
	Machine   string    `json:"machine"`
	AsOf      time.Time `json:"as_of"`
	Attention []Item    `json:"attention"`
	// Machines has this machine first, and then the others by state and name.
	Machines []Machine `json:"machines"`
	// Groups are those under way, and the halted rollouts that need attention. They and the timeline are newest first.
	Groups   []Group `json:"groups"`
	Timeline []Event `json:"timeline"`
}

// Item is something that a person should act on.
type Item struct {
	Kind    ItemKind `json:"kind"`
	Level   Level    `json:"level"`
	Message string   `json:"message"`
	Detail  string   `json:"detail,omitempty"`
	// Machines are those that it is about.
	Machines []string   `json:"machines,omitempty"`
	At       *time.Time `json:"at,omitempty"`
	// Command shows more. It has no text that another machine chose, apart from a checked name or id.
	Command string `json:"command"`
	// Undo is the command that takes a halted rollout back, if one is needed. It is never cut.
	Undo string `json:"undo,omitempty"`
}

// ItemKind says what an [Item] is about.
type ItemKind string

// The kinds, in the order in which they are listed.
const (
	KindCycle   ItemKind = "cycle"
	KindOwner   ItemKind = "owner"
	KindKey     ItemKind = "key"
	KindRollout ItemKind = "rollout"
	KindLetters ItemKind = "letters"
	KindOverdue ItemKind = "overdue"
	KindService ItemKind = "service"
	KindGroup   ItemKind = "group"
	KindJob     ItemKind = "job"
	KindWarning ItemKind = "warning"
)

// Level says how bad an [Item] is.
type Level string

// An error makes its machines [Failing].
const (
	Error   Level = "error"
	Warning Level = "warning"
	Notice  Level = "notice"
)

// Machine is one machine, as of this machine's last cycle.
type Machine struct {
	Machine   string     `json:"machine"`
	State     State      `json:"state"`
	Tags      []string   `json:"tags"`
	LastCycle *time.Time `json:"last_cycle"`
	// Version and Platform are empty for a machine with no descriptor.
	Version  string    `json:"version"`
	Platform string    `json:"platform"`
	Jobs     JobCounts `json:"jobs"`
	Services []Service `json:"services"`
}

// State is a machine's condition in one word.
type State string

// A machine has the first of these that fits.
const (
	// Failing is named by an error that needs attention.
	Failing State = "failing"
	// Overdue has missed two runs of its timer.
	Overdue State = "overdue"
	// Busy is running a job.
	Busy State = "busy"
	// OK has run a cycle when it should, or a short while ago.
	OK State = "ok"
	// Quiet has no timer, and has not been seen for a while.
	Quiet State = "quiet"
)

// States lists every state, in the order above.
func States() []State { return []State{Failing, Overdue, Busy, OK, Quiet} }

// JobCounts counts jobs that are under way or have ended lately. Failed includes the refused and the expired.
type JobCounts struct {
	Running   int `json:"running"`
	Waiting   int `json:"waiting"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Cancelled int `json:"cancelled"`
}

// Service is one that a machine runs.
type Service struct {
	Name    string                   `json:"name"`
	State   descriptors.ServiceState `json:"state"`
	Health  descriptors.Health       `json:"health,omitempty"`
	Release int                      `json:"release,omitempty"`
	Commit  string                   `json:"commit,omitempty"`
	Problem string                   `json:"problem,omitempty"`
	Alert   bool                     `json:"alert,omitempty"`
}

// Group is a job for several machines.
type Group struct {
	ID    string       `json:"id"`
	State ledger.State `json:"state"`
	Kind  string       `json:"kind"`
	Topic string       `json:"topic"`
	// To is the selector, and Machines are those that it gave.
	To       string               `json:"to"`
	Machines []string             `json:"machines"`
	Created  *time.Time           `json:"created"`
	Counts   map[ledger.State]int `json:"counts"`
	// Note says why its pending jobs wait.
	Note string `json:"note,omitempty"`

	// The rest is only for a rollout. HaltedIn is a wave.
	Waves    int     `json:"waves,omitempty"`
	HaltedIn int     `json:"halted_in,omitempty"`
	Places   []Place `json:"jobs,omitempty"`
}

// Event is a job or a release on one machine.
type Event struct {
	Kind    EventKind `json:"kind"`
	Machine string    `json:"machine"`
	// ID is a job's id or a release's commit, and Title a job's topic or a release's service.
	ID    string `json:"id"`
	Title string `json:"title"`
	Group string `json:"group,omitempty"`
	// State is that of the job or the release.
	State string `json:"state"`
	// Start is when a job started, or else when it was asked for. End is null while it is under way.
	Start time.Time  `json:"start"`
	End   *time.Time `json:"end"`
	// Detail is a job's error, or a release's subject or the reason for its failure.
	Detail string `json:"detail,omitempty"`
}

// EventKind tells jobs from releases.
type EventKind string

// The kinds of event.
const (
	JobEvent     EventKind = "job"
	ReleaseEvent EventKind = "release"
)
