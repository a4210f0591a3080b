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
