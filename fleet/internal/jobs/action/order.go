package action

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/proc"
)

type order struct {
	jobs.CommandPrinter
	Action string            `json:"action"`
	Args   map[string]string `json:"args,omitempty"`

	self *local.Machine
}

func (o *order) Profile() jobs.Profile {
	words := []string{"run", o.Action}
	for _, name := range slices.Sorted(maps.Keys(o.Args)) {
		words = append(words, name+"="+o.Args[name])
	}
	return jobs.Profile{Kind: "action", Grant: "action:" + o.Action, Summary: strings.Join(words, " "), Inherits: true}
}

// IsIdempotent implements [jobs.Repeatable].
func (o *order) IsIdempotent(d descriptors.Machine) bool {
	return slices.ContainsFunc(d.Actions, func(a descriptors.Action) bool { return a.Name == o.Action && a.Idempotent })
}

func (o *order) Check(d descriptors.Machine) error {
	var names []string
	for _, action := range d.Actions {
		names = append(names, action.Name)
		if action.Name == o.Action {
			_, err := action.Choose(o.Args)
			return err
		}
	}
	missing := fault.New(fault.Refused, "%s has no action %q", d.Name, o.Action)
	if len(names) == 0 {
		return missing.Fix("It has no actions, or its ACTIONS_FILE has an error: `fleet doctor` there says which.")
	}
	return missing.Fix("Its actions are: %s.", strings.Join(names, ", "))
}

func (o *order) Run(ctx context.Context, r *jobs.Run) (any, error) {
	defined, err := load(o.self.Settings.ActionsFile)
	if err != nil {
		return nil, jobs.Refuse(err)
	}
	action := defined.find(o.Action)
	if action == nil {
		return nil, jobs.Refuse(o.Check(descriptors.Machine{Name: o.self.Name}))
	}
	args, err := action.Choose(o.Args)
	if err != nil {
		return nil, jobs.Refuse(err)
	}
	event.Tell(ctx, "run", "running %s", o.Action)
	return action.run(ctx, invocation{
		Args: args, In: r.In(), Out: r.Out(), Work: r.Work(), Followers: r.Output(),
		From: r.Entry.Letter.From, JobID: r.Entry.Letter.ID, Mark: r.Entry.Key, Secrets: o.self.Secrets(),
	})
}

// Recover runs nothing again, since nobody knows how far the command got.
func (o *order) Recover(_ context.Context, r *jobs.Run) (any, error) {
	proc.KillMarked(r.Entry.Key)
	return nil, jobs.CutOff()
}
