package cmd_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
)

// liveSite serves "one".
func liveSite(t *testing.T) *site {
	t.Helper()
	s := newSite(t, loopback.Local(t))
	s.edge.job(0, "deploy", "--ref", "main")
	return s
}

// askExec sends a command for web to edge.
func (s *site) askExec(flags []string, command ...string) fleet.Job {
	s.t.Helper()
	return document[fleet.Job](s.laptop.fleet(slices.Concat([]string{"exec", "web", "--to", "edge", "--json"}, flags, []string{"--"}, command)...).exits(0))
}

// heldCommand notes its start and its process in edge's home, and lasts while the file "hold" is there.
func (s *site) heldCommand() []string {
	s.edge.put("hold", "")
	s.t.Cleanup(func() { followRelease(s.edge) })
	return []string{"sh", "-c", `echo $$ >> "$0/runs"; echo begun; while [ -e "$0/hold" ]; do sleep 0.1; done; cat greeting`, s.edge.home + "/"}
}

// awaitRuns runs edge's cycles until that many held commands have started, and gives their processes.
func (s *site) awaitRuns(count int) (pids []string) {
	s.t.Helper()
	testkit.Eventually(s.t, "the commands to start", func() bool {
		s.edge.sync()
		runs, _ := os.ReadFile(filepath.Join(s.edge.home, "runs"))
		pids = strings.Fields(string(runs))
		return len(pids) >= count
	})
	return pids
}

// awaitEnd runs cycles that wait for no worker.
func (s *site) awaitEnd(job fleet.Job) fleet.Job {
	s.t.Helper()
	testkit.Eventually(s.t, job.Topic+" to end", func() bool {
		s.edge.sync()
		s.laptop.sync()
		job = s.laptop.jobNow(job)
		return job.State.Final()
	})
	return job
}

func (s *site) wantEnded(pid string) {
	s.t.Helper()
	for _, p := range s.edge.children("-c") {
		if fmt.Sprint(p.Pid) == pid {
			s.t.Errorf("the command's process %s still runs", pid)
		}
	}
}

func TestExecOnThisMachine(t *testing.T) {
	t.Parallel()
	s := liveSite(t)
	testkit.Equal(t, s.edge.fleet("exec", "web", "--", "cat", "greeting").exits(0).stdout.String(), "one")
	testkit.Equal(t, s.edge.fleet("exec", "web", "--follow", "--", "echo", "$TOKEN; *", "--json").exits(0).stdout.String(), "$TOKEN; * --json\n")

	failing := []string{"--", "sh", "-c", `echo "it is $TOKEN"; echo oh >&2; exit 3`}
	r := s.edge.fleet(append([]string{"exec", "web"}, failing...)...).exits(exitError)
	testkit.Equal(t, r.stdout.String(), "it is [masked]\noh\n")
	r.says("exit status 3")
	job := document[fleet.Job](s.edge.fleet(append([]string{"exec", "web", "--json"}, failing...)...).exits(exitError))
	wantJob(t, job, fleet.JobFailed, fault.Failed, "exit status 3")
	testkit.Equal(t, decode[fleet.ActionResult](t, job.Result), fleet.ActionResult{ExitCode: 3, Output: "it is [masked]\noh\n"})

	r = s.edge.fleet("exec", "web", "--", "sh", "-c", "yes | head -n 100000").exits(0)
	r.says("bytes in the middle of the output were left out")
	testkit.Equal(t, r.stdout.Len() < 70<<10, true)
}

func TestExecWithBadInput(t *testing.T) {
	t.Parallel()
	s := liveSite(t)
	for want, args := range map[string][]string{
		"there is no command to run in web":           {"web"},
		"Give it after --":                            {"web", "--to", "edge", "--"},
		"takes a service, then --":                    {"web", "cat", "greeting"},
		"like `fleet exec web -- ls -l`":              {"--", "cat", "greeting"},
		"its own flags go after --":                   {"web", "ls", "-l"},
		"an argument is missing":                      {},
		"edge has deployed no service shop":           {"shop", "--", "true"},
		`"no-such-program" could not be run in web: `: {"web", "--", "no-such-program"},
		`"./greeting" could not be run in web: `:      {"web", "--", "./greeting"},
	} {
		r := s.edge.fleet(append([]string{"exec"}, args...)...).exits(exitError)
		r.says(want)
		testkit.Equal(t, r.stdout.String(), "")
	}
	s.laptop.fleet("exec", "web", "--", "true").exits(exitError).says("laptop has no deploy watcher")
	wantJob(t, s.learn(document[fleet.Job](s.laptop.fleet("exec", "shop", "--to", "edge", "--json", "--", "true"))), fleet.JobRefused, fault.NotFound, "no service shop")

	s.edge.fleet("trust", "remove", "laptop", "--allow", "deploy").exits(0)
	mark := filepath.Join(s.edge.home, "ran")
	wantJob(t, s.learn(s.askExec(nil, "touch", mark)), fleet.JobRefused, fault.NoGrant, "deploy")
	s.edge.grant(s.laptop, "inspect")
	wantJob(t, s.learn(s.askExec(nil, "touch", mark)), fleet.JobRefused, fault.NoGrant, "deploy")
	testkit.Equal(t, s.edge.has("ran"), false)
}

func TestALongExecHoldsUpNoOtherJob(t *testing.T) {
	t.Parallel()
	s := liveSite(t)
	command := s.heldCommand()
	followed := followStart(s.laptop, append([]string{"exec", "web", "--to", "edge", "--follow", "--"}, command...)...)
	s.awaitRuns(1)
	testkit.EventuallyEqual(t, "begun\n", followed.printed)
	cancelled := s.askExec(nil, command...)
	pids := s.awaitRuns(2)

	deploy := s.ask("deploy", "--ref", s.commit("two", "1h"))
	after := s.askExec([]string{"--after", deploy.ID}, "cat", "greeting")
	testkit.Equal(t, resultOf[fleet.ActionResult](t, s.awaitEnd(after)).Output, "two")

	s.laptop.fleet("cancel", cancelled.ID).exits(0)
	wantJob(t, s.awaitEnd(cancelled), fleet.JobCancelled, fault.Cancelled)
	s.wantEnded(pids[1])

	followRelease(s.edge)
	followed.wait().exits(0)
	testkit.Equal(t, followed.printed(), "begun\none")
}

func TestAnExecThatIsCutOffIsEndedAndNotRunAgain(t *testing.T) {
	t.Parallel()
	s := liveSite(t)
	job := s.askExec(nil, s.heldCommand()...)
	pids := s.awaitRuns(1)
	testkit.Equal(t, s.edge.killWorkers(), true)
	wantJob(t, s.awaitEnd(job), fleet.JobFailed, fault.CutOff)
	s.wantEnded(pids[0])
	testkit.DeepEqual(t, s.awaitRuns(1), pids)
	s.serves("one")
}
