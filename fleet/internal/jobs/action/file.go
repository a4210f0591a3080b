package action

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/peers"
	"github.com/fleetpost/fleetpost/fleet/internal/until"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/machinename"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const (
	maxFileBytes = 1 << 20
	usualTimeout = 10 * time.Minute
	maxParallel  = 64
)

var (
	actionName   = lazyregexp.New(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)
	variableName = lazyregexp.New(`^[A-Za-z_][A-Za-z0-9_]{0,63}$`)
	// These turn the YAML library's words about Go types into words about the file.
	unknownKey = lazyregexp.New(`field (\S+) not found in type \S+`)
	wrongType  = lazyregexp.New("cannot unmarshal !!\\w+( `.*`)? into (\\S+)")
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
	Description string                          `yaml:"description"`
	Command     []string                        `yaml:"command"`
	Args        map[string]descriptors.Argument `yaml:"args"`
	Env         map[string]string               `yaml:"env"`
	Timeout     string                          `yaml:"timeout"`
	Idempotent  bool                            `yaml:"idempotent"`
	Schedule    string                          `yaml:"schedule"`
	Notify      machines                        `yaml:"notify"`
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
	if !actionName.MatchString(name) {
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
	if info, err := os.Stat(path); err == nil && info.Size() > maxFileBytes {
		return f, errors.New("it is over 1 MiB")
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return f, err
	}
	var written struct {
		Version  string           `yaml:"version"`
		Parallel string           `yaml:"parallel"`
		Actions  map[string]entry `yaml:"actions"`
	}
	text := plaintext.Decode(data)
	decoder := yaml.NewDecoder(strings.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&written); err != nil && !errors.Is(err, io.EOF) {
		return f, errors.New(reword(err) + pastingHint(text))
	}
	if written.Version != "1" {
		return f, errors.New(`it needs the line "version: 1"`)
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

// pastingHint names what comes along when a file is copied from a web page.
func pastingHint(text string) string {
	switch {
	case strings.Contains(text, "\u00a0"):
		return "; the file has a no-break space, which YAML does not take for a space"
	case strings.HasPrefix(text, "```"):
		return "; remove the lines of ```"
	}
	return ""
}

func reword(err error) string {
	text := unknownKey.ReplaceAllString(strings.TrimPrefix(plaintext.Line(err.Error()), "yaml: unmarshal errors: "), "unknown key $1;")
	if strings.Contains(text, "alphabetic or numeric character") || strings.Contains(text, "cannot start any token") {
		text += "; put quotes round a value that starts with * or @, such as a schedule, and indent with spaces"
	}
	text = strings.ReplaceAll(text, "unknown key parallel;", `unknown key parallel; it belongs beside "version: 1", and counts the jobs of all actions;`)
	return strings.TrimSuffix(wrongType.ReplaceAllStringFunc(text, func(problem string) string {
		switch wrongType.FindStringSubmatch(problem)[2] {
		case "[]string":
			return "a command is a list, such as [sign.sh, --fast], since no shell splits it;"
		case "bool":
			return "true or false belongs here;"
		case "string":
			return "a single value belongs here; put quotes round one that starts with [ or {;"
		}
		return "keys with values belong here;"
	}), ";")
}

func (e entry) action(name, dir string) (a definition, err error) {
	a = definition{
		Action:  descriptors.Action{Name: name, Description: e.Description, Args: e.Args, Idempotent: e.Idempotent},
		Command: e.Command, Env: e.Env, Timeout: usualTimeout, Notify: e.Notify, dir: dir,
	}
	if len(e.Args) == 0 {
		a.Args = nil
	}
	if err := checkName(name); err != nil {
		return a, err
	}
	if len(e.Command) == 0 || e.Command[0] == "" {
		return a, errors.New("it has no command")
	}
	if e.Timeout != "" {
		a.Timeout, err = until.ParseDuration(e.Timeout)
		if err != nil {
			return a, fmt.Errorf("timeout: %w; write it like 90s or 10m", err)
		}
	}
	variables := make(map[string]bool)
	for name, argument := range e.Args {
		if !actionName.MatchString(name) || variables[argumentVariable(name)] {
			return a, fmt.Errorf("argument %q needs a name of letters, digits, '-' and '_' that gives a variable of its own", name)
		}
		variables[argumentVariable(name)] = true
		switch allowed, err := argument.Allows(argument.Default); {
		case argument.Pattern == "":
			return a, fmt.Errorf("argument %q has no pattern", name)
		case err != nil:
			return a, fmt.Errorf("argument %q: %w", name, err)
		case !allowed && argument.Default != "":
			return a, fmt.Errorf("the default of argument %q does not match its pattern", name)
		}
	}
	for name := range e.Env {
		if !variableName.MatchString(name) || strings.HasPrefix(name, "FLEET_") {
			return a, fmt.Errorf("env cannot set %q", name)
		}
	}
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

func argumentVariable(name string) string {
	return "FLEET_ARG_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}
