package jobs

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/fleetpost/fleetpost/fleet/internal/jobs/ledger"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

func TestWindowsShowEachByteOnceOrCountIt(t *testing.T) {
	var p progress
	for _, step := range []struct {
		window window
		want   string
	}{
		{window{}, ""},
		{window{Text: "one\n"}, "one\n"},
		{window{Text: "one\ntwo\n"}, "two\n"},
		{window{Text: "one\n"}, ""},
		{window{Offset: 4, Text: "two\nthree\n"}, "three\n"},
		{window{Offset: 20, Text: "ve\nsix\n"}, "[… 9 bytes left out …]\nsix\n"},
		{window{Offset: 30, Text: "a long line\n"}, "[… 3 bytes left out …]\na long line\n"},
		{window{Offset: -5, Text: "before the start"}, ""},
		{window{Offset: math.MaxInt64, Text: "past the end"}, ""},
	} {
		testkit.Equal(t, p.advance(step.window), step.want)
	}
}

func TestTheRestComesOnlyFromAResultThatGoesOnFromWhatWasShown(t *testing.T) {
	for all, want := range map[string]string{"one\ntwo\n": "two\n", "one\n": "", "": "no", "other\ntwo\n": "no"} {
		var p progress
		p.advance(window{Text: "one\n"})
		got := p.conclude(all)
		if !p.whole {
			got += "no"
		}
		testkit.Equal(t, got, want)
		testkit.Equal(t, p.done, true)
	}
}

func TestAWindowIsBoundedAndStartsBetweenCharacters(t *testing.T) {
	var log outputLog
	line, total := strings.Repeat("€", 1000)+"\n", 0
	for range 200 {
		n, err := log.Write([]byte(line))
		testkit.Must(t, err)
		total += n
		if w := log.window(); len(w.Text) > maxWindow || !utf8.ValidString(w.Text) || w.end() != int64(total) || len(log.tail) > 2*maxWindow {
			t.Fatalf("after %d bytes, the window has %d from %d", total, len(w.Text), w.Offset)
		}
	}
}

func TestSleepingMachinesDoNotCrowdOutThoseThatRun(t *testing.T) {
	for _, c := range []struct{ running, asleep, wantRunning, wantAsleep int }{{3, 200, 3, 5}, {200, 200, 6, 2}, {200, 0, 8, 0}, {0, 200, 0, 8}} {
		f := follower{began: time.Now(), progress: make(map[string]*progress)}
		var jobs []*ledger.Entry
		for i, state := range slices.Concat(slices.Repeat([]ledger.State{ledger.Pending}, c.asleep), slices.Repeat([]ledger.State{ledger.Running}, c.running)) {
			jobs = append(jobs, &ledger.Entry{Key: fmt.Sprint(i), State: state})
			f.progress[fmt.Sprint(i)] = new(progress)
		}
		for round := range 100 {
			reads := make(map[ledger.State]int)
			for _, e := range f.inTurn(jobs) {
				reads[e.State]++
				f.progress[e.Key].read = time.Unix(int64(round), 0)
			}
			testkit.Equal(t, [2]int{reads[ledger.Running], reads[ledger.Pending]}, [2]int{c.wantRunning, c.wantAsleep})
		}
		testkit.Equal(t, slices.ContainsFunc(jobs, func(e *ledger.Entry) bool { return f.progress[e.Key].read.IsZero() }), false)

		f.began = f.began.Add(-2 * followLease)
		testkit.Equal(t, len(f.inTurn(jobs)), min(c.running, readsAtOnce))
	}
}
