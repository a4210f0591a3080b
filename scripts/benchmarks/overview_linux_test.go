package benchmarks_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

// BenchmarkOverview times `fleet overview` with 1,000 other machines and 5,000 jobs, of which half still wait in the inbox.
func BenchmarkOverview(b *testing.B) {
	c := newCrowd(b, build(b, "fleet"))
	c.growTo(1000)
	withJobs(c, 2500)
	if o := decode[fleet.Overview](b, c.laptop.fleet("overview", "--json")); len(o.Machines) != 1001 || len(o.Timeline) != 5000 {
		b.Fatalf("the overview has %d machines and %d jobs", len(o.Machines), len(o.Timeline))
	}
	page := filepath.Join(b.TempDir(), "fleet.html")
	for name, args := range map[string][]string{"text": {"overview"}, "page": {"overview", "--html", page}} {
		var times []time.Duration
		for range 7 {
			began := time.Now()
			c.laptop.fleet(args...)
			times = append(times, time.Since(began))
		}
		target(b, milliseconds(median(times)), 1000, name+"-ms")
	}
	written, err := os.Stat(page)
	testkit.Must(b, err)
	report(b, float64(written.Size())/(1<<20), "page-MiB")
}
