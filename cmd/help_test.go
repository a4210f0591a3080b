package cmd_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestEveryCommandsHelpHasAnExample(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "laptop")
	commands := 0
	var check func(path ...string)
	check = func(path ...string) {
		commands++
		name := strings.Join(append([]string{"fleet"}, path...), " ")
		help := m.fleet(append(slices.Clip(path), "--help")...).exits(0).stdout.String()
		_, examples, _ := strings.Cut(help, "\nExamples:\n")
		examples, _, _ = strings.Cut(examples, "\n\n")
		if !strings.Contains(examples, name) {
			t.Errorf("the help of `%s` has no example of it", name)
		}
		// Commands are listed under any heading but these.
		_, usage, _ := strings.Cut(help, "Usage:")
		for _, section := range strings.Split(usage, "\n\n")[1:] {
			if regexp.MustCompile(`^(Aliases|Examples|Flags|Global Flags):`).MatchString(section) {
				continue
			}
			for _, listed := range regexp.MustCompile(`(?m)^  (\w\S*)`).FindAllStringSubmatch(section, -1) {
				if listed[1] != "help" && name != "fleet completion" { // Cobra's own have instructions instead.
					check(append(slices.Clip(path), listed[1])...)
				}
			}
		}
	}
	check()
	if commands < 20 {
		t.Errorf("found only %d commands", commands)
	}
	help, err := m.command("fleetpost-mcp", "--help").Output()
	testkit.Must(t, err)
	if !strings.Contains(string(help), "\nExamples:\n") || !strings.Contains(string(help), `(default "127.0.0.1:8080")`) {
		t.Errorf("the server's help lacks examples, or its default address is not loopback:\n%s", help)
	}
}
