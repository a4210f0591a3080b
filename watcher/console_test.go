//go:build unix

package watcher_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/watcher"
)

// transcript may be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *transcript) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(data)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (s *transcript) awaits(t *testing.T, text string) {
	t.Helper()
	testkit.Eventually(t, text, func() bool { return strings.Contains(s.String(), text) })
}

// actorOf is the actor's path where the test's service runs.
func actorOf(t *testing.T) string {
	if strings.HasSuffix(t.Name(), "/container") {
		return "/actor"
	}
	return actor
}

func (r *rig) exec(command ...string) (output string, exitCode int, err error) {
	var said transcript
	exitCode, err = r.watcher.Exec(r.t.Context(), watcher.ExecRequest{Service: "web", Command: command}, &said)
	return said.String(), exitCode, err
}

// execInBackground starts a command that lasts until it is stopped.
func (r *rig) execInBackground() (stop func() error) {
	var said transcript
	ctx, cancel := context.WithCancel(r.t.Context())
	ended := make(chan error, 1)
	go func() {
		_, err := r.watcher.Exec(ctx, watcher.ExecRequest{Service: "web", Command: []string{actorOf(r.t), "web"}}, &said)
		ended <- err
	}()
	stop = sync.OnceValue(func() error {
		cancel()
		return testkit.Receive(r.t, ended)
	})
	r.t.Cleanup(func() { _ = stop() })
	said.awaits(r.t, "is starting")
	return stop
}

func TestExecRunsInTheLiveReleasesSetting(t *testing.T) {
	t.Parallel()
	forEachRuntime(t, func(r *rig, commit func(part, health string, keys ...string)) {
		t, program := r.t, actorOf(r.t)
		_, _, err := r.exec(program, "probe", "part")
		fails(t, err, fault.NotFound, "has deployed no service web")

		testkit.WriteFile(t, r.config.SecretsFile, "API_KEY=the-first-key")
		commit("v1", proven, "secrets: [API_KEY]", "data: [uploads]")
		testkit.Must(t, r.tryDeploy(nil))
		r.get("/write?uploads/photo")
		commit("v2", proven, "secrets: [API_KEY]", "data: [uploads]")
		r.plan()

		_, exitCode, err := r.exec(program, "probe", "uploads/photo")
		testkit.Must(t, err)
		testkit.Equal(t, exitCode, 0)

		// The release still serves with a value that the file no longer has. A shell would have split the word.
		testkit.WriteFile(t, r.config.SecretsFile, "API_KEY=the-second-key")
		output, exitCode, err := r.exec(program, "probe", "$HOME; the-first-key the-second-key")
		testkit.Must(t, err)
		testkit.Equal(t, exitCode, 1)
		testkit.Equal(t, output, "stat $HOME; [masked] [masked]: no such file or directory\n")

		var said transcript
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			testkit.Poll(func() bool { return strings.Contains(said.String(), "my key is") })
			cancel()
		}()
		exitCode, err = r.watcher.Exec(ctx, watcher.ExecRequest{Service: "web", Command: []string{program, "web"}}, &said)
		fails(t, err, watcher.Interrupted)
		testkit.Equal(t, fmt.Sprint(exitCode, " ", said.String()), "-1 web v1 is starting\nmy key is [masked]\n")

		_, exitCode, err = r.exec("no-such-program")
		fails(t, err, fault.Failed, `"no-such-program" could not be run in web`)
		testkit.Equal(t, exitCode, -1)
		for _, command := range [][]string{nil, {""}, {program, "a\x00b"}, {program, "\xff"}} {
			_, _, err = r.exec(command...)
			fails(t, err, fault.BadInput)
		}
		testkit.Equal(t, r.answer(), "v1")

		r.do(watcher.Stop, "web")
		_, exitCode, err = r.exec(program, "probe", "uploads/photo")
		testkit.Must(t, err)
		testkit.Equal(t, exitCode, 0)
	})
}

func TestExecHoldsNothingUpAndKeepsItsBuild(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.ship("v1", proven)
	stop := r.execInBackground()
	r.ship("v2", proven)
	r.rollBack()
	r.do(watcher.Remove, "web")
	testkit.Equal(t, r.builds(), 1)
	testkit.Equal(t, r.running(), "web v1")
	fails(t, stop(), watcher.Interrupted)
	r.follows("")
	testkit.Equal(t, r.builds(), 0)
	testkit.Equal(t, r.running(), "")
}

func TestExecWithoutABuildOrALiveRelease(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.commit("v1 exits", proven)
	fails(t, r.tryDeploy(nil), fault.Failed)
	_, _, err := r.exec(actor, "probe", "part")
	fails(t, err, fault.NotFound, "web has no live release")

	r.ship("v2", proven)
	testkit.Must(t, os.RemoveAll(r.file("builds")))
	_, _, err = r.exec(actor, "probe", "part")
	fails(t, err, fault.NotFound, "its build is gone")
}

func TestFollowedLogsSpanDeploysAndRestarts(t *testing.T) {
	t.Parallel()
	forEachRuntime(t, func(r *rig, commit func(part, health string, keys ...string)) {
		t := r.t
		fails(t, r.watcher.FollowLogs(t.Context(), watcher.LogsRequest{Service: "web"}, nil), fault.NotFound)
		var said transcript
		write := func(to *transcript, lines []watcher.LogLine) {
			for _, line := range lines {
				fmt.Fprintln(to, line.Time, line.Labelled())
			}
		}
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error, 1)
		go func() {
			ended <- r.watcher.FollowLogs(ctx, watcher.LogsRequest{}, func(lines []watcher.LogLine) { write(&said, lines) })
		}()
		for _, version := range []string{"v1", "v2"} {
			commit(version, proven)
			testkit.Must(t, r.tryDeploy(nil))
		}
		said.awaits(t, "web[2] web v2 is starting")
		r.do(watcher.Stop, "web")
		r.do(watcher.Restart, "web")
		// The keeper does not know this secret, and it was not there when the following began.
		testkit.WriteFile(t, r.config.SecretsFile, "OTHER=anothers-secret")
		r.get("/say?anothers-secret")
		said.awaits(t, "web[2] [masked]\n")

		testkit.Eventually(t, "each line of the log, once", func() bool {
			logs, err := r.watcher.Logs(t.Context(), watcher.LogsRequest{})
			testkit.Must(t, err)
			var all transcript
			write(&all, logs.Lines)
			return all.String() == said.String()
		})
		contains(t, said.String(), "web[1] web v1 is starting")
		cancel()
		testkit.Must(t, testkit.Receive(t, ended))
	})
}
