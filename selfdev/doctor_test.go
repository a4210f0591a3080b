package selfdev_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/fleetpost/fleetpost/internal/finding"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/selfdev"
)

func (r *rig) commandsFinding() finding.Finding {
	r.Helper()
	findings := selfdev.Doctor(r.Context(), r.config)
	holds(r.T, verdicts(findings), "repository: ok", "forge: warning")
	i := slices.IndexFunc(findings, func(f finding.Finding) bool { return f.Check == "commands" })
	if i < 0 {
		r.Fatalf("nothing about commands in:\n%s", verdicts(findings))
	}
	return findings[i]
}

func (r *rig) saveCommands(file string) {
	r.Helper()
	r.config.CommandsFile = filepath.Join(r.TempDir(), "commands.yaml")
	testkit.Must(r.T, os.WriteFile(r.config.CommandsFile, []byte(file), 0o600))
}

func TestTheDoctorsCommandsForGoWork(t *testing.T) {
	t.Parallel()
	testkit.Long(t)
	r := newRig(t)
	const untidy = "package sum\nfunc  Other( ) {}\n"
	r.origin.Commit("Add a module", map[string]string{
		"go.mod": "module sum\n", "other.go": untidy, "sum.go": "package sum\n\nfunc Sum(a, b int) int { return a - b }\n",
		"sum_test.go": "package sum\n\nimport \"testing\"\n\nfunc TestNothing(t *testing.T) {}\n\n" +
			"func TestSum(t *testing.T) {\n\tif Sum(1, 2) != 3 {\n\t\tt.Error(\"a wrong sum\")\n\t}\n}\n",
	})
	suggested := r.commandsFinding()
	testkit.Equal(t, suggested.Verdict, finding.Warning)
	r.saveCommands(suggested.SuggestedFile)
	testkit.Equal(t, r.commandsFinding(), finding.Pass("commands", "an agent may run build, format, lint, test"))

	a := r.start("sum")
	run := func(name string, arguments args) string {
		return a.call("run_command", args{"name": name, "args": arguments})
	}
	holds(t, run("test", args{"name": "TestSum"}), "a wrong sum")
	holds(t, run("test", args{"name": "TestNothing", "package": "."}), "ok  \tsum")
	a.write("sum.go", "package sum\nfunc Sum(a,b int)int{ a = a; return a+c }\n")
	holds(t, run("build", args{}), "undefined: c")
	a.call("edit_file", args{"path": "sum.go", "old": "a+c", "new": "a+b"})
	holds(t, run("lint", args{}), "self-assignment")
	run("format", args{"path": "sum.go"})
	holds(t, a.read("sum.go"), "func Sum(a, b int) int {")
	holds(t, a.read("other.go"), untidy)
	holds(t, run("test", args{}), "ok  \tsum")
}

func TestTheDoctorSuggestsCommandsByTheBaseBranch(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.origin.Git("branch", "web")
	r.personCommits("web", map[string]string{"package.json": `{"devDependencies": {"vitest": "3", "prettier": "3"}}`, "tools/go.mod": "module tools\n"})
	unknown := r.commandsFinding()
	testkit.Equal(t, unknown.Verdict, finding.Warning)
	testkit.Equal(t, unknown.SuggestedFile, "")

	r.config.BaseBranch = "web"
	node := r.commandsFinding()
	holds(t, node.Fix, "for Node in", "SELF_DEV_SETUP_COMMAND must install vitest, prettier.")
	holds(t, node.SuggestedFile, "node_modules/.bin/vitest")
}

func TestTheDoctorGoesOnAfterAMistakeInTheCommands(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.saveCommands("version: 1\ncommands:\n  lint: {comand: [lint]}\n")
	mistake := r.commandsFinding()
	testkit.Equal(t, mistake.Verdict, finding.Failed)
	holds(t, mistake.Message, r.config.CommandsFile, "comand")

	r.saveCommands("version: 1\n")
	testkit.Equal(t, r.commandsFinding().Verdict, finding.Warning)
}
