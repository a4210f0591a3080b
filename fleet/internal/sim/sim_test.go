//go:build unix

package sim

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/fleetpost/fleetpost/mailbox/remote"
)

var (
	firstSeed    = flag.Uint64("from", 0, "the first seed")
	seedCount    = flag.Uint64("seeds", 0, "how many seeds to run, in place of the quick set")
	everyRequest = flag.Bool("reads", false, "put reads that went well in the trace too")
)

func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "fleet-sim-")
	if err == nil {
		err = isolate(home)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(home) //nolint:errcheck // It is only a temporary folder.
	debug.SetGCPercent(800)
	runtime.GOMAXPROCS(1) // Letters that are sealed at once would share the seed's randomness in any order.
	m.Run()
}

// isolate leaves nothing of the developer's settings or desktop.
func isolate(home string) error {
	path, temp := os.Getenv("PATH"), os.TempDir()
	// On a disk, nearly all the time would go to flushing.
	if memory, err := os.Stat("/dev/shm"); err == nil && memory.IsDir() && os.Getenv("TMPDIR") == "" {
		temp = "/dev/shm"
	}
	os.Clearenv()
	err := errors.Join(os.Setenv("PATH", path), os.Setenv("TMPDIR", temp), os.Setenv("HOME", home), os.Setenv("RCLONE_CONFIG", os.DevNull))
	// This starts rclone's own goroutines, which must belong to no bubble.
	remote.New(home).Secrets()
	return err
}

// origin is a fleet that seeds start from, before and after it has founded its roster.
type origin struct{ withoutRoster, withRoster *world }

// foundOrigins gives a fleet in which every machine has a sealing key, and one in which the desktop never had one.
func foundOrigins(t *testing.T) (origins []origin) {
	for _, w := range []*world{found(t), found(t, desktop)} {
		origins = append(origins, origin{w, w.withRoster(t)})
	}
	return origins
}

// simulate runs one seed. Of three seeds, one has no roster, one founds it under the faults, and one starts with it.
func simulate(t *testing.T, origins []origin, seed uint64) *world {
	from := origins[seed%2]
	w := []*world{from.withoutRoster, from.withoutRoster, from.withRoster}[seed%3].copy(t, seed, traits{})
	w.usesRoster = seed%3 > 0
	w.drive.traits, w.weather = w.chooseTraits(), w.forecast()
	w.log("", "the drive is %+v", w.drive.traits)
	for _, m := range w.machines {
		m.skew = w.chooseSkew()
		w.log(m.name, "%s %s", clockSet, m.skew)
	}
	w.sealers.begin()
	w.talkers.active, w.dispatchers.forging = w.chance(0.5), w.chance(0.3)
	movingOver := 0
	if w.usesRoster && w.admins.founder == nil {
		movingOver = 8
	}
	if w.chance(0.4) {
		w.storm(pick(w, 8, 12, 24)+movingOver, w.act)
	} else {
		w.upheaval.begin()
		w.storm(pick(w, 16, 32)+movingOver, w.act)
	}
	w.calm()
	return w
}

// simulateJobs runs one seed with only jobs. One seed in four has a roster, and one in five a machine without a sealing key.
func simulateJobs(t *testing.T, origins []origin, seed uint64) *world {
	from := origins[seed%5/4]
	w := []*world{from.withoutRoster, from.withRoster}[seed%4/3].copy(t, seed, traits{})
	w.drive.traits, w.weather, w.onlyJobs = w.chooseTraits(), w.forecast(), true
	w.log("", "the drive is %+v", w.drive.traits)
	for _, m := range w.machines {
		m.skew = pick(w, 0, w.chooseSkew())
		w.log(m.name, "%s %s", clockSet, m.skew)
	}
	w.dispatchers.forging = w.chance(0.35)
	switch {
	case w.chance(0.45):
		w.upheaval.begin()
	case !w.usesRoster && w.chance(0.2):
		w.upheaval.kind = reinstalled
	}
	w.dispatchers.storm()
	w.calm()
	return w
}

// suite is a way to run a seed, and what its quick set of seeds must come to.
type suite struct {
	origins    func(*testing.T) []origin
	simulate   func(*testing.T, []origin, uint64) *world
	quickSeeds uint64
	milestones []milestone
	faults     []fault
}

func fullSuite() suite {
	return suite{foundOrigins, simulate, 70, milestones(), slices.Concat(requestFaults(), upheavals(), sealingFaults(), []fault{killedAtCommit, killedInJob, lost, restored, clockSet})}
}

func jobSuite() suite {
	return suite{foundOrigins, simulateJobs, 80, jobMilestones(), slices.Concat(requestFaults(), upheavals(), []fault{killedAtCommit, reinstalled, receiptReplayed, receiptForged})}
}

func rolloutSuite() suite {
	return suite{foundWatchers, simulateRollouts, 150, rolloutMilestones(), slices.Concat(requestFaults(), upheavals(), sealingFaults(), []fault{
		killedAtCommit, killedInJob, reinstalled, lost, clockSet, verdictReplayed, verdictForged, verdictAltered, receiptAsVerdict,
	})}
}

func (s suite) count() uint64 {
	switch {
	case *seedCount > 0:
		return *seedCount
	case testing.Short():
		return s.quickSeeds / 10
	}
	return s.quickSeeds
}

func TestSeeds(t *testing.T) { fullSuite().run(t) }

func TestOnlyJobs(t *testing.T) { jobSuite().run(t) }

func TestRollouts(t *testing.T) { rolloutSuite().run(t) }

func (s suite) run(t *testing.T) {
	origins, faults, reached, name := s.origins(t), make(map[fault]int), make(map[milestone]int), t.Name()
	var seeds uint64
	var commands, letters, jobs int
	for seed := *firstSeed; seed < *firstSeed+s.count(); seed++ {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			w := s.simulate(t, origins, seed)
			seeds, commands, letters, jobs = seeds+1, commands+w.started, letters+len(w.letters), jobs+len(w.jobs)
			for f, n := range w.faults {
				faults[f] += n
			}
			for what, n := range w.reached {
				reached[what] += n
			}
			if len(w.violations) > 0 {
				w.log("", "again: go test ./fleet/internal/sim -run %s -from %d -seeds 1", name, seed)
			}
			if w.report(); *seedCount == 1 {
				t.Log("\n" + strings.Join(w.trace, "\n"))
			}
		})
	}
	t.Logf("%d seeds: %d commands, %d letters, %d jobs; faults: %v; reached: %v", seeds, commands, letters, jobs, faults, reached)
	if reached[rolloutSent] > 0 {
		injected := 0
		for _, n := range faults {
			injected += n
		}
		t.Logf("%d rollouts, %d deploys, %d halts, %d faults injected", reached[rolloutSent], reached[deployStarted], reached[haltSignalled], injected)
	}
	for _, what := range s.milestones {
		if seeds >= s.quickSeeds && reached[what] == 0 {
			t.Errorf("no seed came to this: %s", what)
		}
	}
	for _, f := range s.faults {
		if seeds >= s.quickSeeds && faults[f] == 0 {
			t.Errorf("no seed had the fault %q", f)
		}
	}
}

func TestASeedRunsTheSameWayAgain(t *testing.T) {
	origins := foundOrigins(t)
	fullSuite().runTwice(t, origins)
	jobSuite().runTwice(t, origins)
	rolloutSuite().runTwice(t, foundWatchers(t))
}

func (s suite) runTwice(t *testing.T, origins []origin) {
	for seed := *firstSeed; seed < *firstSeed+max(s.count()/20, 1); seed++ {
		first, second := s.simulate(t, origins, seed).trace, s.simulate(t, origins, seed).trace
		if !slices.Equal(first, second) {
			at := 0
			for at < min(len(first), len(second))-1 && first[at] == second[at] {
				at++
			}
			t.Errorf("seed %d went two ways after:\n%s\n\n%s\n%s", seed, strings.Join(first[max(at-10, 0):at], "\n"), first[at], second[at])
		}
	}
}
