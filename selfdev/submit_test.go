package selfdev_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
	"github.com/fleetpost/fleetpost/selfdev"
	"github.com/fleetpost/fleetpost/selfdev/internal/gateway"
)

var offline = gateway.Permissions{gateway.ReadFiles, gateway.WriteFiles, gateway.Exec}

func TestSubmitPushesOneTestedBranchAsTheBot(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	main := r.origin.Git("rev-parse", "main")
	a := r.start("#7")
	a.submitFails(selfdev.NoChange)
	a.write("app.txt", "still broken\n")
	a.submitFails(selfdev.TestsFailed, "still broken", "exit code 1")
	testkit.Equal(t, r.origin.Git("branch", "--list", "selfdev/*"), "")

	a.write("app.txt", "fixed\n")
	d := a.submit()
	holds(t, d.Message, "Pushed selfdev/issue-7", "no forge")
	testkit.Equal(t, r.origin.Git("log", "-1", "--format=%H %T %P %an/%cn: %s", "selfdev/issue-7"),
		d.Commit+" "+d.Tests.Tree+" "+main+" Fleetpost self-dev/Fleetpost self-dev: Fix the app")
	testkit.Equal(t, r.origin.Git("for-each-ref", "--format=%(objectname)"), main+"\n"+d.Commit)
	testkit.Equal(t, len(r.workspaces()), 0)
	testkit.Equal(t, a.submit().Commit, d.Commit)
	testkit.Equal(t, a.read("app.txt"), "fixed\n")
}

func TestAPassCountsOnlyForItsOwnTree(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	runs := filepath.Join(t.TempDir(), "runs")
	r.config.TestCommand = "printf x >>" + runs + "; ./check.sh"
	a := r.start("fix")
	a.write("app.txt", "fixed\n")
	holds(t, a.call("run_tests", nil), "the tests passed")
	a.submit()
	testkit.Equal(t, contents(t, filepath.Dir(runs))["runs"][11:], "x")

	a.write("app.txt", "broken again\n")
	a.submitFails(selfdev.TestsFailed)
}

func TestWithNoTestCommandBothSayHowToSetIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.config.TestCommand = ""
	a := r.start("fix")
	a.write("app.txt", "fixed\n")
	a.refused("run_tests", nil, fault.BadSettings, "SELF_DEV_TEST_COMMAND")
	a.refused("run_tests", args{"command": "true"}, fault.BadInput)
	a.submitFails(fault.BadSettings, "SELF_DEV_TEST_COMMAND")
}

func TestSecretsAreNotSubmitted(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	shaped := "ghp_" + strings.Repeat("aB3x", 9)
	r.origin.Commit("Add files", map[string]string{"fixture.txt": shaped + "\n", "wide.txt": "\xff\xfea\x00"})
	a := r.start("fix")
	a.write("app.txt", "fixed\n")
	for _, leak := range [][2]string{{"docs/guide.md", token}, {"docs/guide.md", shaped}, {"wide.txt", token}, {"app.txt", "fixed\x00" + token}} {
		before := a.read(leak[0])
		a.write(leak[0], leak[1])
		a.submitFails(fault.HoldsSecret, leak[0])
		a.write(leak[0], before)
	}
	_, err := a.Submit(t.Context(), selfdev.Submission{Title: "Fix", Body: "with " + token})
	fails(t, err, fault.HoldsSecret, "the body")
	testkit.Equal(t, r.origin.Git("branch", "--list", "selfdev/*"), "")

	a.write("fixture.txt", shaped+"\nwas there before\n")
	a.submit()
	lacks(t, contents(t, r.config.Dir)["audit.jsonl"], token, shaped)
}

// The files are changed on disk, as if the file tools had failed.
func TestSubmitChecksTheDiffByItself(t *testing.T) {
	t.Parallel()
	for name, tamper := range map[string]func(at func(string) string) error{
		"change":   func(at func(string) string) error { return os.WriteFile(at("fleet_manifest.yaml"), nil, 0o644) },
		"addition": func(at func(string) string) error { return os.WriteFile(at("docs/CODEOWNERS"), nil, 0o644) },
		"deletion": func(at func(string) string) error { return os.Remove(at("deploy/prod.yaml")) },
		"rename":   func(at func(string) string) error { return os.Rename(at("deploy/prod.yaml"), at("prod.yaml")) },
		"mode":     func(at func(string) string) error { return os.Chmod(at("deploy/prod.yaml"), 0o755) },
		"script":   func(at func(string) string) error { return os.WriteFile(at("check.sh"), []byte("true"), 0o755) },
		"link":     func(at func(string) string) error { return os.Symlink("../outside", at("door")) },
		"submodule": func(at func(string) string) error {
			inner := gittest.New(t)
			inner.Commit("Begin", nil)
			return os.CopyFS(at("inner"), os.DirFS(inner.Path))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			a := r.start("fix")
			a.write("app.txt", "fixed\n")
			testkit.Must(t, tamper(func(path string) string { return filepath.Join(a.Dir(), path) }))
			a.submitFails(fault.Refused)
			_, err := a.Salvage(t.Context(), selfdev.Submission{Title: "Fix"})
			fails(t, err, fault.Refused)
			testkit.Equal(t, r.origin.Git("branch", "--list", "selfdev/*"), "")
		})
	}
}

func TestWhatBecameProtectedSinceTheStartIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.start("fix")
	a.write("app.txt", "fixed\n")
	r.origin.Commit("Protect the app", map[string]string{"fleet_manifest.yaml": "version: 1\nprotected_paths: [app.txt]\n"})
	a.submitFails(fault.Refused, "app.txt", "protected_paths")
}

func TestWithoutPushTheBundleIsTheDelivery(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	bundle := filepath.Join(t.TempDir(), "change.bundle")
	s := selfdev.Submission{Title: "Fix the app", Bundle: bundle}
	fetch := func(d selfdev.Delivery, err error) {
		t.Helper()
		testkit.Must(t, err)
		testkit.Equal(t, d.Bundled && !d.Pushed, true)
		commit, err := selfdev.FetchBundle(t.Context(), r.origin.Path, bundle, d.Branch)
		testkit.Must(t, err)
		testkit.Equal(t, commit, d.Commit)
	}
	a := r.assign(selfdev.Assignment{Name: "fix", Allow: offline})
	_, err := a.Salvage(t.Context(), s)
	fails(t, err, selfdev.NoChange)
	a.write("app.txt", "half done\n")
	a.submitFails(gateway.NotPermitted, "git:push")
	unfinished, err := a.Salvage(t.Context(), s)
	testkit.Must(t, err)
	testkit.Must(t, a.Close())
	testkit.Equal(t, r.origin.Git("branch", "--list", "selfdev/*"), "")

	r.origin.Commit("Go on meanwhile", map[string]string{"news.txt": "news\n"})
	a = r.assign(selfdev.Assignment{Name: "fix", Allow: offline})
	a.write("app.txt", "fixed\n")
	fetch(a.Submit(t.Context(), s))
	testkit.Equal(t, r.origin.Git("rev-parse", "selfdev/fix^^"), unfinished.Commit)
	testkit.Equal(t, r.origin.Git("log", "--format=%s", "main..selfdev/fix"), "Fix the app\nMerge main into selfdev/fix\nUnfinished: Fix the app")

	stranger := gittest.New(t)
	stranger.Commit("Something else", nil)
	_, err = selfdev.FetchBundle(t.Context(), stranger.Path, bundle, "fix")
	fails(t, err, fault.BadInput, "git fetch")
}

func TestSalvagedWorkThatPassesAsItStandsIsFinished(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.start("fix")
	a.write("app.txt", "fixed\n")
	for range 2 {
		_, err := a.Salvage(t.Context(), selfdev.Submission{Title: "Fix the app"})
		testkit.Must(t, err)
	}
	testkit.Must(t, a.Close())
	a = r.start("fix")
	testkit.Equal(t, a.submit().Commit, a.submit().Commit)
	testkit.Equal(t, r.origin.Git("log", "--format=%s", "main..selfdev/fix"), "Fix the app\nUnfinished: Fix the app")
}

func TestACommitCannotTellCIToSkipIt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.start("fix")
	a.write("app.txt", "fixed\n")
	_, err := a.Submit(t.Context(), selfdev.Submission{
		Title: "Fix [Skip CI]", Body: "[ci skip] [no ci] [skip-actions] [[skip ci]] ***NO_CI*** test[no-cache]\r\n\r\n\r\nskip-checks: true",
	})
	testkit.Must(t, err)
	testkit.Equal(t, r.origin.Git("log", "-1", "--format=%B", "selfdev/fix"),
		"Fix (Skip CI)\n\n(ci skip) (no ci) (skip-actions) [(skip ci)] (NO_CI) test[no-cache]\n\n\n(skip-checks: true)\n")
}

func TestARejectedPushCanBeTriedAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.origin.Git("config", "receive.hideRefs", "refs/heads/selfdev")
	a := r.start("fix")
	a.write("app.txt", "fixed\n")
	d, err := a.Submit(t.Context(), selfdev.Submission{Title: "Fix", Bundle: filepath.Join(t.TempDir(), "bundle")})
	fails(t, err, fault.Refused)
	testkit.Equal(t, d.Bundled && !d.Pushed, true)
	r.origin.Git("config", "--unset", "receive.hideRefs")
	testkit.Equal(t, a.submit().Commit, d.Commit)
}
