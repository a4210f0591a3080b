package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestEachTaskFailsUntilItIsSolved(t *testing.T) {
	testkit.Long(t)
	for _, task := range tasks() {
		t.Run(task.name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			test := func() string {
				cmd := exec.Command(testkit.Need(t, "go"), "test", "-vet=off", "./...")
				cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOWORK=off", "CGO_ENABLED=0")
				out, _ := cmd.CombinedOutput()
				return string(out)
			}
			if err := task.write(dir); err != nil {
				t.Fatal(err)
			}
			if out := test(); !strings.Contains(out, "--- FAIL") {
				t.Fatalf("no test fails at first:\n%s", out)
			}
			path := filepath.Join(dir, task.solution[0])
			source, _ := os.ReadFile(path)
			if err := os.WriteFile(path, []byte(strings.Replace(string(source), task.solution[1], task.solution[2], 1)), 0o600); err != nil {
				t.Fatal(err)
			}
			if out := test(); strings.Contains(out, "FAIL") || !strings.Contains(out, "ok  \tapp") {
				t.Errorf("the solution does not pass:\n%s", out)
			}
		})
	}
}
