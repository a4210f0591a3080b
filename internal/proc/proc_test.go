package proc_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/internal/proc"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestShellRunsItsLineAndNotItsInput(t *testing.T) {
	t.Parallel()
	var output strings.Builder
	cmd := proc.Shell(`echo "the line"&& exit 3`)
	cmd.Stdin, cmd.Stdout = strings.NewReader("echo the input\n"), &output
	err := proc.Run(t.Context(), cmd, "")
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 3 {
		t.Errorf("got %v, want exit code 3", err)
	}
	if got := strings.Trim(output.String(), "\"\r\n"); got != "the line" {
		t.Errorf("it printed %q", got)
	}
}

func TestDetachedShellRunsItsLine(t *testing.T) {
	t.Parallel()
	cmd := proc.Shell("echo hello> said")
	cmd.Dir = t.TempDir()
	exited, err := proc.Detach(cmd)
	testkit.Must(t, err)
	<-exited
	said, err := os.ReadFile(filepath.Join(cmd.Dir, "said"))
	if strings.TrimSpace(string(said)) != "hello" {
		t.Errorf("got %q, %v", said, err)
	}
}

func TestRunEndsWhatItsProgramLeftBehind(t *testing.T) {
	s := newStage(t)
	testkit.Must(t, proc.Run(t.Context(), s.actor("parent", "start"), ""))
	s.awaitStart(t, "child")
	s.awaitEnd(t, "child")
}

func TestCancelEndsTheWholeTree(t *testing.T) {
	// With "run", the child has a group of its own.
	for _, step := range []string{"start", "run"} {
		t.Run(step, func(t *testing.T) {
			s, cause := newStage(t), errors.New("enough")
			if err := proc.Run(s.cancelOnceStarted(t, cause), s.actor("parent", step, "stay"), ""); !errors.Is(err, cause) {
				t.Fatalf("got %v", err)
			}
			s.awaitStart(t, "child")
			s.awaitEnd(t, "parent", "child")
		})
	}
}

func TestNothingIsLeftOfARunWhoseCallerWasKilled(t *testing.T) {
	s := newStage(t)
	caller := s.actor("parent", "run")
	start(t, caller)
	s.awaitStart(t, "child")
	testkit.Must(t, caller.Process.Kill())
	proc.KillMarked(s.mark())
	s.awaitEnd(t, "parent", "child")
}

func TestDetachedProcessOutlivesTheRunThatStartedIt(t *testing.T) {
	t.Run("exit", func(t *testing.T) {
		s := newStage(t)
		testkit.Must(t, proc.Run(t.Context(), s.actor("parent", "detach"), s.mark()))
		s.survived(t, "child")
	})
	t.Run("cancel", func(t *testing.T) {
		s, cause := newStage(t), errors.New("enough")
		if err := proc.Run(s.cancelOnceStarted(t, cause), s.actor("parent", "detach", "stay"), s.mark()); !errors.Is(err, cause) {
			t.Fatalf("got %v", err)
		}
		s.awaitEnd(t, "parent")
		s.survived(t, "child")
	})
}

func TestDetachedProcessLeavesTheMarksAndTheFolderOfItsParent(t *testing.T) {
	t.Setenv("FLEETPOST_RUN", "an action")
	t.Setenv("FLEETPOST_INSTANCE", "a service")
	t.Setenv("FLEETPOST_KEPT", "yes")
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	t.Chdir(t.TempDir())
	exited, err := proc.Detach(proc.Shell("set> environment"))
	testkit.Must(t, err)
	<-exited
	data, err := os.ReadFile(filepath.Join(home, "environment"))
	testkit.Must(t, err)
	for name, want := range map[string]bool{"FLEETPOST_RUN=": false, "FLEETPOST_INSTANCE=": false, "FLEETPOST_KEPT=": true} {
		if got := strings.Contains(string(data), name); got != want {
			t.Errorf("%s inherited: %v", name, got)
		}
	}
}

func TestChildNoticesThatItsParentHasGone(t *testing.T) {
	s := newStage(t)
	parent := s.actor("parent", "watcher", "stay")
	start(t, parent)
	s.awaitStart(t, "child")
	s.survived(t, "parent")
	if !s.alive("child") {
		t.Fatal("the child gave up on a living parent")
	}
	testkit.Must(t, parent.Process.Kill())
	s.awaitEnd(t, "child")
}
