// Package actionfile reads the YAML in which a machine's owner names commands that others may run:
// the actions file, and self-dev's commands.
package actionfile

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/internal/duration"
	"github.com/fleetpost/fleetpost/internal/lazyregexp"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/userpath"
)

const maxFileBytes = 1 << 20

var (
	validName    = lazyregexp.New(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)
	variableName = lazyregexp.New(`^[A-Za-z_][A-Za-z0-9_]{0,63}$`)
	// These turn the YAML library's words about Go types into words about the file.
	unknownKey = lazyregexp.New(`field (\S+) not found in type (struct \{.*?\}|\S+)`)
	wrongType  = lazyregexp.New("cannot unmarshal !!\\w+( `.*`)? into (\\S+)")
)

// Header is how every such file begins. Embed it inline.
type Header struct {
	Version string `yaml:"version"`
}

func (h Header) version() string { return h.Version }

// Read decodes the file into a pointer to a struct that embeds [Header]. It refuses unknown keys.
func Read(path string, into interface{ version() string }) error {
	data, err := userpath.ReadHead(path, maxFileBytes+1)
	if err != nil {
		return err
	}
	if len(data) > maxFileBytes {
		return errors.New("it is over 1 MiB")
	}
	text := plaintext.Decode(data)
	decoder := yaml.NewDecoder(strings.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(into); err != nil && !errors.Is(err, io.EOF) {
		return errors.New(reword(err) + pastingHint(text))
	}
	if into.version() != "1" {
		return errors.New(`it needs the line "version: 1"`)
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
	switch {
	case strings.Contains(text, "alphabetic or numeric character"), strings.Contains(text, "cannot start any token"):
		text += "; put quotes round a value that starts with * or @, such as a schedule or a glob, and indent with spaces"
	case strings.Contains(text, "did not find expected"):
		text += "; there or just below, put single quotes round a value that has [ or {, and check the indentation"
	case strings.Contains(text, "unknown escape character"):
		text += "; put single quotes round a value that has a backslash"
	}
	return strings.TrimSuffix(wrongType.ReplaceAllStringFunc(text, func(problem string) string {
		switch wrongType.FindStringSubmatch(problem)[2] {
		case "[]string":
			return "a command is a list, such as [sign.sh, --fast], since no shell splits it;"
		case "descriptors.Argument", "descriptors.Arguments":
			return "an argument is written NAME: {pattern: '…'};"
		case "bool":
			return "true or false belongs here;"
		case "string":
			return "a single value belongs here; put quotes round one that starts with [ or {;"
		}
		return "keys with values belong here, such as NAME: {command: […]};"
	}), ";")
}

// Entry is what every named command has. Embed it inline.
type Entry struct {
	Description string                `yaml:"description"`
	Command     []string              `yaml:"command"`
	Args        descriptors.Arguments `yaml:"args"`
	Env         map[string]string     `yaml:"env"`
	Timeout     string                `yaml:"timeout"`
}

// Check finds the entry's first mistake, or gives its timeout, which is 0 if it has none.
func (e Entry) Check() (timeout time.Duration, err error) {
	if len(e.Command) == 0 || e.Command[0] == "" {
		return 0, errors.New("it has no command")
	}
	if e.Timeout != "" {
		timeout, err = duration.ParseStrict(e.Timeout)
		if err != nil {
			return 0, fmt.Errorf("timeout: %.60q %w; write it like 90s or 10m", e.Timeout, err)
		}
	}
	variables := make(map[string]bool)
	for name, argument := range e.Args {
		if !IsName(name) || variables[Variable(name)] {
			return 0, fmt.Errorf("argument %q needs a name of letters, digits, '-' and '_' that gives a variable of its own", name)
		}
		variables[Variable(name)] = true
		switch allowed, err := argument.Allows(argument.Default); {
		case argument.Pattern == "":
			return 0, fmt.Errorf("argument %q has no pattern", name)
		case err != nil:
			return 0, fmt.Errorf("argument %q: %w", name, err)
		case !allowed && argument.Default != "":
			return 0, fmt.Errorf("the default of argument %q does not match its pattern", name)
		}
	}
	for name := range e.Env {
		if !variableName.MatchString(name) || strings.HasPrefix(name, "FLEET_") {
			return 0, fmt.Errorf("env cannot set %q", name)
		}
	}
	return timeout, nil
}

// Environment is an entry's own variables, and one for each chosen argument.
func Environment(env, chosen map[string]string) (variables []string) {
	for name, value := range env {
		variables = append(variables, name+"="+value)
	}
	for name, value := range chosen {
		variables = append(variables, Variable(name)+"="+value)
	}
	return variables
}

// IsName reports whether a command or an argument can be called so.
func IsName(name string) bool { return validName.MatchString(name) }

// Variable names the one in which a command finds an argument.
func Variable(argument string) string {
	return "FLEET_ARG_" + strings.ToUpper(strings.ReplaceAll(argument, "-", "_"))
}
