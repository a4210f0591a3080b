package manifest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/fleetpost/fleetpost/internal/duration"
	"github.com/fleetpost/fleetpost/internal/machinename"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/secrets"
)

const (
	maxValues   = 50_000 // counted after aliases are expanded
	maxServices = 200
	maxMachines = 1000
	maxProblems = 100
)

// reader turns YAML nodes into typed values and collects problems, so that reading a key takes
// one line. A nil node is a key that is absent, and gives the zero value or the default.
type reader struct {
	problems problems
	newer    *Problem
	visited  int
	// shapeless is the last value that should have been a mapping. Its missing keys are not reported too.
	shapeless *yaml.Node
}

func (r *reader) report(at *yaml.Node, fix, format string, args ...any) {
	p := Problem{at.Line, fmt.Sprintf(format, args...), fix}
	if at != r.shapeless && len(r.problems) < maxProblems && !slices.Contains(r.problems, p) {
		r.problems = append(r.problems, p)
	}
}

// quote makes the file's own text safe to show.
func quote(text string) string {
	return fmt.Sprintf("%.60q", secrets.Mask(plaintext.Cut(text, 1024), nil))
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// follow resolves an alias. It gives nil once too much has been read, which also ends a loop of merges.
func (r *reader) follow(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	r.visited += 1 + len(n.Value)/64
	if r.visited > maxValues {
		return nil
	}
	return n
}

type entry struct{ key, value *yaml.Node }

// entries reads a mapping in the file's order. Keys merged in with "<<" give way to the mapping's own.
func (r *reader) entries(n *yaml.Node, what string) []entry {
	if n == nil || isNull(n) {
		return nil
	}
	if n.Kind != yaml.MappingNode {
		r.report(n, "Write `key: value` pairs, with a space after each colon.", "%s must be a mapping", what)
		r.shapeless = n
		return nil
	}
	var own, merged []entry
	seen := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := r.follow(pair[0]), r.follow(pair[1])
		switch {
		case value == nil:
			return nil
		case key.Tag == "!!merge":
			merged = append(merged, r.merge(value, what)...)
		case seen[key.Value] > 0:
			r.report(key, "Remove one of them.", "%s is already given on line %d", quote(key.Value), seen[key.Value])
		default:
			seen[key.Value] = key.Line
			own = append(own, entry{key, value})
		}
	}
	for _, e := range merged {
		if r.follow(e.key) != nil && seen[e.key.Value] == 0 {
			seen[e.key.Value] = e.key.Line
			own = append(own, e)
		}
	}
	return own
}

func (r *reader) merge(value *yaml.Node, what string) (merged []entry) {
	if value.Kind != yaml.SequenceNode {
		return r.entries(value, what)
	}
	for _, source := range value.Content {
		merged = append(merged, r.entries(r.follow(source), what)...)
	}
	return merged
}

// fields reads a mapping whose keys are known. A key with no value counts as absent.
func (r *reader) fields(n *yaml.Node, what string, known ...string) map[string]*yaml.Node {
	fields := map[string]*yaml.Node{}
	for _, e := range r.entries(n, what) {
		switch key := e.key.Value; {
		case !slices.Contains(known, key):
			r.report(e.key, choose(key, known), "%s has no key %s", what, quote(key))
		case !isNull(e.value):
			fields[key] = e.value
		}
	}
	return fields
}

// choose is the fix for a word that is not one of those known.
func choose(word string, known []string) string {
	nearest := machinename.Nearest(plaintext.Cut(word, 64), known)
	return fmt.Sprintf("The nearest is %s, of: %s.", nearest, strings.Join(known, ", "))
}

// text gives a value as it was written, so that 1.10 and 007 stay what they are.
func (r *reader) text(n *yaml.Node, what string) (value string, ok bool) {
	switch {
	case n == nil:
	case n.Kind != yaml.ScalarNode:
		r.report(n, "Write one value, in quotes if it holds brackets or braces.", "%s must be a single value", what)
	case !strings.HasPrefix(n.Tag, "!!"):
		r.report(n, "Put the value in quotes.", "%s begins with '!', which YAML reads as a tag", what)
	case strings.ContainsRune(n.Value, utf8.RuneError) || strings.ContainsRune(n.Value, 0):
		r.report(n, "Save the file as UTF-8.", "%s holds a character that cannot be read", what)
	case n.Style == 0 && strings.IndexAny(n.Value, "“”‘’„") == 0:
		r.report(n, `Use straight quotes: "like this".`, "%s is in curly quotes, which YAML takes as part of the value", what)
	default:
		return n.Value, true
	}
	return "", false
}

// check reports what is wrong with a value, and gives it in its clean form, or "" if it is unusable.
type check func(n *yaml.Node, what, value string) string

func (r *reader) checked(n *yaml.Node, what string, valid check) string {
	if value, ok := r.text(n, what); ok {
		return valid(n, what, value)
	}
	return ""
}

func (r *reader) items(n *yaml.Node, what string) (items []*yaml.Node) {
	if n == nil {
		return nil
	}
	if n.Kind != yaml.SequenceNode {
		r.report(n, "Write it in brackets, with commas between the items: [one, two].", "%s must be a list", what)
		return nil
	}
	for _, item := range n.Content {
		if item := r.follow(item); item != nil {
			items = append(items, item)
		}
	}
	return items
}

// set reads a list in which a repeat means nothing.
func (r *reader) set(n *yaml.Node, what string, valid check) (values []string) {
	seen := map[string]bool{"": true}
	for _, item := range r.items(n, what) {
		if value := r.checked(item, what, valid); !seen[value] {
			seen[value] = true
			values = append(values, value)
		}
	}
	return values
}

func (r *reader) command(n *yaml.Node, what string) (words []string) {
	if n != nil && n.Kind == yaml.ScalarNode {
		r.report(n, `No shell reads it: write [program, argument], or [sh, -c, "a command line"].`, "%s must be a list", what)
		return nil
	}
	before := len(r.problems)
	for _, item := range r.items(n, what) {
		word, _ := r.text(item, what)
		words = append(words, word)
	}
	if n != nil && len(r.problems) == before && (len(words) == 0 || words[0] == "" || words[0][0] == '-') {
		r.report(n, "Write [program, argument].", "%s must begin with a program", what)
	}
	return words
}

func (r *reader) flag(n *yaml.Node, what string, otherwise bool) bool {
	value, ok := r.text(n, what)
	switch strings.ToLower(value) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
		return false
	}
	if ok {
		r.report(n, "Write true or false.", "%s cannot be %s", what, quote(value))
	}
	return otherwise
}

func (r *reader) number(n *yaml.Node, what string, limit, otherwise int) int {
	value, ok := r.text(n, what)
	if number, err := strconv.Atoi(value); err == nil && 1 <= number && number <= limit {
		return number
	}
	if ok {
		r.report(n, fmt.Sprintf("Write a whole number from 1 to %d.", limit), "%s cannot be %s", what, quote(value))
	}
	return otherwise
}

func (r *reader) duration(n *yaml.Node, what string, least, otherwise time.Duration) time.Duration {
	const longest = 30 * duration.Day
	value, ok := r.text(n, what)
	if d, err := duration.Parse(value); err == nil && least <= d && d <= longest {
		return d
	}
	if ok {
		r.report(n, fmt.Sprintf("Write a time with its unit, such as 500ms, 10s, 30m, 2h or 1d, from %s to 30d.", least), "%s cannot be %s", what, quote(value))
	}
	return otherwise
}
