//go:build removable

package safeguard

import (
	"os"
	"testing"
)

// It is read at the start, since the simulation clears the environment.
var without = Name(os.Getenv("WITHOUT"))

// Removed reports whether this is a test, and the variable WITHOUT names that safeguard.
func Removed(name Name) bool { return name == without && testing.Testing() }
