package testkit

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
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

// FirstRelease is the commit that wrote format 1.
const FirstRelease = "2f7c130"

// SourceAt gives a folder with the source of an earlier commit, or skips the test if the checkout lacks that.
// It has today's modules, so that building it fetches nothing and shares their compiled packages.
func SourceAt(t testing.TB, commit string) string {
	t.Helper()
	_, here, _, _ := runtime.Caller(0)
	checkout, git := filepath.Join(filepath.Dir(here), "..", ".."), Need(t, "git")
	if exec.Command(git, "-C", checkout, "cat-file", "-e", commit+"^{commit}").Run() != nil {
		t.Skipf("needs the repository's history, with commit %s: use a clone, and `git fetch --unshallow` in a shallow one", commit)
	}
	export := exec.Command(git, "-C", checkout, "archive", "--format=zip", "-0", commit)
	export.Stderr = t.Output()
	archive, err := export.Output()
	Must(t, err)
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	Must(t, err)
	source := t.TempDir()
	Must(t, os.CopyFS(source, files))
	for _, name := range []string{"go.mod", "go.sum"} {
		WriteFile(t, filepath.Join(source, name), ReadFile(t, filepath.Join(checkout, name)))
	}
	return source
}
