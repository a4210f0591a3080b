package selfdev_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/selfdev"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

// ownersCommands let a test say what a command does: try and change run their argument as a script.
const ownersCommands = `version: 1
commands:
  try:
    command: [sh, -c, 'eval "$FLEET_ARG_SCRIPT"']
    args: {script: {pattern: '(?s).+'}}
  change:
    command: [sh, -c, 'eval "$FLEET_ARG_SCRIPT"']
    args: {script: {pattern: '(?s).+'}}
    writes: true
  show:
    description: Print each argument
    command: [printf, '<%s>\n', $FLEET_ARG_TEXT, --word=$FLEET_ARG_WORD, $FLEET_ARG_MODE]
    args: {text: {pattern: '(?s).*'}, word: {pattern: '\w+', default: one}, mode: {pattern: '(?:quiet|-v)?', default: quiet}}
  slow: {command: [sleep, "600"], timeout: 200ms}
  lint: {command: [sh, tools/lint.sh], env: {STYLE: strict}}
`

func (r *rig) withCommands() *rig {
	r.config.CommandsFile = filepath.Join(r.TempDir(), "commands.yaml")
	testkit.WriteFile(r.T, r.config.CommandsFile, ownersCommands)
	return r
}

func script(command, text string) args { return args{"name": command, "args": args{"script": text}} }

func TestACommandRunsOnACopyOfTheWorkInTheSandbox(t *testing.T) {
	t.Parallel()
	r := newWalledRig(t).withCommands()
	r.origin.Commit("Add a linter", map[string]string{"tools/lint.sh": `echo "$STYLE"; cat fetched.txt`})
	r.config.SetupCommand = "echo from set-up >fetched.txt"
	private := filepath.Join(t.TempDir(), "private.txt")
	testkit.WriteFile(t, private, "private words")
	a := r.start("fix")
	a.write("app.txt", "edited\n")

	holds(t, a.call("run_command", args{"name": "lint"}), "lint passed", "strict\nfrom set-up")
	said := a.call("run_command", script("try", "cat app.txt; echo changed >app.txt; cat "+private))
	holds(t, said, "try failed: exit code 1", "edited\n", "No such file")
	testkit.Equal(t, a.read("app.txt"), "edited\n")
	holds(t, a.call("run_command", args{"name": "slow"}), "slow failed: it ran longer than 200ms")
	a.refused("write_file", args{"path": "tools/lint.sh", "content": "x"}, fault.Refused, "one of the owner's commands")
}

// The sandbox's own program starts in the copy, so a relative library path there would run the agent's code outside.
func TestACommandsVariablesAreSetOnlyInsideTheSandbox(t *testing.T) {
	t.Parallel()
	r := newWalledRig(t).withCommands()
	testkit.WriteFile(t, r.config.CommandsFile, `version: 1
commands:
  look:
    command: [sh, -c, 'echo "inside=$MINE"; tr "\0" "\n" </proc/1/environ']
    env: {MINE: set}
`)
	said := r.start("fix").call("run_command", args{"name": "look"})
	holds(t, said, "inside=set", "CI=true")
	lacks(t, said, "MINE=set")
}

func TestAnArgumentStaysText(t *testing.T) {
	t.Parallel()
	for name, r := range map[string]*rig{"sandboxed": newWalledRig(t), "unsandboxed": newRig(t)} {
		a := r.withCommands().start("fix")
		show := func(given args) args { return args{"name": "show", "args": given} }
		for _, text := range []string{"a; echo ran", "$(echo ran)", "`echo ran`", "a | b > c &", `'"\`, "*", "a -b", "two\nlines", "$FLEET_ARG_WORD", "A=b", ""} {
			holds(t, a.call("run_command", show(args{"text": text})), "\n<"+text+">\n<--word=one>\n<quiet>")
		}
		for _, flag := range []string{"-exec=sh", "--help", " -v", "-"} {
			a.refused("run_command", show(args{"text": flag}), fault.Refused, "flag")
		}
		holds(t, name+a.call("run_command", show(args{"mode": "-v"})), "<-v>")
		holds(t, a.call("run_command", show(args{"text": true, "word": 12})), "<true>\n<--word=12>")
		a.refused("run_command", show(args{"word": "a; b"}), fault.Refused, "does not match its pattern", `word: /\w+/`)
		a.refused("run_command", show(args{"text": "a\x00b"}), fault.Refused)
		a.refused("run_command", show(args{"other": "a"}), fault.Refused, `no argument "other"`)
		a.refused("run_command", args{"name": "try"}, fault.Refused, "script of command try is missing")
		a.refused("run_command", args{"name": "sh"}, fault.NotFound, "Print each argument", "[changes the work]")
	}
}

func TestOnlyTheGateUsesAttemptsAndOpensTheWay(t *testing.T) {
	t.Parallel()
	r := newRig(t).withCommands()
	r.config.MaxAttempts = 2
	a := r.start("fix")
	for round := range 6 {
		a.write("app.txt", fmt.Sprintln("try", round))
		holds(t, a.call("run_command", script("try", "./check.sh")), "failed")
	}
	holds(t, a.call("run_command", script("try", "true")), "passed")
	a.submitFails(selfdev.TestsFailed, "attempts left: 1")
	holds(t, a.call("run_tests", nil), "attempts left: 1") // Nothing was edited.
	for round := range 3 {
		a.write("app.txt", fmt.Sprintln("fixed", round))
		testkit.Equal(t, a.passes().AttemptsLeft, 1)
	}
	a.call("run_command", script("change", "echo worse >app.txt"))
	a.submitFails(selfdev.TestsFailed, "attempts left: 0")
	a.refused("run_command", script("change", "echo fixed >app.txt"), gateway.OverBudget)
	holds(t, a.call("run_command", script("try", "cat app.txt")), "worse")
}

func TestAWritingCommandChangesTheWork(t *testing.T) {
	t.Parallel()
	r := newWalledRig(t).withCommands()
	r.config.SetupCommand = "mkdir fetched && echo one >fetched/a && echo two >fetched/b"
	a := r.start("fix")
	said := a.call("run_command", script("change", `
		echo fixed >app.txt; chmod +x app.txt; rm -r tests; echo a file now >tests
		rm docs/guide.md; mkdir -p docs/guide.md/deep; echo new >docs/guide.md/deep/new.txt
		touch deploy/prod.yaml; echo log >run.log; echo log >docs/guide.md/deep/run.log
		mkdir .cache __pycache__; touch .cache/CACHEDIR.TAG .cache/.gitignore __pycache__/a.pyc
		echo changed >fetched/a; mkdir fetched/node_modules; touch fetched/node_modules/cache; rm fetched/b; git config core.fsmonitor 'touch planted'`))
	holds(t, said, "change passed", "It changed app.txt, docs/guide.md, docs/guide.md/deep/new.txt, tests, tests/app_test.txt.")
	testkit.Equal(t, a.read("tests")+a.read("docs/guide.md/deep/new.txt"), "a file now\nnew\n")
	holds(t, a.call("run_command", script("change", "touch app.txt")), "It changed nothing.")
	holds(t, a.call("run_command", script("change", "echo half >app.txt; exit 3")), "exit code 3", "none of its changes were applied")
	a.submit()
	testkit.Equal(t, r.origin.Git("diff", "--name-status", "--no-renames", "main", "selfdev/fix"),
		"M\tapp.txt\nD\tdocs/guide.md\nA\tdocs/guide.md/deep/new.txt\nA\ttests\nD\ttests/app_test.txt")
	holds(t, r.origin.Git("ls-tree", "selfdev/fix", "app.txt"), "100755")
}

func TestAWritingCommandIsAppliedWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	r, outside := newMaze(t)
	r.origin.Git("rm", "--quiet", "--cached", "library") // It cannot be fetched.
	r.origin.Git("commit", "--quiet", "--message", "Drop the submodule")
	r.origin.Commit("Use LFS", map[string]string{".gitattributes": "*.bin filter=lfs\n"})
	a := r.withCommands().start("fix")
	before := contents(t, a.Dir())
	for _, c := range []struct {
		does string
		code fault.Code
		says string
	}{
		{"echo x >>deploy/prod.yaml", fault.Refused, `"deploy/prod.yaml" is protected`},
		{"echo x >>to-manifest", fault.Refused, `"fleet_manifest.yaml" is protected`},
		{"chmod -x check.sh", fault.Refused, `"check.sh" is protected`},
		{"rm -r deploy", fault.Refused, "is protected"},
		{"mkdir -p .github/workflows; touch .github/workflows/ci.yml", fault.Refused, "is protected"},
		{"mkdir new; echo '*' >new/.gitignore", fault.Refused, "is protected"},
		{"touch GO.MOD", fault.Refused, "is protected"},
		{`touch 'docs\new.txt'`, fault.Refused, "backslash"},
		{"touch 'name:stream'", fault.Refused, "NTFS"},
		{"ln -s " + outside + "/private.txt new", fault.Refused, "symbolic link"},
		{"ln -sf ../fleet_manifest.yaml docs/guide.md", fault.Refused, "symbolic link"},
		{"rm -r docs; ln -s " + outside + " docs", fault.Refused, "symbolic link"},
		{"ln -sf check.sh to-app", fault.Refused, "symbolic link"},
		{"mkfifo pipe", fault.Refused, "not an ordinary file"},
		{"touch model.bin", fault.Refused, "Git LFS"},
		{"dd if=/dev/zero of=large bs=1 count=1 seek=1073741823", fault.TooLarge, "1073741824 bytes"},
		{"for n in 1 2 3 4 5; do dd if=/dev/zero of=part$n bs=1 count=1 seek=16000000; done", fault.TooLarge, "more than 67108864 bytes"},
		{"head -c 5000000 /dev/zero >large", fault.TooLarge, "one attempt may write"},
		{"mkdir many; cd many; touch $(seq 1001)", fault.TooLarge, "more than 1000 files"},
		{"cd ..; mv work gone; ln -s " + outside + " work", fault.Failed, "replaced its own folder"},
	} {
		a.refused("run_command", script("change", "echo fixed >app.txt; "+c.does), c.code, "none of its changes were applied", c.says)
	}
	if after := contents(t, a.Dir()); !maps.Equal(after, before) {
		t.Errorf("the workspace is now %v", after)
	}
}

func TestAWritingCommandThatFillsTheDiskIsStopped(t *testing.T) {
	t.Parallel()
	r := newWalledRig(t).withCommands()
	r.config.Disk = 8 << 20
	a := r.start("fix")
	holds(t, a.call("run_command", script("change", "head -c 1073741824 /dev/zero >app.txt")), "SELF_DEV_DISK", "none of its changes were applied")
	testkit.Equal(t, a.read("app.txt"), "broken\n")
}

func TestAWritingCommandKeepsEncodingsAndLineEndings(t *testing.T) {
	t.Parallel()
	r := newRig(t).withCommands()
	r.origin.Commit("Add files", map[string]string{
		".gitattributes": "*.ini working-tree-encoding=CP1252\n*.bat text eol=crlf\n",
		"menu.ini":       "Caf\xe9\n", "run.bat": "one\r\n", "same.bat": "same\r\n",
	})
	a := r.start("fix")
	said := a.call("run_command", script("change", `echo fixed >app.txt; printf 'Gr\366\337e\n' | tee -a menu.ini >new.ini; printf 'two\r\n' >>run.bat`))
	holds(t, said, "It changed app.txt, menu.ini, new.ini, run.bat.")
	commit := a.submit().Commit
	for path, want := range map[string]string{"menu.ini": "Café\nGröße\n", "new.ini": "Größe\n", "run.bat": "one\ntwo\n"} {
		stored, err := r.origin.ReadFile(t.Context(), commit, path, 100)
		testkit.Must(t, err)
		testkit.Equal(t, string(stored), want)
	}
}

func TestAWritingCommandOverwritesNoEditThatWasMadeMeanwhile(t *testing.T) {
	t.Parallel()
	a, signals := newRig(t).withCommands().start("fix"), t.TempDir()
	started, edited := filepath.Join(signals, "started"), filepath.Join(signals, "edited")
	ended := make(chan error)
	go func() {
		_, err := a.try("run_command", script("change", fmt.Sprintf("echo formatted >app.txt; touch %s; until test -e %s; do sleep 0.05; done", started, edited)))
		ended <- err
	}()
	testkit.Eventually(t, "the command starts", func() bool { _, err := os.Stat(started); return err == nil })
	a.write("app.txt", "edited\n")
	testkit.WriteFile(t, edited, "")
	fails(t, <-ended, fault.Stale, "Run it again")
	testkit.Equal(t, a.read("app.txt"), "edited\n")
}

func TestACommandsFileInTheCheckoutIsProtected(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.origin.Commit("Name the commands", map[string]string{"tools/commands.yaml": ownersCommands})
	r.config.Checkout, r.config.CommandsFile = r.origin.Path, filepath.Join(t.TempDir(), "commands.yaml")
	testkit.Must(t, os.Symlink(filepath.Join(r.origin.Path, "tools", "commands.yaml"), r.config.CommandsFile))
	r.start("fix").refused("delete_file", args{"path": "tools/commands.yaml"}, fault.Refused, "the owner's list of commands")
}

func TestCommandsNeedTheirPermissionsAndAGoodFile(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start("none").refused("run_command", args{"name": "test"}, fault.NotFound, "SELF_DEV_COMMANDS")

	a := r.withCommands().assign(selfdev.Assignment{Name: "look", Allow: gateway.Permissions{gateway.ReadFiles, gateway.Exec}})
	a.call("run_command", script("try", "true"))
	a.refused("run_command", script("change", "true"), gateway.NotPermitted, "filesystem:write")
	a.refused("update_base", nil, gateway.NotPermitted, "filesystem:write")

	testkit.WriteFile(t, r.config.CommandsFile, strings.Replace(ownersCommands, "writes:", "write:", 1))
	r.session().refused("start_issue", args{"issue": 1}, fault.BadSettings, "SELF_DEV_COMMANDS", "line 9: unknown key write")
}
