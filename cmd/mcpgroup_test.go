package cmd_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/internal/testkit/loopback"
	"github.com/fleetpost/fleetpost/mailbox"
	"github.com/fleetpost/fleetpost/mailbox/signing"
)

func (g *team) agent(more ...string) agent {
	return g.laptop.connect(newerProtocol, append(more, "--allow-jobs", "--files", g.laptop.home)...)
}

func TestAnAgentRunsAGroup(t *testing.T) {
	t.Parallel()
	g := newTeam(t, loopback.Local(t), "web-1", "web-2")
	join(t, g.remote, "web-idle")
	a := g.agent()
	for _, to := range []any{"web-1, web-2", []string{"web-1", "web-2"}, "web-*", []string{"all"}} {
		preview := call[fleet.Preview](a, "fleet_run_action", arguments{"action": "test", "to": to, "dry_run": true})
		testkit.DeepEqual(t, preview.Machines, []string{"web-1", "web-2"})
	}
	for _, to := range []any{"", " ", "web-1,,web-2", []string{}, []string{""}, []string{"web-1", " "}, []string{"web-1", "laptop"}} {
		a.wantRefusal(fault.BadInput, "fleet_run_action", arguments{"action": "test", "to": to})
	}
	a.wantRefusal(fault.BadInput, "fleet_run_action", arguments{"action": "test", "to": "web-1", "after": ""})
	a.wantRefusal(fault.UnknownMachine, "fleet_run_action", arguments{"action": "test", "to": "db-*"})
	testkit.Equal(t, call[fleet.JobList](a, "fleet_jobs", nil).Total, 0)

	g.members[1].put("fail", "")
	group := call[fleet.Job](a, "fleet_run_action", arguments{"action": "test", "to": "web-*", "attach": []string{"input"}})
	testkit.DeepEqual(t, []string{group.Tally(), group.LeftOut[0].Machine}, []string{"2 pending", "web-idle"})
	g.members[0].work()
	testkit.Equal(t, call[fleet.Job](a, "fleet_job", arguments{"id": group.ID}).Tally(), "1 succeeded, 1 pending")
	g.members[1].work()
	text, failed := a.try("fleet_job", arguments{"id": group.ID, "save_to": "reports", "timeout_seconds": 50})
	group = decode[fleet.Job](t, text)
	testkit.Equal(t, failed, true)
	wantJob(t, group, fleet.JobFailed, fault.Failed, "web-2")
	testkit.DeepEqual(t, []string{group.Jobs[0].Machine, group.Jobs[1].Machine}, []string{"web-2", "web-1"})
	testkit.Equal(t, g.laptop.get("reports/web-1/report"), "1.0 on web-1\n")
	testkit.Equal(t, call[fleet.JobList](a, "fleet_jobs", nil).Jobs[0].Tally(), "1 succeeded, 1 failed")
}

func TestAnAgentCancelsOnlyItsOwnGroup(t *testing.T) {
	t.Parallel()
	g := newTeam(t, loopback.Local(t), "web-1", "web-2")
	own, other := g.agent("--as", "web"), g.agent("--as", "api")
	group := call[fleet.Job](own, "fleet_run_action", arguments{"action": "test", "to": "web-*"})
	other.wantRefusal(fault.Refused, "fleet_cancel", arguments{"id": group.ID})
	other.wantRefusal(fault.Refused, "fleet_cancel", arguments{"id": group.Jobs[0].ID})
	testkit.Equal(t, call[fleet.Job](own, "fleet_cancel", arguments{"id": group.ID}).CancelAsked, true)
	testkit.Equal(t, g.collect(group, g.members...).Tally(), "2 cancelled")
}

func TestAnAgentRunsAJobOnAnyMachineAfterAGroup(t *testing.T) {
	t.Parallel()
	g := newTeam(t, loopback.Local(t), "web-1", "web-2")
	a := g.agent()
	group := call[fleet.Job](a, "fleet_run_action", arguments{"action": "test", "to": "web-*"})
	request := arguments{"action": "test", "any": true, "after": group.ID, "dry_run": true}
	preview := call[fleet.Preview](a, "fleet_run_action", request)
	request["dry_run"], request["after"] = false, []string{group.ID}
	next := call[fleet.Job](a, "fleet_run_action", request)
	if next.IsGroup() || next.Why == "" || preview.Why == "" || len(preview.Machines) != 2 || next.WaitingFor != "jobs" {
		t.Fatalf("the preview is %+v, and the job %+v", preview, next)
	}
	testkit.Eventually(t, "the job to end", func() bool { return g.collect(next, g.members...).State.Final() })
	wantJob(t, call[fleet.Job](a, "fleet_job", arguments{"id": next.ID}), fleet.JobSucceeded, "")
	testkit.Equal(t, g.members[0].runsOf(next)+g.members[1].runsOf(next), 1)
}

func TestAnAgentFollowsAGroup(t *testing.T) {
	t.Parallel()
	g := newTeam(t, loopback.Local(t), "web-1", "web-2")
	busy, a := g.members[0], g.agent()
	busy.put("hold", "")
	t.Cleanup(busy.shutDown)
	group := call[fleet.Job](a, "fleet_run_action", arguments{"action": "test", "to": "web-*", "follow": true, "timeout_seconds": 0.1})
	testkit.Eventually(t, "its output", func() bool {
		busy.sync()
		output := call[fleet.Job](a, "fleet_job", arguments{"id": group.ID, "follow": true, "timeout_seconds": 2}).Output
		return strings.Contains(output, "web-1") && strings.Contains(output, "ok\n")
	})
	testkit.Must(t, os.Remove(filepath.Join(busy.home, "hold")))
	wantJob(t, g.collect(group, g.members...), fleet.JobSucceeded, "")
}

// addSleepers writes the folders of machines that have the action, and never run.
func (g *team) addSleepers(prefix string, count int) {
	key, err := signing.LoadOrCreate(filepath.Join(g.t.TempDir(), "key"))
	testkit.Must(g.t, err)
	for i := range count {
		name := fmt.Sprintf("%s%03d", prefix, i)
		descriptor, err := descriptors.Machine{
			Name: name, Key: key.Public(), Published: time.Now(), Actions: []descriptors.Action{{Name: "test"}}, Features: descriptors.Features(),
		}.Sign(func(message []byte) ([]byte, error) { return key.Sign(signing.Descriptors, message) })
		testkit.Must(g.t, err)
		testkit.WriteFile(g.t, shared(g.remote, name, mailbox.DescriptorFile), string(descriptor))
		testkit.WriteFile(g.t, shared(g.remote, ".pulse", name+"."+mailbox.Digest(descriptor)), "pulse")
	}
}

func TestAnAgentSeesTheCountsAndFailuresOfAThousandJobs(t *testing.T) {
	t.Parallel()
	g := newTeam(t, loopback.Local(t), "m-500-real")
	failing := g.members[0]
	failing.put("says", "1 test failed\n")
	failing.put("fail", "")
	g.addSleepers("m-", 999)
	id := g.laptop.job(0, "run", "test", "--to", "m-*").ID
	failing.work()

	result, err := g.agent("--call-timeout", "3m").CallTool(t.Context(), &mcp.CallToolParams{Name: "fleet_job", Arguments: arguments{"id": id}})
	testkit.Must(t, err)
	wire, err := json.Marshal(result)
	testkit.Must(t, err)
	if len(wire) > clientCap {
		t.Errorf("the result has %d bytes", len(wire))
	}
	text := []byte(result.Content[0].(*mcp.TextContent).Text)
	group := decode[fleet.Job](t, text)
	testkit.DeepEqual(t, []string{group.ID, group.Tally(), group.Jobs[0].Machine}, []string{id, "1 failed, 999 pending", failing.name})
	testkit.Equal(t, decode[fleet.ActionResult](t, group.Jobs[0].Result).Output, "1 test failed\n")
	testkit.Equal(t, strings.Contains(string(text), "of 1000"), true)
}
