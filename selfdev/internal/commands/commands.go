package commands

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fleetpost/fleetpost/descriptors/actionfile"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/selfdev/internal/scripts"
)

var (
	// placeholder is a word that an argument fills.
	placeholder = lazyregexp.New(`^(-[\w.-]+=)?\$(?:(FLEET_ARG_\w+)|\{(FLEET_ARG_\w+)\})$`)
	shell       = lazyregexp.New(`(^|/)(ba|da|z|k)?sh$`)
	shellOption = lazyregexp.New(`^-[a-z]*c[a-z]*$`)
	alternation = lazyregexp.New(`\(\?:|[|()^$]`)
	plainWord   = lazyregexp.New(`^[\w./:=@%+,-]+$`)
)

// Command is one that the owner has named.
type Command struct {
	Name string
	// Writes says that what it changes is applied to the work.
	Writes bool
	// Timeout is 0 if the owner gave none.
	Timeout time.Duration

	entry actionfile.Entry
}

// List is in order of name.
type List []Command

// Names lists the commands' names.
func (l List) Names() (names []string) {
	for _, c := range l {
		names = append(names, c.Name)
	}
	return names
}

// Find gives the named command, or an error that lists them all.
func (l List) Find(name string) (Command, error) {
	if i := slices.IndexFunc(l, func(c Command) bool { return c.Name == name }); i >= 0 {
		return l[i], nil
	}
	return Command{}, fault.New(fault.NotFound, "there is no command %.80q", name).Fix("%s", l)
}

// String tells an agent what it can run, and how.
func (l List) String() string {
	if len(l) == 0 {
		return "The machine's owner has named no commands in SELF_DEV_COMMANDS, so only run_tests runs anything."
	}
	lines := []string{"The commands, with their arguments' patterns:"}
	for _, c := range l {
		lines = append(lines, c.usage())
	}
	return strings.Join(lines, "\n")
}

// Scripts lists the repository's files that the commands run directly.
func (l List) Scripts() (paths []string) {
	for _, c := range l {
		paths = append(paths, scripts.OfProgram(c.entry.Command)...)
	}
	return paths
}

func (c Command) usage() string {
	var args []string
	for _, name := range slices.Sorted(maps.Keys(c.entry.Args)) {
		argument := c.entry.Args[name]
		described := fmt.Sprintf("%s: /%s/", name, argument.Pattern)
		if optional, _ := argument.Allows(argument.Default); optional {
			described += fmt.Sprintf(" = %q", argument.Default)
		}
		args = append(args, described)
	}
	usage := fmt.Sprintf("%s(%s) %s", c.Name, strings.Join(args, ", "), c.entry.Description)
	if c.Writes {
		usage += " [changes the work]"
	}
	return plaintext.Line(usage)
}

// Call is a command with its arguments filled in. No shell reads the words.
type Call struct{ Words, Env []string }

// Call checks an agent's arguments.
func (c Command) Call(given map[string]string) (Call, error) {
	chosen, err := c.entry.Args.Choose("command "+c.Name, given)
	if err != nil {
		return Call{}, fault.From(err).Fix("It is: %s", c.usage())
	}
	values := make(map[string]string)
	for name, value := range chosen {
		// A flag can make a program run another, so a pattern such as .+ is not taken to allow one.
		argument := c.entry.Args[name]
		listed := value == argument.Default || slices.Contains(strings.Fields(alternation.ReplaceAllString(argument.Pattern, " ")), value)
		if strings.HasPrefix(strings.TrimSpace(value), "-") && !listed {
			return Call{}, fault.New(fault.Refused, "the argument %s of command %s starts with -, so the program would take it for a flag", name, c.Name).
				Fix("Leave the - out, or put ./ before a path. Only the owner can give a command flags.")
		}
		values[actionfile.Variable(name)] = value
	}
	words := slices.Clone(c.entry.Command)
	for i, word := range words {
		if parts := placeholder.FindStringSubmatch(word); parts != nil && !isShellLine(c.entry.Command, i) {
			words[i] = parts[1] + values[parts[2]+parts[3]]
		}
	}
	return Call{words, actionfile.Environment(c.entry.Env, chosen)}, nil
}

// isShellLine reports whether that word is code for a shell, which reads the variables itself.
func isShellLine(words []string, i int) bool {
	return i >= 2 && shellOption.MatchString(words[i-1]) && slices.ContainsFunc(words[:i-1], shell.MatchString)
}

// String is for showing, not for running.
func (c Call) String() string {
	words := slices.Clone(c.Words)
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = strconv.Quote(word)
		}
	}
	return strings.Join(words, " ")
}
