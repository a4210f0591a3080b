package cmd_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestTheDoctorsCommandsCanBePasted(t *testing.T) {
	t.Parallel()
	origin, checkout := brokenCheckout(t)
	origin.Commit("Add a module", map[string]string{"go.mod": "module app\n"})
	m := newMachine(t, "laptop")
	m.env = append(m.env, "SELF_DEV_TEST_COMMAND=./check.sh")

	printed := m.fleet("-C", checkout, "doctor").exits(0).stdout.String()
	_, pasted, _ := strings.Cut(printed, "SELF_DEV_COMMANDS to its path.\n\n")
	pasted, _, _ = strings.Cut(pasted, "\n\n")
	var inJSON string
	for _, f := range document[fleet.Diagnosis](m.fleet("-C", checkout, "doctor", "--json").exits(0)).Findings {
		inJSON += f.SuggestedFile
	}
	testkit.Equal(t, pasted+"\n", inJSON)

	file := filepath.Join(t.TempDir(), "commands.yaml")
	m.env = append(m.env, "SELF_DEV_COMMANDS="+file)
	m.fleet("-C", checkout, "doctor").exits(1)
	testkit.Must(t, os.WriteFile(file, []byte(pasted), 0o600))
	if said := m.fleet("-C", checkout, "doctor").exits(0).stdout.String(); !strings.Contains(said, "an agent may run build, format, lint, test") {
		t.Errorf("with the pasted file the doctor says:\n%s", said)
	}
}
