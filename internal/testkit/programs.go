package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// Need gives the path of program, or skips the test. In CI a skipped test fails the run.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Skipf("needs %s, which is not on the PATH", program)
	}
	return path
}

// Build compiles packages of the module at source into the folder bin. The programs have only the
// common backends, and are static so that they run in an empty container image.
func Build(source, bin string, packages ...string) error {
	build := exec.Command("go", "build", "-buildvcs=false", "-tags=commonbackends", "-ldflags=-s -w", "-o", bin+string(os.PathSeparator))
	build.Args = append(build.Args, packages...)
	build.Dir, build.Env = source, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", packages, err, output)
	}
	return nil
}
