package mailbox

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// looksInTurn is how many machines are looked at in one visit although their pulses have not moved.
const looksInTurn = 8

// Look is the last look into one machine's folder.
type Look struct {
	// Pulse stands for the machine's pulses as they were listed before the look. It is empty if there were none.
	Pulse string `json:"pulse,omitempty"`
	// Turn is higher for a later look. It is a count, so no clock can upset the order.
	Turn int `json:"turn,omitempty"`
}

// Looks decides whose folders a visit looks into, so that sleeping machines cost next to nothing.
// It is keyed by machine, and may be nil.
//
// A pulse can move unseen: within one second, on a backend with no times, or ahead of a stale
// listing. Shell Fleetpost has no pulse at all. Such a machine is looked at when its turn comes.
type Looks map[string]Look

// Due gives, sorted, the machines whose pulses are new or have moved since the last look, and a few of the
// others in turn. A visit from [ListRoot] knows no pulses, so it gets only those few.
func (l Looks) Due(v *Visit, machines []string) []string {
	return l.due(machines, func(machine string) bool { return l.moved(v, machine) })
}

// InTurn gives, sorted, the few machines that were looked at longest ago.
func (l Looks) InTurn(machines []string) []string {
	return l.due(machines, func(string) bool { return false })
}

func (l Looks) due(machines []string, cannotWait func(machine string) bool) (due []string) {
	var others []string
	for _, machine := range slices.Compact(slices.Sorted(slices.Values(machines))) {
		if cannotWait(machine) {
			due = append(due, machine)
		} else {
			others = append(others, machine)
		}
	}
	slices.SortStableFunc(others, func(a, b string) int { return cmp.Compare(l[a].Turn, l[b].Turn) })
	due = append(due, others[:min(len(others), looksInTurn)]...)
	slices.Sort(due)
	return due
}

func (l Looks) moved(v *Visit, machine string) bool {
	return v.pulses != nil && v.pulseStamp(machine) != l[machine].Pulse
}

// After gives the record once the visit has looked at some of the machines, and forgets all other machines.
// While each visit looks at them all, the record changes only when a pulse does.
//
// Count a look that failed too, or a few broken folders would take every turn, and then call [Looks.Retry].
func (l Looks) After(v *Visit, machines, looked []string) Looks {
	isLooked := make(map[string]bool, len(looked))
	for _, machine := range looked {
		isLooked[machine] = true
	}
	turn := 1
	for _, machine := range machines {
		if !isLooked[machine] {
			turn = l.lastTurn() + 1
			break
		}
	}
	after := make(Looks, len(machines))
	for _, machine := range machines {
		look, known := l[machine]
		if isLooked[machine] {
			look.Turn, known = turn, true
		}
		if isLooked[machine] && v.pulses != nil {
			look.Pulse = v.pulseStamp(machine)
		}
		if known {
			after[machine] = look
		}
	}
	return after
}

// Retry makes a machine due in the next survey, as if its pulse had moved. The record must come from [Looks.After].
func (l Looks) Retry(machine string) { l[machine] = Look{Pulse: "retry", Turn: l[machine].Turn} }

func (l Looks) lastTurn() (last int) {
	for _, look := range l {
		last = max(last, look.Turn)
	}
	return last
}

// pulseStamp changes with the descriptor too, which is all that moves on a backend with no times.
func (v *Visit) pulseStamp(machine string) string {
	var stamps []string
	for _, pulse := range v.pulses[machine] {
		stamp := pulse.Digest[:8]
		if !pulse.At.IsZero() {
			stamp = fmt.Sprintf("%s@%d", stamp, pulse.At.UnixNano())
		}
		stamps = append(stamps, stamp)
	}
	slices.Sort(stamps)
	return strings.Join(stamps, " ")
}
