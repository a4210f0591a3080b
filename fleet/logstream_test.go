//go:build unix

package fleet_test

import (
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/layout"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox/letter"
	"github.com/fleetpost/fleetpost/watcher"
)

func TestFollowedLogsEndWhenTheLastAskLapses(t *testing.T) {
	t.Parallel()
	r := localRig(t)
	laptop, edge := r.join("laptop"), r.join("edge", "REPO_REMOTE=bundle")
	edge.sync()
	laptop.sync()
	edge.trust(laptop, "inspect")
	testkit.WriteFile(t, edge.local("watcher/services/web/output.log"), "2027-01-01T10:00:00.000000Z 3 hello\n")

	// The job's own letter asks for nothing, so that the test alone says for how long it is followed.
	order, err := laptop.Jobs.OrderOf(letter.Header{Job: &letter.Order{Kind: "follow-logs", Args: letter.Arguments{RawMessage: []byte("{}")}}})
	testkit.Must(t, err)
	job, err := laptop.Jobs.Submit(t.Context(), fleet.Dispatch{To: "edge"}, order, nil)
	testkit.Must(t, err)
	var key string
	followFor := func(lease time.Duration) {
		testkit.Must(t, edge.Jobs.Ledger.Update(func(book *ledger.Book) error {
			key, book.Jobs[0].FollowedUntil = book.Jobs[0].Key, time.Now().Add(lease)
			return nil
		}))
	}
	unlock, err := statefile.Lock(t.Context(), edge.local(layout.Worker("logs", layout.WorkerLock)))
	testkit.Must(t, err)
	edge.sync()
	followFor(time.Hour)
	unlock()
	edge.sync()
	testkit.Eventually(t, "the job's output", func() bool { return exists(edge.Jobs.Ledger.Path(key, layout.JobOutput)) })
	equal(t, "its state", edge.job(job.ID).State, fleet.JobRunning)

	followFor(-time.Second)
	edge.work()
	laptop.sync()
	lines := resultOf[fleet.Logs](t, succeeded(t, laptop.job(job.ID))).Lines
	equal(t, "its last line", lines[len(lines)-1].Labelled(), "web[3] hello")
	equal(t, "letters that wait for a person", laptop.status().PendingCount, 0)
}

func TestAnOlderWatcherGetsNeitherExecNorFollowedLogs(t *testing.T) {
	t.Parallel()
	g, d := newTeamAsleep(localRig(t), 2, func(m *descriptors.Machine) { m.Deployment = &descriptors.Deployment{} })
	older, newer := d.names[0], d.names[1]
	d.now = d.now.Add(time.Second)
	republishForTeam(d, older, func(m *descriptors.Machine) {
		m.Deployment, m.Features = &descriptors.Deployment{}, []descriptors.Feature{descriptors.Groups, descriptors.Follow}
	})
	g.laptop.sync()
	for name, send := range map[string]func(fleet.Dispatch) (fleet.Job, error){
		"exec": func(to fleet.Dispatch) (fleet.Job, error) {
			return g.laptop.Execs.Run(t.Context(), fleet.ExecRequest{Dispatch: to, ExecRequest: watcher.ExecRequest{Service: "web", Command: []string{"true"}}})
		},
		"follow-logs": func(to fleet.Dispatch) (fleet.Job, error) {
			to.Follow = func(fleet.Output) {}
			job, _, err := g.laptop.Logs.Follow(t.Context(), fleet.LogsRequest{Dispatch: to})
			return job, err
		},
	} {
		_, err := send(fleet.Dispatch{To: older})
		refused(t, err, fault.Refused, older+" runs an older release", name, "Upgrade Fleetpost on "+older)
		group, err := send(fleet.Dispatch{To: "sleeper-*", DryRun: true})
		testkit.Must(t, err)
		testkit.DeepEqual(t, [][]string{group.Preview.Machines, teamLeftOut(group.Preview.LeftOut)}, [][]string{{newer}, {older}})
	}
	job, err := g.laptop.Deploys.Logs(t.Context(), fleet.LogsRequest{Dispatch: fleet.Dispatch{To: older}})
	testkit.Must(t, err)
	equal(t, "plain logs", job.Kind+" "+string(job.State), "logs pending")
}
