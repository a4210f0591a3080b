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

// history is what tells a loop from progress.
type history struct {
	// Calls counts each call, by its hash.
	Calls map[string]int `json:"calls,omitempty"`
	// Changes counts the changes that were made for the first time.
	Changes int `json:"changes,omitempty"`
	// Looping counts the looping calls since the last new one.
	Looping int `json:"looping,omitempty"`
}

// add reports whether a call is looping. A change is the same call whenever it is made again.
// Any other call is new again after each new change, since it may then have a new answer.
func (h *history) add(call string, isChange bool) (looping bool) {
	if !isChange {
		call = fmt.Sprint(h.Changes, " ", call)
	}
	key := fmt.Sprintf("%.8x", sha256.Sum256([]byte(call)))
	if h.Calls == nil {
		h.Calls = make(map[string]int)
	}
	h.Calls[key]++
	switch count := h.Calls[key]; {
	case count >= loopingRepeats:
		h.Looping++
		return true
	case count == 1 && isChange:
		h.Changes++
		h.Looping = 0
	case count == 1:
		h.Looping = 0
	}
	return false
}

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

	call := name + " " + sortedArguments(arguments)
	if tool.Remote {
		call += answer // What is outside can change by itself.
	}
	r.meter.change(func(p *progress) {
		if p.History.add(call, failure == nil && tool.Mutates && !tool.Idempotent) {
			warning = loopWarning
		}
		if p.History.Looping >= maxLoopingCalls {
			r.meter.stop(stuck("the agent kept looping after it was warned, last with %s", r.safe(name, 128)))
		}
	})
	return warning
}

// explores reports whether a failure only tells the agent about a file: it is missing, a folder, binary, too large or too short.
func explores(tool gateway.Tool, arguments json.RawMessage, failure error) bool {
	if tool.Name == "read_file" && (fault.Is(failure, fault.BadInput) || fault.Is(failure, fault.TooLarge)) {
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
