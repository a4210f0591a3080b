package fleet_test

import (
	"fmt"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit/gittest"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// newAgentWorkshop gives the desktop an agent that counts its runs and changes nothing.
func newAgentWorkshop(t *testing.T, allow string) *workshop {
	w := newWorkshop(localRig(t), "")
	origin := gittest.New(t)
	origin.Commit("Begin", map[string]string{"app.txt": "broken\n"})
	w.desktop.configure("SELF_DEV_PLANNER=command", fmt.Sprintf("SELF_DEV_AGENT_COMMAND='echo >> %q'", w.path("runs")), "SELF_DEV_ALLOW="+allow,
		"SELF_DEV_REPO_REMOTE='"+origin.Path+"'", "SELF_DEV_TEST_COMMAND=true", "SELF_DEV_SANDBOX=off")
	w.desktop.trust(w.laptop, "selfdev")
	return w
}

// forgeChange sends a job with arguments that `fleet` would not, and gives it as the desktop then has it.
func (w *workshop) forgeChange(from *machine, args string) fleet.Job {
	h, text := w.jobLetter(from, func(h *letter.Header) { h.Job.Kind, h.Job.Args.RawMessage = "selfdev", []byte(args) })
	w.desktop.plant(letter.FileName(h), text)
	w.desktop.work()
	return w.desktop.job(h.ID)
}

func TestLetterCannotClaimTheOwnersPermissions(t *testing.T) {
	t.Parallel()
	w := newAgentWorkshop(t, "filesystem:read")
	job := w.forgeChange(w.laptop, `{"topic": "T", "want": "W", "owners": true, "allow": ["filesystem:read", "filesystem:write", "process:exec"]}`)
	ended(t, job, fleet.JobFailed, "not_permitted", "filesystem:write")
	equal(t, "runs", w.runs(), 0)
}

func TestOnlyItsSenderResumesAChangeByMail(t *testing.T) {
	t.Parallel()
	w := newAgentWorkshop(t, "filesystem:read,filesystem:write,process:exec")
	other := w.join("other")
	other.sync()
	w.desktop.sync()
	w.desktop.trust(other, "selfdev")

	first := w.forgeChange(w.laptop, `{"topic": "#12 ../Überall", "want": "W"}`)
	ended(t, first, fleet.JobFailed, "no_change")
	branch := resultOf[fleet.ChangeResult](t, first).Branch
	equal(t, "the branch", branch, "selfdev/12-berall-"+first.ID[:8])

	resume := fmt.Sprintf(`{"topic": "Again", "resume": %q}`, first.ID)
	ended(t, w.forgeChange(other, resume), fleet.JobRefused, fault.NotFound, "knows no job")
	equal(t, "runs", w.runs(), 1)
	equal(t, "the resumed branch", resultOf[fleet.ChangeResult](t, w.forgeChange(w.laptop, resume)).Branch, branch)
}
