//go:build unix

package sandbox

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/scratch"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func run(t *testing.T, policy Policy, command string, limits Limits) Outcome {
	t.Helper()
	testkit.Need(t, "bwrap")
	box, err := New(policy)
	testkit.Must(t, err)
	dir := t.TempDir()
	outcome, err := box.Run(t.Context(), Job{
		Command: command, Limits: limits,
		Folders: Folders{Run: filepath.Join(dir, "run"), Cache: filepath.Join(dir, "cache"), Dependencies: filepath.Join(dir, "dependencies")},
	})
	testkit.Must(t, err)
	testkit.Must(t, scratch.Remove(filepath.Join(dir, "run")))
	return outcome
}

func TestLimitsEndARun(t *testing.T) {
	testkit.Long(t)
	for _, c := range []struct {
		command string
		limits  Limits
		says    string
	}{
		{"sleep 600", Limits{Time: 100 * time.Millisecond}, "longer than 100ms"},
		{"yes", Limits{OutputBytes: 1 << 20}, "more than 1048576 bytes"},
		{"for i in $(seq 30); do sleep 600 & done; wait", Limits{Processes: 10, Time: time.Minute}, "more than 10 processes"},
	} {
		if outcome := run(t, Policy{}, c.command, c.limits); outcome.Passed() || !strings.Contains(outcome.Stopped, c.says) {
			t.Errorf("%s: stopped because %q, want %q", c.command, outcome.Stopped, c.says)
		}
	}
}

// Each program takes a bounded amount, and then waits to be ended.
func TestMemoryAndDiskAreLimited(t *testing.T) {
	testkit.Long(t)
	testkit.Need(t, "python3")
	const (
		fill   = "head -c 24000000 /dev/zero >"
		memory = "more than 48 MiB of memory (SELF_DEV_MEMORY)"
		disk   = "more than 16 MiB of disk (SELF_DEV_DISK)"
	)
	python := func(code string) string { return `python3 -c "import os, mmap, time; ` + code + `; time.sleep(600)"` }
	shown := t.TempDir()
	hidden := filepath.Join(shown, "hidden folder")
	testkit.Must(t, os.Mkdir(hidden, 0o700))
	for name, c := range map[string]struct{ command, says string }{
		"one process":        {python("b = b'x' * (64 << 20)"), memory},
		"several":            {"for i in 1 2 3 4; do " + python("b = b'x' * (16 << 20)") + " & done", memory},
		"an orphan":          {"(env -i PATH=$PATH setsid " + python("b = b'x' * (64 << 20)") + " &)", memory},
		"a shared mapping":   {python("m = mmap.mmap(-1, 64 << 20); [m.write(b'x' * 4096) for _ in range(16384)]"), memory},
		"a file in memory":   {python("os.posix_fallocate(os.memfd_create('m'), 0, 64 << 20)"), memory},
		"the work":           {fill + "file", disk},
		"the home":           {fill + "~/file", disk},
		"tmp":                {fill + "/tmp/file", disk},
		"the cache":          {fill + "$XDG_CACHE_HOME/file", disk},
		"shm":                {fill + "/dev/shm/file", disk},
		"dev":                {fill + "/dev/file", disk},
		"a hidden folder":    {fill + "'" + hidden + "/file'", disk},
		"a deleted file":     {"exec 3>file; rm file; " + fill + "&3", disk},
		"empty files":        {"seq 5000 | xargs touch", disk},
		"a run that is over": {fill + "file; exit 0", disk},
	} {
		t.Run(name, func(t *testing.T) {
			policy := Policy{ReadOnly: []string{shown}, Hidden: []string{hidden}}
			outcome := run(t, policy, c.command+"\nsleep 600", Limits{Memory: 48 << 20, Disk: 16 << 20, Time: time.Minute})
			if outcome.Passed() || !strings.Contains(outcome.Stopped, c.says) {
				t.Errorf("stopped because %q, want %q\n%s", outcome.Stopped, c.says, outcome.Output)
			}
		})
	}
	if outcome := run(t, Policy{}, fill+"/dev/shm/file; sleep 600", Limits{Memory: 16 << 20, Time: time.Minute}); !strings.Contains(outcome.Stopped, "SELF_DEV_MEMORY") {
		t.Errorf("with a full /dev/shm it stopped because %q", outcome.Stopped)
	}
	if outcome := run(t, Policy{Off: true}, python("b = b'x' * (64 << 20)"), Limits{Memory: 48 << 20, Time: time.Minute}); !strings.Contains(outcome.Stopped, memory) {
		t.Errorf("with no sandbox it stopped because %q", outcome.Stopped)
	}
}

func TestWhatIsSharedOrOnlyReservedIsNotHeldAgainstARun(t *testing.T) {
	testkit.Long(t)
	testkit.Need(t, "python3")
	outcome := run(t, Policy{}, `set -e; truncate -s 1G sparse; ln -s /usr link
		head -c 8000000 /dev/zero >file; ln file second; ln file third
		python3 -c "import mmap, os, time; m = mmap.mmap(-1, 1 << 30); b = b'x' * (32 << 20); os.fork(); os.fork(); time.sleep(1)"`,
		Limits{Memory: 100 << 20, Disk: 16 << 20})
	if !outcome.Passed() {
		t.Errorf("%+v", outcome)
	}
}

func TestOnlyWhatARunAddsCountsAndAFullCacheIsEmptied(t *testing.T) {
	testkit.Long(t)
	testkit.Need(t, "sh")
	box, err := New(Policy{Off: true})
	testkit.Must(t, err)
	folders := Folders{Run: t.TempDir(), Cache: t.TempDir(), Dependencies: t.TempDir()}
	for _, dir := range []string{folders.Run, folders.Cache} {
		testkit.Must(t, os.WriteFile(filepath.Join(dir, "large"), make([]byte, 2<<20), 0o600))
	}
	outcome, err := box.Run(t.Context(), Job{Command: `test ! -e "$XDG_CACHE_HOME/large"`, Folders: folders, Limits: Limits{Disk: 1 << 20}})
	if err != nil || !outcome.Passed() {
		t.Errorf("%+v, %v", outcome, err)
	}
}

func TestARunIsBlamedOnlyForAMachineThatItDrained(t *testing.T) {
	testkit.Long(t)
	if !drained(1000, 99, 100) || drained(1000, 100, 100) || drained(120, 90, 100) || drained(plenty, plenty, 100) {
		t.Error("it is not so")
	}
}

func TestOutputKeepsItsHeadAndTail(t *testing.T) {
	outcome := run(t, Policy{Secrets: []string{"own-secret"}}, `echo first own-secret; seq 100000; printf '\033[2J\blast' >&2; mkdir -p a/b; chmod 0 a; exit 3`, Limits{})
	if !strings.HasPrefix(outcome.Output, "first [masked]\n1\n") || !strings.HasSuffix(outcome.Output, "100000\n\ufffdlast") ||
		!strings.Contains(outcome.Output, "bytes left out") || len(outcome.Output) > keptOutput+100 || outcome.ExitCode != 3 {
		t.Errorf("exit code %d with:\n%s", outcome.ExitCode, outcome.Output)
	}
}

func TestACheckoutInAShownFolderIsHiddenButForWhatIsNamed(t *testing.T) {
	shown := t.TempDir()
	checkout, tools := filepath.Join(shown, "app"), filepath.Join(shown, "app", "tools")
	testkit.Must(t, os.MkdirAll(tools, 0o700))
	for _, dir := range []string{shown, checkout, tools} {
		testkit.Must(t, os.WriteFile(filepath.Join(dir, "file"), nil, 0o600))
	}
	got := run(t, Policy{ReadOnly: []string{shown, tools}, Checkout: checkout}, "cd "+shown+"; find . -type f | sort", Limits{}).Output
	if want := "./app/tools/file\n./file\n"; got != want {
		t.Errorf("the sandbox sees:\n%swant:\n%s", got, want)
	}
}

func TestReadOnlyPathsThatGiveTooMuchAreRefused(t *testing.T) {
	testkit.Need(t, "bwrap")
	home, state := t.TempDir(), t.TempDir()
	t.Setenv("HOME", home)
	for _, path := range []string{home, filepath.Dir(home), state, filepath.Join(home, "absent")} {
		if _, err := New(Policy{ReadOnly: []string{path}, Hidden: []string{state}}); !fault.Is(err, fault.BadSettings) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestTheMacProfileOpensTheNetworkOnlyForSetUp(t *testing.T) {
	box := &Sandbox{Kind: Seatbelt, toolchains: func() toolchains { return toolchains{} }}
	job := Job{Folders: Folders{Run: `/a "run"`, Cache: "/cache", Dependencies: "/dependencies"}}
	for _, job.SetUp = range []bool{false, true} {
		profile := box.seatbeltProfile(job)
		if strings.Contains(profile, "(remote ip)") != job.SetUp || strings.Contains(profile, `file-write* (subpath "/dependencies")`) != job.SetUp ||
			!strings.Contains(profile, `(allow file-write* (subpath "/a \"run\""))`) {
			t.Errorf("set-up %v:\n%s", job.SetUp, profile)
		}
	}
}

func TestCopyingFollowsNoLinkOut(t *testing.T) {
	from, to, outside := t.TempDir(), t.TempDir(), t.TempDir()
	testkit.Must(t, os.Mkdir(filepath.Join(from, "lib"), 0o700))
	testkit.Must(t, os.WriteFile(filepath.Join(from, "lib", "file"), nil, 0o600))
	testkit.Must(t, os.Symlink(outside, filepath.Join(to, "lib")))
	testkit.Must(t, CopyMissing(from, to, []string{"lib"}))
	err := CopyMissing(from, to, []string{"lib/file"})
	if left, _ := os.ReadDir(outside); err == nil || len(left) > 0 {
		t.Errorf("error %v, and outside there is %v", err, left)
	}
}
