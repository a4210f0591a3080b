package benchmarks_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
)

// BenchmarkBulk flushes a full outbox and then receives it, each against `rclone copy` of the same files.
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
		race("flush", c.desktop, c.desktop.local("outbox"), s.remote+"plain")
		race("receive", c.laptop, s.remote+"plain", b.TempDir())
		c.wantVerified(letters)
	})
}

// queue fills the desktop's outbox, as that many sends would while the remote is out of reach.
func (c *crowd) queue(letters int) {
	testkit.Must(c.b, statefile.Format[any](1).Save(c.desktop.local("state/mail.json"), struct {
		Machine string         `json:"machine"`
		Sent    []mailbox.Sent `json:"sent"`
	}{"desktop", c.seal(c.desktop.local("outbox"), letters, request)}))
}

func (c *crowd) wantVerified(letters int) {
	status := decode[fleet.Status](c.b, c.laptop.fleet("status", "--json", "--limit", fmt.Sprint(letters)))
	verified := 0
	for _, r := range status.PendingRequests {
		if info, err := os.Stat(c.laptop.local("inbox/" + r.Name)); r.Verified && err == nil && info.Size() == r.Bytes {
			verified++
		}
	}
	if verified != letters {
		c.b.Fatalf("%d of %d letters are verified and on disk", verified, letters)
	}
}
