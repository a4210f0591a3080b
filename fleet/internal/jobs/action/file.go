package action

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/until"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

const (
	maxFileBytes = 1 << 20
	usualTimeout = 10 * time.Minute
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
	// dir is the file's folder, where a relative command is looked for.
	dir string
}

type entry struct {
	Description string                          `yaml:"description"`
	Command     []string                        `yaml:"command"`
	Args        map[string]descriptors.Argument `yaml:"args"`
	Env         map[string]string               `yaml:"env"`
	Timeout     string                          `yaml:"timeout"`
}

// checkName refuses what could not name an action in a grant or a command.
func checkName(name string) error {
	if !actionName.MatchString(name) {
		return fault.New(fault.BadInput, "%q cannot be an action's name", plaintext.Cut(name, 80)).Fix("A name is letters, digits, '-' and '_'.")
	}
	return nil
}

// load reads the file, in order of name. The empty path has no actions.
func load(path string) ([]definition, error) {
	if path == "" {
		return nil, nil
	}
	actions, err := parse(path)
	if err != nil {
		return nil, fault.New(fault.BadSettings, "ACTIONS_FILE %s: %w", path, err).Fix("Correct the file. The manual's page on jobs has its format.")
	}
	return actions, nil
}

func parse(path string) (actions []definition, err error) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxFileBytes {
		return nil, errors.New("it is over 1 MiB")
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var file struct {
		Version string           `yaml:"version"`
		Actions map[string]entry `yaml:"actions"`
	}
	decoder := yaml.NewDecoder(strings.NewReader(plaintext.Decode(data)))
	decoder.KnownFields(true)
	if err := decoder.Decode(&file); err != nil && !errors.Is(err, io.EOF) {
		return nil, errors.New(reword(err))
	}
	if file.Version != "1" {
		return nil, errors.New(`it needs the line "version: 1"`)
	}
	for _, name := range slices.Sorted(maps.Keys(file.Actions)) {
		action, err := file.Actions[name].action(name, filepath.Dir(path))
		if err != nil {
			return nil, fmt.Errorf("action %q: %w", name, err)
		}
		actions = append(actions, action)
	}
	return actions, nil
}

func reword(err error) string {
	text := unknownKey.ReplaceAllString(strings.TrimPrefix(plaintext.Line(err.Error()), "yaml: unmarshal errors: "), "unknown key $1;")
	return strings.TrimSuffix(wrongType.ReplaceAllStringFunc(text, func(problem string) string {
		switch wrongType.FindStringSubmatch(problem)[2] {
		case "[]string":
			return "a command is a list, such as [sign.sh, --fast], since no shell splits it;"
		case "string":
			return "a single value belongs here; put quotes round one that starts with [ or {;"
		}
		return "keys with values belong here;"
	}), ";")
}

func (e entry) action(name, dir string) (a definition, err error) {
	a = definition{descriptors.Action{Name: name, Description: e.Description, Args: e.Args}, e.Command, e.Env, usualTimeout, dir}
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
	return a, nil
}

func argumentVariable(name string) string {
	return "FLEET_ARG_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}
