// Package testkit holds what the tests of several packages share: checks, waits, files and programs.
// The packages under it supply remotes, repositories, a forge and services to deploy.
package testkit

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/fleetpost/fleetpost/internal/statefile"
)

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Equal ends the test unless got == want.
func Equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got  %#v\nwant %#v", got, want)
	}
}

// DeepEqual is [Equal] for values that hold slices, maps or pointers.
func DeepEqual[T any](t testing.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

// ReadFile gives a file's content.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	data, err := statefile.ReadFile(path)
	Must(t, err)
	return string(data)
}

// WriteFile writes a private file, and makes the folders above it.
func WriteFile(t testing.TB, path, content string) {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	Must(t, os.WriteFile(path, []byte(content), 0o600))
}

// Laptop gives the config.env, holding text, of a machine called laptop in a temporary home. Its name and
// folders are set in the environment, which wins over any file, so a developer's own machine stays out of the test.
func Laptop(t testing.TB, remote, text string) (config string) {
	t.Helper()
	home := t.TempDir()
	for key, value := range map[string]string{"HOME": home, "LOCAL_ROOT": filepath.Join(home, "local"), "MACHINE_NAME": "laptop", "RCLONE_REMOTE": remote} {
		t.Setenv(key, value)
	}
	config = filepath.Join(home, "config.env")
	WriteFile(t, config, text)
	return config
}
