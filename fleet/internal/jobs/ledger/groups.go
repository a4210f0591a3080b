package ledger

import (
	"slices"
	"time"
)

// Group is what a sender knows of several jobs that it has asked for at once. Their letters name it.
type Group struct {
	ID string `json:"id"`
	// To is the selector, as it was typed.
	To      string    `json:"to"`
	Expires time.Time `json:"expires"`
	LeftOut []LeftOut `json:"left_out,omitempty"`
	// Signal is the key of the one status that waits for a person. LateSignal is the same for news of jobs that had ended.
	Signal     string `json:"signal,omitempty"`
	LateSignal string `json:"late_signal,omitempty"`

	// Need is the percentage of each wave that must be proven. Only a rollout has it.
	Need int   `json:"need,omitempty"`
	Halt *Halt `json:"halt,omitempty"`
	// HaltSignal is the one of those two statuses that brought the halt, if either did.
	HaltSignal string `json:"halt_signal,omitempty"`
	// HaltTold is when a cycle had raised the signal for it.
	HaltTold time.Time `json:"halt_told,omitzero"`
	// SwitchedByHalt counts the jobs that were known to have succeeded by then.
	SwitchedByHalt int `json:"switched_by_halt,omitempty"`
}

// NoteSignal makes a status the group's signal, unless it has one.
func (g *Group) NoteSignal(key string, late bool) {
	signal := &g.Signal
	if late {
		signal = &g.LateSignal
	}
	if *signal == "" {
		*signal = key
	}
}

// LeftOut is a machine that a selector matched, and that got no job.
type LeftOut struct {
	Machine string `json:"machine"`
	Reason  string `json:"reason"`
	// Named is set if it was asked for by name, so that the group cannot succeed without it.
	Named bool `json:"named,omitempty"`
}

// Series is a job for any one machine, which is offered to one after another. Every try has its id and its machine
// from the start, so a sender that is restored or copied can only repeat a try, and its target then ignores that.
type Series struct {
	// ID is that of the first try.
	ID      string    `json:"id"`
	Expires time.Time `json:"expires"`
	Choices []Choice  `json:"choices"`
	LeftOut []LeftOut `json:"left_out,omitempty"`
	// Files names the attachments, which lie in the series' folder while it may still move on.
	Files     []string `json:"files,omitempty"`
	Cancelled bool     `json:"cancelled,omitempty"`
	// Stays is set if the copy of its files is damaged, so that it cannot move on.
	Stays bool `json:"stays,omitempty"`
	// Closed is set once the job has ended. No later status makes it move on again.
	Closed bool `json:"closed,omitempty"`
}

// Key names the series' folder.
func (s *Series) Key() string { return "any-" + s.ID }

// Choice is one machine of a [Series].
type Choice struct {
	JobID   string `json:"job_id"`
	Machine string `json:"machine"`
	Key     string `json:"key"`
	// Why says what spoke for it.
	Why        string `json:"why"`
	Idempotent bool   `json:"idempotent,omitempty"`
	// Left is when its letter was first known to have left this machine. Silence counts from then.
	Left time.Time `json:"left,omitzero"`
}

// Group gives a group, or nil.
func (b *Book) Group(id string) *Group {
	return first(b.Groups, func(g *Group) bool { return g.ID == id })
}

// SeriesOf gives the series that a job is a try of, or nil.
func (b *Book) SeriesOf(e *Entry) *Series {
	if e.Side != Sent || e.Order().Any == "" {
		return nil
	}
	return first(b.Series, func(s *Series) bool { return s.ID == e.Order().Any })
}

func first[T any](all []*T, fits func(*T) bool) *T {
	if i := slices.IndexFunc(all, fits); i >= 0 {
		return all[i]
	}
	return nil
}
