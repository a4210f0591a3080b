package benchmarks_test

import (
	"crypto/sha256"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

const videoSize, maxTransferMiB = 1 << 30, 200

// BenchmarkAttachment sends and saves 1 GiB over S3, in turns with rclone's own copy of the same file.
func BenchmarkAttachment(b *testing.B) {
	const rounds = 3
	c, v := newCrowd(b, build(b, "fleet")), newVideo(b)
	s := c.serveS3()
	var ours, theirs []time.Duration
	var peak float64
	for b.Loop() {
		for range rounds {
			began := time.Now()
			hashOf(b, v.source)
			hashing := time.Since(began)
			up, down := finish(b, rclone(b, "copy", v.source, s.remote+"plain")), finish(b, rclone(b, "copy", s.remote+"plain/video", v.saved))
			theirs = append(theirs, hashing+up.took+down.took)
			finish(b, rclone(b, "delete", s.remote+"plain"))
			v.checkAndClear(b)

			t := c.transfer(s, v)
			ours, peak = append(ours, t.send.took+t.sync.took+t.save.took), max(peak, t.peakMiB())
			b.Logf("rclone: up %.1f s, down %.1f s, SHA-256 %.1f s. fleet: send %.1f s, sync %.1f s, save %.1f s. Peak so far: %.0f MiB.",
				up.took.Seconds(), down.took.Seconds(), hashing.Seconds(), t.send.took.Seconds(), t.sync.took.Seconds(), t.save.took.Seconds(), peak)
			b.Logf("Processor time, without the server's: rclone %.1f s, fleet %.1f s.", processorTime(up, down), processorTime(t.send, t.sync, t.save))
		}
	}
	report(b, median(ours).Seconds(), "fleet-s")
	report(b, median(theirs).Seconds(), "rclone-s")
	target(b, median(ours).Seconds()/median(theirs).Seconds(), 1.5, "ratio")
	target(b, peak, maxTransferMiB, "peak-MiB")
}

// video is a large file of random bytes, and the folder in which its copies are saved.
type video struct{ source, hash, saved string }

func newVideo(b *testing.B) video {
	dir := b.TempDir()
	file, err := os.Create(filepath.Join(dir, "video"))
	testkit.Must(b, err)
	_, err = io.CopyN(file, rand.NewChaCha8([32]byte{}), videoSize)
	testkit.Must(b, err)
	testkit.Must(b, file.Close())
	syscall.Sync()
	return video{file.Name(), hashOf(b, file.Name()), filepath.Join(dir, "saved")}
}

// checkAndClear leaves nothing for the next round to flush.
func (v video) checkAndClear(b *testing.B) {
	if hashOf(b, filepath.Join(v.saved, "video")) != v.hash {
		b.Fatal("the file changed on its way")
	}
	testkit.Must(b, os.RemoveAll(v.saved))
	syscall.Sync()
}

// transfer is the commands that take a file from one machine to another.
type transfer struct{ send, sync, save run }

func (t transfer) peakMiB() float64 { return max(t.send.peakMiB(), t.sync.peakMiB(), t.save.peakMiB()) }

// transfer takes the video from the desktop to the laptop, checks it, and deletes every copy.
func (c *crowd) transfer(s *server, v video) (t transfer) {
	t.send = s.fleet(c.b, c.desktop, sendArgs("laptop", "--attach", v.source)...)
	sent := decode[fleet.Receipt](c.b, t.send)
	if sent.Sealed != c.sealed {
		c.b.Fatalf("it went with sealed=%t", sent.Sealed)
	}
	t.sync = s.sync(c.b, c.laptop)
	t.save = s.fleet(c.b, c.laptop, "read", sent.ID, "--save", v.saved)

	s.fleet(c.b, c.laptop, "handle", sent.ID)
	s.sync(c.b, c.desktop)
	finish(c.b, rclone(c.b, "delete", s.remote+sharedFolder+"/desktop/parcels"))
	v.checkAndClear(c.b)
	return t
}

func hashOf(b *testing.B, path string) string {
	file, err := os.Open(path)
	testkit.Must(b, err)
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	testkit.Must(b, err)
	return string(hash.Sum(nil))
}
