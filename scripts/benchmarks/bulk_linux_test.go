package benchmarks_test

import (
	"os"
	"testing"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

// BenchmarkBulk flushes a full outbox and then receives it, each against `rclone copy` of the same sealed files.
func BenchmarkBulk(b *testing.B) {
	program := build(b, "fleet")
	eachLink(b, func(b *testing.B, l link) {
		letters, speedUp := 1000, 3.0
		if l.protocol == "webdav" {
			letters, speedUp = 100, 0 // rclone paces it to 100 requests a second, for both sides alike.
		}
		c := newCrowd(b, program)
		c.queue(letters)
		s := l.serve(b, c.dir)
		race := func(name string, m machine, from, to string) {
			b.Logf("To %s %d letters:", name, letters)
			cycle := s.sync(b, m)
			s.describe(b, cycle)
			target(b, cycle.peakMiB(), maxMiB, name+"-MiB")
			s.requests.Store(0)
			s.speedUp(b, cycle.took, finish(b, rclone(b, "copy", from, to)).took, speedUp, name+"-times-faster")
		}
		copies := b.TempDir()
		race("flush", c.desktop, c.desktop.local("outbox/sealed"), s.remote+"copies")
		race("receive", c.laptop, s.remote+"copies", copies)
		copied, err := os.ReadDir(copies)
		testkit.Must(b, err)
		testkit.Equal(b, len(copied), letters)
		c.wantVerified(letters)
	})
}
