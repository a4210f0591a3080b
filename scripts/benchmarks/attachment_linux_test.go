package benchmarks_test

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

// BenchmarkAttachment sends and saves 1 GiB over S3, in turns with rclone's own copy of the same file.
func BenchmarkAttachment(b *testing.B) {
	const size, rounds = 1 << 30, 3
	served, work := b.TempDir(), b.TempDir()
	remote := serveS3(b, served)
	laptop, desktop := pair(b, remote)
	source, saved := filepath.Join(work, "video"), filepath.Join(work, "saved")
	file, err := os.Create(source)
	testkit.Must(b, err)
	_, err = io.CopyN(file, rand.NewChaCha8([32]byte{}), size)
	testkit.Must(b, err)
	testkit.Must(b, file.Close())
	// Each side starts with nothing of the other's left to flush.
	checkAndClear := func(want string) {
		if hashOf(b, filepath.Join(saved, "video")) != want {
			b.Fatal("the file changed on its way")
		}
		testkit.Must(b, os.RemoveAll(saved))
		syscall.Sync()
	}
	syscall.Sync()

	var ours, theirs []time.Duration
	var peakKiB int64
	for b.Loop() {
		for range rounds {
			began := time.Now()
			hash := hashOf(b, source)
			hashing := time.Since(began)
			up, down := finish(b, rclone(b, "copy", source, remote+"plain")), finish(b, rclone(b, "copy", remote+"plain/video", saved))
			theirs = append(theirs, hashing+up.took+down.took)
			finish(b, rclone(b, "delete", remote+"plain"))
			checkAndClear(hash)

			var sent fleet.Receipt
			send := laptop.send("desktop", "--attach", source)
			testkit.Must(b, json.Unmarshal(send.stdout, &sent))
			sync, save := desktop.fleet("sync"), desktop.fleet("read", sent.ID, "--save", saved)
			ours = append(ours, send.took+sync.took+save.took)
			for _, r := range []run{send, sync, save} {
				peakKiB = max(peakKiB, int64(r.SysUsage().(*syscall.Rusage).Maxrss)) //nolint:unconvert // It has 32 bits on some systems.
			}
			b.Logf("rclone: up %.1f s, down %.1f s, SHA-256 %.1f s. fleet: send %.1f s, sync %.1f s, save %.1f s. Peak so far: %d MiB.",
				up.took.Seconds(), down.took.Seconds(), hashing.Seconds(), send.took.Seconds(), sync.took.Seconds(), save.took.Seconds(), peakKiB>>10)
			b.Logf("Processor time, without the server's: rclone %.1f s, fleet %.1f s.", processorTime(up, down), processorTime(send, sync, save))
			desktop.fleet("handle", sent.ID)
			laptop.fleet("sync")
			finish(b, rclone(b, "delete", remote+"agent-coordination/laptop/parcels"))
			checkAndClear(hash)
		}
	}
	report(b, median(ours).Seconds(), "fleet-s")
	report(b, median(theirs).Seconds(), "rclone-s")
	target(b, median(ours).Seconds()/median(theirs).Seconds(), 1.5, "ratio")
	target(b, float64(peakKiB)/1024, 200, "peak-MiB")
}

func rclone(b *testing.B, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(b.Context(), "rclone", args...)
	cmd.Env = []string{"HOME=" + b.TempDir(), "AWS_EC2_METADATA_DISABLED=true"}
	return cmd
}

// serveS3 runs rclone's server as a process of its own, with no proxy to slow both sides alike.
func serveS3(b *testing.B, dir string) (remote string) {
	testkit.Must(b, os.Mkdir(filepath.Join(dir, "bucket"), 0o700))
	server := rclone(b, "serve", "s3", dir, "--addr", "127.0.0.1:0", "--auth-key", "loopback,not-a-secret")
	stderr, err := server.StderrPipe()
	testkit.Must(b, err)
	testkit.Must(b, server.Start())
	b.Cleanup(func() { _ = server.Wait() }) // The benchmark's context has killed it.
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if address := regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(lines.Text()); address != "" {
			go io.Copy(io.Discard, stderr) //nolint:errcheck // It ends with the server.
			return fmt.Sprintf(":s3,provider=Other,endpoint='%s',access_key_id=loopback,secret_access_key=not-a-secret:bucket/", address)
		}
	}
	b.Fatal("rclone serve s3 did not start")
	return ""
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
