package jobs

import (
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

var (
	// takesTo is a quoted command that can be sent to another machine, and runsThere one that must be typed on it.
	takesTo   = lazyregexp.New("`fleet (validate|plan|deploy|rollback|service|services|releases|logs)( [^`]*)?`")
	runsThere = lazyregexp.New("`(fleet selfdev (audit|renew)|kill)( [^`]*)?`( on )?")
)

// AimAt makes the commands that a machine suggests work for a reader on another.
// It changes the first line only, since a program's own output may follow that.
func AimAt(machine, text string) string {
	first, _, _ := strings.Cut(text, "\n")
	aimed := takesTo.ReplaceAllStringFunc(first, func(command string) string {
		if strings.Contains(command, " --to ") {
			return command
		}
		return strings.TrimSuffix(command, "`") + " --to " + machine + "`"
	})
	aimed = runsThere.ReplaceAllStringFunc(aimed, func(command string) string {
		if strings.HasSuffix(command, " on ") {
			return command
		}
		return command + " on " + machine
	})
	return aimed + text[len(first):]
}

// aimedAt gives a report as it is mailed. Its result is aimed by the order, which knows its shape.
func (r report) aimedAt(machine string) report {
	if r.Error != nil {
		r.Error = &fault.Error{Code: r.Error.Code, Message: AimAt(machine, r.Error.Message), Hint: AimAt(machine, r.Error.Hint)}
	}
	r.Events, r.Later = slices.Clone(r.Events), slices.Clone(r.Later)
	for _, events := range [][]event.Event{r.Events, r.Later} {
		for i := range events {
			events[i].Message = AimAt(machine, events[i].Message)
		}
	}
	return r
}

// ForSender aims the commands in a text of the job's result at this machine, if the job was mailed.
func (r *Run) ForSender(text string) string {
	if !r.Mailed() {
		return text
	}
	return AimAt(r.jobs.self.Name, text)
}
