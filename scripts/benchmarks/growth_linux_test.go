package benchmarks_test

import (
	"bufio"
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// maxGrowth allows for noise over the 10 of work that grows in step. Quadratic work tends to 100.
const maxGrowth = 15

// step is one command of a scenario.
type step struct {
	name string
	run
}

// BenchmarkGrowth times a queue of jobs and a send beside a backlog, and then runs each
// scenario at a size and at ten times that size, all on a local folder.
// It compares processor time, since waiting for the disk would hide work that grows too fast.
func BenchmarkGrowth(b *testing.B) {
	program := build(b, "fleet")
	b.Run("start-up", func(b *testing.B) { startUp(b, program) })
	b.Run("queued-jobs", func(b *testing.B) { queuedJobs(b, program) })
	b.Run("send", func(b *testing.B) { sendWithBacklog(b, program) })
	for _, scenario := range []struct {
		name  string
		size  int
		steps func(c *crowd, size int) []step
	}{
		{"letters", 1000, withLetters},
		{"history", pastLetters / 10, withHistory},
		{"machines", 200, withMachines},
		{"jobs", 1000, withJobs},
	} {
		b.Run(scenario.name, func(b *testing.B) {
			small, large := scenario.steps(newCrowd(b, program), scenario.size), scenario.steps(newCrowd(b, program), 10*scenario.size)
			var maxProcessor, maxMemory float64
			for i := range small {
				processor, memory := processorTime(large[i].run)/processorTime(small[i].run), large[i].peakMiB()/small[i].peakMiB()
				b.Logf("%-18s %4.1f times the processor time, %.1f times the memory. %d: %s. %d: %s.",
					small[i].name, processor, memory, scenario.size, small[i].cost(), 10*scenario.size, large[i].cost())
				maxProcessor, maxMemory = max(maxProcessor, processor), max(maxMemory, memory)
			}
			target(b, maxProcessor, maxGrowth, "times-processor")
			target(b, maxMemory, 10, "times-memory")
		})
	}
}

// step runs a command on the laptop, and checks that a count in its result is as expected.
func (c *crowd) step(name string, count func(run) int, want int, args ...string) step {
	r := c.laptop.fleet(append(args, "--json")...)
	if got := count(r); got != want {
		c.b.Fatalf("%s counted %d, want %d", name, got, want)
	}
	return step{name, r}
}

func withLetters(c *crowd, size int) []step {
	waiting := func(r run) int { return decode[fleet.SyncResult](c.b, r).Status.PendingCount }
	names := c.deliver(size, shortBody, request)
	steps := []step{
		c.step("receive", waiting, size, "sync"),
		c.step("quiet", waiting, size, "sync"),
		c.step("status", func(r run) int { return decode[fleet.Status](c.b, r).PendingCount }, size, "status"),
	}
	c.wantVerified(size)
	steps = append(steps, step{"handle-one", c.laptop.fleet("handle", names[0])})
	for _, name := range names[1:] {
		testkit.Must(c.b, os.Rename(c.shared("laptop/inbox/"+name), c.shared("laptop/inbox/handled/"+name)))
	}
	return append(steps, c.step("all-moved-by-hand", waiting, 0, "sync"))
}

func withHistory(c *crowd, size int) []step {
	inventHistory(c.laptop, c.desktop)
	log, err := os.Open(c.laptop.local("state/history.v1.log"))
	testkit.Must(c.b, err)
	defer log.Close()
	var kept int64
	for lines, n := bufio.NewScanner(log), 0; n < 2*size && lines.Scan(); n++ { // Every other line is blank.
		kept += int64(len(lines.Bytes())) + 1
	}
	testkit.Must(c.b, os.Truncate(log.Name(), kept))

	found := func(r run) int { return decode[fleet.History](c.b, r).TotalLetters }
	return []step{
		c.step("search-rare", found, size/1000, "history", "zeppelin"),
		c.step("search-all", found, size, "history", "build"),
		{"quiet", c.laptop.fleet("sync")},
	}
}

func withMachines(c *crowd, size int) []step {
	known := func(r run) int { return decode[fleet.SyncResult](c.b, r).Status.FleetCount }
	c.growTo(size)
	return []step{
		c.step("discover", known, size, "sync"),
		c.step("quiet", known, size, "sync"),
		{"capabilities", c.laptop.fleet("capabilities", "--find", "build")},
	}
}

// withJobs fills the ledger with finished jobs, and the inbox with as many that have no grant.
func withJobs(c *crowd, size int) []step {
	job := c.buildJob()
	type entry struct {
		Key      string         `json:"key"`
		Side     string         `json:"side"`
		Letter   letter.Header  `json:"letter"`
		State    fleet.JobState `json:"state"`
		Recorded time.Time      `json:"recorded"`
		Answered bool           `json:"answered"`
	}
	var done []entry
	for n := range size {
		done = append(done, entry{letter.NewID() + letter.NewID(), "received", job(n), fleet.JobSucceeded, time.Now(), true})
	}
	testkit.Must(c.b, statefile.Format[any](1).Save(c.laptop.local("state/ledger.json"), map[string][]entry{"jobs": done}))

	listed := func(r run) int { return decode[fleet.JobList](c.b, r).Total }
	steps := []step{c.step("list", listed, size, "jobs"), {"quiet", c.laptop.fleet("sync")}}
	c.deliver(size, shortBody, job)
	return append(steps, step{"as-many-ungranted", c.laptop.fleet("sync")}, c.step("list-with-those", listed, 2*size, "jobs"))
}

func decode[T any](b *testing.B, r run) (document T) {
	testkit.Must(b, json.Unmarshal(r.stdout, &document))
	return document
}
