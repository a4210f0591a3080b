// Package action is the kind of job that runs a command from ACTIONS_FILE. The owner fixes the
// command; a requester chooses only declared arguments, which never meet a shell.
package action

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/doctor"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/secrets"
)

// Actions is this machine's actions, and its requests for those of others.
type Actions struct {
	self  *local.Machine
	peers *peers.Peers
	jobs  *jobs.Jobs
}

// Open touches no file.
func Open(self *local.Machine, known *peers.Peers, j *jobs.Jobs) *Actions {
	return &Actions{self, known, j}
}

// Request asks for one of a machine's actions.
type Request struct {
	jobs.Dispatch
	Action string
	Args   map[string]string
	// Attach has the paths of files and folders, which the action finds in $FLEET_IN.
	Attach []string
}

// Result is how a run ended.
type Result = jobs.CommandResult

// Run runs an action here, or asks another machine to.
func (a *Actions) Run(ctx context.Context, r Request) (jobs.Job, error) {
	if err := checkName(r.Action); err != nil {
		return jobs.Job{}, err
	}
	if _, err := a.Published(); err != nil && !r.Any && a.self.Is(r.To) {
		return jobs.Job{}, a.self.Describe(err) // Only the owner may see what is wrong with the file.
	}
	return a.jobs.Submit(ctx, r.Dispatch, &order{Action: r.Action, Args: r.Args, self: a.self}, r.Attach)
}

// Role implements [jobs.Kind].
func (*Actions) Role() string { return "actions" }

// Grants implements [jobs.Kind].
func (*Actions) Grants() []string { return []string{"action:NAME"} }

// NewOrder implements [jobs.Kind].
func (a *Actions) NewOrder(name string) jobs.Order {
	if name != "action" {
		return nil
	}
	return &order{self: a.self}
}

// Describe lists the actions.
func (a *Actions) Describe(d *descriptors.Machine) (warning string) {
	published, err := a.Published()
	if err != nil {
		return "No action runs until this is corrected: " + err.Error()
	}
	d.Actions = published
	if slots := a.Slots(); slots > 1 {
		d.Parallel = slots
	}
	return ""
}

// Slots implements [jobs.Parallel].
func (a *Actions) Slots() int {
	defined, _ := load(a.self.Settings.ActionsFile) // The jobs of a bad file are refused one by one.
	return max(defined.parallel, 1)
}

// Secrets are those in the actions' commands and environments.
func (a *Actions) Secrets() (values []string) {
	defined, _ := load(a.self.Settings.ActionsFile) // No action of a bad file runs.
	for _, action := range defined.actions {
		values = append(values, action.secrets()...)
	}
	return values
}

// Published gives what this machine publishes of its actions, masked like its pages.
func (a *Actions) Published() (public []descriptors.Action, err error) {
	defined, err := load(a.self.Settings.ActionsFile)
	if len(defined.actions) == 0 {
		return nil, err
	}
	scanner := a.self.Scanner()
	for _, action := range defined.actions {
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

// namedBy gives the one action that a grant is for.
func namedBy(grant string) (name string, found bool) {
	name, found = strings.CutPrefix(grant, "action:")
	return name, found && name != "*"
}

// NoteUndefined tells of each grant for an action that is not defined. That is no error, since the action may come later.
func (a *Actions) NoteUndefined(ctx context.Context, grants []string) {
	defined, _ := load(a.self.Settings.ActionsFile) // A file with an error defines none.
	for _, grant := range grants {
		if name, isAction := namedBy(grant); isAction && defined.find(name) == nil {
			event.Tell(ctx, "notice", "This machine defines no action %s yet. `fleet doctor` lists those of its ACTIONS_FILE.", name)
		}
	}
}

// Check finds the actions that cannot start, and the grants that name none.
func (a *Actions) Check(_ context.Context, d *doctor.Diagnosis) {
	defined, err := load(a.self.Settings.ActionsFile)
	if d.Failed("actions", err) {
		return
	}
	var names []string
	for _, action := range defined.actions {
		names = append(names, action.Name)
		if err := action.checkProgram(); err != nil {
			d.Warn("actions", action.Name+" cannot start: "+err.Error(), "Install or correct the program, or the action's command in "+a.self.Settings.ActionsFile+".")
		}
	}
	a.checkSchedules(defined, d)
	trusted, _ := a.peers.TrustList() // The doctor has already reported it if it cannot be read.
	for _, trust := range slices.Concat(trusted.Machines, trusted.Tags) {
		for _, grant := range trust.Grants {
			if name, isAction := namedBy(grant); isAction && !slices.Contains(names, name) {
				d.Warn("actions", trust.Machine+" has the grant "+grant+", and no such action is defined",
					"Define it in ACTIONS_FILE, or run: fleet trust remove "+trust.Machine+" --allow "+grant)
			}
		}
	}
	if a.self.Settings.ActionsFile != "" {
		d.Pass("actions", "%s defines: %s", a.self.Settings.ActionsFile, cmp.Or(strings.Join(names, ", "), "nothing"))
	}
}
