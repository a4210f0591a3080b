package overview

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/fleetpost/fleetpost/descriptors"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs"
	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/fleet/internal/local"
	"github.com/fleetpost/fleetpost/internal/fault"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func messages(o Overview) (all []string) {
	for _, item := range o.Attention {
		all = append(all, item.Message)
	}
	return all
}

func TestAttentionTellsEachTroubleOnce(t *testing.T) {
	e := estate()
	e.Failure = &local.Failure{Error: *fault.New(fault.Unreachable, "no answer"), At: now}
	e.OwnerTasks, e.Warnings = []string{"Jobs are paused. Confirm the grants."}, []string{"A letter is stuck."}
	e.Others[0].KeyWarning = "It publishes a new key."
	o := e.build()
	testkit.DeepEqual(t, messages(o), []string{
		"This machine's last cycle failed", "Jobs are paused", "The key of web-001 has changed", "2 letters are waiting",
		"23 machines are overdue for a cycle", "shop is down on 4 machines", "Scheduled “run backup” failed on ops",
		"“run rotate-logs” failed on 7 of 400 machines", "A letter is stuck",
	})
	group := o.Attention[7]
	rotation := e.Groups[slices.IndexFunc(e.Groups, func(g jobs.Summary) bool { return g.State == ledger.Failed })]
	testkit.Equal(t, group.Command, "fleet job "+rotation.ID)
	testkit.Equal(t, len(group.Machines), 7)
	testkit.Equal(t, o.Census(), "1,000 machines: 13 failing, 23 overdue, 50 busy, 914 ok")
}

func TestWhichFailedJobsNeedAttention(t *testing.T) {
	both := []string{"a", "b"}
	for name, test := range map[string]struct {
		then func(e *example)
		want []string
	}{
		"nothing since":        {func(*example) {}, []string{"“run x” failed on 2 of 2 machines"}},
		"a retry on one":       {func(e *example) { e.job("run x", "a", ledger.Succeeded, hour, minute) }, []string{"“run x” failed on b"}},
		"a retry on both":      {func(e *example) { e.group("run x", "all", hour, minute, both, nil) }, nil},
		"a retry that runs":    {func(e *example) { e.job("run x", "a", ledger.Running, hour, 0) }, []string{"“run x” failed on 2 of 2 machines"}},
		"a cancelled retry":    {func(e *example) { e.job("run x", "a", ledger.Cancelled, hour, 0) }, []string{"“run x” failed on 2 of 2 machines"}},
		"another job succeeds": {func(e *example) { e.job("run y", "a", ledger.Succeeded, hour, 0) }, []string{"“run x” failed on 2 of 2 machines"}},
		"a refused retry":      {func(e *example) { e.job("run x", "a", ledger.Refused, hour, 0) }, []string{"“run x” was refused on a", "“run x” failed on b"}},
		"a day":                {func(e *example) { e.Now = now.Add(day) }, nil},
		"a machine left out": {func(e *example) {
			e.group("run x", "all", hour, minute, both, nil)
			e.Groups[1].State = ledger.Failed
		}, []string{"“run x” did not reach every machine"}},
		"another's group": {func(e *example) { e.Groups = nil }, []string{"“run x” failed on 2 machines"}},
	} {
		t.Run(name, func(t *testing.T) {
			e := newExample("laptop")
			e.add("a")
			e.add("b")
			e.group("run x", "all", 5*hour, minute, both, map[string]ledger.State{"a": ledger.Failed, "b": ledger.Failed})
			test.then(e)
			testkit.DeepEqual(t, messages(e.build()), test.want)
		})
	}
}

func TestAMachinesState(t *testing.T) {
	service := func(change func(*descriptors.Service)) func(*example, *Member) {
		return func(_ *example, m *Member) { change(&m.serve("web").Services[0]) }
	}
	for name, test := range map[string]struct {
		change    func(e *example, m *Member)
		state     State
		attention []string
	}{
		"one run missed":  {func(_ *example, m *Member) { m.LastCycle = before(24 * minute) }, OK, nil},
		"two runs missed": {func(_ *example, m *Member) { m.LastCycle = before(27 * minute) }, Overdue, []string{"nas is overdue for a cycle"}},
		"no timer":        {func(_ *example, m *Member) { m.LastCycle, m.Descriptor.CycleSeconds = before(9*day), 0 }, Quiet, nil},
		"never seen":      {func(_ *example, m *Member) { m.LastCycle = nil }, Quiet, nil},
		"a clock ahead":   {func(_ *example, m *Member) { m.LastCycle = before(-day) }, OK, nil},
		"busy for others": {func(_ *example, m *Member) { m.Busy = true }, Busy, nil},
		"we have slept":   {func(e *example, _ *Member) { e.Now, e.TimerStopped = now.Add(day), true }, OK, []string{"This machine is overdue for a cycle"}},
		"stopped":         {service(func(s *descriptors.Service) { s.State = descriptors.ServiceStopped }), OK, nil},
		"degraded":        {service(func(s *descriptors.Service) { s.State = descriptors.ServiceDegraded }), Failing, []string{"web is degraded on nas"}},
		"unhealthy":       {service(func(s *descriptors.Service) { s.Health = descriptors.Unhealthy }), Failing, []string{"web is unhealthy on nas"}},
		"an alert":        {service(func(s *descriptors.Service) { s.Alert = true }), Failing, []string{"web is alerting on nas"}},
		"a problem":       {service(func(s *descriptors.Service) { s.Problem = "old secrets" }), OK, []string{"web has a problem on nas"}},
		"a failed fetch":  {func(_ *example, m *Member) { m.serve().FetchError = "no route" }, OK, []string{"Deploying is held up on nas"}},
	} {
		t.Run(name, func(t *testing.T) {
			e := newExample("laptop")
			test.change(e, e.add("nas"))
			o := e.build()
			testkit.Equal(t, o.Machines[1].State, test.state)
			testkit.DeepEqual(t, messages(o), test.attention)
		})
	}
}

func TestOnlyGroupsUnderWayAreListed(t *testing.T) {
	groups := studio().build().Groups
	testkit.Equal(t, len(groups), 1)
	testkit.Equal(t, groups[0].Progress()+", "+groups[0].Remainder(), "2 of 4 done, 1 running, 1 waiting (1 asleep)")
}

func TestNoListIsNull(t *testing.T) {
	e := newExample("laptop")
	e.add("nas")
	document, err := json.Marshal(e.build())
	testkit.Must(t, err)
	if strings.Contains(string(document), "null") {
		t.Error(string(document))
	}
}

func TestBadTextIsCleanedMaskedAndCut(t *testing.T) {
	o := hostile().build()
	document, err := json.Marshal(o)
	testkit.Must(t, err)
	var page strings.Builder
	testkit.Must(t, o.WritePage(&page))
	for what, text := range map[string]string{"document": string(document), "page": page.String()} {
		for _, bad := range []string{password[:8], `\u001b`, `\u0000`, `\r`, "<img", strings.Repeat("W", maxText), "rm -r"} {
			if strings.Contains(text, bad) {
				t.Errorf("the %s has %.20q", what, bad)
			}
		}
		if !strings.Contains(text, "[masked]") || !utf8.ValidString(text) || plaintext.Block(text) != text {
			t.Errorf("the %s has no mask, or has a control character", what)
		}
	}
}

func TestWhatABuildPrintedIsLeftOut(t *testing.T) {
	e := newExample("laptop")
	e.job("deploy", "laptop", ledger.Failed, hour, minute).Error = fault.New(fault.Failed, "the build failed. %s\nprivate", descriptors.Printed)
	o := e.build()
	testkit.Equal(t, o.Attention[0].Detail, "the build failed.")
	testkit.Equal(t, o.Timeline[0].Detail, "the build failed.")
}

func TestRowsFoldTheHealthyFirst(t *testing.T) {
	lines := func(o Overview, limit int) (all []string) {
		for _, row := range o.Rows(limit) {
			all = append(all, strings.TrimSpace(fmt.Sprintf("%s %s %v %s %s", row.Name, row.State, row.Tags, row.Version, row.Services)))
		}
		return all
	}
	o := estate().build()
	testkit.Equal(t, len(o.Rows(0)), 1000)
	testkit.Equal(t, len(o.Rows(1000)), 1000)
	testkit.DeepEqual(t, lines(o, 1), []string{
		"ops failing [admin] v1.4.0",
		"web-097 +10 failing [web] mixed shop down, api, shop",
		"kiosk-121 +22 overdue [kiosk] mixed",
		"ci-151 +49 busy [ci] mixed",
		"ci-001 +914 ok [] mixed api, shop",
	})
	if rows := lines(o, 50); len(rows) > 50 || !slices.Contains(rows, "web-194 failing [web us] v1.4.0 shop down, api") {
		t.Errorf("with room for each failing machine, got %q", rows)
	}
	for limit := 5; limit < 60; limit++ {
		if rows := o.Rows(limit); len(rows) > limit {
			t.Errorf("%d rows for a limit of %d", len(rows), limit)
		}
	}
}

func TestTheChartAndTheListAreBounded(t *testing.T) {
	e := estate()
	for i := range 3000 {
		e.job(fmt.Sprint("run task-", i%40), e.Others[i%999].Name, ledger.Succeeded, time.Duration(i)*minute, minute)
	}
	e.job("run old", "ops", ledger.Succeeded, 8*day, minute)
	e.job("run long", "ops", ledger.Running, 8*day, 0)
	p := page{Overview: e.build(), zone: time.UTC}
	testkit.Equal(t, p.Timeline[len(p.Timeline)-1].Title, "run long")
	testkit.Equal(t, slices.ContainsFunc(p.Timeline, func(e Event) bool { return e.Title == "run old" }), false)

	week := p.Charts()[2]
	testkit.Equal(t, len(week.Lanes), maxLanes)
	testkit.Equal(t, strings.HasSuffix(week.Lanes[maxLanes-1], " others"), true)
	testkit.Equal(t, len(week.Marks) < maxLanes*columns, true)
	list := p.List()
	testkit.Equal(t, len(list.Entries), maxEntries)
	testkit.Equal(t, list.Omitted > 0, true)
}

func TestTicksFollowTheLocalClock(t *testing.T) {
	zone := time.FixedZone("IST", 5*3600+1800)
	var labels []string
	for _, tick := range (chart{span: day, now: now}).ticks(4*hour, zone) {
		labels = append(labels, tick.Label)
	}
	testkit.DeepEqual(t, labels, []string{"00:00", "04:00", "08:00", "12:00", "16:00"})
}
