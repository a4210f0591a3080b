// Package benchmarks_test times the built programs, as a user would run them. Run it with scripts/bench.
package benchmarks_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/fleetpost/fleetpost/internal/testkit"
)

const exitNews = 10

// machine is a home folder in which fleet runs.
type machine struct {
	b             *testing.B
	program, home string
}

// pair builds fleet, and sets up two machines that know each other.
func pair(b *testing.B, remote string) (laptop, desktop machine) {
	b.Helper()
	bin := b.TempDir()
	finish(b, exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", bin, "../../cmd/fleet"))
	program := filepath.Join(bin, "fleet")
	laptop, desktop = machine{b, program, b.TempDir()}, machine{b, program, b.TempDir()}
	laptop.fleet("init", "--remote", remote, "--machine", "laptop")
	desktop.fleet("init", "--remote", remote, "--machine", "desktop")
	laptop.fleet("sync")
	return laptop, desktop
}

func (m machine) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(m.b.Context(), m.program, args...)
	cmd.Dir = m.home
	cmd.Env = []string{"HOME=" + m.home, "USERPROFILE=" + m.home, "SYSTEMROOT=" + os.Getenv("SYSTEMROOT"), "AWS_EC2_METADATA_DISABLED=true"}
	return cmd
}

func (m machine) fleet(args ...string) run {
	m.b.Helper()
	return finish(m.b, m.command(args...))
}

func (m machine) send(to string, more ...string) run {
	m.b.Helper()
	return m.fleet(sendArgs(to, more...)...)
}

func sendArgs(to string, more ...string) []string {
	return append([]string{"send", "--json", "--to", to, "--topic", "Build", "--want", "Build main", "--done", "It builds", "--until", "3d"}, more...)
}

// run is a process that has ended well.
type run struct {
	*os.ProcessState
	stdout []byte
	took   time.Duration
}

func finish(b *testing.B, cmd *exec.Cmd) run {
	b.Helper()
	began := time.Now()
	stdout, err := cmd.Output()
	if exit, exited := errors.AsType[*exec.ExitError](err); !exited {
		testkit.Must(b, err)
	} else if exit.ExitCode() != exitNews {
		b.Fatalf("%s: %v\n%s%s", cmd, err, stdout, exit.Stderr)
	}
	return run{cmd.ProcessState, stdout, time.Since(began)}
}

func processorTime(runs ...run) (seconds float64) {
	for _, r := range runs {
		seconds += (r.UserTime() + r.SystemTime()).Seconds()
	}
	return seconds
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

// report gives a figure in place of the time per loop, which would count the set-up.
func report(b *testing.B, figure float64, unit string) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(figure, unit)
}

// target reports a figure, and fails the benchmark if it is over the limit that the manual promises.
func target(b *testing.B, figure, limit float64, unit string) {
	b.Helper()
	if report(b, figure, unit); figure > limit {
		b.Errorf("%s is %.4g, over the target of %g", unit, figure, limit)
	}
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
