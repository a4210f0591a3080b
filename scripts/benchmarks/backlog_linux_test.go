package benchmarks_test

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox/letter"
)

// written gives the MiB that this process and its finished children have passed to write calls,
// and the MiB of disk pages that they have dirtied. The pages include folders and other metadata,
// so their count varies with the file system and with what else is writing to it.
func written(b *testing.B) (bytes, pages float64) {
	var other float64
	_, err := fmt.Sscanf(testkit.ReadFile(b, "/proc/self/io"), "rchar: %f\nwchar: %f\nsyscr: %f\nsyscw: %f\nread_bytes: %f\nwrite_bytes: %f",
		&other, &bytes, &other, &other, &other, &pages)
	testkit.Must(b, err)
	return bytes / (1 << 20), pages / (1 << 20)
}

// queuedJobs compares one `fleet sync --wait` that finds 300 jobs with the median of three that find 30.
func queuedJobs(b *testing.B, program string) {
	var few []run
	for range 3 {
		r, _ := runJobs(newCrowd(b, program), 30)
		few = append(few, r)
	}
	many, writtenMiB := runJobs(newCrowd(b, program), 300)
	slices.SortFunc(few, func(a, b run) int { return cmp.Compare(a.took, b.took) })
	target(b, many.took.Seconds()/few[1].took.Seconds(), 12, "times-time")
	target(b, processorTime(many)/processorTime(few[1]), 12, "times-processor")
	target(b, writtenMiB, 30, "MiB-written")
}

func runJobs(c *crowd, count int) (r run, writtenMiB float64) {
	actions := filepath.Join(c.laptop.home, "actions.yaml")
	write(c.b, actions, []byte("version: 1\nactions:\n  build: {description: Does nothing, command: [/bin/true]}\n"))
	c.laptop.configure("ACTIONS_FILE='" + actions + "'")
	c.laptop.fleet("sync")
	c.laptop.fleet("trust", "add", "desktop", "--fingerprint", c.desktop.key().Fingerprint(), "--allow", "action:build")
	c.deliver(count, shortBody, c.buildJob())

	bytesBefore, pagesBefore := written(c.b)
	r = c.laptop.fleet("sync", "--wait")
	bytes, pages := written(c.b)
	c.b.Logf("%d jobs: %s, %.1f MiB written, %.1f MiB of disk pages.", count, r.cost(), bytes-bytesBefore, pages-pagesBefore)
	jobs := decode[fleet.JobList](c.b, c.laptop.fleet("jobs", "--json", "--limit", fmt.Sprint(count))).Jobs
	statuses, _ := filepath.Glob(c.shared("desktop/inbox/*.md"))
	filed, _ := filepath.Glob(c.shared("laptop/inbox/handled/*.md"))
	succeeded := 0
	for _, job := range jobs {
		if job.State == fleet.JobSucceeded {
			succeeded++
		}
	}
	if succeeded != count || len(statuses) < count || len(filed) != count {
		c.b.Fatalf("of %d jobs, %d succeeded, %d were answered and %d were moved to handled/", count, succeeded, len(statuses), len(filed))
	}
	return r, bytes - bytesBefore
}

// buildJob makes the headers of jobs for the laptop's action "build".
func (c *crowd) buildJob() func(n int) letter.Header {
	key := c.laptop.key().Fingerprint()
	return func(n int) letter.Header {
		h := request(n)
		h.Kind, h.Job = letter.Job, &letter.Order{Kind: "action", ToKey: key, Args: letter.Arguments{RawMessage: []byte(`{"action":"build"}`)}}
		return h
	}
}

// sendWithBacklog compares one send from a machine with 10,000 letters in its inbox, and
// one with as many in its outbox, with a send from a machine that has none.
func sendWithBacklog(b *testing.B, program string) {
	const letters, rounds = 10_000, 15
	none, inbox, outbox := newCrowd(b, program), newCrowd(b, program), newCrowd(b, program)
	inbox.deliver(letters, shortBody, request)
	inbox.step("receive", func(r run) int { return decode[fleet.SyncResult](b, r).Status.PendingCount }, letters, "sync")
	inbox.wantVerified(letters)
	none.laptop.fleet("sync")
	outbox.queue(letters)
	outbox.desktop.send("laptop") // The first change converts the index that queue wrote.
	if open := len(decode[fleet.Status](b, outbox.desktop.fleet("status", "--json", "--limit", "20000")).OutstandingSends); open <= letters {
		b.Fatalf("the outbox has %d letters", open)
	}

	var times [3][]float64
	for range rounds {
		for i, r := range []run{none.laptop.send("desktop"), inbox.laptop.send("desktop"), outbox.desktop.send("laptop")} {
			times[i] = append(times[i], 1000*processorTime(r))
		}
	}
	middle := func(i int) float64 { return slices.Sorted(slices.Values(times[i]))[rounds/2] }
	b.Logf("Median processor time of a send: %.0f ms with no letters, %.0f ms with %d in the inbox, %.0f ms with as many in the outbox.",
		middle(0), middle(1), letters, middle(2))
	target(b, middle(1)/middle(0), 2, "times-with-inbox")
	target(b, middle(2)/middle(0), 2, "times-with-outbox")
}

// startUp gives the floor under every other figure: whole processes that have no mail to read.
func startUp(b *testing.B, program string) {
	idle := newCrowd(b, program).laptop
	for _, command := range []string{"--version", "hook", "status"} {
		var runs []run
		for range 21 {
			runs = append(runs, idle.fleet(command))
		}
		slices.SortFunc(runs, func(a, b run) int { return cmp.Compare(a.took, b.took) })
		middle := runs[len(runs)/2]
		b.Logf("fleet %s: %.0f ms, %.0f ms of processor time, %.0f MiB.", command, milliseconds(middle.took), 1000*processorTime(middle), middle.peakMiB())
		report(b, milliseconds(middle.took), "ms"+command)
	}
}
