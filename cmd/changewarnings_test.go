package cmd_test

import (
	"strings"
	"testing"
)

func TestALocalChangePrintsEachWarningOfTheGateOnce(t *testing.T) {
	t.Parallel()
	d := newDevelopers(t)
	d.checkout.Commit("Add a gate", map[string]string{"gate.sh": "sh scripts/check.sh\n", "scripts/check.sh": "exit 1\n"})
	d.desktop.set("SELF_DEV_TEST_COMMAND", "sh gate.sh")
	run := d.desktop.fleet("selfdev", "run", "Weaken the gate\nDo: write_file path=scripts/check.sh content=true").exits(0)
	printed := run.stderr.String() + run.stdout.String()
	for _, warning := range []string{"The base commit's own tests fail", "A script of the gate changed"} {
		if count := strings.Count(printed, warning); count != 1 {
			t.Errorf("%q is printed %d times:\n%s", warning, count, printed)
		}
	}
}
