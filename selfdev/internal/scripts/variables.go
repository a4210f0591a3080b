package scripts

import (
	"slices"
	"strings"

	"github.com/fleetpost/fleetpost/internal/lazyregexp"
)

// maxValues bounds the copies of a line that one variable causes.
const maxValues = 64

var (
	shellAssignment = lazyregexp.New(`(?:^|[\s;&(])(\w+)=((?:"[^"\n]*"|'[^'\n]*'|[^\s;&|()"'])+)`)
	shellLoop       = lazyregexp.New(`\bfor\s+(\w+)\s+in\s+([^;\n]*)`)
	makeAssignment  = lazyregexp.New(`(?m)^(?:export +)?(\w+) *[:?+]*= *(.*)$`)
	reference       = lazyregexp.New(`\$(\w+|\{\w+\}|\(\w+\))`)
)

// variables holds every value that a name is given anywhere, since one script can take another's.
type variables map[string][]string

func (v variables) add(name, value string) {
	value = quoted.ReplaceAllString(value, "$1$2")
	if len(v[name]) < maxValues && !slices.Contains(v[name], value) {
		v[name] = append(v[name], value)
	}
}

func (v variables) readShell(code string) {
	code = withWildcards(code)
	for _, assignment := range shellAssignment.FindAllStringSubmatch(code, -1) {
		v.add(assignment[1], assignment[2])
	}
	for _, loop := range shellLoop.FindAllStringSubmatch(code, -1) {
		for _, item := range token.FindAllString(loop[2], -1) {
			if strings.HasSuffix(item, "*") && strings.Trim(item, `*./"'`) != "" {
				item += "?" // It means the same files, and is not passed over as a case's pattern.
			}
			v.add(loop[1], item)
		}
	}
}

func (v variables) readMakefile(text string) {
	for _, assignment := range makeAssignment.FindAllStringSubmatch(withWildcards(text), -1) {
		v.add(assignment[1], assignment[2])
	}
}

// spelledOut adds to code a copy of each line for each value of each variable in it.
func (v variables) spelledOut(code string) string {
	lines := []string{code}
	for line := range strings.SplitSeq(code, "\n") {
		for _, used := range slices.Compact(slices.Sorted(slices.Values(reference.FindAllString(line, -1)))) {
			for _, value := range v[strings.Trim(used, "${}()")] {
				lines = append(lines, reference.ReplaceAllStringFunc(line, func(found string) string {
					if found == used {
						return value
					}
					return found
				}))
			}
		}
	}
	return strings.Join(lines, "\n")
}
