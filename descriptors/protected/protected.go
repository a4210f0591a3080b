// Package protected decides which paths of a repository self-dev may not change.
//
// Patterns read as in .gitignore, with {a,b} added: one with no slash matches at any depth, one with
// a slash from the root, and a folder covers all that is in it. Case and Unicode form make no difference.
package protected

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/fleetpost/fleetpost/descriptors/manifest"
	"github.com/fleetpost/fleetpost/internal/fault"
)

// Rule is why a path is protected.
type Rule struct {
	Source  Source
	Pattern string
	Reason  string // completes "it is ..."
}

func (r Rule) String() string { return fmt.Sprintf("%s (%s)", r.Reason, r.Pattern) }

// Source is where a rule comes from.
type Source string

// The sources of rules.
const (
	fromCore       Source = "core"
	fromManifest   Source = "protected_paths"
	fromService    Source = "service"
	BrokenManifest Source = "broken_manifest"
	BadPath        Source = "bad_path"
)

// Set is what is protected at one commit. It is safe to ask from several goroutines.
type Set struct {
	rules      []matcher
	references []reference
	// manifestProblem is set if the manifest cannot be read.
	manifestProblem string
}

// New gives the core, and what a manifest adds to it. The manifest may be nil. [Load] reads all this from a commit.
func New(m *manifest.Manifest) *Set {
	s := &Set{}
	s.addCore(core)
	if m == nil {
		return s
	}
	for _, pattern := range m.ProtectedPaths {
		s.add(Rule{fromManifest, pattern, "listed in the manifest's protected_paths"})
	}
	for _, service := range m.Services {
		if !service.Protected || service.Path == "" {
			continue
		}
		s.add(Rule{fromService, literal(service.Path), "part of the protected service " + service.Name})
		for _, input := range service.AllInputs() {
			s.add(Rule{fromService, literal(input), "an input of the protected service " + service.Name})
		}
	}
	return s
}

// Add puts one more file or folder in the core, such as the script that the test command runs.
// The path is from the root, and no pattern. The reason completes "it is ...".
func (s *Set) Add(file, reason string) {
	s.add(Rule{fromCore, literal(path.Clean(strings.ReplaceAll(file, `\`, "/"))), reason})
}

// Match gives the rule that forbids making, changing or removing a file, link or submodule at path.
// That includes a folder on the way to a protected path, since a link there would redirect it,
// and every path that [Canonical] refuses.
func (s *Set) Match(path string) (rule Rule, protected bool) {
	canonical, err := Canonical(path)
	if err != nil {
		return Rule{BadPath, "", "not a plain path: " + err.Error()}, true
	}
	folded := fold(canonical)
	for _, m := range s.rules {
		// Folding can take a name out of a class such as [^a-z], so the spelling given counts too.
		if (m.folded.covers(folded) || m.written.covers(canonical)) && !s.exempts(m, folded) {
			return m.Rule, true
		}
	}
	return Rule{}, false
}

// Covering gives the rule, added for one of the reasons, that names a canonical path or a folder in which it lies.
func (s *Set) Covering(path string, reasons ...string) (rule Rule, found bool) {
	within := literal(path) + "/"
	for _, m := range s.rules {
		if slices.Contains(reasons, m.Reason) && strings.HasPrefix(within, m.Pattern+"/") {
			return m.Rule, true
		}
	}
	return Rule{}, false
}

// pathError is inside the error of a path that matches a rule.
type pathError struct{ path string }

func (e *pathError) Error() string { return fmt.Sprintf("%q is protected", e.path) }

// PathIn gives the protected path for which err refuses a change, or "".
func PathIn(err error) string {
	if refusal, ok := errors.AsType[*pathError](err); ok {
		return refusal.path
	}
	return ""
}

// Check is [Set.Match] as an error with [fault.Refused] that names the rule.
func (s *Set) Check(path string) error {
	if _, err := Canonical(path); err != nil {
		return err
	}
	if rule, protected := s.Match(path); protected {
		return fault.New(fault.Refused, "%w: it is %s", &pathError{path}, rule).Fix("Leave it as it is, and say what a person should change in it.")
	}
	return nil
}

// CheckManifest fails with [fault.Refused] if a manifest that cannot be read protects everything.
func (s *Set) CheckManifest() error {
	if s.manifestProblem == "" {
		return nil
	}
	return fault.New(fault.Refused, "nothing can be changed or submitted until a person repairs the manifest: %s", s.manifestProblem).Fix("Meanwhile the work is kept.")
}

func (s *Set) addCore(groups []group) {
	for _, g := range groups {
		for _, pattern := range g.patterns {
			s.add(Rule{fromCore, pattern, g.reason})
		}
	}
}

func (s *Set) add(rule Rule) {
	s.rules = append(s.rules, matcher{rule, newGlob(rule.Pattern), newGlob(fold(rule.Pattern))})
}

type matcher struct {
	Rule
	written, folded glob
}

// glob is a pattern without its leading slash.
type glob struct {
	text   string
	rooted bool
}

func newGlob(pattern string) glob {
	return glob{strings.TrimPrefix(pattern, "/"), strings.Contains(pattern, "/")}
}

func (g glob) covers(path string) bool {
	if !g.rooted {
		for name := range strings.SplitSeq(path, "/") {
			if doublestar.MatchUnvalidated(g.text, name) {
				return true
			}
		}
		return false
	}
	for end := len(path); end > 0; end = strings.LastIndexByte(path[:end], '/') {
		if doublestar.MatchUnvalidated(g.text, path[:end]) {
			return true
		}
	}
	return path == "." || g.passesThrough(path)
}

// passesThrough reports whether the pattern names that folder before its first wildcard.
func (g glob) passesThrough(folder string) bool {
	for i := 0; i < len(g.text); i++ {
		switch g.text[i] {
		case '\\':
			i++
		case '*', '?', '[':
			return false
		case '/':
			// A slash inside braces leaves half a pattern, which matches nothing.
			if matched, _ := doublestar.Match(g.text[:i], folder); matched {
				return true
			}
		}
	}
	return false
}

// literal gives the pattern for exactly one path from the root.
func literal(path string) string {
	if path == "." {
		return "**"
	}
	var pattern strings.Builder
	pattern.WriteByte('/')
	for _, r := range path {
		if strings.ContainsAny(fold(string(r)), `*?[]{}\`) {
			pattern.WriteByte('\\')
		}
		pattern.WriteRune(r)
	}
	return pattern.String()
}
