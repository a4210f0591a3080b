package testkit

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// Section is a page of the manual from one heading on, for tests that hold the code to its examples.
type Section struct {
	t             testing.TB
	heading, text string
}

// ReadSection ends the test if the page has no such heading.
func ReadSection(t testing.TB, page, heading string) Section {
	t.Helper()
	_, text, found := strings.Cut(ReadFile(t, page), "# "+heading+"\n")
	if !found {
		t.Fatalf("%s has no heading %q", page, heading)
	}
	return Section{t, heading, text}
}

func (s Section) find(pattern string, nth int) string {
	s.t.Helper()
	found := regexp.MustCompile(pattern).FindAllStringSubmatch(s.text, -1)
	if len(found) <= nth {
		s.t.Fatalf("the section %q has too few of %s", s.heading, pattern)
	}
	return found[nth][1]
}

// Row gives the code that begins the second cell of a table's row.
func (s Section) Row(name string) string {
	s.t.Helper()
	return s.find(`\| `+regexp.QuoteMeta(name)+" \\| `(.+?)`", 0)
}

// Block gives a code block in that language. The first is 0.
func (s Section) Block(language string, nth int) string {
	s.t.Helper()
	return s.find("(?s)```"+language+"\n(.+?)```", nth)
}

// Run runs the first sh block in dir. Its error has the output.
func (s Section) Run(dir string) error {
	s.t.Helper()
	command := exec.CommandContext(s.t.Context(), Need(s.t, "sh"), "-ec", s.Block("sh", 0))
	command.Dir = dir
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("the commands of %q: %w\n%s", s.heading, err, output)
	}
	return nil
}
