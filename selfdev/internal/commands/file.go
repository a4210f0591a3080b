// Package commands is the owner's list of what an agent may run besides the tests.
package commands

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/descriptors/actionfile"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/secrets"
)

var argumentVariable = lazyregexp.New(`\$\{?(FLEET_ARG_\w+)`)

type entry struct {
	actionfile.Entry `yaml:",inline"`
	Writes           bool `yaml:"writes"`
}

// Load reads the file that SELF_DEV_COMMANDS names. The empty path has no commands.
// An agent's code can read all that a command is given, so none may hold a secret.
func Load(path string, own []string) (List, error) {
	if path == "" {
		return nil, nil
	}
	list, err := parse(path, own)
	if err != nil {
		return nil, fault.New(fault.BadSettings, "SELF_DEV_COMMANDS %s: %w", path, err).Fix("Correct the file. The manual's page on self-dev's tools has its format.")
	}
	return list, nil
}

func parse(path string, own []string) (list List, err error) {
	var written struct {
		actionfile.Header `yaml:",inline"`
		Commands          map[string]entry `yaml:"commands"`
		// Actions is the same list, under the key that the actions file has.
		Actions map[string]entry `yaml:"actions"`
	}
	if err := actionfile.Read(path, &written); err != nil {
		return nil, err
	}
	entries := written.Commands
	if len(entries) == 0 {
		entries = written.Actions
	} else if len(written.Actions) > 0 {
		return nil, errors.New("it has both commands and actions: list them all under commands")
	}
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		command, err := entries[name].command(name, own)
		if err != nil {
			return nil, fmt.Errorf("command %.80q: %w", name, err)
		}
		list = append(list, command)
	}
	return list, nil
}

func (e entry) command(name string, own []string) (Command, error) {
	if !actionfile.IsName(name) {
		return Command{}, errors.New("a name is letters, digits, '-' and '_'")
	}
	timeout, err := e.Check()
	if err != nil {
		return Command{}, err
	}
	if what, found := secrets.Find(strings.Join(append(actionfile.Environment(e.Env, nil), e.Command...), "\n"), own); found {
		return Command{}, fmt.Errorf("it holds %s, which the agent's code could read", what)
	}
	return Command{Name: name, Writes: e.Writes, Timeout: timeout, entry: e.Entry}, errors.Join(e.checkNoShellSyntax(), e.checkVariables())
}

// checkNoShellSyntax names what people write as if a shell or a template would read the command.
func (e entry) checkNoShellSyntax() error {
	if first, _, spaced := strings.Cut(e.Command[0], " "); spaced && !strings.ContainsAny(first, `/\`) {
		return fmt.Errorf("%q is no program's name: put commas between the words", e.Command[0])
	}
	for _, word := range e.Command {
		if slices.Contains([]string{"&&", "||", "|", ">", "2>&1"}, word) {
			return fmt.Errorf("no shell reads its %s: write [sh, -c, 'the whole line']", word)
		}
		for name, argument := range e.Args {
			if strings.EqualFold(strings.Trim(word, "${}<> "), name) && !strings.EqualFold(word, name) {
				return fmt.Errorf("write $%s in place of %s", actionfile.Variable(name), word)
			}
			if strings.HasPrefix(argument.Pattern, "‘") || strings.HasPrefix(argument.Pattern, "“") {
				return fmt.Errorf("the pattern of argument %q has curly quotes: use straight ones", name)
			}
		}
	}
	return nil
}

// checkVariables refuses a variable that would reach the program as its name, or as nothing.
func (e entry) checkVariables() error {
	var declared []string
	for name := range e.Args {
		declared = append(declared, actionfile.Variable(name))
	}
	for i, word := range e.Command {
		for _, used := range argumentVariable.FindAllStringSubmatch(word, -1) {
			switch {
			case !slices.Contains(declared, used[1]):
				return fmt.Errorf("it uses $%s, and args has no such argument", used[1])
			case i == 0:
				return fmt.Errorf("$%s cannot choose the program", used[1])
			case !isShellLine(e.Command, i) && !placeholder.MatchString(word):
				return fmt.Errorf(`$%[1]s must be a whole word, or follow --flag=; for more, use a shell: [sh, -c, 'tool "a/$%[1]s"']`, used[1])
			}
		}
	}
	return nil
}
