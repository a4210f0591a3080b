package descriptors

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
)

// maxArgument is the longest value of an action's argument, in bytes.
const maxArgument = 8 << 10

// Action is what others may know of an action. Its command is its owner's alone.
type Action struct {
	Name        string    `json:"name"`
	Description string    `json:"description,omitempty"`
	Args        Arguments `json:"args,omitempty"`
	// Idempotent is its owner's word that running it twice does no harm.
	Idempotent bool `json:"idempotent,omitempty"`
}

// Arguments are by name.
type Arguments map[string]Argument

// Argument is a choice that an action leaves to the requester.
type Argument struct {
	// Pattern is a regular expression that the whole value must match.
	Pattern string `yaml:"pattern" json:"pattern"`
	// Default is the value when none is given. Without one, that is the empty text.
	Default string `yaml:"default" json:"default,omitempty"`
}

// Allows reports whether the pattern matches all of value. It fails for a bad pattern.
func (a Argument) Allows(value string) (bool, error) {
	// Compiled alone first, or "a)|(b" would break out of the anchors.
	if _, err := regexp.Compile(a.Pattern); err != nil {
		return false, err
	}
	whole, err := regexp.Compile(`\A(?:` + a.Pattern + `)\z`)
	return err == nil && len(value) <= maxArgument && !strings.ContainsRune(value, 0) && whole.MatchString(value), err
}

// Choose checks the given values, and gives one for each argument. Whose is such as "action sign".
func (a Arguments) Choose(whose string, given map[string]string) (map[string]string, error) {
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if _, declared := a[name]; !declared {
			return nil, fault.New(fault.Refused, "the %s has no argument %q", whose, plaintext.Cut(name, 80))
		}
	}
	chosen := make(map[string]string, len(a))
	for _, name := range slices.Sorted(maps.Keys(a)) {
		value, isGiven := given[name]
		if !isGiven {
			value = a[name].Default
		}
		if allowed, _ := a[name].Allows(value); !allowed {
			problem := "does not match its pattern"
			if !isGiven {
				problem = "is missing"
			} else if len(value) > maxArgument {
				problem = fmt.Sprintf("is over %d KiB", maxArgument>>10)
			}
			return nil, fault.New(fault.Refused, "the argument %s of %s %s", name, whose, problem)
		}
		chosen[name] = value
	}
	return chosen, nil
}

// Choose is [Arguments.Choose], and its error says how the action is run.
func (a Action) Choose(given map[string]string) (map[string]string, error) {
	chosen, err := a.Args.Choose("action "+a.Name, given)
	if err != nil {
		return nil, fault.From(err).Fix("It is run as: %s", a.usage())
	}
	return chosen, nil
}

// usage is the command that asks for the action, with each argument's pattern for its value.
func (a Action) usage() string {
	usage := "fleet run " + a.Name
	for _, name := range slices.Sorted(maps.Keys(a.Args)) {
		flag := fmt.Sprintf("--arg %s=<%s>", name, a.Args[name].Pattern)
		if optional, _ := a.Args[name].Allows(a.Args[name].Default); optional {
			flag = "[" + flag + "]"
		}
		usage += " " + flag
	}
	return usage
}

const actionsMark = "\n<!-- Fleetpost writes the rest from ACTIONS_FILE. -->\n"

// WithActions gives a capabilities page that ends with these actions, and with no others.
func WithActions(page string, actions []Action) string {
	page, _, _ = strings.Cut(page, actionsMark)
	if len(actions) == 0 {
		return page
	}
	page += actionsMark + "## Actions\n\nThese run unattended, for machines that have the grant.\n\n"
	for _, a := range actions {
		page += fmt.Sprintf("- **%s**: %s `%s`\n", a.Name, plaintext.Line(a.Description), plaintext.Line(a.usage()))
	}
	return page
}
