package testkit

import (
	"flag"
	"strings"
	"testing"
)

// LeftOut is the reason that [Long] gives, by which scripts/test tells it from the lack of a program.
const LeftOut = "left out by -short"

// Long leaves a slow test out of `go test -short`.
func Long(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip(LeftOut)
	}
}

// Shortlist is for the TestMain of a package in which most tests are slow. Under -short, and
// unless -run is given, only the tests whose names begin with one of the prefixes run.
func Shortlist(prefixes ...string) {
	flag.Parse()
	if run := flag.Lookup("test.run").Value; testing.Short() && run.String() == "" {
		_ = run.Set("^(" + strings.Join(prefixes, "|") + ")") // A string flag takes any value.
	}
}
