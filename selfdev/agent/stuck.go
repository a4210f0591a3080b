package agent

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

const (
	maxFailures = 3
	// A call is looping from the time that it is made this often.
	loopingRepeats = 3
	// maxLoopingCalls end the run, unless a new call comes between them.
	maxLoopingCalls = 4

	loopWarning = "You are looping: you have made this same call several times, and the work has not moved on. " +
		"Do something new, finish or give up, or the run will be ended."
)

// effect is what a call did, as far as loops go.
type effect int

const (
	// looked left the work as it was.
	looked effect = iota
	// edited made the change that its arguments spell out.
	edited
	// followedUp changed the work in a way that depends on the edits before it, as a formatter, a merge or a revert does.
	followedUp
)

// history is what tells a loop from progress.
type history struct {
	// Calls counts each call, by its hash.
	Calls map[string]int `json:"calls,omitempty"`
	// Changes counts the edits that were made for the first time, and FollowUps the other new changes.
	Changes   int `json:"changes,omitempty"`
	FollowUps int `json:"follow_ups,omitempty"`
	// LastRun is the hash of the call whose output read_output reads.
	LastRun string `json:"last_run,omitempty"`
	// Looping counts the looping calls since the last new one.
	Looping int `json:"looping,omitempty"`
}

// add reports whether a call is looping. An edit is the same call whenever it is made again.
// A follow-up is new again after each new edit, so one that only undoes the same edit hides no loop.
// Any other call is new again after each new change of either kind, since it may then have a new answer.
func (h *history) add(call string, did effect) (looping bool) {
	switch did {
	case looked:
		call = fmt.Sprint(h.Changes+h.FollowUps, " ", call)
	case followedUp:
		call = fmt.Sprint("after ", h.Changes, " ", call)
	}
	key := hash(call)
	if h.Calls == nil {
		h.Calls = make(map[string]int)
	}
	h.Calls[key]++
	if h.Calls[key] >= loopingRepeats {
		h.Looping++
		return true
	}
	if h.Calls[key] == 1 {
		h.Looping = 0
		switch did {
		case edited:
			h.Changes++
		case followedUp:
			h.FollowUps++
		}
	}
	return false
}

func hash(call string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(call))) }

// judge counts a tool's call towards being stuck, and gives a warning for the agent if it is looping.
func (r *run) judge(name string, arguments json.RawMessage, answer string, failure error) (warning string) {
	var tool gateway.Tool
	tools := r.task.Gateway().Tools()
	if i := slices.IndexFunc(tools, func(tool gateway.Tool) bool { return tool.Name == name }); i >= 0 {
		tool = tools[i]
	}
	if !explores(tool, arguments, failure) {
		r.meter.outcome(failure)
	}

	call, did := name+" "+sortedArguments(arguments), looked
	switch changed := r.workChanged(); {
	case failure == nil && edits(tool):
		did = edited
	case changed:
		did = followedUp
	}
	if tool.Remote {
		call += answer // What is outside can change by itself.
	}
	r.meter.change(func(p *progress) {
		if name == "read_output" {
			call += p.History.LastRun // The same query is a new one for another command's output.
		} else if failure == nil && (name == "run_command" || name == "run_tests") {
			p.History.LastRun = hash(call)
		}
		if p.History.add(call, did) {
			warning = loopWarning
		}
		if p.History.Looping >= maxLoopingCalls {
			r.meter.stop(stuck("the agent kept looping after it was warned, last with %s", r.safe(name, 128)))
		}
	})
	return warning
}

// judgeSlowResult counts how a slow call ended. Asking again for its result is no loop.
func (r *run) judgeSlowResult(failure error) {
	r.meter.outcome(failure)
	if r.workChanged() {
		r.meter.change(func(p *progress) { p.History.FollowUps++ })
	}
}

// workChanged reports whether the work has changed since it was last asked.
func (r *run) workChanged() bool {
	now := r.task.Revision()
	return r.revision.Swap(now) != now
}

// edits reports whether a tool's arguments say all that it changes. What is deleted or reverted differs each time.
func edits(tool gateway.Tool) bool {
	return tool.Mutates && !tool.Idempotent && tool.Name != "delete_file" && tool.Name != "revert_file"
}

// explores reports whether a failure only tells the agent about what it asked to see:
// that a file, commit or output is missing, a folder, binary, too large or too short.
func explores(tool gateway.Tool, arguments json.RawMessage, failure error) bool {
	if slices.Contains([]string{"read_file", "history", "read_output"}, tool.Name) && (fault.Is(failure, fault.BadInput) || fault.Is(failure, fault.TooLarge)) {
		return tool.Takes(arguments)
	}
	return !tool.Mutates && fault.Is(failure, fault.NotFound)
}

func sortedArguments(arguments json.RawMessage) string {
	var values map[string]json.RawMessage
	if json.Unmarshal(arguments, &values) != nil || len(values) == 0 {
		return ""
	}
	sorted, _ := json.Marshal(values) // It came as JSON.
	return string(sorted)
}

// outcome records how a call went.
func (m *meter) outcome(failure error) {
	m.change(func(p *progress) {
		if failure == nil {
			p.Failures = 0
			return
		}
		p.Failures++
		if p.Failures >= maxFailures {
			m.stop(stuck("%d calls in a row failed, the last because %v", maxFailures, failure))
		}
	})
}

func stuck(format string, args ...any) error {
	return fault.New(codeStuck, format, args...).Fix("Read the steps, and resume the task with advice.")
}
