package action

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/descriptors/actionfile"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/machinename"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const (
	usualTimeout = 10 * time.Minute
	maxParallel  = 64
)

// definition is one entry of the file.
type definition struct {
	descriptors.Action
	Command []string
	Env     map[string]string
	Timeout time.Duration
	// Schedule is nil unless the action runs by itself. Notify names the machines that are told if such a run fails.
	Schedule *schedule
	Notify   []string
	// dir is the file's folder, where a relative command is looked for.
	dir string
}

type entry struct {
	actionfile.Entry `yaml:",inline"`
	Idempotent       bool     `yaml:"idempotent"`
	Schedule         string   `yaml:"schedule"`
	Notify           machines `yaml:"notify"`
}

// machines is a list of names, or one text with commas or spaces between them.
type machines []string

func (m *machines) UnmarshalYAML(node *yaml.Node) error {
	var names []string
	if node.Kind == yaml.ScalarNode {
		names = []string{node.Value}
	} else if node.Decode(&names) != nil {
		return fmt.Errorf("line %d: notify takes machines' names, such as [laptop, desktop]", node.Line)
	}
	*m = peers.SplitList(strings.Fields(strings.Join(names, " "))...)
	return nil
}

// file is all that the actions file says.
type file struct {
	// actions are in order of name.
	actions  []definition
	parallel int
}

// checkName refuses what could not name an action in a grant or a command.
func checkName(name string) error {
	if !actionfile.IsName(name) {
		return fault.New(fault.BadInput, "%q cannot be an action's name", plaintext.Cut(name, 80)).Fix("A name is letters, digits, '-' and '_'.")
	}
	return nil
}

// load reads the file. The empty path has no actions, and neither has a file with an error.
func load(path string) (file, error) {
	if path == "" {
		return file{}, nil
	}
	f, err := parse(path)
	if err != nil {
		return file{}, fault.New(fault.BadSettings, "ACTIONS_FILE %s: %w", path, err).Fix("Correct the file. The manual's page on jobs has its format.")
	}
	return f, nil
}

func parse(path string) (f file, err error) {
	var written struct {
		actionfile.Header `yaml:",inline"`
		Parallel          string           `yaml:"parallel"`
		Actions           map[string]entry `yaml:"actions"`
	}
	if err := actionfile.Read(path, &written); err != nil {
		const misplaced = "unknown key parallel"
		return f, errors.New(strings.ReplaceAll(err.Error(), misplaced, misplaced+`; it belongs beside "version: 1", and counts the jobs of all actions`))
	}
	f.parallel, err = strconv.Atoi(cmp.Or(written.Parallel, "1"))
	if err != nil || f.parallel < 1 || f.parallel > maxParallel {
		return f, fmt.Errorf("parallel is how many jobs run at once, from 1 to %d", maxParallel)
	}
	for _, name := range slices.Sorted(maps.Keys(written.Actions)) {
		action, err := written.Actions[name].action(name, filepath.Dir(path))
		if err != nil {
			return f, fmt.Errorf("action %q: %w", name, err)
		}
		f.actions = append(f.actions, action)
	}
	return f, nil
}

// find gives nil if there is no such action.
func (f file) find(name string) *definition {
	if i := slices.IndexFunc(f.actions, func(a definition) bool { return a.Name == name }); i >= 0 {
		return &f.actions[i]
	}
	return nil
}

func (e entry) action(name, dir string) (a definition, err error) {
	a = definition{
		Action:  descriptors.Action{Name: name, Description: e.Description, Args: e.Args, Idempotent: e.Idempotent},
		Command: e.Command, Env: e.Env, Notify: e.Notify, dir: dir,
	}
	if len(e.Args) == 0 {
		a.Args = nil
	}
	if err := checkName(name); err != nil {
		return a, err
	}
	timeout, err := e.Check()
	if err != nil {
		return a, err
	}
	a.Timeout = cmp.Or(timeout, usualTimeout)
	a.Schedule, err = e.schedule(a.Action)
	return a, err
}

func (e entry) schedule(a descriptors.Action) (*schedule, error) {
	if e.Schedule == "" && len(e.Notify) > 0 {
		return nil, errors.New("notify is for scheduled runs, and it has no schedule")
	}
	if e.Schedule == "" {
		return nil, nil
	}
	for _, name := range e.Notify {
		if err := machinename.Check(name); err != nil {
			return nil, fmt.Errorf("notify: %.60q is not a machine's name: %w", name, err)
		}
	}
	if _, err := a.Choose(nil); err != nil {
		return nil, fmt.Errorf("a scheduled run gives no arguments, so each needs a default: %w", err)
	}
	return parseSchedule(e.Schedule)
}
