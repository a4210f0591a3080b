package benchmarks_test

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/fleet"
	"github.com/fleetpost/fleetpost/internal/testkit"
	"github.com/fleetpost/fleetpost/mailbox"
)

// BenchmarkSend sends 1 GiB to a local folder, where no network hides the scan for secrets. It takes
// turns with a send that has no scan: of the program that BASELINE_FLEET names, or else with --allow-secrets.
func BenchmarkSend(b *testing.B) {
	const rounds = 3
	built, _ := pair(b, b.TempDir())
	program := built.program
	baseline, flags := os.Getenv("BASELINE_FLEET"), []string(nil)
	if baseline == "" {
		flags = []string{"--allow-secrets"}
	}
	for _, content := range []struct {
		name string
		part func() []byte
		// unpacks is set where the scan reads many times the file's size. That file is smaller, and has no target.
		unpacks bool
	}{
		{"random", randomPart, false},
		{"log", logPart, false},
		{"gzipped-random", func() []byte { return gzipped(b, randomPart()) }, false},
		{"gzipped-log", func() []byte { return gzipped(b, logPart()) }, true},
	} {
		b.Run(content.name, func(b *testing.B) {
			size := int64(1 << 30)
			if content.unpacks {
				size /= 8
			}
			source := fileOf(b, content.part(), size)
			var with, without []time.Duration
			for b.Loop() {
				for range rounds {
					plain, scanned := sendOnce(b, cmp.Or(baseline, program), source, flags...), sendOnce(b, program, source)
					without, with = append(without, plain.took), append(with, scanned.took)
					b.Logf("With the scan %.1f s, without %.1f s. Processor time: %.1f s and %.1f s.",
						scanned.took.Seconds(), plain.took.Seconds(), processorTime(scanned), processorTime(plain))
				}
			}
			report(b, median(with).Seconds(), "scan-s")
			report(b, median(without).Seconds(), "baseline-s")
			if ratio := median(with).Seconds() / median(without).Seconds(); content.unpacks {
				report(b, ratio, "ratio")
			} else {
				target(b, ratio, 1.5, "ratio")
			}
		})
	}
}

// sendOnce uses a new fleet, whose sender has secrets of its own to look for.
func sendOnce(b *testing.B, program, source string, flags ...string) run {
	shared := b.TempDir()
	laptop, desktop := machine{b, program, b.TempDir()}, machine{b, program, b.TempDir()}
	desktop.fleet("init", "--remote", shared, "--machine", "desktop")
	laptop.fleet("init", "--remote", shared, "--machine", "laptop")
	laptop.fleet("sync")
	laptop.configure("DB_PASSWORD=Xk29vLq8Zt4wRb7n", "MYSQL_PWD=x7Kq2zP", `API_TOKEN='p@ss"w0rd'`)
	syscall.Sync()
	send := laptop.send("desktop", append([]string{"--attach", source}, flags...)...)
	var sent fleet.Receipt
	testkit.Must(b, json.Unmarshal(send.stdout, &sent))
	if sent.State != mailbox.Pending {
		b.Fatalf("the letter is %s: %s", sent.State, sent.Note)
	}
	testkit.Must(b, os.RemoveAll(shared))
	testkit.Must(b, os.RemoveAll(laptop.home))
	return send
}

const partBytes = 32 << 20

func randomPart() []byte {
	part := make([]byte, partBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(part) // It never fails.
	return part
}

func logPart() (log []byte) {
	for n := 0; len(log) < partBytes; n++ {
		log = fmt.Appendf(log, "2026-08-09T12:%02d:07Z task-%d fetched https://builds.internal:8443/disk/%x in %d ms; the password check passed\n", n%60, n, n*7919, n%977)
	}
	return log
}

func gzipped(b *testing.B, content []byte) []byte {
	var packed bytes.Buffer
	archive := gzip.NewWriter(&packed)
	_, err := archive.Write(content)
	testkit.Must(b, err)
	testkit.Must(b, archive.Close())
	return packed.Bytes()
}

// fileOf repeats part up to size.
func fileOf(b *testing.B, part []byte, size int64) string {
	file, err := os.Create(filepath.Join(b.TempDir(), "attachment"))
	testkit.Must(b, err)
	for size > 0 {
		n, err := io.Copy(file, io.LimitReader(bytes.NewReader(part), size))
		testkit.Must(b, err)
		size -= n
	}
	testkit.Must(b, file.Close())
	return file.Name()
}
