package benchmarks_test

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"
)

// BenchmarkSealing compares sealed mail with SEAL=off over S3, and counts what a transfer repeats after it was killed.
func BenchmarkSealing(b *testing.B) {
	program := build(b, "fleet")
	b.Run("quiet", func(b *testing.B) { compareQuietCycles(b, program) })
	for _, delay := range []time.Duration{0, far} {
		b.Run(fmt.Sprintf("letters+%dms", delay.Milliseconds()), func(b *testing.B) { compareLetters(b, program, link{"s3", delay}) })
	}
	b.Run("attachment", func(b *testing.B) { compareAttachments(b, program) })
	b.Run("resume", func(b *testing.B) { killAndResume(b, program) })
}

func compareQuietCycles(b *testing.B, program string) {
	among := func(name string, c *crowd) *subject {
		c.growTo(10)
		forget := c.settle()
		return &subject{name: name, machine: c.laptop, server: link{"s3", 0}.serve(b, c.dir), forget: forget}
	}
	sealed, off := among("sealed", newCrowd(b, program)), among("SEAL=off", newPlainCrowd(b, program))
	takeTurns(b, sealed, off)
	report(b, median(sealed.times).Seconds()/median(off.times).Seconds(), "times")
	report(b, float64(sealed.requests), "requests")
	if sealed.requests != off.requests {
		b.Errorf("a quiet cycle makes %d requests, and %d with SEAL=off", sealed.requests, off.requests)
	}
}

func compareLetters(b *testing.B, program string, l link) {
	const letters = 1000
	compare(b, program, 1.3, maxMiB, func(c *crowd) trip {
		c.queue(letters)
		s := l.serve(b, c.dir)
		syscall.Sync()
		flush := s.sync(b, c.desktop)
		receive := s.sync(b, c.laptop)
		c.wantVerified(letters)
		return trip{up: []run{flush}, down: []run{receive}}
	})
}

func compareAttachments(b *testing.B, program string) {
	v := newVideo(b)
	compare(b, program, 1.2, maxTransferMiB, func(c *crowd) trip {
		t := c.transfer(c.serveS3(), v)
		return trip{up: []run{t.send}, down: []run{t.sync, t.save}}
	})
}

// trip is the commands of a sender, and then those of its recipient.
type trip struct{ up, down []run }

func (t trip) both() []run { return slices.Concat(t.up, t.down) }

// compare makes the same trip sealed and with SEAL=off, each time in a new fleet. The two take turns at going first.
func compare(b *testing.B, program string, maxTimes, maxPeakMiB float64, travel func(*crowd) trip) {
	const rounds = 3
	var sealed, off []trip
	for turn := range 2 * rounds {
		if round := turn / 2; (round+turn)%2 == 0 {
			sealed = append(sealed, travel(newCrowd(b, program)))
		} else {
			off = append(off, travel(newPlainCrowd(b, program)))
		}
	}
	times := func(name string, runs func(trip) []run) float64 {
		ours, theirs := summarise(sealed, runs), summarise(off, runs)
		b.Logf("%-5s sealed: %s. SEAL=off: %s.", name, ours, theirs)
		return ours.took.Seconds() / theirs.took.Seconds()
	}
	report(b, times("up", func(t trip) []run { return t.up }), "up-times")
	report(b, times("down", func(t trip) []run { return t.down }), "down-times")
	target(b, times("both", trip.both), maxTimes, "times")
	target(b, summarise(sealed, trip.both).peakMiB, maxPeakMiB, "peak-MiB")
}

// summary has the median times of several trips, and the highest peak of any process in them.
type summary struct {
	took, processor time.Duration
	peakMiB         float64
}

func summarise(trips []trip, runs func(trip) []run) (s summary) {
	took, processor := make([]time.Duration, len(trips)), make([]time.Duration, len(trips))
	for i, t := range trips {
		for _, r := range runs(t) {
			took[i] += r.took
			processor[i] += r.UserTime() + r.SystemTime()
			s.peakMiB = max(s.peakMiB, r.peakMiB())
		}
	}
	s.took, s.processor = median(took), median(processor)
	return s
}

func (s summary) String() string {
	return fmt.Sprintf("%.2f s, %.2f on the processor, %.0f MiB", s.took.Seconds(), s.processor.Seconds(), s.peakMiB)
}
