package overview

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

const wayBack = "fleet rollback --ref 7f02d4be98a17f02d4be98a17f02d4be98a17f02 --to canary,web-1"

// rollout sends one whose waves before the given one are proven. That one is in probation, and the later ones wait for it.
func (e *example) rollout(age time.Duration, current int, waves ...[]string) *jobs.Summary {
	group := jobs.Summary{
		ID: e.id(), Kind: "deploy", Topic: "deploy e3b7a90c51f4", To: "canary,tag:web", State: ledger.Succeeded, Created: before(age),
		Counts: map[ledger.State]int{}, Waves: len(waves), Verdict: ledger.InProbation,
	}
	for i, wave := range waves {
		for _, machine := range wave {
			e.add(machine, "web")
			job := e.job(group.Topic, machine, ledger.Succeeded, age, minute)
			job.Kind, job.Group, job.Wave, job.Verdict = group.Kind, group.ID, i+1, ledger.Proven
			if job.Wave == current {
				job.Verdict = ledger.InProbation
			} else if job.Wave > current {
				awaited := waves[current-1]
				job.State, job.Verdict, job.Started, job.Ended, group.State = ledger.Pending, "", nil, nil, ledger.Pending
				job.WaitingFor, job.WaitsFor = jobs.EarlierJobs, awaited[:min(len(awaited), 20)]
			}
			group.Counts[job.State]++
		}
	}
	e.Groups = append(e.Groups, group)
	return &e.Groups[len(e.Groups)-1]
}

// halted is a rollout to four machines that has failed on web-1, with all that status has of that.
func halted(age time.Duration, cause *fault.Error) *example {
	e := newExample("laptop")
	e.Undo = func(string) string { return wayBack }
	g := e.rollout(age, 2, []string{"canary"}, []string{"web-1"}, []string{"web-2", "web-3"})
	failed, stopped, asleep := &e.Jobs[1], &e.Jobs[2], &e.Jobs[3]
	failed.State, failed.Verdict, failed.LateFailure, failed.Error = ledger.Failed, ledger.Unproven, "rolled-back", cause
	stopped.State, stopped.Error, stopped.WaitingFor, stopped.WaitsFor = ledger.Cancelled, fault.New(fault.Halted, "it was not started"), "", nil
	asleep.WaitsFor = nil
	g.Verdict, g.Halt = ledger.Unproven, &ledger.Halt{Machine: "web-1", Wave: 2, Job: failed.ID, Error: cause, At: *before(age - minute)}
	e.letter("web-1", "not proven", age)
	e.Letters[0].Kind, e.Letters[0].InReplyTo = letter.Status, failed.ID
	e.Warnings = []string{"Rollout " + g.ID + " (deploy) has halted at web-1."}
	return e
}

func crashed() *fault.Error {
	return fault.New(fault.RolledBack, "web: it exited with %s. %s\nprivate", password, descriptors.Printed)
}

// largeRollout has a thousand machines in five waves.
func largeRollout() *example {
	waves := [][]string{{"canary"}, nil, nil, nil, nil}
	for i := range 999 {
		waves[1+i/250] = append(waves[1+i/250], fmt.Sprintf("web-%03d", i+1))
	}
	e := newExample("ops")
	e.rollout(hour, 2, waves...)
	for i := range 100 {
		e.Jobs[1+i].Verdict = ledger.Proven
	}
	e.Jobs[250].State, e.Jobs[250].Verdict, e.Jobs[250].WaitingFor = ledger.Pending, "", jobs.Asleep
	return e
}

func waveLines(rows []WaveRow) (lines []string) {
	for _, row := range rows {
		lines = append(lines, strings.Join([]string{row.Waves, row.Tally(), row.WaitsFor, row.Machines[0]}, "|"))
	}
	return lines
}

func TestARolloutShowsWhoWaitsForWhom(t *testing.T) {
	e := newExample("laptop")
	e.rollout(hour, 1, []string{"canary"}, []string{"web-2", "web-1"}, []string{"db"})
	g := e.build().Groups[0]
	testkit.DeepEqual(t, g.Places[3], Place{Machine: "db", Wave: 3, State: "pending", WaitingFor: jobs.EarlierJobs, WaitsFor: []string{"canary"}})
	testkit.DeepEqual(t, waveLines(g.ByWave()), []string{"1|1 probation||canary", "2|2 pending|canary|web-1", "3|1 pending|canary|db"})
	testkit.Equal(t, g.Progress()+", "+g.Remainder(), "0 of 4 proven, at wave 1 of 3")
}

func TestALargeRolloutFoldsByWaveAndState(t *testing.T) {
	g := largeRollout().build().Groups[0]
	testkit.Equal(t, len(g.Places), 1000)
	testkit.Equal(t, len(g.ByWave()), 7)
	testkit.DeepEqual(t, waveLines(g.ByState()), []string{
		"1-2|101 proven||canary", "2|149 probation||web-101", "2|1 pending|a cycle (asleep)|web-250", "3-5|749 pending|150 of wave 2|web-251",
	})
	testkit.Equal(t, g.Progress()+", "+g.Remainder(), "101 of 1,000 proven, at wave 2 of 5")
}

func TestARolloutIsListedUntilItsLastWaveIsProven(t *testing.T) {
	e := newExample("laptop")
	g := e.rollout(hour, 2, []string{"canary"}, []string{"web-1"})
	testkit.Equal(t, g.State, ledger.Succeeded)
	testkit.Equal(t, len(e.build().Groups), 1)
	g.Verdict = ledger.Proven
	testkit.Equal(t, len(e.build().Groups), 0)
}

func TestAHaltIsOneItem(t *testing.T) {
	e := halted(hour, crashed())
	o := e.build()
	testkit.DeepEqual(t, o.Attention, []Item{{
		Kind: KindRollout, Level: Error, Message: "“deploy e3b7a90c51f4” has halted at web-1, in wave 2", Detail: "web: it exited with [masked].",
		Machines: []string{"web-1"}, At: before(59 * minute), Command: "fleet job " + e.Groups[0].ID, Undo: wayBack,
	}})
	testkit.Equal(t, o.Census(), "5 machines: 1 failing, 4 ok")
	testkit.DeepEqual(t, waveLines(o.Groups[0].ByWave()), []string{
		"1|1 proven||canary", "2|1 rolled-back||web-1", "3|1 halted||web-2", "3|1 pending|news of the halt|web-3",
	})
	testkit.Equal(t, o.Groups[0].Remainder(), "halted in wave 2 of 3")
}

func TestWhenAHaltNeedsAttention(t *testing.T) {
	const halt, waiting = "“deploy e3b7a90c51f4” has halted at web-1, in wave 2", "A letter is waiting"
	request := func(topic string, state ledger.State, age time.Duration, machines ...string) func(*example) {
		return func(e *example) {
			for _, machine := range machines {
				e.job(topic, machine, state, age, minute).Kind = strings.Fields(topic)[0]
			}
		}
	}
	degrade := func(service string) func(*example) {
		return func(e *example) {
			e.Groups[0].Halt.Error = fault.New(fault.Degraded, "web: release 1 is degraded")
			e.Others[1].serve(service).Services[0].State = descriptors.ServiceDegraded
		}
	}
	for name, test := range map[string]struct {
		age  time.Duration
		then func(*example)
		want []string
	}{
		"handled":             {hour, func(e *example) { e.Letters, e.Warnings = nil, nil }, []string{halt}},
		"handled, a day ago":  {2 * day, func(e *example) { e.Letters, e.Warnings = nil, nil }, nil},
		"unread for days":     {2 * day, func(*example) {}, []string{halt}},
		"taken back":          {hour, request("rollback", ledger.Succeeded, minute, "canary", "web-1"), []string{waiting}},
		"taken back in part":  {hour, request("rollback", ledger.Succeeded, minute, "web-1"), []string{halt}},
		"a rollback to come":  {hour, request("rollback", ledger.Pending, minute, "canary", "web-1"), []string{halt}},
		"a later deploy":      {hour, request("deploy", ledger.Succeeded, minute, "canary", "web-1"), []string{waiting}},
		"an earlier deploy":   {hour, request("deploy", ledger.Succeeded, 2*hour, "canary", "web-1"), []string{halt}},
		"removed":             {hour, request("service remove web", ledger.Succeeded, minute, "canary", "web-1"), []string{waiting}},
		"restarted":           {hour, request("service restart web", ledger.Succeeded, minute, "canary", "web-1"), []string{halt}},
		"a second failure":    {hour, func(e *example) { e.Jobs[2].State = ledger.Refused }, []string{halt + ", and failed on web-2 too"}},
		"an unverified reply": {hour, func(e *example) { e.Letters[0].Verified = false }, []string{halt, waiting}},
		"another warning":     {hour, func(e *example) { e.Warnings = append(e.Warnings, "A letter is stuck.") }, []string{halt, "A letter is stuck"}},
		"its commit":          {hour, func(e *example) { e.Others[1].serve().Problem = "commit e3b7a90c51f4: it exited" }, []string{halt}},
		"another commit":      {hour, func(e *example) { e.Others[1].serve().Problem = "commit 52d8c1f6ab07: it exited" }, []string{halt, "Deploying is held up on web-1"}},
		"its service":         {hour, degrade("web"), []string{halt}},
		"another service":     {hour, degrade("api"), []string{halt, "api is degraded on web-1"}},
	} {
		t.Run(name, func(t *testing.T) {
			e := halted(test.age, crashed())
			test.then(e)
			testkit.DeepEqual(t, messages(e.build()), test.want)
		})
	}
}

func showsRollouts(t *testing.T, b *browser) {
	b.open(halted(hour, fault.New(fault.Failed, "%s", markup)).build(), phone)
	testkit.DeepEqual(t, b.visible("#attention .undo code"), []string{wayBack})
	testkit.DeepEqual(t, b.visible("#attention p.faint"), []string{markup})
	testkit.DeepEqual(t, b.visible(".waves p"), []string{"canary", "web-1", "web-2", "web-3", "waits for news of the halt"})

	b.open(largeRollout().build(), desktop)
	testkit.Equal(t, len(b.visible(".waves > div")), 7)
	isNamed := func() bool {
		return evaluate[bool](b, "document.querySelector('.waves').innerText.includes('web-100')")
	}
	testkit.Equal(t, isNamed(), false)
	b.click(".waves summary")
	testkit.Equal(t, isNamed(), true)
}
