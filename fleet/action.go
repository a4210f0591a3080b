package fleet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/actions"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/secrets"
)

// ActionRequest asks for one of a machine's actions.
type ActionRequest struct {
	Dispatch
	Action string
	Args   map[string]string
	// Attach has the paths of files and folders, which the action finds in $FLEET_IN.
	Attach []string
}

// ActionResult is the result of an action's job.
type ActionResult = actions.Result

// RunAction runs an action here, or asks another machine to.
func (m *Machine) RunAction(ctx context.Context, r ActionRequest) (Job, error) {
	if err := actions.CheckName(r.Action); err != nil {
		return Job{}, err
	}
	if _, err := m.actions(); err != nil && m.isSelf(r.To) {
		return Job{}, m.describe(err) // Only the owner is told what is wrong with the file.
	}
	return m.dispatch(ctx, r.Dispatch, &actionOrder{r.Action, r.Args}, r.Attach)
}

type actionOrder struct {
	Action string            `json:"action"`
	Args   map[string]string `json:"args,omitempty"`
}

func (o *actionOrder) profile() profile {
	words := []string{"run", o.Action}
	for _, name := range slices.Sorted(maps.Keys(o.Args)) {
		words = append(words, name+"="+o.Args[name])
	}
	return profile{kind: "action", role: actionsRole, grant: "action:" + o.Action, summary: strings.Join(words, " ")}
}

func (o *actionOrder) check(d descriptors.Machine) error {
	var names []string
	for _, action := range d.Actions {
		if names = append(names, action.Name); action.Name == o.Action {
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

func (o *actionOrder) run(ctx context.Context, r *jobRun) (any, error) {
	defined, err := actions.Load(r.settings.ActionsFile)
	i := slices.IndexFunc(defined, func(a actions.Action) bool { return a.Name == o.Action })
	if i < 0 {
		return nil, refusal{cmp.Or(err, o.check(descriptors.Machine{Name: r.name}))}
	}
	args, err := defined[i].Choose(o.Args)
	if err != nil {
		return nil, refusal{err}
	}
	event.Tell(ctx, "run", "running %s", o.Action)
	return defined[i].Run(ctx, actions.Run{
		Args: args, In: r.in(), Out: r.out(), Work: r.work(),
		From: r.entry.Letter.From, JobID: r.entry.Letter.ID, Mark: r.entry.Key, Secrets: r.secrets(),
	})
}

// recover runs nothing again, since nobody knows how far the command got.
func (o *actionOrder) recover(_ context.Context, r *jobRun) (any, error) {
	proc.KillMarked(r.entry.Key)
	return nil, cutOff()
}

// actions gives what this machine publishes of its actions, masked like its pages.
func (m *Machine) actions() (public []descriptors.Action, err error) {
	defined, err := actions.Load(m.settings.ActionsFile)
	if len(defined) == 0 {
		return nil, err
	}
	scanner := m.scanner()
	for _, action := range defined {
		action.Description = scanner.Mask(action.Description)
		for name, arg := range action.Args {
			action.Args[name] = maskArgument(scanner, arg)
		}
		public = append(public, action.Action)
	}
	return public, err
}

// maskArgument keeps an optional argument optional. The pattern that counts is the one in the actions file.
func maskArgument(scanner *secrets.Scanner, arg descriptors.Argument) descriptors.Argument {
	masked := descriptors.Argument{Pattern: scanner.Mask(arg.Pattern), Default: scanner.Mask(arg.Default)}
	if masked != arg {
		masked.Pattern = "(?s).*"
	}
	return masked
}
