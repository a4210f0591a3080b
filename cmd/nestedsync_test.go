package cmd_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

func TestJobOutlivesTheActionWhoseSyncStartedIt(t *testing.T) {
	t.Parallel()
	s := newSigners(t, loopback.Local(t))
	const refresh = `fleet sync; until [ -s "$HOME/runs" ]; do sleep 0.1; done`
	s.desktop.put("actions.yaml", s.desktop.get("actions.yaml")+fmt.Sprintf("  refresh:\n    command: [sh, -c, %q]\n", refresh))
	s.desktop.put("hold", "")
	job := s.ask()

	s.desktop.job(0, "run", "refresh")
	if state := s.desktop.job(0, "job", job.ID).State; state != fleet.JobRunning {
		t.Fatalf("when the action has ended, the job is %s", state)
	}
	testkit.Must(t, os.Remove(filepath.Join(s.desktop.home, "hold")))
	job = s.settled(job)
	if job.State != fleet.JobSucceeded {
		t.Errorf("got %+v", job)
	}
}
