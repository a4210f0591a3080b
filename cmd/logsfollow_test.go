package cmd_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/event"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

// shows runs the targets' cycles until all of the text has been printed.
func (r followedRun) shows(text string, targets ...*machine) {
	r.t.Helper()
	testkit.Eventually(r.t, text, func() bool {
		for _, target := range targets {
			target.sync()
		}
		return strings.Contains(r.printed(), text)
	})
}

func TestLogsFollowedOnThisMachine(t *testing.T) {
	t.Parallel()
	followNeedsSignals(t)
	s := liveSite(t)
	s.edge.fleet("logs", "--follow", "--service", "shop").exits(exitError).says("has deployed no service shop")
	s.edge.fleet("logs", "--follow", "--lines", "-1").exits(exitError).says("cannot give -1 lines")
	s.edge.fleet("logs", "--follow", "--after", s.edge.lastJob().ID).exits(exitError).says("cannot be followed --after")
	s.laptop.fleet("logs", "--follow").exits(exitError).says("laptop has no deploy watcher")

	// A burst is many times what a job's window holds.
	testkit.WriteFile(t, s.edge.local("watcher", "services", "chatty", "output.log"), strings.Repeat("2020-01-01T10:00:00.000000Z 9 "+strings.Repeat("x", 100)+"\n", 5000))
	r := followStart(s.edge, "logs", "--follow", "--lines", "10000")
	r.shows("web[1] the token is [masked]\n")
	s.commit("two", "1h")
	s.edge.job(0, "deploy", "--ref", "main")
	r.shows(`web[2] saying "two"`)
	r.interrupt()
	r.exits(0)
	testkit.Equal(t, r.stderr.String(), "")
	testkit.Equal(t, strings.Count(r.printed(), "chatty[9] x"), 5000)
	testkit.Equal(t, strings.HasPrefix(s.edge.fleet("logs", "--lines", "10000").exits(0).stdout.String(), r.printed()), true)

	timed := s.edge.fleet("logs", "--follow", "--service", "web", "--wait", "1s", "--json").exits(0)
	testkit.Equal(t, len(resultOf[fleet.Logs](t, document[fleet.Job](timed)).Lines) > 0, true)
	first, _, _ := strings.Cut(timed.stderr.String(), "\n")
	if e := decode[event.Event](t, []byte(first)); e.Step != "output" || !strings.Contains(e.Message, "the token is [masked]") {
		t.Errorf("stderr begins with %s", first)
	}
}

func TestLogsFollowedFromAnotherMachine(t *testing.T) {
	t.Parallel()
	followNeedsSignals(t)
	s := liveSite(t)
	s.edge.fleet("trust", "remove", "laptop", "--allow", "deploy").exits(0)
	refused := followStart(s.laptop, "logs", "--follow", "--to", "edge")
	testkit.Eventually(t, "the job to arrive", func() bool { return strings.Contains(s.edge.sync().Log, "(follow-logs)") })
	refused.wait().exits(exitError).says("inspect")

	s.edge.grant(s.laptop, "inspect")
	s.laptop.fleet("logs", "--follow", "--to", "edge", "--wait", "1s").exits(exitError) // The watcher sleeps.
	s.laptop.env = append(s.laptop.env, "TZ=Asia/Tokyo")
	r := followStart(s.laptop, "logs", "--follow", "--to", "edge")
	r.shows("web[1] the token is [masked]\n", s.edge)
	job := s.laptop.lastJob()
	s.commit("two", "1h")
	s.edge.job(0, "deploy", "--ref", "main")
	r.shows(`web[2] saying "two"`)
	plain := s.awaitEnd(s.ask("logs"))
	r.interrupt()
	r.exits(0)
	wantJob(t, s.awaitEnd(job), fleet.JobCancelled, fault.Cancelled)
	all, _, _ := strings.Cut(r.printed(), `saying "two"`)
	testkit.Equal(t, strings.HasPrefix(s.laptop.fleet("job", plain.ID).exits(0).stdout.String(), all), true)
}

func TestLookingIntoTheServicesOfAGroup(t *testing.T) {
	t.Parallel()
	followNeedsSignals(t)
	s := newTeamSite(t)
	s.commit("one")
	s.do("deploy", "--bundle")

	group := document[fleet.Job](s.laptop.fleet("exec", "worker", "--to", "edge-*", "--json", "--", "echo", "hello").exits(0))
	s.laptop.fleet("job", s.collect(group, s.members...).ID).exits(0).says("Output 1, of edge-1, edge-2:\n  | hello\n")

	r := followStart(s.laptop, "logs", "--follow", "--to", "edge-*")
	testkit.Eventually(t, "each machine's line", func() bool {
		for _, m := range s.members {
			m.sync()
		}
		return len(regexp.MustCompile(`(?m)^edge-[12] \| [\d-]+ [\d:]+ worker\[1\] one$`).FindAllString(r.printed(), -1)) == 2
	})
	r.interrupt()
	r.exits(0).says("Left out edge-idle")
	for _, job := range s.collect(s.laptop.lastJob(), s.members...).Jobs {
		wantJob(t, job, fleet.JobCancelled, fault.Cancelled)
	}
}
