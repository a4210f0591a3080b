// Package actortest supplies the watcher's tests with their services, and with the engine that containers run on.
package actortest

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	ps "github.com/shirou/gopsutil/v4/process"

	"github.com/fleetpost/fleetpost/internal/statefile"
	"github.com/fleetpost/fleetpost/internal/testkit"
)

// Build compiles a program of watcher/testdata into dir, and gives its path.
func Build(dir, name string) (string, error) {
	_, here, _, _ := runtime.Caller(0)
	source := filepath.Join(filepath.Dir(here), "..", "..", "..", "watcher", "testdata", name)
	return filepath.Join(dir, name), testkit.Build(source, dir, ".")
}

// NeedEngine skips the test unless DOCKER_HOST names an engine. A default socket is never tried.
func NeedEngine(t testing.TB) {
	t.Helper()
	testkit.Long(t)
	if os.Getenv("DOCKER_HOST") == "" {
		t.Skip("needs a container engine of its own in DOCKER_HOST: run it under .ci/docker")
	}
}

// Docker runs a command on that engine. A failure ends the test.
func Docker(t testing.TB, args ...string) string {
	t.Helper()
	NeedEngine(t)
	cmd := exec.Command("docker", args...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("docker %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// Image builds an image from scratch that holds the actor, and plays role unless told otherwise. It gives its name.
// The test then has the engine to itself, so it may call this once, and only after t.Parallel.
func Image(t testing.TB, actor, role string) string {
	t.Helper()
	NeedEngine(t)
	// A build on Podman fails if any image is removed while it searches the cache. Other packages test at the same time.
	unlock, err := statefile.Lock(t.Context(), filepath.Join(os.TempDir(), "fleetpost-test-engine.lock"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(unlock)
	name, file := "actor-"+strings.ToLower(rand.Text()), filepath.Join(t.TempDir(), "Dockerfile")
	// The label keeps a test from building on what an earlier one left in the cache.
	text := fmt.Sprintf("FROM scratch\nLABEL test=%s\nCOPY actor /actor\nCMD [\"/actor\", %q]\n", name, role)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	Docker(t, "build", "--tag", name, "--file", file, filepath.Dir(actor))
	t.Cleanup(func() { Docker(t, "rmi", "--force", name) })
	return name
}

// Processes gives the processes that work in dir or below it, as all that a watcher starts there does.
func Processes(dir string) (found []*ps.Process) {
	pids, _ := ps.Pids()
	for _, pid := range pids {
		p := &ps.Process{Pid: pid}
		if cwd, _ := p.Cwd(); strings.HasPrefix(cwd+"/", dir+"/") {
			if status, err := p.Status(); err == nil && !slices.Contains(status, ps.Zombie) {
				found = append(found, p)
			}
		}
	}
	return found
}
