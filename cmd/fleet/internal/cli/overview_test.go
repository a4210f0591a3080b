package cli

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/plaintext"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

// troubledFleet has more of everything than fits a screen.
func troubledFleet() fleet.Overview {
	o := fleet.Overview{Machine: "web-0000"}
	states := []fleet.MachineState{fleet.MachineOK, fleet.MachineFailing, fleet.MachineOverdue, fleet.MachineBusy, fleet.MachineQuiet}
	for i := range 1000 {
		o.Machines = append(o.Machines, fleet.OverviewMachine{
			Machine: fmt.Sprintf("web-%04d", i), State: states[i%5], Tags: []string{"web", fmt.Sprint("rack-", i%7)}, LastCycle: new(time.Now()), Version: "v1.4.0",
		})
	}
	for i := range 30 {
		id := fmt.Sprintf("%016x", i)
		o.Attention = append(o.Attention, fleet.OverviewItem{
			Level: fleet.LevelError, Message: "“run 試験\x1b[2J” failed", Detail: strings.Repeat("the disk is full\r\n", 20), Command: "fleet job " + id,
		})
		o.Groups = append(o.Groups, fleet.OverviewGroup{ID: id, Topic: "run \u202etest", To: "tag:web", Counts: map[fleet.JobState]int{fleet.JobSucceeded: 17, fleet.JobPending: 3}})
	}
	return o
}

func TestTheOverviewStaysOnOneScreen(t *testing.T) {
	o := troubledFleet()
	for _, size := range [][2]int{{80, 24}, {40, 16}, {132, 50}, {300, 200}} {
		t.Setenv("COLUMNS", strconv.Itoa(size[0]))
		t.Setenv("LINES", strconv.Itoa(size[1]))
		shown := printed(t, screen{terminal: true}, func(s screen) { printOverview(s, o, false) })
		if lines := strings.Count(shown, "\n"); lines >= size[1] || plaintext.Block(shown) != shown {
			t.Errorf("%v: %d lines, or a control character:\n%s", size, lines, shown)
		}
		for line := range strings.Lines(shown) {
			if widthOf(line) > size[0] {
				t.Errorf("%v: too wide: %s", size, line)
			}
		}
		for _, want := range []string{"30 things need attention", "1,000 machines", " +", "\n0000000000000000 ", "Add --all"} {
			if !strings.Contains(shown, want) {
				t.Errorf("%v: no %q in\n%s", size, want, shown)
			}
		}
		testkit.Equal(t, strings.Contains(shown, "  fleet job 0000000000000000\n"), size[0] >= 80)
	}
}

func TestAPipeAndAllGetEveryRowOfTheOverview(t *testing.T) {
	t.Setenv("COLUMNS", "80")
	t.Setenv("LINES", "24")
	for _, terminal := range []bool{false, true} {
		shown := printed(t, screen{terminal: terminal}, func(s screen) { printOverview(s, troubledFleet(), terminal) })
		testkit.Equal(t, strings.Count(shown, "\nweb-"), 1000)
		testkit.Equal(t, strings.Count(shown, "fleet job "), 30)
		testkit.Equal(t, strings.Count(shown, "17 of 20 done, 3 waiting"), 30)
		testkit.Equal(t, strings.Contains(shown, ellipsis), terminal)
		testkit.Equal(t, strings.Contains(shown, "--all"), false)
	}
}

// haltedFleet has a rollout that has halted at the first machine of its second wave.
func haltedFleet(machines, waves int) fleet.Overview {
	const id = "3f2a91c07be45d18"
	g := fleet.OverviewGroup{ID: id, Topic: "deploy e3b7a90c51f4", Waves: waves, HaltedIn: 2}
	o := fleet.Overview{Machine: "laptop", Machines: []fleet.OverviewMachine{{Machine: "laptop", State: fleet.MachineOK}}}
	var switched []string
	for i := range machines {
		place := fleet.OverviewPlace{Machine: fmt.Sprintf("web-%03d", i), Wave: 1 + i*waves/machines, State: "halted"}
		if place.Wave == 1 {
			place.State, switched = "proven", append(switched, place.Machine)
		} else if i == len(switched) {
			place.State = "rolled-back"
		}
		g.Places, o.Machines = append(g.Places, place), append(o.Machines, fleet.OverviewMachine{Machine: place.Machine, State: fleet.MachineOK})
	}
	o.Groups = []fleet.OverviewGroup{g}
	o.Attention = []fleet.OverviewItem{{
		Kind: fleet.ItemRollout, Level: fleet.LevelError, Message: "It has halted", Detail: "web: it exited\x1b[2J", Command: "fleet job " + id,
		Undo: "fleet rollback --ref " + strings.Repeat("7f02", 10) + " --to " + strings.Join(switched, ","),
	}}
	return o
}

func TestAHaltAndItsWavesInAPipe(t *testing.T) {
	o := haltedFleet(4, 2)
	long := strings.Repeat("long ", 30) + "warning"
	o.Attention = append(o.Attention, fleet.OverviewItem{Level: fleet.LevelWarning, Message: long, Command: "fleet status"})
	o.Attention[0].Detail = "web: it exited"
	shown := printed(t, screen{}, func(s screen) { printOverview(s, o, false) })
	for _, want := range []string{
		"\nx  It has halted  fleet job 3f2a91c07be45d18\n   web: it exited\n   To take it back: " + o.Attention[0].Undo + "\n!  " + long + "  fleet status\n",
		`
Rollout 3f2a91c07be45d18: 2 of 4 proven, halted in wave 2 of 2 (deploy e3b7a90c51f4)
WAVE  STATE          WAITS FOR  MACHINES
1     2 proven       -          web-000, web-001
2     1 rolled-back  -          web-002
2     1 halted       -          web-003
`,
	} {
		if !strings.Contains(shown, want) {
			t.Errorf("no %q in\n%s", want, shown)
		}
	}
}

func TestARolloutStaysOnOneScreen(t *testing.T) {
	t.Setenv("COLUMNS", "80")
	t.Setenv("LINES", "24")
	for _, test := range []struct {
		machines, waves int
		want            []string
	}{
		{4, 2, []string{"--to web-000,web-001\n", "web: it exited", "1 rolled-back"}},
		{1000, 5, []string{"--all shows the command", "200 proven", "web-200\n", "and 196 more"}},
		{1000, 100, []string{"\n2-100 ", "989 halted", "each wave"}},
	} {
		o := haltedFleet(test.machines, test.waves)
		shown := printed(t, screen{terminal: true}, func(s screen) { printOverview(s, o, false) })
		height := 0
		for line := range strings.Lines(shown) {
			height += 1 + (widthOf(line)-1)/80
		}
		if height >= 24 || plaintext.Block(shown) != shown {
			t.Errorf("%d lines, or a control character:\n%s", height, shown)
		}
		for _, want := range test.want {
			if !strings.Contains(shown, want) {
				t.Errorf("no %q in\n%s", want, shown)
			}
		}
		all := printed(t, screen{terminal: true}, func(s screen) { printOverview(s, o, true) })
		testkit.Equal(t, strings.Count(all, "  web-"), test.machines)
		testkit.Equal(t, strings.Contains(all, o.Attention[0].Undo+"\n"), true)
	}
}
