package benchmarks_test

import (
	"bufio"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

// BenchmarkWatch times a letter from the start of `fleet send` until the recipient's
// `fleet watch` reports it, which is after the cycle that put it in the inbox has ended.
func BenchmarkWatch(b *testing.B) {
	const letters = 50
	laptop, desktop := pair(b, b.TempDir())
	watch := desktop.command("watch", "--every", "1h")
	stderr, err := watch.StderrPipe()
	testkit.Must(b, err)
	testkit.Must(b, watch.Start())
	b.Cleanup(func() { _ = watch.Wait() }) // The benchmark's context has killed it.
	reported := make(chan time.Time, 1)
	go func() {
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			if strings.Contains(lines.Text(), "new: ") {
				reported <- time.Now()
			}
		}
	}()
	deliver := func() time.Duration {
		began := time.Now()
		laptop.send("desktop")
		select {
		case at := <-reported:
			return at.Sub(began)
		case <-time.After(time.Minute):
			b.Fatal("the letter did not arrive")
			return 0
		}
	}
	deliver() // The first also waits for the watch to start.

	var times []time.Duration
	for b.Loop() {
		for range letters {
			times = append(times, deliver())
		}
	}
	b.Logf("%d letters: median %s, slowest %s", len(times), median(times), slices.Max(times))
	report(b, milliseconds(median(times)), "median-ms")
	target(b, milliseconds(slices.Max(times)), 300, "slowest-ms")
}
